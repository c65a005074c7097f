"""Telling whether two loaders served the same rows, in whatever order and batches."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def _mixed(numbers: Any) -> Any:
    numbers = numbers.astype("u8") * np.uint64(0x9E3779B97F4A7C15)
    return numbers ^ numbers >> np.uint64(29)


def _of_rows(rows: Any) -> Any:
    """A number for each row of an array, a CSR matrix or a list of strings."""
    if isinstance(rows, list):
        return np.array([zlib.crc32(row.encode()) for row in rows])
    if hasattr(rows, "indptr"):
        entries = _mixed(_mixed(rows.indices) + rows.data.view("u4"))
        return np.diff(np.r_[np.uint64(0), entries.cumsum()][rows.indptr])
    words = np.ascontiguousarray(rows).reshape(len(rows), -1).view("u4")
    return words @ np.arange(1, 2 * words.shape[1], 2, dtype="u4")


def digest(batches: Iterable[Iterable[Any]]) -> list[int]:
    """The number of rows, and a sum over them. A batch is given as its columns."""
    count = total = 0
    for columns in batches:
        rows: Any = 0
        for column in columns:
            rows = _mixed(rows + _of_rows(column).astype("u8"))
        count, total = count + len(rows), total + int(rows.sum())
    return [count, total % 2**64]
