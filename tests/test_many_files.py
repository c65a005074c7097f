"""A source of many small files has one index, and is not read again to be reopened."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import warnings

import batchwell as bw
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import command, every_way, write_h5

FILES, ROWS = 40, 5
WRITERS = {
    "h5": lambda path, y: write_h5(path, y=(y, {"compression": 1})),
    "npz": lambda path, y: np.savez_compressed(path, y=y),
    "parquet": lambda path, y: pq.write_table(pa.table({"y": y}), path),
    "csv": lambda path, y: path.write_text("y\n" + "".join(f"{value}\n" for value in y)),
    "jsonl": lambda path, y: path.write_text("".join(f'{{"y": {value}}}\n' for value in y)),
}


def write(folder, ending, numbers=range(FILES), offset=0):
    folder.mkdir(exist_ok=True)
    for nth in numbers:
        WRITERS[ending](folder / f"{nth}.{ending}", np.arange(ROWS) + ROWS * nth + offset)
    return folder


def snapshot(cache):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in cache.iterdir()}


def fingerprint(ds):
    return bw.Loader(ds, 8).state_dict()["fingerprint"]


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


@pytest.mark.parametrize("ending", WRITERS)
def test_one_index_serves_every_later_open(tmp_path, ending):
    data, cache = write(tmp_path / "data", ending), tmp_path / "cache"
    first = fingerprint(bw.open(data, cache_dir=cache))
    before = snapshot(cache)
    assert len(before) == 1
    ds = bw.open(data, cache_dir=cache)
    assert fingerprint(ds) == first and snapshot(cache) == before
    assert every_way(ds) == {"y": list(range(FILES * ROWS))}
    assert fingerprint(ds.subset([1, 2])) != fingerprint(ds.subset([1, 3]))
    moved = shutil.copytree(data, tmp_path / "moved")
    assert fingerprint(bw.open(moved, cache_dir=cache)) == first


def test_reopening_reads_the_index_and_no_file(tmp_path):
    data, cache = tmp_path / "data", tmp_path / "cache"
    data.mkdir()
    for nth in range(FILES):
        write_h5(data / f"{nth}.h5", y=np.arange(10_000) + nth)
    costs = []
    for _ in range(2):
        before = bytes_read()
        fingerprint(bw.open(data, cache_dir=cache))
        costs.append(bytes_read() - before)
    (index,) = cache.iterdir()
    assert costs[0] > FILES * 32 * 2048 and costs[1] < index.stat().st_size + FILES * 256


@pytest.mark.parametrize("ending", ["h5", "csv"])
def test_changed_added_and_removed_files_are_followed(tmp_path, ending):
    data, cache = write(tmp_path / "data", ending, offset=1000), tmp_path / "cache"
    old = bw.open(data, cache_dir=cache)
    list(loader := bw.Loader(old, 8))
    times = os.stat(data / f"3.{ending}")
    write(data, ending, [3, FILES], offset=2000)
    os.utime(data / f"3.{ending}", ns=(times.st_atime_ns, times.st_mtime_ns))
    new = bw.open(sorted(data.iterdir(), key=lambda path: int(path.stem))[:FILES], cache_dir=cache)
    assert fingerprint(new) != fingerprint(old)

    (data / f"0.{ending}").unlink()
    expected = np.arange(ROWS, (FILES + 1) * ROWS)
    expected += np.where(np.isin(expected // ROWS, [3, FILES]), 2000, 1000)
    assert bw.open(data, cache_dir=cache)[:]["y"].tolist() == expected.tolist()
    with pytest.raises(FileNotFoundError, match=f"0.{ending}"):
        next(iter(loader))


def test_a_file_rewritten_with_its_old_size_and_time_gets_a_new_fingerprint(tmp_path):
    data, cache = write(tmp_path / "data", "csv", offset=1000), tmp_path / "cache"
    before, times = fingerprint(bw.open(data, cache_dir=cache)), os.stat(data / "3.csv")
    write(data, "csv", [3], offset=2000)
    os.utime(data / "3.csv", ns=(times.st_atime_ns, times.st_mtime_ns))
    after = fingerprint(bw.open(data, cache_dir=cache))
    assert after != before and after == fingerprint(bw.open(data, cache_dir=tmp_path / "other"))


def test_other_options_and_a_damaged_index_give_the_right_rows(tmp_path):
    data, cache = write(tmp_path / "data", "csv"), tmp_path / "cache"
    for _ in range(2):
        assert len(bw.open(data, cache_dir=cache)) == FILES * ROWS
        assert len(bw.open(data, cache_dir=cache, skip_lines=[2])) == FILES * (ROWS - 1)
        (index,) = cache.iterdir()
        whole = index.read_bytes()
        index.unlink()
        index.write_bytes(whole[:1000] + b"torn" + whole[1004:])


def test_large_files_and_large_indexes_stay_apart(tmp_path):
    data, cache = write(tmp_path / "data", "csv"), tmp_path / "cache"
    (data / "many_rows.csv").write_text("y\n" + "7\n" * 20_000)
    (data / "wide_rows.csv").write_text("y\n" + ("0" * 9 + "8\n") * 400_000)
    for _ in range(2):
        ds = bw.open(data, cache_dir=cache, types={"y": "int64"})
        assert ds.take([FILES * ROWS, len(ds) - 1])["y"].tolist() == [7, 8]
    listed = json.loads(command("cache", "--cache-dir", cache, "--json").stdout)["indexes"]
    names = [data, data / "many_rows.csv", data / "wide_rows.csv"]
    assert [index["source"] for index in listed] == list(map(str, names))
    shutil.rmtree(data)
    command("cache", "--cache-dir", cache, "--prune")
    assert not list(cache.iterdir())


def test_a_bad_file_is_named_and_the_others_stay_indexed(tmp_path):
    data, cache = write(tmp_path / "data", "h5"), tmp_path / "cache"
    (data / "99.h5").write_text("this is no HDF5")
    with pytest.raises(bw.FormatError, match=r"99\.h5"):
        bw.open(data, cache_dir=cache)
    assert [path.suffix for path in cache.iterdir()] == [".bwindex"]
    (data / "99.h5").unlink()
    assert len(bw.open(data, cache_dir=cache)) == FILES * ROWS


def test_an_unwritable_cache_is_a_warning(tmp_path):
    data = write(tmp_path / "data", "h5")
    with pytest.warns(bw.Warning, match="cannot be saved"):
        ds = bw.open(data, cache_dir=data / "0.h5" / "cache")
    assert sorted(np.concatenate([b["y"] for b in bw.Loader(ds, 64)])) == list(range(FILES * ROWS))


def test_processes_that_start_together_leave_one_index(tmp_path):
    data, cache = write(tmp_path / "data", "h5"), tmp_path / "cache"
    line = [sys.executable, "-m", "batchwell", "index", data, "--cache-dir", cache]
    jobs = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [job.wait(60) for job in jobs] == [0] * 4
    before = snapshot(cache)
    assert len(before) == 1 and len(bw.open(data, cache_dir=cache)) == FILES * ROWS
    assert snapshot(cache).keys() == before.keys()


@pytest.mark.parametrize("ending", ["h5", "parquet", "csv"])
@pytest.mark.parametrize(
    "options",
    [{}, {"types": {"y": "float32"}}, {"rows": "file"}, {"columns": {"z": "y", "file": "@file"}}],
)
def test_files_that_are_opened_late_serve_the_same(tmp_path, ending, options):
    data = write(tmp_path / "data", ending)
    if ending == "csv":
        (data / "7.csv").write_text("y\n" + "0.5\n" * ROWS)
    first, second = (bw.open(data, cache_dir=tmp_path / "cache", **options) for _ in range(2))
    alone = bw.open(data, cache_dir=tmp_path / "other", **options)
    assert second.schema == first.schema and every_way(second) == every_way(first)
    late = bw.open(data, cache_dir=tmp_path / "cache", **options)
    assert fingerprint(late.subset([3, 9])) == fingerprint(alone.subset([3, 9]))
    assert bw.Loader(late, 8, True).shuffle == bw.Loader(alone, 8, True).shuffle


def test_a_second_open_leaves_the_files_closed_and_still_notices_a_change(tmp_path):
    data, cache, costs = write(tmp_path / "data", "parquet", range(200)), tmp_path / "cache", []
    for _ in range(2):
        with open("/proc/self/io") as before, open("/proc/self/io") as after:
            first = int(before.read().split()[5])
            fingerprint(ds := bw.open(data, cache_dir=cache))
            costs.append(int(after.read().split()[5]) - first)
    assert costs[0] > 400 and costs[1] < 40, "the numbers of read calls"
    write(data, "parquet", [100], offset=1)
    assert ds[0]["y"] == 0
    for read in (lambda: ds[100 * ROWS], lambda: fingerprint(ds.subset([1]))):
        with pytest.raises(bw.StaleError, match=r"100\.parquet"):
            read()


def test_every_way_to_name_the_files_finds_one_index(tmp_path):
    data, cache = write(tmp_path / "data", "csv"), tmp_path / "cache"
    write(data, "jsonl")
    pickled = pickle.dumps(bw.open(data / "*.csv", cache_dir=cache))
    bw.open(data / "*.jsonl", cache_dir=cache)
    before = snapshot(cache)
    assert len(before) == 1
    assert len(pickle.loads(pickled)) == len(bw.open(data / "*.jsonl", cache_dir=cache))
    assert snapshot(cache) == before


def test_the_target_of_a_link_may_come_after_the_first_open(tmp_path):
    data, cache = write(tmp_path / "data", "h5"), tmp_path / "cache"
    for path in data.iterdir():
        with h5py.File(path, "a") as file:
            file["a"] = h5py.ExternalLink("labels.bin", "/y")
    with warnings.catch_warnings(action="ignore"):
        assert bw.open(data / "*.h5", cache_dir=cache).columns == ["y"]
    write_h5(data / "labels.bin", y=-np.arange(ROWS))
    assert every_way(bw.open(data / "*.h5", cache_dir=cache)) == {
        "a": [0, -1, -2, -3, -4] * FILES,
        "y": list(range(FILES * ROWS)),
    }


def test_files_that_need_no_index_are_remembered_too(tmp_path):
    for nth in range(FILES):
        np.save(tmp_path / f"{nth}.npy", np.arange(ROWS))
    fingerprint(bw.open(tmp_path / "*.npy", format="npy", cache_dir=tmp_path / "cache"))
    assert len(snapshot(tmp_path / "cache")) == 1
