"""Decoded chunks in the disk cache: the same batches, with no decoding."""

import os

import batchwell as bw
import h5py
import numpy as np
import pytest
from helpers import checked_rows, flat, numbered, write_h5

SIZE = 16 << 20
pytestmark = pytest.mark.filterwarnings("ignore::batchwell.Warning")


def epoch(ds, shuffle=True, memory_bytes=1 << 20, threads=None):
    loader = bw.Loader(ds, 50, shuffle, memory_bytes=memory_bytes, threads=threads)
    batches = [(batch.rows.tolist(), batch["x"].tobytes()) for batch in loader]
    return batches, loader.stats()["bytes_decoded"]


@pytest.mark.parametrize("chunks", [(1, 33, 40), (100, 33, 40), (37, 7, 9)])
@pytest.mark.parametrize("types", [None, {"x": "float64"}])
def test_later_epochs_decode_nothing(tmp_path, chunks, types):
    x = np.random.default_rng(0).integers(0, 999, (700, 33, 40)).astype(">i2")
    path = write_h5(tmp_path / "a.h5", x=(x, {"chunks": chunks, "compression": 1, "shuffle": True}))
    plain = bw.open(path, types=types)
    assert np.array_equal(plain[:]["x"], x)

    def cached():
        return bw.open(path, types=types, cache_dir=tmp_path, disk_cache_bytes=SIZE)

    # Two threads that write at once may cost each other a page.
    first, decoded = epoch(cached(), threads=1)
    assert first == epoch(plain)[0] and decoded >= x.nbytes
    some = np.arange(0, 700, 7)
    assert epoch(cached().subset(some)) == (epoch(plain.subset(some))[0], 0)
    for options in [(True, 1 << 20), (False, 1 << 20), ("exact", 1 << 18), ("exact", 1 << 30)]:
        assert epoch(cached(), *options) == (epoch(plain, *options)[0], 0)


@pytest.mark.parametrize("memory_bytes", [1 << 20, 1 << 30])
@pytest.mark.parametrize("size", [1 << 20, SIZE])
def test_a_small_or_damaged_cache_costs_only_time(tmp_path, size, memory_bytes):
    numbered(tmp_path / "a.h5", 30_000, chunk=500, width=32)
    for damage in range(3):
        ds = bw.open(tmp_path / "a.h5", cache_dir=tmp_path, disk_cache_bytes=size)
        loader = bw.Loader(ds, 500, True, memory_bytes=memory_bytes)
        assert sorted(flat(map(checked_rows, loader))) == list(range(30_000))
        (blocks,) = tmp_path.glob("*.bwblocks")
        length = blocks.stat().st_size
        assert 0 < length <= size
        with open(blocks, "r+b") as file:
            for place in range(damage, length, 50_021):
                file.seek(place)
                file.write(b"torn")
        os.truncate(blocks, length * 3 // 4)


def test_a_rewritten_file_never_gets_the_old_chunks(tmp_path):
    path, times = tmp_path / "a.h5", (10**18, 10**18)
    for value in (1, 2):
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=np.full((50, 999), value), shuffle=True)
            file.create_dataset("y", data=np.full((50, 999), -value), shuffle=True)
        os.utime(path, ns=times)
        for _ in range(2):
            (batch,) = bw.Loader(bw.open(path, cache_dir=tmp_path, disk_cache_bytes=SIZE), 50)
            assert (batch["x"] == value).all() and (batch["y"] == -value).all()


@pytest.mark.parametrize("memory_bytes", [1 << 18, 1 << 30])
def test_a_change_is_noticed_though_every_chunk_is_cached(tmp_path, memory_bytes):
    path = write_h5(tmp_path / "a.h5", x=(np.ones((2000, 99)), {"compression": 1}))
    epoch(ds := bw.open(path, cache_dir=tmp_path, disk_cache_bytes=SIZE))
    list(used := bw.Loader(ds, 50, memory_bytes=memory_bytes))
    with h5py.File(path, "r+") as file:
        file["x"][:] = 2
    for loader in used, bw.Loader(ds, 50, memory_bytes=memory_bytes):
        with pytest.raises(bw.StaleError):
            list(loader)
