"""The time of a PyTorch training step: an MLP's, and GraphSAGE's on a sampled batch."""

import sys
from collections.abc import Callable
from typing import Any

import h5py
import torch
from torch.nn import Linear, ReLU, Sequential
from torch.nn.functional import cross_entropy

from .clock import THREADS, seconds
from .peers import serve
from .race import Measure


def step_seconds(model: Any, loss: Callable[[], Any], steps: int) -> Measure:
    def measured(optimizer: Any) -> Measure:
        def step() -> None:
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()

        step()
        return seconds(step, steps)

    torch.set_num_threads(THREADS)
    optimizers = [torch.optim.Adam(model.parameters(), fused=fused) for fused in (False, True)]
    return min(map(measured, optimizers), key=lambda measure: measure())


def mlp() -> Measure:
    model = Sequential(Linear(64, 256), ReLU(), Linear(256, 256), ReLU(), Linear(256, 10))
    x, y = torch.randn(256, 64), torch.randint(10, (256,))
    return step_seconds(model, lambda: cross_entropy(model(x), y), 200)


def sage(path: str) -> Measure:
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
    return step_seconds(
        model,
        lambda: cross_entropy(model(batch.x, batch.edge_index, **trim)[:1024], batch.y[:1024]),
        2,
    )


if __name__ == "__main__":
    serve(step=sage(sys.argv[1]))
