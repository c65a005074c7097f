import pickle

import batchwell as bw
import numpy as np
import pytest
from helpers import features, numbered, write_h5
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    return numbered(tmp_path_factory.mktemp("views") / "a.h5", 300)


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@given(
    st.data(), st.sampled_from([False, "exact", True, bw.Blocks(5, 30)]), st.sampled_from([10, 30])
)
def test_views_compose_as_numpy_does(ds, data, shuffle, power):
    view, rows = ds, np.arange(len(ds))
    for _ in range(data.draw(st.integers(1, 3))):
        size = len(rows)
        listed = st.lists(st.integers(-size, size - 1), max_size=200) if size else st.nothing()
        masks = st.integers(0, 9).map(
            lambda seed, n=size: np.random.default_rng(seed).random(n) < 0.8
        )
        chosen = data.draw(st.one_of(st.slices(size), listed, masks))
        view, rows = view.subset(chosen).select(["y", "x"]), rows[chosen]
    view = pickle.loads(pickle.dumps(view))
    assert view[:]["y"].tolist() == rows.tolist()
    served = []
    for batch in bw.Loader(view, 7, shuffle, memory_bytes=1 << power):
        assert np.array_equal(batch["x"], features(rows[batch.rows]))
        served += batch.rows.tolist()
    assert (served if shuffle is False else sorted(served)) == list(range(len(rows)))


def test_a_split_holds_each_row_once(ds):
    parts = [part[:]["y"].tolist() for part in ds.split([0.7, 0.2, 0.1], seed=1)]
    assert [len(part) for part in parts] == [210, 60, 30]
    assert sorted(row for part in parts for row in part) == list(range(300))
    assert parts[2] != ds.split([0.7, 0.2, 0.1], seed=2)[2][:]["y"].tolist()
    assert ds.split([297, 3], shuffle=False)[1][:]["y"].tolist() == [297, 298, 299]
    for sizes in ([0.5, 0.4], [80, 20], [1.5, -0.5], []):
        with pytest.raises(ValueError, match="sum to"):
            ds.split(sizes)


@given(st.lists(st.integers(0, 8), min_size=1, max_size=60), st.integers(0, 9), st.booleans())
def test_a_split_keeps_groups_whole(fresh, groups, seed, as_text):
    values = np.array(groups).astype("S" if as_text else "f4")
    ds = bw.open(write_h5(fresh() / "a.h5", group=values))
    if len(set(groups)) < 3 and len(groups) >= 10:
        with pytest.raises(ValueError, match="too few"):
            ds.split([0.6, 0.2, 0.2], seed, by="group")
    elif len(groups) >= 10:
        parts = [list(part[:]["group"]) for part in ds.split([0.6, 0.2, 0.2], seed, by="group")]
        assert all(parts) and sum(map(len, parts)) == len(groups)
        assert sum(len(set(part)) for part in parts) == len(set(groups))


def test_a_view_reads_only_what_it_needs(tmp_path):
    ds = numbered(tmp_path / "a.h5", 200_000, chunk=100, width=32)
    loader = bw.Loader(ds.select("y"), 1000)
    assert sum(len(batch["y"]) for batch in loader) * 8 == loader.stats()["bytes_read"]
    shuffled = np.random.default_rng(0).permutation(len(ds))[:160_000]
    for view in (ds.split([0.8, 0.2])[0], ds.subset(shuffled)):
        loader = bw.Loader(view, 256, shuffle=True, memory_bytes=16 << 20)
        assert sum(len(batch.rows) for batch in loader) == 160_000
        assert loader.stats()["bytes_decoded"] < 1.3 * 200_000 * 136


def test_a_long_chain_of_views_pickles(ds):
    for _ in range(2000):
        ds = ds.subset(slice(None, None, -1))
    assert pickle.loads(pickle.dumps(ds))[5]["y"] == 5
