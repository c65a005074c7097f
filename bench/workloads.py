"""The files that are measured. They are seeded, and written once into `.bench/`."""

import gzip
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import batchwell as bw
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet
import pyarrow.parquet as pq
import scipy.sparse as sp

from . import grid_files, media_files

FOLDER = Path(os.environ.get("BATCHWELL_BENCH_DATA", Path(__file__).parents[1] / ".bench"))
IMAGES, TABLE_ROWS, CELLS = 30_000, 2_000_000, 60_000


def images(path: Path, rng: np.random.Generator) -> None:
    """Smooth 64 by 64 pictures, gzipped one to a chunk."""
    count, shape = IMAGES, (3, 64, 64)
    with h5py.File(path, "w") as file:
        x = file.create_dataset("x", (count, *shape), "u1", chunks=(1, *shape), compression="gzip")
        for start in range(0, count, 1000):
            drift = rng.integers(-3, 4, (1000, *shape), dtype="i1").cumsum(-1, dtype="i2")
            x[start : start + 1000] = (drift + rng.integers(60, 200, (1000, 3, 1, 1))).clip(0, 255)
        file["y"] = rng.integers(0, 10, count)


def table(path: Path, rng: np.random.Generator, **filters: Any) -> None:
    """Two million rows of 64 coarse floats, 1,024 to a chunk."""
    count, step = TABLE_ROWS, 102_400
    with h5py.File(path, "w") as file:
        x = file.create_dataset("x", (count, 64), "f4", chunks=(1024, 64), **filters)
        for start in range(0, count, step):
            normal = rng.standard_normal((min(step, count - start), 64), dtype="f4")
            x[start : start + step] = np.round(normal * 64) / 64
        file["y"] = np.arange(count)


def cells(path: Path, rng: np.random.Generator, **filters: Any) -> None:
    """60,000 cells with counts for 1,000 of 20,000 genes, sorted into 14 plates."""
    count, genes, each = CELLS, 20_000, 1000
    indices = rng.integers(1, 38, (count, each), dtype="i4").cumsum(1, dtype="i4")
    counts = rng.geometric(0.6, count * each).astype("f4")
    parts = (counts, indices.clip(max=genes - 1).ravel(), np.arange(count + 1) * each)
    matrix = sp.csr_matrix(parts, (count, genes))
    matrix.sum_duplicates()
    plates = {"plate": pd.Categorical(np.arange(count) * 14 // count)}
    obs = pd.DataFrame(plates, index=[f"c{cell}" for cell in range(count)])
    ad.AnnData(matrix, obs).write_h5ad(path, **filters)


def molecules(path: Path, rng: np.random.Generator) -> None:
    """100,000 graphs of 9 to 27 nodes and twice as many edges, which is about the size of QM9's."""
    nodes = rng.integers(9, 28, 100_000)

    def lists(lengths: Any, items: Any) -> pa.Array:
        return pa.ListArray.from_arrays(np.cumsum([0, *lengths]), items)

    ends = rng.integers(0, np.repeat(nodes, 4 * nodes))
    columns = {
        "z": lists(nodes, rng.integers(1, 10, nodes.sum())),
        "pos": lists(nodes, lists([3] * nodes.sum(), rng.standard_normal(3 * nodes.sum(), "f4"))),
        "edge_index": lists([2] * len(nodes), lists(np.repeat(2 * nodes, 2), ends)),
        "bond": lists(2 * nodes, rng.integers(0, 4, 2 * nodes.sum())),
        "y": rng.standard_normal(len(nodes), "f4"),
    }
    pq.write_table(pa.table(columns), path)


def episodes(path: Path, rng: np.random.Generator) -> None:
    """2,000 episodes of 100 to 400 steps, each in a group of its own."""
    with h5py.File(path, "w") as file:
        for nth, steps in enumerate(rng.integers(100, 400, 2000)):
            file[f"data/demo_{nth}/obs"] = rng.standard_normal((steps, 128), dtype="f4")
            file[f"data/demo_{nth}/actions"] = rng.standard_normal((steps, 7), dtype="f4")


def graph(path: Path, rng: np.random.Generator) -> None:
    """A million nodes of very uneven degrees, with 100 features, and 25 million edges."""
    nodes, pairs = 1_000_000, 12_500_000
    names = rng.permutation(nodes)
    a, b = (names[(rng.random(pairs) ** 2 * nodes).astype("i8")] for _ in range(2))
    with h5py.File(path, "w") as file:
        file["edge_index"] = np.stack([np.r_[a, b], np.r_[b, a]])
        file["x"] = rng.standard_normal((nodes, 100), dtype="f4")
        file["y"] = rng.integers(0, 47, nodes)


def text(path: Path, _: np.random.Generator) -> None:
    """About a million short lines: Debian's list of packages, after `apt-get update`."""
    lines = subprocess.check_output(["apt-cache", "dumpavail"], text=True).splitlines()
    hashes = ("SHA256", "MD5sum", "Description-md5")
    kept = [line for line in lines if line and not line.startswith(hashes)]
    if len(kept) < 100_000:
        raise SystemExit("the text rows need Debian's list of packages; run apt-get update")
    with path.open("w") as file:
        file.writelines(json.dumps({"id": n, "text": line}) + "\n" for n, line in enumerate(kept))


def text_parquet(path: Path, _: np.random.Generator) -> None:
    """The same, as pyarrow writes it by default."""
    pyarrow.parquet.write_table(pyarrow.json.read_json(workload("text.jsonl")), path)


def documents(path: Path, rng: np.random.Generator) -> None:
    """The manuals of Linux and Python, and a dictionary, cut into documents of uneven lengths."""
    with tempfile.TemporaryDirectory() as folder:
        packages = ["linux-doc-6.1", "python3.11-doc", "dict-gcide"]
        subprocess.run(["apt-get", "download", "-qq", *packages], cwd=folder, check=True)
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)
        pages = [page.read_text() for page in sorted(Path(folder).rglob("*.rst.txt"))]
        (dictionary,) = Path(folder).rglob("gcide.dict.dz")
        pages.append(gzip.decompress(dictionary.read_bytes()).decode("latin-1"))
    with path.open("w") as file:
        for page in pages:
            start = 0
            while start < len(page):
                gap = page.find("\n\n", start + int(rng.lognormal(7.5, 1.1)))
                end = len(page) if gap < 0 else gap + 2
                print(json.dumps({"text": page[start:end]}, ensure_ascii=False), file=file)
                start = end


def documents_gzip(path: Path, _: np.random.Generator) -> None:
    path.write_bytes(gzip.compress(workload("documents.jsonl").read_bytes(), 6))


def rechunked(source: str, path: Path, _: np.random.Generator) -> None:
    """With the chunks that h5py picks by itself, which cut every axis."""
    with h5py.File(workload(source)) as old, h5py.File(path, "w") as file:
        file.create_dataset("x", data=old["x"][:], compression="gzip", shuffle=old["x"].shuffle)
        file["y"] = old["y"][:]


def _coarse(rng: np.random.Generator, *shape: int) -> Any:
    return np.round(rng.standard_normal(shape, dtype="f4") * 64) / 64


def volumes(path: Path, rng: np.random.Generator) -> None:
    with h5py.File(path, "w") as file:
        x = _coarse(rng, 128, 100, 100, 100)
        file.create_dataset("x", data=x, chunks=(1, *x.shape[1:]), compression=1, shuffle=True)
        file["y"] = np.arange(len(x))


def signal(path: Path, rng: np.random.Generator) -> None:
    with h5py.File(path, "w") as file:
        x = _coarse(rng, 60_000_000)
        file.create_dataset("x", data=x, chunks=(65_536,), compression=1, shuffle=True)


def wide(path: Path, rng: np.random.Generator) -> None:
    columns = {f"c{nth:03}": _coarse(rng, 400_000) for nth in range(200)}
    if path.suffix == ".parquet":
        return pyarrow.parquet.write_table(pyarrow.table(columns), path)  # type: ignore[no-any-return]
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            file.create_dataset(name, data=values, chunks=(1024,), compression=1, shuffle=True)


def table_parquet(path: Path, _: np.random.Generator) -> None:
    """The values of `table.h5` as 65 columns, as pyarrow writes them by default."""
    with h5py.File(workload("table.h5")) as file:
        columns = {f"c{nth:02}": values for nth, values in enumerate(file["x"][:].T)}
        pq.write_table(pa.table(columns | {"y": file["y"][:]}), path)


def parts(path: Path, rng: np.random.Generator) -> None:
    path.mkdir(exist_ok=True)
    for nth in range(2000):
        with h5py.File(path / f"{nth}.h5", "w") as file:
            file.create_dataset("x", data=_coarse(rng, 256, 64), compression="gzip")
            file["y"] = np.arange(256) + 256 * nth


WRITERS: dict[str, Callable[[Path, np.random.Generator], None]] = {
    "images.h5": images,
    "table.h5": partial(table, compression="gzip", shuffle=True),
    "table_raw.h5": table,
    "cells.h5ad": cells,
    "cells_gzip.h5ad": partial(cells, compression="gzip"),
    "episodes.h5": episodes,
    "graph.h5": graph,
    "molecules.parquet": molecules,
    "text.jsonl": text,
    "text.parquet": text_parquet,
    "documents.jsonl": documents,
    "documents.jsonl.gz": documents_gzip,
    "table_auto.h5": partial(rechunked, "table.h5"),
    "images_auto.h5": partial(rechunked, "images.h5"),
    "volumes.h5": volumes,
    "signal.h5": signal,
    "wide.h5": wide,
    "wide.parquet": wide,
    "table.parquet": table_parquet,
    "parts": parts,
    "weather_v2.zarr": partial(grid_files.weather, version=2),
    "weather_v3.zarr": partial(grid_files.weather, version=3, shards=(80, *grid_files.GRID)),
    "scans": grid_files.scans,
    "clips_h264.mp4": partial(
        media_files.video, "libx264", {"g": "30", "crf": "23", "preset": "veryfast"}
    ),
    "robot_av1.mp4": partial(
        media_files.video, "libsvtav1", {"g": "2", "crf": "30", "preset": "12"}
    ),
    "photos": media_files.photos,
    "photo_shards": lambda path, _: media_files.shards_of(workload("photos"), path),
    "clips_wav": partial(media_files.clips, "wav"),
    "clips_flac": partial(media_files.clips, "flac"),
    "small_photos": media_files.small_photos,
}


def workload(name: str, is_read: bool = True) -> Path:
    """The file, written if need be, and warm in the page cache."""
    path = FOLDER / name
    if not path.exists():
        print(f"writing {path}", flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{name}")
        WRITERS[name](draft, np.random.default_rng(20261225))
        draft.rename(path)
    for part in filter(Path.is_file, [path, *path.rglob("*")] if is_read else []):
        with part.open("rb") as file:
            while file.read(1 << 24):
                pass
    return path


def columns_of(name: str) -> list[str]:
    return ["X", "obs/plate"] if name.endswith(".h5ad") else list(bw.open(FOLDER / name).columns)


def opener(name: str, **options: Any) -> Callable[[], bw.Dataset]:
    return partial(bw.open, workload(name), columns_of(name), **options)
