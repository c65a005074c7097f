"""The types for `types=` that are more than a name."""

from collections.abc import Iterable, Sequence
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


@dataclass(frozen=True)
class Image:
    """Decodes a column as pictures, each an array of height x width x channels.

    Args:
        mode: "RGB", "L" or "RGBA"; or None for the stored values, such as 16 bits.
        size: The height and width that every picture is resized to.
        orient: Whether to apply the EXIF orientation.
        mask: Takes the stored values as labels, which are resized by nearest.
        draft: Lets a JPEG be scaled down while it is decoded, which is faster and gives slightly
            other pixels.
    """

    mode: Literal["RGB", "L", "RGBA"] | None = "RGB"
    size: tuple[int, int] | None = None
    orient: bool = True
    mask: bool = False
    draft: bool = False

    def __post_init__(self) -> None:
        if self.mode not in ("RGB", "L", "RGBA", None):
            raise ArgumentError(f'mode must be "RGB", "L", "RGBA" or None, not {self.mode!r:.60}')
        for name in ("orient", "mask", "draft"):
            _check.flag(name, getattr(self, name))
        if self.size is not None:
            if not isinstance(self.size, Sequence) or len(self.size) != 2:
                raise ArgumentTypeError(f"size must be (height, width), not {self.size!r:.60}")
            size = tuple(_check.count("a length in size", length, least=1) for length in self.size)
            object.__setattr__(self, "size", size)

    def __str__(self) -> str:
        """The type as the command line spells it."""
        size = self.size and f"{self.size[0]}x{self.size[1]}"
        flags = ("unoriented" * (not self.orient), "mask" * self.mask, "draft" * self.draft)
        return ":".join(filter(None, ("image", self.mode or "stored", size, *flags)))


@dataclass(frozen=True)
class Audio:
    """Decodes a column as sound: float32 samples from -1 to 1, in rows of differing lengths.

    Args:
        rate: The sample rate to convert to, in Hz. Without it, all files need the same one.
        mono: Whether to average the channels. Otherwise a row is samples x channels.
    """

    rate: int | None = None
    mono: bool = True

    def __post_init__(self) -> None:
        _check.flag("mono", self.mono)
        if self.rate is not None:
            object.__setattr__(self, "rate", _check.count("rate", self.rate, least=1))

    def __str__(self) -> str:
        """The type as the command line spells it."""
        return "audio" + f":{self.rate}" * bool(self.rate) + ":channels" * (not self.mono)


def native_type(to: Any) -> Any:
    """The form that the native module takes, or None if `to` is none of these types."""
    if to is Image or to is Audio:
        to = to()
    if isinstance(to, Image | Audio):
        return str(to)
    if isinstance(to, Hashed):
        return f"hashed:{int(to.size)}"
    # Unlike its name, a pandas CategoricalDtype may list its categories.
    if getattr(to, "categories", None) is not None and hasattr(to, "ordered"):
        to = Category(to.categories, ordered=bool(to.ordered))
    return (list(to.names), to.unknown, to.ordered) if isinstance(to, Category) else None
