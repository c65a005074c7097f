"""Sampling around nodes."""

import json
import pickle
from collections import Counter
from itertools import combinations, islice

import batchwell as bw
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from graph_helpers import contents, random_edges, real_edges
from helpers import features, run_python, write_h5
from hypothesis import given
from hypothesis import strategies as st
from lightning_utilities import apply_to_collection
from scipy.stats import chisquare
from torch_geometric.nn import GraphSAGE, SAGEConv, to_hetero
from torch_geometric.utils import k_hop_subgraph

EDGES = random_edges(200, 900)
GRAPH = bw.Graph(EDGES, nodes={"x": features(range(200))}, edge_features={"w": np.arange(900.0)})


@given(
    st.integers(0, 99),
    st.lists(st.integers(0, 24), min_size=1, max_size=6),
    st.lists(st.integers(-1, 4), max_size=3),
    st.sampled_from(["in", "out"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([1 << 10, 1 << 30]),
)
def test_each_node_gets_its_fan_out_of_real_edges(
    seed, seeds, hops, way, replace, disjoint, memory
):
    edges, own = random_edges(22, seed * 2, seed), int(way == "in")
    options = {"direction": way, "replace": replace, "disjoint": disjoint, "memory_bytes": memory}
    (batch,) = bw.NeighborLoader(bw.Graph(edges, 25), hops, seeds, seed=seed, **options)
    real_edges(batch, edges)
    assert (batch.n_id[: batch.batch_size].tolist(), batch.input_id.tolist()) == (
        seeds,
        batch.rows.tolist(),
    )
    groups = batch.batch if disjoint else np.zeros_like(batch.n_id)
    keys = list(zip(groups.tolist(), batch.n_id.tolist(), strict=True))
    assert len(set(keys)) == len(set(keys[: len(seeds)])) + len(keys) - len(seeds)
    assert np.array_equal(*groups[batch.edge_index])
    nodes, links = (np.cumsum([0, *n]) for n in (batch.num_sampled_nodes, batch.num_sampled_edges))
    for hop, count in enumerate(hops):
        index, ids = (a[..., links[hop] : links[hop + 1]] for a in (batch.edge_index, batch.e_id))
        assert set(index[own]) <= set(range(nodes[hop], nodes[hop + 1]))
        assert set(range(nodes[hop + 1], nodes[hop + 2])) <= set(index[1 - own])
        for local in range(nodes[hop], nodes[hop + 1]):
            degree, drawn = (edges[own] == batch.n_id[local]).sum(), ids[index[own] == local]
            repeats = replace and count >= 0
            assert len(drawn) == (
                degree if count < 0 else count if repeats and degree else min(count, degree)
            )
            assert repeats or len(set(drawn)) == len(drawn)


@pytest.mark.parametrize("direction", ["in", "out", "both"])
@pytest.mark.parametrize("hops", [1, 2, 3])
def test_all_neighbours_are_pygs_k_hop_subgraph(direction, hops):
    flow = "target_to_source" if direction == "out" else "source_to_target"
    index = torch.tensor(np.c_[EDGES, EDGES[::-1]] if direction == "both" else EDGES)
    for batch in bw.NeighborLoader(GRAPH, [-1] * hops, range(40), 4, True, direction=direction):
        real_edges(batch, EDGES)
        nodes, _, _, used = k_hop_subgraph(
            batch.n_id[:4].tolist(), hops, index, flow=flow, directed=True
        )
        assert sorted(batch.n_id) == nodes.tolist()
        assert sorted(batch.e_id) == sorted(set((used.nonzero()[:, 0] % 900).tolist()))
        assert np.array_equal(batch["x"], features(batch.n_id))
        assert np.array_equal(batch["w"], batch.e_id)
        assert batch.missing("w").shape == batch.e_id.shape


def draws(degree, count, **options):
    star = bw.Graph([range(1, degree + 1), [0] * degree])
    (batch,) = bw.NeighborLoader(star, [count], [0] * 12_000, 12_000, **options)
    return batch.e_id.reshape(12_000, -1)


def assert_drawn_by(found, chances):
    found = Counter(found)
    assert set(found) == set(chances)
    expected = np.array(list(chances.values())) * found.total() / sum(chances.values())
    assert chisquare([found[key] for key in chances], expected).pvalue > 0.001


def test_all_pairs_of_four_edges_are_equally_likely():
    pairs = dict.fromkeys(combinations(range(4), 2), 1)
    assert_drawn_by(map(tuple, np.sort(draws(4, 2))), pairs)
    star = bw.Graph([[1, 2, 3, 4], [0] * 4])
    by_step = bw.NeighborLoader(star, [2], [0] * 1500, 1)
    assert_drawn_by((tuple(sorted(b.e_id)) for _ in range(2) for b in by_step), pairs)
    assert_drawn_by(map(tuple, draws(3, 2, replace=True)), dict.fromkeys(np.ndindex(3, 3), 1))
    for degree in (64, 65, 300):
        assert_drawn_by(draws(degree, 40).ravel(), dict.fromkeys(range(degree), 1))


@pytest.mark.parametrize("weights", [[1, 2, 0, 3, 4], [1e308, 1e308, 0, 5e307, 1e308]])
def test_weighted_draws_match_their_weights(weights):
    share = {edge: w / max(weights) for edge, w in enumerate(weights) if w}
    assert_drawn_by(draws(5, 3, weight_attr=weights, replace=True).ravel(), share)
    total = sum(share.values())
    ordered = {
        (a, b): share[a] * share[b] / (total - share[a]) for a in share for b in share if a != b
    }
    assert_drawn_by(map(tuple, draws(5, 2, weight_attr=weights)), ordered)
    assert draws(5, 9, weight_attr=weights)[0].tolist() == [0, 1, 3, 4]


def test_small_weights_are_drawn_fairly_beside_a_huge_one():
    assert_drawn_by(draws(3, 2, weight_attr=[1e30, 1, 3])[:, 1], {1: 1, 2: 3})
    with pytest.raises(ValueError, match=r"edge 1 .*the weight is -1"):
        draws(2, 1, weight_attr=[1, -1])


def test_batches_are_the_same_across_processes_threads_budgets_and_a_resume(tmp_path):
    path = write_h5(tmp_path / "g.h5", edge_index=EDGES, x=features(range(200)))
    graph = bw.Graph.open(path, nodes=["x"])
    for kind in (bw.NeighborLoader, bw.LinkNeighborLoader):

        def make(kind=kind, **options):
            return kind(graph, [3, 2], batch_size=32, shuffle="exact", seed=5, **options)

        loader = make(threads=1)
        first, second = contents(loader), contents(loader)
        assert first != second
        assert contents(make(threads=4, memory_bytes=4096)) == first
        loader = make()
        assert contents(islice(loader, 3)) == first[:3]
        resumed = make()
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert contents(resumed) + contents(resumed) == first[3:] + second
        (tmp_path / "loader").write_bytes(pickle.dumps(loader))
        code = """
            import json, pickle
            print(json.dumps([b.e_id.tolist() for b in pickle.load(open(sys.argv[1], "rb"))]))
        """
        assert json.loads(run_python(code, tmp_path / "loader")) == [b["e_id"] for b in first[3:]]
    with pytest.raises(bw.StaleError):
        bw.NeighborLoader(bw.Graph(EDGES[::-1]), [2]).load_state_dict(
            bw.NeighborLoader(bw.Graph(EDGES), [2]).state_dict()
        )


def test_ranks_share_the_seeds_also_after_their_number_changes():
    mask, served = np.arange(200) % 3 == 0, []

    def run(ranks, state, steps):
        for rank in range(ranks):
            loader = bw.NeighborLoader(GRAPH, [2], mask, 11, True, rank=rank, world_size=ranks)
            state and loader.load_state_dict(state)
            for batch in islice(loader, steps):
                assert np.array_equal(batch.input_id, batch.n_id[: batch.batch_size])
                served.extend(batch.input_id[batch.valid])
        return loader.state_dict()

    run(4, run(2, None, 1), None)
    assert sorted(served) == np.flatnonzero(mask).tolist()


def test_features_that_do_not_fit_have_their_hot_rows_held(tmp_path):
    rng, count = np.random.default_rng(0), 20_000
    edges = np.stack(
        [
            rng.permutation(count)[(rng.random(200_000) ** 6 * count).astype(int)],
            rng.integers(0, count, 200_000),
        ]
    )
    path = write_h5(
        tmp_path / "g.h5", edge_index=edges, x=features(range(count), 1024), y=np.arange(count)
    )
    loader = bw.NeighborLoader(
        bw.Graph.open(path, nodes=["x", "y"]), [10], batch_size=64, memory_bytes=32 << 20
    )
    list(map(len, loader))
    before = loader.stats()
    for batch in loader:
        assert np.array_equal(batch["x"][:, :9], features(batch.n_id, 9))
        assert np.array_equal(batch["y"], batch.n_id)
    read, served = (loader.stats()[name] - before[name] for name in ("bytes_read", "bytes_served"))
    # A fifth of the rows fit, so holding any would leave 80% to read.
    assert 0.1 < read / served < 0.45


def test_features_may_be_of_any_kind(tmp_path):
    matrix, names = sp.random(200, 9, 0.3, "csr", rng=0), [f"n{n}" for n in range(200)]
    graph = bw.Graph(EDGES, nodes={"m": matrix, "name": names, "gap": [None, 1.0] * 100})
    batch = next(iter(bw.NeighborLoader(graph, [3], batch_size=9)))
    assert np.array_equal(batch["m"].to_dense(), matrix[batch.n_id].toarray())
    assert batch["name"].to_list() == [names[n] for n in batch.n_id]
    assert np.array_equal(batch.missing("gap"), batch.n_id % 2 == 0)
    with pytest.raises(ValueError, match='two things called "n_id"'):
        bw.NeighborLoader(bw.Graph(EDGES, nodes={"n_id": range(200)}), [1])
    x = (np.zeros((200, 500)), {"chunks": (50, 500), "compression": "gzip"})
    with pytest.warns(bw.Warning, match="50 rows are decoded"):
        bw.NeighborLoader(
            bw.Graph(EDGES, nodes=bw.open(write_h5(tmp_path / "x.h5", x=x))),
            [1],
            memory_bytes=1 << 18,
        )


def test_pyg_gives_the_seeds_what_it_would_on_the_whole_graph():
    torch.manual_seed(0)
    model, x = GraphSAGE(6, 8, 2), torch.tensor(features(range(200))) / 1000
    expected = model(x, torch.tensor(EDGES))
    batch = next(iter(bw.NeighborLoader(GRAPH, [-1, -1], [7, 7, 3, 199], to="torch")))
    halved = apply_to_collection(
        batch, torch.Tensor, lambda t: t.half() if t.is_floating_point() else t
    )
    for copy in (batch.to("cpu"), pickle.loads(pickle.dumps(batch)), halved):
        assert (type(copy), copy.batch_size, copy.num_sampled_edges) == (
            bw.GraphBatch,
            4,
            batch.num_sampled_edges,
        )
    data = batch.to_pyg()
    data.validate()
    trim = {
        "num_sampled_nodes_per_hop": data.num_sampled_nodes,
        "num_sampled_edges_per_hop": data.num_sampled_edges,
    }
    found = model(data.x / 1000, data.edge_index, **trim)[: data.batch_size]
    torch.testing.assert_close(found, expected[[7, 7, 3, 199]])

    batch = next(
        iter(bw.NeighborLoader(GRAPH, [-1, -1], [7, 7, 3, 199], to="torch", layout="blocks"))
    )
    h = batch["x"] / 1000
    for layer, block in zip(model.convs, batch.blocks, strict=True):
        assert len(h) == block.num_src
        assert np.array_equal(batch.n_id[block.edge_index], EDGES[:, block.e_id])
        assert np.array_equal(batch["w"][block.edges], block.e_id)
        h = layer((h, h[: block.num_dst]), block.edge_index)
        h = h.relu() if layer is model.convs[0] else h
    torch.testing.assert_close(h, expected[[7, 7, 3, 199]])


WRITES, CITES = ("author", "writes", "paper"), ("paper", "cites", "paper")
TYPED = {WRITES: random_edges(30, 150, 1, 70), CITES: random_edges(70, 200, 2)}


@pytest.mark.parametrize("direction", ["in", "out", "both"])
def test_a_typed_graph_has_a_fan_out_for_each_edge_type(direction):
    nodes = {"author": {"x": features(range(30), 3)}, "paper": {"x": features(range(70))}}
    graph = bw.Graph(TYPED, nodes=nodes, edge_features={WRITES: {"n": np.arange(150)}})
    hops = {WRITES: [1, 2], CITES: [3, 0]}
    for batch in bw.NeighborLoader(graph, hops, "paper", 16, direction=direction):
        for name, edges in TYPED.items():
            ends = [
                batch[t].n_id[end] for t, end in zip(name[::2], batch[name].edge_index, strict=True)
            ]
            assert np.array_equal(ends, edges[:, batch[name].e_id])
        assert np.array_equal(batch["author"]["x"], features(batch["author"].n_id, 3))
        assert np.array_equal(batch[WRITES]["n"], batch[WRITES].e_id)
        written = np.isin(batch["paper"].input_id, TYPED[WRITES][1]).sum() * (direction != "out")
        assert (batch[WRITES].num_sampled_edges[0], batch[CITES].num_sampled_edges[1]) == (
            written,
            0,
        )
    with pytest.raises(ValueError, match="which node type"):
        bw.NeighborLoader(graph, [1])


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = SAGEConv((6, 6), 5), SAGEConv((5, 5), 2)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_hetero_data_gives_the_seeds_what_the_whole_graph_would():
    from torch_geometric.data import HeteroData
    from torch_geometric.transforms import ToUndirected

    x = {"author": torch.rand(30, 6), "paper": torch.rand(70, 6)}
    edges = {name: np.unique(pairs, axis=1) for name, pairs in TYPED.items()}
    full = HeteroData(
        {t: {"x": x[t]} for t in x} | {t: {"edge_index": torch.tensor(edges[t])} for t in edges}
    )
    full = ToUndirected()(full)
    graph = bw.Graph(edges, nodes={t: {"x": x[t]} for t in x}, undirected=True)
    data = next(iter(bw.NeighborLoader(graph, [-1, -1], ("author", [4, 9])))).to_pyg()
    data.validate()
    assert (data.metadata(), data["author"].batch_size) == (full.metadata(), 2)
    model = to_hetero(Layers(), full.metadata())
    found, expected = (model(d.x_dict, d.edge_index_dict)["author"] for d in (data, full))
    torch.testing.assert_close(found[:2], expected[[4, 9]])
