"""Rows of differing lengths."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from . import _check
from ._sparse import Sparse
from .errors import ArgumentError, ArgumentTypeError


class Ragged:
    """Sequences end to end: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    `values` is an array, a `Sparse`, a `Strings`, a `Nested` or another `Ragged`.
    """

    __slots__ = ("offsets", "values")

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values, self.offsets = values, offsets

    @property
    def lengths(self) -> Any:
        """The number of items in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: int | slice) -> Any:
        """The items of one row, or consecutive rows as a `Ragged`."""
        start, stop = _check.consecutive(rows, len(self))
        first = int(self.offsets[start])
        items = self.values[first : int(self.offsets[stop])]
        return (
            Ragged(items, self.offsets[start : stop + 1] - first)
            if isinstance(rows, slice)
            else items
        )

    def to_list(self) -> list[Any]:
        """Nested Python lists. A sparse item becomes a dense one."""
        values = self.values.to_dense() if isinstance(self.values, Sparse) else self.values
        items = values.to_list() if hasattr(values, "to_list") else values.tolist()
        return [items[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def padded(self, value: Any = 0, side: Literal["left", "right"] = "right") -> tuple[Any, Any]:
        """One array, padded with `value` on `side`, and a mask that is True where real.

        Sequences inside the rows are padded too, and each level adds an axis to both.
        """
        if side not in ("left", "right"):
            raise ArgumentError(f'side must be "left" or "right", not {side!r}')
        if isinstance(self.values, Ragged):
            inner, real = self.values.padded(value, side)
            rows, _ = Ragged(inner, self.offsets).padded(value, side)
            return rows, Ragged(real, self.offsets).padded(False, side)[0]
        if hasattr(self.values, "to_list"):
            raise ArgumentTypeError("only sequences of numbers can be padded; use to_list()")
        items = self.values.to_dense() if isinstance(self.values, Sparse) else self.values
        lengths = _check.host_array(self.lengths)[:, None]
        places = np.arange(lengths.max(initial=0))
        mask = (places if side == "right" else places[::-1]) < lengths
        shape = mask.shape + tuple(items.shape[1:])
        if hasattr(items, "new_full"):
            mask = _check.package("torch", "a tensor").from_numpy(mask).to(items.device)
            rows = items.new_full(shape, value)
        else:
            rows = np.full(shape, value, items.dtype)
        rows[mask] = items
        return rows, mask

    def _arrays(self) -> list[Any]:
        """Each row as an array, where its sequences at one depth are all equally long."""
        arrays = []
        for row in range(len(self)):
            items, shape, count = self[row : row + 1], [], 1
            while isinstance(items, Ragged):
                items = items.values
                shape.append(len(items) // max(count, 1))
                count = len(items)
            arrays.append(items.reshape(*shape, *items.shape[1:]))
        return arrays

    def _nested_arrays(self, depth: int) -> list[Any]:
        """Like `_arrays`, for arrays that are inside `depth` levels of lists."""
        if depth == 0:
            return self._arrays()
        items = self.values._nested_arrays(depth - 1)
        return [items[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def _map(self, change: Callable[[Any], Any]) -> "Ragged":
        return Ragged(change(self.values), change(self.offsets))

    def __repr__(self) -> str:
        return f"Ragged(rows={len(self)}, items={len(self.values)})"
