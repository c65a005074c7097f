"""Checks of arguments, with errors that name them."""

import glob
import importlib
import operator
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import (
    ArgumentError,
    ArgumentTypeError,
    MissingPackageError,
    OutOfMemoryError,
    RangeError,
    Warning,
)

StrPath = str | os.PathLike[str]
Columns = str | Iterable[str] | Mapping[str, str]


def integer(name: str, value: Any) -> int:
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise ArgumentTypeError(f"{name} must be an integer, not {value!r}")


def count(name: str, value: Any, least: int = 0) -> int:
    number = integer(name, value)
    if not least <= number < 1 << 64:
        raise ArgumentError(f"{name} must be at least {least} and below 2**64, not {number}")
    return number


def flag(name: str, value: Any) -> bool:
    if isinstance(value, int | np.bool_) and value in (0, 1):
        return bool(value)
    raise ArgumentTypeError(f"{name} must be True or False, not {value!r}")


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ArgumentTypeError(f"{name} must be a string, not {value!r}")
    if not value.isascii() and any("\ud800" <= letter <= "\udfff" for letter in value):
        raise ArgumentError(
            f"{name} has half of a surrogate pair, which is no character: {value!r}"
        )
    return str(value)


def path(name: str, value: Any) -> str:
    """The path from the root, so that a later change of folder does no harm."""
    if not isinstance(value, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"{name} must be a path, not {type(value).__name__}")
    given = os.path.expanduser(os.fsdecode(value))
    if not given:
        raise ArgumentError(f"{name} is an empty path")
    if "://" in given:
        return given
    is_pattern = any(sign in given for sign in "*?[") and not os.path.exists(given)
    return os.path.join(glob.escape(os.getcwd()) if is_pattern else os.getcwd(), given)


def paths(name: str, given: Any) -> list[str]:
    is_one = isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable)
    if isinstance(given, set | frozenset):
        raise ArgumentTypeError(f"{name} is a set, which has no order; pass sorted(...)")
    return [path(name, each) for each in ([given] if is_one else given)]


def columns(value: Columns) -> list[tuple[str, str]]:
    """Each new name, with the old one."""
    if isinstance(value, Mapping):
        return [(text("a column", new), text("a column", old)) for new, old in value.items()]
    names = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [(text("a column", name),) * 2 for name in names]


def host_array(value: Any) -> NDArray[Any]:
    """An array from a sequence, an iterator or a tensor on any device."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    elif isinstance(value, Iterable) and not hasattr(value, "__getitem__"):
        value = list(value)
    try:
        return np.asarray(value)
    except ValueError as cause:
        raise ArgumentTypeError(f"this is not a flat list of numbers: {cause}") from None


def positions(value: Any, size: int, noun: str, whole: str) -> NDArray[np.uint64]:
    """Indices into `size` things, from a slice, a mask or integers. Negative ones count back."""
    if isinstance(value, slice):
        try:
            return np.arange(*bounds(value, size)).view(np.uint64)
        except MemoryError as cause:
            raise OutOfMemoryError(f"{value} has too many {noun}s to list: {cause}") from None
    given = host_array(value)
    if given.ndim != 1:
        raise ArgumentTypeError(
            f"give a flat list of {noun} numbers, such as [3], not {value!r:.60}"
        )
    if given.dtype == np.bool_:
        if len(given) != size:
            raise RangeError(f"the mask has {len(given)} flags, but {whole} has {size}")
        return np.flatnonzero(given).view(np.uint64)
    if len(given) == 0:
        return np.empty(0, np.uint64)
    is_huge = given.dtype == object and all(isinstance(item, int) for item in given)
    if given.dtype.kind not in "iu" and not is_huge:
        raise ArgumentTypeError(f"{noun} numbers must be integers, not {given.dtype}")
    lowest, highest = int(given.min()), int(given.max())
    if lowest < -size or highest >= size:
        outside = highest if highest >= size else lowest
        raise RangeError(f"{noun} {outside} is out of range: {whole} has {size}")
    own = given.astype(np.int64)
    if lowest < 0:
        own[own < 0] += size
    return own.view(np.uint64)


def bounds(part: slice, size: int) -> tuple[int, int, int]:
    try:
        return part.indices(size)
    except (TypeError, ValueError) as cause:
        kind = ArgumentTypeError if isinstance(cause, TypeError) else ArgumentError
        raise kind(f"{part}: {cause}") from None


def consecutive(rows: Any, size: int) -> tuple[int, int]:
    """The start and stop of one row, or of a slice without a step."""
    if not isinstance(rows, slice):
        row = integer("a row", rows)
        if not -size <= row < size:
            raise RangeError(f"row {row} is out of range: there are {size}")
        return row % size, row % size + 1
    start, stop, step = bounds(rows, size)
    if step != 1:
        raise ArgumentError("these rows can be sliced only without a step")
    return start, max(start, stop)


def package(name: str, purpose: str) -> Any:
    """Imports an optional package."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as cause:
        missing = name.partition(".")[0]
        raise MissingPackageError(f"{purpose} needs {missing}: pip install {missing}") from cause


def warn(messages: Iterable[str]) -> None:
    """Warns at the first line outside this package."""
    for message in messages:
        frame: FrameType | None = sys._getframe()
        level = 1
        while frame and frame.f_globals.get("__package__") == __package__:
            frame, level = frame.f_back, level + 1
        warnings.warn(_native.printable(message), Warning, stacklevel=level)
