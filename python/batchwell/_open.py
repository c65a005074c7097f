"""From paths and options to a dataset."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Literal

import numpy as np

from . import _check, _native
from ._check import StrPath
from ._dataset import Dataset
from .errors import ArgumentError, ArgumentTypeError

Paths = StrPath | Iterable[StrPath]


def open(
    source: Paths | Mapping[str, Paths | Dataset],
    columns: _check.Columns | None = None,
    *,
    types: Mapping[str, Any] | None = None,
    format: str | None = None,
    cache_dir: StrPath | None = None,
    allow_folders: Paths = (),
    memory_bytes: int = 256 << 20,
    rows: Literal["file"] | None = None,
    dim: str | None = None,
    region: Mapping[str, slice] | None = None,
    decode: bool = True,
    check_coordinates: bool = True,
    genes: Iterable[str] | Literal["intersection", "union"] | None = None,
    dense: bool = False,
) -> Dataset:
    """Opens files as a dataset, indexing them where they lie.

    Args:
        source: A file, folder, glob or list of them, joined end to end; or a dict of those, side
            by side.
        columns: The names to take, or a dict from new name to name in the file. All by default.
        types: Casts, such as `{"x": "float32"}`, by served name.
        format: The format to read the files as, whatever they look like.
        cache_dir: Where indexes are saved; else `$BATCHWELL_CACHE`, else the user's cache folder.
        allow_folders: Folders that links in a file may lead into, beside the file's own.
        memory_bytes: The budget for building an index, or a copy in the cache.
        rows: "file" makes each file one row.
        dim: NetCDF: the dimension that counts rows.
        region: NetCDF: a slice of indices for some dimensions.
        decode: NetCDF: False gives stored values, with no CF decoding.
        check_coordinates: NetCDF: False joins files as they are, whatever their coordinates.
        genes: Matches genes by name: a list, "intersection" or "union".
        dense: Serves sparse columns as dense ones.
    """
    if types is not None and not isinstance(types, Mapping):
        raise ArgumentTypeError(f'types must be a dict, such as {{"x": "float32"}}, not {types!r}')
    if rows not in (None, "file"):
        raise ArgumentError(f'rows must be "file" or None, not {rows!r:.60}; see also subset()')
    options = {
        **file_options(format, cache_dir, allow_folders),
        "columns": None if columns is None else _check.columns(columns),
        "types": [
            (_check.text("a column", name), _type_name(to)) for name, to in (types or {}).items()
        ],
        "memory_bytes": _check.count("memory_bytes", memory_bytes, least=1 << 16),
        "rows": rows,
        "dim": None if dim is None else _check.text("dim", dim),
        "region": None if region is None else _region(region),
        "decode": _check.flag("decode", decode),
        "check_coordinates": _check.flag("check_coordinates", check_coordinates),
        "genes": None if genes is None else _genes(genes),
        "dense": _check.flag("dense", dense),
    }
    sources = _sources(source)
    native = _open(sources, options)
    _check.warn(native.warnings())
    found = _found(sources, iter(native.files()), iter(native.files_by_source()))
    return Dataset(native, (_open, (found, options)))


def _region(region: Any) -> list[tuple[str, int | None, int | None, int]]:
    if not isinstance(region, Mapping) or not all(isinstance(p, slice) for p in region.values()):
        raise ArgumentTypeError(f'region must look like {{"lat": slice(10, 50)}}, not {region!r}')

    def index(end: Any) -> int | None:
        if end is None:
            return None
        return max(-1 << 62, min(_check.integer("an index in region=", end), 1 << 62))

    def step(part: slice) -> int:
        return 1 if part.step is None else _check.count("a step in region=", part.step, least=1)

    return [
        (_check.text("a dimension", name), index(part.start), index(part.stop), step(part))
        for name, part in region.items()
    ]


def _genes(genes: Any) -> str | list[str]:
    if isinstance(genes, str) and genes in ("intersection", "union"):
        return genes
    if isinstance(genes, str | set | frozenset) or not isinstance(genes, Iterable):
        raise ArgumentError(f'genes must be a list, "intersection" or "union", not {genes!r:.60}')
    return [_check.text("a gene", gene) for gene in genes]


def _found(sources: Any, files: Iterator[str], counts: Iterator[int]) -> Any:
    """The sources with the files that they named, so that a pickle is blind to new ones."""
    if isinstance(sources, dict):
        return {name: _found(part, files, counts) for name, part in sources.items()}
    if isinstance(sources, Dataset):
        for _ in sources._native.files_by_source():
            list(islice(files, next(counts)))
        return sources
    return list(islice(files, next(counts)))


def file_options(
    format: str | None, cache_dir: StrPath | None, allow_folders: Paths
) -> dict[str, Any]:
    """The options that say how a file is opened, whatever is taken from it."""
    return {
        "format": None if format is None else _check.text("format", format),
        "cache_dir": None if cache_dir is None else _check.path("cache_dir", cache_dir),
        "allow_folders": _paths("allow_folders", allow_folders),
    }


def _paths(name: str, given: Any) -> list[str]:
    is_one = isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable)
    if isinstance(given, set | frozenset):
        raise ArgumentTypeError(f"{name} is a set, which has no order; pass sorted(...)")
    return [_check.path(name, path) for path in ([given] if is_one else given)]


def _sources(source: Any) -> Any:
    if hasattr(source, "read") or hasattr(source, "close"):
        raise ArgumentTypeError(f"source must be a path, not an open {type(source).__name__}")
    if isinstance(source, Mapping):
        return {_check.text("a name", name): _sources(part) for name, part in source.items()}
    return source if isinstance(source, Dataset) else _paths("source", source)


def _type_name(to: Any) -> str:
    if to is None:
        raise ArgumentTypeError("a type in types= is None; leave the column out to keep its type")
    if to in (str, bytes):
        return str(to.__name__)
    if to in ("str", "bytes"):
        return str(to)
    try:
        return str(np.dtype(to).name)
    except TypeError:
        return str(to).removeprefix("torch.")


def _open(sources: Any, options: dict[str, Any]) -> _native.Dataset:
    def unwrap(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: unwrap(inner) for name, inner in part.items()}
        return part._native if isinstance(part, Dataset) else part

    return _native.Open(options).dataset(unwrap(sources))
