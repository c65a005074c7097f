"""What is known of a dataset beside its rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _check, _native
from ._strings import Strings
from .errors import UnknownKeyError


@dataclass(frozen=True)
class Field:
    """The name and type of a column."""

    name: str
    #: "arrays" are those of differing shapes, which come as a list. "nested" is any JSON value.
    kind: Literal["dense", "sparse", "ragged", "strings", "arrays", "nested"]
    #: A NumPy dtype, or `str`, `bytes` or `object`.
    dtype: Any
    #: The shape of one row. None is an axis whose length varies.
    shape: tuple[int | None, ...]
    #: For a category column, or for labels whose file names the classes, what each code stands for.
    categories: list[Any] | None = field(default=None, repr=False)
    #: For a matrix of cells by genes, the name of each place in a row.
    genes: list[str] | None = field(default=None, repr=False)
    #: The unit of the values, where the file names one.
    units: str | None = field(default=None, repr=False)
    #: For sound, the sample rate in Hz.
    rate: int | None = field(default=None, repr=False)
    #: For fields that `stack` put together, the name of each channel.
    channels: list[str] | None = field(default=None, repr=False)


class Stats(NamedTuple):
    """Of the values that are neither missing nor NaN. Where `count` is 0, the others are NaN."""

    count: Any
    mean: Any
    #: As that of a whole population.
    std: Any
    min: Any
    max: Any


class Skipped(NamedTuple):
    """A bad record that `on_error="skip"` left out."""

    file: str
    line: int
    reason: str


def _as_list(values: Any) -> list[Any] | None:
    if values is None:
        return None
    return list(values if isinstance(values, Strings) else values.tolist())


class Schema(dict[str, Field]):
    def __init__(self, native: _native.Dataset) -> None:
        for name, (kind, dtype, shape), form, categories, genes, units, _, *rest in native.fields():
            names = _as_list(categories), _as_list(genes)
            dtype = object if form == "nested" else dtype
            self[name] = Field(name, form or kind, dtype, shape, *names, units, *rest)

    def __missing__(self, name: str) -> Field:
        raise UnknownKeyError(f"the dataset has no column {name!r}; it has {list(self)}")


class Constants(Mapping[str, Any]):
    """Arrays that do not run along the rows. Each is read when it is asked for."""

    def __init__(self, native: _native.Dataset) -> None:
        self._native, self._names = native, native.constant_names()

    def __getitem__(self, name: str) -> Any:
        values, missing, is_scalar = self._native.constant(_check.text("a constant", name))
        if not isinstance(values, np.ndarray):
            values = np.array(values.to_list(), object)
        if missing is not None and missing.any() and values.dtype.kind not in "fmM":
            values = np.where(missing, np.array(None), values)
        return values[0] if is_scalar else values

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Constants({self._names})"
