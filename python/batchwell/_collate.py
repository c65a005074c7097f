"""A `collate_fn` in the place of a transform."""

import os
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from ._batch import Batch
from ._row import Row, rows_of
from .errors import ArgumentTypeError


class _Locks:
    """The lock of one function, for all loaders that share it."""

    def __init__(self) -> None:
        # A forked child needs its own, since a thread that is gone may hold the parent's.
        self.by_process: dict[int, threading.Lock] = {}


_LOCKS: WeakValueDictionary[int, _Locks] = WeakValueDictionary()


class Collating:
    """Gives the rows of each batch to `collate_fn`, one call at a time, after any `transform`."""

    def __init__(
        self, collate_fn: Callable[[list[Row]], Any], transform: Callable[[Batch], Any] | None
    ) -> None:
        if not callable(collate_fn):
            raise ArgumentTypeError(f"collate_fn must be callable, not {collate_fn!r:.60}")
        self._collate_fn, self._transform = collate_fn, transform
        self._locks = _LOCKS.setdefault(id(collate_fn), _Locks())

    def __call__(self, batch: Batch) -> Any:
        if self._transform and not isinstance(batch := self._transform(batch), Batch):
            raise ArgumentTypeError("with collate_fn, the transform must return its batch")
        rows = rows_of(batch)
        with self._locks.by_process.setdefault(os.getpid(), threading.Lock()):
            return self._collate_fn(rows)
