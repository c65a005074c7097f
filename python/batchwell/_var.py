"""Values on a tape, and the operators that record more."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _check, _options
from .errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    from ._tape import Tape

Axes = int | Iterable[int] | None


def tape_of(name: str, operands: Iterable[Any]) -> "Tape":
    tapes = [operand.tape for operand in operands if isinstance(operand, Var)]
    if not tapes:
        raise ArgumentTypeError(f"{name} needs a value from a tape, such as tape.input(...)")
    if any(tape is not tapes[0] for tape in tapes):
        raise ArgumentError(f"{name} was given a value from another tape")
    return tapes[0]


def record(name: str, op: Any, *operands: Any) -> "Var":
    """Records an operation, which is given as the native module names it."""
    tape = tape_of(name, operands)
    nodes = [(own if isinstance(own, Var) else tape.constant(own))._node for own in operands]
    return tape._add((json.dumps(op), nodes))


def new_stream(tape: "Tape") -> int:
    """A number that tells the draws of one operation from those of all others on the tape."""
    tape._streams += 1
    return tape._streams - 1


def record_alike(name: str, kind: str, settings: dict[str, Any], values: Any, *more: Any) -> Any:
    """Records an operation that may draw, on a value or on a list of them with the same draws."""
    group = list(values) if isinstance(values, list | tuple) else [values]
    op = {kind: settings | {"stream": new_stream(tape_of(name, group))}}
    results = [record(name, op, value, *more) for value in group]
    return results if isinstance(values, list | tuple) else results[0]


def function(name: str, *operands: Any) -> "Var":
    return record(name, {"function": name}, *operands)


def small(name: str, value: Any) -> int:
    return max(-1 << 62, min(_check.integer(name, value), 1 << 62))


def integers(name: str, given: Any) -> list[int]:
    return [small(name, one) for one in (given if isinstance(given, Iterable) else [given])]


def _index(part: Any) -> Any:
    if part is None or part is Ellipsis:
        return "new" if part is None else "ellipsis"
    if isinstance(part, slice):
        start, stop = (None if n is None else small("an index", n) for n in (part.start, part.stop))
        return {"range": [start, stop, 1 if part.step is None else small("a step", part.step)]}
    if isinstance(part, Var | Iterable):
        raise ArgumentTypeError("a tape takes integers and slices; for rows by id, use embedding")
    return {"at": small("an index", part)}


def _operator(name: str, is_swapped: bool = False) -> Any:
    def method(self: "Var", *other: Any) -> "Var":
        return function(name, *other, self) if is_swapped else function(name, self, *other)

    return method


def _reduction(how: str) -> Any:
    def method(self: "Var", axis: Axes = None, keepdims: bool = False) -> "Var":
        axes = None if axis is None else integers("axis", axis)
        settings = {"how": how, "axes": axes, "keeps_axes": _check.flag("keepdims", keepdims)}
        return record(how, {"reduce": settings}, self)

    method.__doc__ = f"As NumPy's `{how}`."
    return method


class Var:
    """A value that a tape will compute. It has NumPy's operators, and `bw.ops` has the rest."""

    __slots__ = ("_node", "tape")
    # So that `array * var` is recorded too.
    __array_ufunc__ = None

    def __init__(self, tape: "Tape", node: int) -> None:
        self.tape, self._node = tape, node

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("abs"), _operator("not")
    __rpow__ = _operator("power", True)
    __hash__ = object.__hash__

    sum, mean, argmax = _reduction("sum"), _reduction("mean"), _reduction("argmax")
    max, min = _reduction("max"), _reduction("min")

    def __pow__(self, power: Any) -> "Var":
        is_square = type(power) is int and power == 2
        return function("multiply", self, self) if is_square else function("power", self, power)

    def __matmul__(self, other: Any) -> "Var":
        return record("matmul", {"mat_mul": {"is_transposed": False}}, self, other)

    def __rmatmul__(self, other: Any) -> "Var":
        return record("matmul", {"mat_mul": {"is_transposed": False}}, other, self)

    def __getitem__(self, index: Any) -> "Var":
        parts = index if isinstance(index, tuple) else (index,)
        return record("slice", {"layout": {"slice": [_index(part) for part in parts]}}, self)

    def __bool__(self) -> bool:
        raise ArgumentTypeError("a tape's value is not known yet; use bw.ops.where, & and |")

    def __iter__(self) -> Any:
        raise ArgumentTypeError("a tape's value has no length yet; index it")

    def var(self, axis: Axes = None, keepdims: bool = False) -> "Var":
        """The variance, as that of a whole population."""
        variance: Var = ((self - self.mean(axis, True)) ** 2).mean(axis, keepdims)
        return variance

    def std(self, axis: Axes = None, keepdims: bool = False) -> "Var":
        # The root has no slope at zero, so it is kept from there.
        variance = self.var(axis, keepdims)
        root = function("sqrt", function("where", variance > 0, variance, 1))
        return function("where", variance > 0, root, variance)

    def astype(self, dtype: Any) -> "Var":
        """Casts to a NumPy type, or to "bfloat16". A value that does not fit is an error."""
        ((_, name),) = _options.types({"dtype": dtype})
        if name != "bfloat16" and getattr(np, name, None) not in np.sctypeDict.values():
            raise ArgumentTypeError(f"{dtype!r} is no type of number")
        return record("astype", {"structure": {"cast": name}}, self)

    def reshape(self, *shape: Any) -> "Var":
        """Use -1 for the number of rows, which differs from batch to batch."""
        lengths = integers("a length", shape[0] if len(shape) == 1 else shape)
        return record("reshape", {"layout": {"reshape": lengths}}, self)

    def transpose(self, *axes: Any) -> "Var":
        given = axes[0] if len(axes) == 1 else axes or None
        order = None if given is None else integers("an axis", given)
        return record("transpose", {"layout": {"transpose": order}}, self)

    @property
    def T(self) -> "Var":
        return self.transpose()

    def __repr__(self) -> str:
        return f"Var(node {self._node})"
