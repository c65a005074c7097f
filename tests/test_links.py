"""Sampling around edges, and in time."""

import batchwell as bw
import numpy as np
import pytest
from graph_helpers import pair_set, random_edges, real_edges
from hypothesis import given
from hypothesis import strategies as st

EDGES = random_edges(30, 400)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"direction": "out"},
        {"direction": "both"},
        {"layout": "blocks"},
        {"disjoint": True},
        {"weight_attr": [2] * 400},
    ],
)
def test_targets_and_their_reverses_are_in_no_hop(undirected, options):
    graph, served = bw.Graph(EDGES, undirected=undirected), []
    real = pair_set(EDGES) | pair_set(EDGES[::-1] if undirected else EDGES)
    for batch in bw.LinkNeighborLoader(
        graph, [-1] * 3, None, 16, True, neg_sampling_ratio=1.5, **options
    ):
        pairs, count = batch.n_id[batch.edge_label_index], batch.batch_size
        assert np.array_equal(pairs[:, :count], EDGES[:, batch.input_id])
        assert batch.edge_label.tolist() == [1] * count + [0] * 24
        assert not pair_set(pairs[:, count:]) & real
        assert (pairs[0, count:] != pairs[1, count:]).all()
        barred = pair_set(pairs[:, :count]) | pair_set(pairs[::-1, :count])
        # Three hops reach everything, so exactly those are missing.
        assert pair_set(batch.n_id[batch.edge_index]) == real - barred
        served.extend(batch.input_id)
    assert sorted(served) == list(range(400))
    kept = next(iter(bw.LinkNeighborLoader(graph, [-1], exclude_targets=False)))
    assert pair_set(kept.n_id[kept.edge_index]) >= pair_set(EDGES[:, kept.input_id])


def test_a_barred_edge_does_not_use_up_the_fan_out():
    star = bw.Graph([[1, 2, 3], [0, 0, 0]])
    for batch in bw.LinkNeighborLoader(star, [2], [[1] * 20, [0] * 20], 1, neg_sampling_ratio=0):
        assert sorted(batch.e_id) == [1, 2]


def test_negatives_are_no_held_out_edges_even_in_a_nearly_complete_graph():
    pairs = [(a, b) for a in range(40) for b in range(40) if (a, b) not in [(3, 9), (3, 8)]]
    graph = bw.Graph(np.array(pairs).T)
    for corrupt in ("both", "target"):
        (batch,) = bw.LinkNeighborLoader(
            graph, [1], [[3], [8]], neg_sampling_ratio=30, corrupt=corrupt, edge_label=[7]
        )
        assert batch.n_id[batch.edge_label_index].T.tolist() == [[3, 8]] + [[3, 9]] * 30
        assert batch.to_pyg().edge_label.tolist() == [7] + [0] * 30
    with pytest.raises(ValueError, match="node 4 has an edge to every other"):
        bw.LinkNeighborLoader(graph, [1], [[4], [8]], corrupt="target")
    with pytest.raises(IndexError, match=r"edge 1 .*id 40"):
        bw.LinkNeighborLoader(graph, [1], [[4, 40], [8, 1]])


def test_typed_targets_are_barred_from_the_reverse_type_too():
    rates, back = ("user", "rates", "film"), ("film", "rev_rates", "user")
    edges = random_edges(9, 60, targets=14)
    graph = bw.Graph(
        {rates: edges}, undirected=True, edge_features={rates: {"stars": np.arange(60) + 1}}
    )
    for options, leaks in [({}, False), ({"reverse_types": []}, True)]:
        batch = next(
            iter(bw.LinkNeighborLoader(graph, [-1, -1], rates, 8, edge_label="stars", **options))
        )
        users, films = (batch[name].n_id for name in ("user", "film"))
        index = batch[rates].edge_label_index
        assert np.array_equal([users[index[0]], films[index[1]]], edges[:, :8])
        assert batch.to_pyg()[rates].edge_label.tolist() == list(range(1, 9))
        assert not pair_set(edges[:, batch[rates].e_id]) & pair_set(edges[:, :8])
        assert bool(pair_set(edges[:, batch[back].e_id]) & pair_set(edges[:, :8])) == leaks
        assert np.array_equal(batch[back]["stars"], batch[back].e_id + 1)


CLOCKS = [
    (lambda t: t, lambda t: t),
    (lambda t: t + 2**60, lambda t: t + 2**60),
    (lambda t: t, lambda t: t.astype("f8")),
    (lambda t: (t / 10).astype("f4"), lambda t: t / 10),
    (lambda t: t.astype("M8[D]"), lambda t: t.astype("M8[D]").astype("M8[ms]")),
]


@given(st.integers(0, 99), st.sampled_from(CLOCKS), st.booleans(), st.sampled_from(["in", "out"]))
def test_every_edge_is_before_its_own_seed(seed, clocks, inclusive, direction):
    rng, edges, own = (
        np.random.default_rng(seed),
        random_edges(15, 70, seed),
        int(direction == "in"),
    )
    times, seeds, when = rng.integers(-9, 9, 70), rng.integers(0, 15, 6), rng.integers(-9, 9, 6)
    graph = bw.Graph(edges, 15, edge_features={"t": clocks[0](times)})
    options = {"include_equal_times": inclusive, "direction": direction}
    (batch,) = bw.NeighborLoader(
        graph, [-1, -1], seeds, input_time=clocks[1](when), time_attr="t", **options
    )
    real_edges(batch, edges)
    assert np.array_equal(*batch.batch[batch.edge_index])
    for nth, (node, time) in enumerate(zip(seeds, when, strict=True)):
        early = times < time + inclusive
        near = [node, *edges[1 - own, early & (edges[own] == node)]]
        expected = np.flatnonzero(early & np.isin(edges[own], near))
        assert sorted(batch.e_id[batch.batch[batch.edge_index[0]] == nth]) == expected.tolist()


def test_the_latest_edges_can_be_taken_and_mistakes_are_named():
    star = bw.Graph([[1, 2, 3, 4], [0] * 4], nodes={"t": [8.5, 0, 0, 0, 0]})
    options = {"time_attr": [9, 3, 8, 1], "temporal_strategy": "last"}
    (batch,) = bw.NeighborLoader(star, [2], [0], input_time="t", **options)
    assert (batch.e_id.tolist(), batch.seed_time.tolist()) == ([1, 2], [8.5])
    with pytest.raises(ValueError, match="needs input_time"):
        bw.NeighborLoader(star, [2], **options)
    with pytest.raises(TypeError, match="datetime64"):
        bw.NeighborLoader(star, [2], [0], input_time=np.array([3], "M8[s]"), **options)
    with pytest.raises(ValueError, match=r"edge 2 .*missing"):
        bw.NeighborLoader(star, [2], input_time="t", time_attr=[1, 2, np.nan, 3])


@pytest.mark.parametrize("inclusive", [False, True])
def test_a_timed_target_is_barred_but_its_history_is_not(inclusive):
    edges, times = np.array([[0, 0, 1, 2, 0], [1, 1, 0, 1, 1]]), np.array([1, 5, 5, 5, 9])
    graph = bw.Graph(edges, 5)
    batches = list(
        bw.LinkNeighborLoader(
            graph, [-1, -1], None, 1, time_attr=times, include_equal_times=inclusive
        )
    )
    own = batches[1].batch[batches[1].edge_index[0]] == 0
    assert sorted(batches[1].e_id[own]) == ([0, 3] if inclusive else [0])
    for batch in batches:
        assert batch.edge_label_time.tolist() == [times[batch.input_id[0]]] * 2
        assert (times[batch.e_id] < batch.edge_label_time[0] + inclusive).all()


def test_history_does_not_depend_on_the_other_seeds_of_a_batch():
    graph = bw.Graph([[0, 0, 0], [1, 1, 1]], edge_features={"t": [1, 2, 3]})
    options = {"time_attr": "t", "neg_sampling_ratio": 0}
    for late in (None, [9, 9, 9]):
        (batch,) = bw.LinkNeighborLoader(graph, [-1], edge_label_time=late, **options)
        owners = batch.batch[batch.edge_index[1]]
        assert sorted(zip(owners, batch.e_id, strict=True)) == [(1, 0), (2, 0), (2, 1)]
    other = bw.LinkNeighborLoader(graph, [-1], time_attr=[1, 2, 4], edge_label_time="t")
    with pytest.raises(bw.StaleError):
        other.load_state_dict(bw.LinkNeighborLoader(graph, [-1], **options).state_dict())


def test_other_relations_between_a_seeds_nodes_stay_in_both_ways():
    buys, views = ("u", "buys", "i"), ("u", "views", "i")
    graph = bw.Graph({buys: [[0], [0]], views: [[0, 1], [0, 1]]}, undirected=True)
    (batch,) = bw.LinkNeighborLoader(graph, [-1], buys, neg_sampling_ratio=0)
    counts = {name[1]: len(batch[name].e_id) for name in batch.edge_types}
    assert counts == {"buys": 0, "views": 1, "rev_buys": 0, "rev_views": 1}


def test_a_dataset_of_seeds_has_ids_and_a_ratio_is_exact():
    graph = bw.Graph(EDGES, nodes={"id": np.arange(30)[::-1]}, key="id")
    seeds = graph.edges.subset(range(100))
    (batch,) = bw.LinkNeighborLoader(graph, [1], seeds, neg_sampling_ratio=0.07)
    assert np.array_equal(batch["id"][batch.edge_label_index[:, :-7]], EDGES[:, :100])
    with pytest.warns(bw.Warning, match="class 0"):
        bw.LinkNeighborLoader(graph, [1], edge_label=np.arange(400), neg_sampling_ratio=1)
