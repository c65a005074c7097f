"""annbatch, on a converted copy of an .h5ad file."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import annbatch
import zarr

from .clock import BATCH_SIZE, rate
from .digest import digest
from .peers import serve
from .race import best


def epoch(collection: object, run: int = 64) -> Iterator[Any]:
    options = {"chunk_size": run, "preload_nchunks": 16_384 // run, "shuffle": True, "to": None}
    loader = annbatch.Loader(batch_size=BATCH_SIZE, **options)
    return (batch["X"] for batch in loader.use_collection(collection))


if __name__ == "__main__":
    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    with tempfile.TemporaryDirectory() as folder:
        cells = annbatch.DatasetCollection(f"{folder}/cells.zarr").add_adatas([sys.argv[1]])
        serve(
            rate=best(
                *(rate(partial(epoch, cells, run), lambda x: x.shape[0]) for run in (64, 256))
            ),
            digest=lambda: digest([x] for x in epoch(cells)),
        )
