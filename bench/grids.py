"""Shuffled time steps from Zarr, on disk and in a bucket, and patches of gzipped scans."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import batchwell as bw
import nibabel
import numpy as np
import tensorstore
from torch.utils.data import DataLoader, Dataset

from . import s3
from .clock import THREADS, UNCUT, rate
from .digest import digest
from .ours import loader, our_digest, our_rate
from .race import Peer, agree, best, race
from .remote import DELAY, through_proxy
from .workloads import FOLDER, workload

NAMES, ROWS, CHUNK, CHUNKS_AT_ONCE = ["t", "u", "v"], 16, 8, 24
PATCH, PER_SCAN, PATCHES_IN_A_BATCH = (96, 96, 96), 4, 4
RNG = np.random.default_rng(0)


def _block_shuffle(path: Path, driver: str) -> Iterator[list[Any]]:
    """TensorStore reads some chunks at once, and their rows are shuffled together."""
    specs = [{"driver": driver, "kvstore": f"file://{path}/{name}/"} for name in NAMES]
    arrays = [tensorstore.open(spec).result() for spec in specs]
    starts = RNG.permutation(range(0, arrays[0].shape[0], CHUNK))
    for window in np.split(starts, range(CHUNKS_AT_ONCE, len(starts), CHUNKS_AT_ONCE)):
        parts = [[own[at : at + CHUNK].translate_to[0] for at in window] for own in arrays]
        reads = [tensorstore.concat(own, 0).read() for own in parts]
        fields = [read.result() for read in reads]
        order = RNG.permutation(len(fields[0]))
        for rows in np.split(order, range(ROWS, len(order), ROWS)):
            yield [field[rows] for field in fields]


def weather() -> None:
    for name, what, driver, target in [
        ("weather_v2.zarr", "Blosc", "zarr", 1.6),
        ("weather_v3.zarr", "shards and zstd", "zarr3", 1.2),
    ]:
        ours = partial(bw.open, path := workload(name), NAMES)
        theirs = partial(_block_shuffle, path, driver)
        agree(name, our_digest(ours, batch_size=ROWS), digest(theirs()))
        peer = Peer("TensorStore", rate(theirs, lambda own: len(own[0])), target)
        race(f"`{name}`: {what}", our_rate(ours, batch_size=ROWS), peer)
        alike = our_rate(ours, batch_size=ROWS, shuffle=bw.Blocks(CHUNK, CHUNK * CHUNKS_AT_ONCE))
        race("The same, mixing as little as the peer does", alike, peer)


def weather_bucket() -> None:
    path = workload("weather_v2.zarr")
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder, s3.server(Path(folder)) as port:
        client, url = s3.client(port), f"s3://{s3.BUCKET}/{path.name}"
        for file in filter(Path.is_file, path.rglob("*")):
            client.upload_file(str(file), s3.BUCKET, str(file.relative_to(path.parent)))
        with through_proxy(port, 0, url) as near, through_proxy(port, DELAY, url) as far:
            slow, fast = (our_rate(partial(own, NAMES), batch_size=ROWS) for own in (far, near))
            race("`weather_v2.zarr` from S3, 30 ms away", slow, Peer("no delay", fast, 0.7))


class _Patches(Dataset):  # type: ignore[misc]
    """Each item has `count` patches from one reading of a scan."""

    def __init__(self, folder: Path, count: int) -> None:
        self.paths, self.count = sorted(folder.iterdir()) * (PER_SCAN // count), count

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, nth: int) -> Any:
        image: Any = nibabel.load(self.paths[nth])
        volume = np.asarray(image.dataobj) if self.count > 1 else image.dataobj
        corners = RNG.integers(0, np.subtract(volume.shape, PATCH), (self.count, 3))
        return np.stack([volume[tuple(map(slice, own, own + PATCH))] for own in corners])


def scans() -> None:
    path = workload("scans")

    def theirs(count: int) -> Any:
        items = PATCHES_IN_A_BATCH // count
        epoch = partial(DataLoader, _Patches(path, count), items, True, num_workers=THREADS)
        return rate(epoch, lambda batch: len(batch) * count, most=UNCUT)

    def patches() -> bw.Dataset:
        return bw.open(path, ["volume"]).patches(PATCH, PER_SCAN)

    epoch = partial(loader, patches, batch_size=PATCHES_IN_A_BATCH)
    race(
        "`scans`: 4 patches of each gzipped NIfTI file",
        rate(epoch, lambda batch: len(batch["volume"]), most=UNCUT),
        Peer("nibabel in a DataLoader", best(theirs(1), theirs(PER_SCAN)), 3),
    )
