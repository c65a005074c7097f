"""Mapping any ids to consecutive ones."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _native
from .errors import ArgumentError, ArgumentTypeError, UnknownKeyError


def _integers(given: Any) -> NDArray[Any]:
    ids = _check.host_array(given)
    if ids.dtype.kind in "fO" and not hasattr(given, "dtype"):
        # NumPy makes floats of a list with both small integers and ones from 2**63 on.
        exact = np.array(given, object)
        if all(isinstance(item, int) and 0 <= item < 1 << 64 for item in exact.flat):
            return exact.astype(np.uint64)
    if ids.size == 0 and ids.dtype.kind not in "iu":
        return ids.astype(np.int64)
    if ids.dtype.kind not in "iu":
        raise ArgumentTypeError(f"ids must be integers of one 64-bit type, not {given!r:.60}")
    return ids


class CompactIds:
    """Consecutive numbers for some ids. `compact_ids` makes one."""

    def __init__(self, ids: Any, num_seeds: int = 0, threads: int | None = None) -> None:
        ids = _integers(ids)
        if ids.ndim != 1:
            raise ArgumentError(f"ids must be a flat list, and have the shape {ids.shape}")
        self._dtype = np.dtype(f"{ids.dtype.kind}{max(ids.dtype.itemsize, 4)}")
        self._threads = None if threads is None else _check.count("threads", threads, least=1)
        self.num_seeds = _check.count("num_seeds", num_seeds)
        flat = np.require(ids, self._dtype, ["C", "A"])
        self._native = _native.CompactIds(flat, self.num_seeds, self._threads)

    @cached_property
    def unique(self) -> NDArray[Any]:
        """Each id once, in the order of their numbers."""
        return self._native.unique()

    def map(self, ids: Any) -> NDArray[np.int64]:
        """The number of each id, in the same shape. An unknown id is a `KeyError`."""
        given, limits = _integers(ids), np.iinfo(self._dtype)
        if given.size and not np.can_cast(given.dtype, self._dtype):
            for extreme in int(given.min()), int(given.max()):
                if not limits.min <= extreme <= limits.max:
                    message = f"the id {extreme} is not among those that were compacted"
                    raise UnknownKeyError(message)
        flat = np.require(given.reshape(-1), self._dtype, ["C", "A"])
        return self._native.map(flat).reshape(given.shape)

    def __len__(self) -> int:
        return len(self.unique)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompactIds, (self._native.unique(), self.num_seeds, self._threads)

    def __repr__(self) -> str:
        return f"CompactIds({len(self)} ids, num_seeds={self.num_seeds})"


def compact_ids(ids: Any, num_seeds: int = 0, *, threads: int | None = None) -> CompactIds:
    """Numbers ids from 0: the first `num_seeds` in their order, and the rest as they first appear.

    The seeds must be distinct. The result is the same on any number of `threads`.
    """
    return CompactIds(ids, num_seeds, threads)
