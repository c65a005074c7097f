"""Converts an .h5ad file for annbatch, and prints the rows a second that its loader serves."""

import sys
import tempfile
import time
import warnings

import annbatch
import zarr


def rate(collection: object) -> float:
    rows, started = 0, time.perf_counter()
    while time.perf_counter() - started < 2:
        loader = annbatch.Loader(
            batch_size=256, chunk_size=64, preload_nchunks=256, shuffle=True, to=None
        )
        rows += sum(batch["X"].shape[0] for batch in loader.use_collection(collection))
    return rows / (time.perf_counter() - started)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    with tempfile.TemporaryDirectory() as folder:
        converted = annbatch.DatasetCollection(f"{folder}/cells.zarr").add_adatas([sys.argv[1]])
        print(max(rate(converted), rate(converted)))
