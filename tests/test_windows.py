"""Episodes and windows, against plain loops."""

import pickle

import batchwell as bw
import h5py
import numpy as np
import pytest
from helpers import assert_same, features, numbered
from hypothesis import given
from hypothesis import strategies as st

COLUMNS = {"obs": "data/*/obs", "step": "data/*/meta/step", "word": "data/*/word"}


def write_episodes(path, lengths):
    with h5py.File(path, "w") as file:
        for nth, steps in enumerate(np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])):
            episode = file.create_group(f"data/demo_{nth}")
            episode["obs"], episode["meta/step"] = features(steps), steps
            episode["word"] = np.array([f"w{step}" for step in steps], h5py.string_dtype())
    return path


def test_episodes_join_in_natural_order(tmp_path):
    ds = bw.open(write_episodes(tmp_path / "a.h5", [2] * 12), {**COLUMNS, "episode": "@episode"})
    assert ds[:]["step"].tolist() == list(range(24))
    assert ds[:]["episode"].tolist() == [row // 2 for row in range(24)]
    assert ds.schema["episode"].categories[10] == "data/demo_10"
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["data/demo_3/word"], file["data/demo_5/obs"]
        file["data/demo_5/obs"] = features([1, 2, 3])
    with pytest.raises(KeyError, match=r"a\.h5.*demo_3.*word"):
        bw.open(tmp_path / "a.h5", COLUMNS)
    with pytest.raises(ValueError, match=r"demo_5/obs\" has 3"):
        bw.open(tmp_path / "a.h5", ["data/*/obs", "data/*/meta/step"])


OFFSETS = st.lists(st.integers(-4, 5), min_size=1, max_size=4)
SHUFFLES = st.sampled_from([False, "exact", bw.Blocks(3, 12)])


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@given(
    st.lists(st.integers(0, 14), min_size=1, max_size=5),
    st.integers(1, 4),
    st.booleans(),
    st.data(),
)
def test_windows_equal_a_plain_loop(fresh, lengths, stride, pad, data):
    ds = bw.open(write_episodes(fresh() / "a.h5", lengths), COLUMNS)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    kept = np.flatnonzero([data.draw(st.integers(0, 9)) != 1 for _ in episode])
    outputs = {
        name: (data.draw(st.sampled_from(list(COLUMNS))), data.draw(OFFSETS)) for name in "abc"
    }
    reach = [0, *(offset for _, offsets in outputs.values() for offset in offsets)]
    anchors = []
    for rows in np.split(
        kept, np.flatnonzero((np.diff(kept) > 1) | (np.diff(episode[kept]) > 0)) + 1
    ):
        inside = rows if pad else rows[-min(reach) : max(len(rows) - max(reach), 0)]
        anchors += [(anchor, rows[0], rows[-1]) for anchor in inside[::stride]]
    view = pickle.loads(pickle.dumps(ds.subset(kept).windows(outputs, stride, pad)))
    memory, served = data.draw(st.sampled_from([1 << 10, 1 << 12, 1 << 30])), []
    for batch in bw.Loader(view, 5, data.draw(SHUFFLES), memory_bytes=memory):
        anchor, first, last = np.array(anchors)[batch.rows].T[..., None]
        for name, (column, offsets) in outputs.items():
            rows = np.clip(anchor + offsets, first, last)
            assert_same(batch.missing(name), rows != anchor + offsets)
            if column == "word":
                assert batch[name].to_list() == np.char.add("w", rows.astype(str)).tolist()
            else:
                assert_same(batch[name], rows if column == "step" else features(range(99))[rows])
        served += batch.rows.tolist()
    assert sorted(served) == list(range(len(anchors)))


def test_some_episodes_have_the_windows_of_the_full_set(tmp_path):
    ds = bw.open(write_episodes(tmp_path / "a.h5", [9, 3, 12, 1, 8, 10]), COLUMNS)
    episode = ds.select("@episode")[:]["@episode"]
    wanted = np.isin(episode, [0, 2, 3, 5])
    some, full = ds.subset(wanted).windows(4, pad=True)[:], ds.windows(4, pad=True)[wanted]
    assert_same(some["obs"], full["obs"])
    assert_same(some.missing("obs"), full.missing("obs"))
    assert some.missing("obs").sum() == 6 + 6 + 3 + 6


def test_a_split_of_overlapping_windows_needs_groups(tmp_path):
    ds = bw.open(write_episodes(tmp_path / "a.h5", [9] * 10), COLUMNS)
    for leaky in (ds.windows(4), bw.open({"w": ds.windows(4)})):
        with pytest.raises(ValueError, match=r"overlap.*by="):
            leaky.subset(slice(50)).split([0.5, 0.5])
    for parts in (
        ds.windows(4).split([0.8, 0.2], by="@episode"),
        ds.windows(4, 4).split([0.8, 0.2]),
    ):
        train, test = (set(part[:]["step"].flat) for part in parts)
        assert len(train) == 4 * len(test) and not train & test
    with pytest.raises(ValueError, match=r'spans two values of "step".*within='):
        ds.windows({"x": ("step", [0, 1])}).split([0.5, 0.5], by="x")


def test_windows_cross_files_unless_told(tmp_path):
    for nth in range(2):
        numbered(tmp_path / f"{nth}.h5", 5, first=5 * nth)
    ds = bw.open(tmp_path, "y")
    assert ds.windows(3)[:]["y"][:, 0].tolist() == list(range(8))
    assert ds.windows(3, within="@file")[:]["y"][:, 0].tolist() == [0, 1, 2, 5, 6, 7]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("memory", [16 << 20, 1 << 30])
def test_overlapping_windows_decode_a_block_once(tmp_path, shuffle, memory):
    ds = numbered(tmp_path / "a.h5", 100_000, chunk=16, width=64).select("x")
    loader = bw.Loader(ds.windows(16), 64, shuffle, memory_bytes=memory)
    for batch in loader:
        assert_same(batch["x"][:, :, 0], ((batch.rows[:, None] + np.arange(16)) * 8).astype("f4"))
    assert loader.stats()["bytes_decoded"] <= 100_000 * 256 * (1 if memory == 1 << 30 else 1.15)


def test_episodes_are_found_through_links(tmp_path):
    path = write_episodes(tmp_path / "a.h5", [1, 1, 1])
    with h5py.File(path, "r+") as file:
        file["best"], file["extra/meta/step"] = file["data/demo_1"], [3]
        file["data/demo_3"] = h5py.SoftLink("/extra")
    assert bw.open(path, {"step": COLUMNS["step"]})[:]["step"].tolist() == [0, 1, 2, 3]
    with h5py.File(path, "r+") as file:
        file["data/demo_4"] = h5py.ExternalLink("gone.h5", "/")
    with pytest.raises(bw.Error, match=r"demo_4.*gone\.h5"):
        bw.open(path, {"step": COLUMNS["step"]})


def test_weights_balance_the_label_of_a_window():
    ds = bw.from_arrays({"y": (np.arange(202) % 10 == 5) * 1})
    view = ds.windows({"x": ("y", [-2, -1]), "y": ("y", [0])})
    (batch,) = bw.Loader(view, 200, weights="y")
    assert abs(batch["y"].sum() - 100) < 15


def test_a_view_that_leaves_no_room_for_windows_warns():
    with pytest.warns(bw.Warning, match="10 of 10 rows are in runs too short"):
        assert (
            len(bw.from_arrays({"y": np.arange(20)}).subset(slice(None, None, 2)).windows(3)) == 0
        )
