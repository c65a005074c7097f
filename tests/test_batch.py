"""Batches, their values, and transforms."""

import copy
import pickle
from itertools import islice

import batchwell as bw
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from helpers import checked_rows, flat, numbered, run_python, stream


@pytest.fixture
def ds(tmp_path):
    return numbered(tmp_path / "a.h5", 5000, width=64)


def test_a_batch_owns_its_memory(ds):
    loader = bw.Loader(ds, 64, shuffle=True)
    kept = list(loader)
    for batch in loader:
        batch["x"][:] = -1
    assert sorted(flat(stream(loader))) == list(range(5000))
    del loader
    assert sorted(flat(stream(kept))) == list(range(5000))


def test_copies_keep_rows_valid_and_masks(ds):
    batch = next(iter(bw.Loader(ds.subset([7]), 4, rank=1, world_size=2)))
    for same in (
        batch,
        copy.copy(batch),
        copy.deepcopy(batch),
        pickle.loads(pickle.dumps(batch)),
        type(batch)(dict(batch.items())),
    ):
        assert (same["y"].tolist(), same.rows.tolist(), same.valid.tolist()) == ([7], [0], [False])
        assert same.missing("x").tolist() == [False]


def test_transforms_run_ahead_and_come_in_order(ds):
    loader = bw.Loader(ds, 10, threads=4, transform=lambda batch: checked_rows(batch)[0] or None)
    assert list(loader) == [None, *range(10, 5000, 10)]


def test_random_augmentation_survives_a_resume(ds):
    def make(**options):
        return bw.Loader(ds, 500, transform=lambda batch: batch.rng().random(), **options)

    loader = make()
    draws = list(islice(loader, 4))
    resumed = make()
    resumed.load_state_dict(loader.state_dict())
    assert draws + list(resumed) == list(make())
    others = [*make(), *resumed, *make(seed=1), *make(rank=1, world_size=2)]
    assert len(set(others)) == len(others)


@pytest.mark.parametrize(
    ("raised", "seen"), [(ZeroDivisionError,) * 2, (StopIteration, RuntimeError)]
)
def test_a_failed_batch_raises_in_its_turn_and_is_tried_again(ds, raised, seen):
    failing = {300}

    def transform(batch):
        if batch.rows[0] in failing:
            raise raised
        return batch

    loader, served = bw.Loader(ds, 100, transform=transform), []
    with pytest.raises(seen):
        served.extend(map(checked_rows, loader))
    failing.clear()
    assert len(served) == 3
    assert flat(served + stream(loader)) == list(range(5000))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 2.5},
        {"shuffle": "yes"},
        {"seed": -1},
        {"threads": 0},
        {"memory_bytes": 256},
        {"rank": 2, "world_size": 2},
        {"to": "tf"},
        {"transform": 3},
        {"pin_memory": True},
        {"drop_last": "no"},
    ],
)
def test_a_bad_option_is_named_at_construction(ds, options):
    with pytest.raises(bw.Error, match=next(iter(options))):
        bw.Loader(ds, **options)


def test_sparse_rows():
    matrix = scipy.sparse.csr_matrix(([1.0, 2.0, 3.0, 4.0], [2, 0, 2, 1], [0, 3, 3, 4]), (3, 4))
    rows, dense = bw.Sparse(matrix.indptr, matrix.indices, matrix.data, (3, 4)), matrix.toarray()
    for same in (rows.to_dense(), rows.to_scipy().toarray(), [rows[0], rows[1], rows[-1]]):
        assert np.array_equal(same, dense)
    assert np.array_equal(rows[1:].to_dense(), dense[1:])


def test_ragged_rows():
    rows = bw.Ragged(np.array([1, 2, 3]), np.array([0, 2, 2, 3]))
    assert (rows.to_list(), rows[1:].to_list()) == ([[1, 2], [], [3]], [[], [3]])
    values, mask = rows.padded(9, side="left")
    assert values.tolist() == [[1, 2], [9, 9], [9, 3]]
    assert np.array_equal(mask, values != 9)
    assert rows.padded()[0].tolist() == [[1, 2], [0, 0], [3, 0]]


@pytest.mark.parametrize("items", [["é", "", "a\0b"], [b"\xff", b"", b"c"]])
def test_strings(items):
    strings = pickle.loads(pickle.dumps(bw.Strings(items)))
    assert strings.to_list() == pa.array(strings).to_pylist() == items
    assert (strings[-1], strings[1:], strings[::-1]) == (items[-1], items[1:], items[::-1])


def test_jax_arrays_never_lose_bits(tmp_path):
    np.save(tmp_path / "a.npy", np.array([1, 2, 2**40]))
    code = """
        import jax
        batches = iter(bw.Loader(bw.open(sys.argv[1]), 2, to="jax"))
        batch = next(batches)
        assert isinstance(batch["data"], jax.Array) and isinstance(batch.rows, jax.Array)
        assert batch["data"].tolist() == [1, 2]
        try:
            next(batches)
        except bw.Error as error:
            print(error)
    """
    assert "jax_enable_x64" in run_python(code, tmp_path / "a.npy")
