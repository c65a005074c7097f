import io
import tarfile
import zipfile

import batchwell as bw
import numpy as np
import soundfile
from PIL import Image


def photo(seed, height=75, width=100):
    """Smooth colours with edges and grain, so that a codec has something of each to do."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 6, 3), np.uint8))
    pixels = np.array(coarse.resize((width, height), Image.BICUBIC), np.float32)
    pixels[height // 3 : height // 2, width // 4 : width // 2] = rng.integers(0, 256, 3)
    return (pixels + rng.normal(0, 6, pixels.shape)).clip(0, 255).astype(np.uint8)


def encoded(picture, kind="PNG", **options):
    picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def pillow(file, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(file)).convert(mode))


def recording(samples, rate, kind="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind)
    return file.getvalue()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_tar(path, files, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def write_zip(path, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def pictures_in(folder, files, image=bw.Image, **options):
    """A dataset of these encoded files, in their order."""
    write_files(folder, {f"a/{nth:04}.jpg": content for nth, content in enumerate(files)})
    return bw.open(folder, ["image"], types={"image": image}, **options)


def sounds_in(folder, files, audio=bw.Audio, **options):
    write_files(folder, {f"a/{nth:04}.wav": content for nth, content in enumerate(files)})
    return bw.open(folder, ["audio"], types={"audio": audio}, **options)


def by_row(loader, column="image"):
    """The values of each real row of an epoch."""
    return {
        int(row): np.array(value)
        for batch in loader
        for row, value, is_real in zip(batch.rows, batch[column], batch.valid, strict=True)
        if is_real
    }


def assert_same_rows(ours, theirs):
    assert ours.keys() == theirs.keys()
    assert all(np.array_equal(ours[row], theirs[row]) for row in ours)


def errors(ours, theirs):
    """The mean and the greatest difference."""
    assert np.shape(ours) == np.shape(theirs)
    difference = np.abs(np.asarray(ours, np.float64) - np.asarray(theirs, np.float64))
    return (difference.mean(), difference.max()) if difference.size else (0, 0)
