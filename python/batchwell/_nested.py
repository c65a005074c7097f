"""Nested values, such as chat messages."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ._ragged import Ragged
from ._strings import Strings
from .errors import FormatError


def _parse(text: str | None) -> Any:
    try:
        return json.loads(text or "null")
    except json.JSONDecodeError as cause:
        fix = 'give its column the type "str", not "json"'
        raise FormatError(f"{text!r:.60} is not JSON ({cause}); {fix}") from None


class Nested(Sequence[Any]):
    """A sequence of lists, dicts or any other JSON values. They stay text until asked for."""

    __slots__ = ("json",)

    def __init__(self, json: Strings) -> None:
        #: The text of each row. An empty one is None.
        self.json = json

    def __len__(self) -> int:
        return len(self.json)

    def __getitem__(self, rows: Any) -> Any:
        text = self.json[rows]
        return Nested(text) if isinstance(rows, slice) else _parse(text)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Nested | list | tuple):
            return self.to_list() == list(other)
        return NotImplemented

    def to_list(self) -> list[Any]:
        """The rows, as Python's `json` reads them."""
        return [_parse(text) for text in self.json]

    def __repr__(self) -> str:
        return f"Nested(rows={len(self)})"


def wrap(values: Strings | Ragged) -> Nested | Ragged:
    return (
        Ragged(wrap(values.values), values.offsets)
        if isinstance(values, Ragged)
        else Nested(values)
    )
