"""Errors of every format carry their reason, their file and the options that they advise."""

import json
import zipfile

import batchwell as bw
import h5py
import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import command, write_h5

UNKNOWN_NPY_VERSION = b"\x93NUMPY\x09\x00" + bytes(64)


def details(source, **options):
    """The reason, file and suggested options of the error that opening and reading gives."""
    with pytest.raises(bw.Error) as caught:
        bw.open(source, **options)[:]
    return caught.value.reason, caught.value.file, caught.value.suggested_options


@pytest.mark.parametrize(
    ("name", "content", "options", "reason", "advice"),
    [
        ("a.npy", UNKNOWN_NPY_VERSION, {}, "unsupported", ()),
        ("a.parquet", b"PARE" + bytes(16) + b"PARE", {}, "unsupported", ()),
        ("a.parquet", b"PAR1" + bytes(16), {}, None, ()),
        ("a.feather", b"FEA1" + bytes(16), {}, "unsupported", ()),
        ("a.jsonl", b'{"a": "\xe9"}\n', {}, "not_utf8", ("encoding", "on_error")),
        ("a.jsonl", b'{"a": 1}\n{"a": "b"}\n', {}, None, ("types", "columns")),
        ("a.jsonl", b'{"a": 300}\n', {"types": {"a": "int8"}}, None, ("types", "on_error")),
        ("a.txt", b"caf\xe9\n", {"encoding": "utf-8"}, "not_utf8", ("encoding", "on_error")),
        ("a.csv", b"a,b\n1,2\n3,4\n5,6,7\n", {}, None, ("separator", "skip_lines", "on_error")),
        ("a.csv", b'a,b\n1,2\n3,4\n5,"6\n', {}, None, ("quotes", "on_error")),
        ("a.csv", b"day,n\n01/02/2024,1\n03/04/2024,2\n", {}, None, ("day_first",)),
        ("a.ctf", b"|x 1 2\n|x 0:1\n", {}, None, ("streams",)),
        ("a.edges", b"1 2\n3 4\n5,6\n", {}, None, ("separator", "format", "on_error")),
    ],
)
def test_a_file_that_is_refused(tmp_path, name, content, options, reason, advice):
    path = tmp_path / name
    path.write_bytes(content)
    assert details(path, **options) == (reason, str(path), advice)


def test_hdf5(tmp_path):
    path = write_h5(tmp_path / "a.h5", odd=np.ones(3, np.longdouble))
    assert details(path) == details(path, columns=["odd"]) == ("unsupported", str(path), ())
    for kind in (None, h5py.string_dtype("ascii")):
        with h5py.File(path, "w") as file:
            file.create_dataset("s", data=np.array([b"\xff"]).astype(kind or "S1"), dtype=kind)
        assert details(path, types={"s": "str"}) == ("not_utf8", str(path), ("types",))


def test_hdf5_links(tmp_path):
    outside = write_h5(tmp_path / "outside.h5", x=np.arange(3))
    (tmp_path / "inner").mkdir()
    path, broken = tmp_path / "inner/a.h5", tmp_path / "inner/broken.h5"
    broken.write_bytes(bytes(100))
    with h5py.File(path, "w") as file:
        file["far"] = h5py.ExternalLink(str(outside), "x")
        file["broken"] = h5py.ExternalLink("broken.h5", "x")
    assert details(path, columns=["far"]) == ("link_not_allowed", str(path), ("allow_folders",))
    assert details(path, columns=["broken"]) == (None, str(broken), ())
    assert details(path) == (None, str(path), ("allow_folders",))


def test_an_episode_is_not_part_of_the_file_name(tmp_path):
    path = write_h5(tmp_path / "a.h5", **{"e0/x": np.ones(3), "e1/x": np.arange(3)})
    assert details(path, columns=["*/x"]) == (None, str(path), ("types",))


def test_a_reason_survives_the_index_of_an_npz(tmp_path):
    path = tmp_path / "a.npz"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", UNKNOWN_NPY_VERSION)
    built, reopened = details(path, columns=["x"]), details(path, columns=["x"])
    assert built == reopened == ("unsupported", str(path), ())


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_tables(tmp_path, name):
    path, table = tmp_path / name, pa.table({"holes": [[1, None]], "nested": [[{"b": b"x"}]]})
    if name.endswith("parquet"):
        pq.write_table(table, path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write(table)
    assert details(path, columns=["holes"]) == (None, str(path), ("types",))
    assert details(path, columns=["nested"]) == ("unsupported", str(path), ("columns",))


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_netcdf(tmp_path, version):
    paths = [tmp_path / "a.nc", tmp_path / "b.nc"]
    for path in paths:
        with netCDF4.Dataset(path, "w", format=version) as file:
            file.createDimension("time", 2)
            file.createVariable("time", "f8", ["time"])[:] = [0, 1]
            file.createVariable("heat", "i2", ["time"]).scale_factor = "much"
    assert details(paths[0], columns=["heat"]) == (None, str(paths[0]), ("decode",))
    overlap = details(paths, columns=["time"])
    assert overlap == (None, str(paths[1]), ("dim", "rows", "check_coordinates"))


def write_h5ad(path, genes, encoding="csr_matrix", index=0):
    matrix = {"X/indptr": np.array([0, 1]), "X/indices": np.array([index]), "X/data": np.ones(1)}
    write_h5(path, **matrix, **{"obs/id": np.array([b"c"]), "var/id": np.array(genes, "S1")})
    with h5py.File(path, "a") as file:
        file["obs"].attrs["_index"] = file["var"].attrs["_index"] = "id"
        file["X"].attrs.update({"encoding-type": encoding, "shape": [1, len(genes)]})
    return path


def test_anndata(tmp_path):
    first, other = write_h5ad(tmp_path / "a.h5ad", ["a"]), write_h5ad(tmp_path / "b.h5ad", ["b"])
    assert details([first, other], columns=["X"]) == (None, str(other), ("genes",))
    assert details(first, columns=["X"], genes_by="none") == (None, str(first), ("genes_by",))
    future = write_h5ad(tmp_path / "c.h5ad", ["a"], encoding="future")
    assert details(future, columns=["X"]) == ("unsupported", str(future), ())
    damaged = write_h5ad(tmp_path / "d.h5ad", ["a"], index=5)
    assert details(damaged, columns=["X"]) == (None, str(damaged), ())


def test_verify_sorts_by_reason_and_not_by_words_in_a_name(tmp_path):
    outside = write_h5(tmp_path / "outside.h5", x=np.arange(3))
    (folder := tmp_path / "inner").mkdir()
    with h5py.File(folder / "a.h5", "w") as file:
        file["dangling"] = h5py.SoftLink("/not supported")
        file["far"] = h5py.ExternalLink(str(outside), "x")
        file["null"] = h5py.Empty("f4")
    with zipfile.ZipFile(folder / "b.npz", "w") as archive:
        archive.writestr("future.npy", UNKNOWN_NPY_VERSION)
        archive.writestr("garbage.npy", bytes(64))
    files = json.loads(command("verify", folder, "--json").stdout)["files"]

    def columns(verdict):
        return [each["column"] for file in files for each in file[verdict]]

    assert columns("damaged") == ["dangling", "garbage"]
    assert columns("unchecked") == ["far", "null", "future"]
