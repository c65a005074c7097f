"""Runs the named rows, or all. `publish` puts each row's latest results into the docs."""

import os
import pickle
import sys

from . import (
    dense,
    device,
    graphs,
    grids,
    language,
    media,
    molecules,
    records,
    remote,
    scale,
    scaling,
    science,
    shapes,
    steady,
    strings,
    training,
    video,
)
from .publish import publish
from .race import RESULTS
from .workloads import FOLDER

SECTIONS = {
    "arrays": [
        dense.images,
        dense.table,
        dense.table_raw,
        dense.whole,
        dense.resume,
        science.cells,
        science.cells_gzip,
        science.cell_views,
        science.episodes,
        remote.bucket,
    ],
    "text": [
        records.text,
        records.text_open,
        records.parquet,
        strings.packed,
        strings.substring,
        strings.fsst,
    ],
    "tokens": [language.tokens, language.mixture],
    "pictures and sound": [media.photos, media.photo_shards, media.sound, media.large_folder],
    "zarr and scans": [grids.weather, grids.weather_bucket, grids.scans],
    "video": [video.video],
    "graphs and training": [
        graphs.graph,
        molecules.molecules,
        graphs.compact,
        training.mlp,
        training.sage,
        training.transform,
    ],
    "other shapes": [
        shapes.auto_chunks,
        shapes.row_sizes,
        shapes.columns,
        shapes.large_parquet,
        shapes.batch_sizes,
        shapes.small_files,
        shapes.subset,
        shapes.cold,
    ],
    "in a loop": [
        steady.waiting,
        device.device,
        steady.first_batch,
        steady.threads,
        steady.tenfold,
        steady.disk_cache,
    ],
    "many cores": [scaling.scaling],
    "a very large job": [remote.bucket_costs, scale.scale],
}
ROWS = {row.__name__: row for rows in SECTIONS.values() for row in rows}
SAVED = FOLDER / "results"


def run(name: str) -> None:
    RESULTS.clear()
    ROWS[name]()
    SAVED.mkdir(parents=True, exist_ok=True)
    (SAVED / name).write_bytes(pickle.dumps(RESULTS))


def publish_saved() -> None:
    if lacking := [name for name in ROWS if not (SAVED / name).exists()]:
        sys.exit(f"run these rows first: {' '.join(lacking)}")
    saved = {name: pickle.loads((SAVED / name).read_bytes()) for name in ROWS}
    publish(
        {
            name: {row.__name__: saved[row.__name__] for row in rows}
            for name, rows in SECTIONS.items()
        }
    )


if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in [*ROWS, "publish"]]:
        sys.exit(f"there is no row {unknown[0]!r}; the rows are {', '.join(ROWS)}")
    os.environ["BATCHWELL_CACHE"] = str(FOLDER / "cache")
    print("A ratio above 1 is in batchwell's favour.")
    for name in sys.argv[1:] or ROWS:
        publish_saved() if name == "publish" else run(name)
