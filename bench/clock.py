"""Timing by the wall clock, start-up included."""

import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import h5py
from batchwell import Dataset, Loader

BATCH_SIZE = 256
THREADS = 2
MEMORY_BYTES = 256 << 20


def rows_per_second(
    epoch: Callable[[], Iterable[Any]], rows_in: Callable[[Any], int], seconds: float = 2
) -> float:
    """The better of two runs of whole epochs. A run is cut off at twice `seconds`."""

    def run() -> float:
        rows, started = 0, time.perf_counter()
        while time.perf_counter() - started < seconds:
            for batch in epoch():
                rows += rows_in(batch)
                if time.perf_counter() - started > 2 * seconds:
                    break
        return rows / (time.perf_counter() - started)

    return max(run(), run())


def least_seconds(work: Callable[[], object]) -> float:
    def run() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(run() for _ in range(4))


def batchwell_rate(dataset: Callable[[], Dataset], **options: Any) -> float:
    """Each epoch opens the dataset and makes a new loader, so nothing decoded is reused."""
    column = dataset().columns[0]

    def epoch() -> Loader:
        return Loader(
            dataset(), BATCH_SIZE, True, threads=THREADS, memory_bytes=MEMORY_BYTES, **options
        )

    return rows_per_second(epoch, lambda batch: len(batch[column]))


def inflate_seconds(path: Path, *names: str) -> float:
    """The time that libdeflate alone takes over the chunks of these datasets."""
    chunks: list[str] = []
    with h5py.File(path) as file:
        for name in names:
            file[name].id.chunk_iter(
                lambda chunk: chunks.append(f"{chunk.byte_offset} {chunk.size}")
            )
    example = [
        "cargo",
        "run",
        "-q",
        "--release",
        "-p",
        "batchwell-formats",
        "--example",
        "inflate_floor",
    ]
    command = [*example, str(path), str(THREADS)]
    return float(subprocess.check_output(command, input="\n".join(chunks), text=True))
