"""batchwell as the benchmark runs it, and the floor that it is held against."""

import os
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import batchwell as bw
import h5py

from .clock import BATCH_SIZE, MEMORY_BYTES, THREADS, rate
from .digest import digest
from .peers import ROOT
from .race import Measure, Peer

Opener = Callable[[], bw.Dataset]


def loader(dataset: Opener, **options: Any) -> bw.Loader:
    """Opens the dataset and makes a new loader, so that nothing decoded is reused."""
    usual = {"batch_size": BATCH_SIZE, "shuffle": True, "threads": THREADS}
    return bw.Loader(dataset(), **usual | {"memory_bytes": MEMORY_BYTES} | options)  # type: ignore[arg-type]


def our_rate(dataset: Opener, **options: Any) -> Measure:
    column = dataset().columns[0]
    return rate(partial(loader, dataset, **options), lambda batch: len(batch[column]))


def our_digest(dataset: Opener, **options: Any) -> list[int]:
    return digest(batch.values() for batch in loader(dataset, **options))


@cache
def example(name: str) -> str:
    """Builds the crates' examples, and gives the path of this one."""
    build = "cargo build -q --release -p batchwell-formats -p batchwell-column --examples"
    subprocess.run(build.split(), cwd=ROOT, check=True)
    return str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/examples" / name)


def floor(path: Path, rows: int, *names: str, target: float | None) -> Peer:
    """The rate of libdeflate alone, over the chunks of these datasets."""
    chunks: list[str] = []
    with h5py.File(path) as file:
        for name in names:
            file[name].id.chunk_iter(lambda at: chunks.append(f"{at.byte_offset} {at.size}"))

    def measure() -> float:
        command = [example("inflate_floor"), str(path), str(THREADS)]
        return rows / float(subprocess.check_output(command, input="\n".join(chunks), text=True))

    return Peer("decompression alone", measure, target)
