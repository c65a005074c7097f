"""Rows of text or bytes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _native
from .errors import ArgumentTypeError


class Strings(Sequence[Any]):
    """A sequence of `str` or of `bytes`, packed end to end until they are asked for.

    It speaks Arrow's PyCapsule interface, so `pyarrow.array(strings)` makes no Python strings.
    """

    __slots__ = ("_data", "_is_text", "_offsets")

    def __init__(self, items: Iterable[str] | Iterable[bytes] = ()) -> None:
        given: list[Any] = list(items)
        self._is_text = all(isinstance(item, str) for item in given)
        if not self._is_text and not all(isinstance(item, bytes) for item in given):
            raise ArgumentTypeError("Strings holds either str or bytes")
        encoded = [item.encode() for item in given] if self._is_text else given
        self._offsets: NDArray[np.int64] = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        self._data: NDArray[np.uint8] = np.frombuffer(b"".join(encoded), np.uint8)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice) and rows.step not in (None, 1):
            return Strings(self.to_list()[rows])
        start, stop = _check.consecutive(rows, len(self))
        offsets = self._offsets[start : stop + 1]
        if isinstance(rows, slice):
            data = self._data[offsets[0] : offsets[-1]]
            return from_parts(offsets - offsets[0], data, self._is_text)
        return _native.strings_to_list(offsets, self._data, self._is_text)[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Strings | list | tuple):
            return self.to_list() == list(other)
        return NotImplemented

    def to_list(self) -> list[Any]:
        """A list of `str` or `bytes`."""
        return _native.strings_to_list(self._offsets, self._data, self._is_text)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.to_list(), dtype or object)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return _native.strings_to_arrow(self._offsets, self._data, self._is_text)

    def __repr__(self) -> str:
        shown = ", ".join(f"{item!r:.60}" for item in self[:6])
        return f"Strings([{shown}{f', ... {len(self)} in all' if len(self) > 6 else ''}])"


def from_parts(offsets: NDArray[np.int64], data: NDArray[np.uint8], is_text: bool) -> Strings:
    strings = Strings.__new__(Strings)
    strings._offsets, strings._data, strings._is_text = offsets, data, is_text
    return strings
