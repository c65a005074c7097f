"""Sampled subgraphs, and their forms for PyG and DGL."""

from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

from . import _check, _frameworks
from ._batch import Batch, _rebuild
from ._sparse import Sparse
from .errors import ArgumentError, UnknownKeyError

_STRUCTURE = ("n_id", "edge_index", "e_id", "input_id", "batch", "seed_time")
_OF_SEEDS = "@seeds/"
_OF_LINKS = ("edge_label_index", "edge_label", "edge_label_time")


def as_tensor(value: Any) -> Any:
    if isinstance(value, Sparse):
        return value.to_torch()
    if hasattr(value, "__dlpack__") and not hasattr(value, "detach"):
        value = _check.host_array(value)
    return _frameworks.to_torch(value)


class GraphBatch(Batch):
    """A sampled subgraph: the features of its nodes and edges, and its structure, named as in PyG.

    In a typed graph, `batch["paper"]` or `batch["author", "writes", "paper"]` is one type's part.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            counts = self._counts()
            if name in self or name in counts:
                return self[name] if name in self else list(counts[name])
            if name in _STRUCTURE + _OF_LINKS:
                raise AttributeError(f"the batch has no {name}; it has {list(self)}")
        raise AttributeError(name)

    def _counts(self) -> Any:
        return (self._known().counts or {}) if self._find_about() else {}

    @property
    def batch_size(self) -> int:
        """The number of seeds."""
        return len(self._known().rows)

    @property
    def seeds(self) -> Batch:
        """The other columns of the table of seeds, with a row for each seed."""

        def own(named: Any) -> dict[str, Any]:
            kept = (name for name in named or () if name.startswith(_OF_SEEDS))
            return {name.removeprefix(_OF_SEEDS): named[name] for name in kept}

        if self._find_about() is None:
            return Batch(own(self))
        about = self._known()
        masks, shapes = own(about.masks), own(about.mask_shapes)
        return _rebuild(own(self), about._replace(masks=masks, mask_shapes=shapes, counts=None))

    @property
    def num_nodes(self) -> int:
        return sum(len(ids) for name, ids in dict.items(self) if _last(name) == "n_id")

    @property
    def num_edges(self) -> int:
        return sum(len(ids) for name, ids in dict.items(self) if _last(name) == "e_id")

    def _types(self, counted: str) -> list[tuple[str, ...]]:
        return [tuple(name.split("/")[:-1]) for name in self._counts() if _last(name) == counted]

    @property
    def node_types(self) -> list[str]:
        """Empty for an untyped graph."""
        return [name for names in self._types("num_sampled_nodes") for name in names]

    @property
    def edge_types(self) -> list[Any]:
        """Empty for an untyped graph."""
        return [names for names in self._types("num_sampled_edges") if names]

    def __missing__(self, name: Any) -> Any:
        if name not in self.node_types + self.edge_types:
            types = f", and the types {self.node_types + self.edge_types}" * bool(self.edge_types)
            raise UnknownKeyError(f"the batch has no {name!r}; it has {list(self)}{types}")
        prefix = f"{name}/" if isinstance(name, str) else "/".join(name) + "/"
        longer = tuple("/".join(other) + "/" for other in self.edge_types if other != name)

        def own(named: Any) -> dict[str, Any]:
            kept = (key for key in named if key.startswith(prefix) and not key.startswith(longer))
            return {key.removeprefix(prefix): named[key] for key in kept}

        about = self._known()
        parts = {
            part: own(getattr(about, part) or {}) for part in ("masks", "mask_shapes", "counts")
        }
        return _rebuild(own(self), about._replace(**parts), GraphBatch)  # type: ignore[arg-type]

    def _features(self, ids: str) -> dict[str, Any]:
        """The ids of the nodes or of the edges as DGL names them, and their dense features."""
        names = list(self)
        # Features come before the ids that they belong to, and after any other structure.
        before = reversed(names[: names.index(ids)])
        own = takewhile(lambda name: name not in _STRUCTURE, before)
        tensors = {
            name: as_tensor(self[name]) for name in own if not isinstance(self[name], Sparse)
        }
        dense = {name: value for name, value in tensors.items() if hasattr(value, "detach")}
        return dense | {"_ID": as_tensor(self[ids])}

    def _fill(self, store: Any) -> None:
        for name, value in dict.items(self):
            if not name.startswith(_OF_SEEDS):
                store[name] = as_tensor(value)
        for name, by_hop in self._counts().items():
            store[name] = list(by_hop)
        if "n_id" in self:
            store.num_nodes = len(self["n_id"])
        if "input_id" in self and "n_id" in self and "edge_label" not in self:
            store.batch_size = self.batch_size
        if "input_id" in self:
            store.valid = as_tensor(self.valid)

    def to_pyg(self) -> Any:
        """PyG's `Data` over the same memory, or its `HeteroData`."""
        pyg = _check.package("torch_geometric.data", "to_pyg()")
        data = pyg.HeteroData() if self.edge_types else pyg.Data()
        for name in self.node_types + self.edge_types:
            self[name]._fill(data[name])
        if not self.edge_types:
            self._fill(data)
        if seeds := self.seeds:
            data.seeds = {name: as_tensor(value) for name, value in dict.items(seeds)}
        return data

    def to_dgl(self) -> list[Any]:
        raise ArgumentError('to_dgl() gives blocks, so make the loader with layout="blocks"')


def _last(name: str) -> str:
    return name.rpartition("/")[2]


class Block(NamedTuple):
    """One layer's edges. Its sources are `n_id[:num_src]`, and its targets `n_id[:num_dst]`.

    In a typed graph each field is a dict by type.
    """

    edge_index: Any
    e_id: Any
    num_src: Any
    num_dst: Any
    #: Which edges of the batch these are, and so which rows of the edges' features.
    edges: Any


class BlockBatch(GraphBatch):
    """Sampled layers. Features are those of the first block's sources, seeds first."""

    __slots__ = ()

    @property
    def blocks(self) -> list[Block]:
        """A bipartite block for each layer, from the input's to the one next to the seeds."""
        nodes = {name: self[name] for name in self.node_types} or {"": self}
        edges = {name: self[name] for name in self.edge_types} or {(): self}
        sizes = {name: list(accumulate(part.num_sampled_nodes)) for name, part in nodes.items()}
        spans = {
            name: [slice(*ends) for ends in pairwise(accumulate(part.num_sampled_edges, initial=0))]
            for name, part in edges.items()
        }

        def block(hop: int) -> Block:
            fields: list[dict[Any, Any]] = [
                {name: part["edge_index"][:, spans[name][hop]] for name, part in edges.items()},
                {name: part["e_id"][spans[name][hop]] for name, part in edges.items()},
                {name: upto[hop + 1] for name, upto in sizes.items()},
                {name: upto[hop] for name, upto in sizes.items()},
                {name: by_hop[hop] for name, by_hop in spans.items()},
            ]
            return Block(*(f if self.edge_types else next(iter(f.values())) for f in fields))

        return [block(hop) for hop in reversed(range(len(next(iter(spans.values())))))]

    def to_pyg(self) -> Any:
        raise ArgumentError('to_pyg() gives a subgraph, so make the loader with layout="subgraph"')

    def to_dgl(self) -> list[Any]:
        """DGL's blocks, with `dgl.NID`, `dgl.EID` and the features that are dense arrays."""
        dgl, made = _check.package("dgl", "to_dgl()"), []
        nodes = {name: self[name] for name in self.node_types} or {"_N": self}
        edges = {name: self[name] for name in self.edge_types} or {("_N", "_E", "_N"): self}
        of_nodes = {name: part._features("n_id") for name, part in nodes.items()}
        of_edges = {name: part._features("e_id") for name, part in edges.items()}
        for block in self.blocks:
            index, _, sources, targets, spans = (
                field if self.edge_types else dict.fromkeys([*nodes, *edges], field)
                for field in block
            )
            graph = dgl.create_block(
                {name: tuple(as_tensor(end) for end in index[name]) for name in edges},
                num_src_nodes={name: sources[name] for name in nodes},
                num_dst_nodes={name: targets[name] for name in nodes},
            )
            for name, features in of_nodes.items():
                for column, values in features.items():
                    graph.srcnodes[name].data[column] = values[: sources[name]]
                    graph.dstnodes[name].data[column] = values[: targets[name]]
            for name, features in of_edges.items():
                for column, values in features.items():
                    graph.edges[name].data[column] = values[spans[name]]
            made.append(graph)
        return made
