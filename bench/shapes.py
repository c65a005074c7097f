"""Files and options unlike those of the other rows, where a loader may fall off a cliff."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow.parquet

from .clock import BATCH_SIZE, UNCUT, rate, seconds
from .digest import digest
from .ours import floor, loader, our_digest, our_rate
from .peer_h5py import chunk_shuffle, row_by_row
from .race import Measure, Peer, agree, race
from .records import shuffled
from .workloads import IMAGES, TABLE_ROWS, opener, workload


def _beside_h5py(
    name: str,
    what: str,
    *others: Peer,
    batch_size: int = BATCH_SIZE,
    target: float | None = None,
    **timing: float,
) -> None:
    shuffle = chunk_shuffle(workload(name), batch_size, **timing)
    theirs = Peer("a block shuffle on h5py", shuffle, target)
    race(f"`{name}`: {what}", our_rate(opener(name), batch_size=batch_size), *others, theirs)


def auto_chunks() -> None:
    for name, rows in ("table_auto.h5", TABLE_ROWS), ("images_auto.h5", IMAGES):
        inflating = floor(workload(name), rows, "x", target=0.7)
        _beside_h5py(name, "h5py's automatic chunks", inflating, most=UNCUT)


def row_sizes() -> None:
    path = workload("volumes.h5")
    race(
        "`volumes.h5`: rows of 4 MB, in batches of 4",
        our_rate(opener(path.name), batch_size=4),
        floor(path, len(opener(path.name)()), "x", target=None),
        Peer("h5py in a DataLoader", row_by_row(path, 4)),
    )

    def in_order() -> Iterator[Any]:
        with h5py.File(workload("signal.h5", is_read=False)) as file:
            yield from (file["x"][part] for part in file["x"].iter_chunks())

    _beside_h5py("signal.h5", "rows of 4 bytes", Peer("h5py's read in order", rate(in_order), 2))


def columns() -> None:
    _beside_h5py("wide.h5", "200 columns", most=UNCUT)
    path = workload("wide.parquet")

    def in_memory() -> Iterator[list[Any]]:
        arrays = [column.to_numpy() for column in pyarrow.parquet.read_table(path).columns]
        return ([array[rows] for array in arrays] for rows in shuffled(len(arrays[0])))

    agree(path.name, our_digest(opener(path.name)), digest(in_memory()))
    theirs = Peer("pyarrow with it all in memory", rate(in_memory, lambda batch: len(batch[0])))
    race("`wide.parquet`: 200 columns", our_rate(opener(path.name)), theirs)


def large_parquet() -> None:
    path = workload("table.parquet")

    def in_order() -> Iterator[list[Any]]:
        for table in pyarrow.parquet.ParquetFile(path).iter_batches():
            yield [column.to_numpy() for column in table.columns]

    agree(path.name, our_digest(opener(path.name)), digest(in_order()))
    theirs = Peer("pyarrow's read in order", rate(in_order, lambda batch: len(batch[0])), 0.7)
    race("`table.parquet`: twice the budget, shuffled", our_rate(opener(path.name)), theirs)


def batch_sizes() -> None:
    for size in (1, 65_536):
        _beside_h5py("table.h5", f"batches of {size:,}", batch_size=size, target=1)


def small_files() -> None:
    _beside_h5py("parts", "2,000 files of 256 rows, opening included")


def subset() -> None:
    def epoch(dataset: Any) -> Measure:
        return seconds(lambda: sum(1 for _ in loader(dataset)))

    for name in ("table.h5", "table_raw.h5", "cells_gzip.h5ad"):
        whole = opener(name)
        rows = np.random.default_rng(0).permutation(len(whole()))[: len(whole()) // 100]
        some = partial(lambda whole, rows: whole().subset(rows), whole, rows)
        work = f"`{name}`: an epoch of a random 1%"
        race(work, epoch(some), Peer("an epoch of the whole", epoch(whole), 1), unit="s")


def _cold(path: Path, measure: Measure) -> Measure:
    def evicted() -> float:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return measure()

    return evicted


def cold() -> None:
    for name, peer in (
        ("images.h5", row_by_row),
        ("table.h5", chunk_shuffle),
        ("table_raw.h5", chunk_shuffle),
    ):
        path = workload(name)
        ours = rate(partial(loader, opener(name)), lambda batch: len(batch["x"]), least=0)
        theirs = Peer("h5py, likewise", _cold(path, peer(path, least=0)))
        race(f"`{name}`: a cold page cache", _cold(path, ours), theirs)
