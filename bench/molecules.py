"""Batches of small graphs beside PyG's DataLoader, which has all of them in memory."""

from functools import partial
from typing import Any

import batchwell as bw
import pyarrow.parquet as pq

from .clock import THREADS, rate
from .ours import loader
from .race import Peer, agree, best, race
from .workloads import workload

BATCH_GRAPHS = 64


def molecules() -> None:
    import torch
    from torch_geometric.data import Data, InMemoryDataset
    from torch_geometric.loader import DataLoader

    path = workload("molecules.parquet")
    graphs = [
        Data(**{name: torch.atleast_1d(torch.tensor(part)) for name, part in row.items()})
        for some in pq.ParquetFile(path).iter_batches(4096)
        for row in some.to_pylist()
    ]
    collated = InMemoryDataset()
    collated.data, collated.slices = InMemoryDataset.collate(graphs)

    def dataset() -> bw.Dataset:
        return bw.open(path).graphs(nodes=["z", "pos"], edge_features=["bond"])

    def contents(batch: Any) -> dict[str, Any]:
        return {name: values.tolist() for name, values in batch.items()}

    first = next(iter(DataLoader(graphs, BATCH_GRAPHS)))
    own_first: Any = dataset()[:BATCH_GRAPHS]
    agree("molecules.parquet", contents(own_first.to_pyg()), contents(first))
    settings = [(own, workers) for own in (graphs, collated) for workers in (0, THREADS)]
    epochs = (partial(DataLoader, own, BATCH_GRAPHS, True, num_workers=n) for own, n in settings)
    theirs = best(*(rate(epoch, lambda batch: batch.num_graphs) for epoch in epochs))
    ours = partial(loader, dataset, batch_size=BATCH_GRAPHS)
    race(
        "`molecules.parquet`: batches of 64 small graphs",
        rate(ours, lambda batch: batch.num_graphs),
        Peer("PyG's DataLoader", theirs, 10, True),
        unit="graphs/s",
    )
    race(
        "The same, with `to_pyg()`",
        rate(ours, lambda batch: batch.to_pyg().num_graphs),
        Peer("PyG's DataLoader", theirs),
        unit="graphs/s",
    )
