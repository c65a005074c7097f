"""Dense HDF5 files, beside h5py in a DataLoader and hidefix."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import batchwell as bw
import h5py
import hidefix
import numpy as np

from .clock import BATCH_SIZE, THREADS, seconds
from .ours import floor, our_rate
from .peer_h5py import chunk_shuffle, row_by_row
from .race import Peer, agree, race
from .workloads import IMAGES, TABLE_ROWS, opener, workload


def images() -> None:
    path = workload("images.h5")
    race(
        "`images.h5`: gzip, a row a chunk",
        our_rate(opener(path.name)),
        floor(path, IMAGES, "x", target=0.85),
        Peer("h5py in a DataLoader", row_by_row(path), 3, True),
    )


def table() -> None:
    path = workload("table.h5")
    race(
        "`table.h5`: shuffle and gzip, 1,024 rows a chunk",
        our_rate(opener(path.name)),
        floor(path, TABLE_ROWS, "x", target=0.7),
        Peer("a block shuffle on h5py", chunk_shuffle(path), 4, True),
    )


def table_raw() -> None:
    path = workload("table_raw.h5")
    theirs = Peer("a block shuffle on h5py", chunk_shuffle(path), 2.5, True)
    race("`table_raw.h5`: no filters", our_rate(opener(path.name)), theirs)


def _whole(path: Path) -> None:
    def ours() -> Any:
        with tempfile.TemporaryDirectory() as cache:
            return bw.array(path, "x", cache_dir=cache)[...]

    def theirs() -> Any:
        return hidefix.Index(str(path)).dataset("x")[()]

    agree(path.name, True, np.array_equal(ours(), theirs()))
    work = f"`{path.name}`: the whole array, indexing included"
    race(work, seconds(ours), Peer("hidefix", seconds(theirs), 1), unit="s")


def whole() -> None:
    _whole(workload("table.h5"))
    _whole(workload("images.h5"))


def resume() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(f"{folder}/unwritten.h5", "w") as file:
            file.create_dataset("x", (10**9, 64), "f4", chunks=(1024, 64))
        dataset = bw.open(f"{folder}/unwritten.h5", cache_dir=folder)

        def first_batch(percent: int) -> None:
            loader = bw.Loader(dataset, BATCH_SIZE, bw.Blocks(1024, 131_072), threads=THREADS)
            served = [[1, BATCH_SIZE, len(loader) * percent // 100]]
            loader.load_state_dict({**loader.state_dict(), "served": served})
            next(iter(loader))

        fresh, late = (seconds(partial(first_batch, percent), 10) for percent in (0, 99))
        race("Resuming at 99% of a billion rows", late, Peer("a fresh start", fresh), unit="s")
