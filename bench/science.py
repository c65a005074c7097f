"""Single-cell matrices beside scDataset and annbatch, and windows over episodes."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import batchwell as bw
import numpy as np
from scdataset import BlockShuffling, scDataset
from torch.utils.data import DataLoader

from .clock import BATCH_SIZE, THREADS, batchwell_rate, inflate_seconds, rows_per_second
from .report import report
from .workloads import FOLDER, workload

COLUMNS = ["X", "obs/plate"]


def _scdataset(path: Path) -> float:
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

    return max(rows_per_second(partial(epoch, n), lambda x: x.shape[0]) for n in (0, THREADS))


def _annbatch(path: Path) -> float | None:
    """It needs Python 3.12, so it has an environment of its own."""
    uv, python = Path(sys.executable).with_name("uv"), FOLDER / "annbatch/bin/python"
    try:
        if not python.exists():
            subprocess.run([uv, "venv", "-q", "-p", ">=3.12", python.parents[1]], check=True)
        subprocess.run([uv, "pip", "install", "-q", "-p", python, "annbatch", "zarrs"], check=True)
    except subprocess.CalledProcessError:
        print("annbatch is left out: it could not be installed under Python 3.12 or later")
        return None
    script = Path(__file__).with_name("peer_annbatch.py")
    return float(subprocess.check_output([python, script, path]).split()[-1])


def _views(path: Path, whole: float) -> None:
    keep = np.random.default_rng(0).random(60_000) < 0.8
    genes = [str(gene) for gene in np.random.default_rng(0).permutation(20_000)[:3000]]
    views: dict[str, tuple[Callable[[], bw.Dataset], float | None]] = {
        "a split that keeps 80%": (lambda: bw.open(path, COLUMNS).split([0.8, 0.2])[0], None),
        "a mask that keeps 80%": (lambda: bw.open(path, COLUMNS).subset(keep), None),
        "3,000 of 20,000 genes": (partial(bw.open, path, COLUMNS, genes=genes), 1),
        "dense=True": (partial(bw.open, path, COLUMNS, dense=True), None),
    }
    for name, (view, target) in views.items():
        report(f"{path.name}, {name}", batchwell_rate(view), {"the whole": (whole, target)})


def cells() -> None:
    path = workload("cells.h5ad")
    others: dict[str, tuple[float, float | None]] = {"scDataset": (_scdataset(path), None)}
    if annbatch := _annbatch(path):
        others["annbatch, after its conversion"] = (annbatch, 3)
    ours = batchwell_rate(partial(bw.open, path, COLUMNS))
    report("cells.h5ad: CSR, no filters", ours, others)
    _views(path, ours)


def cells_gzip() -> None:
    path = workload("cells_gzip.h5ad")
    floor = 60_000 / inflate_seconds(path, "X/data", "X/indices")
    ours = batchwell_rate(partial(bw.open, path, COLUMNS))
    others = {"libdeflate alone": (floor, 0.7), "scDataset": (_scdataset(path), 5)}
    report("cells_gzip.h5ad: CSR, gzip", ours, dict(others))
    _views(path, ours)


def episodes() -> None:
    steps = bw.open(workload("episodes.h5"), {"obs": "data/*/obs", "act": "data/*/actions"})
    some = steps.subset(steps.select("@episode")[:]["@episode"] % 5 > 0)
    rates = [batchwell_rate(partial(of.windows, 16, pad=True)) for of in (some, steps)]
    work = "episodes.h5, opened once: windows of 16 over 80% of the episodes"
    report(work, rates[0], {"over all episodes": (rates[1], None)})
