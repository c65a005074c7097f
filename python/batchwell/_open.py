"""From paths and options to a dataset."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from . import _check, _native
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
    """
    if types is not None and not isinstance(types, Mapping):
        raise ArgumentTypeError(f'types must be a dict, such as {{"x": "float32"}}, not {types!r}')
    options = {
        **file_options(format, cache_dir, allow_folders),
        "columns": None if columns is None else _check.columns(columns),
        "types": [
            (_check.text("a column", name), _type_name(to)) for name, to in (types or {}).items()
        ],
    }
    sources = _sources(source)
    native = _open(sources, options)
    _check.warn(native.warnings())
    found = _found(sources, iter(native.files()), iter(native.files_by_source()))
    return Dataset(native, (_open, (found, options)))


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
