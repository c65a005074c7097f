"""From paths and options to a dataset."""

from collections.abc import Iterable, Iterator, Mapping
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
    storage_options: Mapping[str, Any] | None = None,
    disk_cache_bytes: int | None = None,
    index: StrPath | None = None,
    allow_folders: Paths = (),
    memory_bytes: int = 256 << 20,
    rows: Literal["file", "steps"] | None = None,
    partitions: bool | None = None,
    split: str | None = None,
    missing_columns: Literal["null"] | None = None,
    dim: str | None = None,
    region: Mapping[str, slice] | None = None,
    coords: Mapping[str, Any] | None = None,
    constants: Paths = (),
    decode: bool = True,
    check_coordinates: bool = True,
    genes: Iterable[str] | str | None = None,
    missing_genes: Literal["zero"] | None = None,
    genes_by: str | None = None,
    dense: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    encoding: str | None = None,
    block_bytes: int | None = None,
    separator: str | None = None,
    quotes: bool | None = None,
    escape: str | None = None,
    field: str | None = None,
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
        source: A file, folder, glob, URL or list of them, joined end to end; or a dict of those,
            side by side.
        columns: The names to take, or a dict from new name to name in the file. All by default.
        types: Casts, such as `{"x": "float32"}` or `{"photo": bw.Image()}`, by served name.
        format: The format to read the files as, whatever they look like.
        cache_dir: Where indexes are saved; else `$BATCHWELL_CACHE`, else the user's cache folder.
        storage_options: For URLs: credentials, an endpoint and the like.
        disk_cache_bytes: Keeps up to so many bytes of decoded chunks and pictures, and of what is
            fetched from URLs, in the cache folder.
        index: The portable index that `batchwell index --out` wrote, as a path or a URL.
        allow_folders: Folders that links in a file may lead into, beside the file's own.
        memory_bytes: The budget for building an index, or a copy in the cache.
        rows: "file" makes each file one row. "steps" counts rows along the first two axes,
            which are trajectories and their steps.
        partitions: Whether the names of Hive's folders, such as `day=2024-01-31`, become columns.
        split: One split of a Hugging Face folder, such as "train".
        missing_columns: "null" serves a column that a file lacks as missing in that file's rows.
        dim: NetCDF: the dimension that counts rows.
        region: NetCDF: a slice of indices for some dimensions.
        coords: NetCDF: for some dimensions, the values of the coordinate to take: a list, one
            value, which drops the axis, or an inclusive range as `(low, high)` or a slice.
        constants: Files of fields that have no rows, which `Dataset.constants` then has too.
        decode: NetCDF: False gives stored values, with no CF decoding.
        check_coordinates: False joins files as they are, whatever their coordinates or cell names.
        genes: Matches genes by name: a list, "intersection", "union", or a mask such as
            "var/highly_variable".
        missing_genes: "zero" serves 0 for a gene that a file lacks, even if no file has it.
        genes_by: The column of `var` that names the genes, in place of its index.
        dense: Serves sparse columns as dense ones.
        on_error: "skip" leaves bad records of text out, and `Dataset.skipped` lists them. A loader
            then also serves fillers in place of pictures and sound that cannot be decoded.
        encoding: Text formats: such as "windows-1252" or "shift_jis".
        block_bytes: Text formats: the most bytes in a block of several records; 64 KiB by default.
        separator: CSV and edge lists: what stands between fields. A space means any white space.
        quotes: CSV and edge lists: False takes quotes as text, as many TSV files need.
        escape: CSV: the character that escapes a quote, in files that do not double it.
        field: JSON: the key under which one document has its array of records.
        keep_empty_rows: CSV: whether a row of bare separators, or a blank line in a file of one
            column, is a row of missing values.
        decimal: CSV: the decimal sign.
        header: CSV: whether the first row has the names, or the names of a file that has none.
        skip_lines: CSV: how many lines to leave out at the top, or a list of lines, counted from 1.
        day_first: Whether 01/02/2024 is in February.
        na_values: CSV: more cells that mean a missing number.
        streams: CTF: the streams to take, each with its kind and the length of a sample.
    """
    options = checked(**{name: value for name, value in locals().items() if name != "source"})
    return open_checked(source, options)


def open_checked(source: Any, options: dict[str, Any]) -> Dataset:
    sources = _sources(source)
    native = _native.Open(options).dataset(_unwrapped(sources))
    _check.warn(native.warnings())
    found = _found(sources, iter(native.paths()), iter(native.files_by_source()))
    return Dataset(native, (_open, (found, _for_pickles(options, native))))


def checked(**given: Any) -> dict[str, Any]:
    """Any options of `open`, as the native module takes them."""
    if unknown := [name for name in given if name not in _options.DECLARED]:
        raise ArgumentTypeError(f"there is no option {unknown[0]}=")
    defaults = open.__kwdefaults__ or {}
    return {
        name: _options.checked(name, value)
        for name, value in given.items()
        if value is not None or defaults.get(name) is not None
    }


def open_edges(source: Paths, names: list[str], options: dict[str, Any]) -> Dataset:
    """The sources and targets of a graph's edges, as two columns."""
    native = _edges(_check.paths("source", source), names, options)
    _check.warn(native.warnings())
    found = _named(_check.paths("source", source), native.paths())
    return Dataset(native, (_edges, (found, names, _for_pickles(options, native))))


def _for_pickles(options: dict[str, Any], native: _native.Dataset) -> dict[str, Any]:
    """The options without any credentials that opening the files again does not need."""
    if native.object_versions() or "://" in (options.get("index") or ""):
        return options
    return {name: value for name, value in options.items() if name != "storage_options"}


def _edges(files: list[str], names: list[str], options: dict[str, Any]) -> _native.Dataset:
    return _native.Open(options).edges(files, names)


def _found(sources: Any, files: Iterator[str], counts: Iterator[int]) -> Any:
    """The sources with the files that they named, so that a pickle is blind to new ones."""
    if isinstance(sources, dict):
        return {name: _found(part, files, counts) for name, part in sources.items()}
    if isinstance(sources, Dataset):
        for _ in sources._native.files_by_source():
            list(islice(files, next(counts)))
        return sources
    return _named(sources, list(islice(files, next(counts))))


def _named(sources: list[str], files: list[str]) -> list[str]:
    """The name of a file leaves out the query of its URL, which opening it again needs."""
    return sources if any(s.startswith("http") and "?" in s for s in sources) else files


def _sources(source: Any) -> Any:
    if hasattr(source, "read") or hasattr(source, "close"):
        raise ArgumentTypeError(f"source must be a path, not an open {type(source).__name__}")
    if isinstance(source, Mapping):
        return {_check.text("a name", name): _sources(part) for name, part in source.items()}
    return source if isinstance(source, Dataset) else _check.paths("source", source)


def _unwrapped(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: _unwrapped(inner) for name, inner in part.items()}
    return part._native if isinstance(part, Dataset) else part


def _open(sources: Any, options: dict[str, Any]) -> _native.Dataset:
    """Opens a pickled dataset again. Its sources were checked when they were put side by side."""
    unchecked = {"check_coordinates": False} if isinstance(sources, dict) else {}
    return _native.Open(options | unchecked).dataset(_unwrapped(sources))
