"""Training steps beside PyTorch and PyG, and a transform beside SciPy."""

from functools import partial
from typing import Any

import batchwell as bw
import numpy as np

from . import peer_train
from .clock import THREADS, seconds
from .ours import our_rate
from .peers import peer
from .race import Measure, Peer, race
from .workloads import workload


def _step_seconds(model: bw.models.Model, loader: bw.Loader) -> Measure:
    """Each step has a new batch, whose loading counts too."""
    epoch = seconds(partial(bw.fit, model, loader, 1, bw.Adam(), threads=THREADS))
    return lambda: epoch() / len(loader)


def mlp() -> None:
    rng, rows = np.random.default_rng(0), 256 * 200
    ds = bw.from_arrays(
        {"x": rng.standard_normal((rows, 64), "f4"), "y": rng.integers(0, 10, rows)}
    )
    ours = _step_seconds(bw.models.mlp(ds), bw.Loader(ds, 256, threads=THREADS))
    race("An MLP's training step", ours, Peer("PyTorch", peer_train.mlp(), 1), unit="s")


def sage() -> None:
    graph = bw.Graph.open(path := workload("graph.h5"), nodes=["x", "y"])
    seeds = np.random.default_rng(0).permutation(graph.num_nodes)[: 20 * 1024]
    loader = bw.NeighborLoader(graph, [15, 10], seeds, 1024, threads=THREADS, memory_bytes=2 << 30)
    ours = _step_seconds(bw.models.sage(graph, dropout=0), loader)
    with peer("pyg", "peer_train", path) as pyg:
        trimmed = Peer("PyG with trimmed layers", partial(pyg, "step"), 5, True)
        race("GraphSAGE's training step", ours, trimmed, unit="s")


def _with_scipy(batch: bw.Batch) -> dict[str, Any]:
    rows = batch["X"].to_scipy()
    totals = np.asarray(rows.sum(1)).ravel()
    rows.data *= np.repeat(1e4 / np.where(totals == 0, 1, totals), np.diff(rows.indptr))
    np.log1p(rows.data, out=rows.data)
    return {"X": rows.toarray()}


def transform() -> None:
    cells, tape = partial(bw.open, workload("cells.h5ad"), ["X"]), bw.Tape()
    plan = tape.compile(
        X=bw.ops.to_dense(bw.ops.log1p(bw.ops.normalize_rows(tape.input("X"), 1e4)))
    )
    np.testing.assert_allclose(plan.run(cells()[:256])["X"], _with_scipy(cells()[:256])["X"], 1e-5)
    ours, theirs = (our_rate(cells, transform=own) for own in (plan, _with_scipy))
    work = "`cells.h5ad`: normalised, `log1p` and densified"
    race(work, ours, Peer("SciPy in a Python callable", theirs, 3))
