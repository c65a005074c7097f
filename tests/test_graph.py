"""Building graphs from every kind of source."""

import gzip
import os
import pickle

import batchwell as bw
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graph_helpers import pair_set, random_edges, real_edges
from helpers import run_python, write_h5

EDGES = random_edges(50, 300)


def whole(graph, **options):
    return next(iter(bw.NeighborLoader(graph, [-1], batch_size=10**6, **options)))


def assert_holds(graph, edges):
    batch = whole(graph)
    assert sorted(batch.e_id) == list(range(edges.shape[1]))
    assert np.array_equal(
        np.array(list(graph.ids(batch.n_id)))[batch.edge_index], edges[:, batch.e_id]
    )


def test_edges_come_from_every_format(tmp_path):
    chunked = (EDGES.astype(">i4"), {"chunks": (2, 64), "compression": "gzip"})
    h5 = write_h5(tmp_path / "g.h5", edge_index=chunked, pairs=EDGES.T, a=EDGES[0], b=EDGES[1])
    np.save(tmp_path / "g.npy", np.asfortranarray(EDGES.astype("u8")))
    table = pa.table({"w": EDGES[0] * 0.5, "dst": EDGES[1], "src": EDGES[0]})
    pq.write_table(table, tmp_path / "g.parquet", row_group_size=70)
    np.savetxt(tmp_path / "g.csv", EDGES.T, "%d", ",", header="from,to", comments="")
    np.savetxt(tmp_path / "g.txt", EDGES.T, "%d", header="a comment")
    for graph in [
        bw.Graph(EDGES),
        bw.Graph(EDGES.tolist()),
        bw.Graph(EDGES.astype("f8")),
        bw.Graph(bw.array(h5, "edge_index")),
        bw.Graph(bw.open(h5, ["a", "b"])),
        bw.Graph.open(h5),
        bw.Graph.open(h5, edges="pairs"),
        bw.Graph.open(h5, edges=("a", "b")),
        *(bw.Graph.open(tmp_path / f"g.{ending}") for ending in ("npy", "parquet", "csv", "txt")),
    ]:
        assert (graph.num_nodes, graph.num_edges) == (50, 300)
        assert_holds(graph, EDGES)
        assert_holds(pickle.loads(pickle.dumps(graph)), EDGES)


def test_an_edge_list_may_have_comments_and_any_white_space(tmp_path):
    text = "# head\r\n% more\r\n\r\n 0\t 1  2.5 {'a': 1} \r\n2 0 1 {}\r\n  # gap\r\n1    2\t3 {}"
    (tmp_path / "plain").write_bytes(b"\xef\xbb\xbf" + text.encode())
    assert_holds(bw.Graph.open(tmp_path / "plain"), np.array([[0, 2, 1], [1, 0, 2]]))
    rows = bw.open(tmp_path / "plain", format="edgelist")[:]
    assert rows["column_2"].tolist() == [2.5, 1, 3]
    assert rows["column_3"].to_list() == ["{'a': 1}", "{}", "{}"]
    (tmp_path / "g.txt.gz").write_bytes(gzip.compress(b"a#1 b # note\nb 007\n7 b\nc d\n"))
    assert list(bw.Graph.open(tmp_path / "g.txt.gz").ids()) == ["a#1", "b", "7", "c", "007", "d"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [("3 x", '"x" is not an integer'), ("3", "needs 2 fields"), ("3,4", "csv"), ("1 2 3", "has 3")],
)
def test_a_line_that_is_no_edge_is_an_error_with_its_place(tmp_path, line, reason):
    path = tmp_path / "bad.txt"
    path.write_text(f"# c\n0 1\n{line}\n1 2\n")
    with pytest.raises(bw.FormatError, match=f"bad.txt: line 3: .*{reason}"):
        bw.Graph.open(path)
    with pytest.warns(bw.Warning, match="line 3"):
        assert bw.Graph.open(path, on_error="skip").num_edges == 2


def test_an_id_out_of_range_is_an_error_with_its_place(tmp_path):
    edges = EDGES.copy()
    edges[1, 123] = 50
    path = write_h5(tmp_path / "g.h5", edge_index=edges, x=np.zeros(50))
    with pytest.raises(IndexError, match=r'g.h5: "edge_index\[1\]", edge 123 .*id 50 .* 50 nodes'):
        bw.Graph.open(path, nodes=["x"])
    for bad, message in [(-1, "id -1 is out"), (0.5, "id 0.5")]:
        with pytest.raises(bw.Error, match=f'"source", edge 1 .*{message}'):
            bw.Graph([[0, bad], [1, 1]])
    with pytest.raises(ValueError, match="compact=True"):
        bw.Graph([[0], [10**12]])
    with pytest.raises(ValueError, match="transpose"):
        bw.Graph(EDGES.T)
    for seeds in ([3, 50], [3, -1]):
        with pytest.raises(IndexError, match="at place 1, is out of range"):
            bw.NeighborLoader(bw.Graph(EDGES), [2], seeds)


@pytest.mark.parametrize(
    "name", [lambda n: n * 10**15 - 7, lambda n: np.char.add("n", n.astype(str))]
)
def test_other_ids_are_compacted_or_found_in_a_key_column(tmp_path, name):
    named, order = name(EDGES), np.random.default_rng(0).permutation(60)
    pq.write_table(pa.table({"source": named[0], "target": named[1]}), tmp_path / "e.parquet")
    pq.write_table(pa.table({"id": name(order), "n": order}), tmp_path / "n.parquet")
    for _ in range(2):
        compacted = bw.Graph.open(tmp_path / "e.parquet", compact=True)
        assert list(compacted.ids()) == list(dict.fromkeys(named.ravel()))
        assert_holds(compacted, named)
    nodes = bw.open(tmp_path / "n.parquet")
    keyed = bw.Graph.open(tmp_path / "e.parquet", nodes=nodes, key="id")
    assert_holds(keyed, named)
    assert order[keyed.find(named[0])].tolist() == EDGES[0].tolist()
    links = next(iter(bw.LinkNeighborLoader(keyed, [1], batch_size=300, neg_sampling_ratio=0)))
    assert np.array_equal(links["n"][links.edge_label_index], EDGES)
    # Other keys must not find the saved adjacency.
    assert_holds(bw.Graph.open(tmp_path / "e.parquet", nodes=nodes.subset(order), key="id"), named)
    with pytest.raises(KeyError, match=r"e.parquet: .*edge \d+ .*no node has the id"):
        bw.Graph.open(tmp_path / "e.parquet", nodes=nodes.subset(order > 0), key="id")
    with pytest.raises(ValueError, match="unique"):
        bw.Graph(named, nodes=nodes.subset([*range(60), 0]), key="id")


def test_an_undirected_graph_has_each_edge_both_ways_and_no_more():
    edges = np.array([[0, 1, 1, 2, 3, 3], [1, 0, 2, 2, 0, 0]])
    batch = whole(bw.Graph(edges, undirected=True))
    found = sorted(zip(*batch.n_id[batch.edge_index].tolist(), batch.e_id.tolist(), strict=True))
    forward = [(*pair, nth) for nth, pair in enumerate(edges.T.tolist())]
    assert found == sorted([*forward, (2, 1, 2), (0, 3, 4), (0, 3, 5)])


def test_a_graph_may_be_empty():
    assert whole(bw.Graph([[], []], num_nodes=3)).n_id.tolist() == [0, 1, 2]
    assert list(bw.NeighborLoader(bw.Graph(np.empty((2, 0), int)), [2])) == []
    assert list(bw.LinkNeighborLoader(bw.Graph([[], []], 3), [2])) == []


def test_the_adjacency_is_saved_mapped_and_built_again_when_it_must_be(tmp_path):
    path, cache = write_h5(tmp_path / "g.h5", edge_index=EDGES), tmp_path / "cache"

    def opened():
        graph = bw.Graph.open(path, cache_dir=cache)
        with open("/proc/self/maps") as maps:
            (saved,) = {
                line.split()[-1]
                for line in maps
                if line.endswith(".bwindex\n") and str(cache) in line
            }
        return graph, saved, os.stat(saved).st_mtime_ns

    saved, written = opened()[1:]
    assert opened()[2] == written
    with open(saved, "r+b") as file:
        file.seek(1000)
        file.write(b"\xff")
    assert_holds(opened()[0], EDGES)
    with h5py.File(path, "r+") as file:
        file["edge_index"][...] = EDGES[::-1]
    assert_holds(opened()[0], EDGES[::-1])
    with pytest.warns(bw.Warning, match="cannot be saved"):
        assert_holds(bw.Graph.open(path, cache_dir=path / "nowhere"), EDGES[::-1])


def test_edges_beyond_the_budget_are_sorted_on_disk(tmp_path):
    edges = random_edges(100_000, 8_000_000).astype("i4")
    path = write_h5(tmp_path / "g.h5", edge_index=edges)
    code = """
        before = memory()
        bw.Graph.open(sys.argv[1], memory_bytes=8 << 20)
        print(peak_memory() - before)
    """
    # The records alone would take 92 MiB. The mapped adjacency is shared, and takes 62.
    assert int(run_python(code, path)) < (62 + 26) << 20
    batch = whole(bw.Graph.open(path), input_nodes=range(0, 100_000, 97))
    real_edges(batch, edges)
    assert sorted(batch.e_id) == np.flatnonzero(edges[1] % 97 == 0).tolist()


@pytest.mark.parametrize(
    "name",
    ["snap/as20graph.txt", "snap/karate.edgelist", "snap/football.edgelist", "cora-raw/cora.cites"],
)
def test_public_edge_lists_are_read_as_numpy_reads_them(corpus, name):
    edges = np.loadtxt(corpus / "graphs" / name, int).T
    assert_holds(bw.Graph.open(corpus / "graphs" / name, compact=True), edges)
    graph = bw.Graph.open(corpus / "graphs" / name, compact=True, undirected=True)
    batch, both = whole(graph), pair_set(edges) | pair_set(edges[::-1])
    assert pair_set(graph.ids(batch.n_id)[batch.edge_index]) == both
    # The karate club lists one edge twice.
    assert len(batch.e_id) == len(both) + 2 * ("karate" in name)


def test_what_could_be_misread_is_read_right_or_refused(tmp_path):
    import pandas as pd

    assert_holds(bw.Graph(pd.DataFrame(EDGES.T[:2]), 50), EDGES[:, :2])
    np.savetxt(tmp_path / "floats.txt", EDGES.T)
    assert_holds(bw.Graph.open(tmp_path / "floats.txt"), EDGES)
    for text, message in [
        ("%%MatrixMarket\n4 4 1\n1 2 3\n", "Matrix"),
        ("src dst\na b\n", "heading"),
    ]:
        (tmp_path / "odd.txt").write_text(text)
        with pytest.raises(bw.FormatError, match=message):
            bw.Graph.open(tmp_path / "odd.txt")
    with pytest.raises(TypeError, match="mask"):
        bw.NeighborLoader(bw.Graph(EDGES), [1], np.ones(50, "u1"))
    with pytest.raises(MemoryError, match="lower num_neighbors"):
        bw.NeighborLoader(bw.Graph(EDGES), [1 << 20], replace=True, memory_bytes=1 << 20)
