"""Rows of text or bytes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _native
from .errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    from ._packed import PackedStrings


class Strings(Sequence[Any]):
    """A sequence of `str` or of `bytes`, which lie end to end until they are asked for.

    It speaks Arrow's PyCapsule interface, so `pyarrow.array(strings)` copies nothing.
    """

    __slots__ = ("_data", "_is_text", "_missing", "_offsets")

    def __init__(self, items: Iterable[str | None] | Iterable[bytes | None] = ()) -> None:
        given: list[Any] = list(items)
        self._is_text = all(item is None or isinstance(item, str) for item in given)
        if not self._is_text and not all(isinstance(item, bytes | None) for item in given):
            raise ArgumentTypeError("Strings holds values that are all str or all bytes, or None")
        try:
            encoded = [(row.encode() if self._is_text else row) if row else b"" for row in given]
        except UnicodeEncodeError as cause:
            fix = "mend it, or give bytes"
            raise ArgumentError(f"{cause.object!r:.60} has a lone surrogate; {fix}") from None
        self._offsets: NDArray[np.int64] = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        self._data: NDArray[np.uint8] = np.frombuffer(b"".join(encoded), np.uint8)
        missing = np.array([item is None for item in given], bool)
        self._missing: NDArray[np.bool_] | None = missing if missing.any() else None

    @staticmethod
    def pack(values: Any) -> "PackedStrings":
        """Packs a list, an Arrow array or other strings into about a third of the memory."""
        from ._packed import pack

        return pack(values)

    @staticmethod
    def load(path: _check.StrPath) -> "PackedStrings":
        """Reads and checks what `save` wrote."""
        from ._packed import PackedStrings

        return PackedStrings(_native.Packed.load(_check.path("path", path)))

    def save(self, path: _check.StrPath) -> None:
        """Writes the strings to a file, packed."""
        self.pack(self)._native.save(_check.path("path", path))

    def _plain(self) -> "Strings":
        return self

    @property
    def nbytes(self) -> int:
        """The memory that the strings take."""
        return self._offsets.nbytes + self._data.nbytes + getattr(self._missing, "nbytes", 0)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice) and rows.step not in (None, 1):
            return self.take(rows)
        if not isinstance(rows, slice) and np.ndim(rows):
            return self.take(rows)
        part = self._between(*_check.consecutive(rows, len(self)))
        return part if isinstance(rows, slice) else part.to_list()[0]

    def _between(self, start: int, stop: int) -> "Strings":
        offsets = self._offsets[start : stop + 1]
        part = from_parts(offsets - offsets[0], self._data[offsets[0] : offsets[-1]], self._is_text)
        part._missing = None if self._missing is None else self._missing[start:stop]
        return part

    def take(self, rows: Any) -> "Strings":
        """The given rows, in any order, as plain strings. A slice or a mask will do too."""
        chosen = _check.positions(rows, len(self), "row", "the column").view(np.int64)
        starts, lengths = self._offsets[chosen], self._offsets[chosen + 1] - self._offsets[chosen]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        data = self._data[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])]
        taken = from_parts(offsets, data, self._is_text)
        taken._missing = None if self._missing is None else self._missing[chosen]
        return taken

    def equals(self, value: str | bytes) -> NDArray[np.bool_]:
        """Whether each row is `value`. A null is not."""
        return self._search("equals", pattern(value))

    def starts_with(self, prefix: str | bytes) -> NDArray[np.bool_]:
        """Whether each row starts with `prefix`."""
        return self._search("starts_with", pattern(prefix))

    def contains(self, part: str | bytes) -> NDArray[np.bool_]:
        """Whether each row has `part` in it. That is plain text, and no regular expression."""
        return self._search("contains", pattern(part))

    def _search(self, how: str, pattern: bytes) -> NDArray[np.bool_]:
        found = _native.strings_search(self._offsets, self._data, how, pattern)
        return found if self._missing is None else found & ~self._missing

    def _pieces(self) -> Iterator["Strings"]:
        step = 1 << 16
        return (self._between(at, min(at + step, len(self))) for at in range(0, len(self), step))

    def __iter__(self) -> Iterator[Any]:
        return (row for piece in self._pieces() for row in piece.to_list())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Strings | list | tuple):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __add__(self, other: "Strings") -> "Strings":
        """The rows of both, which are packed if either is."""
        if not isinstance(other, Strings):
            return NotImplemented
        if type(self) is type(other) is Strings:
            return Strings(self.to_list() + other.to_list())
        from ._packed import PackedStrings

        return PackedStrings(self.pack(self)._native.followed_by(self.pack(other)._native))

    def to_list(self) -> list[Any]:
        """A list of `str` or `bytes`."""
        plain = self._plain()
        rows = _native.strings_to_list(plain._offsets, plain._data, plain._is_text)
        for row in () if plain._missing is None else np.flatnonzero(plain._missing):
            rows[row] = None
        return rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.to_list(), dtype or object)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        plain = self._plain()
        return _native.strings_to_arrow(plain._offsets, plain._data, plain._is_text, plain._missing)

    def __repr__(self) -> str:
        shown = ", ".join(f"{item!r:.60}" for item in self[:6])
        more = f", ... {len(self)} in all" if len(self) > 6 else ""
        return f"{type(self).__name__}([{shown}{more}])"


def pattern(given: Any) -> bytes:
    if not isinstance(given, str | bytes):
        raise ArgumentTypeError(f"a pattern must be str or bytes, not {given!r:.60}")
    return given.encode(errors="surrogatepass") if isinstance(given, str) else bytes(given)


def from_parts(offsets: NDArray[np.int64], data: NDArray[np.uint8], is_text: bool) -> Strings:
    strings = Strings.__new__(Strings)
    strings._offsets, strings._data, strings._is_text = offsets, data, is_text
    strings._missing = None
    return strings
