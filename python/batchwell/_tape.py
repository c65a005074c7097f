"""Recording a tape, and running the plan that it compiles to."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _native
from ._batch import Batch
from ._check import StrPath
from ._parts import parts_of
from ._ragged import Ragged
from ._sparse import Sparse
from ._var import Var
from .errors import ArgumentError, ArgumentTypeError, Error

Feeds = Mapping[str, Any]


def _are_pictures(rows: list[Any]) -> bool:
    """Whether these are arrays of height x width x channels, which cannot be stacked."""
    shapes = {getattr(row, "shape", ()) for row in rows}
    return len(shapes) > 1 and all(len(shape) == 3 for shape in shapes)


def _as_ragged(pictures: list[Any], is_channels_first: bool = False) -> Ragged:
    """Sequences of lines, which are sequences of pixels."""
    arrays, depth = [_check.host_array(picture) for picture in pictures], 2 + is_channels_first
    if len({array.shape[depth:] for array in arrays}) > 1:
        raise ArgumentError(
            "pictures of differing sizes need one number of channels, which come last"
        )
    values: Any = np.concatenate([array.reshape(-1, *array.shape[depth:]) for array in arrays])
    for axis in reversed(range(depth)):
        lengths = [np.full(math.prod(own.shape[:axis]), own.shape[axis]) for own in arrays]
        values = Ragged(values, np.concatenate([[0], *lengths]).cumsum())
    ragged: Ragged = values
    return ragged


def given(name: str, value: Any) -> tuple[Any, bool, bool]:
    """A value as the native module takes it: its parts, and whether it is single, and weak."""
    if isinstance(value, Var):
        raise ArgumentTypeError(f"{name} must be an array or a number, not a value of a tape")
    is_weak = type(value) in (bool, int, float)
    try:
        if isinstance(value, list) and _are_pictures(value):
            value = _as_ragged(value)
        if isinstance(value, Sparse | Ragged) or hasattr(value, "tocsr"):
            return parts_of(value), False, False
        if np.ma.is_masked(value):
            raise ArgumentTypeError("a tape would lose the mask; use filled()")
        array = _check.host_array(value)
        if array.dtype.kind in "OUST":
            raise ArgumentTypeError(f"a tape takes numbers, not {value!r:.60}")
        return parts_of(array.reshape(1) if array.ndim == 0 else array), array.ndim == 0, is_weak
    except Error as failure:
        raise type(failure)(f"{name}: {failure}") from None


def named(values: Any, noun: str = "feeds") -> list[tuple[str, Any]]:
    if not isinstance(values, Mapping):
        raise ArgumentTypeError(f'{noun} must be a dict, such as {{"x": x}}, not {values!r:.60}')
    return [(_check.text("a name", n), given(repr(n), value)) for n, value in values.items()]


def _with_gaps(batch: Mapping[str, Any], name: str) -> Any:
    """A missing integer becomes NaN, unless it is a category's -1."""
    values = batch[name]
    layout = batch._media().pictures.get(name) if isinstance(batch, Batch) else None
    if layout and isinstance(values, list) and values and hasattr(values[0], "shape"):
        return _as_ragged(values, layout[0])
    if isinstance(batch, Batch) and batch._find_about() and name in (batch._known().masks or {}):
        gaps = _check.host_array(batch.missing(name))
        is_whole = isinstance(values, np.ndarray) and values.dtype.kind in "biu"
        if is_whole and values.shape[: gaps.ndim] == gaps.shape and (values[gaps] == 0).any():
            values = values.astype(np.float64)
            values[gaps] = np.nan
    return values


def columns_of(batch: Any, names: Iterable[str]) -> list[tuple[str, Any]]:
    """What a batch has for these inputs."""
    if not isinstance(batch, Mapping):
        raise ArgumentTypeError(f"a plan takes a batch or a dict, not {batch!r:.60}")
    found = {}
    for name in names:
        if name in batch:
            found[name] = _with_gaps(batch, name)
        elif isinstance(batch, Batch) and batch._find_about():
            counts = batch._known().counts or {}
            if name == "valid" or name in counts:
                found[name] = counts.get(name, batch.valid)
    return named(found)


def media_columns(feeds: Any) -> list[tuple[str, tuple[bool, bool] | None, int | None]]:
    """The columns of a batch that are pictures or sound, as the native module takes them."""
    pictures, rates, _ = feeds._media() if isinstance(feeds, Batch) else ({}, {}, None)
    return [(name, pictures.get(name), rates.get(name)) for name in (*pictures, *rates)]


def feeds_and_draws(
    plan: _native.Plan, feeds: Feeds | None, seed: int, is_training: bool
) -> tuple[Any, Any]:
    """A batch may have other columns too, and its rows decide the draws."""
    is_batch = isinstance(feeds, Batch)
    rows = feeds._known().rows.tolist() if isinstance(feeds, Batch) and feeds._find_about() else []
    fed = columns_of(feeds, plan.inputs()) if is_batch else named({} if feeds is None else feeds)
    return fed, (_check.count("seed", seed), rows, 0, _check.flag("training", is_training))


class Tape:
    """Records operations on inputs and parameters, until it is compiled."""

    def __init__(self) -> None:
        self._nodes: list[tuple[Any, ...]] = []
        self._names: set[str] = set()
        self._streams = 0
        self._is_sealed = False

    def _add(self, node: tuple[Any, ...]) -> Var:
        if self._is_sealed:
            raise ArgumentError(
                "the tape was compiled, and so is sealed; record everything first, or start another"
            )
        self._nodes.append(node)
        return Var(self, len(self._nodes) - 1)

    def _load(self, table: str, name: str, value: Any) -> Var:
        if _check.text("a name", name) in self._names:
            raise ArgumentError(f"the tape has an input or a parameter called {name!r} already")
        kept = None if value is None else copy.deepcopy(given(repr(name), value))
        var = self._add((table, name, kept))
        self._names.add(name)
        return var

    def input(self, name: str, default: Any = None) -> Var:
        """A value from a feed, else from the batch's column of this name, else `default`."""
        return self._load("input", name, default)

    def parameter(self, name: str, initial: Any) -> Var:
        """A float32 or float64 array that is trained."""
        values = _check.host_array(initial)
        if values.dtype.newbyteorder("=") not in (np.float32, np.float64):
            raise ArgumentTypeError(
                f"the parameter {name!r} must be float32 or float64, not {values.dtype}"
            )
        return self._load("parameter", name, values)

    def constant(self, value: Any) -> Var:
        """A value that never changes. Arrays and numbers in an operation become these."""
        return self._add(("constant", "", copy.deepcopy(given("a constant", value))))

    def compile(self, outputs: Mapping[str, Var] | None = None, /, **more: Var) -> "Plan":
        """Seals the tape, and gives the plan for these outputs. It may be compiled again."""
        if not isinstance(outputs, Mapping | None):
            raise ArgumentTypeError("outputs need names, as in compile(x=x)")
        wanted = {**(outputs or {}), **more}
        for name, var in wanted.items():
            if not isinstance(var, Var):
                raise ArgumentTypeError(
                    f"the output {name!r} must be a tape's value, not {var!r:.60}"
                )
            if var.tape is not self:
                raise ArgumentError(f"compile was given a value from another tape, for {name!r}")
        plan = _compiled(list(self._nodes), [(name, var._node) for name, var in wanted.items()])
        self._is_sealed = True
        return plan

    def __repr__(self) -> str:
        return f"Tape({len(self._nodes)} nodes{', sealed' * self._is_sealed})"


class Plan:
    """A compiled tape. It is immutable, thread-safe and picklable."""

    #: The mean loss of each epoch, if `fit` gave this plan.
    losses: tuple[float, ...] = ()

    def __init__(self, native: _native.Plan, recipe: tuple[Any, Any]) -> None:
        self._native, self._recipe = native, recipe

    @property
    def inputs(self) -> list[str]:
        """The inputs that some output needs."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[str]:
        return [name for name, _ in self._recipe[1]]

    @property
    def steps(self) -> list[str]:
        """What the plan does, in order. The functions of a fused chain are joined by `+`."""
        return self._native.steps()

    def parameters(self) -> dict[str, NDArray[Any]]:
        """Copies of the parameters, by name."""
        return self._native.parameters()

    def with_parameters(self, params: Feeds | None) -> "Plan":
        """The same plan with other values for some parameters."""
        if params is None:
            return self
        return Plan(self._native.with_parameters(named(params, "params")), self._recipe)

    def interpreted(self) -> "Plan":
        """The same plan, run by the plain interpreter that the compiled one is checked against."""
        return Plan(self._native.interpreted(), self._recipe)

    def run(
        self,
        feeds: Feeds | None = None,
        params: Feeds | None = None,
        *,
        seed: int = 0,
        training: bool = False,
    ) -> dict[str, Any]:
        """The outputs. `feeds` and `params` hold for this run only. Dropout needs `training`."""
        native = self.with_parameters(params)._native.for_columns(media_columns(feeds))
        return native.run(*feeds_and_draws(native, feeds, seed, training))

    def gradients(
        self,
        loss: str,
        feeds: Feeds | None = None,
        params: Feeds | None = None,
        *,
        seed: int = 0,
        training: bool = True,
    ) -> dict[str, NDArray[Any]]:
        """The gradient of the output `loss`, which is one number, for each parameter."""
        native, name = self.with_parameters(params)._native, _check.text("loss", loss)
        native = native.for_columns(media_columns(feeds))
        return native.gradients(name, *feeds_and_draws(native, feeds, seed, training))

    def save(self, path: StrPath) -> None:
        """Writes the parameters as safetensors. `bw.load_weights` reads them."""
        self._native.save(_check.path("path", path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _compiled, (*self._recipe, self.parameters()), {"losses": self.losses}

    def __repr__(self) -> str:
        return self._native.describe()


def _compiled(nodes: list[Any], outputs: list[Any], params: Feeds | None = None) -> Plan:
    return Plan(_native.Plan(nodes, outputs), (nodes, outputs)).with_parameters(params)


def load_weights(path: StrPath) -> dict[str, NDArray[Any]]:
    """The arrays in a safetensors file of floats."""
    return _native.load_weights(_check.path("path", path))
