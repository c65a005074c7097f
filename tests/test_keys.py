"""`filter`, `lookup` and `join`, against pandas."""

import datetime
import pickle

import batchwell as bw
import numpy as np
import pandas as pd
import pytest
from helpers import as_lists, assert_same, every_way, features, numbered, write_h5
from hypothesis import given
from hypothesis import strategies as st

FRAME = pd.DataFrame(
    {
        "n": pd.array([3, None, -1, 7, 3, 2**62 + 1], "Int64"),
        "x": pd.array([0.1, 2, None, -1, 3, 7], "Float32"),
        "s": pd.array(["b", "a", "", None, "é", "b"], "string"),
    }
)
SIGNS = st.sampled_from(["<", "<=", "==", "!=", ">=", ">"])
LEAVES = st.one_of(
    st.builds("(c('n') {} {})".format, SIGNS, st.sampled_from([3, 2.5, -1, 2**62, "c('x')"])),
    st.builds("(c('x') {} {})".format, SIGNS, st.sampled_from([0.1, 2, 7.0])),
    st.builds("(c('s') {} {!r})".format, SIGNS, st.sampled_from(["", "b", "c"])),
)
CONDITIONS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds("(~{})".format, inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from("&|"), inner)
    ),
    max_leaves=4,
)


@given(CONDITIONS)
def test_filters_equal_pandas(text):
    ds = bw.from_arrays({**FRAME, "row": np.arange(6)}).subset([5, 4, 3, 2, 1, 0])
    ours = pickle.loads(pickle.dumps(ds.filter(eval(text, {"c": bw.col}))))
    expected = np.flatnonzero(eval(text, {"c": FRAME.get}).fillna(False))
    assert ours[:]["row"].tolist() == expected[::-1].tolist()


def test_filters_on_categories_times_and_gaps(tmp_path):
    (tmp_path / "a.csv").write_text(
        "n,lang,day,ok\n1,en,2024-01-31,true\n,de,2024-02-01,false\n3,fr,,true\n"
    )
    ds, col = bw.open(tmp_path / "a.csv", types={"lang": "category"}), bw.col
    for condition, expected in [
        (col("lang").isin(np.array(["fr", "de"])), ["de", "fr"]),
        (~col("n").isin([1, 2.5]), ["fr"]),
        (col("n").is_missing() | ~col("ok"), ["de"]),
        (col("day") >= "2024-02", ["de"]),
        (col("day") >= "February", None),
        (col("day") >= "2024-02-01", ["de"]),
        (np.datetime64("2024-02") > col("day"), ["en"]),
        (col("day") == datetime.date(2024, 1, 31), ["en"]),
        (col("@file") == str(tmp_path / "a.csv"), ["en", "de", "fr"]),
        (col("lang") == 1, None),
    ]:
        if expected is None:
            with pytest.raises(TypeError, match="cannot be compared"):
                ds.filter(condition)
        else:
            codes = ds.filter(condition)[:]["lang"]
            assert [ds.schema["lang"].categories[code] for code in codes] == expected
    with pytest.warns(bw.Warning, match='no category "xx"'):
        assert len(ds.filter(col("lang").isin(["fr", "xx"]))) == 1
    with pytest.raises(TypeError, match="use &"):
        ds.filter(1 < col("n") < 3)


@pytest.mark.parametrize("key", [int, "id-{:03}".format])
@pytest.mark.parametrize("how", ["inner", "left"])
def test_features_in_hdf5_join_labels_in_a_csv(tmp_path, key, how):
    ids = np.array([key(n) for n in range(300)], None if key is int else "S")
    left = bw.open(write_h5(tmp_path / "a.h5", id=ids, x=features(range(300)))).subset(
        slice(10, None)
    )
    rows = np.random.default_rng(0).permutation(400)[:250]
    labels = pd.DataFrame({"id": map(key, rows), "y": rows % 7, "word": [f"w{n}" for n in rows]})
    labels.to_csv(tmp_path / "b.csv", index=False)
    right = bw.open(tmp_path / "b.csv")
    joined = pickle.loads(pickle.dumps(left.join(right, on="id", how=how)))
    expected = pd.DataFrame({"id": map(key, range(10, 300)), "row": range(10, 300)}).merge(
        labels, how, "id"
    )
    ours = every_way(joined)
    assert_same(np.array(ours["x"], "f4"), features(expected.row))
    for name in ("y", "word"):
        assert ours[name] == [None if pd.isna(value) else value for value in expected[name]]
    assert as_lists(right.lookup([key(rows[5]), key(rows[0])], on="id"))["word"] == [
        f"w{rows[5]}",
        f"w{rows[0]}",
    ]
    with pytest.raises(KeyError, match=r'999"? in "id"'):
        right.lookup([key(999)], on="id")


def test_keys_that_cannot_be_used():
    ds = bw.from_arrays({"id": [5, 6, 5], "name": ["5", "6", "7"], "x": [1, 2, 3]})
    with pytest.raises(ValueError, match=r'the key 5 is in rows 0 and 2 of "id"'):
        ds.lookup([6], on="id")
    with pytest.raises(TypeError, match="types="):
        ds.join(ds.select("name"), on=("id", "name"))
    with pytest.raises(ValueError, match='both sides have a column "name"'):
        ds.join(ds.subset([0, 1]), on="id")
    with pytest.warns(bw.Warning, match="the join is empty"):
        ds.join(ds.select({"k": "x"}), on=("id", "k"))
    assert ds.join(bw.from_arrays({"id": [6.0, 5.0], "z": [0, 1]}), on="id")[:]["z"].tolist() == [
        1,
        0,
        1,
    ]


def test_the_other_side_is_held_if_it_fits_and_else_warns(tmp_path):
    left = numbered(tmp_path / "a.h5", 20_000, chunk=100, width=200)
    ids = np.random.default_rng(0).permutation(20_000)
    wide = (features(ids, 100), {"chunks": (10, 100), "compression": "gzip"})
    joined = left.join(bw.open(write_h5(tmp_path / "b.h5", y=ids, z=wide)), on="y")
    loader = bw.Loader(joined, shuffle=bw.Blocks(100, 4800), memory_bytes=28 << 20)
    assert all((batch["z"][:, 0] == batch["x"][:, 0]).all() for batch in loader)
    assert loader.stats()["bytes_decoded"] < 1.05 * 20_000 * (4 * 300 + 8)
    with pytest.warns(bw.Warning, match=r"joined columns.*read at random.*memory_bytes="):
        batch = next(iter(bw.Loader(joined, shuffle=bw.Blocks(100, 400), memory_bytes=4 << 20)))
    assert_same(batch["z"], features(batch.rows, 100))
