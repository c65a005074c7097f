"""Strings in about a third of the memory."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _native
from ._memory import from_arrays
from ._strings import Strings
from .errors import ArgumentTypeError


class PackedStrings(Strings):
    """What `Strings.pack` gives. Each row decodes alone, and searches run on the packed form."""

    __slots__ = ("_native",)

    def __init__(self, native: _native.Packed) -> None:
        self._native, self._is_text = native, native.is_text()

    @property
    def nbytes(self) -> int:
        return self._native.bytes()

    def __len__(self) -> int:
        return self._native.rows()

    def _plain(self) -> Strings:
        return self._between(0, len(self))

    def _between(self, start: int, stop: int) -> Strings:
        return self._native.take(np.arange(start, stop))

    def take(self, rows: Any) -> Strings:
        if type(rows) is not np.ndarray or rows.dtype != np.int64 or rows.ndim != 1:
            rows = _check.positions(rows, len(self), "row", "the column").view(np.int64)
        return self._native.take(rows)

    def _search(self, how: str, pattern: bytes) -> NDArray[np.bool_]:
        return self._native.search(how, pattern)

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedStrings, (self._native,)


def pack(values: Any) -> PackedStrings:
    if isinstance(values, PackedStrings):
        return values
    is_arrow = hasattr(values, "__arrow_c_array__")
    if isinstance(values, str | bytes | Mapping) or not (is_arrow or isinstance(values, Iterable)):
        raise ArgumentTypeError(f"pack() takes a list or an array of strings, not {values!r:.60}")
    if isinstance(values, list | tuple) or not hasattr(values, "__len__"):
        values = Strings(values)
    elif hasattr(values, "cat"):
        values = values.astype(object)
    dataset = from_arrays({"values": values})
    # With no values but nulls, nothing said that these are strings.
    is_typed = "values" not in dataset.schema or dataset.schema["values"].kind == "strings"
    if not is_typed and dataset[:].missing("values").all():
        dataset = from_arrays({"values": Strings([None] * len(dataset))})
    elif "values" not in dataset.schema or dataset.schema["values"].kind == "nested":
        raise ArgumentTypeError("pack() takes values that are all str or all bytes, or None")
    return PackedStrings(dataset._native.pack_in_memory("values"))
