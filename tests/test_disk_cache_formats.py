"""Parquet, Arrow and .npz in the disk cache: the same batches, with no decoding."""

import datetime
import os

import batchwell as bw
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import as_lists

SIZE = 64 << 20
ROWS = 3000
pytestmark = pytest.mark.filterwarnings("ignore::batchwell.Warning")


def table(offset=0):
    def gaps(values):
        return [None if row % 11 == 3 else value for row, value in enumerate(values)]

    rows, start = range(offset, offset + ROWS), datetime.datetime(2020, 1, 1)
    return pa.table(
        {
            "id": list(rows),
            "score": gaps(row / 7 for row in rows),
            "time": gaps(start + datetime.timedelta(hours=row) for row in rows),
            "text": gaps(f"näme {row % 50}" * (row % 4) for row in rows),
            "blob": [bytes([row % 256]) * (row % 9) for row in rows],
            "lists": gaps([[row] * (row % 3), [1]] for row in rows),
            "pair": pa.array([[row, -row] for row in rows], pa.list_(pa.int32(), 2)),
            "nested": [{"a": row, "b": [str(row)]} for row in rows],
        }
    )


WRITERS = {
    "a.parquet": lambda data, path: pq.write_table(data, path, row_group_size=1000),
    "a.feather": lambda data, path: pa.feather.write_feather(data, path, "zstd", chunksize=1000),
}


def epoch(ds, shuffle=True, memory_bytes=1 << 18):
    loader = bw.Loader(ds, 500, shuffle, memory_bytes=memory_bytes)
    batches = [(batch.rows.tolist(), repr(as_lists(batch))) for batch in loader]
    return batches, loader.stats()["bytes_decoded"]


@pytest.mark.parametrize("name", WRITERS)
def test_later_epochs_of_a_table_decode_nothing(tmp_path, name):
    WRITERS[name](table(), path := tmp_path / name)
    for types in [None, {"nested": "json"}, {"id": "float32", "text": "bytes"}]:
        options = {"columns": [*table().column_names[:-1], "nested/a", "nested"], "types": types}
        plain = bw.open(path, **options)
        options |= {"cache_dir": tmp_path, "disk_cache_bytes": SIZE}
        assert epoch(bw.open(path, **options))[0] == epoch(plain)[0]
        for how in [(False, 1 << 18), ("exact", 1 << 30)]:
            batches, decoded = epoch(plain, *how)
            assert decoded > 0 and epoch(bw.open(path, **options), *how) == (batches, 0)


@pytest.mark.parametrize("memory_bytes", [1 << 18, 1 << 30])
def test_a_damaged_cache_or_a_rewritten_table_gives_no_old_value(tmp_path, memory_bytes):
    path = tmp_path / "a.parquet"
    for offset in (0, 1):
        WRITERS[path.name](table(offset), path)
        os.utime(path, ns=(10**18, 10**18))
        expected = epoch(bw.open(path), True, memory_bytes)[0]
        ds = bw.open(path, cache_dir=tmp_path, disk_cache_bytes=4 << 20)
        assert epoch(ds, True, memory_bytes)[0] == expected
        (blocks,) = tmp_path.glob("*.bwblocks")
        with open(blocks, "r+b") as file:
            for place in range(100_000, blocks.stat().st_size, 30_011):
                file.seek(place)
                file.write(b"torn")
        batches, decoded = epoch(ds, True, memory_bytes)
        assert batches == expected and decoded > 0
    WRITERS[path.name](table(2), path)
    with pytest.raises(bw.StaleError):
        list(bw.Loader(ds, 500, memory_bytes=memory_bytes))


@pytest.mark.parametrize("rows", [100, 1500])
def test_small_and_large_npz_members_are_cached(tmp_path, rows):
    x = np.arange(rows * 1000, dtype="i4").reshape(rows, 1000) % 1009
    np.savez_compressed(path := tmp_path / "a.npz", x=x)
    decoded = []
    for _ in range(2):
        ds = bw.open(path, cache_dir=tmp_path, disk_cache_bytes=SIZE)
        loader = bw.Loader(ds, 100, "exact", memory_bytes=1 << 20)
        assert all(np.array_equal(batch["x"], x[batch.rows]) for batch in loader)
        decoded.append(loader.stats()["bytes_decoded"])
    assert decoded[0] >= x.nbytes and decoded[1] == 0
