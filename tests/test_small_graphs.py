"""Rows that are small graphs, against PyG's own batches."""

import json
import pickle

import batchwell as bw
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import flat
from pyarrow import feather
from torch_geometric.data import Batch, Data

PARTS = {"nodes": ["z", "pos"], "edge_features": ["bond"]}


def molecules(count, seed=0, least=0):
    """The first graphs have two edges, as could be read either way, and some have none."""
    rng, graphs = np.random.default_rng(seed), []
    for nth in range(count):
        nodes = int(rng.integers(max(least, nth < 3), 12))
        edges = 2 if nth < 3 else int(rng.integers(least, 15)) * bool(nodes)
        graphs.append(
            {
                "z": rng.integers(1, 9, nodes),
                "pos": rng.integers(0, 99, (nodes, 3)) + 0.5,
                "edge_index": rng.integers(0, max(nodes, 1), (2, edges)),
                "bond": rng.integers(0, 4, (edges, 2)),
                "y": nth + 0.25,
            }
        )
    return graphs


def as_rows(graphs):
    return [{name: np.asarray(part).tolist() for name, part in own.items()} for own in graphs]


def written(graphs, form, folder):
    path, rows = folder / f"graphs.{form}", as_rows(graphs)
    if form == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=16)
    elif form == "arrow":
        feather.write_feather(pa.Table.from_pylist(rows), path, chunksize=16)
    else:
        with h5py.File(path, "w") as file:
            for nth, graph in enumerate(graphs):
                file.create_group(f"graphs/{nth}").update(graph)
        return bw.open(path, {name: f"graphs/*/{name}" for name in rows[0]}, rows="file")
    return bw.open(path)


def by_pyg(graphs):
    def data(own):
        parts = {name: torch.as_tensor(part) for name, part in own.items() if name != "y"}
        return Data(y=torch.tensor([own["y"]], dtype=torch.float64), **parts)

    return Batch.from_data_list([data(own) for own in graphs])


def assert_equal(ours, theirs):
    assert sorted(ours.keys()) == sorted(theirs.keys())
    for name, values in theirs.items():
        assert ours[name].dtype == values.dtype and torch.equal(ours[name], values), name


@pytest.mark.parametrize("form", ["parquet", "arrow", "jsonl", "h5"])
def test_batches_equal_those_of_pyg(form, tmp_path):
    graphs = molecules(70)
    ds = pickle.loads(pickle.dumps(written(graphs, form, tmp_path).graphs(**PARTS)))
    batches = [*bw.Loader(ds, 8, shuffle=True), *bw.Loader(ds, 1, to="torch"), ds[[5, 0, 5]]]
    for batch in batches:
        ours, theirs = batch.to_pyg(), by_pyg([graphs[row] for row in batch.rows.tolist()])
        assert_equal(ours, theirs)
        assert (batch.num_graphs, batch.num_nodes) == (theirs.num_graphs, len(theirs.z))
        for own, their in zip(ours.to_data_list(), theirs.to_data_list(), strict=True):
            assert_equal(own, their)
    assert np.asarray(ds[4]["z"]).tolist() == graphs[4]["z"].tolist()


def test_edges_come_as_pairs_or_as_two_columns(tmp_path):
    graphs = molecules(40)
    index = [own["edge_index"] for own in graphs]
    more = [{"pairs": own.T, "from": own[0], "to": own[1]} for own in index]
    ds = written(
        [own | extra for own, extra in zip(graphs, more, strict=True)], "parquet", tmp_path
    )
    wanted = by_pyg(graphs).edge_index.tolist()
    for edges in (["pairs"], ["from", "to"]):
        view = ds.select(["z", *edges[::-1]]).graphs("z", edges)
        assert view[:].edge_index.tolist() == wanted
        assert view[:2].edge_index.tolist() == by_pyg(graphs[:2]).edge_index.tolist()


def test_graphs_of_one_size_are_plain_arrays():
    x, index = np.arange(24.0).reshape(4, 3, 2), np.tile([[0, 1, 2], [1, 2, 0]], (4, 1, 1))
    ds = bw.from_arrays({"x": x, "edge_index": index}).graphs("x")
    batches = list(bw.Loader(ds, max_tokens=7))
    assert [batch.ptr.tolist() for batch in batches] == [[0, 3, 6]] * 2
    assert batches[1].x.tolist() == x[2:].reshape(6, 2).tolist()
    assert batches[1].edge_index.tolist() == [[0, 1, 2, 3, 4, 5], [1, 2, 0, 4, 5, 3]]


def test_a_budget_of_nodes_fills_batches_and_resumes_on_other_ranks(tmp_path):
    graphs = molecules(300, least=1)
    ds = written(graphs, "parquet", tmp_path).graphs(**PARTS)
    batches = list(bw.Loader(ds, max_tokens=60, shuffle=True))
    assert sorted(flat(batch.rows.tolist() for batch in batches)) == list(range(300))
    sizes = sorted(batch.num_nodes for batch in batches)
    assert sizes[-1] <= 60 and sizes[1] > 60 - 11
    served = []
    for rank in range(2):
        loader = bw.Loader(ds, max_tokens=60, shuffle=True, rank=rank, world_size=2)
        served += [batch.rows.tolist() for batch, _ in zip(loader, range(3), strict=False)]
    (later := bw.Loader(ds, max_tokens=60, shuffle=True)).load_state_dict(loader.state_dict())
    served += [batch.rows.tolist() for batch in later]
    assert len(set(flat(served))) == len(flat(served)) >= 270
    padded = bw.Loader(bw.open(ds.files), max_tokens=60, length="z")
    with pytest.raises(ValueError, match="other length"):
        padded.load_state_dict(bw.Loader(ds, max_tokens=60).state_dict())


def test_views_mixtures_and_plans_keep_the_graphs(tmp_path):
    graphs = molecules(30, least=1)
    ds = written(graphs, "parquet", tmp_path).graphs(**PARTS)
    first, second = ds.split([10, 20], shuffle=False)
    assert_equal(bw.concat([second, first])[18:22].to_pyg(), by_pyg(graphs[28:] + graphs[:2]))
    batch = next(iter(bw.Loader(bw.mix({"a": first, "b": second}), 6)))
    del batch["@source"]
    assert_equal(batch.to_pyg(), by_pyg([graphs[int(y)] for y in batch.y]))
    plan = bw.plan(lambda batch: {"pos": batch["pos"] * 2})
    batch = next(iter(bw.Loader(ds, 4, transform=plan)))
    assert batch.to_pyg()[2].pos.tolist() == (2 * graphs[2]["pos"]).tolist()
    assert list(bw.Loader(ds, 4, pad_last=True))[-1].to_pyg().valid.tolist() == [1, 1, 0, 0]
    assert isinstance(ds.select(["z", "y"])[:2]["z"], bw.Ragged)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": [[0, 3], [1, 1]]}, "edge 1 names the node 3, but its graph has 3 nodes"),
        ({"edge_index": [[0, 1], [-1, 1]]}, "edge 0 names the node -1"),
        ({"edge_index": [[0, 1], [1]]}, "2 sources and 1 targets"),
        ({"edge_index": [[0], [1], [1]]}, r"shape \[2, E\]"),
        ({"z": [1, 2, 3, 4]}, '"pos" has 3 items, but the graph has 4 nodes in "z"'),
        ({"bond": [[1, 1]]}, '"bond" has 1 items, but the graph has 2 edges'),
        ({"pos": [[1.0] * 3, [1.0] * 2, [1.0] * 4]}, r'item 1 of "pos" does not have the shape'),
    ],
)
def test_a_bad_graph_is_named_by_its_file_and_row(change, message, tmp_path):
    good = {"z": [1, 2, 3], "pos": [[0.5] * 3] * 3, "edge_index": [[0, 1], [1, 2]]}
    rows = as_rows(molecules(9))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    rows[6] = good | {"bond": [[1, 1]] * 2, "y": 0.0} | change
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "b.parquet")
    ds = bw.open(tmp_path / "*.parquet").graphs(**PARTS).subset(slice(2, None))
    for read in (lambda: list(bw.Loader(ds, 4, shuffle=True)), lambda: ds[:]):
        with pytest.raises(bw.Error, match=r"b\.parquet: row 6 \(from 0\).*row 13.*" + message):
            read()


def test_wrong_columns_are_refused_at_once(tmp_path):
    ds = written(molecules(5), "parquet", tmp_path)
    for arguments, message in [
        ((["y"],), "needs a list or an array"),
        ((["z"], "pos"), "integers"),
        ((["z", "z"],), "twice"),
        (([],), "nodes= needs"),
    ]:
        with pytest.raises(bw.Error, match=message):
            ds.graphs(*arguments)
    with pytest.raises(bw.Error, match='its own "batch"'):
        ds.select({"z": "z", "edge_index": "edge_index", "batch": "y"}).graphs("z")
