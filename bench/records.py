"""Text in JSON Lines and in Parquet, beside Hugging Face datasets and pyarrow."""

import tempfile
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import batchwell as bw
import datasets
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet
from torch.utils.data import DataLoader

from .clock import BATCH_SIZE, THREADS, Epoch, rate, seconds
from .digest import digest
from .ours import loader
from .race import Peer, agree, best, race
from .workloads import workload

datasets.disable_progress_bars()
pa.set_cpu_count(THREADS)


def shuffled(rows: int) -> list[Any]:
    return np.array_split(np.random.default_rng().permutation(rows), rows // BATCH_SIZE)


def _hugging_face(path: Path, cache: str) -> list[Epoch]:
    table = datasets.Dataset.from_json(str(path), cache_dir=cache).select_columns("text")

    def in_workers() -> Iterator[list[str]]:
        """A worker hands over many batches at a time, which costs less than each would."""
        groups = np.array_split(np.random.default_rng().permutation(len(table)), 64)
        options = {"sampler": groups, "num_workers": THREADS, "collate_fn": itemgetter("text")}
        for rows in DataLoader(table, None, **options):
            yield from (rows[at : at + BATCH_SIZE] for at in range(0, len(rows), BATCH_SIZE))

    return [lambda: (table[rows]["text"] for rows in shuffled(len(table))), in_workers]


def _race(path: Path, name: str, theirs: list[Epoch], target: float | None) -> None:
    def ours() -> Iterator[list[str]]:
        batches = loader(partial(bw.open, path, "text"), shuffle="exact")
        return (batch["text"].to_list() for batch in batches)

    served, *others = (digest([rows] for rows in epoch()) for epoch in (ours, *theirs))
    agree(path.name, [served] * len(others), others)
    work = f"`{path.name}`: an exact shuffle, as Python lists"
    race(work, rate(ours), Peer(name, best(*map(rate, theirs)), target, target is not None))


def text() -> None:
    path = workload("text.jsonl")
    with tempfile.TemporaryDirectory() as cache:
        _race(path, "HF datasets", _hugging_face(path, cache), 4)


def text_open() -> None:
    path = workload("text.jsonl")

    def first() -> float:
        with tempfile.TemporaryDirectory() as cache:
            return seconds(partial(bw.open, path, cache_dir=cache))()

    parse = partial(pyarrow.json.read_json, path)
    agree(path.name, bw.open(path)[:]["id"].tolist(), parse()["id"].to_pylist())
    race(
        "`text.jsonl`: the first open", first, Peer("pyarrow's parse", seconds(parse), 1), unit="s"
    )
    again = seconds(partial(bw.open, path), 10)
    race("`text.jsonl`: the second open", again, Peer("the first", first, 20), unit="s")


def parquet() -> None:
    path = workload("text.parquet")

    def in_memory() -> Iterator[list[str]]:
        column = pyarrow.parquet.read_table(path, columns=["text"])["text"].combine_chunks()
        return (column.take(rows).to_pylist() for rows in shuffled(len(column)))

    _race(path, "pyarrow with it all in memory", [in_memory], None)
