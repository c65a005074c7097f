"""Writes an HDF5 file with h5py, shuffles it, stops in the middle of the epoch and resumes."""

import json
import tempfile
import time
from pathlib import Path

import batchwell as bw
import h5py
import numpy as np

ROWS = 200_000

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "train.h5")
    x = np.random.default_rng(0).integers(0, 100, (ROWS, 32)).astype("float32")
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, chunks=(1024, 32), compression="gzip", shuffle=True)
        file["y"] = np.arange(ROWS) * 10 // ROWS
    ds = bw.open(path, cache_dir=folder)
    print(ds)

    started = time.perf_counter()
    served = []
    loader = bw.Loader(ds, 256, shuffle=True)
    for step, batch in enumerate(loader, start=1):
        served.append(batch)
        if step == 300:
            break
    checkpoint = json.dumps(loader.state_dict())
    print(f"stopped at step {step} of {len(loader)}; the state is {checkpoint}")

    loader = bw.Loader(ds, 256, shuffle=True)
    loader.load_state_dict(json.loads(checkpoint))
    served.extend(loader)
    seconds = time.perf_counter() - started

    rows = np.concatenate([batch.rows for batch in served])
    assert np.array_equal(np.sort(rows), np.arange(ROWS))
    assert np.array_equal(np.concatenate([batch["x"] for batch in served]), x[rows])
    print(f"resumed; the labels of one batch begin {served[-2]['y'][:12]}")
    print(f"each of {ROWS:,} rows came once, with the right values, in {seconds * 1000:.0f} ms")
