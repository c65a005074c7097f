"""The loader's promises of order: once, repeatable, epochs, ranks, resume and mixing."""

import json
import shutil
from functools import cache
from itertools import islice

import batchwell as bw
import numpy as np
import pytest
from helpers import checked_rows, flat, numbered, stream, write_h5
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::batchwell.Warning")

BLOCKS = st.builds(bw.Blocks, st.integers(1, 20), st.integers(1, 90))
FIXED = st.one_of(st.just(False), st.just("exact"), BLOCKS)
OPTIONS = st.fixed_dictionaries(
    {
        "batch_size": st.integers(1, 40),
        "shuffle": st.one_of(FIXED, st.just(True)),
        "seed": st.integers(0, 2**64 - 1),
        "memory_bytes": st.sampled_from([1 << 10, 1 << 12, 1 << 14, 1 << 30]),
    }
)
ROWS = st.sampled_from([0, 1, 3, 7, 64, 101, 333])
RANKS = st.integers(1, 8)


@pytest.fixture(scope="module")
def sized(fresh):
    return cache(lambda rows: numbered(fresh() / "a.h5", rows))


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def team(ds, ranks, state=None, **options):
    loaders = [bw.Loader(ds, rank=rank, world_size=ranks, **options) for rank in range(ranks)]
    for loader in loaders if state else []:
        loader.load_state_dict(state)
    return loaders


@given(ROWS, RANKS, OPTIONS, st.booleans())
def test_each_row_once_in_equal_steps(sized, rows, ranks, options, drop_last):
    loaders = team(sized(rows), ranks, drop_last=drop_last, **options)
    epochs = [list(loader) for loader in loaders]
    assert {len(epoch) for epoch in epochs} == {len(loaders[0])}
    assert all(1 <= len(batch.rows) <= options["batch_size"] for batch in flat(epochs))
    served = sorted(flat(map(checked_rows, flat(epochs))))
    if drop_last:
        step = ranks * options["batch_size"]
        assert len(set(served)) == len(served) == rows // step * step
    else:
        assert served == list(range(rows))
    assert {loader.epoch for loader in loaders} == {1}


@given(ROWS, OPTIONS, FIXED, st.integers(1, 8))
def test_batches_depend_on_neither_threads_nor_memory(sized, rows, options, shuffle, threads):
    options["shuffle"] = shuffle
    plain = bw.Loader(sized(rows), **{**options, "memory_bytes": 1 << 30}, threads=1)
    other = bw.Loader(sized(rows), **options, threads=threads)
    assert [stream(other), stream(other)] == [stream(plain), stream(plain)]


@given(st.sampled_from([0, 1, 7, 64]), RANKS, OPTIONS, st.integers(1, 8))
def test_resume_at_every_step_of_three_epochs(sized, rows, ranks, options, threads):
    options["batch_size"] += 2
    first, last = (team(sized(rows), ranks, **options)[at] for at in (0, -1))
    expected = flat(stream(last) for _ in range(3))
    states = [saved(first)] + [saved(first) for _ in range(3) for _ in first]
    options.update(threads=threads, memory_bytes=1 << 13)
    for step, state in enumerate(states):
        loader = bw.Loader(sized(rows), rank=ranks - 1, world_size=ranks, **options)
        loader.load_state_dict(state)
        assert flat(stream(loader) for _ in range(loader.epoch, 3)) == expected[step:]


@given(
    ROWS,
    OPTIONS,
    st.lists(st.tuples(RANKS, st.integers(1, 9), st.integers(0, 5)), min_size=3, max_size=4),
)
def test_ranks_and_batch_size_change_again_and_again(sized, rows, options, stages):
    served, state = [], None
    for nth, (ranks, options["batch_size"], steps) in enumerate(stages, start=1):
        loaders = team(sized(rows), ranks, state, **options)
        taken = [list(islice(loader, None if nth == len(stages) else steps)) for loader in loaders]
        assert len({len(batches) for batches in taken}) == 1
        served += flat(map(checked_rows, flat(taken)))
        state = saved(loaders[-1])
        assert state == saved(loaders[0])
        if state["epoch"] == 1:
            break
    assert sorted(served) == list(range(rows))


@pytest.mark.parametrize("shuffle", ["exact", bw.Blocks(4, 32)])
def test_seeds_and_epochs_do_not_collide(sized, shuffle):
    loaders = [bw.Loader(sized(333), 50, shuffle, seed) for seed in range(3)]
    assert len({tuple(flat(stream(loader))) for loader in loaders for _ in range(3)}) == 9


def test_epochs_move_on_by_themselves(sized):
    reference = bw.Loader(sized(64), 8, "exact")
    epochs = [stream(reference) for _ in range(8)]
    loader = bw.Loader(sized(64), 8, "exact")
    assert checked_rows(next(iter(loader))) == epochs[0][0]
    assert (loader.epoch, stream(loader)) == (0, epochs[0])
    assert stream(islice(loader, 3)) == epochs[1][:3]
    state = saved(loader)
    assert stream(islice(loader, 8)) == epochs[2]
    assert loader.epoch == 3

    unstarted = iter(loader)
    loader.sampler.set_epoch(6)
    assert (stream(unstarted), stream(loader)) == (epochs[6], epochs[7])

    loader.load_state_dict(state)
    next(iter(loader))
    loader.set_epoch(1)
    assert stream(loader) == epochs[1][3:]
    loader.load_state_dict(state)
    loader.set_epoch(4)
    assert stream(loader) == epochs[4]


def test_ranks_are_looked_up_late(sized, monkeypatch):
    loader = bw.Loader(sized(64), 8)
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(ValueError, match="RANK"):
        len(loader)
    assert len(bw.Loader(sized(64), 8, world_size=1)) == 8
    monkeypatch.setenv("RANK", "3")
    assert (len(loader), flat(stream(loader))) == (2, list(range(48, 64)))


@pytest.mark.parametrize("options", [{"compression": "gzip", "chunks": (50, 64)}, {}])
def test_a_rank_reads_its_share_of_the_bytes(tmp_path, options):
    values = np.random.default_rng(0).integers(0, 255, (100_000, 64), "u1")
    ds = bw.open(write_h5(tmp_path / "a.h5", x=(values, options)))
    for loader in team(ds, 4, shuffle=bw.Blocks(50, 5000)):
        assert sum(len(batch["x"]) for batch in loader) == 25_000
        assert loader.stats()["bytes_read"] <= 1.01 * values.nbytes / 4 + 2 * 50 * 64


def test_a_state_follows_moved_files_and_refuses_anything_else(tmp_path):
    ds = numbered(tmp_path / "a.h5", 100)
    loader = bw.Loader(ds, 10, True)
    batches = iter(loader)
    next(batches)
    state, rest = saved(loader), stream(batches)
    moved = bw.Loader(bw.open(shutil.copy(tmp_path / "a.h5", tmp_path / "moved.h5")), 10, True)
    moved.load_state_dict(state)
    assert stream(moved) == rest
    for other in (numbered(tmp_path / "b.h5", 100, first=1), ds.select("x"), ds.subset(slice(99))):
        with pytest.raises(bw.StaleError):
            bw.Loader(other, 10, True).load_state_dict(state)
    for name, options in [("seed", {"shuffle": True, "seed": 1}), ("shuffle", {})]:
        with pytest.raises(ValueError, match=f"saved with {name}="):
            bw.Loader(ds, 10, **options).load_state_dict(state)
    for damaged in ({}, {**state, "version": 99}, {**state, "served": [[0, 1, 1]]}, None):
        with pytest.raises(bw.Error, match="state"):
            loader.load_state_dict(damaged)


def entropy(loaders, classes):
    total = 0
    for step in zip(*loaders, strict=True):
        shares = np.bincount(np.concatenate([classes[batch.rows] for batch in step]))
        shares = shares[shares > 0] / shares.sum()
        total -= (shares * np.log(shares)).sum()
    return total


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize(
    ("chunk", "memory", "warns"),
    [(64, 2 << 20, False), (500, 8 << 20, False), (4000, 1 << 20, True)],
)
def test_well_mixed_or_warned(tmp_path, recwarn, ranks, chunk, memory, warns):
    ds = numbered(tmp_path / "a.h5", 280_000, chunk, width=16)
    classes = np.arange(len(ds)) * 14 // len(ds)
    loaders = team(ds, ranks, shuffle=True, memory_bytes=memory)
    ratio = entropy(loaders, classes) / entropy(
        team(ds.select("y"), ranks, shuffle="exact"), classes
    )
    advice = [str(warning.message) for warning in recwarn if "entropy" in str(warning.message)]
    assert isinstance(loaders[0].shuffle, bw.Blocks)
    assert (ratio < 0.97, bool(advice)) == (warns, warns)
    if warns:
        enough = int(advice[0].split("memory_bytes=")[1].split()[0])
        better = entropy(team(ds, ranks, shuffle=True, memory_bytes=enough), classes)
        assert better >= 0.97 * entropy(team(ds.select("y"), ranks, shuffle="exact"), classes)


def test_resuming_a_billion_rows_replays_nothing(tmp_path):
    options = {"shape": (10**9, 4), "dtype": "f4", "chunks": (1024, 4), "fillvalue": 7}
    ds = bw.open(write_h5(tmp_path / "a.h5", x=(None, options)))
    for shuffle in (True, bw.Blocks(1024, 1 << 16)):
        loader = bw.Loader(ds, 256, shuffle)
        done = len(loader) * 99 // 100
        loader.load_state_dict({**saved(loader), "served": [[1, 256, done]]})
        assert (next(iter(loader))["x"] == 7).all()
        assert (loader.stats()["batches"], saved(loader)["served"]) == (1, [[1, 256, done + 1]])


def test_a_state_notices_any_one_of_many_files(tmp_path):
    paths = [tmp_path / f"{nth}.npy" for nth in range(200)]
    for nth, path in enumerate(paths):
        np.save(path, np.full(3, nth))
    state = bw.Loader(bw.open(paths)).state_dict()
    paths[1], paths[2] = paths[2], paths[1]
    with pytest.raises(bw.StaleError):
        bw.Loader(bw.open(paths)).load_state_dict(state)
