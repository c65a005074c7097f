"""One lazy N-dimensional array."""

import math
import numbers
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _native
from ._check import StrPath
from ._open import Paths, checked
from ._ragged import Ragged
from .errors import ArgumentError, ArgumentTypeError, RangeError


def array(
    path: StrPath,
    name: str | None = None,
    *,
    format: str | None = None,
    cache_dir: StrPath | None = None,
    allow_folders: Paths = (),
    storage_options: Mapping[str, Any] | None = None,
    disk_cache_bytes: int | None = None,
    index: StrPath | None = None,
) -> "Array":
    """Opens the array `name` in a file. A file with one array needs no name."""
    options = checked(
        format=format,
        cache_dir=cache_dir,
        allow_folders=allow_folders,
        storage_options=storage_options,
        disk_cache_bytes=disk_cache_bytes,
        index=index,
    )
    opened = Array(_check.path("path", path), name and _check.text("name", name), options)
    _check.warn(opened._native.warnings())
    return opened


class Array:
    """An array in a file, with its values as they are stored. Indexing reads the chunks it touches.

    It takes NumPy's basic indexing, and one list of integers or one mask. Strings and sequences
    come as arrays of objects.
    """

    def __init__(self, path: str, name: str | None, options: dict[str, Any]) -> None:
        self._arguments = (path, name, options)
        self._native = _native.Open(options).array(path, name)
        kind, dtype, inner = self._native.kind()
        self._stored_shape = tuple(self._native.shape())
        #: Axes within each stored element come last.
        self.shape: tuple[int, ...] = self._stored_shape + (inner if kind == "dense" else ())
        self.dtype: np.dtype[Any] = dtype if kind == "dense" else np.dtype(object)
        self.name: str = self._native.name()

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape of a chunk, or None where the array has none."""
        chunks = self._native.chunks()
        return None if chunks is None else tuple(chunks) + self.shape[len(chunks) :]

    @cached_property
    def attrs(self) -> dict[str, Any]:
        """The attributes, by name."""
        return self._native.attributes()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError(f"{self.name!r} is a single value, with no length; use [()]")
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        # Each axis is read in rising order. NumPy then applies `rest`, which drops, flips and adds
        # axes, and so decides where the axis of a list goes.
        wanted: list[Any] = []
        rest: list[Any] = []
        parts = [_plain(part) for part in (key if isinstance(key, tuple) else (key,))]
        spare = self.ndim - sum(part is not None and part is not Ellipsis for part in parts)
        if spare < 0:
            raise RangeError(f"too many indices: {self.name!r} has {self.ndim} axes")
        if sum(part is Ellipsis for part in parts) > 1:
            raise RangeError("an index can have only one ellipsis")
        if sum(isinstance(part, np.ndarray) for part in parts) > 1:
            raise RangeError("only one axis can have a list or a mask; index twice")
        for part in parts:
            if part is Ellipsis:
                wanted += [(0, 1, size) for size in self.shape[len(wanted) :][:spare]]
            elif part is not None:
                indices, part = self._axis(len(wanted), part)
                wanted.append(indices)
            rest.append(part)
        wanted += [(0, 1, size) for size in self.shape[len(wanted) :]]
        return self._read(wanted[: len(self._stored_shape)])[tuple(rest)]

    def _axis(self, axis: int, part: Any) -> tuple[Any, Any]:
        """What to read along an axis, and how to index what was read."""
        size, whole = self.shape[axis], f"axis {axis} of {self.name!r}"
        is_stored = axis < len(self._stored_shape)
        if isinstance(part, slice):
            chosen = range(*_check.bounds(part, size))
            rising = chosen if chosen.step > 0 else chosen[::-1]
            indices = (rising.start if rising else 0, min(rising.step, size + 1), len(rising))
            return indices, slice(None, None, 1 if chosen.step > 0 else -1) if is_stored else part
        if isinstance(part, int):
            index = int(_check.positions([part], size, "index", whole)[0])
            return (index, 1, 1), 0 if is_stored else index
        listed = _check.positions(part, size, "index", whole)
        return listed, np.arange(len(listed)) if is_stored else listed

    def _read(self, wanted: list[Any]) -> NDArray[Any]:
        lengths = [axis[2] if isinstance(axis, tuple) else len(axis) for axis in wanted]
        first = next((at for at, axis in enumerate(wanted) if not isinstance(axis, tuple)), 0)
        values = self._native.read(wanted)
        if not isinstance(values, np.ndarray):
            for _ in wanted[1:]:
                values = values.values
            rows = _objects(values)
            values = np.fromiter(rows, object, len(rows))
        lengths[: first + 1] = lengths[first : first + 1] + lengths[:first]
        shaped: NDArray[Any] = values.reshape((*lengths, *self.shape[len(wanted) :]))
        return np.moveaxis(shaped, 0, first) if first else shaped

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an array in a file cannot be had without a copy")
        return np.asarray(self[...], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, self._arguments

    def __repr__(self) -> str:
        return f"Array({self.name!r}, shape={self.shape}, dtype={self.dtype}, chunks={self.chunks})"


def _plain(part: Any) -> Any:
    """An index as None, an ellipsis, a slice, an int or an array."""
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if isinstance(part, numbers.Integral) or getattr(part, "ndim", None) == 0:
        return _check.integer("an index", part)
    return _check.host_array(part)


def _objects(values: Any) -> list[Any]:
    if isinstance(values, Ragged) and isinstance(values.values, np.ndarray):
        return [values[row] for row in range(len(values))]
    return list(values.to_list())
