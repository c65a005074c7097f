"""A dataset as a Ray Data source, and indexing across a Ray cluster."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from . import _check, _native, _open, _tokens
from ._dataset import Dataset
from ._nested import Nested
from ._ragged import Ragged
from ._sparse import Sparse
from ._strings import Strings
from .errors import ArgumentTypeError

_ray = _check.package("ray", "batchwell.ray")
_data = _check.package("ray.data", "batchwell.ray")
_extensions = _check.package("ray.data.extensions", "batchwell.ray")
_arrow = _check.package("pyarrow", "batchwell.ray")

#: About what a task reads at a time.
_PIECE_BYTES = 32 << 20
#: With more files than this, each task indexes several.
_MOST_TASKS = 4096


def _column(values: Any) -> Any:
    if isinstance(values, list):
        return _extensions.ArrowTensorArray.from_numpy(values)
    if isinstance(values, Nested):
        values = values.json
    if isinstance(values, Ragged):
        return _arrow.LargeListArray.from_arrays(values.offsets, _column(values.values))
    if isinstance(values, Sparse):
        parts = [_column(Ragged(part, values.indptr)) for part in (values.indices, values.data)]
        return _arrow.StructArray.from_arrays(parts, ["indices", "data"])
    if isinstance(values, Strings) or values.ndim == 1:
        return _arrow.array(values)
    return _extensions.ArrowTensorArray.from_numpy(values)


def _tables(dataset: Dataset, rows: range) -> Iterator[Any]:
    for start in rows:
        batch, columns = dataset[start : min(start + rows.step, rows.stop)], {}
        for name, values in dict.items(batch):
            column, gaps = _column(values), batch.missing(name)
            if gaps.ndim == 1 and gaps.any():
                column = column.take(_arrow.array(np.arange(len(gaps)), mask=gaps))
            columns[name] = column
        yield _arrow.table(columns)


class Source(_data.Datasource):  # type: ignore[misc, name-defined]
    """Splits a dataset where the blocks of its largest column end."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset, costs = dataset, dataset._native.costs()
        self._row_bytes = max(sum(size for size, _ in costs), 1)
        self._block_rows = max(costs)[1]

    def get_name(self) -> str:
        return "Batchwell"

    def estimate_inmemory_data_size(self) -> int:
        return int(len(self._dataset) * self._row_bytes)

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        rows, block = len(self._dataset), self._block_rows
        blocks = -(-rows // block)
        tasks = max(min(parallelism, blocks), 1)
        step = max(int(_PIECE_BYTES / self._row_bytes) // block, 1) * block

        def task(start: int, stop: int) -> Any:
            size = int((stop - start) * self._row_bytes)
            about = _data.block.BlockMetadata(
                num_rows=stop - start, size_bytes=size, input_files=None, exec_stats=None
            )
            return _data.ReadTask(partial(_tables, self._dataset, range(start, stop, step)), about)

        ends = [min(blocks * nth // tasks * block, rows) for nth in range(tasks + 1)]
        return [task(start, stop) for start, stop in pairwise(ends) if stop > start]


def read(dataset: Dataset, **options: Any) -> Any:
    """A `ray.data.Dataset` of the rows. `options` go to `ray.data.read_datasource`."""
    if not isinstance(dataset, Dataset):
        raise ArgumentTypeError(f"read takes a dataset from bw.open(), not {dataset!r:.60}")
    return _data.read_datasource(Source(dataset), **options)


def _index_of(files: list[str], options: dict[str, Any], tokens: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder, "index")
        counted = tokens and (tokens[0]._native, tokens[1])
        _native.Open(options).write_index(files, str(place), counted)
        return place.read_bytes()


def index(
    source: _open.Paths,
    out: _check.StrPath,
    tokenizer: Any = None,
    *,
    tokenize: Mapping[str, Any] | None = None,
    tokenize_chat: Mapping[str, Any] | None = None,
    **options: Any,
) -> int:
    """Indexes files in Ray tasks, writes one portable index to `out`, and gives its size.

    Args:
        source: Files that every node can read under the same names, as `bw.open` takes them.
        out: A path or a URL, for `bw.open(..., index=out)`.
        tokenizer: If it is given, the index has the token counts too.
        tokenize: The options that the job passes to `Dataset.tokenize`.
        tokenize_chat: In place of those, the options that it passes to `Dataset.tokenize_chat`.
        options: Those that it passes to `bw.open`.
    """
    if sum(given is not None for given in (tokenize, tokenize_chat)) > (tokenizer is not None):
        raise ArgumentTypeError("give either tokenize= or tokenize_chat=, and a tokenizer with it")
    tokens = None
    if tokenizer is not None:
        describe = _tokens.text_options if tokenize_chat is None else _tokens.chat_options
        how = describe(**(tokenize or tokenize_chat or {}))
        tokens = _ray.put((_tokens.tokenizer(tokenizer), how))
    opening = _native.Open(options := _open.checked(**options))
    files, task = opening.list(_check.paths("source", source)), _ray.remote(_index_of)
    tasks = min(len(files), _MOST_TASKS)
    parts = _ray.get([task.remote(files[nth::tasks], options, tokens) for nth in range(tasks)])
    return opening.merge_indexes(parts, _check.path("out", out))
