"""Datasets and their views."""

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, overload

import numpy as np

from . import _check, _native
from ._batch import Batch
from ._ragged import Ragged
from ._strings import Strings
from .errors import ArgumentTypeError, StaleError, UnknownKeyError

#: How a native dataset is made again: a function and its arguments, which may hold datasets.
Recipe = tuple[Callable[..., _native.Dataset], tuple[Any, ...]]
#: The views after that: each a native method, its arguments, and which of its results if many.
Views = tuple[tuple[str, tuple[Any, ...], int | None], ...]


@dataclass(frozen=True)
class Field:
    """The name and type of a column."""

    name: str
    kind: Literal["dense", "sparse", "ragged", "strings"]
    #: A NumPy dtype, or `str` or `bytes`.
    dtype: Any
    #: The shape of one row. None is an axis whose length varies.
    shape: tuple[int | None, ...]
    #: For a category column, what each code stands for.
    categories: list[Any] | None = field(default=None, repr=False)


class _Schema(dict[str, Field]):
    def __missing__(self, name: str) -> Field:
        raise UnknownKeyError(f"the dataset has no column {name!r}; it has {list(self)}")


def _as_list(values: Any) -> list[Any] | None:
    return (
        None if values is None else list(values if isinstance(values, Strings) else values.tolist())
    )


class Dataset:
    """Rows of named columns, read where they lie. `batchwell.open` makes one.

    It is immutable, thread-safe, picklable and usable after `fork`. Views copy no data.
    """

    def __init__(self, native: _native.Dataset, recipe: Recipe, views: Views = ()) -> None:
        self._native, self._recipe, self._views = native, recipe, views

    def __len__(self) -> int:
        return self._native.rows()

    @cached_property
    def schema(self) -> Mapping[str, Field]:
        """Each column's `Field`, by name."""
        fields = self._native.fields()
        return MappingProxyType(
            _Schema({name: Field(name, *kind, _as_list(names)) for name, kind, names in fields})
        )

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self.schema)

    @property
    def files(self) -> list[str]:
        """The files, in the order of their rows."""
        return self._native.files()

    def take(self, rows: Any) -> Batch:
        """The given rows, in any order, repeats allowed. A slice or a mask will do too."""
        if isinstance(rows, numbers.Integral):
            raise ArgumentTypeError(
                f"take() needs a list of rows: take([{rows}]) is a batch of that row, "
                f"ds[:{rows}] has the first rows, and ds[{rows}] is one row"
            )
        return self._native.take(_check.positions(rows, len(self), "row", "the dataset"))

    @overload
    def __getitem__(self, rows: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, rows: Any) -> Batch: ...
    def __getitem__(self, rows: Any) -> dict[str, Any]:
        """One row as a dict, or many as a batch."""
        if isinstance(rows, str):
            raise ArgumentTypeError(f"ds[...] takes rows; for a column use ds.select([{rows!r}])")
        if isinstance(rows, tuple):
            raise ArgumentTypeError("a dataset has one axis, its rows; for several, pass a list")
        if isinstance(rows, numbers.Integral) or getattr(rows, "ndim", None) == 0:
            return self.__getitems__([_check.integer("a row", rows)])[0]
        return self.take(rows)

    def __getitems__(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """A dict for each row, read together. A `DataLoader` calls this."""
        batch = self.take(rows)
        columns = [_each_row(values) for values in batch.values()]
        return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        step = 64
        for start in range(0, len(self), step):
            yield from self.__getitems__(range(start, min(start + step, len(self))))

    def _view(self, method: str, *arguments: Any) -> "Dataset":
        view = getattr(self._native, method)(*arguments)
        return Dataset(view, self._recipe, (*self._views, (method, arguments, None)))

    def select(self, columns: _check.Columns) -> "Dataset":
        """A view of some columns. A dict maps each new name to the present one."""
        return self._view("select", _check.columns(columns))

    def subset(self, rows: Any) -> "Dataset":
        """A view of some rows, given as numbers in any order, as a slice or as a mask."""
        if isinstance(rows, range) and 0 <= rows.start <= rows.stop <= len(self) and rows.step == 1:
            rows = slice(rows.start, rows.stop)
        if isinstance(rows, slice) and rows.step in (None, 1):
            return self._view("slice", *_check.consecutive(rows, len(self)))
        given = rows if isinstance(rows, slice) else _check.host_array(rows)
        if isinstance(given, np.ndarray) and given.dtype == np.bool_ and given.ndim == 1:
            return self._view("masked", given.astype(np.uint8))
        return self._view("subset", _check.positions(given, len(self), "row", "the dataset"))

    def split(
        self, sizes: Sequence[float], seed: int = 0, by: str | None = None, shuffle: bool = True
    ) -> list["Dataset"]:
        """Views that hold each row once between them. Within a part, rows keep their order.

        `sizes` are fractions that sum to 1, or numbers of rows. Rows with one value in the column
        `by` stay in one part. Without `shuffle`, the first part has the first rows.
        """
        shares = _check.host_array(sizes)
        if shares.ndim != 1 or shares.dtype.kind not in "iuf":
            raise ArgumentTypeError(f"split() takes a list such as [0.8, 0.2], not {sizes!r}")
        arguments = (
            shares.tolist(),
            _check.count("seed", seed),
            None if by is None else _check.text("by", by),
            _check.flag("shuffle", shuffle),
        )
        parts = enumerate(self._native.split(*arguments))
        return [
            Dataset(part, self._recipe, (*self._views, ("split", arguments, nth)))
            for nth, part in parts
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._recipe, self._views, self._native.fingerprint())

    def __deepcopy__(self, memo: object = None) -> "Dataset":
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return self._native.describe()


def _each_row(values: Any) -> Any:
    if isinstance(values, np.ndarray | list):
        return values
    if isinstance(values, Ragged) and isinstance(values.values, Strings):
        return values.to_list()
    return [values[row] for row in range(len(values))]


def _reopen(recipe: Recipe, views: Views, fingerprint: str) -> Dataset:
    make, arguments = recipe
    native = make(*arguments)
    for method, arguments, nth in views:
        made = getattr(native, method)(*arguments)
        native = made if nth is None else made[nth]
    if native.fingerprint() != fingerprint:
        files = native.files()
        which = files[0] if len(files) == 1 else f"{files[0]} or another of {len(files)} files"
        raise StaleError(f"{which} changed after this dataset was pickled; open it again")
    return Dataset(native, recipe, views)
