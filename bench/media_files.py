"""The pictures and the sound that are measured."""

import io
import tarfile
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

PHOTOS, CLASSES, SHARDS, CLIPS, SMALL_FILES = 4000, 20, 8, 600, 1_000_000


def photographs() -> list[Image.Image]:
    """The sample photographs of scikit-image and scikit-learn."""
    from skimage import data
    from sklearn.datasets import load_sample_images

    own = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    arrays = [*own, *data.stereo_motorcycle()[:2], *load_sample_images().images]
    return list(map(Image.fromarray, arrays))


def photos(path: Path, rng: np.random.Generator, count: int = PHOTOS) -> None:
    """JPEG files of ImageNet's usual size: parts of photographs, with some grain."""
    originals = photographs()
    for nth in range(count):
        whole, size = originals[nth % len(originals)], (500, 375) if nth % 4 else (375, 500)
        part = np.multiply(size, np.divide(whole.size, size).min() * rng.uniform(0.85, 1))
        corner = rng.uniform(0, np.subtract(whole.size, part))
        cut = whole.resize(size, Image.Resampling.LANCZOS, (*corner, *(corner + part)))
        pixels = np.asarray(cut) + rng.normal(0, 3, (cut.height, cut.width, 1))
        (folder := path / f"class{nth * CLASSES // count:02}").mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        picture.save(folder / f"{nth:05}.jpg", quality=96, subsampling=0 if nth % 3 else 2)


def shards_of(folder: Path, path: Path) -> None:
    path.mkdir(exist_ok=True)
    files, each = sorted(folder.glob("*/*.jpg")), PHOTOS // SHARDS
    for nth in range(SHARDS):
        with tarfile.open(path / f"{nth}.tar", "w") as archive:
            for file in files[nth * each : (nth + 1) * each]:
                label = file.parent.name.removeprefix("class").encode()
                for ending, content in {"jpg": file.read_bytes(), "cls": label}.items():
                    (member := tarfile.TarInfo(f"{file.stem}.{ending}")).size = len(content)
                    archive.addfile(member, io.BytesIO(content))


def clips(ending: str, path: Path, rng: np.random.Generator) -> None:
    """Two to ten seconds of tones and noise, in 16 bits at 44.1 kHz, with one channel."""
    for nth in range(CLIPS):
        seconds = np.arange(int(44100 * rng.uniform(2, 10))) / 44100
        tones = np.sin(2 * np.pi * rng.uniform(100, 4000, (3, 1)) * seconds).mean(0)
        (folder := path / f"class{nth % CLASSES:02}").mkdir(parents=True, exist_ok=True)
        samples = 0.5 * tones + rng.normal(0, 0.01, len(seconds))
        soundfile.write(folder / f"{nth:04}.{ending}", samples, 44100)


def small_photos(path: Path, rng: np.random.Generator) -> None:
    """A thousand classes of names like ImageNet's. Those of a class are links to one tiny JPEG."""
    for label in range(1000):
        (folder := path / f"n{label:08}").mkdir(parents=True, exist_ok=True)
        first, *others = (folder / f"{folder.name}_{n}.JPEG" for n in range(SMALL_FILES // 1000))
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(first)
        for other in others:
            other.hardlink_to(first)


def video(codec: str, options: dict[str, str], path: Path, _: np.random.Generator) -> None:
    """3,000 frames of 640 x 480 pixels, in which the view wanders over a photograph."""
    import av

    scene = np.asarray(photographs()[4].resize((1110, 750), Image.Resampling.LANCZOS))
    with av.open(str(path), "w", format="mp4") as file:
        stream = file.add_stream(codec, 30, options=options, width=640, height=480)
        for nth in range(3000):
            top, left = int(130 * (1 + np.cos(nth / 45))), int(230 * (1 + np.sin(nth / 70)))
            view = scene[top : top + 480, left : left + 640].copy()
            file.mux(stream.encode(av.VideoFrame.from_ndarray(view)))
        file.mux(stream.encode())
