"""Decoding and augmenting pictures, resampling sound, and opening a very large folder."""

import tempfile
from functools import partial
from pathlib import Path

import batchwell as bw

from .clock import UNCUT, rate, seconds
from .media_files import SMALL_FILES
from .ours import Opener, loader
from .peers import peer
from .race import Measure, Peer, best, bound, race
from .workloads import workload

ROWS = 64
AUGMENT = bw.plan(image=lambda x: bw.ops.random_horizontal_flip(bw.ops.random_resized_crop(x, 224)))


def _served(dataset: Opener, plan: bw.Plan | None = AUGMENT) -> Measure:
    epoch = partial(loader, dataset, batch_size=ROWS, transform=plan)
    return rate(epoch, lambda batch: len(batch["label"]), most=UNCUT)


def photos() -> None:
    folder = partial(bw.open, workload("photos"), ["image", "label"])
    with peer("media", "peer_media", workload("photos")) as ask:
        torchvision = best(partial(ask, "pillow"), partial(ask, "decode_image"))
        floor = partial(ask, "floor")
        race(
            "`photos`: JPEG, random resized crop, flip",
            _served(folder),
            Peer("torchvision", torchvision, 2.5, is_headline=True),
            Peer("threads by hand", partial(ask, "threads"), 1.25),
            Peer("DALI on the CPU", partial(ask, "dali")),
            Peer("decoding alone", floor),
        )
        with tempfile.TemporaryDirectory() as cache:
            cached = partial(folder, cache_dir=cache, disk_cache_bytes=4 << 30)
            work = "The same: later epochs, with `disk_cache_bytes`"
            race(work, _served(cached), Peer("decoding alone", floor, 3))


def photo_shards() -> None:
    path = workload("photo_shards")
    with peer("media", "peer_media", path) as ask:
        race(
            "`photo_shards`: the same pictures in tar files",
            _served(partial(bw.open, path, {"image": "jpg", "label": "cls"})),
            Peer("WebDataset", partial(ask, "webdataset"), 2.5),
        )


def sound() -> None:
    for name in ("clips_wav", "clips_flac"):
        path, types = workload(name), {"audio": bw.Audio(rate=16000)}
        with peer("media", "peer_media", path) as ask:
            race(
                f"`{name}`: from 44.1 to 16 kHz",
                _served(partial(bw.open, path, ["audio", "label"], types=types), None),
                Peer("soundfile and soxr in a DataLoader", partial(ask, "sounds"), 2),
            )


def large_folder() -> None:
    path = workload("small_photos", is_read=False)

    def first_open() -> None:
        with tempfile.TemporaryDirectory() as cache:
            bw.open(path, cache_dir=cache)

    with peer("media", "peer_media", path) as ask:
        theirs = Peer("torchvision's `ImageFolder`", partial(ask, "listing"), 1)
        race(
            "A folder of a million pictures: the first open", seconds(first_open), theirs, unit="s"
        )
    with tempfile.TemporaryDirectory() as cache:
        (saved := partial(bw.open, path, cache_dir=cache))()
        start = seconds(lambda: next(iter(loader(saved, batch_size=ROWS, transform=AUGMENT))))
        bound("The same: from `open` to a batch, with a saved index", start, 1, "s")
        size = sum(file.stat().st_size for file in Path(cache).rglob("*"))
        bound("The same: the index", lambda: size, 100 * SMALL_FILES, "bytes")
