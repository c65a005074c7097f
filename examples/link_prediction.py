"""Predicts the links of a Planetoid graph: python examples/link_prediction.py cora.h5

The file needs `edge_index` and `x`. A tenth of the edges is held out, with their reverses.
"""

import sys

import batchwell as bw
import torch
from torch_geometric.nn import GCN

if len(sys.argv) != 2:
    sys.exit(__doc__)
whole = bw.Graph.open(sys.argv[1], edges="edge_index", nodes=["x"])
known, held_out = whole.split_edges([0.9, 0.1], seed=0)
# Messages pass along the known edges alone, in training and in the test.
graph = whole.with_edges(known)
train = bw.LinkNeighborLoader(graph, [10, 10], batch_size=512, shuffle=True)
test = bw.LinkNeighborLoader(graph, [-1, -1], held_out, batch_size=2048)

torch.manual_seed(0)
model = GCN(graph.nodes.schema["x"].shape[0], 128, 2, 64)
optimiser = torch.optim.Adam(model.parameters(), 0.005)


def scores_and_labels(batch: bw.GraphBatch) -> tuple[torch.Tensor, torch.Tensor]:
    data = batch.to_pyg()
    sources, targets = model(data.x, data.edge_index)[data.edge_label_index]
    return (sources * targets).sum(1), data.edge_label


for _ in range(3):
    for batch in train:
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(*scores_and_labels(batch)).backward()
        optimiser.step()

with torch.no_grad():
    scores, labels = map(torch.cat, zip(*map(scores_and_labels, test), strict=True))
# The area under the ROC curve is the chance that a real edge outscores a negative.
margins = scores[labels == 1, None] - scores[labels == 0]
print(f"test AUC {(margins.sign().mean() + 1) / 2:.3f}")
