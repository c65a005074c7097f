"""Sources, columns and types, and the errors for each."""

import os
import pickle
from xml.etree import ElementTree

import batchwell as bw
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same, checked_rows, numbered, stream, write_h5


def raises(builtin, pattern):
    return pytest.raises(builtin, match=pattern, check=lambda error: isinstance(error, bw.Error))


def test_files_join_in_natural_order_with_their_own_chunks(tmp_path):
    for name, first, rows, chunk in [(2, 0, 5, 2), (3, 5, 0, 4), (10, 5, 30, 7)]:
        numbered(tmp_path / f"part-{name}.h5", rows, chunk, first=first)
    (tmp_path / "notes.md").write_text("not data")
    for source in (tmp_path, tmp_path / "part-*.h5"):
        assert checked_rows(bw.open(source).take([34, 0, 5, 4, -1])) == [34, 0, 5, 4, 34]
    listed = bw.open([tmp_path / "part-10.h5", tmp_path / "part-2.h5"], {"n": "y", "file": "@file"})
    assert listed[29:31]["n"].tolist() == [34, 0]
    assert listed[29:31]["file"].tolist() == [0, 1]
    assert listed.schema["file"].categories == listed.files


def test_files_that_differ_are_refused_by_name(tmp_path):
    write_h5(tmp_path / "a.h5", x=np.zeros((2, 3), "f4"))
    for column, difference in [
        ({"x": np.zeros((2, 4), "f4")}, r"b\.h5.*\(4,\).*a\.h5.*\(3,\)"),
        ({"z": np.zeros((2, 3), "f4")}, r'a\.h5.*"x".*b\.h5.*"z"'),
        ({"x": np.ones((2, 3), "f8")}, r"b\.h5.*float64.*a\.h5.*float32.*types="),
    ]:
        write_h5(tmp_path / "b.h5", **column)
        with raises(ValueError, difference):
            bw.open(tmp_path)
    assert_same(bw.open(tmp_path, types={"x": "float16"})[1:3]["x"][:, 0], np.array([0, 1], "f2"))


def test_sources_side_by_side(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(6).reshape(3, 2))
    write_h5(tmp_path / "more.h5", y=[7, 8, 9], z=[1, 2, 3])
    sources = {"x": tmp_path / "x.npy", "y": tmp_path / "more.h5", "m": tmp_path / "more.h5"}
    ds = pickle.loads(pickle.dumps(bw.open(sources, types={"x": np.float32})))
    assert ds.columns == ["x", "y", "m/y", "m/z"]
    assert_same(ds[2]["x"], np.array([4, 5], "f4"))
    assert bw.open(sources, columns={"label": "m/z"})[1] == {"label": 2}
    with raises(ValueError, r"x\.npy\) has 3.*has 2"):
        bw.open({"x": tmp_path / "x.npy", "y": ds.subset([0, 1])})


def test_first_axes_that_disagree_show_the_columns_to_pass(tmp_path):
    path = write_h5(tmp_path / "a.h5", x=np.zeros((5, 9)), y=np.zeros(5), mean=np.zeros(9), note=1)
    with raises(ValueError, r'"mean" \(9,\), "x" \(5, 9\), "y" \(5,\).*columns=\["x", "y"\]'):
        bw.open(path)


def test_a_cast_never_wraps_around(tmp_path):
    ds = bw.open(write_h5(tmp_path / "a.h5", x=[1, 300]), types={"x": "uint8"})
    assert ds[0]["x"] == 1
    with raises(ValueError, r'a\.h5: "x".*300 does not fit uint8'):
        ds[1]


def test_strings_as_text_or_bytes(tmp_path):
    path = write_h5(tmp_path / "a.h5", s=np.array([b"caf\xc3\xa9", b"\xff"]))
    assert bw.open(path)[:]["s"] == [b"caf\xc3\xa9", b"\xff"]
    text = bw.open(path, types={"s": str})
    assert text[0]["s"] == "café"
    with raises(ValueError, r'a\.h5: "s", row 1.*"bytes"'):
        text[1]


@pytest.mark.parametrize("ending", ["h5", "npy", "npz"])
def test_missing_empty_and_truncated_files(tmp_path, ending):
    path, values = tmp_path / f"a.{ending}", np.arange(10_000)
    with raises(FileNotFoundError, rf"a\.{ending}"):
        bw.open(path)
    save = {"h5": lambda: write_h5(path, x=values), "npy": lambda: np.save(path, values)}
    save.get(ending, lambda: np.savez(path, x=values))()
    whole = path.read_bytes()
    for size in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with raises(
            bw.FormatError,
            rf"a\.{ending}.*" + ("(cut short|damaged|no signature)" if size else "empty"),
        ):
            bw.open(path)


@pytest.mark.parametrize("change", ["cut", "same size", "rewritten", "replaced"])
def test_a_file_that_changes_is_never_served(tmp_path, change):
    path = tmp_path / "a.h5"
    ds = numbered(path, 500)
    pickled, loader = pickle.dumps(ds), bw.Loader(ds, 50)
    assert checked_rows(ds.take([3])) == [3] and len(list(loader)) == 10
    if change == "cut":
        os.truncate(path, 3000)
    elif change == "same size":
        path.write_bytes(path.read_bytes()[:-800] + bytes(800))
    elif change == "rewritten":
        numbered(path, 500, first=1)
    else:
        numbered(tmp_path / "b.h5", 500, first=1)
        os.replace(tmp_path / "b.h5", path)
    for read in (lambda: ds.select("x").take([3]), lambda: ds.take([499]), lambda: list(loader)):
        with raises(bw.StaleError, r"a\.h5.*changed"):
            read()
    with raises((bw.StaleError, bw.FormatError), r"a\.h5"):
        pickle.loads(pickled)


def test_wrong_names_and_rows(tmp_path):
    ds = numbered(tmp_path / "a.h5", 10)
    with raises(KeyError, r'a\.h5.*no column "X".*"x", "y"'):
        bw.open(tmp_path / "a.h5", columns=["X"])
    for wrong in (lambda: ds.select(["z"]), lambda: ds.schema["z"], lambda: ds[:1]["z"]):
        with raises(KeyError, "no column .z.*x.*y"):
            wrong()
    for wrong in (lambda: ds[10], lambda: ds.take([0, -11]), lambda: ds.subset([2**70])):
        with raises(IndexError, "out of range.*10"):
            wrong()
    with raises(TypeError, "one axis"):
        ds[1, 2]
    for wrong in (3, [1.5], [[1]], "x"):
        with raises(TypeError, "row"):
            ds.take(wrong)
    with raises(FileNotFoundError, "no file matches"):
        bw.open(tmp_path / "*.nope")


def test_the_index_is_saved_and_the_source_untouched(tmp_path):
    numbered(tmp_path / "a.h5", 100)
    before = (tmp_path / "a.h5").stat().st_mtime_ns
    bw.open(tmp_path / "a.h5", cache_dir=tmp_path / "cache")
    [index] = (tmp_path / "cache").iterdir()
    saved = index.stat().st_ino
    bw.open(tmp_path / "a.h5", cache_dir=tmp_path / "cache")
    assert (index.stat().st_ino, (tmp_path / "a.h5").stat().st_mtime_ns) == (saved, before)
    index.write_bytes(index.read_bytes()[:-9])
    assert checked_rows(bw.open(tmp_path / "a.h5", cache_dir=tmp_path / "cache")[99:]) == [99]
    with pytest.warns(bw.Warning, match="cannot be saved"):
        assert len(bw.open(tmp_path / "a.h5", cache_dir=tmp_path / "a.h5" / "cache")) == 100


def test_patterns_survive_odd_folders_and_new_files(tmp_path, monkeypatch):
    (tmp_path / "run[1]").mkdir()
    monkeypatch.chdir(tmp_path / "run[1]")
    np.savez("a.npz", x=[1], y=[2])
    np.savez("b.npz", y=[4], x=[3])
    joined = bw.open("*.npz")
    pickled = pickle.dumps(bw.open({"y": joined, "x": "*.npz"}))
    np.savez("c.npz", x=[5], y=[6])
    assert list(pickle.loads(pickled)) == list(joined) == [{"x": 1, "y": 2}, {"x": 3, "y": 4}]


def test_side_by_side_opens_only_the_named_columns(tmp_path):
    path = write_h5(tmp_path / "m.h5", image=[7, 8, 9], classes=[0])
    assert bw.open({"m": path}, columns={"x": "m/image"})[2] == {"x": 9}


@pytest.mark.parametrize("shuffle", ["exact", bw.Blocks(3, 40)])
def test_many_small_files_are_read_in_groups_and_serve_the_same_batches(tmp_path, shuffle):
    for nth in range(40):
        numbered(tmp_path / f"{nth}.h5", 30, first=30 * nth)
    one = numbered(tmp_path / "whole.hdf5", 1200)
    parts = bw.Loader(bw.open(tmp_path / "*.h5"), 8, shuffle, rank=1, world_size=2)
    assert stream(parts) == stream(bw.Loader(one, 8, shuffle, rank=1, world_size=2))
    assert parts.stats()["gathering"] > 0


def test_a_notebook_shows_the_columns_as_text_in_a_table():
    kinds = pd.Categorical(["<b>", "a&b"])
    ds = bw.from_arrays({"<i>x": np.ones((2, 3, 4), "f4"), "kind": kinds, "ids": [[1], [2, 3]]})
    table = ElementTree.fromstring(ds._repr_html_())
    assert table.findtext("caption") == "Rows: 2. Columns: 3."
    assert [[cell.text for cell in row] for row in table.findall("tr")[1:]] == [
        ["<i>x", "float32", "3 x 4", None],
        ["kind", "int64", None, "2 categories: <b>, a&b"],
        ["ids", "ragged int64", "any", None],
    ]
