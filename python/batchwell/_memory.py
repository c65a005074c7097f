"""Datasets of data that is in memory already."""

import datetime
import json
from typing import Any

import numpy as np

from . import _check, _native
from ._dataset import Dataset
from ._nested import Nested
from ._parts import parts_of
from ._ragged import Ragged
from ._strings import Strings
from .errors import ArgumentTypeError, Error

_BLANKS = {"f": np.nan, "c": np.nan, "m": "NaT", "M": "NaT", "U": "", "S": b"", "T": ""}


def from_arrays(columns: Any) -> Dataset:
    """A dataset with its own copy of data that is in memory.

    `columns` is an Arrow table, or a dict from name to a NumPy array, a tensor, an Arrow array, a
    SciPy sparse matrix, a pandas series, a list, or a column of a batch.
    """
    if hasattr(columns, "keys") and hasattr(columns, "items"):
        given = [_column(_check.text("a name", name), values) for name, values in columns.items()]
    elif hasattr(columns, "__arrow_c_stream__") or hasattr(columns, "__arrow_c_array__"):
        given = [("", [columns])]
    else:
        raise ArgumentTypeError(f'give a dict, such as {{"x": array}}, not {columns!r:.60}')
    native = _native.from_columns(given)
    return Dataset(native, (_native.from_columns, (_Copy(native),)))


class _Copy:
    """Is pickled as the columns of a dataset, so that nothing else need keep them."""

    def __init__(self, native: _native.Dataset) -> None:
        self._native = native

    def __reduce__(self) -> tuple[Any, ...]:
        batch = self._native.take(np.arange(self._native.rows(), dtype=np.uint64))
        columns = []
        for name, _, _, categories, _, _, is_ordered, *_ in self._native.fields():
            names = None if categories is None else parts_of(categories)
            # A category marks what is missing in its codes.
            mask = None if names else batch.missing(name)
            column = _plain(name, batch[name], mask, names)
            columns.append((column,) if names and is_ordered else column)
        return list, (columns,)


def _plain(name: str, values: Any, mask: Any = None, categories: Any = None) -> tuple[Any, ...]:
    flags = parts_of(mask) if mask is not None and mask.any() else None
    return name, parts_of(values), flags, categories, isinstance(values, Nested)


def _column(name: str, values: Any) -> tuple[Any, ...]:
    try:
        if hasattr(values, "isna"):
            return _series(name, getattr(values, "array", values))
        if hasattr(values, "chunks") and hasattr(values, "combine_chunks"):
            return name, values.chunks or [values.combine_chunks()]
        if hasattr(values, "to_arrow"):
            return _column(name, values.to_arrow())
        if hasattr(values, "__arrow_c_array__") and not isinstance(values, Strings):
            return name, [values]
        if isinstance(values, Strings):
            strings = values._plain()
            return _plain(name, strings, strings._missing)
        if isinstance(values, np.ma.MaskedArray):
            blank: Any = _BLANKS.get(values.dtype.kind, 0)
            return _plain(name, values.filled(blank), np.ma.getmaskarray(values))
        is_objects = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
        if is_objects or isinstance(values, list | tuple):
            return _plain(name, *_from_list(list(values)))
        return _plain(name, values)
    except Error as failure:
        raise type(failure)(f"{name!r}: {failure}") from None


def _label(category: Any) -> Any:
    """The intervals that `pandas.cut` makes are named by their text."""
    return str(category) if hasattr(category, "closed") else category


def _series(name: str, values: Any) -> tuple[Any, ...]:
    missing = np.asarray(values.isna())
    if hasattr(values, "categories"):
        names = parts_of(_from_list([_label(name) for name in values.categories])[0])
        column = _plain(name, values.codes.astype(np.int64), categories=names)
        return (column,) if values.ordered else column
    if getattr(values, "tz", None):
        values = values.tz_convert(None)
    dtype = getattr(values.dtype, "numpy_dtype", values.dtype)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufcmM":
        blank = {"na_value": 0} if dtype.kind in "biu" and missing.any() else {}
        return _plain(name, values.to_numpy(dtype, **blank), missing)
    rows = [None if is_missing else row for row, is_missing in zip(values, missing, strict=True)]
    return _plain(name, *_from_list(rows))


def _scalars(rows: list[Any]) -> Any:
    """The rows as an array, if they are numbers or times that one type holds."""
    if rows and all(isinstance(row, datetime.date | np.datetime64) for row in rows):
        utc = (
            row.astimezone(datetime.UTC) if getattr(row, "tzinfo", None) else row for row in rows
        )
        naive = (row.replace(tzinfo=None) if hasattr(row, "tzinfo") else row for row in utc)
        return np.array([getattr(row, "asm8", row) for row in naive], "datetime64")
    if not all(isinstance(row, int | float | complex | np.number | np.bool_) for row in rows):
        return None
    numbers = np.array(rows)
    if numbers.dtype.kind == "f" and not all(isinstance(n, int | np.integer) for n in rows):
        for row in np.flatnonzero(abs(numbers) >= 1 << 53):
            if isinstance(rows[row], int | np.integer) and int(numbers[row]) != int(rows[row]):
                raise ArgumentTypeError(
                    f"the integer {rows[row]} would lose digits among floats; pass an array"
                )
    if rows and numbers.dtype.kind in "fO" and all(isinstance(n, int | np.integer) for n in rows):
        whole = [int(number) for number in rows]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                return np.array(whole, dtype)
        return None
    return numbers


def _from_list(rows: list[Any]) -> tuple[Any, Any]:
    """The values, and the mask of those that are None."""
    missing = np.array([row is None for row in rows], bool)
    present = [row for row in rows if row is not None]
    for kind in (str, bytes):
        if present and all(isinstance(row, kind) for row in present):
            return Strings([row or kind() for row in rows]), missing  # type: ignore[arg-type]
    if (scalars := _scalars(present)) is not None:
        values = np.full(len(rows), _BLANKS.get(scalars.dtype.kind, 0), scalars.dtype)
        values[~missing] = scalars
        return values, missing
    if all(isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in present):
        offsets = np.cumsum([0, *(0 if row is None else len(row) for row in rows)])
        if not any(isinstance(row, list | tuple) for row in present):
            arrays = [_check.host_array(row) for row in present]
            if len({array.shape[1:] for array in arrays}) == 1:
                return Ragged(np.concatenate(arrays), offsets), missing
        items, gaps = _from_list([item for row in present for item in row])
        if not isinstance(items, Nested) and not gaps.any():
            return Ragged(items, offsets), missing
    try:
        texts = ["" if row is None else json.dumps(row, ensure_ascii=False) for row in rows]
    except (TypeError, ValueError) as cause:
        raise ArgumentTypeError(f"its rows are not numbers, text or JSON values: {cause}") from None
    return Nested(Strings(texts)), missing
