"""Several datasets as one: end to end, or mixed by weight."""

import numbers
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn

from . import _check, _native
from ._dataset import Dataset
from ._schema import Field, Schema
from .errors import ArgumentError, ArgumentTypeError


def _dataset(given: Any, caller: str) -> Dataset:
    if not isinstance(given, Dataset):
        raise ArgumentTypeError(f"{caller} takes datasets from bw.open(), not {given!r:.60}")
    return given


def _concatenated(parts: list[Dataset]) -> _native.Dataset:
    return _native.concat([part._native for part in parts])


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Datasets or views end to end. Their columns must agree, as those of files must."""
    if isinstance(datasets, Dataset | Mapping) or not isinstance(datasets, Iterable):
        raise ArgumentTypeError(f"concat() takes a list of datasets, not {datasets!r:.60}")
    parts = [_dataset(part, "concat()") for part in datasets]
    native = _concatenated(parts)
    _check.warn(filter(None, [native.note()]))
    return Dataset(native, (_concatenated, (parts,)))


def _weights(given: Any, names: list[str]) -> list[float] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise ArgumentTypeError(f"weights must be a dict by source name, not {given!r:.60}")
    for name in given:
        if name not in names:
            raise ArgumentError(f"weights names {name!r}, but the sources are {names}")
    for name in names:
        if name not in given:
            raise ArgumentError(f"the source {name!r} has no weight; 0 leaves it out")
        if not isinstance(given[name], numbers.Real):
            raise ArgumentTypeError(f"the weight of {name!r} must be a number, not {given[name]!r}")
    return [float(given[name]) for name in names]


class Mixture:
    """Datasets from which a `Loader` draws rows in fixed proportions. `batchwell.mix` makes one."""

    def __init__(
        self,
        sources: Mapping[str, Dataset],
        weights: Mapping[str, float] | None = None,
        rows: int | None = None,
    ) -> None:
        if not isinstance(sources, Mapping):
            raise ArgumentTypeError(f"mix() takes a dict of datasets by name, not {sources!r:.60}")
        own = {_check.text("a name", name): _dataset(ds, "mix()") for name, ds in sources.items()}
        self._native = _native.Mixture(
            [(name, dataset._native) for name, dataset in own.items()],
            _weights(weights, list(own)),
            None if rows is None else _check.count("rows", rows, least=1),
        )
        self._arguments = own, None if weights is None else dict(weights), rows
        _check.warn(self._native.warnings())

    def __len__(self) -> int:
        """The rows of an epoch."""
        return self._native.rows()

    @property
    def sources(self) -> Mapping[str, Dataset]:
        """The datasets by name, in the order of their codes in `@source`."""
        return MappingProxyType(self._arguments[0])

    @property
    def weights(self) -> dict[str, float]:
        """Each source's share of the rows. The shares sum to 1."""
        return dict(self._native.shares())

    @cached_property
    def schema(self) -> Mapping[str, Field]:
        """The `Field` of each column of a batch, by name."""
        return MappingProxyType(Schema(self._native.concatenated()))

    @property
    def columns(self) -> list[str]:
        """The names of the columns of a batch."""
        return list(self.schema)

    def __getitem__(self, rows: Any) -> NoReturn:
        raise ArgumentTypeError(
            "a mixture has no rows by number: give it to a bw.Loader, or index one of its sources"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, self._arguments

    def __repr__(self) -> str:
        shares = ", ".join(f"{name!r}: {share:.3g}" for name, share in self.weights.items())
        return f"Mixture({len(self)} rows, {{{shares}}})"


def mix(
    sources: Mapping[str, Dataset],
    weights: Mapping[str, float] | None = None,
    rows: int | None = None,
) -> Mixture:
    """Datasets with the same columns, from which a `Loader` draws rows in fixed proportions.

    Args:
        sources: The datasets, by name. A saved state knows them by those names.
        weights: Each source's weight; by default its number of rows.
        rows: The rows of an epoch; by default as many as all sources have.
    """
    return Mixture(sources, weights, rows)
