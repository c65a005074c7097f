"""A contact sheet of a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _frameworks, _native
from ._check import StrPath
from ._parts import parts_of
from ._ragged import Ragged
from .errors import ArgumentError

#: The names that mark a column of labels, where none has named classes.
_LABELS = ("label", "labels", "cls", "class", "y")


@dataclass(frozen=True)
class Preview:
    """A picture that a notebook shows."""

    #: The bytes of a PNG file.
    png: bytes = field(repr=False)

    def save(self, path: StrPath) -> None:
        """Writes the picture as a PNG file."""
        Path(_check.path("path", path)).write_bytes(self.png)

    def _repr_png_(self) -> bytes:
        return self.png


def _numbers(value: Any) -> NDArray[Any]:
    if hasattr(value, "is_floating_point") and value.is_floating_point():
        value = value.float()
    array = _check.host_array(value)
    return array.astype(np.float32) if _frameworks.is_bfloat16(array) else array


def _picture(row: Any, is_channels_first: bool) -> NDArray[Any]:
    """Height x width x channels. Of a row with several pictures, it is the first."""
    while isinstance(row, list | Ragged) or len(row.shape) > 3:
        if len(row) == 0:
            return np.zeros((0, 0, 3), np.uint8)
        row = row[0]
    array = _numbers(row)
    if array.ndim < 2:
        raise ArgumentError(f"a row has the shape {array.shape}, which is no picture's")
    if array.ndim == 2:
        return array[..., None]
    # A transform in Python may have moved the channels.
    first, last = array.shape[0] <= 4, array.shape[-1] <= 4
    return np.moveaxis(array, 0, -1) if (is_channels_first if first == last else first) else array


def _captions(batch: Mapping[str, Any], classes: Mapping[str, Any], count: int) -> list[str]:
    name = next((name for name in (*classes, *_LABELS) if name in batch), None)
    if name is None or not hasattr(batch[name], "shape"):
        return [""] * count
    labels, names = _numbers(batch[name][:count]), classes.get(name, ())
    codes = labels.argmax(-1) if labels.ndim == 2 and labels.shape[1] > 1 else labels.ravel()
    is_named = codes.dtype.kind in "iu"
    return [str(names[n] if is_named and 0 <= n < len(names) else n) for n in codes.tolist()]


def preview(
    batch: Mapping[str, Any],
    column: str | None,
    rows: int,
    pictures: Mapping[str, tuple[bool, bool]],
    classes: Mapping[str, Any],
) -> Preview:
    if column is None:
        shaped = (name for name in batch if len(getattr(batch[name], "shape", ())) >= 3)
        column = next((name for name in (*pictures, *shaped) if name in batch), None)
    if column is None:
        raise ArgumentError(f"none of the columns {list(batch)} has pictures")
    (is_channels_first, is_mask), values = pictures.get(column, (False, False)), batch[column]
    count = min(rows, len(values))
    arrays = (np.ascontiguousarray(_picture(values[n], is_channels_first)) for n in range(count))
    tiles = zip(arrays, _captions(batch, classes, count), strict=False)
    return Preview(_native.contact_sheet([(parts_of(one), text) for one, text in tiles], is_mask))
