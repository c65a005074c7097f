"""Robot demonstrations in HDF5 groups, as two observations and the next eight actions."""

import tempfile

import batchwell as bw
import h5py
import numpy as np

with tempfile.TemporaryDirectory() as folder:
    rng = np.random.default_rng(0)
    with h5py.File(f"{folder}/demos.h5", "w") as file:
        for nth, length in enumerate(rng.integers(20, 60, 50)):
            file[f"data/demo_{nth}/obs"] = rng.standard_normal((length, 12), "f4")
            file[f"data/demo_{nth}/actions"] = rng.standard_normal((length, 7), "f4")

    columns = {"obs": "data/*/obs", "act": "data/*/actions"}
    steps = bw.open(f"{folder}/demos.h5", columns, cache_dir=folder)
    train, test = steps.split([0.9, 0.1], by="@episode")
    windows = train.windows({"obs": ("obs", [-1, 0]), "act": ("act", range(8))}, pad=True)

    padding = 0
    for batch in bw.Loader(windows, 64, shuffle=True):
        padding += batch.missing("act").sum()  # leave these out of the loss
    print(f"{len(windows)} windows, of which the last batch is {batch}")
    print(f"{padding / (8 * len(windows)):.0%} of the actions are padding")
