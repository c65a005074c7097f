"""The milliseconds of a PyTorch training step: an MLP's, and GraphSAGE's on a sampled batch."""

import json
import sys
from collections.abc import Callable
from typing import Any

import h5py
import torch
from torch.nn import Linear, ReLU, Sequential
from torch.nn.functional import cross_entropy

from .clock import THREADS, least_seconds


def step_ms(model: Any, loss: Callable[[], Any], steps: int) -> float:
    def measured(optimizer: Any) -> float:
        def train() -> None:
            for _ in range(steps):
                optimizer.zero_grad()
                loss().backward()
                optimizer.step()

        return 1000 * least_seconds(train) / steps

    torch.set_num_threads(THREADS)
    return min(measured(torch.optim.Adam(model.parameters(), fused=f)) for f in (False, True))


def mlp() -> float:
    model = Sequential(Linear(64, 256), ReLU(), Linear(256, 256), ReLU(), Linear(256, 10))
    x, y = torch.randn(256, 64), torch.randint(10, (256,))
    return step_ms(model, lambda: cross_entropy(model(x), y), 200)


def sage(path: str) -> float:
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader
    from torch_geometric.nn import GraphSAGE

    with h5py.File(path) as file:
        data = Data(**{name: torch.from_numpy(file[name][:]) for name in file})
    batch = next(iter(NeighborLoader(data, [15, 10], batch_size=1024, shuffle=True)))
    model = GraphSAGE(100, 128, 2, 47)
    trim = {
        "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
        "num_sampled_edges_per_hop": batch.num_sampled_edges,
    }
    return step_ms(
        model,
        lambda: cross_entropy(model(batch.x, batch.edge_index, **trim)[:1024], batch.y[:1024]),
        2,
    )


if __name__ == "__main__":
    print(json.dumps({"PyG, trimmed layers": sage(sys.argv[1])}))
