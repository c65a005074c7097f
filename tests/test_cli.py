import json

import batchwell as bw
import h5py
import numpy as np
import pytest
from helpers import command, numbered, write_h5


@pytest.fixture
def path(tmp_path):
    numbered(tmp_path / "a.h5", 1000, chunk=100, width=2)
    return tmp_path / "a.h5"


def answer(*arguments):
    done = command(*arguments, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_inspect(path):
    x, y = answer("inspect", path)["files"][0]["columns"]
    assert (x["shape"], x["chunks"], x["filters"]) == ([1000, 2], [100, 2], ["gzip"])
    assert (x["exact_shuffle_factor"], y["exact_shuffle_factor"], y["type"]) == (100, 1, "int64")
    assert "decodes up to 100x" in command("inspect", path).stdout


def test_head_prints_json_lines(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        f=np.array([[0.1, np.nan], [np.inf, 2]], "f4"),
        u=np.array([2**64 - 1, 0], "u8"),
        s=['é"\n', "007"],
        b=[b"\xff", b"ok"],
        t=np.array(["1969-12-31T23:59:59.5", "NaT"], "M8[ms]"),
    )
    assert list(map(json.loads, command("head", tmp_path / "a.npz").stdout.splitlines())) == [
        {
            "f": [0.1, None],
            "u": 2**64 - 1,
            "s": 'é"\n',
            "b": {"hex": "ff"},
            "t": "1969-12-31T23:59:59.5",
        },
        {"f": ["inf", 2], "u": 0, "s": "007", "b": "ok", "t": None},
    ]
    assert answer("head", tmp_path / "a.npz", "-n", 1, "-c", "text=s") == {"text": 'é"\n'}


def test_bench(path):
    result = answer("bench", path, "--epochs", 2, "--shuffle", "100:200", "--memory-bytes", "1MiB")
    assert (result["stats"]["rows"], result["shuffle"]) == (
        2000,
        {"blocks": {"rows": 100, "mix": 200}},
    )
    assert result["mixing"] < 0.9 < answer("bench", path)["mixing"]


def test_index_and_cache(path, tmp_path):
    cache = ("--cache-dir", tmp_path / "cache")
    other = write_h5(tmp_path / "b.h5", x=[1])
    assert answer("index", path, other, *cache)["files"] == 2
    other.unlink()
    assert len(answer("cache", "--prune", *cache)["indexes"]) == 1
    assert [index["source"] for index in answer("cache", *cache)["indexes"]] == [str(path)]
    (tmp_path / "cache/mine.txt").write_text("not an index")
    answer("cache", "--clear", *cache)
    assert [file.name for file in (tmp_path / "cache").iterdir()] == ["mine.txt"]


def test_exit_codes(path, tmp_path):
    (tmp_path / "bad.h5").write_text("not HDF5")
    for code, arguments in [
        (1, ["inspect", tmp_path / "bad.h5"]),
        (1, ["head", tmp_path / "missing.h5"]),
        (2, ["head", path, "-c", "z"]),
        (2, ["bench", path, "--shuffle", "maybe"]),
        (2, ["nonsense"]),
    ]:
        done = command(*arguments)
        assert (done.returncode, done.stdout, done.stderr[:6]) == (code, "", "error:")


def test_names_from_files_cannot_drive_the_terminal(tmp_path):
    path = write_h5(tmp_path / "a.h5", **{"\x1b[31mred": [1]})
    assert "\\u{1b}[31mred" in command("inspect", path).stdout


def test_a_bad_file_hides_no_other(path, tmp_path):
    (tmp_path / "empty.h5").touch()
    done = command("inspect", tmp_path / "empty.h5", path)
    assert (done.returncode, "a.h5" in done.stdout, "empty.h5" in done.stderr) == (1, True, True)


def test_verify_lists_each_damaged_chunk_with_its_rows(tmp_path):
    x = (np.arange(8000).reshape(1000, 8), {"chunks": (100, 4), "compression": "gzip"})
    path = write_h5(tmp_path / "a.h5", x=x, y=np.arange(1000), odd=np.ones(3, np.longdouble))
    assert command("verify", path).returncode == 0
    with h5py.File(path) as file:
        chunks = [file["x"].id.get_chunk_info_by_coord(at) for at in [(200, 0), (200, 4), (900, 4)]]
    with path.open("r+b") as file:
        for chunk in chunks:
            file.seek(chunk.byte_offset + chunk.size // 2)
            file.write(b"oops")
    (tmp_path / "b.h5").write_bytes(path.read_bytes()[:100])
    done = command("verify", tmp_path, "--json")
    first, second = json.loads(done.stdout)["files"]
    found = [(each["column"], *each["rows"].values()) for each in first["damaged"]]
    assert found == [("x", 200, 300), ("x", 200, 300), ("x", 900, 1000)]
    assert [each["column"] for each in first["unchecked"]] == ["odd"]
    assert (done.returncode, len(second["damaged"])) == (1, 1)
    assert 'damaged "x", rows 900 to 999' in command("verify", path).stdout


def test_pack_builds_what_a_job_then_finds(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"line number {n % 50}\n" for n in range(5000)))
    (column,) = answer("pack", tmp_path / "a.txt", "--cache-dir", tmp_path / "c")["columns"]
    assert column["packed_bytes"] < column["plain_bytes"] / 3
    built = sorted((tmp_path / "c").rglob("*"))
    bw.open(tmp_path / "a.txt", cache_dir=tmp_path / "c").pack("text")
    assert sorted((tmp_path / "c").rglob("*")) == built
