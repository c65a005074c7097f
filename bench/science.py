"""Single-cell matrices beside scDataset and annbatch, and windows over episodes."""

from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import batchwell as bw
import numpy as np
from scdataset import BlockShuffling, scDataset
from torch.utils.data import DataLoader

from .clock import BATCH_SIZE, THREADS, rate
from .digest import digest
from .ours import floor, our_digest, our_rate
from .peers import peer
from .race import Measure, Peer, agree, best, race
from .workloads import CELLS, opener, workload


def _scdataset(path: Path) -> Measure:
    backed = ad.read_h5ad(path, backed="r")

    def epoch(workers: int) -> Any:
        batches = scDataset(
            backed,
            BlockShuffling(block_size=64),
            BATCH_SIZE,
            fetch_factor=64,
            fetch_callback=lambda cells, rows: cells.X[rows],
        )
        return DataLoader(batches, None, num_workers=workers, collate_fn=lambda batch: batch)

    agree(path.name, our_digest(partial(bw.open, path, "X")), digest([x] for x in epoch(0)))
    return best(*(rate(partial(epoch, workers), lambda x: x.shape[0]) for workers in (0, THREADS)))


def cells() -> None:
    path = workload("cells.h5ad")
    with peer("annbatch", "peer_annbatch", path) as annbatch:
        agree(path.name, our_digest(partial(bw.open, path, "X")), annbatch("digest"))
        race(
            "`cells.h5ad`: sparse",
            our_rate(opener(path.name)),
            Peer("annbatch", partial(annbatch, "rate"), 3, True),
            Peer("scDataset", _scdataset(path)),
        )


def cells_gzip() -> None:
    path = workload("cells_gzip.h5ad")
    race(
        "`cells_gzip.h5ad`: sparse, gzip",
        our_rate(opener(path.name)),
        floor(path, CELLS, "X/data", "X/indices", target=0.7),
        Peer("scDataset", _scdataset(path), 5, True),
    )


def _views(name: str) -> None:
    genes = [str(gene) for gene in np.random.default_rng(0).permutation(20_000)[:3000]]
    whole = our_rate(opened := opener(name))
    split = our_rate(lambda: opened().split([0.8, 0.2])[0])
    race(f"`{name}`: a split that keeps 80%", split, Peer("the whole", whole))
    some = our_rate(opener(name, genes=genes))
    race(f"`{name}`: 3,000 of 20,000 genes", some, Peer("the whole", whole, 1))


def cell_views() -> None:
    _views("cells.h5ad")
    _views("cells_gzip.h5ad")


def episodes() -> None:
    steps = bw.open(workload("episodes.h5"), {"obs": "data/*/obs", "act": "data/*/actions"})
    some = steps.subset(steps.select("@episode")[:]["@episode"] % 5 > 0)
    ours, whole = (our_rate(partial(of.windows, 16, pad=True)) for of in (some, steps))
    race("`episodes.h5`: windows of 16 over 80% of them", ours, Peer("all episodes", whole))
