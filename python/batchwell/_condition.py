"""Conditions for `Dataset.filter`."""

import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _check
from ._strings import pattern
from .errors import ArgumentError, ArgumentTypeError


def col(name: str) -> "Column":
    """A column, to compare: `ds.filter((bw.col("n") > 3) & bw.col("lang").isin(["en", "de"]))`."""
    return Column(_check.text("a column", name))


def literal(value: Any) -> Any:
    """A value as the native module takes it. A time is whether it is a date, and nanoseconds."""
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date | datetime.timedelta):
        own = np.datetime64 if isinstance(value, datetime.date) else np.timedelta64
        value = value.to_numpy() if hasattr(value, "to_numpy") else own(value)
    if isinstance(value, np.datetime64 | np.timedelta64) and not np.isnat(value):
        if np.datetime_data(value.dtype)[0] in ("Y", "M"):
            value = value.astype(f"{value.dtype.kind}8[D]")
        unit, count = np.datetime_data(value.dtype)
        length = int(np.timedelta64(count, unit).astype("m8[ns]").astype("i8"))  # type: ignore[call-overload]
        return value.dtype.kind == "M", int(value.astype("i8")) * length
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None:
        raise ArgumentError("nothing equals a missing value; use bw.col(name).is_missing()")
    if not isinstance(value, int | float | str | bytes):
        raise ArgumentTypeError(f"a column cannot be compared with {value!r:.60}")
    if isinstance(value, int) and value.bit_length() > 1023:
        raise ArgumentError("a column cannot be compared with an integer that no float can hold")
    return _check.text("a value", value) if isinstance(value, str) else value


def literals(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ArgumentTypeError(f"{name} takes a list of values, such as [{values!r:.60}]")
    if hasattr(values, "shape"):
        values = _check.host_array(values)
        if values.ndim == 1 and values.dtype.kind in "biufUS":
            return list(values.tolist())
    return [literal(value) for value in values]


class Condition:
    """Something that holds for some rows. Combine conditions with `&`, `|` and `~`."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def _with(self, sign: str, other: Any) -> "Condition":
        # A long chain stays flat, and so needs no deep recursion.
        sides = [parts(side) for side in (self, other)]
        return Condition(
            sign, [p for side in sides for p in (side[1] if side[0] == sign else [side])]
        )

    def __and__(self, other: "Condition") -> "Condition":
        return self._with("&", other)

    def __or__(self, other: "Condition") -> "Condition":
        return self._with("|", other)

    def __rand__(self, other: "Condition") -> "Condition":
        return self._with("&", other)

    def __ror__(self, other: "Condition") -> "Condition":
        return self._with("|", other)

    def __invert__(self) -> "Condition":
        return Condition("~", self._parts)

    def __bool__(self) -> bool:
        raise ArgumentTypeError(
            "a condition is not True or False; use &, | and ~ in place of and, or and not, "
            'with brackets: (bw.col("n") > 1) & (bw.col("n") < 9)'
        )

    def __repr__(self) -> str:
        return f"Condition{self._parts!r:.200}"


class _Comparable:
    """What gives a condition when it is compared with a value."""

    # NumPy would otherwise compare its scalars with this, item by item.
    __array_ufunc__ = None

    def _compare(self, sign: str, other: Any) -> Condition:
        raise NotImplementedError

    def __lt__(self, other: Any) -> Condition:
        return self._compare("<", other)

    def __le__(self, other: Any) -> Condition:
        return self._compare("<=", other)

    def __eq__(self, other: Any) -> Condition:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Any) -> Condition:  # type: ignore[override]
        return self._compare("!=", other)

    def __ge__(self, other: Any) -> Condition:
        return self._compare(">=", other)

    def __gt__(self, other: Any) -> Condition:
        return self._compare(">", other)


class Length(_Comparable):
    """What `Column.len` gives."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _compare(self, sign: str, other: Any) -> Condition:
        return Condition("length", self._name, sign, literal(other))

    def __repr__(self) -> str:
        return f"col({self._name!r}).len()"


class Column(_Comparable, Condition):
    """What `col` gives. On its own, it holds where the column is true or not zero."""

    def __init__(self, name: str) -> None:
        super().__init__("value", name, "!=", 0)
        self.name = name

    def _compare(self, sign: str, other: Any) -> Condition:
        if isinstance(other, Column):
            return Condition("column", self.name, sign, other.name)
        return Condition("value", self.name, sign, literal(other))

    def len(self) -> Length:
        """The items in a ragged row, or the bytes of a string, to compare with a number."""
        return Length(self.name)

    def isin(self, values: Iterable[Any]) -> Condition:
        """Holds where the column is one of `values`."""
        return Condition("isin", self.name, literals("isin()", values))

    def starts_with(self, prefix: str | bytes) -> Condition:
        """Holds where a column of strings starts with `prefix`."""
        return Condition("match", self.name, "starts_with", pattern(prefix))

    def contains(self, part: str | bytes) -> Condition:
        """Holds where a column of strings has `part` in it, which is no regular expression."""
        return Condition("match", self.name, "contains", pattern(part))

    def is_missing(self) -> Condition:
        """Holds where `batch.missing` would mark the row, or any part of it."""
        return Condition("missing", self.name)

    def __repr__(self) -> str:
        return f"col({self.name!r})"


def parts(condition: Any) -> tuple[Any, ...]:
    if not isinstance(condition, Condition):
        raise ArgumentTypeError(
            f'{condition!r:.60} is no condition. Make one with bw.col("n") > 3, and put brackets '
            "around each side of & and |; for a mask, use subset()"
        )
    return condition._parts
