"""Other ways to get augmented pictures and resampled sound."""

import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
import soundfile
import soxr
import torch
import webdataset
from torch.utils.data import DataLoader
from torchvision.datasets import DatasetFolder, ImageFolder
from torchvision.io import decode_image
from torchvision.transforms import v2

from .clock import THREADS, UNCUT, rate, seconds
from .peers import serve

FOLDER, ROWS, SIZE = Path(sys.argv[1]), 64, 224
AUGMENT = v2.Compose([v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip(), v2.PILToTensor()])
RNG = np.random.default_rng(0)


def in_workers(dataset: Any, **options: Any) -> Any:
    return DataLoader(dataset, ROWS, shuffle=True, num_workers=THREADS, **options)


def on_threads(work: Callable[[list[Any]], Any], items: list[Any]) -> Iterator[Any]:
    order = [items[nth] for nth in RNG.permutation(len(items))]
    with ThreadPoolExecutor(THREADS) as pool:
        yield from pool.map(work, (order[at : at + ROWS] for at in range(0, len(order), ROWS)))


def cropped(path: Path) -> Any:
    """libjpeg-turbo and OpenCV both release the GIL. This resize does not antialias."""
    picture = simplejpeg.decode_jpeg(path.read_bytes())
    whole, size = np.array(picture.shape[:2]), [min(picture.shape[:2])] * 2
    for _ in range(10):
        side = math.sqrt(whole.prod() * RNG.uniform(0.08, 1))
        stretch = (4 / 3) ** RNG.uniform(-0.5, 0.5)
        if side / stretch <= whole[0] and side * stretch <= whole[1]:
            size = [round(side / stretch), round(side * stretch)]
            break
    top, left = RNG.integers(whole - size + 1)
    picture = cv2.resize(picture[top : top + size[0], left : left + size[1]], (SIZE, SIZE))
    return cv2.flip(picture, 1) if RNG.random() < 0.5 else picture


def decode_only(files: list[bytes]) -> list[int]:
    return [len(simplejpeg.decode_jpeg(file)) for file in files]


def shards() -> Any:
    paths = sorted(map(str, FOLDER.glob("*.tar")))
    samples = webdataset.WebDataset(paths, shardshuffle=len(paths)).shuffle(500).decode("pil")
    batches = samples.to_tuple("jpg", "cls").map_tuple(AUGMENT, int).batched(ROWS)
    return DataLoader(batches, None, num_workers=THREADS)


def dali(count: int) -> Iterator[Any]:
    """DALI's CPU pipeline, which also decodes only the crop."""
    from nvidia.dali import Pipeline, fn

    with Pipeline(ROWS, THREADS, device_id=None) as pipeline:
        files, labels = fn.readers.file(file_root=str(FOLDER), random_shuffle=True)
        crops = fn.decoders.image_random_crop(files, device="cpu")
        pictures = fn.resize(crops, size=(SIZE, SIZE))
        pipeline.set_outputs(fn.flip(pictures, horizontal=fn.random.coin_flip()), labels)
    pipeline.build()
    return (pipeline.run()[0] for _ in range(count // ROWS))


def resampled(path: str) -> Any:
    samples, own_rate = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, own_rate, 16000)


def joined(rows: list[Any]) -> tuple[Any, Any]:
    """One tensor crosses between processes far sooner than one for each row."""
    clips = [clip for clip, _ in rows]
    return torch.tensor(list(map(len, clips))), torch.from_numpy(np.concatenate(clips))


def sounds() -> Any:
    return in_workers(DatasetFolder(FOLDER, resampled, (".wav", ".flac")), collate_fn=joined)


def main() -> None:
    cv2.setNumThreads(1)
    paths = sorted(FOLDER.glob("*/*.jpg"))
    files = [path.read_bytes() for path in paths]

    def pairs(epoch: Callable[[], Any]) -> Callable[[], float]:
        return rate(epoch, lambda batch: len(batch[0]), most=UNCUT)

    def by_hand(part: list[Path]) -> Any:
        return np.stack(list(map(cropped, part)))

    serve(
        pillow=pairs(lambda: in_workers(ImageFolder(FOLDER, AUGMENT))),
        decode_image=pairs(lambda: in_workers(ImageFolder(FOLDER, AUGMENT, loader=decode_image))),
        threads=rate(lambda: on_threads(by_hand, paths), most=UNCUT),
        floor=rate(lambda: on_threads(decode_only, files), most=UNCUT),
        dali=rate(lambda: dali(len(paths)), most=UNCUT),
        webdataset=pairs(shards),
        sounds=pairs(sounds),
        listing=seconds(lambda: ImageFolder(FOLDER)),
    )


if __name__ == "__main__":
    main()
