"""The sampling of PyG or DGL, and the building of its adjacency."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import numpy as np

from .clock import THREADS, rate, seconds
from .peers import serve
from .race import best

FAN_OUT, BATCH_SEEDS = [15, 10, 5], 1024
SEEDS = np.random.default_rng(0).permutation(1_000_000)[:102_400]
# Draws differ from one sampler to the next, so only these seeds and their edge count must agree.
CHECKED = SEEDS[:BATCH_SEEDS]


def pyg(edges: Any, x: Any) -> dict[str, Callable[[], object]]:
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    def loader(workers: int = 0, seeds: Any = SEEDS, **features: Any) -> Any:
        data = Data(edge_index=edges, num_nodes=len(x), **features)
        options = {"batch_size": BATCH_SEEDS, "shuffle": seeds is SEEDS, "num_workers": workers}
        return NeighborLoader(data, FAN_OUT, edges.new_tensor(seeds), **options)

    def measured(**features: Any) -> Callable[[], float]:
        loaders = [loader(workers, **features) for workers in (0, THREADS)]
        return best(*(rate(partial(iter, own), lambda batch: batch.batch_size) for own in loaders))

    def check() -> list[Any]:
        batch = next(iter(loader(seeds=CHECKED, x=x)))
        first = batch.x[:BATCH_SEEDS, 0].tolist()
        return [batch.n_id[:BATCH_SEEDS].tolist(), int(batch.num_sampled_edges[0]), first]

    return {
        "build": seconds(loader),
        "sample": measured(),
        "features": measured(x=x),
        "check": check,
    }


def dgl(edges: Any, x: Any) -> dict[str, Callable[[], object]]:
    import dgl

    def build() -> Any:
        graph = dgl.graph((edges[0], edges[1]), num_nodes=len(x)).formats("csc")
        graph.create_formats_()
        return graph

    sampler, graph = dgl.dataloading.NeighborSampler(FAN_OUT[::-1]), build()
    sample = partial(sampler.sample_blocks, graph)
    batches = edges.new_tensor(SEEDS).split(BATCH_SEEDS)

    def check() -> list[Any]:
        _, seeds, blocks = sample(edges.new_tensor(CHECKED))
        return [seeds.tolist(), blocks[-1].num_edges(), x[seeds, 0].tolist()]

    options = {"batch_size": BATCH_SEEDS, "shuffle": True, "num_workers": THREADS}
    in_workers = dgl.dataloading.DataLoader(graph, edges.new_tensor(SEEDS), sampler, **options)
    epochs = partial(map, sample, batches), partial(iter, in_workers)
    sampling = best(*(rate(epoch, lambda made: len(made[1])) for epoch in epochs))
    return {"build": seconds(build), "sample": sampling, "check": check}


if __name__ == "__main__":
    import torch

    with h5py.File(sys.argv[2]) as file:
        edges, x = (torch.from_numpy(file[name][:]) for name in ("edge_index", "x"))
    serve(**{"pyg": pyg, "dgl": dgl}[sys.argv[1]](edges, x))
