"""Kills, full disks, races and vanishing files. Each gives right data or a clear error."""

import gzip
import json
import os
import re
import textwrap
import warnings
import zipfile

import batchwell as bw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import checked_rows, command, flat, numbered, run_python, stream, write_h5

ROWS = 20_000

# Forks a child for each job, which spares each the start of Python.
JOBS = """
import random, shutil, signal, warnings
warnings.simplefilter("ignore")
folder, cache = sys.argv[1], sys.argv[1] + "/cache"

def start(job):
    if (child := os.fork()) == 0:
        try:
            job()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    return child

def finish(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def check_text(ds):
    rows = np.r_[0:len(ds):97, len(ds) - 1]
    assert len(ds) == 20_000
    assert ds.take(rows)["text"].to_list() == [f"row {n} of some" for n in rows]

def index():
    check_text(bw.open(folder + "/a.jsonl.gz", cache_dir=cache))

def pack():
    check_text(bw.open(folder + "/a.jsonl.gz", cache_dir=cache).pack("text"))

def fill_disk_cache():
    ds = bw.open(folder + "/a.h5", cache_dir=cache, disk_cache_bytes=8 << 20)
    for batch in bw.Loader(ds, 1000, True, memory_bytes=1 << 20):
        assert (batch["x"][:, 0] == 8 * batch.rows).all()

def train():
    tape, x = bw.Tape(), np.arange(12, dtype="f4")
    w = tape.parameter("w", np.zeros(20_000, "f4"))
    plan = tape.compile(loss=bw.ops.squared_error((given := tape.input("x")) * w.mean(), given))
    loader = bw.Loader(bw.from_arrays({"x": x}), 2, "exact")
    os.makedirs(cache, exist_ok=True)
    done = bw.fit(plan, loader, 2, checkpoint=cache + "/state", checkpoint_steps=1)
    whole = bw.fit(plan, bw.Loader(loader.dataset, 2, "exact"), 2)
    assert done.parameters()["w"].tobytes() == whole.parameters()["w"].tobytes()
"""


@pytest.fixture
def folder(tmp_path):
    lines = "".join(f'{{"text": "row {n} of some"}}\n' for n in range(ROWS))
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
    numbered(tmp_path / "a.h5", ROWS, chunk=200, width=32)
    return tmp_path


def run_jobs(code, *arguments):
    return run_python(JOBS + textwrap.dedent(code), *arguments)


@pytest.mark.parametrize("job", ["index", "pack", "fill_disk_cache", "train"])
def test_a_kill_at_any_moment_leaves_nothing_to_clean_up(folder, job):
    code = """
        job, started, killed = eval(sys.argv[2]), time.monotonic(), 0
        assert finish(start(job)) == 0
        length, files = time.monotonic() - started, sorted(os.listdir(cache))
        for nth in range(12):
            shutil.rmtree(cache)
            child = start(job)
            time.sleep(length * nth / 12)
            os.kill(child, signal.SIGKILL)
            killed += finish(child) == -signal.SIGKILL
            assert finish(start(job)) == 0
            assert sorted(os.listdir(cache)) == files
        assert killed
    """
    run_jobs(code, folder, job)


@pytest.mark.parametrize("job", ["index", "pack", "fill_disk_cache"])
def test_eight_processes_open_one_source(folder, job):
    code = """
        children = [start(eval(sys.argv[2])) for _ in range(8)]
        assert list(map(finish, children)) == [0] * 8
        assert not [name for name in os.listdir(cache) if name.endswith("draft")]
    """
    run_jobs(code, folder, job)


def test_a_full_cache_gives_right_data_or_says_so(folder):
    """A limit on the size of files stands in for a full disk."""
    code = """
        import resource
        def full(job, room):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            try:
                job()
                print(job.__name__, "served", flush=True)
            except OSError as error:
                assert isinstance(error, bw.Error) and "cache" in str(error), error
                print(job.__name__, "refused", flush=True)
        for job in index, pack, fill_disk_cache, train:
            for room in 0, 70_000:
                shutil.rmtree(cache, ignore_errors=True)
                assert finish(start(lambda: full(job, room))) == 0
                assert finish(start(job)) == 0
    """
    outcomes = set(run_jobs(code, folder).splitlines())
    assert outcomes == {"index served", "pack refused", "fill_disk_cache served", "train refused"}


def test_a_read_only_cache_is_used_and_a_missing_index_is_a_warning(tmp_path):
    numbered(tmp_path / "old.h5", 100), numbered(tmp_path / "new.h5", 100)
    bw.open(tmp_path / "old.h5", cache_dir=tmp_path / "cache")
    code = """
        import ctypes, warnings
        # Root ignores permissions until it gives up its capabilities.
        ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
        os.chdir(sys.argv[1])
        os.chmod("cache", 0o555)
        for name in "old.h5", "new.h5":
            with warnings.catch_warnings(record=True) as caught:
                print(bw.open(name, cache_dir="cache")[99]["y"], *(w.message for w in caught))
        os.chmod("cache", 0o755)
    """
    old, new = run_python(code, tmp_path).splitlines()
    assert old == "99" and new.startswith("99 indexes cannot be saved")


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@pytest.mark.parametrize("name", ["a.h5", "a.npy", "a.csv", "a.parquet"])
@pytest.mark.parametrize("change", ["cut", "overwritten", "replaced", "deleted"])
def test_a_source_that_changes_in_mid_epoch(tmp_path, name, change):
    def write(path, first):
        values = np.arange(first, first + 200_000) + 10**6
        match path.suffix:
            case ".h5":
                write_h5(path, data=(values, {"chunks": (100,), "shuffle": True}))
            case ".npy":
                np.save(path, values)
            case ".csv":
                path.write_text("data\n" + "\n".join(map(str, values)))
            case _:
                pq.write_table(pa.table({"data": values}), path, row_group_size=2000)
        return path

    def loader():
        return bw.Loader(bw.open(path), 1000, bw.Blocks(2000, 4000), memory_bytes=1 << 19)

    path, other = write(tmp_path / name, 0), write(tmp_path / f"other-{name}", 7)
    whole, served, own = path.read_bytes(), [], loader()
    try:
        for step, batch in enumerate(own):
            assert np.array_equal(batch["data"], batch.rows + 10**6)
            served += batch.rows.tolist()
            if step == 3:
                {
                    "cut": lambda: os.truncate(path, len(whole) // 2),
                    "overwritten": lambda: path.write_bytes(other.read_bytes()),
                    "replaced": lambda: other.replace(path),
                    "deleted": path.unlink,
                }[change]()
        # An open file outlives its name, so only the next epoch can tell.
        assert change in ("replaced", "deleted")
        with pytest.raises((bw.StaleError, FileNotFoundError), match=name):
            list(own)
    except bw.StaleError as error:
        assert name in str(error)
        path.write_bytes(whole)
        (resumed := loader()).load_state_dict(own.state_dict())
        served += flat(batch.rows.tolist() for batch in resumed)
    assert sorted(served) == list(range(200_000))


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
def test_the_cache_is_cleared_under_a_running_job(folder):
    cache = {"cache_dir": folder / "cache"}
    text = bw.open(folder / "a.jsonl.gz", **cache)
    sources = {
        "unpacked": text,
        "packed": text.pack("text"),
        "x": bw.open(folder / "a.h5", "x", disk_cache_bytes=8 << 20, **cache),
    }
    loader = bw.Loader(bw.open(sources), 500, True, memory_bytes=1 << 19)
    for _ in range(2):
        for step, batch in enumerate(loader):
            if step == 2:
                assert command("cache", "--clear", "--cache-dir", folder / "cache").returncode == 0
            expected = [f"row {n} of some" for n in batch.rows]
            assert batch["unpacked"].to_list() == batch["packed"].to_list() == expected
            assert (batch["x"][:, 0] == 8 * batch.rows).all()
        assert step == ROWS // 500 - 1


def test_an_exception_in_a_transform_comes_in_its_turn_and_loses_no_batch(tmp_path):
    ds, failing = numbered(tmp_path / "a.h5", 1000), True

    def transform(batch):
        if failing and 777 in batch.rows:
            raise ZeroDivisionError("at 777")
        return batch

    expected, served = stream(bw.Loader(ds, 10, True)), []
    loader = bw.Loader(ds, 10, True, transform=transform)
    with pytest.raises(ZeroDivisionError, match="at 777"):
        served.extend(map(checked_rows, loader))
    assert 777 in expected[len(served)]
    (resumed := bw.Loader(ds, 10, True)).load_state_dict(loader.state_dict())
    failing = False
    assert served + stream(resumed) == served + stream(loader) == expected


def test_forks_at_any_moment_of_a_pass_go_on_and_exit(folder):
    code = """
        ds = bw.open(folder + "/a.h5", cache_dir=cache, disk_cache_bytes=1 << 20)
        loader = bw.Loader(ds, 500, True, memory_bytes=1 << 20, transform=lambda batch: batch)
        batches, seen = iter(loader), []
        def rest():
            signal.alarm(60)
            seen.extend(row for batch in batches for row in batch["y"])
            assert sorted(seen) == list(range(20_000))
        for batch in batches:
            seen += batch["y"].tolist()
            assert finish(start(rest)) == 0
    """
    run_jobs(code, folder)


def test_names_in_files_stay_out_of_the_cache_folders_paths(tmp_path):
    names = ["../../escaped", "/tmp/escaped", "a\\..\\b"]
    (tmp_path / "data").mkdir()
    with zipfile.ZipFile(tmp_path / "data/a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.array(["text"] * 200_000))
    with warnings.catch_warnings(action="ignore", category=bw.Warning):
        ds = bw.open(tmp_path / "data/a.npz", cache_dir=tmp_path / "data/deep/cache").pack(names)
    assert ds[5] == dict.fromkeys(names, "text")
    made = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "a.npz"]
    pattern = r"data/deep/cache/[0-9a-f]{32}\.bwindex"
    assert made and all(re.fullmatch(pattern, str(path.relative_to(tmp_path))) for path in made)


def test_text_from_files_sends_no_control_codes_to_a_terminal(tmp_path):
    codes = "\x1b]0title\x07\x9b2J\x08\u202e"
    path = tmp_path / f"{codes}.csv"
    path.write_text(f"x,{codes}\n" + "".join(f"{n},{codes}{n % 2}\n" for n in range(20)))
    (tmp_path / "bad.jsonl").write_text(json.dumps({codes: 1}) + "\n" + json.dumps({codes: codes}))
    (tmp_path / "bad.ctf").write_text(f"|a 1\n|a {codes}\n")
    model = tmp_path / "model"
    calls = [[name, path] for name in ("inspect", "index", "head", "verify", "pack", "bench")]
    calls += [
        ["cache"],
        ["inspect", path, "--json"],
        ["head", path, "--columns", "none"],
        ["head", path, "--types", f"{codes}=int8"],
        ["head", tmp_path / "bad.jsonl"],
        ["head", tmp_path / "bad.ctf"],
        ["fit", path, "--x", "x", "--y", codes, "--epochs", 1, "--out", model],
    ]
    for call in calls:
        done = command(*call)
        shown = done.stdout + done.stderr
        assert shown and not set(shown) & set("\x1b\x07\x9b\x08\u202e"), (call, shown)
