"""Public files, against the libraries that they were made for."""

import re

import anndata as ad
import batchwell as bw
import h5py
import h5py_reference as reference
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from helpers import assert_same

#: The only reasons for which numbers or strings that h5py reads may be refused. The docs list them.
UNSUPPORTED = re.compile(r"its filter .* is not supported|long double|complex number of 32 bytes")


def stored_arrays(path, refused):
    try:
        file = h5py.File(path)
    except OSError:
        return
    for name, expected in reference.arrays(file):
        try:
            ours = bw.array(path, name, format="hdf5")[...]
        except bw.FormatError as refusal:
            assert name in str(refusal)
            if reference.is_plain(expected):
                assert UNSUPPORTED.search(str(refusal)), refusal
                refused.append(name)
            continue
        if (path.name, name) == ("tcomplex_be.h5", "VariableLengthDatasetFloatComplex"):
            # h5py leaves the items of a sequence big-endian, but labels them as native.
            expected = np.frompyfunc(np.ndarray.byteswap, 1, 1)(expected)
        reference.assert_equal(ours, expected)
        yield name


def netcdf_variables(path, group):
    # One file has 2,000 variables of one kind. `stored_arrays` compares the values of them all.
    variables = list(group.variables.items())
    for name, variable in variables[:: 1 + len(variables) // 200]:
        if not isinstance(variable.dtype, np.dtype) or variable.dtype.kind not in "iufS":
            continue
        if isinstance(variable.datatype, netCDF4.VLType):
            continue
        variable.set_auto_maskandscale(False)
        variable.set_auto_chartostring(False)
        full, stored = f"{group.path}/{name}".lstrip("/"), variable[...]
        reference.assert_equal(np.asarray(bw.array(path, full)[...]), np.asarray(stored))
        if variable.dimensions and variable.dtype.kind != "S":
            own = xr.Dataset({"v": (range(stored.ndim), stored, variable.__dict__)})
            ours = bw.open(path, full, dim=variable.dimensions[0])[:][full]
            is_time = ours.dtype.kind == "M"
            if is_time and "units" not in own.v.attrs:
                own.v.attrs.update(group[variable.dimensions[0]].__dict__)
            theirs = xr.decode_cf(own, decode_times=is_time, decode_timedelta=False).v.values
            if is_time:
                assert (abs(ours - theirs.astype(ours.dtype)) <= np.timedelta64(1, "us")).all()
            else:
                np.testing.assert_allclose(ours, theirs, rtol=1e-6, err_msg=f"{path} {name}")
        yield full
    for inner in group.groups.values():
        yield from netcdf_variables(path, inner)


def anndata_columns(path):
    cells = ad.read_h5ad(path)
    expected = {"X": cells.X, "raw/X": cells.raw and cells.raw.X, "obs_names": cells.obs_names}
    for group in ("layers", "obs", "obsm"):
        for name, values in getattr(cells, group).items():
            parts = values.items() if isinstance(values, pd.DataFrame) else [(None, values)]
            expected |= {"/".join(filter(None, [group, name, key])): part for key, part in parts}
    for name, theirs in expected.items():
        if theirs is None:
            continue
        ds = bw.open(path, name, dense=True)
        batch, categories = ds[:], ds.schema[name].categories
        if isinstance(theirs, pd.Series | pd.Index):
            assert_same(batch.missing(name), theirs.isna())
            ours = np.array(
                batch[name] if categories is None else np.array([*categories, None])[batch[name]]
            )
            assert ours[~batch.missing(name)].tolist() == theirs.dropna().tolist()
        else:
            assert_same(batch[name], theirs.toarray() if sp.issparse(theirs) else theirs)
        if name == "X":
            assert ds.schema["X"].genes == list(cells.var_names)
        yield name


def tenx_matrices(path):
    with h5py.File(path) as file:
        for name, group in file.items():
            if "indptr" not in group:
                continue
            parts = tuple(group[part][:] for part in ("data", "indices", "indptr"))
            own = "" if name == "matrix" or len(file) == 1 else f"{name}/"
            ds = bw.open(path, {"X": f"{own}X", "barcode": f"{own}obs_names"})
            assert (ds[:]["X"].to_scipy() != sp.csc_matrix(parts, group["shape"][:]).T).nnz == 0
            assert ds[:]["barcode"] == group["barcodes"][:].astype(str).tolist()
            genes = group["features/name" if "features" in group else "gene_names"]
            assert ds.schema["X"].genes == genes[:].astype(str).tolist()
            yield name


@pytest.mark.filterwarnings("ignore")
def test_the_corpus_equals_h5py_netcdf4_xarray_and_anndata(corpus):
    stored, refused, decoded = [], [], {"netcdf": [], "anndata": [], "10x": []}
    for path in sorted(p for top in ("hdf5", "netcdf", "h5ad") for p in corpus.glob(f"{top}/*/*")):
        stored += stored_arrays(path, refused)
        if path.parts[-3] == "netcdf":
            with netCDF4.Dataset(path) as file:
                decoded["netcdf"] += netcdf_variables(path, file)
        elif path.suffix == ".h5ad":
            decoded["anndata"] += anndata_columns(path)
        elif path.parent.name == "10x":
            decoded["10x"] += tenx_matrices(path)
    counts = {name: len(columns) for name, columns in decoded.items()}
    print(f"{len(stored)} arrays equal h5py's, {len(refused)} are refused; decoded: {counts}")
    assert len(stored) > 3500 and len(refused) <= 0.01 * len(stored)
    assert counts["netcdf"] > 300 and counts["anndata"] > 50 and counts["10x"] > 4
