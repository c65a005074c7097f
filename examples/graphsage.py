"""Trains PyG's GraphSAGE on a Planetoid graph: python examples/graphsage.py cora.h5

The file needs `edge_index`, `x`, `y`, `train_mask` and `test_mask`.
"""

import sys

import batchwell as bw
import torch
from torch_geometric.nn import GraphSAGE

if len(sys.argv) != 2:
    sys.exit(__doc__)
path = sys.argv[1]
graph = bw.Graph.open(path, edges="edge_index", nodes=["x", "y"])
train = bw.NeighborLoader(graph, [15, 10], bw.array(path, "train_mask")[:], 64, shuffle=True)
test = bw.NeighborLoader(graph, [-1, -1], bw.array(path, "test_mask")[:], 1024)

torch.manual_seed(0)
classes = int(bw.array(path, "y")[:].max()) + 1
model = GraphSAGE(graph.nodes.schema["x"].shape[0], 64, 2, classes, dropout=0.5)
optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)


def scores_and_labels(batch: bw.GraphBatch) -> tuple[torch.Tensor, torch.Tensor]:
    data = batch.to_pyg()
    return model(data.x, data.edge_index)[: data.batch_size], data.y[: data.batch_size]


for _ in range(20):
    for batch in train:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(*scores_and_labels(batch)).backward()
        optimiser.step()

model.eval()
with torch.no_grad():
    hits = torch.cat([scores.argmax(1) == y for scores, y in map(scores_and_labels, test)])
print(f"test accuracy {hits.float().mean():.3f}")
