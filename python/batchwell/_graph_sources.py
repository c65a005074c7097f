"""The parts of a graph, from the objects and the folders of other libraries."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _check, _open
from ._dataset import Dataset
from ._memory import from_arrays
from .errors import ArgumentError, ArgumentTypeError


class Parts(NamedTuple):
    """The first arguments of `Graph`. In a typed graph each is a dict by type."""

    edges: Any
    num_nodes: Any = None
    nodes: Any = None
    edge_features: Any = None


def of_matrix(matrix: Any) -> Parts:
    """An edge from the row to the column of each stored value, which is its weight."""
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ArgumentError(
            f"the matrix of a graph must be square, not {matrix.shape}; between two types of node, "
            'pass {("user", "rates", "film"): matrix}'
        )
    entries = matrix.tocoo()
    return Parts((entries.row, entries.col), matrix.shape[0], None, {"weight": entries.data})


def of_column(column: Dataset) -> Parts:
    """Like `of_matrix`, for a matrix in a file. A dense one has an edge wherever it is not 0."""
    (matrix,) = column[:].values()
    if isinstance(matrix, np.ndarray):
        return Parts(matrix.nonzero(), len(column), None, {"weight": matrix[matrix.nonzero()]})
    sources = np.repeat(np.arange(len(column)), np.diff(matrix.indptr))
    return Parts((sources, matrix.indices), len(column), None, {"weight": matrix.data})


def _attributes(store: Any, names: list[str], rows: int) -> dict[str, Any] | None:
    """Arrays such as `edge_index` run along their last axis, and are no features."""
    is_pairs = {
        name: name.endswith("_index") and np.shape(store[name])[:-1] == (2,) for name in names
    }
    kept = (name for name in names if not is_pairs[name] and len(store[name]) == rows)
    return {name: store[name] for name in kept} or None


def _pyg_edges(store: Any) -> tuple[Any, dict[str, Any] | None]:
    if "edge_index" not in store:
        raise ArgumentTypeError(
            "the PyG graph has no edge_index; make it before any ToSparseTensor"
        )
    return store.edge_index, _attributes(store, store.edge_attrs(), store.num_edges)


def of_pyg(data: Any) -> Parts:
    """The edges of a `Data` or a `HeteroData`, with its attributes as features."""
    if not hasattr(type(data), "edge_types"):
        edges, features = _pyg_edges(data)
        nodes = _attributes(data, data.node_attrs(), data.num_nodes)
        return Parts(edges, data.num_nodes, nodes, features)
    counts = {name: own.num_nodes for name, own in data.node_items()}
    of_nodes = {
        name: _attributes(own, own.node_attrs(), counts[name]) for name, own in data.node_items()
    }
    of_edges = {name: _pyg_edges(own) for name, own in data.edge_items()}
    return Parts(
        {name: edges for name, (edges, _) in of_edges.items()},
        {name: count for name, count in counts.items() if count is not None},
        {name: own for name, own in of_nodes.items() if own},
        {name: own for name, (_, own) in of_edges.items() if own},
    )


def of_object(given: Any) -> Parts:
    if hasattr(given, "tocoo"):
        return of_matrix(given)
    if hasattr(type(given), "edge_stores"):
        return of_pyg(given)
    return Parts(given)


def ogb_folder(source: Any) -> Path | None:
    """The folder `raw` of an Open Graph Benchmark dataset, if `source` is that or holds it."""
    if not (isinstance(source, str) or hasattr(source, "__fspath__")):
        return None
    marks = ("num-node-list.csv.gz", "num-node-dict.csv.gz")
    folders = (Path(source), Path(source) / "raw")
    return next((raw for raw in folders if any((raw / mark).is_file() for mark in marks)), None)


class _OgbFiles:
    def __init__(self, raw: Path, options: dict[str, Any]) -> None:
        self.raw, self._options = raw, options
        self._splits = list(raw.absolute().parent.glob("split/*/"))

    def table(self, path: Path, header: bool = False) -> Dataset:
        return _open.open(path, header=header, **self._options)

    def edges(self, folder: Path) -> Dataset:
        table = self.table(folder / "edge.csv.gz")
        return table.select(dict(zip(("source", "target"), table.columns, strict=False)))

    def features(
        self, files: dict[str, Path], masks: dict[str, Any] | None = None
    ) -> Dataset | None:
        columns = {}
        for name, path in files.items():
            if path.is_file():
                table = self.table(path)
                if name == "y" and table.stats(first := table.columns[0]).count < len(table):
                    # A node with no label has NaN, as in OGB, and not the class 0.
                    table = _open.open(
                        path, header=False, types={first: "float32"}, **self._options
                    )
                is_matrix = len(table.columns) > 1 or name in ("x", "edge_attr")
                columns[name] = table.stack(name, table.columns) if is_matrix else table
        columns |= {name: from_arrays({name: mask}) for name, mask in (masks or {}).items()}
        return _open.open(columns) if columns else None

    def masks(self, count: int, node_type: str = "") -> dict[str, Any]:
        """The masks of the dataset's split of nodes, if it has exactly one."""
        masks = {}
        for split in self._splits if len(self._splits) == 1 else []:
            for part, name in (
                ("train", "train_mask"),
                ("valid", "val_mask"),
                ("test", "test_mask"),
            ):
                if (path := split / node_type / f"{part}.csv.gz").is_file():
                    (nodes,) = self.table(path)[:].values()
                    masks[name] = np.zeros(count, bool)
                    masks[name][_check.positions(nodes, count, "node", f"the graph of {path}")] = (
                        True
                    )
        return masks

    def nodes(self, count: int, node_type: str = "") -> Dataset | None:
        def file(kind: str, name: str) -> Path:
            return (self.raw / kind / node_type if node_type else self.raw) / f"{name}.csv.gz"

        files = {"x": file("node-feat", "node-feat"), "y": file("node-label", "node-label")}
        files |= _others(files["x"].parent, "node_")
        return self.features(files, self.masks(count, node_type))

    def edge_features(self, folder: Path) -> Dataset | None:
        return self.features({"edge_attr": folder / "edge-feat.csv.gz"} | _others(folder, "edge_"))


def _others(folder: Path, prefix: str) -> dict[str, Path]:
    return {
        path.name.removesuffix(".csv.gz"): path for path in sorted(folder.glob(f"{prefix}*.csv.gz"))
    }


def of_ogb(raw: Path, options: dict[str, Any]) -> Parts:
    """The one graph in the CSV files of an OGB dataset. They are read in place."""
    files = _OgbFiles(raw, options)
    is_typed = (raw / "num-node-dict.csv.gz").is_file()
    counts = files.table(raw / f"num-node-{'dict' if is_typed else 'list'}.csv.gz", header=is_typed)
    if len(counts) != 1:
        raise ArgumentError(
            f"{raw} holds {len(counts)} graphs, and a Graph is one; write a row for each graph, "
            "to Parquet for example, and use bw.open(...).graphs()"
        )
    by_type = {name: int(count) for name, count in counts[0].items()}
    if not is_typed:
        (count,) = by_type.values()
        return Parts(files.edges(raw), count, files.nodes(count), files.edge_features(raw))
    folders = {tuple(own.name.split("___")): own for own in sorted(raw.glob("relations/*___*___*"))}
    nodes = {name: files.nodes(count, name) for name, count in by_type.items()}
    features = {name: files.edge_features(folder) for name, folder in folders.items()}
    return Parts(
        {name: files.edges(folder) for name, folder in folders.items()},
        by_type,
        {name: own for name, own in nodes.items() if own is not None},
        {name: own for name, own in features.items() if own is not None},
    )
