"""Neighbour sampling beside PyG and DGL, and id compaction beside NumPy and pandas."""

import tempfile
from functools import partial
from typing import Any

import batchwell as bw
import numpy as np
import pandas as pd

from .clock import MEMORY_BYTES, THREADS, least_seconds, rows_per_second
from .peer_graph import BATCH_SEEDS, FAN_OUT, SEEDS
from .peers import run_peer
from .report import report
from .workloads import workload


def graph() -> None:
    path, seeds = workload("graph.h5"), np.random.default_rng(0).permutation(1_000_000)[:SEEDS]
    peers = {
        name: run_peer(name.lower(), "peer_graph", name.lower(), path) for name in ("PyG", "DGL")
    }

    def beside(figure: str, best: str, target: float, scale: float = 1) -> dict[str, Any]:
        measured = {name: own[figure] for name, own in peers.items() if figure in own}
        return {n: (value * scale, target if n == best else None) for n, value in measured.items()}

    def rate(memory_bytes: int, **options: Any) -> float:
        def epoch() -> bw.NeighborLoader:
            opened = bw.Graph.open(path, threads=THREADS, **options)
            return bw.NeighborLoader(
                opened,
                FAN_OUT,
                seeds,
                BATCH_SEEDS,
                True,
                threads=THREADS,
                memory_bytes=memory_bytes,
            )

        return rows_per_second(epoch, lambda batch: batch.batch_size)

    def build() -> None:
        with tempfile.TemporaryDirectory(dir=path.parent) as cache:
            bw.Graph.open(path, cache_dir=cache, threads=THREADS)

    report(
        "graph.h5: building the adjacency",
        1000 * least_seconds(build),
        beside("build", "PyG", 4, 1000),
        "ms",
    )
    bw.Graph.open(path)
    report(
        "graph.h5: seeds, with fan-out 15, 10, 5", rate(MEMORY_BYTES), beside("sample", "DGL", 6)
    )
    report(
        "graph.h5: the same with 100 features",
        rate(2 << 30, nodes=["x"]),
        beside("features", "PyG", 10),
    )


def compact() -> None:
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 1 << 62, 2_000_000)[(rng.random(10_000_000) ** 2 * 2e6).astype(int)]

    def ours(threads: int) -> tuple[Any, Any]:
        table = bw.compact_ids(ids, threads=threads)
        return table.map(ids), table.unique

    if not all(map(np.array_equal, ours(THREADS), pd.factorize(ids))):
        raise SystemExit("compact_ids and pandas.factorize disagree")
    peers = {
        "numpy.unique, with the inverse": partial(np.unique, ids, return_inverse=True),
        "pandas.factorize": partial(pd.factorize, ids),
    }
    others: dict[str, Any] = {name: (1000 * least_seconds(run), 1) for name, run in peers.items()}
    for threads in (1, THREADS):
        work = f"compact_ids and map: 10 million ids, threads={threads}"
        report(work, 1000 * least_seconds(partial(ours, threads)), others, "ms")
