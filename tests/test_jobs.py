"""What happens to a long job: changed options, pickles, cleared caches, forks, signals and exit."""

import gc
import gzip
import os
import pickle
import shutil
import subprocess
import sys
import time
import weakref
from itertools import islice

import batchwell as bw
import numpy as np
import pandas as pd
import pytest
from helpers import flat, numbered, run_python
from hypothesis import given
from hypothesis import strategies as st

LENGTHS = np.sort(np.random.default_rng(0).lognormal(3, 1, 2000).astype(int) + 1)
BY_LENGTH = {"max_tokens": 500, "length": "n"}


def serve(ds, ranks, state=None, most=None, **options):
    """The real rows of each rank's batches, and the state after them."""
    batches = []
    for rank in range(ranks):
        loader = bw.Loader(ds, rank=rank, world_size=ranks, **options)
        if state:
            loader.load_state_dict(state)
        batches.append([batch.rows[batch.valid].tolist() for batch in islice(loader, most)])
    return batches, loader.state_dict()


OPTIONS = st.fixed_dictionaries(
    {"shuffle": st.sampled_from([False, "exact", bw.Blocks(4, 32)]), "drop_last": st.booleans()}
).flatmap(
    lambda common: st.sampled_from(
        [
            {"batch_size": 4},
            {"batch_size": 8, "pad_last": True},
            {"batch_size": 8, "virtual_ranks": 4},
            {"max_tokens": 200, "length": "n"},
            {"max_tokens": 300, "length": "n"},
        ]
    ).map(common.__or__)
)


@given(OPTIONS, OPTIONS, st.sampled_from([1, 2, 4]), st.sampled_from([1, 2, 4]), st.booleans())
def test_a_state_is_refused_or_right_under_changed_options(before, after, ranks, later, alike):
    ds = bw.from_arrays({"n": LENGTHS[::10]})
    after = after | {"shuffle": before["shuffle"]} if alike else after
    first, state = serve(ds, ranks, most=2, **before)
    if before["shuffle"] != after["shuffle"] or ("length" in before) != ("length" in after):
        with pytest.raises(ValueError, match="the state was saved with"):
            serve(ds, later, state, **after)
        return
    rows = flat(flat(first + serve(ds, later, state, **after)[0]))
    assert len(set(rows)) == len(rows) > len(ds) - (32 if after["drop_last"] else 1)


@pytest.mark.parametrize("shuffle", [False, "exact", bw.Blocks(50, 200)])
def test_drop_last_with_max_tokens_leaves_out_at_most_a_step(shuffle):
    ds = bw.from_arrays({"n": LENGTHS})
    batches, _ = serve(ds, 4, shuffle=shuffle, drop_last=True, **BY_LENGTH)
    rows = flat(flat(batches))
    assert len(set(rows)) == len(rows) >= len(ds) - 4
    assert len(set(map(len, batches))) == 1 and all(flat(batches))


def test_a_state_of_version_1_ends_its_epoch_with_the_rank_that_has_the_fewest_batches():
    ds, options = bw.from_arrays({"n": LENGTHS}), {"drop_last": True, **BY_LENGTH}
    # Without a shuffle, a rank's batches are those of its quarter of the rows, served alone.
    quarters = [ds.subset(slice(first, first + 500)) for first in range(0, 2000, 500)]
    fewest = len(bw.Loader(quarters[0], **BY_LENGTH))
    _, state = serve(ds, 4, most=3, **options)
    assert state["version"] == 2
    rest, after = serve(ds, 4, state | {"version": 1}, **options)
    assert {len(own) for own in rest} == {fewest - 3}
    assert rest[3] == [
        (batch.rows + 1500).tolist()
        for batch in islice(bw.Loader(quarters[3], **BY_LENGTH), 3, fewest)
    ]
    assert len(flat(flat(serve(ds, 4, after, **options)[0]))) == len(ds)


def test_a_state_knows_what_the_codes_of_a_category_mean(tmp_path):
    (tmp_path / "a.csv").write_text("y\ncat\ndog\n")
    for make in (
        lambda names: bw.from_arrays({"y": pd.Categorical.from_codes([0, 1], names)}),
        lambda names: bw.open(tmp_path / "a.csv", types={"y": bw.Category(names)}),
    ):
        state = bw.Loader(make(["cat", "dog"])).state_dict()
        bw.Loader(make(["cat", "dog"])).load_state_dict(state)
        with pytest.raises(bw.StaleError):
            bw.Loader(make(["dog", "cat"])).load_state_dict(state)


def test_a_pickle_notices_a_changed_file_but_not_a_copied_one(tmp_path):
    np.save(path := tmp_path / os.fsdecode(b"\xff.npy"), values := np.arange(200_000))
    ds = bw.open(path, storage_options={"secret_access_key": "made-up"}).subset(slice(1, None))
    saved = pickle.dumps(ds)
    assert b"made-up" not in saved and pickle.loads(saved)[0]["data"] == 1
    shutil.copy2(path, tmp_path / "copy")
    (tmp_path / "copy").replace(path)
    assert pickle.loads(saved)[0]["data"] == 1
    values[12_345] = -1
    np.save(path, values)
    os.utime(path, (2e9, 2e9))
    with pytest.raises(bw.StaleError):
        pickle.loads(saved)


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.npz", "a.jsonl"])
def test_a_job_outlives_its_cache_folder(tmp_path, name):
    text = "".join(f'{{"n": {n}}}\n' for n in range(50_000)).encode()
    (path := tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    if name == "a.npz":
        np.savez_compressed(path, n=np.arange(50_000))
    ds = bw.open(path, cache_dir=tmp_path / "cache")
    loader = bw.Loader(ds, 999, memory_bytes=1 << 16)
    for _ in range(2):
        assert flat(batch["n"].tolist() for batch in loader) == list(range(50_000))
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def test_an_index_that_is_cut_short_under_a_dataset_is_an_error(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(300_000)))
    code = """
        import glob
        bw.open(sys.argv[1] + "/a.jsonl", cache_dir=sys.argv[1] + "/cache")
        ds = bw.open(sys.argv[1] + "/a.jsonl", cache_dir=sys.argv[1] + "/cache")
        for index in glob.glob(sys.argv[1] + "/cache/*.bwindex"):
            os.truncate(index, 0)
        try:
            ds[-5:]
        except bw.StaleError as error:
            print(error)
    """
    assert "index file was cut short" in run_python(code, tmp_path)


@pytest.mark.parametrize("outcome", ["raises", "refers back"])
def test_a_loader_is_collected_whatever_its_transform_made_ahead(outcome):
    class Job:
        def prepare(self, batch):
            if batch.rows[0] and outcome == "raises":
                raise ValueError("this batch is never asked for")
            return self

    job = Job()
    job.batches = iter(bw.Loader(bw.from_arrays({"n": range(99)}), 3, transform=job.prepare))
    next(job.batches)
    job, deadline = weakref.ref(job), time.monotonic() + 20
    while job() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
        gc.collect()


def test_a_child_goes_on_from_the_batch_that_another_thread_waits_for(tmp_path):
    numbered(tmp_path / "a.h5", 30)
    code = """
        import signal, threading
        parent, go = os.getpid(), threading.Event()
        def hold(batch):
            assert batch.rows[0] == 0 or os.getpid() != parent or go.wait(60)
            return batch
        batches = iter(bw.Loader(bw.open(sys.argv[1]), 10, transform=hold))
        next(batches)
        (waiting := threading.Thread(target=next, args=[batches])).start()
        time.sleep(0.2)
        if not (child := os.fork()):
            signal.alarm(30)
            print([int(batch.rows[0]) for batch in batches], flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        go.set()
    """
    assert run_python(code, tmp_path / "a.h5") == "[10, 20]\n"


@pytest.mark.parametrize(
    "work",
    [
        "threading.Event().wait()",
        "while True: time.sleep(0.001)",
        "while True: np.ones(9**5).sum()",
    ],
)
def test_python_exits_cleanly_while_a_transform_never_ends(work):
    code = f"""
import threading, time, batchwell as bw, numpy as np
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
def stuck(batch):
    if batch.rows[0]:
        begun.set()
        {work}
slow, begun = Slow(), threading.Event()
next(batches := iter(bw.Loader(bw.from_arrays({{"n": range(9)}}), 1, transform=stuck)))
begun.wait()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_signal_is_handled_while_a_loader_sorts_its_rows():
    code = """
        import signal
        rows = np.random.default_rng(0).permutation(2_000_000)
        ds, handled = bw.from_arrays({"k": np.zeros(len(rows), "u1")}).subset(rows), []
        signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        bw._native.Loader(ds._native, bw.Loader(ds.subset([0]))._options | {"plan": None})
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(handled))
    """
    # Signals that wait for the call to end are handled as one.
    assert int(run_python(code)) > 3
