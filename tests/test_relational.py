"""Times on nodes, tables of seeds, absent edges, splits of edges, and other libraries' graphs."""

import gzip
import pickle

import anndata as ad
import batchwell as bw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import torch
from graph_helpers import contents, pair_set, random_edges
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import from_scipy_sparse_matrix

COUNTS = {"a": 14, "b": 9, "c": 11}


def listed(edges):
    return np.stack([ids.ravel() for ids in edges[:].values()])


@pytest.mark.parametrize("seed", range(40))
def test_all_that_is_earlier_than_its_seed_is_sampled_and_nothing_else(seed):
    rng = np.random.default_rng(seed)
    types = [("a", "r", "b"), ("b", "s", "a"), ("a", "t", "a"), ("c", "u", "a"), ("b", "v", "c")]
    edges = {t: random_edges(COUNTS[t[0]], 25, seed + n, COUNTS[t[2]]) for n, t in enumerate(types)}
    is_absent = {t: rng.random(25) < 0.15 for t in types}
    of_nodes = {
        t: rng.integers(0, 12, n) for t, n in COUNTS.items() if rng.random() < 0.7 or t == "b"
    }
    of_edges = {t: rng.integers(0, 12, 25) for t in types if rng.random() < 0.4}
    direction, undirected, equal = ["in", "out", "both"][seed % 3], seed % 4 == 0, seed % 5 == 0
    given = {
        t: bw.from_arrays({"from": own[0], "to": np.ma.array(own[1], mask=is_absent[t])})
        for t, own in edges.items()
    }
    graph = bw.Graph(given, COUNTS, undirected=undirected)
    seeds, times = rng.integers(0, 14, 10), rng.integers(0, 14, 10)
    options = {"node_time": of_nodes, "time_attr": of_edges, "input_time": times}
    options |= {"direction": direction, "include_equal_times": equal}

    def reached(node, time):
        def is_early(table, kind, nth):
            return kind not in table or table[kind][nth] < time + equal

        ways = [(0, 2)] * (direction != "out") + [(2, 0)] * (direction != "in")
        found = {("a", node)}
        for _ in range(2):
            found |= {
                (t[far], own[far // 2, nth])
                for t, own in edges.items()
                for far, near in ([(0, 2), (2, 0)] if undirected else ways)
                for nth in np.flatnonzero(~is_absent[t])
                if (t[near], own[near // 2, nth]) in found
                and is_early(of_edges, t, nth)
                and is_early(of_nodes, t[far], own[far // 2, nth])
            }
        return found

    for fan_out in (-1, 2):
        (batch,) = bw.NeighborLoader(graph, [fan_out] * 2, ("a", seeds), **options)
        for nth, (node, time) in enumerate(zip(seeds, times, strict=True)):
            own = {(t, n) for t in COUNTS for n in batch[t].n_id[batch[t].batch == nth]}
            assert own == reached(node, time) if fan_out < 0 else own <= reached(node, time)
        for t in types:
            assert not is_absent[t][batch[t].e_id].any()
            if t in of_edges:
                limits = times[batch[t[0]].batch[batch[t].edge_index[0]]] + equal
                assert (of_edges[t][batch[t].e_id] < limits).all()


def test_a_task_table_is_the_seeds_of_a_database(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(6)
    tables = {
        "user": {"id": ["ann", "bo", "cy"], "age": [30, 40, 50]},
        "review": {
            "id": np.arange(6) + 70,
            "user": ["bo", None, "bo", "ann", "bo", None],
            "t": days,
        },
        "task": {"user": ["bo", "cy", "bo"], "t": days[[3, 5, 5]], "churn": [1, None, 0]},
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    users, reviews, task = (bw.open(tmp_path / f"{name}.parquet") for name in tables)
    edges = {("review", "by", "user"): reviews.select(["id", "user"])}
    nodes = {"user": users, "review": reviews.select(["id", "t"])}
    graph = bw.Graph(edges, nodes=nodes, key="id", undirected=True)
    options = {"node_time": {"review": "t"}, "input_key": "user", "input_time": "t"}
    loader = bw.NeighborLoader(graph, [64, 64], ("user", task), **options)
    (batch,) = pickle.loads(pickle.dumps(loader))
    found = sorted(zip(batch["review"].batch.tolist(), batch["review"]["id"].tolist(), strict=True))
    assert found == [(0, 70), (0, 72), (2, 70), (2, 72), (2, 74)]
    assert list(batch.seeds) == ["churn"] and batch.seeds["churn"][::2].tolist() == [1, 0]
    assert batch.seeds.missing("churn").tolist() == [False, True, False]
    assert batch.to_pyg().seeds["churn"][::2].tolist() == [1, 0]
    for batch in bw.NeighborLoader(graph, [1], ("user", task), 2, shuffle=True, **options):
        assert batch.seeds["churn"].tolist() == [[1, 0, 0][row] for row in batch.rows]

    (batch,) = bw.LinkNeighborLoader(graph, [1], next(iter(edges)), neg_sampling_ratio=0)
    assert batch.batch_size == 4
    for ids, message in [
        (["bo", "di"], 'row 1 .*no node has the id "di"'),
        (["bo", None], "missing"),
    ]:
        with pytest.raises(bw.Error, match=message):
            bw.NeighborLoader(graph, [1], ("user", bw.from_arrays({"u": ids})), input_key="u")


def test_absent_ids_are_no_nodes():
    ends = bw.from_arrays({"from": [7, None, 9], "to": [9, 8, 7]})
    graph = bw.Graph(ends, compact=True)
    assert graph.ids().tolist() == [7, 9, 8]
    floats = bw.Graph((np.array([0, np.nan, 1]), np.array([1.0, 0, 0])))
    assert sorted(next(iter(bw.NeighborLoader(floats, [-1]))).e_id) == [0, 2]


def test_a_seed_edge_stays_hidden_where_only_nodes_have_times():
    graph = bw.Graph(np.array([[0, 2], [1, 1]]))
    options = {"node_time": [1, 1, 1], "edge_label_time": [5, 5], "neg_sampling_ratio": 0}
    batches = bw.LinkNeighborLoader(graph, [-1], batch_size=1, **options)
    assert [batch.e_id.tolist() for batch in batches] == [[1], [0]]


def test_saved_adjacencies_tell_node_times_apart(tmp_path):
    graph = bw.Graph(np.array([[0, 1], [2, 2]]), cache_dir=tmp_path)
    for times, wanted in [([1, 9, 0], [2, 0]), ([9, 1, 0], [2, 1])] * 2:
        (batch,) = bw.NeighborLoader(graph, [-1], [2], node_time=times, input_time=[5])
        assert batch.n_id.tolist() == wanted


def test_a_split_of_cora_leaks_no_reverse(corpus):
    graph = bw.Graph.open(corpus / "graphs/planetoid/cora.h5")
    train, test = (
        listed(part) for part in pickle.loads(pickle.dumps(graph.split_edges([0.9, 0.1])))
    )
    assert not pair_set(train) & (pair_set(test) | pair_set(test[::-1]))
    assert pair_set(test) == pair_set(test[::-1])
    assert train.shape[1] + test.shape[1] == graph.num_edges
    assert abs(test.shape[1] - graph.num_edges / 10) <= 2
    assert pair_set(listed(graph.split_edges([0.9, 0.1], seed=1)[1])) != pair_set(test)


@pytest.mark.parametrize("naming", ["key", "compact", "text", "plain"])
def test_a_graph_of_one_part_keeps_its_nodes_and_features(naming):
    edges, ids = random_edges(40, 60), np.random.default_rng(0).permutation(40)
    named = ids[edges].astype(str if naming == "text" else int)
    options = {"key": {"nodes": {"id": ids}, "key": "id"}, "compact": {"compact": True}}
    features = {"row": np.arange(60)}
    graph = bw.Graph(named, edge_features=features, undirected=True, **options.get(naming, {}))
    known, held_out = graph.split_edges([0.5, 0.5])
    part = pickle.loads(pickle.dumps(graph.with_edges(known)))
    assert list(part.ids()) == list(graph.ids())
    (batch,) = bw.NeighborLoader(part, [-1])
    ends = np.array(list(graph.ids()))[batch.n_id[batch.edge_index]]
    assert np.array_equal(np.sort(ends, 0), np.sort(named[:, batch["row"]], 0))
    assert pair_set(ends) == pair_set(ends[::-1]) and len(set(batch["row"])) >= len(known) - 3
    assert sum(batch.batch_size for batch in bw.LinkNeighborLoader(part, [1], held_out)) == len(
        held_out
    )


def test_a_typed_split_keeps_reverse_types_together():
    rates, rated, follows = ("u", "rates", "f"), ("f", "rated", "u"), ("u", "follows", "u")
    edges = random_edges(20, 200, targets=30)
    graph = bw.Graph({rates: edges, rated: edges[::-1, ::-1], follows: random_edges(20, 50)})
    train, test = graph.split_edges([0.8, 0.2], edge_type=rates)
    assert (len(train[follows]), list(test)) == (50, [rates, rated])
    held_out = pair_set(listed(test[rates]))
    assert held_out == pair_set(listed(test[rated])[::-1])
    assert not held_out & pair_set(listed(train[rates]))
    rows = graph.split_edges([0.8, 0.2], as_rows=True)[1]
    assert pair_set(edges[:, rows[rates]]) == held_out and 8 <= len(rows[follows]) <= 12


def test_a_sparse_matrix_is_a_graph_in_memory_and_in_anndata(tmp_path):
    matrix = sp.random(30, 30, 0.1, "csr", rng=0)
    cells = ad.AnnData(np.ones((30, 2), "f4"), obsp={"near": matrix, "dense": matrix.toarray()})
    cells.write_h5ad(tmp_path / "cells.h5ad")
    index, weights = from_scipy_sparse_matrix(matrix)
    in_file = bw.Graph.open(tmp_path / "cells.h5ad", edges="obsp/near", nodes=["X"])
    dense = bw.Graph.open(tmp_path / "cells.h5ad", edges="obsp/dense")
    for graph in (bw.Graph(cells.obsp["near"]), pickle.loads(pickle.dumps(in_file)), dense):
        assert (graph.num_nodes, listed(graph.edges).tolist()) == (30, index.tolist())
        assert graph.edge_features[:]["weight"].tolist() == weights.tolist()
    typed = pickle.loads(pickle.dumps(bw.Graph({("u", "r", "f"): matrix[:4]})))
    assert typed.num_nodes == {"u": 4, "f": 30}
    with pytest.raises(bw.Error, match="square"):
        bw.Graph(matrix[:4])


def test_the_graphs_of_pyg_bring_their_attributes():
    index, x = torch.as_tensor(random_edges(9, 20)), torch.rand(10, 3)
    data = Data(x, index, torch.rand(20, 2), train_mask=torch.arange(10) % 3 == 0)
    (batch,) = bw.NeighborLoader(bw.Graph(data), [-1], "train_mask")
    assert batch.n_id[: batch.batch_size].tolist() == [0, 3, 6, 9]
    assert np.array_equal(batch["x"], x[batch.n_id])
    assert np.array_equal(batch["edge_attr"], data.edge_attr[batch.e_id])
    typed = HeteroData(paper={"x": x, "seen": data.train_mask}, author={"num_nodes": 12})
    typed["author", "writes", "paper"].edge_index = index
    ours = bw.NeighborLoader(bw.Graph(typed), [2], ("paper", "seen"))
    nodes = {"paper": {"x": x, "seen": data.train_mask}}
    by_parts = bw.Graph(typed.edge_index_dict, {"author": 12}, nodes)
    assert contents(ours) == contents(bw.NeighborLoader(by_parts, [2], ("paper", data.train_mask)))
    with pytest.raises(bw.Error, match="no mask"):
        bw.NeighborLoader(bw.Graph(data), [1], "x")


def write_ogb(folder, tables):
    """Writes each table as the Open Graph Benchmark's `DatasetSaver` does, through pandas."""
    for name, values in tables.items():
        (path := folder / f"{name}.csv.gz").parent.mkdir(parents=True, exist_ok=True)
        text = pd.DataFrame(values).to_csv(header=name.endswith("dict"), index=False)
        path.write_bytes(gzip.compress(text.encode()))


def test_the_folders_of_the_open_graph_benchmark(tmp_path):
    edges, x, y = random_edges(8, 20), np.random.default_rng(0).random((9, 4)), np.arange(9) % 3
    plain = {"edge": edges.T, "num-node-list": [9], "node-feat": x, "node-label": y, "node_year": y}
    splits = {"split/time/train": [1, 4], "split/time/valid": [0], "split/time/test": [8]}
    write_ogb(tmp_path / "one", {f"raw/{name}": own for name, own in plain.items()} | splits)
    graph = pickle.loads(pickle.dumps(bw.Graph.open(tmp_path / "one")))
    assert listed(graph.edges).tolist() == edges.tolist()
    assert graph.nodes.columns == ["x", "y", "node_year", "train_mask", "val_mask", "test_mask"]
    (batch,) = bw.NeighborLoader(graph, [-1], "train_mask")
    assert np.array_equal(batch["x"], x.astype("f4")[batch.n_id]) and batch["y"][:2].tolist() == [
        1,
        1,
    ]

    (tmp_path / "one/raw/node-label.csv.gz").write_bytes(gzip.compress(b"1\nnan\n" + b"0\n" * 7))
    assert np.isnan(bw.Graph.open(tmp_path / "one", nodes=["y"]).nodes[:2]["y"]).tolist() == [
        False,
        True,
    ]

    typed = {"num-node-dict": {"author": [8], "paper": [9]}, "node-feat/paper/node-feat": x}
    write_ogb(tmp_path / "two/raw", typed | {"relations/author___writes___paper/edge": edges.T})
    graph = bw.Graph.open(tmp_path / "two/raw")
    assert graph.num_nodes == {"author": 8, "paper": 9}
    assert listed(graph.edges["author", "writes", "paper"]).tolist() == edges.tolist()
    assert np.array_equal(graph.nodes["paper"][:]["x"], x.astype("f4"))
    write_ogb(tmp_path / "many", {"num-node-list": [3, 4]})
    with pytest.raises(bw.Error, match="holds 2 graphs"):
        bw.Graph.open(tmp_path / "many")
