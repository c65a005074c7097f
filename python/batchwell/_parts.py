"""Columns as the flat arrays that the native module takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _check, _frameworks
from ._nested import Nested
from ._ragged import Ragged
from ._sparse import Sparse
from ._strings import Strings
from .errors import ArgumentTypeError


def _vector(values: Any, dtype: Any) -> Any:
    return np.ascontiguousarray(_check.host_array(values), dtype)


def parts_of(values: Any) -> tuple[Any, ...]:
    """Values as tuples of flat arrays, which the native module puts together again."""
    if isinstance(values, Nested):
        values = values.json
    if isinstance(values, Strings):
        plain = values._plain()
        return plain._is_text, plain._offsets, plain._data
    if isinstance(values, Ragged):
        return _vector(values.offsets, np.int64), parts_of(values.values)
    if isinstance(values, Sparse) or hasattr(values, "tocsr"):
        rows = values if isinstance(values, Sparse) else values.tocsr()
        indices = _vector(np.clip(_check.host_array(rows.indices), -1, 2**31 - 1), np.int32)
        return _vector(rows.indptr, np.int64), indices, parts_of(rows.data), rows.shape[1]
    array = _check.host_array(values)
    if array.ndim and _frameworks.is_bfloat16(array):
        return parts_of((array.view(np.uint16).astype(np.uint32) << 16).view(np.float32))
    if array.ndim == 1 and array.dtype.kind in "UST":
        return parts_of(Strings(array.tolist()))
    if isinstance(values, Mapping) or array.ndim == 0 or array.dtype.kind not in "biufcmM":
        raise ArgumentTypeError(f"it must have rows of numbers or text, and is {values!r:.60}")
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
    return flat.dtype.name, array.shape, flat.view(np.uint8)
