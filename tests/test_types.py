"""What a writer says of a column, and the types that `types=` can ask for."""

import copy
import datetime as dt
import decimal
import json
import pickle

import anndata as ad
import batchwell as bw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import xarray as xr
from helpers import as_lists, command, every_way


def jsonl(table, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


WRITERS = {"parquet": pq.write_table, "arrow": pa.feather.write_feather, "jsonl": jsonl}


def written(tmp_path, format, **columns):
    WRITERS[format](pa.table(columns), path := tmp_path / f"a.{format}")
    return path


@pytest.mark.parametrize("format", WRITERS)
def test_fixed_categories(tmp_path, format):
    path = written(
        tmp_path, format, y=["dog", None, "cat"], tags=[["cat", "dog"], None, []], k=[7, 5, None]
    )
    pets = ["bird", "cat", "dog"]
    types = {"y": pd.CategoricalDtype(pets), "tags": bw.Category(pets), "k": bw.Category([5, 7])}
    ds = pickle.loads(pickle.dumps(bw.open(path, types=types)))
    assert every_way(ds) == {"y": [2, None, 1], "tags": [[1, 2], None, []], "k": [1, 0, None]}
    assert (ds.schema["tags"].categories, ds[1]["y"]) == (pets, -1)
    with pytest.raises(bw.Error, match=r'"dog".*not among'):
        bw.open(path, types={"y": bw.Category(["cat"])})[:]
    lenient = bw.open(
        path, ["y", "tags"], types=dict.fromkeys(["y", "tags"], bw.Category(["cat"], "missing"))
    )
    assert as_lists(lenient[:]) == {"y": [None, None, 0], "tags": [[0, -1], None, []]}
    states = [
        bw.Loader(bw.open(path, "y", types={"y": bw.Category(names)})).state_dict()
        for names in (pets, pets[::-1])
    ]
    assert states[0]["fingerprint"] != states[1]["fingerprint"]
    assert bw.open(path, types={"y": pd.CategoricalDtype()}).schema["y"].categories == pets[1:]


@pytest.mark.parametrize("names", [["a", "a"], ["a", 1], [0.5], "ab", {"a"}, [1 << 70]])
def test_bad_categories(tmp_path, names):
    with pytest.raises(bw.Error):
        bw.open(written(tmp_path, "jsonl", y=["a"]), types={"y": bw.Category(names)})


def test_hashes_are_xxh3_of_the_text(tmp_path):
    import xxhash

    path = written(
        tmp_path,
        "parquet",
        s=["7", "é", None],
        i=[7, -1, None],
        f=[7.0, 2.5, None],
        l=[[7], [], None],
    )
    found = every_way(bw.open(path, types=dict.fromkeys("sifl", bw.Hashed(1000))))
    code = {
        text: xxhash.xxh3_64_intdigest(text.encode()) % 1000 for text in ("7", "é", "-1", "2.5")
    }
    assert [found[name] for name in "sif"] == [
        [code["7"], code[other], None] for other in ("é", "-1", "2.5")
    ]
    assert found["l"] == [[code["7"]], [], None]
    done = command("head", path, "-n", 1, "-c", "s,i", "--types", "s=category:é|7,i=hashed:1000")
    assert json.loads(done.stdout) == {"s": "7", "i": code["7"]}


@pytest.mark.parametrize("format", WRITERS)
def test_lists_of_one_shape_are_dense(tmp_path, format):
    x = np.arange(12.0).reshape(2, 2, 3).tolist()
    path = written(tmp_path, format, x=[None, *x], uneven=[[1], [2], [3, 4]])
    ds = bw.open(path, types={"x": "dense", "uneven": "dense"})
    assert ds.schema["x"].shape == (2, 3) and every_way(ds.select("x")) == {"x": [None, *x]}
    with pytest.raises(bw.Error, match=rf"a\.{format}.*\(1,\).*list of 2"):
        ds[2]


@pytest.mark.parametrize("format", WRITERS)
def test_members_of_structs_in_lists(tmp_path, format):
    def step(n):
        return {"item": n, "score": n / 2 or None, "at": {"tags": [{"t": "a"}] * n}}

    rows = [[step(1), step(2)], [], None, [step(0)]]
    ds = bw.open(
        written(tmp_path, format, history=rows),
        [f"history/{name}" for name in ("item", "at/tags/t")],
    )
    assert every_way(ds) == {
        "history/item": [[1, 2], [], None, [0]],
        "history/at/tags/t": [[["a"], ["a", "a"]], [], None, [[]]],
    }
    scores = bw.open(tmp_path, "history/score")[:]["history/score"].values
    assert np.array_equal(scores, [0.5, 1, np.nan], equal_nan=True)
    assert bw.open(tmp_path).columns == ["history"]


def test_bytes_in_a_struct_are_reached_by_the_name_that_the_error_gives(tmp_path):
    image = {"bytes": b"\xff", "path": "a.jpg"}
    path = written(tmp_path, "parquet", image=[image], images=[[image]])
    for name, expected in [("image", b"\xff"), ("images", [b"\xff"])]:
        with pytest.raises(bw.FormatError, match=f'"{name}/bytes"'):
            bw.open(path, name)
        assert bw.open(path, f"{name}/bytes")[0] == {f"{name}/bytes": expected}


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 2, 1), (0, 2, 1, 3)])
def test_tensors_equal_pyarrow(tmp_path, format, axes):
    x = np.arange(48, dtype="f4").reshape(2, 2, 3, 4).transpose(axes)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(x)
    theirs = tensors.to_numpy_ndarray().tolist()
    assert every_way(bw.open(written(tmp_path, format, x=tensors))) == {"x": theirs}


def test_a_tensor_whose_axes_are_rotated_follows_the_specification(tmp_path):
    """pyarrow is no reference here: it reads such a tensor back with values repeated."""
    stored = np.arange(48, dtype="f4").reshape(2, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=[2, 0, 1])
    lists = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    path = written(tmp_path, "parquet", x=pa.ExtensionArray.from_storage(kind, lists))
    assert every_way(bw.open(path)) == {"x": stored.transpose(0, 3, 1, 2).tolist()}


def test_nested_decimals_and_times_keep_every_digit(tmp_path):
    big, fine = decimal.Decimal((1 << 60) + 1), decimal.Decimal("0.12345678901234567890")
    item = {
        "id": big,
        "until": dt.date(9999, 12, 31),
        "at": dt.time(3, 4, 5),
        "for": dt.timedelta(hours=25),
    }
    path = written(tmp_path, "parquet", ids=[[big]], items=[[item]], fine=[[fine]])
    assert as_lists(bw.open(path, types={"fine": "str"})[:]) == {
        "ids": [[int(big)]],
        "items": [
            [{"id": int(big), "until": "9999-12-31T00:00:00Z", "at": "03:04:05", "for": "PT25H"}]
        ],
        "fine": [[str(fine)]],
    }
    with pytest.warns(bw.Warning, match="rounded to float64"):
        assert '"items": nested' in repr(bw.open(path))


def test_class_names(tmp_path):
    import datasets

    for nth, names in enumerate([["cat", "dog"], ["bird", "dog", "cat"]]):
        label = datasets.ClassLabel(names=names)
        features = datasets.Features({"y": label, "tags": datasets.List(label)})
        rows = {"y": ["cat", names[0], None], "tags": [["dog", "cat"], [], []]}
        datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / f"{nth}.parquet")
    ds = bw.open(tmp_path)
    assert ds.schema["y"].categories == ds.schema["tags"].categories == ["cat", "dog", "bird"]
    assert every_way(ds) == {"y": [0, 0, None, 0, 2, None], "tags": [[1, 0], [], []] * 2}
    assert len(ds.filter(bw.col("y") == "cat")) == len(ds.filter(bw.col("y") == 0)) == 3
    assert as_lists(bw.open(tmp_path, "y", types={"y": "str"})[:])["y"][3:] == ["cat", "bird", None]
    fixed = bw.open(tmp_path, "y", types={"y": bw.Category(["bird", "cat"])})
    assert fixed[:]["y"].tolist() == [1, 1, -1, 1, 0, -1]
    assert bw.open(tmp_path, "y", types={"y": "category"})[:]["y"].tolist() == [0, 0, -1, 0, 1, -1]
    for codes in (bw.Category([0, 1, 2]), bw.Category(["0", "1", "2"])):
        assert bw.open(tmp_path, "y", types={"y": codes})[:]["y"].tolist() == [0, 0, -1, 0, 2, -1]
    other = datasets.Features({"y": datasets.ClassLabel(names=["kitten", "puppy"])})
    datasets.Dataset.from_dict({"y": [0]}, other).to_parquet(tmp_path / "2.parquet")
    with pytest.warns(bw.Warning, match="different classes.*kitten"):
        assert bw.open(tmp_path, "y")[-1]["y"] == 3


def test_a_hash_of_a_cell_does_not_depend_on_the_other_cells(tmp_path):
    def codes(*cells, **options):
        (path := tmp_path / "a.csv").write_text("\n".join(["id,n", *(f"{c},0" for c in cells)]))
        return bw.open(path, types={"id": bw.Hashed(1 << 40)}, **options)[:]["id"].tolist()

    for cells in (["1.10", "1.1"], ["true", "false"], ["2024-01-31", "2024-02-01"], ["007", "7"]):
        assert codes(*cells) == codes(*cells, "abc")[:2] and len(set(codes(*cells))) == 2
    seven = bw.open(written(tmp_path, "parquet", id=[7]), types={"id": bw.Hashed(1 << 40)})[0]["id"]
    assert codes("7", "7.0", "NA", "", na_values=["NA"]) == [seven, seven, -1, -1]
    codes("a", "NA")
    fixed = bw.open(tmp_path / "a.csv", types={"id": bw.Category(["a"])}, na_values=["NA"])
    assert fixed[:]["id"].tolist() == [0, -1]


def test_an_order_that_is_not_followed_is_never_silent(tmp_path):
    stages = pd.Categorical(["lo", "hi"], ["lo", "mid", "hi"], ordered=True)
    pd.DataFrame({"c": stages}).to_parquet(path := tmp_path / "a.parquet")
    with pytest.warns(bw.Warning, match="sorts by name"):
        bw.open(path, types={"c": "category"})
    obs = pd.DataFrame({"c": pd.Categorical([1, 2, 3], [3, 1, 2], ordered=True)}, list("xyz"))
    ad.AnnData(obs=obs).write_h5ad(path := tmp_path / "a.h5ad")
    ds, c = bw.open(path, "obs/c"), bw.col("obs/c")
    assert len(ds.filter(c >= 1)) == (obs.c >= 1).sum()
    with pytest.raises(KeyError, match="no place in the order"):
        ds.filter(c >= 1.5)
    with pytest.warns(bw.Warning, match="no category 9"):
        ds.filter(c == 9)


def test_ordered_categories_compare_as_in_pandas(tmp_path):
    stages = ["low", "mid", "high"]
    order = pd.CategoricalDtype(stages, ordered=True)
    frame = pd.DataFrame(
        {"a": ["high", None, "low", "mid"], "b": ["mid"] * 4}, list("wxyz")
    ).astype(order)
    frame["n"] = range(4)
    ad.AnnData(obs=frame).write_h5ad(tmp_path / "a.h5ad")
    frame.to_parquet(tmp_path / "a.parquet", index=False)
    for ds in [
        bw.open(tmp_path / "a.h5ad", {name: f"obs/{name}" for name in frame}),
        bw.open(tmp_path / "a.parquet", types={"a": order, "b": order}),
        pickle.loads(pickle.dumps(bw.from_arrays(frame))),
    ]:
        for ours, theirs in [
            (bw.col("a") >= "mid", frame.a >= "mid"),
            (~(bw.col("a") > "low"), frame.a <= "low"),
            (bw.col("a") < bw.col("b"), frame.a < frame.b),
        ]:
            assert ds.filter(ours)[:]["n"].tolist() == frame.n[theirs].tolist()
        with pytest.raises(KeyError, match='no category "top"'):
            ds.filter(bw.col("a") < "top")
        with pytest.warns(bw.Warning, match='no category "top"; it has "low"'):
            assert len(ds.filter(bw.col("a").isin(["top", "low"]))) == 1
    with pytest.warns(bw.Warning, match="order of its own"):
        bw.open(tmp_path / "a.parquet").filter(bw.col("a") >= "mid")
    frame["a"] = frame.a.cat.reorder_categories(stages[::-1])
    ad.AnnData(obs=frame).write_h5ad(tmp_path / "b.h5ad")
    with pytest.warns(bw.Warning, match="order the categories"):
        bw.open(tmp_path / "*.h5ad", "obs/a")


def test_a_column_of_obs_may_have_a_slash(tmp_path):
    obs = pd.DataFrame({"CD4/CD8": [0.5], "CD4/x/y": ["a"], "z": [1]}, ["c"])
    ad.AnnData(obs=obs).write_h5ad(path := tmp_path / "a.h5ad")
    theirs = {f"obs/{name}": values.tolist() for name, values in ad.read_h5ad(path).obs.items()}
    assert as_lists(bw.open(path, "obs/*")[:]) == theirs


def test_rows_and_a_data_loaders_batches_tell_what_is_missing(tmp_path):
    from torch.utils.data import DataLoader

    ds = bw.open(written(tmp_path, "jsonl", n=[0, None, 1], ok=[None, False, True]))
    rows = [ds[0], copy.deepcopy(ds[1]).copy(), list(ds)[2]]
    assert [bool(row.missing("n")) for row in rows] == [False, True, False]
    assert rows[1] == {"n": 0, "ok": False} and not ds.subset([2])[0].missing("ok")
    with pytest.raises(KeyError):
        rows[0].missing("typo")
    for workers in (0, 1):
        first, last = DataLoader(ds, 2, num_workers=workers)
        assert (first.missing("ok").tolist(), first.rows.tolist()) == ([True, False], [0, 1])
        assert (first["n"].tolist(), last.missing("n").tolist()) == ([0, 0], [False])


def test_weights_from_a_column():
    ds = bw.from_arrays({"w": np.repeat([0.0, 0.5, 9.5], [50, 25, 25]), "gap": [None] + [1] * 99})
    by_name, by_values = (bw.Loader(ds, 10, True, weights=w) for w in (bw.col("w"), ds[:]["w"]))
    drawn = [batch.rows.tolist() for batch in pickle.loads(pickle.dumps(by_name))]
    assert drawn == [batch.rows.tolist() for batch in by_values] and min(map(min, drawn)) >= 50
    with pytest.warns(bw.Warning, match=r"bw\.col\('w'\)"):
        bw.Loader(ds, 10, weights="w")
    with pytest.raises(bw.Error, match="missing in row 0"):
        bw.Loader(ds, 10, weights=bw.col("gap"))


def test_lists_inside_lists_are_padded():
    values, mask = bw.from_arrays({"x": [[[1, 2], [3]], [[4]]]})[:]["x"].padded(-1, "left")
    assert values.tolist() == [[[1, 2], [-1, 3]], [[-1, -1], [-1, 4]]]
    assert np.array_equal(mask, values > 0)


def test_rows_and_their_batches_still_serve_as_dicts(tmp_path):
    import torch
    from torch.utils.data import default_collate

    grids = []
    for width in (4, 5):
        values = np.where(np.arange(width) == 1, np.nan, np.ones((2, width)))
        xr.Dataset({"v": (("t", "x"), values), "n": ("t", [1.0, np.nan])}).to_netcdf(
            path := tmp_path / f"{width}.nc"
        )
        grids.append(bw.open(path, ["v", "n"], dim="t")[1])
    for row in grids:
        row["v"] = row["v"][:2]
    for rows in (grids, grids[:1] * 2):
        batch = default_collate(rows)
        assert batch["v"].shape == (2, 2) and batch.missing("n").tolist() == [True, True]
        with pytest.raises(bw.Error, match="shape of 'v' was changed"):
            batch.missing("v")
    for row in grids:
        del row["v"]
        row["n"] = torch.tensor(3)
    for saved in (default_collate(grids), grids[0]):
        torch.save(saved, tmp_path / "saved.pt")
        assert torch.load(tmp_path / "saved.pt")["n"].tolist() == saved["n"].tolist()
