"""Some rows of every column."""

import codecs
import functools
from collections import UserDict
from collections.abc import Callable, ItemsView, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from . import _check, _frameworks, _native
from ._frameworks import Place
from ._preview import Preview, preview
from ._ragged import Ragged
from ._sparse import Sparse
from .errors import ArgumentError, UnknownKeyError


class Media(NamedTuple):
    """What a batch knows of its pictures and its sound, by the names of the columns."""

    #: Whether the channels come first, and whether it is a mask.
    pictures: Mapping[str, tuple[bool, bool]]
    rates: Mapping[str, int]
    #: The names of the classes, for the first column that has any.
    classes: Mapping[str, Any]


class About(NamedTuple):
    """What a batch knows beside its columns. A batch holds them as a plain tuple."""

    rows: NDArray[np.int64]
    #: Under `pad_last`, a flag for each row.
    is_filler: bool | NDArray[np.bool_]
    masks: Mapping[str, NDArray[np.bool_]] | None
    mask_shapes: Mapping[str, tuple[int, ...]]
    random: int | None
    place: Place
    #: A graph's numbers of nodes and of edges by hop.
    counts: Mapping[str, list[int]] | None = None
    media: tuple[Any, Any, Any] | None = None
    #: For small graphs, whether each of their columns is of the "nodes" or of the "edges".
    graph_parts: Mapping[str, str] | None = None


class _Key(str):
    """A column's name that remembers its batch.

    Lightning and others rebuild a mapping as `type(batch)(dict(batch.items()))`. The names are
    all that such a copy keeps, so they carry `rows`, `valid` and the masks into it.
    """

    about: Any

    def __reduce__(self) -> tuple[Any, ...]:
        # It is saved as a plain name. `torch.load` refuses to call `str`, but allows this.
        return codecs.encode, (codecs.encode(self, "rot13"), "rot13")


class _Items(ItemsView[str, Any]):
    _mapping: "Batch"

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        about = self._mapping._find_about()
        for name, value in dict.items(self._mapping):
            if about is not None and isinstance(name, str):
                name = _Key(name)
                name.about = about
            yield name, value


class Batch(dict[str, Any]):
    """A mapping from column name to value. It owns its memory, so it may be kept or written to."""

    __slots__ = ("_about", "_generator", "_valid")
    _about: Any
    #: What is left of `_about` after JAX has rebuilt the batch: a flag for each row, or for all.
    _valid: Any
    _generator: np.random.Generator

    def _find_about(self) -> Any:
        about = getattr(self, "_about", None)
        if type(about) is _native.PackedAbout:
            self._about = about.unpack()
        elif about is None:
            # A copy whose rows were cut or repeated is no longer that batch.
            kept = (name for name in self if isinstance(name, _Key))
            whole = (name for name in kept if _rows_in(self[name]) == len(name.about[0]))
            self._about = next((name.about for name in whole), None)
        return self._about

    def _known(self) -> About:
        if self._find_about() is None:
            raise ArgumentError("this batch was not read from a dataset, so its rows are unknown")
        return About(*self._about)

    def _media(self) -> Media:
        return Media(*((self._find_about() and self._known().media) or ({}, {}, {})))

    @property
    def rows(self) -> Any:
        """The position of each row in the dataset or view, as int64."""
        about = self._known()
        return _frameworks.put(about.rows, about.place)

    @property
    def valid(self) -> Any:
        """False for a filler row, which keeps a rank in step or fills a batch up."""
        if isinstance(valid := getattr(self, "_valid", None), bool):
            return _frameworks.to_jax(np.full(len(next(iter(self.values()))), valid))
        if valid is not None:
            return valid
        about = self._known()
        return _frameworks.put(~np.full(len(about.rows), about.is_filler), about.place)

    def missing(self, name: str) -> Any:
        """True where the column is null or padding. The mask covers the column's leading axes."""
        about = self._known()
        mask = (about.masks or {}).get(name)
        if mask is None:
            if name not in self:
                Batch.__missing__(self, name)
            rows = len(self[name] if about.counts or about.graph_parts else about.rows)
            mask = np.zeros((rows, *about.mask_shapes.get(name, ())), bool)
        return _frameworks.put(mask, about.place)

    def rng(self) -> np.random.Generator:
        """A generator keyed by seed, epoch, rank and step, so its draws survive a resume."""
        if not hasattr(self, "_generator"):
            about = self._known()
            key = about.rows.tolist() if about.random is None else about.random
            self._generator = np.random.default_rng(key)
        return self._generator

    def preview(self, column: str | None = None, rows: int = 32) -> Preview:
        """A contact sheet of the first `rows` pictures as they are served, for a notebook.

        `column` is by default the first that has pictures. Each is labelled with its class.
        """
        media = self._media()
        return preview(
            self, column, _check.count("rows", rows, least=1), media.pictures, media.classes
        )

    def to(self, *args: Any, **options: Any) -> Self:
        """A batch of tensors on a device, as `Tensor.to`. A dtype applies to floats alone."""
        torch = _check.package("torch", "Batch.to()")
        layout = options.pop("memory_format", torch.preserve_format)
        rank = {torch.channels_last: 4, torch.channels_last_3d: 5}.get(layout)
        probe = torch.empty(0, dtype=torch.uint8).to(*args, **options)
        non_blocking = options.get("non_blocking", True in [a for a in args if isinstance(a, bool)])

        def move(value: Any) -> Any:
            value = _frameworks.to_torch(value)
            if not isinstance(value, torch.Tensor):
                return value
            if rank in (None, value.dim()):
                value = value.to(memory_format=layout)
            if value.is_floating_point():
                return value.to(*args, **options)
            return value.to(probe.device, non_blocking=non_blocking) if names_device else value

        names_device = "device" in options or any(
            not isinstance(a, torch.dtype | bool) for a in args
        )
        about = self._find_about()
        before = about and About(*about).place
        kept = before if before and before[0] == "torch" else ("torch", None)
        moved: Self = convert(self, move, ("torch", probe.device) if names_device else kept)
        return moved

    def pin_memory(self) -> "Batch":
        """A batch of tensors in page-locked memory."""
        pinned: Batch = convert(self, pin, ("torch", None))
        return pinned

    def items(self) -> _Items:  # type: ignore[override]
        return _Items(self)

    def copy(self) -> "Batch":
        copy = _rebuild(dict.items(self), self._find_about(), type(self))
        if hasattr(self, "_valid"):
            copy._valid = self._valid
        return copy

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        about = self._find_about()
        parts = list(dict.items(self)), about and tuple(about), type(self)
        slots = (None, {"_valid": self._valid}) if hasattr(self, "_valid") else None
        return _rebuild, parts, slots

    def __missing__(self, name: str) -> Any:
        raise UnknownKeyError(f"the batch has no column {name!r}; it has {list(self)}")

    def __repr__(self) -> str:
        def brief(value: Any) -> str:
            is_array = hasattr(value, "shape") and not isinstance(value, Sparse)
            return f"{value.dtype} {tuple(value.shape)}" if is_array else f"{value!r:.80}"

        columns = ", ".join(f"{name!r}: {brief(self[name])}" for name in self)
        return f"{type(self).__name__}({columns})"


def _rows_in(value: Any) -> int | None:
    try:
        return len(value)
    except TypeError:
        return None


def _rebuild(items: Any, about: Any, kind: type[Batch] = Batch) -> Batch:
    batch = kind(items)
    batch._about = about
    return batch


@functools.cache
def register_as_tree(framework: str, kind: type[dict[str, Any]]) -> None:
    """Lets the framework's `tree_map` and `jit` see the columns of a batch, as they do a dict's."""

    def parts(batch: dict[str, Any]) -> tuple[list[Any], tuple[str, ...]]:
        return list(batch.values()), tuple(map(str, batch))

    def whole(values: Any, names: tuple[str, ...]) -> dict[str, Any]:
        return kind(zip(names, values, strict=True))

    if framework == "jax":
        trees = _check.package("jax.tree_util", 'to="jax"')
        if issubclass(kind, Batch):
            trees.register_pytree_node(kind, _parts_for_jax, functools.partial(_from_jax, kind))
        else:
            trees.register_pytree_node(kind, parts, lambda names, values: whole(values, names))
        _register_columns_with_jax(trees)
    else:
        _check.package("torch.utils._pytree", 'to="torch"').register_pytree_node(kind, parts, whole)


def _parts_for_jax(batch: Batch) -> tuple[list[Any], tuple[tuple[str, ...], bool | None]]:
    """The mask of a padded batch is an array like the columns, so that `jit` compiles only once."""
    valid, names = getattr(batch, "_valid", True), tuple(map(str, batch))
    if not hasattr(batch, "_valid") and batch._find_about() is not None:
        is_filler = batch._known().is_filler
        valid = not is_filler if isinstance(is_filler, bool) else batch.valid
    if isinstance(valid, bool):
        return list(batch.values()), (names, valid)
    return [*batch.values(), valid], (names, None)


def _from_jax(kind: type[Batch], fixed: tuple[tuple[str, ...], bool | None], values: Any) -> Batch:
    names, valid = fixed
    batch = kind(zip(names, values, strict=False))
    batch._valid = values[-1] if valid is None else valid
    return batch


@functools.cache
def _register_columns_with_jax(trees: Any) -> None:
    def sparse(shape: tuple[int, int], parts: Any) -> Sparse:
        return Sparse(parts[0], parts[1], parts[2], shape)

    # A program may have registered these itself.
    with suppress(ValueError):
        trees.register_pytree_node(
            Ragged,
            lambda rows: ((rows.values, rows.offsets), None),
            lambda _, parts: Ragged(*parts),
        )
    with suppress(ValueError):
        trees.register_pytree_node(
            Sparse, lambda rows: ((rows.indptr, rows.indices, rows.data), rows.shape), sparse
        )


def pin(value: Any) -> Any:
    value = _frameworks.to_torch(value)
    return value.pin_memory() if hasattr(value, "pin_memory") else value


def convert(
    value: Any,
    change: Callable[[Any], Any],
    place: Place,
    change_uneven: Callable[[Sparse | Ragged], Any] | None = None,
) -> Any:
    """Applies `change` to each array in a batch, or in whatever a transform made of one.

    Sparse and ragged rows go to `change_uneven` if there is one, and otherwise part by part.
    """
    if type(value) is np.ndarray:
        return change(value)

    def inner(part: Any) -> Any:
        return convert(part, change, place, change_uneven)

    if isinstance(value, Batch):
        about = value._find_about()
        items = [(name, inner(item)) for name, item in dict.items(value)]
        return _rebuild(items, about and (*about[:5], place, *about[6:]), type(value))
    if isinstance(value, Sparse | Ragged):
        return change_uneven(value) if change_uneven else value._map(inner)
    if isinstance(value, dict | UserDict):
        changed = value.copy()
        changed.update((name, inner(item)) for name, item in value.items())
        return changed
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([inner(item) for item in value])
    return change(value)
