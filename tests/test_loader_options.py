"""`virtual_ranks`, `pad_last` and `collate_fn`."""

import pickle
import threading
import time
from itertools import islice

import batchwell as bw
import numpy as np
import pytest
from helpers import checked_rows, flat, numbered
from hypothesis import given
from hypothesis import strategies as st

SHUFFLES = st.sampled_from([False, True, "exact", bw.Blocks(4, 24)])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return numbered(tmp_path_factory.mktemp("table") / "a.h5", 3000, chunk=4, width=64)


def steps_of(ds, ranks, state=None, most=None, **options):
    """The rows of each step over all ranks, and the state after them."""
    by_rank = []
    for rank in range(ranks):
        loader = bw.Loader(ds, 16 // ranks, rank=rank, world_size=ranks, virtual_ranks=8, **options)
        if state:
            loader.load_state_dict(state)
        by_rank.append([checked_rows(batch) for batch in islice(loader, most)])
    return [flat(step) for step in zip(*by_rank, strict=True)], loader.state_dict()


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@given(st.integers(1, 150), SHUFFLES, st.booleans(), st.sampled_from([12, 30]), st.data())
def test_each_step_has_the_same_rows_on_any_ranks(table, rows, shuffle, drop_last, memory, data):
    ds = table.subset(slice(rows))
    options = {"shuffle": shuffle, "drop_last": drop_last, "memory_bytes": 1 << memory}
    whole, _ = steps_of(ds, 1, **options)
    assert len(set(flat(whole))) == len(flat(whole)) == (rows // 16 * 16 if drop_last else rows)
    for ranks in (2, 4, 8):
        assert steps_of(ds, ranks, **options)[0] == whole
    steps, state = [], None
    while len(steps) < len(whole):
        ranks, most = data.draw(st.sampled_from([1, 2, 4, 8])), data.draw(st.integers(1, 4))
        more, state = steps_of(ds, ranks, state, most, **options)
        steps += more
    assert steps == whole


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
def test_virtual_ranks_pick_the_order_of_as_many_real_ones(table):
    real = bw.Loader(table, 2, True, rank=3, world_size=8, memory_bytes=1 << 15)
    virtual = bw.Loader(table, 16, True, virtual_ranks=8, memory_bytes=8 << 15)
    assert isinstance(real.shuffle, bw.Blocks) and virtual.shuffle == real.shuffle
    pairs = zip(islice(virtual, 100), real, strict=False)
    assert all(checked_rows(all_)[6:8] == checked_rows(own) for all_, own in pairs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 12}, "total batch"),
        ({"rank": 0, "world_size": 3}, "multiple of the number of ranks"),
        ({"max_tokens": 9, "length": "y"}, "batch_size in place of max_tokens"),
    ],
)
def test_virtual_ranks_must_divide(table, options, message):
    with pytest.raises(ValueError, match=message):
        list(bw.Loader(table, virtual_ranks=8, **options))


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 5), SHUFFLES)
def test_pad_last_gives_every_batch_one_shape(table, rows, size, ranks, shuffle):
    ds = table.subset(slice(rows))
    for rank in range(ranks):
        options = {"rank": rank, "world_size": ranks}
        padded = list(bw.Loader(ds, size, shuffle, pad_last=True, **options))
        assert {(batch["x"].shape, batch.valid.shape) for batch in padded} == {
            ((size, 64), (size,))
        }
        plain = bw.Loader(ds, size, shuffle, **options)
        assert list(map(checked_rows, padded)) == list(map(checked_rows, plain))


def test_pad_last_fills_ragged_text_and_missing_values():
    ds = bw.from_arrays({"r": [[1], [2, 3]], "t": ["a", "b"], "n": [1, None]})
    (batch,) = pickle.loads(pickle.dumps(bw.Loader(ds, 3, pad_last=True)))
    assert (batch["r"].to_list(), batch["t"].to_list()) == ([[1], [2, 3], [2, 3]], ["a", "b", "b"])
    assert batch.missing("n").tolist() == [False, True, True]
    assert batch.valid.tolist() == [True, True, False]


def test_jit_compiles_once_and_sees_valid_and_ragged_columns():
    import jax

    traced = []

    @jax.jit
    def total(batch):
        traced.append(1)
        return (batch["n"] * batch.valid).sum()

    ds = bw.from_arrays({"n": np.arange(10), "r": [[n, 1] for n in range(10)]})
    assert sum(map(total, bw.Loader(ds, 4, to="jax", pad_last=True))) == 45
    assert len(traced) == 1
    assert sum(map(total, bw.Loader(ds, 4, to="jax"))) == 45
    batch = jax.jit(lambda batch: batch)(next(iter(bw.Loader(ds, 2, to="jax"))))
    assert (batch["r"].values.tolist(), batch.valid.tolist()) == ([0, 1, 1, 1], [True, True])


def test_collate_fn_gives_what_it_does_in_a_data_loader(table):
    import torch
    from torch.utils.data import DataLoader, default_collate

    ds = table.subset(slice(10))
    for ours, theirs in zip(
        bw.Loader(ds, 4, collate_fn=default_collate), DataLoader(ds, 4), strict=True
    ):
        assert list(ours) == list(theirs) and all(torch.equal(ours[n], theirs[n]) for n in ours)


def test_collate_fn_gets_row_dicts_after_the_transform_and_one_call_at_a_time():
    ds, busy = bw.from_arrays({"n": np.arange(9), "t": list("abcdefghi")}), threading.Lock()

    def double(batch):
        batch["n"] *= 2
        return batch

    def collate(rows):
        assert busy.acquire(blocking=False)
        time.sleep(0.01)
        busy.release()
        return [(row["n"], row["t"]) for row in rows if row.valid]

    loader = bw.Loader(ds, 2, threads=4, transform=double, collate_fn=collate, pad_last=True)
    assert flat(loader) == list(zip(range(0, 18, 2), "abcdefghi", strict=True))


@pytest.mark.parametrize(
    ("name", "advice"), [("num_workers", "threads="), ("sampler", "weights="), ("typo", "help")]
)
def test_options_of_a_data_loader_get_advice(table, name, advice):
    with pytest.raises(TypeError, match=f"{name}=.*{advice}") as caught:
        bw.Loader(table, **{name: 2})
    assert isinstance(caught.value, bw.Error)


def test_odd_arguments_are_errors_of_batchwell(table):
    for call in (
        lambda: bw.Loader(table, shuffle=np.array([1, 2])),
        lambda: table.select(["\ud800"]),
        lambda: bw.open(table.files[0], columns=["\ud800"]),
        lambda: table.filter(bw.col("y") > 10**400),
    ):
        with pytest.raises(bw.Error):
            call()


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"])
def test_a_launcher_that_sets_no_rank_gives_a_warning(table, monkeypatch, variable):
    monkeypatch.setenv(variable, "4")
    with pytest.warns(bw.Warning, match=f"{variable}.*every row"):
        next(iter(bw.Loader(table)))
    next(iter(bw.Loader(table, world_size=1)))


def test_a_collate_fn_may_draw_from_a_loader_that_has_another():
    ds = bw.from_arrays({"n": range(8)})

    def with_negatives(rows):
        return len(rows) + next(iter(bw.Loader(ds, 3, collate_fn=len)))

    assert list(bw.Loader(ds, 4, collate_fn=with_negatives)) == [7, 7]
