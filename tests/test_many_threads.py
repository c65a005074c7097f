"""Many threads change no batch, and get enough work within the budget."""

import pickle
import threading

import batchwell as bw
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::batchwell.Warning")
X = np.random.default_rng(0).integers(0, 5000, (6000, 6, 50), dtype="i2")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrow")
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("columns", data=X, chunks=(1000, 1, 1), compression=1, shuffle=True)
        file.create_dataset("boxes", data=X.astype(">i2"), chunks=(700, 4, 7), compression=1)
        file.create_dataset("rows", data=X, chunks=(100, 6, 50), compression=1)
        file.create_dataset("raw", data=X, chunks=(500, 2, 8))
        gaps = file.create_dataset("gaps", X.shape, X.dtype, chunks=(999, 1, 5), compression=1)
        gaps[:, ::2] = X[:, ::2]
    pq.write_table(pa.table({"y": np.arange(400_000)}), folder / "y.parquet", row_group_size=9000)
    return folder


@pytest.mark.parametrize("name", ["columns", "boxes", "rows", "raw", "gaps"])
@pytest.mark.parametrize("shuffle", [False, True, "exact"])
def test_chunks_of_any_shape_fill_a_window_from_many_threads(folder, name, shuffle):
    with h5py.File(folder / "x.h5") as file:
        expected = file[name][:]
    for options in ({}, {"types": {name: "float32"}}, {"disk_cache_bytes": 1 << 26}):
        ds = bw.open(folder / "x.h5", [name], **options)
        assert np.array_equal(ds[:][name], expected)
        for memory_bytes in (1 << 20, 4 << 20, 1 << 30):
            batches = list(bw.Loader(ds, 2500, shuffle, threads=16, memory_bytes=memory_bytes))
            rows = np.concatenate([batch.rows for batch in batches])
            assert np.array_equal(np.sort(rows), np.arange(len(X)))
            assert np.array_equal(np.concatenate([own[name] for own in batches]), expected[rows])


def test_scattered_rows_of_a_table_fill_one_large_output(folder):
    rows = np.random.default_rng(0).integers(0, 400_000, 300_000)
    assert np.array_equal(bw.open(folder / "y.parquet").take(rows)["y"], rows)


@pytest.fixture(scope="module")
def large_rows(tmp_path_factory):
    """Rows of 16 MiB that were never written."""
    with h5py.File(path := tmp_path_factory.mktemp("large") / "x.h5", "w") as file:
        file.create_dataset("x", (100, 16 << 20), "u1", chunks=(1, 16 << 20))
    return bw.open(path)


def is_ahead_by(batches, ds, seconds, **options):
    """Whether the transform is reached by so many batches before any is handed out."""
    barrier = threading.Barrier(batches, timeout=seconds)

    def meet(batch):
        if batch.rows[0] < batches:
            barrier.wait()

    loader = pickle.loads(pickle.dumps(bw.Loader(ds, 1, threads=16, **options)))
    loader._function = meet
    try:
        next(iter(loader))
    except threading.BrokenBarrierError:
        return False
    return True


def test_the_default_budget_feeds_every_thread_and_one_that_is_set_is_a_bound(large_rows):
    assert is_ahead_by(16, large_rows, 60)
    assert is_ahead_by(7, large_rows, 60, memory_bytes=1 << 30)
    assert not is_ahead_by(9, large_rows, 1, memory_bytes=1 << 30)


def test_the_default_order_is_that_of_one_gibibyte_on_any_number_of_threads(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        x = file.create_dataset("x", (1200, 1 << 20), "u1", chunks=(2, 1 << 20), compression=1)
        x[:2] = 1
        _, chunk = x.id.read_direct_chunk((0, 0))
        for row in range(2, len(x), 2):
            x.id.write_direct_chunk((row, 0), chunk)
    ds = bw.open(tmp_path / "x.h5")
    usual = bw.Loader(ds, 4, True, memory_bytes=1 << 30).shuffle
    assert usual != bw.Loader(ds, 4, True, memory_bytes=3 << 30).shuffle
    assert [bw.Loader(ds, 4, True, threads=count).shuffle for count in (1, 64)] == [usual] * 2
