"""The Zarr stores and the scans that are measured."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import xarray as xr

STEPS, GRID, SCANS, VOLUME = 2920, (121, 240), 24, (240, 240, 155)


def weather(path: Path, rng: np.random.Generator, version: Any, **layout: Any) -> None:
    """Two years of three smooth fields at 1.5 degrees, with 8 steps in a chunk."""
    data = xr.Dataset(coords={"time": xr.date_range("2020", periods=STEPS, freq="6h")})
    for name in "tuv":
        smooth = rng.standard_normal((STEPS, *GRID), "f4").cumsum(1).cumsum(2) / 20
        data[name] = ("time", "lat", "lon"), np.round((280 + smooth) * 256) / 256
    encoding = {name: {"chunks": (8, *GRID), **layout} for name in data}
    data.to_zarr(path, zarr_format=version, encoding=encoding)


def scans(path: Path, rng: np.random.Generator) -> None:
    """Gzipped volumes of the size that brain scans have: a noisy ball in empty space."""
    path.mkdir()
    x, y, z = np.meshgrid(*(np.linspace(-1.2, 1.2, n) for n in VOLUME), indexing="ij", sparse=True)
    for nth in range(SCANS):
        tissue = 400 + 200 * np.sin(9 * x * y + 5 * z + nth) + rng.normal(0, 20, VOLUME)
        volume = np.where(x * x + y * y + z * z < 1, tissue, 0).astype("i2")
        nibabel.Nifti1Image(volume, np.eye(4)).to_filename(path / f"{nth}.nii.gz")
