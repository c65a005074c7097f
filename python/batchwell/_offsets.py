"""The offsets of windows, in rows or as durations."""

import datetime
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from . import _check
from .errors import ArgumentError, ArgumentTypeError

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
_NANOSECONDS |= {"h": 3600 * 10**9, "d": 86_400 * 10**9, "w": 7 * 86_400 * 10**9}
_LIMIT = 1 << 62


def _is_duration(offset: Any) -> bool:
    return isinstance(offset, str | datetime.timedelta | np.timedelta64)


def _nanoseconds(offset: Any) -> int:
    if isinstance(offset, datetime.timedelta):
        offset = f"{offset // datetime.timedelta(microseconds=1)}us"
    elif isinstance(offset, np.timedelta64):
        unit, count = np.datetime_data(offset.dtype)
        offset = f"{offset.astype(np.int64) * count}{'min' if unit == 'm' else unit}"
    elif not isinstance(offset, str) and _check.integer("an offset", offset) == 0:
        return 0
    parts = re.fullmatch(r"([-+]?\d+(?:\.\d+)?) ?([A-Za-z]+)", str(offset))
    if parts is None or parts[2].lower() not in _NANOSECONDS:
        raise ArgumentError(
            f'the offset {offset!r} is no duration such as "-6h"; the units are '
            f"{', '.join(_NANOSECONDS)}, and all offsets must be durations if one is"
        )
    length = round(Fraction(parts[1]) * _NANOSECONDS[parts[2].lower()])
    if abs(length) > _LIMIT:
        raise ArgumentError(f"the offset {offset!r} is longer than 146 years")
    return length


def outputs(given: Any) -> tuple[list[tuple[str, str, list[int]]], bool]:
    """Each output's name, column and offsets, and whether those are nanoseconds."""
    listed = []
    for name, output in given.items():
        match output:
            case (str(column), Iterable() as offsets) if not isinstance(offsets, str):
                if isinstance(offsets, range) and offsets[1 << 26 :]:
                    # Its ends alone are too far apart, and listing the rest could fill the memory.
                    offsets = [offsets[0], offsets[-1]]
                listed.append((_check.text("a name", name), column, list(offsets)))
            case _:
                raise ArgumentTypeError(
                    f'{name!r} needs a column and offsets, such as ("t2m", [-1, 0]), not {output!r}'
                )
    in_time = any(_is_duration(offset) for *_, offsets in listed for offset in offsets)

    def number(offset: Any) -> int:
        if in_time:
            return _nanoseconds(offset)
        return max(-_LIMIT, min(_check.integer("an offset", offset), _LIMIT))

    return [(name, column, list(map(number, own))) for name, column, own in listed], in_time
