"""Runs the named rows, or all."""

import os
import sys

from . import dense, graphs, records, remote, scale, science, strings, training
from .workloads import FOLDER

ROWS = {
    row.__name__: row
    for rows in (
        (dense.images, dense.table, dense.table_raw, dense.whole, dense.resume),
        (science.cells, science.cells_gzip, science.episodes),
        (records.text, records.text_open, records.parquet),
        (strings.packed, strings.substring),
        (graphs.graph, graphs.compact),
        (remote.bucket, remote.bucket_costs, scale.scale),
        (training.mlp, training.sage, training.transform),
    )
    for row in rows
}

if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in ROWS]:
        sys.exit(f"there is no row {unknown[0]!r}; the rows are {', '.join(ROWS)}")
    os.environ["BATCHWELL_CACHE"] = str(FOLDER / "cache")
    print("A ratio above 1 means that batchwell is faster.")
    for name in sys.argv[1:] or ROWS:
        ROWS[name]()
