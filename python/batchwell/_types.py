"""The types for `types=` that are more than a name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from . import _check
from .errors import ArgumentError, ArgumentTypeError


@dataclass(frozen=True, init=False)
class Category:
    """Serves a column, or the items of its lists, as positions in a fixed list of names.

    Args:
        names: The categories, which are all text or all integers.
        unknown: What a value that is not listed gives: an "error", or "missing" and the code -1.
        ordered: Whether filters such as `>=` follow the order of `names`.
    """

    names: tuple[str | int, ...]
    unknown: Literal["error", "missing"]
    ordered: bool

    def __init__(
        self,
        names: Iterable[str] | Iterable[int],
        unknown: Literal["error", "missing"] = "error",
        *,
        ordered: bool = False,
    ) -> None:
        if isinstance(names, str | bytes | set | frozenset) or not isinstance(names, Iterable):
            raise ArgumentTypeError(f'Category takes a list such as ["a", "b"], not {names!r:.60}')
        if unknown not in ("error", "missing"):
            raise ArgumentError(f'unknown must be "error" or "missing", not {unknown!r:.60}')
        given = [
            str(name)
            if isinstance(name, str)
            else _check.integer("a category that is no text", name)
            for name in names
        ]
        if any(isinstance(name, int) and not -1 << 63 <= name < 1 << 63 for name in given):
            raise ArgumentError("a category that is an integer must fit int64")
        object.__setattr__(self, "names", tuple(given))
        object.__setattr__(self, "unknown", unknown)
        object.__setattr__(self, "ordered", _check.flag("ordered", ordered))


@dataclass(frozen=True)
class Hashed:
    """Serves a column, or the items of its lists, as codes from 0 to `size - 1`.

    A value has the same code in every file, on every machine and in every release.
    """

    size: int

    def __post_init__(self) -> None:
        _check.count("the size of Hashed", self.size, least=1)


def native_type(to: Any) -> Any:
    """The form that the native module takes, or None if `to` is none of these types."""
    if isinstance(to, Hashed):
        return f"hashed:{int(to.size)}"
    # Unlike its name, a pandas CategoricalDtype may list its categories.
    if getattr(to, "categories", None) is not None and hasattr(to, "ordered"):
        to = Category(to.categories, ordered=bool(to.ordered))
    return (list(to.names), to.unknown, to.ordered) if isinstance(to, Category) else None
