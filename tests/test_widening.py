"""Joining two types keeps every value exactly, or names the file and a fix that works."""

import itertools
import json
import re
from fractions import Fraction

import anndata as ad
import batchwell as bw
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import write_h5

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = ["bool", *INTEGERS, "float16", "float32", "float64"]
UNITS = ["s", "ms", "us", "ns"]
FAMILIES = [NUMBERS, [f"M8[{unit}]" for unit in ["D", *UNITS]], [f"m8[{unit}]" for unit in UNITS]]


def samples(name, rng):
    """Small values that most types hold, and the most awkward ones of this type."""
    dtype = np.dtype(name)
    small = rng.integers(0, 2 if name == "bool" else 100, 3).astype(dtype)
    if dtype.kind in "iu":
        ends = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 3]
    elif dtype.kind == "f":
        ends = [0.1, -np.finfo(dtype).max, np.finfo(dtype).tiny]
    elif dtype.kind == "b":
        ends = [True, False, True]
    else:
        far = 2932896 if "D" in name else 253402300799 if "[s]" in name else (1 << 62) + 1
        ends = [far, -7, 1]
    return small, np.array(ends, dtype)


def exact(values):
    """The values as fractions. Times are in nanoseconds."""
    if values.dtype.kind in "mM":
        tick = int(
            np.timedelta64(1, np.datetime_data(values.dtype)[0]).astype("m8[ns]").astype("i8")
        )
        return [count * tick for count in values.astype("i8").tolist()]
    return [Fraction(value) for value in values.tolist()]


def netcdf(path, values):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("row", len(values))
        file.createVariable("v", values.dtype, "row")[:] = values


def h5ad(path, values):
    ad.AnnData(obs=pd.DataFrame({"v": values}, list("abc"))).write_h5ad(path)


def lists(values):
    return pa.table({"v": pa.ListArray.from_arrays([0, 1, 3], values)})


def text(line):
    return lambda path, values: path.write_text(line(values.tolist()))


#: Each format's writer, and the types that it stores. Text has only these three.
IN_TEXT = [["int64", "uint64", "float64"]]
FORMATS = {
    "parquet": (lambda path, v: pq.write_table(pa.table({"v": v}), path), FAMILIES),
    "lists.parquet": (lambda path, v: pq.write_table(lists(v), path), FAMILIES),
    "arrow": (lambda path, v: pa.feather.write_feather(pa.table({"v": v}), path), FAMILIES),
    "nc": (netcdf, [[*INTEGERS, "float32", "float64"]]),
    "h5ad": (h5ad, [["bool", "int32", "int64", "uint64", "float32", "float64"]]),
    "h5": (lambda path, v: write_h5(path, v=v), [NUMBERS]),
    "npz": (lambda path, v: np.savez(path, v=v), FAMILIES),
    "csv": (text(lambda v: "v\n" + "".join(f"{value!r}\n" for value in v)), IN_TEXT),
    "jsonl": (text(lambda v: "".join(json.dumps({"v": value}) + "\n" for value in v)), IN_TEXT),
    "lists.jsonl": (text(lambda v: json.dumps({"v": v}) + "\n"), IN_TEXT),
    "edges": (text(lambda v: "".join(f"0 1 {value!r}\n" for value in v)), IN_TEXT),
}


def served(paths, name, **options):
    values = bw.open(paths, {"v": name}, **options)[:]["v"]
    values = values.values if isinstance(values, bw.Ragged) else values
    if isinstance(values, np.ndarray):
        return exact(values)
    # Integers that no NumPy type holds come as text or as nested values.
    items = [json.loads(value) if isinstance(value, str) else value for value in values]
    return [Fraction(item) for row in items for item in (row if isinstance(row, list) else [row])]


@pytest.mark.filterwarnings("ignore:.*(stays text|float64 would round)")
@pytest.mark.parametrize("format", FORMATS)
def test_every_pair_of_types(tmp_path, format):
    (write, families), rng, kept, refused = FORMATS[format], np.random.default_rng(0), 0, 0
    name = {"h5ad": "obs/v", "edges": "column_2"}.get(format, "v")
    for family in families:
        files = {}
        for dtype in family:
            for values in samples(dtype, rng):
                write(path := tmp_path / f"{family[0][:2]}{len(files)}.{format}", values)
                files[path] = values
        for pair in itertools.combinations(files, 2):
            pair, expected = list(pair), [value for path in pair for value in exact(files[path])]
            is_easy = all(0 <= value < 100 and value == int(value) for value in expected)
            try:
                assert served(pair, name) == expected, [files[path] for path in pair]
                kept += 1
            except bw.Error as error:
                assert error.file in map(str, pair) and "types" in error.suggested_options
                assert format in ("h5", "npz") or not is_easy, error
                refused += 1
                if format not in ("h5", "npz"):
                    advised = re.search(r'types=\{"[^"]*": "([^"]*)"', str(error))[1]
                    assert len(served(pair, name, types={"v": advised})) == len(expected), error
    assert kept and (refused or families is IN_TEXT)


def test_ids_stay_exact_beside_a_shard_that_pandas_made_floats(tmp_path):
    ids = [1500000000000000001, 1500000000000000002]
    pd.DataFrame({"id": ids}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"id": [5, None]}).to_parquet(tmp_path / "1.parquet")
    pq.write_table(pa.table({"id": [float("nan"), 6.0]}), tmp_path / "2.parquet")
    batch = bw.open(tmp_path)[:]
    assert batch["id"].tolist() == [*ids, 5, 0, 0, 6]
    assert batch.missing("id").tolist() == [False, False, False, True, True, False]


def test_small_integers_among_floats_stay_floats_and_statistics_spare_the_reading(tmp_path):
    pq.write_table(pa.table({"x": np.arange(9999)}), path := tmp_path / "0.parquet")
    pq.write_table(pa.table({"x": [0.5]}), tmp_path / "1.parquet")
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(b"\xff" * 1000)
    assert bw.open(tmp_path)[9999]["x"] == 0.5


def test_a_matrix_is_checked_as_it_is_read(tmp_path):
    for nth, x in enumerate([np.array([[1, 2, 3], [4, 5, (1 << 60) + 1]]), np.ones((1, 3))]):
        ad.AnnData(x).write_h5ad(tmp_path / f"{nth}.h5ad")
    ds = bw.open(tmp_path, "X")
    assert ds[0]["X"].tolist() == [1, 2, 3]
    with pytest.raises(bw.Error, match=r"0\.h5ad.*1152921504606846977"):
        ds[1]


@pytest.mark.parametrize("to", ["int64", "uint8", "bool"])
def test_a_null_float_stays_missing_as_an_integer(tmp_path, to):
    pq.write_table(pa.table({"v": [1.0, None]}), tmp_path / "a.parquet")
    pa.feather.write_feather(pa.table({"v": [1.0, None]}), tmp_path / "a.arrow")
    h5ad(tmp_path / "a.h5ad", [1, np.nan, 1])
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("row", 2)
        file.createVariable("v", "i2", "row", fill_value=-9)[0] = 1
    for path in tmp_path.iterdir():
        name = "obs/v" if path.suffix == ".h5ad" else "v"
        batch = bw.open(path, {"v": name}, types={"v": to})[:2]
        assert (batch["v"].tolist(), batch.missing("v").tolist()) == ([1, 0], [False, True]), path


def test_a_list_in_memory_does_not_round_an_integer():
    assert bw.from_arrays({"v": [1 << 60, 0.5]})[0]["v"] == 1 << 60
    with pytest.raises(bw.Error, match="lose digits"):
        bw.from_arrays({"v": [(1 << 60) + 1, 0.5]})
