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

from .clock import BATCH_SIZE, MEMORY_BYTES, THREADS, least_seconds, rows_per_second
from .report import report
from .workloads import workload

datasets.disable_progress_bars()
pa.set_cpu_count(THREADS)


def shuffled(rows: int) -> list[Any]:
    return np.array_split(np.random.default_rng().permutation(rows), rows // BATCH_SIZE)


def _ours(path: Path) -> float:
    def epoch() -> Iterator[list[str]]:
        dataset = bw.open(path, "text")
        loader = bw.Loader(dataset, BATCH_SIZE, "exact", threads=THREADS, memory_bytes=MEMORY_BYTES)
        return (batch["text"].to_list() for batch in loader)

    bw.open(path)
    return rows_per_second(epoch, len)


def _hugging_face(convert: Callable[..., Any], path: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        table = convert(str(path), cache_dir=cache).select_columns("text")
        return rows_per_second(lambda: (table[rows]["text"] for rows in shuffled(len(table))), len)


def text() -> None:
    path = workload("text.jsonl")
    theirs = _hugging_face(datasets.Dataset.from_json, path)
    work = "text.jsonl: an exact shuffle, as Python lists"
    report(work, _ours(path), {"HF datasets, after its conversion": (theirs, 4)})


def text_open() -> None:
    path = workload("text.jsonl")

    def first() -> None:
        with tempfile.TemporaryDirectory() as cache:
            bw.open(path, cache_dir=cache)

    ours, theirs = (1e6 * least_seconds(of) for of in (first, lambda: pyarrow.json.read_json(path)))
    report("the first open of text.jsonl", ours, {"pyarrow's parse": (theirs, 1)}, unit="µs")
    again = 1e6 * least_seconds(partial(bw.open, path))
    report("its second open", again, {"the first": (ours, 20)}, unit="µs")


def parquet() -> None:
    path = workload("text.parquet")

    def in_memory() -> Iterator[list[str]]:
        column = pyarrow.parquet.read_table(path, columns=["text"])["text"].combine_chunks()
        return (column.take(rows).to_pylist() for rows in shuffled(len(column)))

    others: dict[str, tuple[float, float | None]] = {
        "pyarrow, reading it all into memory": (rows_per_second(in_memory, len), None),
        "HF datasets, after its conversion": (
            _hugging_face(datasets.Dataset.from_parquet, path),
            None,
        ),
    }
    report("text.parquet: an exact shuffle, as Python lists", _ours(path), others)
