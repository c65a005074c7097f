"""Loaders that sample the neighbourhoods of nodes and of edges."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from inspect import signature
from typing import Any, Literal

from . import _check, _native, _options
from ._condition import Column
from ._dataset import Dataset
from ._graph import EdgeType, Graph, edge_type, ends, native, node_numbers
from ._graph_batch import BlockBatch, GraphBatch
from ._loader import Loader, Shuffle, refuse_options
from ._memory import from_arrays
from .errors import ArgumentError, ArgumentTypeError

FanOuts = Iterable[int] | Mapping[EdgeType, Iterable[int]]


def _column(
    option: str, given: Any, features: Dataset | None, whose: str = "edge_features"
) -> Dataset | None:
    """A column of `features`, by its name, or the values themselves."""
    if given is None or isinstance(given, Dataset):
        return given
    if not isinstance(given, str):
        return from_arrays({option: given})
    if features is None:
        raise ArgumentError(f"{option}={given!r} names a column of {whose}, and there is none")
    return features.select([given])


def _of_edges(graph: Graph, option: str, given: Any) -> list[_native.Dataset | None]:
    names = list(graph._edge_counts)
    if not isinstance(given, Mapping):
        if len(graph._ends) > 1 and not (given is None or isinstance(given, str)):
            raise ArgumentTypeError(f"{option} must be a column's name, or a dict by edge type")
        given = dict.fromkeys(names, given)
    elif graph.is_typed:
        given = {names[graph._place("edge", name)]: value for name, value in given.items()}
        for name in names[len(graph._ends) :]:
            forward = (name[2], name[1].removeprefix("rev_"), name[0])
            given.setdefault(forward, given.setdefault(name, given.get(forward)))
    else:
        raise ArgumentTypeError(f"{option} must be a column's name, or a value for each edge")

    def column(name: EdgeType) -> Dataset | None:
        whose = f"the edge_features of {name}" if graph.is_typed else "edge_features"
        return _column(option, given.get(name), graph._features_of(name), whose)

    return [native(column(name)) for name in names]


def _of_nodes(graph: Graph, given: Any) -> list[_native.Dataset | None]:
    """The times of each node type. A name is taken from each type that has such a column."""
    names = graph._node_types
    if isinstance(given, Mapping):
        given = {names[graph._place("node", name)]: value for name, value in given.items()}
    elif given is None or len(names) == 1:
        given = {names[0]: given}
    elif isinstance(given, str):
        having = [
            name for name, own in graph._nodes.items() if own is not None and given in own.schema
        ]
        if not having:
            raise ArgumentError(f"node_time={given!r} names a column of nodes, and no type has it")
        given = dict.fromkeys(having, given)
    else:
        raise ArgumentTypeError("node_time must be a column's name, or a dict by node type")
    return [
        native(_column("node_time", given.get(name), graph._nodes.get(name), "nodes"))
        for name in names
    ]


def _mask(name: str, nodes: Dataset | None) -> Any:
    """A column of the nodes as a mask."""
    if nodes is None:
        raise ArgumentError(f"input_nodes={name!r} names a column of nodes, and there is none")
    flags = nodes.select([name])[:][name]
    is_flat = getattr(flags, "ndim", 0) == 1 and nodes.schema[name].categories is None
    if not (is_flat and flags.dtype.kind in "biuf" and ((flags == 0) | (flags == 1)).all()):
        raise ArgumentError(f"{name!r} is no mask: it must be true or false for each node")
    return flags.astype(bool)


def _fan_outs(graph: Graph, given: Any) -> list[list[int]]:
    def hops(counts: Any) -> list[int]:
        if isinstance(counts, str) or not isinstance(counts, Iterable):
            raise ArgumentTypeError(f"num_neighbors must be a list like [15, 10], not {counts!r}")
        return [max(-1 << 62, min(_check.integer("num_neighbors", n), 1 << 62)) for n in counts]

    if not isinstance(given, Mapping):
        return [hops(given)]
    by_place = {graph._place("edge", name): hops(counts) for name, counts in given.items()}
    for nth, name in enumerate(graph._edge_counts):
        if nth not in by_place:
            raise ArgumentError(f"num_neighbors lacks the edge type {name}; zeros draw none")
    return [by_place[nth] for nth in sorted(by_place)]


def _typed(given: Any, is_type: Callable[[Any], bool]) -> tuple[Any, Any]:
    """The type and the seeds, from either or from a pair of both."""
    if is_type(given):
        return given, None
    is_pair = isinstance(given, tuple | list) and len(given) == 2 and is_type(given[0])
    return (given[0], given[1]) if is_pair else (None, given)


class _GraphLoader(Loader):
    def __init__(
        self,
        graph: Graph,
        num_neighbors: FanOuts,
        seeds: dict[str, Any],
        *,
        replace: bool = False,
        direction: Literal["in", "out", "both"] = "in",
        layout: Literal["subgraph", "blocks"] = "subgraph",
        disjoint: bool = False,
        weight_attr: Any = None,
        time_attr: Any = None,
        node_time: Any = None,
        temporal_strategy: Literal["uniform", "last"] = "uniform",
        include_equal_times: bool = False,
        **options: Any,
    ) -> None:
        self.graph, self._seeds = graph, seeds
        strategy = _options.choice("temporal_strategy", temporal_strategy, "uniform", "last")
        self._how: dict[str, Any] = {
            "fan_outs": _fan_outs(graph, num_neighbors),
            "replace": _check.flag("replace", replace),
            "latest": strategy == "last",
            "direction": _options.choice("direction", direction, "in", "out", "both"),
            "blocks": _options.choice("layout", layout, "subgraph", "blocks") == "blocks",
            "disjoint": _check.flag("disjoint", disjoint),
            "times": _of_edges(graph, "time_attr", time_attr),
            "node_times": _of_nodes(graph, node_time),
            "includes_equal_times": _check.flag("include_equal_times", include_equal_times),
            "weights": _of_edges(graph, "weight_attr", weight_attr),
        }
        by_type = dict(zip(graph._edge_counts, self._how["fan_outs"], strict=False))
        is_by_type = isinstance(num_neighbors, Mapping)
        self._arguments["num_neighbors"] = by_type if is_by_type else self._how["fan_outs"][0]
        refuse_options(options.keys() - signature(Loader).parameters.keys(), type(self).__name__)
        if options.get("collate_fn") is not None:
            raise ArgumentError("a sampled graph has no rows to collate; use transform=")
        if replace and strategy == "last":
            raise ArgumentError('temporal_strategy="last" draws nothing, so leave replace out')
        weights = options.get("weights")
        first = weights[0] if isinstance(weights, list | tuple) and weights else weights
        if options.get("max_tokens") is not None or isinstance(first, str | Column):
            raise ArgumentError("seeds come by batch_size, and weights must be one for each seed")
        self._batch_type = BlockBatch if layout == "blocks" else GraphBatch
        super().__init__(graph, **options)  # type: ignore[arg-type]
        _check.warn(self._native.take_warnings())

    def _start(self, options: dict[str, Any]) -> _native.Loader:
        return self.graph._native.loader(self._seeds, self._how, options, self._batch_type)

    def _remember(self, arguments: dict[str, Any]) -> Graph:
        """Keeps the arguments for a pickle."""
        self._arguments = arguments | arguments["options"]
        for name in ("self", "options", "__class__"):
            del self._arguments[name]
        if not isinstance(graph := arguments["graph"], Graph):
            raise ArgumentTypeError(f"a graph loader takes a bw.Graph, not {graph!r:.60}")
        return graph

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._arguments | self._ranks_for_a_child()
        return partial(type(self), **arguments), (), self.__getstate__()

    def __repr__(self) -> str:
        seeds, hops = self._native.rows(), self._arguments["num_neighbors"]
        return f"{type(self).__name__}({self.graph}, {hops}, {seeds} seeds by {self.batch_size})"


class NeighborLoader(_GraphLoader):
    """Serves the sampled neighbourhoods of nodes.

    Args:
        graph: The graph.
        num_neighbors: The edges to draw for each node at each hop, from the seeds outward; -1 takes
            all. In a typed graph it may be a dict by edge type.
        input_nodes: The seeds, as numbers, a mask, the name of a mask column, or a dataset with a
            row for each seed; all by default. In a typed graph, a node type or a pair of one and
            its seeds.
        input_key: For a dataset of seeds, its column of the nodes' ids. Its other columns come in
            `batch.seeds`.
        input_time: With `time_attr` or `node_time`: a time for each seed, or a column of the
            dataset of seeds, or else of the nodes.
        options: Those of `Loader`, and these:
        replace: Draws with replacement.
        direction: Follows the edges that come "in" to a node, go "out", or "both".
        layout: "subgraph" as in PyG, or "blocks" as in DGL.
        disjoint: Gives each seed a neighbourhood of its own, as `time_attr` always does.
        weight_attr: Draws edges by weight: a column of the edges' features, or a weight for each.
        time_attr: The edges' times, given likewise. Only those before a seed's time are drawn.
        node_time: The nodes' times: a column of the nodes, or a time for each, or a dict of those
            by type. Only nodes before a seed's time are reached.
        temporal_strategy: "uniform", or "last" for the latest edges.
        include_equal_times: Also draws edges at the seed's very time, as PyG does.
    """

    def __init__(
        self,
        graph: Graph,
        num_neighbors: FanOuts,
        input_nodes: Any = None,
        batch_size: int | None = None,
        shuffle: Shuffle = False,
        *,
        input_time: Any = None,
        input_key: str | None = None,
        **options: Any,
    ) -> None:
        self._remember(dict(locals()))
        name, given = _typed(input_nodes, lambda name: isinstance(name, str) and graph.is_typed)
        nth, nodes, is_mask = graph._place("node", name), None, False
        features, columns = graph._nodes.get(graph._node_types[nth]), None
        if input_key is not None and (hasattr(given, "keys") or hasattr(given, "column_names")):
            given = from_arrays(given)
        if isinstance(given, Dataset) != (input_key is not None):
            raise ArgumentError(
                'a dataset of seeds and input_key go together, as in input_key="id"'
            )
        if input_key is not None:
            nodes = graph._native.find_column(nth, given.select([input_key])._native)
            used = [name for name in (input_key, input_time) if isinstance(name, str)]
            others = [name for name in given.columns if name not in used]
            columns = given.select(others) if others else None
            if isinstance(input_time, str) and input_time in given.schema:
                input_time = given.select([input_time])
        elif given is not None:
            given = _mask(given, features) if isinstance(given, str) else _check.host_array(given)
            nodes = node_numbers(given, graph._native.node_counts()[nth])
            is_mask = given.dtype == bool
        times = _column("input_time", input_time, features, "nodes")
        if times is not None and nodes is not None:
            is_by_node = isinstance(input_time, str) or (is_mask and len(times) == len(given))
            times = times.subset(nodes) if is_by_node else times
        seeds: dict[str, Any] = {"node_type": nth, "nodes": nodes, "is_mask": is_mask}
        seeds |= {"times": native(times), "columns": native(columns)}
        options |= {"batch_size": batch_size, "shuffle": shuffle}
        super().__init__(graph, num_neighbors, seeds, **options)


class LinkNeighborLoader(_GraphLoader):
    """Serves the sampled neighbourhoods of edges, and of negatives that are no edges.

    Args:
        graph, num_neighbors, options: As for `NeighborLoader`.
        edge_label_index: The seeds, as a [2, E] array of node numbers or a dataset of ids; the
            graph's own edges by default. In a typed graph, an edge type, or a pair of one and its
            seeds.
        edge_label: A label for each seed, or a column of the edges' features; 1 by default.
        edge_label_time: With `time_attr`, a time for each seed; for the graph's own edges, theirs.
        neg_sampling_ratio: Negatives for each seed, labelled 0. It is 1, or 0 with `edge_label`.
        corrupt: "both" draws both ends of a negative; "target" keeps its seed's source.
        exclude_targets: Leaves a batch's seed edges, and their reverses, out of every hop.
        reverse_types: The edge types of those reverses; by default rev_NAME, else all that lead
            back.
    """

    def __init__(
        self,
        graph: Graph,
        num_neighbors: FanOuts,
        edge_label_index: Any = None,
        batch_size: int | None = None,
        shuffle: Shuffle = False,
        *,
        edge_label: Any = None,
        edge_label_time: Any = None,
        neg_sampling_ratio: float | None = None,
        corrupt: Literal["both", "target"] = "both",
        exclude_targets: bool = True,
        reverse_types: Iterable[EdgeType] | None = None,
        **options: Any,
    ) -> None:
        self._remember(dict(locals()))
        name, pairs = _typed(edge_label_index, lambda name: graph.is_typed and _is_edge_type(name))
        nth = graph._place("edge", name and edge_type(name))
        features = graph._features_of(list(graph._edge_counts)[nth])
        if pairs is not None and str in (type(edge_label), type(edge_label_time)):
            raise ArgumentError("with edge_label_index, give labels and times as arrays")
        ratio = float(edge_label is None) if neg_sampling_ratio is None else neg_sampling_ratio
        if not isinstance(ratio, numbers.Real):
            raise ArgumentTypeError(f"neg_sampling_ratio must be a number, not {ratio!r:.60}")
        labels = _column("edge_label", edge_label, features)
        if labels is not None and ratio and len(labels):
            found = labels.stats(labels.columns[0])
            if found.min == 0 and found.max > 1:
                _check.warn(["edge_label has a class 0, and negatives are labelled 0 too; add 1"])
        reverses = reverse_types and [graph._place("edge", edge_type(t)) for t in reverse_types]
        seeds = {
            "edge_type": nth,
            "pairs": None if pairs is None else ends("edge_label_index", pairs)._native,
            "pairs_are_ids": isinstance(pairs, Dataset),
            "labels": native(labels),
            "times": native(_column("edge_label_time", edge_label_time, features)),
            "negative_ratio": ratio,
            "keeps_sources": _options.choice("corrupt", corrupt, "both", "target") == "target",
            "keeps_targets": not _check.flag("exclude_targets", exclude_targets),
            "reverse_types": reverses,
        }
        options |= {"batch_size": batch_size, "shuffle": shuffle}
        super().__init__(graph, num_neighbors, seeds, **options)


def _is_edge_type(name: Any) -> bool:
    return isinstance(name, tuple | list) and [type(part) for part in name] == [str] * 3
