"""Dense HDF5 files, beside h5py in a DataLoader and hidefix."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import batchwell as bw
import h5py
import hidefix
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .clock import (
    BATCH_SIZE,
    THREADS,
    batchwell_rate,
    inflate_seconds,
    least_seconds,
    rows_per_second,
)
from .report import report
from .workloads import workload

MIXED_CHUNKS = 64


class RowByRow:
    """h5py as it is usually put in a DataLoader: each worker reads single rows."""

    def __init__(self, path: Path) -> None:
        self.path, self.x = path, None
        with h5py.File(path) as file:
            self.y = file["y"][:]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        x = self.x = self.x or h5py.File(self.path)["x"]
        return x[row], self.y[row]


class ChunkShuffle(IterableDataset):  # type: ignore[misc]
    """h5py as an expert writes it: chunks in random order, many of them shuffled together."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        worker, rng = get_worker_info(), np.random.default_rng(0)
        with h5py.File(self.path) as file:
            x, y = file["x"], file["y"][:]
            size = x.chunks[0]
            starts = rng.permutation(np.arange(0, len(x), size))
            starts = starts[worker.id :: worker.num_workers] if worker else starts
            for first in range(0, len(starts), MIXED_CHUNKS):
                mixed = starts[first : first + MIXED_CHUNKS]
                xs, ys = (np.concatenate([of[at : at + size] for at in mixed]) for of in (x, y))
                order = rng.permutation(len(xs))
                # A worker hands over a whole window, which costs less than its batches would.
                step = len(order) if worker else BATCH_SIZE
                for at in range(0, len(order), step):
                    rows = order[at : at + step]
                    yield torch.from_numpy(xs[rows]), torch.from_numpy(ys[rows])


def _pair_rate(epoch: Any) -> float:
    return rows_per_second(epoch, lambda pair: len(pair[0]))


def _row_by_row(path: Path) -> float:
    loader = partial(DataLoader, RowByRow(path), BATCH_SIZE, shuffle=True)
    return max(_pair_rate(partial(loader, num_workers=workers)) for workers in (0, THREADS))


def _chunk_shuffle(path: Path) -> float:
    def in_workers() -> Iterator[tuple[Any, Any]]:
        for x, y in DataLoader(ChunkShuffle(path), None, num_workers=THREADS):
            yield from zip(x.split(BATCH_SIZE), y.split(BATCH_SIZE), strict=True)

    return max(_pair_rate(partial(ChunkShuffle, path)), _pair_rate(in_workers))


def _floor(path: Path) -> float:
    return len(bw.open(path)) / inflate_seconds(path, "x")


def images() -> None:
    path = workload("images.h5")
    report(
        "images.h5: gzip, one row a chunk",
        batchwell_rate(partial(bw.open, path)),
        {"libdeflate alone": (_floor(path), 0.85), "h5py + DataLoader": (_row_by_row(path), 3)},
    )


def table() -> None:
    path = workload("table.h5")
    report(
        "table.h5: shuffle + gzip, 1,024 rows a chunk",
        batchwell_rate(partial(bw.open, path)),
        {
            "libdeflate alone": (_floor(path), 0.7),
            "block shuffle on h5py": (_chunk_shuffle(path), 4),
            "h5py + DataLoader": (_row_by_row(path), None),
        },
    )


def table_raw() -> None:
    path = workload("table_raw.h5")
    report(
        "table_raw.h5: no filters, 1,024 rows a chunk",
        batchwell_rate(partial(bw.open, path)),
        {
            "block shuffle on h5py": (_chunk_shuffle(path), 2.5),
            "h5py + DataLoader": (_row_by_row(path), None),
        },
    )


def _whole(path: Path) -> None:
    def unindexed() -> None:
        with tempfile.TemporaryDirectory() as cache:
            bw.array(path, "x", cache_dir=cache)[...]

    report(
        f"the whole array of {path.name}, indexing included",
        1000 * least_seconds(unindexed),
        {
            "hidefix": (1000 * least_seconds(lambda: hidefix.Index(str(path)).dataset("x")[()]), 1),
            "h5py": (1000 * least_seconds(lambda: h5py.File(path)["x"][...]), None),
        },
        unit="ms",
    )


def whole() -> None:
    _whole(workload("table.h5"))
    _whole(workload("images.h5"))


def resume() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(f"{folder}/unwritten.h5", "w") as file:
            file.create_dataset("x", (10**9, 64), "f4", chunks=(1024, 64))
        dataset = bw.open(f"{folder}/unwritten.h5", cache_dir=folder)

        def first_batch(shuffle: Any, percent: int) -> None:
            loader = bw.Loader(dataset, BATCH_SIZE, shuffle, threads=THREADS)
            served = [[1, BATCH_SIZE, len(loader) * percent // 100]]
            loader.load_state_dict({**loader.state_dict(), "served": served})
            next(iter(loader))

        for shuffle in ("exact", bw.Blocks(1024, 131_072)):
            fresh, late = (1e6 * least_seconds(partial(first_batch, shuffle, at)) for at in (0, 99))
            work = f"the first batch at 99% of a billion rows, shuffle={shuffle!r}"
            report(work, late, {"a fresh start": (fresh, None)}, unit="µs")
