"""Text in JSON Lines and in Parquet, beside Hugging Face datasets and pyarrow."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import batchwell as bw
import datasets
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from .clock import BATCH_SIZE, THREADS, Epoch, rate, seconds
from .digest import digest
from .ours import loader
from .race import Peer, agree, race
from .workloads import workload

datasets.disable_progress_bars()
pa.set_cpu_count(THREADS)


def shuffled(rows: int) -> list[Any]:
    return np.array_split(np.random.default_rng().permutation(rows), rows // BATCH_SIZE)


def _hugging_face(convert: Callable[..., Any], path: Path, cache: str) -> Epoch:
    table = convert(str(path), cache_dir=cache).select_columns("text")
    return lambda: (table[rows]["text"] for rows in shuffled(len(table)))


def _race(path: Path, name: str, theirs: Epoch, target: float | None) -> None:
    def ours() -> Iterator[list[str]]:
        batches = loader(partial(bw.open, path, "text"), shuffle="exact")
        return (batch["text"].to_list() for batch in batches)

    agree(path.name, *(digest([rows] for rows in epoch()) for epoch in (ours, theirs)))
    work = f"`{path.name}`: an exact shuffle, as Python lists"
    race(work, rate(ours), Peer(name, rate(theirs), target, target is not None))


def text() -> None:
    path = workload("text.jsonl")
    with tempfile.TemporaryDirectory() as cache:
        _race(path, "HF datasets", _hugging_face(datasets.Dataset.from_json, path, cache), 4)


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

    _race(path, "pyarrow with it all in memory", in_memory, None)
