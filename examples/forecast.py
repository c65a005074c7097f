"""From ERA5-like files or a Zarr store to normalised inputs and targets for a 24-hour forecast.

Run it with a folder or a store that has t and u for 2019 and 2020, or with no argument to use
made-up files.
"""

import sys
import tempfile
from pathlib import Path

import batchwell as bw
import netCDF4
import numpy as np


def loaders(source: str | Path) -> list[bw.Loader]:
    """The training and the test loader. Both are standardised by the training years."""
    box = {"level": [500, 700, 850], "lat": (30, 60), "lon": (-30, 40)}
    ds = bw.open(source, columns=["t", "u"], coords=box)
    train, test = ds.filter(bw.col("time") < "2020"), ds.filter(bw.col("time") >= "2020")
    offsets = {"input": ("x", ["-6h", "0h"]), "target": ("x", ["24h"])}
    parts = [part.stack("x", ["t", "u"], normalize=train) for part in (train, test)]
    return [bw.Loader(part.windows(offsets), 16, shuffle=True, to="torch") for part in parts]


def write(path: Path, name: str, year: int, rng: np.random.Generator) -> None:
    axes = {
        "time": np.arange(0, 365 * 24, 6),
        "level": np.array([1000, 850, 700, 500]),
        "lat": np.arange(90, -91, -15),
        "lon": np.arange(0, 360, 15),
    }
    with netCDF4.Dataset(path, "w") as file:
        for axis, values in axes.items():
            file.createDimension(axis, len(values))
            file.createVariable(axis, "i4", [axis])[:] = values
        file["time"].units = f"hours since {year}-01-01"
        changes = rng.normal(size=[len(values) for values in axes.values()])
        file.createVariable(name, "f4", list(axes))[:] = changes.cumsum(0)


def main(source: str) -> None:
    train, test = loaders(source)
    batch = next(iter(train))
    print("input", tuple(batch["input"].shape), "target", tuple(batch["target"].shape))
    errors = [float((b["target"][:, 0] - b["input"][:, 1]).abs().mean()) for b in test]
    print(f"expecting no change in a day is off by {np.mean(errors):.3f} standard deviations")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(0)
        for name in [] if sys.argv[1:] else ["t", "u"]:
            for year in (2019, 2020):
                write(Path(folder, f"{name}_{year}.nc"), name, year, rng)
        main(sys.argv[1] if sys.argv[1:] else folder)
