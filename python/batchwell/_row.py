"""One row of a dataset, and how torch makes a batch of such rows."""

import sys
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from ._batch import Batch, _rebuild, register_as_tree
from ._nested import Nested
from ._ragged import Ragged
from ._strings import Strings
from .errors import ArgumentError, UnknownKeyError


def _as_plain_mapping(mapping: dict[str, Any]) -> tuple[Any, ...]:
    """How to pickle a mapping so that `torch.load` accepts it, which knows no class of ours."""
    return OrderedDict, (), None, None, iter(dict.items(mapping))


class Row(dict[str, Any]):
    """A mapping from column name to value, which `ds[i]` gives."""

    #: The row's position, and the mask of each column.
    _about: tuple[int, Mapping[str, Any]] | None = None
    #: False for a filler row, which only a loader's `collate_fn` is given.
    valid: bool = True

    def missing(self, name: str) -> Any:
        """True where the column is null or padding, as in a batch but without the axis of rows."""
        if self._about is None:
            raise ArgumentError("this row was not read from a dataset, so it has no masks")
        if name not in self and name not in self._about[1]:
            raise UnknownKeyError(f"the row has no column {name!r}; it has {list(self)}")
        return self._about[1].get(name, np.False_)

    def copy(self) -> "Row":
        return _rebuild_row(self, self._about, self.valid)

    __copy__ = copy
    __reduce__ = _as_plain_mapping

    def __deepcopy__(self, memo: dict[int, Any]) -> "Row":
        return _rebuild_row(deepcopy(dict(self), memo), self._about, self.valid)


def _rebuild_row(values: Mapping[str, Any], about: Any, valid: bool = True) -> Row:
    row = Row(values)
    row._about, row.valid = about, valid
    return row


class _Collated(Batch):
    """The batch that torch makes of rows. The mask of a column whose shape was changed is None."""

    __slots__ = ()
    __reduce__ = _as_plain_mapping

    def __deepcopy__(self, memo: dict[int, Any]) -> Batch:
        return _rebuild(deepcopy(dict(self), memo).items(), self._find_about(), _Collated)

    def missing(self, name: str) -> Any:
        if (self._known().masks or {}).get(name, ()) is None:
            raise ArgumentError(
                f"the shape of {name!r} was changed after its rows were read, so its mask does not "
                "fit; call row.missing() before you change a row"
            )
        return super().missing(name)


# The masks do go along between a DataLoader's processes.
ForkingPickler.register(Row, lambda row: (_rebuild_row, (dict(row), row._about)))
ForkingPickler.register(_Collated, Batch.__reduce__)


def _each_row(values: Any) -> Any:
    if isinstance(values, np.ndarray | list):
        return values
    if isinstance(values, Ragged) and isinstance(values.values, Strings | Nested):
        return values.to_list()
    return [values[row] for row in range(len(values))]


def rows_of(batch: Batch) -> list[Row]:
    """The rows of `batch`."""
    _register()
    about, columns = batch._known(), [_each_row(values) for values in batch.values()]
    marked = [name for name in batch if name in (about.masks or {}) or about.mask_shapes.get(name)]
    masks = {name: batch.missing(name) for name in marked}
    rows = [Row(zip(batch, values, strict=True)) for values in zip(*columns, strict=True)]
    for nth, (row, position) in enumerate(zip(rows, about.rows.tolist(), strict=True)):
        row._about = position, {name: mask[nth] for name, mask in masks.items()}
    for nth in np.flatnonzero(np.full(len(rows), about.is_filler)).tolist():
        rows[nth].valid = False
    return rows


def _stacked(masks: Sequence[Any], values: Any) -> Any:
    """The masks of one column, or None unless they fit its collated `values`."""
    shapes = {np.shape(mask) for mask in masks if mask is not None}
    (shape, *others), fitting = shapes, getattr(values, "shape", ())[1:]
    if others or tuple(fitting[: len(shape)]) != shape:
        return None
    return np.array([np.zeros(shape, bool) if mask is None else mask for mask in masks])


def _collate(rows: Sequence[Mapping[str, Any]], *, collate_fn_map: Any = None) -> Any:
    """Stacks rows as torch does dicts, and keeps their masks in the `Batch` that it returns."""
    collate = sys.modules["torch.utils.data._utils.collate"].collate
    columns = collate([dict(row) for row in rows], collate_fn_map=collate_fn_map)
    known = [row._about for row in rows if isinstance(row, Row) and row._about]
    if len(known) < len(rows):
        return columns
    masks = {
        name: _stacked([own.get(name) for _, own in known], columns[name])
        for name in {name for _, own in known for name in own if name in columns}
    }
    positions = np.array([position for position, _ in known], np.int64)
    fillers = np.array([not getattr(row, "valid", True) for row in rows])
    is_filler = fillers if fillers.any() else False
    about: Any = positions, is_filler, masks, {}, None, ("torch", None)
    return _rebuild(columns.items(), about, _Collated)


def _register() -> None:
    """Tells the frameworks that are in use about rows. It imports none."""
    if collation := sys.modules.get("torch.utils.data._utils.collate"):
        collation.default_collate_fn_map.setdefault(Row, _collate)
        register_as_tree("torch", Row)
        register_as_tree("torch", _Collated)
    if "jax.tree_util" in sys.modules:
        register_as_tree("jax", Row)
