"""A batch of small graphs, and its form for PyG."""

from typing import Any

from . import _check
from ._batch import Batch
from ._graph_batch import as_tensor


class SmallGraphsBatch(Batch):
    """The graphs of some rows as one graph, with `edge_index`, `batch` and `ptr` as in PyG."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(f"the batch has no {name}; it has {list(self)}")
        return self[name]

    @property
    def num_graphs(self) -> int:
        return len(self["ptr"]) - 1

    @property
    def num_nodes(self) -> int:
        return len(self["batch"])

    @property
    def num_edges(self) -> int:
        return int(self["edge_index"].shape[1])

    def to_pyg(self) -> Any:
        """PyG's `Batch` over the same memory, as `Batch.from_data_list` would make it."""
        pyg = _check.package("torch_geometric.data", "to_pyg()")
        torch = _check.package("torch", "to_pyg()")
        data, graphs = pyg.Batch(), self.num_graphs
        for name, value in dict.items(self):
            data[name] = as_tensor(value)
        if self._find_about() and self._known().is_filler is not False:
            data.valid = as_tensor(self.valid)
        # PyG takes a batch apart by where each column is cut, and by what was added to it.
        edges = torch.searchsorted(
            data.batch[data.edge_index[0]], torch.arange(graphs + 1).to(data.ptr)
        )
        cuts = {"nodes": data.ptr.cpu(), "edges": edges.cpu(), "graphs": torch.arange(graphs + 1)}
        by_length = {self.num_edges: "edges", self.num_nodes: "nodes", graphs: "graphs"}
        known = (self._find_about() and self._known().graph_parts) or {}
        parts = {
            name: known.get(name) or by_length.get(len(value) if getattr(value, "ndim", 1) else -1)
            for name, value in dict.items(self)
            if name not in ("batch", "ptr")
        } | {"edge_index": "edges"}
        data._num_graphs = graphs
        data._slice_dict = {name: cuts[part] for name, part in parts.items() if part}
        data._inc_dict = dict.fromkeys(data._slice_dict, torch.zeros(graphs, dtype=torch.int64))
        data._inc_dict["edge_index"] = cuts["nodes"][:-1]
        return data
