"""Small files under the names that the manual's examples use."""

import gzip
import json
import runpy
import warnings
from pathlib import Path

import anndata as ad
import h5py
import netCDF4
import nibabel
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
import xarray as xr
import zarr
from helpers import write_h5
from media_helpers import encoded, photo, recording, write_files, write_tar
from token_helpers import as_jsonl, numerals, random_documents
from video_helpers import write_video

from bench.language import write_megatron


def _arrays(rng):
    x, y = rng.integers(0, 255, (300, 3, 32, 32), "u1"), np.arange(300) % 10
    write_h5("train.h5", x=(x, {"chunks": (10, 3, 32, 32), "compression": 1}), y=y, **{"meta/y": y})
    np.save("x.npy", x), np.save("y.npy", y)
    write_h5("features.h5", id=np.arange(2000), x=np.ones((2000, 2)))
    write_h5("scan.h5", volume=np.ones((12, 8, 8), "u1"))
    for nth in range(2):
        write_h5(f"parts/{nth}.h5", images=x[:20], **{"meta/label": y[:20]})
        volume = np.ones((70, 66, 64), "u1")
        write_h5(f"scans/{nth}.h5", volume=volume, mask=volume, label=nth)
    with h5py.File("demos.h5", "w") as file:
        for nth in range(10):
            file[f"data/{nth}/obs"], file[f"data/{nth}/actions"] = np.ones((2, 20, 3))
    edges, is_early = rng.integers(0, 300, (2, 2000)), np.arange(300) < 200
    nodes = {
        "x": rng.random((300, 8), "f4"),
        "y": y,
        "train_mask": is_early,
        "test_mask": ~is_early,
    }
    write_h5("cora.h5", edge_index=edges, **nodes)
    molecule = {"z": [6, 1], "pos": [[0.0] * 3] * 2, "edge_index": [[0], [1]], "bond": [1]}
    pq.write_table(pa.Table.from_pylist([molecule] * 5), "qm9.parquet")
    pd.DataFrame({"id": range(300), "mass": y, "species": y % 3}).to_csv(
        "penguins.csv", index=False
    )


def _science(rng):
    for nth in range(2):
        with netCDF4.Dataset(f"era5/{nth}.nc", "w") as file:
            file.createDimension("time", None), file.createDimension("lat", 60)
            time = file.createVariable("time", "f8", "time")
            time.units, time[:] = "hours since 2000-01-01", np.arange(24) + 24 * nth
            file.createVariable("lat", "f4", "lat")[:] = range(60)
            file.createVariable("t2m", "f4", ("time", "lat"))[:] = rng.random((24, 60))
    obs = pd.DataFrame({"cell_type": pd.Categorical(["B", "T"] * 30)}, list(map(str, range(60))))
    cells = ad.AnnData(sp.random(60, 20, 0.3, "csr", "f4", rng=0), obs)
    for name in ("atlas/0", "atlas/1", "cells", "new"):
        cells.write_h5ad(f"{name}.h5ad")
    return cells


def _grids(cells):
    axes = {"time": pd.date_range("2019-12-29", periods=20, freq="6h"), "level": [500, 850]}
    axes |= {"lat": [60, 45, 30], "lon": [0, 120, 240]}
    data = xr.Dataset({name: (list(axes), np.ones((20, 2, 3, 3))) for name in "tu"}, axes)
    for folder in ("reanalysis", "imagesTr", "labelsTr"):
        Path(folder).mkdir()
    for name in data:
        data[[name]].to_netcdf(f"reanalysis/{name}.nc")
    data["t"][0, 0].drop_vars(["time", "level"]).rename("land").to_netcdf("static.nc")
    with warnings.catch_warnings(action="ignore"):
        data.to_zarr("era5.zarr"), cells.write_zarr("cells.zarr")
    zarr.create_group("scan.ome.zarr").create_array("0", data=np.ones((2, 8, 8)))
    write_h5("simulations.h5", velocity=np.ones((3, 5, 4, 4)))
    for folder in ("imagesTr", "labelsTr"):
        nibabel.Nifti1Image(np.ones((70, 66, 9), "u1"), None).to_filename(f"{folder}/0.nii.gz")


def _text():
    pd.DataFrame({"id": np.arange(2000), "label": 1}).to_csv("labels.csv", index=False)
    pd.DataFrame({"text": ["a dog", "a cat"] * 9}).to_parquet("captions/a.parquet")
    Path("sales.csv").write_text("Sales\nin euros\nitem;price\ntea;1,5\nrice;2,25\n")
    Path("atis.train.ctf").write_text("0 |S0 178:1 |S1 14:1\n0 |S0 479:1\n")
    Path("crawl/a.jsonl").write_text(json.dumps({"text": "a"}) + "\n{broken\n")


def _tables():
    for folder in ("imdb", "events/day=2024-01-31"):
        Path(folder).mkdir(parents=True)
    for name in ("imdb/train", "imdb/test", "events/day=2024-01-31/part-0"):
        pq.write_table(pa.table({"label": ["neg", "pos"]}), f"{name}.parquet")


def _media():
    files = {f"train/{'ab'[nth % 2]}/{nth}.jpg": encoded(photo(nth), "JPEG") for nth in range(6)}
    write_files(Path("photos"), files | {"train.csv": "\n".join(["file", *files]).encode()})
    write_files(Path("photos"), {"val/b/0.jpg": files["train/b/1.jpg"]})
    sample = {"jpg": files["train/a/0.jpg"], "seg.png": encoded(photo(0)[..., 0] % 3), "cls": b"1"}
    write_tar("shards/0.tar", {f"{n}.{end}": sample[end] for n in range(3) for end in sample})
    pq.write_table(pa.table({"image": list(files.values())}), "hub/0.parquet")
    write_files(Path("speech"), {"yes/0.wav": (silence := recording(np.zeros(800), 8000))})
    transcripts = b"file_name,transcription\n0.wav,Good morning\n"
    write_files(Path("talks"), {"0.wav": silence, "metadata.csv": transcripts})


def write_language(folder):
    for name in ("web", "code", "models/tiny"):
        (folder / name).mkdir(parents=True)
    (tokenizer := numerals()).add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(folder / "models/tiny/tokenizer.json"))
    template = "{% for message in messages %}{{ message.content }} <|endoftext|> {% endfor %}"
    (folder / "models/tiny/chat_template.jinja").write_text(template)
    for nth in range(2):
        lines = as_jsonl(random_documents(200, nth))
        (folder / f"web/{nth}.jsonl.gz").write_bytes(gzip.compress(lines))
    pq.write_table(pa.table({"text": ["1 2 3 " * 100] * 30}), folder / "code/a.parquet")
    messages = [{"role": "user", "content": "1 2"}, {"role": "assistant", "content": "3"}]
    (folder / "sft.jsonl").write_text(json.dumps({"messages": messages}) + "\n")
    write_megatron(folder / "corpus", np.array([3, 4]))
    np.arange(3000, dtype="u2").tofile(folder / "train.bin")


def write():
    """Into the working folder."""
    for folder in ("parts", "scans", "era5", "atlas", "captions", "crawl", "shards", "hub"):
        Path(folder).mkdir()
    _arrays(rng := np.random.default_rng(0))
    _grids(_science(rng))
    _text()
    _tables()
    _media()
    write_language(Path())
    for name in ("run", "walk"):
        for nth in range(2):
            write_video(Path(f"clips/{name}/{nth}.mp4"), range(50))
    runpy.run_path(str(Path(__file__).parents[1] / "examples/robot_policy.py"))["write"](
        Path("pusht"), 2
    )
