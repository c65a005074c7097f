"""Neighbour sampling beside PyG and DGL, and id compaction beside NumPy and pandas."""

import tempfile
from functools import partial
from typing import Any

import batchwell as bw
import numpy as np
import pandas as pd

from .clock import MEMORY_BYTES, THREADS, rate, seconds
from .peer_graph import BATCH_SEEDS, CHECKED, FAN_OUT, SEEDS
from .peers import peer
from .race import Peer, agree, race
from .workloads import FOLDER, workload


def loader(features: bool = False, seeds: Any = SEEDS, **opening: Any) -> bw.NeighborLoader:
    nodes = ["x"] if features else None
    graph = bw.Graph.open(FOLDER / "graph.h5", nodes=nodes, threads=THREADS, **opening)
    budget = 2 << 30 if features else MEMORY_BYTES
    options: dict[str, Any] = {"threads": THREADS, "memory_bytes": budget}
    return bw.NeighborLoader(graph, FAN_OUT, seeds, BATCH_SEEDS, seeds is SEEDS, **options)


def graph() -> None:
    path = workload("graph.h5")

    def build() -> float:
        with tempfile.TemporaryDirectory(dir=FOLDER) as cache:
            return seconds(partial(bw.Graph.open, path, cache_dir=cache, threads=THREADS))()

    batch = next(iter(loader(True, CHECKED)))
    first = batch["x"][:BATCH_SEEDS, 0].tolist()
    checked = [batch.n_id[:BATCH_SEEDS].tolist(), batch.num_sampled_edges[0], first]
    with (
        peer("pyg", "peer_graph", "pyg", path) as pyg,
        peer("dgl", "peer_graph", "dgl", path) as dgl,
    ):
        agree("graph.h5", [checked] * 2, [pyg("check"), dgl("check")])
        race(
            "`graph.h5`: building the adjacency",
            build,
            Peer("PyG", partial(pyg, "build"), 4),
            Peer("DGL", partial(dgl, "build")),
            unit="s",
        )
        race(
            "`graph.h5`: fan-out 15, 10, 5",
            rate(loader, lambda batch: batch.batch_size),
            Peer("DGL", partial(dgl, "sample"), 6, True),
            Peer("PyG", partial(pyg, "sample")),
            unit="seeds/s",
        )
        race(
            "`graph.h5`: the same with 100 features",
            rate(partial(loader, True), lambda batch: batch.batch_size),
            Peer("PyG", partial(pyg, "features"), 10, True),
            unit="seeds/s",
        )


def compact() -> None:
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 1 << 62, 2_000_000)[(rng.random(10_000_000) ** 2 * 2e6).astype(int)]

    def ours(threads: int) -> tuple[Any, Any]:
        table = bw.compact_ids(ids, threads=threads)
        return table.map(ids), table.unique

    agree("compact_ids", True, all(map(np.array_equal, ours(THREADS), pd.factorize(ids))))
    for threads in (1, THREADS):
        race(
            f"`compact_ids` and `map` of 10M ids, `threads={threads}`",
            seconds(partial(ours, threads)),
            Peer("`numpy.unique`", seconds(partial(np.unique, ids, return_inverse=True)), 1),
            Peer("`pandas.factorize`", seconds(partial(pd.factorize, ids)), 1),
            unit="s",
        )
