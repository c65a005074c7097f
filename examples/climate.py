"""Monthly NetCDF files, each packed in its own way, as pairs of past and future for a forecast."""

import tempfile
from pathlib import Path

import batchwell as bw
import netCDF4
import numpy as np


def write(path: Path, month: int, days: int) -> None:
    with netCDF4.Dataset(path, "w") as file:
        for name, length in {"time": 4 * days, "lat": 90, "lon": 180}.items():
            file.createDimension(name, length)
        file.createVariable("lat", "f4", ["lat"])[:] = np.linspace(-89, 89, 90)
        file.createVariable("time", "i4", ["time"])[:] = 6 * np.arange(4 * days)
        file["time"].units = f"hours since 2001-{month}-1"
        t2m = file.createVariable("t2m", "i2", ["time", "lat", "lon"], zlib=True)
        t2m.setncatts({"scale_factor": 0.01 * month, "add_offset": 270.0 + month, "units": "K"})
        drift = np.random.default_rng(month).normal(0, 0.3, (4 * days, 90, 180)).cumsum(0)
        t2m[:] = 280 + drift


with tempfile.TemporaryDirectory() as folder:
    for month, (name, days) in enumerate({"jan": 31, "feb": 28, "mar": 31}.items(), 1):
        write(Path(folder, f"{name}.nc"), month, days)

    steps = bw.open(
        f"{folder}/*.nc",
        ["t2m"],
        dim="time",
        region={"lat": slice(60, 80)},
        types={"t2m": "float32"},
        cache_dir=folder,
    )
    print("in order:", [Path(file).name for file in steps.files])
    print("latitudes:", steps.constants["lat"][[0, -1]])

    # Split by time first, so that no window has steps of both parts.
    train, test = steps.split([0.8, 0.2], shuffle=False)
    pairs = train.windows({"x": ("t2m", [-1, 0]), "y": ("t2m", [4])})
    errors = [np.abs(b["y"][:, 0] - b["x"][:, 1]).mean() for b in bw.Loader(pairs, 32, True)]
    print(f"{len(pairs)} pairs; expecting no change in a day is off by {np.mean(errors):.2f} K")
