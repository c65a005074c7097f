"""Checks the options of `open`, and puts them in the form that the native module takes."""

import json
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from . import _check, _native
from ._types import native_type
from .errors import ArgumentError, ArgumentTypeError

#: The kind and the default of each option by name, as the Rust crates declare them.
DECLARED: dict[str, dict[str, Any]] = json.loads(_native.open_options())


def types(given: Any) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping):
        raise ArgumentTypeError(f'types must be a dict, such as {{"x": "float32"}}, not {given!r}')
    return [
        (_check.text("a column", name), native_type(to) or _type_name(to))
        for name, to in given.items()
    ]


def _type_name(to: Any) -> str:
    if to is None:
        raise ArgumentTypeError("a type in types= is None; leave the column out to keep its type")
    if hasattr(to, "categories"):
        return "category"
    if to in (str, bytes):
        return str(to.__name__)
    if to in ("str", "bytes"):
        return str(to)
    try:
        return str(np.dtype(to).name)
    except TypeError:
        return str(to).removeprefix("torch.")


def region(given: Any) -> list[tuple[str, int | None, int | None, int]]:
    if not isinstance(given, Mapping) or not all(isinstance(p, slice) for p in given.values()):
        raise ArgumentTypeError(f'region must look like {{"lat": slice(10, 50)}}, not {given!r}')

    def index(end: Any) -> int | None:
        if end is None:
            return None
        return max(-1 << 62, min(_check.integer("an index in region=", end), 1 << 62))

    def step(part: slice) -> int:
        return 1 if part.step is None else _check.count("a step in region=", part.step, least=1)

    return [
        (_check.text("a dimension", name), index(part.start), index(part.stop), step(part))
        for name, part in given.items()
    ]


def _coordinate(given: Any) -> float | str:
    if isinstance(given, numbers.Real) and not isinstance(given, np.timedelta64):
        if math.isfinite(given):
            return float(given)
    elif isinstance(given, str | np.datetime64):
        return str(given)
    elif hasattr(given, "isoformat"):
        offset = given.utcoffset() if hasattr(given, "utcoffset") else None
        return str((given if offset is None else given.replace(tzinfo=None) - offset).isoformat())
    raise ArgumentTypeError(f"a value in coords= must be a number, text or a date, not {given!r}")


def coords(given: Any) -> list[tuple[str, str, list[Any]]]:
    def selector(part: Any) -> tuple[str, list[Any]]:
        if isinstance(part, slice) and part.step is None:
            part = (part.start, part.stop)
        if isinstance(part, tuple) and len(part) == 2:
            return "range", [None if end is None else _coordinate(end) for end in part]
        if isinstance(part, tuple | slice | set | frozenset):
            raise ArgumentError(
                f"in coords=, a range is (low, high) with no step, and a list has square "
                f"brackets; {part!r} is neither"
            )
        if getattr(part, "ndim", None) == 0:
            return "one", [_coordinate(np.asarray(part)[()])]
        if isinstance(part, Iterable) and not isinstance(part, str):
            values = np.asarray(part) if hasattr(part, "ndim") else part
            return "list", [_coordinate(value) for value in values]
        return "one", [_coordinate(part)]

    if not isinstance(given, Mapping):
        raise ArgumentTypeError(f'coords must look like {{"lat": (30, 60)}}, not {given!r}')
    return [(_check.text("a dimension", name), *selector(part)) for name, part in given.items()]


def genes(given: Any) -> str | list[str]:
    if isinstance(given, str) and (given in ("intersection", "union") or "var/" in given):
        return given
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise ArgumentError(
            f'genes must be a list, "intersection" or "union", or a mask such as '
            f'"var/highly_variable", not {given!r:.60}'
        )
    return [_check.text("a gene", gene) for gene in given]


def texts(name: str, given: Any) -> list[str]:
    many = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [_check.text(f"each of {name}", text) for text in many]


def sign(name: str, given: Any) -> str:
    if len(_check.text(name, given)) != 1:
        raise ArgumentError(f"{name} must be one character, not {given!r}")
    return str(given)


def header(given: Any) -> bool | list[str]:
    if not isinstance(given, bool) and (isinstance(given, str) or not isinstance(given, Iterable)):
        error = ArgumentTypeError(
            f"header must be True, False or a list of names, not {given!r}; see also skip_lines="
        )
        error.suggested_options = ("skip_lines",)
        raise error
    return given if isinstance(given, bool) else texts("header", given)


def skip_lines(given: Any) -> list[tuple[int, int]]:
    if not isinstance(given, Iterable):
        return [(1, min(_check.count("skip_lines", given), 1 << 62) + 1)]
    lines = [min(_check.count("a line in skip_lines", line, least=1), 1 << 62) for line in given]
    return [(line, line + 1) for line in lines]


def streams(given: Any) -> list[tuple[str, bool, int]]:
    def stream(name: Any, form: Any) -> tuple[str, bool, int]:
        match form:
            case ("dense" | "sparse" as kind, length):
                return _check.text("a stream", name), kind == "sparse", _check.count(name, length)
        raise ArgumentError(f'{name!r} needs ("dense", length) or ("sparse", length), not {form!r}')

    if not isinstance(given, Mapping):
        raise ArgumentTypeError(f'streams must look like {{"S0": ("sparse", 943)}}, not {given!r}')
    return [stream(name, form) for name, form in given.items()]


def choice(name: str, given: Any, *allowed: Any) -> Any:
    if not any(given is known or (isinstance(given, str) and given == known) for known in allowed):
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, allowed))}, not {given!r:.60}")
    return given


def storage(given: Any) -> list[tuple[str, str]]:
    """No message quotes a value, since it may be a secret."""
    if not isinstance(given, Mapping):
        raise ArgumentTypeError('storage_options must be a dict, such as {"anonymous": True}')
    settings = []
    for name, value in given.items():
        if name in ("client_kwargs", "config_kwargs", "s3", "retries") and isinstance(
            value, Mapping
        ):
            settings += storage(value)
        elif name in ("mode", "tcp_keepalive", "project"):
            pass  # These tune botocore and gcsfs, and decide nothing about what is read.
        elif isinstance(value, os.PathLike):
            settings.append((str(name), _check.path(name, value)))
        elif isinstance(value, str | int | float):
            settings.append(
                (str(name), str(value).lower() if isinstance(value, bool) else str(value))
            )
        elif value is not None:
            raise ArgumentTypeError(f"{name!r} in storage_options must be text, a number or a flag")
    return settings


_CHECK_BY_KIND: dict[str, Callable[[str, Any], Any]] = {
    "boolean": _check.flag,
    "text": _check.text,
    "texts": texts,
    "character": sign,
    "path": _check.path,
    "paths": _check.paths,
    "columns": lambda _, given: _check.columns(given),
    "types": lambda _, given: types(given),
    "settings": lambda _, given: storage(given),
    "region": lambda _, given: region(given),
    "coords": lambda _, given: coords(given),
    "genes": lambda _, given: genes(given),
    "header": lambda _, given: header(given),
    "lines": lambda _, given: skip_lines(given),
    "streams": lambda _, given: streams(given),
}


def checked(name: str, given: Any) -> Any:
    """The value of one option of `open`, checked by its declared kind."""
    match DECLARED[name]:
        case {"kind": "bytes", "detail": least}:
            return _check.count(name, given, least)
        case {"kind": "choice", "detail": words, "default": default}:
            return choice(name, given, *words, *([None] if default is None else []))
        case declared:
            return _CHECK_BY_KIND[declared["kind"]](name, given)
