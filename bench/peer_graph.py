"""Prints the seeds a second that PyG or DGL samples, and the seconds that its adjacency takes."""

import json
import sys
import time
from functools import partial
from typing import Any

import h5py
import torch

from .clock import THREADS, rows_per_second

FAN_OUT, SEEDS, BATCH_SEEDS = [15, 10, 5], 102_400, 1024


def pyg(edges: Any, x: Any, seeds: Any) -> dict[str, float]:
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    figures = {"build": float("inf"), "sample": 0.0, "features": 0.0}
    for name, own in ("sample", {"num_nodes": len(x)}), ("features", {"x": x}):
        for workers in (0, THREADS):
            started = time.perf_counter()
            options = {"num_workers": workers, "persistent_workers": workers > 0}
            data = Data(edge_index=edges, **own)
            loader = NeighborLoader(
                data, FAN_OUT, seeds, batch_size=BATCH_SEEDS, shuffle=True, **options
            )
            figures["build"] = min(figures["build"], time.perf_counter() - started)
            rate = rows_per_second(partial(iter, loader), lambda batch: batch.batch_size)
            figures[name] = max(figures[name], rate)
    return figures


def dgl(edges: Any, x: Any, seeds: Any) -> dict[str, float]:
    import dgl

    started = time.perf_counter()
    graph = dgl.graph((edges[0], edges[1]), num_nodes=len(x)).formats("csc")
    graph.create_formats_()
    built = time.perf_counter() - started
    sample = partial(dgl.dataloading.NeighborSampler(FAN_OUT[::-1]).sample_blocks, graph)
    rate = rows_per_second(lambda: map(sample, seeds.split(BATCH_SEEDS)), lambda made: len(made[1]))
    return {"build": built, "sample": rate}


if __name__ == "__main__":
    with h5py.File(sys.argv[2]) as file:
        edges, x = (torch.from_numpy(file[name][:]) for name in ("edge_index", "x"))
    peer = {"pyg": pyg, "dgl": dgl}[sys.argv[1]]
    print(json.dumps(peer(edges, x, torch.randperm(len(x))[:SEEDS])))
