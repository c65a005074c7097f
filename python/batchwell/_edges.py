"""The dataset of a graph's edges."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _check
from ._condition import col
from ._dataset import Dataset

#: A split is checked for leaks on this many of its held-out edges.
_SAMPLED = 256


def _pairs(edges: Dataset) -> list[tuple[Any, ...]]:
    def ids(name: str, values: Any) -> Any:
        listed = values.to_list() if hasattr(values, "to_list") else values.ravel().tolist()
        names = edges.schema[name].categories
        return listed if names is None else [names[code] for code in listed]

    return list(zip(*(ids(*column) for column in edges[:].items()), strict=True))


def _reversed_sample(edges: Dataset) -> set[tuple[Any, Any]]:
    sample = edges.subset(np.unique(np.linspace(0, len(edges) - 1, _SAMPLED).astype(np.int64)))
    return {(target, source) for source, target in _pairs(sample) if source != target}


def _among(pairs: set[tuple[Any, Any]], edges: Dataset) -> set[tuple[Any, Any]]:
    sources, targets = (col(name) for name in edges.columns)
    # A filter warns of a category that its column lacks.
    for end, field in enumerate(edges.schema.values()):
        if field.categories is not None:
            known = set(field.categories)
            pairs = {pair for pair in pairs if pair[end] in known}
    near = sources.isin({pair[0] for pair in pairs}) & targets.isin({pair[1] for pair in pairs})
    return pairs.intersection(_pairs(edges.filter(near)))


def _leaks(edges: Dataset, train: Dataset, test: Dataset) -> bool:
    """Whether `edges` stores each edge both ways, and `train` has the reverse of one of `test`."""
    reverses = _reversed_sample(test)
    return bool(_among(reverses, train)) and _among(reverses, edges) == reverses


class Edges(Dataset):
    """Sources and targets that are nodes of one type."""

    def split(
        self,
        sizes: Sequence[float],
        seed: int = 0,
        by: str | None = None,
        shuffle: bool = True,
        *,
        stratify: str | Iterable[str] | None = None,
    ) -> list[Dataset]:
        """As `Dataset.split`. It warns if edges that are stored both ways are split apart."""
        train, *others = parts = super().split(sizes, seed, by, shuffle, stratify=stratify)
        kinds = {own.dtype is str or own.categories is not None for own in self.schema.values()}
        if len(kinds) == 1 and any(_leaks(self, train, test) for test in others if len(test)):
            source, target = self.columns
            _check.warn(
                [
                    "some held-out edges have their reverse in the first part, so a model would "
                    "train on what it is tested on; use graph.split_edges(), or split one "
                    "direction of each edge, as with "
                    f"edges.filter(bw.col({source!r}) <= bw.col({target!r})), and "
                    "pass undirected=True"
                ]
            )
        return parts


class EdgePart(Dataset):
    """Some of a graph's edges, which remember their rows for `Graph.with_edges`."""

    whole: Dataset
    rows: Any

    @classmethod
    def of(cls, whole: Dataset, rows: Any) -> "EdgePart":
        view = whole.subset(rows)
        part = cls(view._native, view._recipe, view._views)
        part.whole, part.rows = whole, rows
        return part
