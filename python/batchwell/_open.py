"""From paths and options to a dataset."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Literal

from . import _check, _native, _options
from ._check import StrPath
from ._dataset import Dataset
from .errors import ArgumentTypeError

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
    genes_by: str | None = None,
    dense: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    encoding: str | None = None,
    block_bytes: int | None = None,
    separator: str | None = None,
    quotes: bool | None = None,
    keep_empty_rows: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    header: bool | Iterable[str] | None = None,
    skip_lines: int | Iterable[int] | None = None,
    day_first: bool | None = None,
    na_values: str | Iterable[str] | None = None,
    streams: Mapping[str, tuple[Literal["dense", "sparse"], int]] | None = None,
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
        genes_by: The column of `var` that names the genes, in place of its index.
        dense: Serves sparse columns as dense ones.
        on_error: Text formats: "skip" leaves bad records out, and `Dataset.skipped` lists them.
        encoding: Text formats: such as "windows-1252" or "shift_jis".
        block_bytes: Text formats: the most bytes in a block of several records; 64 KiB by default.
        separator: CSV: what stands between fields. A space means any run of spaces and tabs.
        quotes: CSV: False takes quotes as text, as many TSV files need.
        keep_empty_rows: CSV: whether a row of bare separators is a row of missing values.
        decimal: CSV: the decimal sign.
        header: CSV: whether the first row has the names, or the names of a file that has none.
        skip_lines: CSV: how many lines to leave out at the top, or a list of lines, counted from 1.
        day_first: Whether 01/02/2024 is in February.
        na_values: CSV: more cells that mean a missing number.
        streams: CTF: the streams to take, each with its kind and the length of a sample.
    """
    options = {
        **file_options(format, cache_dir, allow_folders),
        "columns": _unless_none(_check.columns, columns),
        "types": _unless_none(_options.types, types),
        "memory_bytes": _check.count("memory_bytes", memory_bytes, least=1 << 16),
        "rows": _options.choice("rows", rows, "file", None),
        "dim": _unless_none(_check.text, dim, "dim"),
        "region": _unless_none(_options.region, region),
        "decode": _check.flag("decode", decode),
        "check_coordinates": _check.flag("check_coordinates", check_coordinates),
        "genes": _unless_none(_options.genes, genes),
        "genes_by": _unless_none(_check.text, genes_by, "genes_by"),
        "dense": _check.flag("dense", dense),
        "on_error": _options.choice("on_error", on_error, "raise", "skip"),
        "encoding": _unless_none(_check.text, encoding, "encoding"),
        "block_bytes": _unless_none(_check.count, block_bytes, "block_bytes"),
        "separator": _unless_none(_options.sign, separator, "separator"),
        "quotes": _unless_none(_check.flag, quotes, "quotes"),
        "keep_empty_rows": _unless_none(_check.flag, keep_empty_rows, "keep_empty_rows"),
        "decimal": _unless_none(_options.sign, decimal, "decimal"),
        "header": _unless_none(_options.header, header),
        "skip_lines": _unless_none(_options.skip_lines, skip_lines),
        "day_first": _unless_none(_check.flag, day_first, "day_first"),
        "na_values": _unless_none(_options.texts, na_values, "na_values"),
        "streams": _unless_none(_options.streams, streams),
    }
    sources = _sources(source)
    native = _open(sources, options)
    _check.warn(native.warnings())
    found = _found(sources, iter(native.files()), iter(native.files_by_source()))
    return Dataset(native, (_open, (found, options)))


def _unless_none(check: Callable[..., Any], value: Any, *name: str) -> Any:
    return None if value is None else check(*name, value)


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


def _open(sources: Any, options: dict[str, Any]) -> _native.Dataset:
    def unwrap(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: unwrap(inner) for name, inner in part.items()}
        return part._native if isinstance(part, Dataset) else part

    return _native.Open(options).dataset(unwrap(sources))
