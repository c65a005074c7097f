"""Graphs, whose edges and features stay in their files."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check, _condition, _graph_sources, _native, _options
from ._array import Array
from ._check import StrPath
from ._dataset import Dataset, shares
from ._edges import EdgePart, Edges
from ._memory import from_arrays
from ._open import Paths, checked, open_checked, open_edges
from .errors import ArgumentError, ArgumentTypeError, RangeError, UnknownKeyError

EdgeType = tuple[str, str, str]
_UNTYPED = ("", "", "")


def native(dataset: Dataset | None) -> _native.Dataset | None:
    return None if dataset is None else dataset._native


def ends(name: str, given: Any) -> Dataset:
    """Sources and targets as two columns."""
    if isinstance(given, Dataset):
        return given
    if hasattr(given, "tocoo"):
        entries = given.tocoo()
        given = entries.row, entries.col
    if hasattr(type(given), "edge_stores"):
        raise ArgumentTypeError(f"{name} must be edges, such as data.edge_index, not a whole graph")
    if hasattr(given, "columns") or hasattr(given, "column_names"):
        return from_arrays(given.rename(columns=str) if hasattr(given, "iloc") else given)
    if hasattr(given, "edge_index"):
        raise ArgumentTypeError('pass its parts: bw.Graph(data.edge_index, nodes={"x": data.x})')
    if isinstance(given, Array):
        path, _, options = given._arguments
        return open_edges(path, [given.name], options)
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        raise ArgumentTypeError(f"{name} must be an array; for a file, use bw.Graph.open")
    if not (isinstance(given, list | tuple) and len(given) == 2):
        given = _check.host_array(given)
        if given.ndim != 2 or len(given) != 2:
            hint = "; pass its transpose" if given.shape[1:] == (2,) else ""
            raise ArgumentError(f"{name} must have the shape (2, E), not {given.shape}{hint}")
    if not all(hasattr(end, "__len__") and not isinstance(end, str) for end in given):
        raise ArgumentError(f"{name} must have the shape (2, E), and is {given!r:.60}")
    columns = (end if len(end) else np.empty(0, np.int64) for end in given)
    return from_arrays(dict(zip(("source", "target"), columns, strict=True)))


def _features(name: str, given: Any) -> Dataset | None:
    if given is None or isinstance(given, Dataset):
        return given
    if not hasattr(given, "keys"):
        raise ArgumentTypeError(
            f'{name} must be a dataset, or a dict such as {{"x": array}}, not {given!r:.60}'
        )
    return from_arrays(given)


def edge_type(given: Any) -> EdgeType:
    match given:
        case (str(source), str(relation), str(target)):
            return source, relation, target
    raise ArgumentTypeError(f'an edge type is like ("user", "rates", "film"), not {given!r:.60}')


def _by_type(name: str, given: Any, is_typed: bool, only: Any) -> Mapping[Any, Any]:
    if given is None or not is_typed:
        return {} if given is None else {only: given}
    if not isinstance(given, Mapping):
        raise ArgumentTypeError(f"in a typed graph, {name} must be a dict by type")
    return given


def _or_else(given: list[Any], defaults: list[Any]) -> list[Any]:
    return [default if own is None else own for own, default in zip(given, defaults, strict=True)]


class Graph:
    """Nodes and edges, of one type or of several. It is immutable and picklable.

    Args:
        edge_index: Sources and then targets: a [2, E] array, a pair of arrays, or a dataset of two
            columns. For a typed graph, a dict of those by (source type, relation, target type);
            the next four are then dicts by type too. A SciPy sparse matrix, or PyG's `Data` or
            `HeteroData`, also gives the defaults of the next three.
        num_nodes: By default the rows of `nodes`, else one more than the highest id.
        nodes: A dataset with a row for each node, or a dict of arrays.
        edge_features: Likewise, with a row for each edge.
        key: The column of `nodes` that has the ids which the edges use.
        compact: Numbers integer ids as they first appear, as text always is without a `key`.
        undirected: Each edge goes both ways.
        cache_dir: Where the adjacency is saved; by default with the indexes of its files.
        memory_bytes: The budget for building the adjacency.
        threads: For building it; by default this rank's share of the CPUs.
    """

    def __init__(
        self,
        edge_index: Any,
        num_nodes: int | Mapping[str, int] | None = None,
        nodes: Any = None,
        *,
        edge_features: Any = None,
        key: str | Mapping[str, str] | None = None,
        compact: bool = False,
        undirected: bool = False,
        cache_dir: StrPath | None = None,
        memory_bytes: int = 1 << 30,
        threads: int | None = None,
    ) -> None:
        edge_index, *defaults = _graph_sources.of_object(edge_index)
        num_nodes, nodes, edge_features = _or_else([num_nodes, nodes, edge_features], defaults)
        self.is_typed = typed = isinstance(edge_index, Mapping)
        keys: Any
        given = (
            {edge_type(t): e for t, e in edge_index.items()} if typed else {_UNTYPED: edge_index}
        )
        self._ends = {name: ends("edge_index", edges) for name, edges in given.items()}
        counts = _by_type("num_nodes", num_nodes, typed, "")
        self._nodes = {
            _check.text("a node type", name): _features("nodes", rows)
            for name, rows in _by_type("nodes", nodes, typed, "").items()
        }
        self._edge_features = {
            edge_type(name): _features("edge_features", rows)
            for name, rows in _by_type("edge_features", edge_features, typed, _UNTYPED).items()
        }
        keys = dict.fromkeys(self._nodes, key) if typed and isinstance(key, str) else key
        keys = _by_type("key", keys, typed, "")
        for name, matrix in given.items():
            if hasattr(matrix, "tocoo"):
                counts = dict(zip(name[::2], matrix.shape, strict=True)) | dict(counts)
                if name not in self._edge_features:
                    self._edge_features[name] = from_arrays({"weight": matrix.tocoo().data})
        num_nodes = counts if typed and counts else num_nodes
        linked = (end for name in self._ends for end in name[::2])
        self._node_types = list(dict.fromkeys([*linked, *self._nodes, *counts]))
        for name in [*keys, *self._edge_features]:
            if name not in self._ends and name not in self._node_types:
                raise UnknownKeyError(f"the graph has no type {name!r}")
        building: dict[str, Any] = {
            "undirected": _check.flag("undirected", undirected),
            "compact": _check.flag("compact", compact),
            "cache_dir": None if cache_dir is None else _check.path("cache_dir", cache_dir),
            "memory_bytes": _check.count("memory_bytes", memory_bytes, least=1 << 16),
            "threads": None if threads is None else _check.count("threads", threads, least=1),
        }
        self._options: dict[str, Any] = building | {"num_nodes": num_nodes, "key": key}
        node_types = [
            (
                _check.text("a node type", name),
                _check.count("num_nodes", counts[name]) if name in counts else None,
                native(self._nodes.get(name)),
                _check.text("key", keys[name]) if name in keys else None,
            )
            for name in self._node_types
        ]
        edge_types = [
            (name, pairs._native, native(self._edge_features.get(name)))
            for name, pairs in self._ends.items()
        ]
        self._native = _native.Graph(node_types, edge_types, building)
        self._edge_counts = {edge_type(name): rows for name, rows in self._native.edge_types()}
        _check.warn(self._native.take_warnings())

    @classmethod
    def open(
        cls,
        source: Paths,
        edges: Any = None,
        nodes: Any = None,
        num_nodes: int | Mapping[str, int] | None = None,
        *,
        edge_features: Any = None,
        **options: Any,
    ) -> "Graph":
        """A graph whose edges are in files.

        Args:
            source: An edge list, an OGB dataset's folder, or files that `batchwell.open` reads.
            edges: The name of a [2, E] array or of a matrix in `obsp`, or those of two columns;
                for a typed graph, a dict of those. By default `edge_index`, `source` and
                `target`, or the only two columns.
            nodes: As for `Graph`, or columns of `source`: a list, or a dict from new name to name
                in the file.
            edge_features: Likewise.
            options: The others of `Graph`, and those of `batchwell.open`.
        """
        own = ("key", "compact", "undirected", "memory_bytes", "threads")
        building = {name: options.pop(name) for name in own if name in options}
        building["cache_dir"] = options.get("cache_dir")
        if edges is None and (raw := _graph_sources.ogb_folder(source)):
            ogb, *defaults = _graph_sources.of_ogb(raw, options)
            if isinstance(nodes, str | list | tuple) and isinstance(defaults[1], Dataset):
                nodes = defaults[1].select(nodes)
            num_nodes, nodes, edge_features = _or_else([num_nodes, nodes, edge_features], defaults)
            return cls(ogb, num_nodes, nodes, edge_features=edge_features, **building)
        # The graph's budget can raise the one for indexing its files, as errors advise.
        budget = _check.count("memory_bytes", building.get("memory_bytes", 1 << 16), least=1 << 16)
        options["memory_bytes"] = max(budget, _options.DECLARED["memory_bytes"]["default"])
        opening: dict[str, Any] = checked(**options) | {"expects_edges": True}
        if "columns" in opening:
            raise ArgumentTypeError("name columns with edges=, nodes= and edge_features=")

        def pairs(names: Any) -> Dataset:
            names = [] if names is None else [name for name, _ in _check.columns(names)]
            return open_edges(source, names, opened(names))

        def opened(names: list[str]) -> dict[str, Any]:
            """The options, less the casts of other columns."""
            wanted = names or ["edge_index", "source", "target", "src", "dst", "from", "to"]
            return opening | {"types": [t for t in opening.get("types", []) if t[0] in wanted]}

        def rows(given: Any) -> Any:
            renames = isinstance(given, Mapping) and all(isinstance(n, str) for n in given.values())
            if not (renames or isinstance(given, str | list | tuple)):
                return given
            columns = _check.columns(given)
            return open_checked(source, opened([new for new, _ in columns]) | {"columns": columns})

        def each(change: Any, given: Any) -> Any:
            is_by_type = isinstance(edges, Mapping) and isinstance(given, Mapping)
            return {t: change(part) for t, part in given.items()} if is_by_type else change(given)

        if isinstance(edges, str) and edges.startswith("obsp/"):
            parts = _graph_sources.of_column(rows([edges]))
        else:
            parts = _graph_sources.Parts(each(pairs, edges))
        given = [num_nodes, each(rows, nodes), each(rows, edge_features)]
        num_nodes, nodes, edge_features = _or_else(given, list(parts[1:]))
        return cls(parts.edges, num_nodes, nodes, edge_features=edge_features, **building)

    def _whole(self, by_type: Mapping[Any, Any]) -> Any:
        return dict(by_type) if self.is_typed else next(iter(by_type.values()), None)

    @property
    def node_types(self) -> list[str]:
        """Empty for an untyped graph."""
        return list(self._node_types) if self.is_typed else []

    @property
    def edge_types(self) -> list[EdgeType]:
        """Empty for an untyped graph."""
        return list(self._edge_counts) if self.is_typed else []

    @property
    def num_nodes(self) -> Any:
        """The number of nodes; in a typed graph, a dict by type."""
        return self._whole(dict(zip(self._node_types, self._native.node_counts(), strict=True)))

    @property
    def num_edges(self) -> Any:
        """The number of edges as they were given, which `e_id` counts; or a dict by type."""
        return self._whole(self._edge_counts)

    @property
    def nodes(self) -> Any:
        """The dataset of the nodes' features, or None; or a dict by type."""
        return self._whole(self._nodes)

    @property
    def edges(self) -> Any:
        """The dataset of sources and targets; or a dict by type."""
        return self._whole(
            {
                name: Edges(own._native, own._recipe, own._views) if name[0] == name[2] else own
                for name, own in self._ends.items()
            }
        )

    @property
    def edge_features(self) -> Any:
        """The dataset of the edges' features, or None; or a dict by type."""
        return self._whole(self._edge_features)

    def _place(self, kind: str, name: Any) -> int:
        """The number of a node type or an edge type. The only one needs no name."""
        known: list[Any] = self._node_types if kind == "node" else list(self._edge_counts)
        if name is None and len(known) == 1:
            return 0
        if name in known and self.is_typed:
            return known.index(name)
        if name is None:
            raise ArgumentError(f"say which {kind} type is meant: one of {known}")
        has = f"it has {known}" if self.is_typed else "it is untyped"
        raise UnknownKeyError(f"the graph has no {kind} type {name!r}; {has}")

    def _features_of(self, name: EdgeType) -> Dataset | None:
        forward = (name[2], name[1].removeprefix("rev_"), name[0])
        return self._edge_features.get(name if name in self._ends else forward)

    def ids(self, nodes: Any = slice(None), node_type: str | None = None) -> Any:
        """The ids that the edges use for these nodes, such as those of `n_id`; by default all."""
        nth = self._place("node", node_type)
        count = self._native.node_counts()[nth]
        rows = node_numbers(range(count)[nodes] if isinstance(nodes, slice) else nodes, count)
        keys = self._native.keys(nth)
        if keys is None:
            return rows.view(np.int64)
        (values,), categories = keys.take(rows).values(), keys.fields()[0][3]
        return values if categories is None else [categories[int(code)] for code in values]

    def find(self, ids: Iterable[Any], node_type: str | None = None) -> NDArray[np.int64]:
        """The numbers of the nodes that have these ids."""
        nth = self._place("node", node_type)
        if self._native.keys(nth) is None:
            return node_numbers(ids, self._native.node_counts()[nth]).view(np.int64)
        return self._native.find(nth, _condition.literals("find()", ids))

    def split_edges(
        self,
        sizes: Sequence[float],
        seed: int = 0,
        *,
        edge_type: EdgeType | None = None,
        as_rows: bool = False,
    ) -> list[Any]:
        """Parts of `edges`, in which all edges between two nodes stay together, either way.

        Args:
            sizes: Fractions that sum to 1, or numbers of edges.
            seed: Decides which edges go where.
            edge_type: In a typed graph, splits only the types between the same two types of node
                as this one. The others are then whole in the first part, and in no other.
            as_rows: Gives the row numbers of the edges, for their features, in place of datasets.
        """
        names, sizes, seed = list(self._ends), shares(sizes), _check.count("seed", seed)
        wanted = range(len(names)) if edge_type is None else [self._place("edge", edge_type)]
        parts: list[dict[int, Any]] = [{} for _ in range(max(len(sizes), 1))]
        for nth in wanted:
            if nth not in parts[0]:
                for part, rows in zip(
                    parts, self._native.split_edges(nth, sizes, seed), strict=True
                ):
                    part.update(rows)
        parts[0] = {nth: parts[0].get(nth, slice(None)) for nth in range(len(names))}

        def chosen(edges: Dataset, rows: Any) -> Any:
            return np.arange(len(edges))[rows] if as_rows else EdgePart.of(edges, rows)

        return [
            self._whole(
                {names[nth]: chosen(self._ends[names[nth]], rows) for nth, rows in part.items()}
            )
            for part in parts
        ]

    def with_edges(self, part: Any) -> "Graph":
        """The graph with only some of its edges. Its nodes, their numbers and its options stay.

        `part` is one that `split_edges` gave, or the row numbers of edges; in a typed graph, a
        dict of those by type. The edges keep their features, and `e_id` counts the rows of `part`.
        """
        given = _by_type("part", part, self.is_typed, _UNTYPED)
        if unknown := [name for name in given if name not in self._ends]:
            raise UnknownKeyError(f"the graph was given no edge type {unknown[0]!r}")

        def rows(name: EdgeType) -> Any:
            own = given.get(name, slice(0))
            if isinstance(own, EdgePart) and own.whole is self._ends[name]:
                return own.rows
            if isinstance(own, Dataset):
                raise ArgumentTypeError(
                    "with_edges() takes a part from this graph's split_edges(), or row numbers, "
                    "which as_rows=True gives"
                )
            return own

        def kept(by_type: Mapping[EdgeType, Dataset | None]) -> Any:
            present = {name: own for name, own in by_type.items() if own is not None}
            return self._whole({name: own.subset(rows(name)) for name, own in present.items()})

        nodes, keys = dict(self._nodes), {}
        for nth, name in enumerate(self._node_types):
            if (ids := self._native.keys(nth)) is not None:
                keys[name] = ids.fields()[0][0]
                if nodes.get(name) is None:
                    nodes[name] = from_arrays({keys[name]: self.ids(node_type=name or None)})
        options = self._options | {"num_nodes": self.num_nodes, "key": self._whole(keys)}
        options |= {"nodes": self._whole(nodes), "edge_features": kept(self._edge_features)}
        return Graph(kept(self._ends), **options)

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._options | {"nodes": self.nodes, "edge_features": self.edge_features}
        return partial(Graph, **options), (self.edges,)

    def __deepcopy__(self, memo: object = None) -> "Graph":
        return self

    def __repr__(self) -> str:
        return f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges})"


def node_numbers(given: Any, count: int) -> NDArray[np.uint64]:
    """Nodes, from their numbers or a mask. A negative one is a mistake, and does not count back."""
    nodes = _check.host_array(given)
    if nodes.ndim == 1 and nodes.dtype.kind in "iu":
        if nodes.itemsize == 1 and len(nodes) == count > 2 and nodes.max() <= 1:
            raise ArgumentTypeError("this looks like a mask; pass it as bool, or numbers as int64")
        outside = np.flatnonzero((nodes < 0) | (nodes >= count))
        if len(outside):
            raise RangeError(
                f"node {nodes[outside[0]]}, at place {outside[0]}, is out of range: there are "
                f"{count}, numbered from 0; graph.find() turns other ids into numbers"
            )
    if nodes.dtype.kind in "UST":
        raise ArgumentTypeError("nodes must be numbers; graph.find() turns ids into those")
    return _check.positions(nodes, count, "node", "the graph")
