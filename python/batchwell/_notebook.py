"""A dataset as a table, for a notebook."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from ._schema import Field

MOST_COLUMNS = 100
MOST_CATEGORIES = 5


def _type(field: Field) -> str:
    name = getattr(field.dtype, "__name__", str(field.dtype))
    return name if field.kind in ("dense", "strings") else f"{field.kind} {name}"


def _notes(field: Field) -> str:
    if (names := field.categories) is not None:
        more = ", ..." if len(names) > MOST_CATEGORIES else ""
        shown = ", ".join(f"{name!s:.40}" for name in names[:MOST_CATEGORIES])
        return f"{len(names):,} categories: {shown}{more}"
    return f"{field.rate:,} Hz" if field.rate else field.units or ""


def _row(tag: str, cells: Iterable[Any]) -> str:
    inner = (f'<{tag} style="text-align: left">{escape(str(cell))}</{tag}>' for cell in cells)
    return f"<tr>{''.join(inner)}</tr>"


def as_html(rows: int, schema: Mapping[str, Field]) -> str:
    """It reads no rows, since one may be gigabytes, or far away."""
    lines = [_row("th", ["Column", "Type", "Shape of a row", "Notes"])]
    for field in list(schema.values())[:MOST_COLUMNS]:
        shape = " x ".join("any" if length is None else str(length) for length in field.shape)
        lines.append(_row("td", [field.name, _type(field), shape, _notes(field)]))
    if len(schema) > MOST_COLUMNS:
        lines.append(_row("td", [f"and {len(schema) - MOST_COLUMNS:,} more", "", "", ""]))
    caption = f"<caption>Rows: {rows:,}. Columns: {len(schema):,}.</caption>"
    # A notebook would otherwise take text between dollar signs for mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{"".join(lines)}</table>'
