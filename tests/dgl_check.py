"""DGL's layers on `to_dgl()` blocks. DGL needs an old torch, so `make test-dgl` runs this apart."""

import batchwell as bw
import dgl
import numpy as np
import torch
from dgl.nn import HeteroGraphConv, SAGEConv
from graph_helpers import random_edges

edges, x, seeds = random_edges(200, 900), torch.rand(200, 6), [7, 7, 3, 199]
graph = bw.Graph(edges, nodes={"x": x}, edge_features={"w": np.arange(900)})
(batch,) = bw.NeighborLoader(graph, [-1, -1], seeds, layout="blocks")
whole, blocks = dgl.graph(tuple(torch.tensor(edges))), batch.to_dgl()
found, expected = blocks[0].srcdata["x"], x
for layer, block in zip([SAGEConv(6, 5, "mean"), SAGEConv(5, 2, "mean")], blocks, strict=True):
    sources, targets = block.edges()
    ends = [block.srcdata[dgl.NID][sources], block.dstdata[dgl.NID][targets]]
    assert np.array_equal(torch.stack(ends), edges[:, block.edata[dgl.EID]])
    assert torch.equal(block.edata["w"], block.edata[dgl.EID])
    found, expected = layer(block, found), layer(whole, expected)
torch.testing.assert_close(found, expected[seeds])

typed = {
    ("a", "forth", "b"): random_edges(30, 150, 1, 70),
    ("b", "back", "a"): random_edges(70, 99, 2, 30),
}
x = {"a": torch.rand(30, 6), "b": torch.rand(70, 6)}
graph = bw.Graph(typed, nodes={name: {"x": rows} for name, rows in x.items()})
(batch,) = bw.NeighborLoader(graph, [-1], ("b", [5, 6]), layout="blocks", to="torch")
whole = dgl.heterograph(
    {name: tuple(torch.tensor(pairs)) for name, pairs in typed.items()}, {"a": 30, "b": 70}
)
layer, (block,) = (
    HeteroGraphConv({name: SAGEConv(6, 2, "mean") for name in ("forth", "back")}),
    batch.to_dgl(),
)
torch.testing.assert_close(layer(block, block.srcdata["x"])["b"], layer(whole, x)["b"][[5, 6]])
print(f"DGL {dgl.__version__} gives the seeds what it does on the whole graph")
