"""The loader's promise of bounds: memory, threads, descriptors, Ctrl-C and the GIL."""

import os
import re
import sys

import batchwell as bw
import h5py
import numpy as np
import pytest
from helpers import numbered, run_python, write_h5

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it measures through /proc")
MIB = 1 << 20


def test_5000_files_under_256_descriptors_with_flat_memory(tmp_path):
    for nth in range(5000):
        values = np.full((4, 256), nth, "i4")
        write_h5(tmp_path / f"{nth}.h5", x=(values, {"compression": "gzip", "chunks": (2, 256)}))
    printed = run_python(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        loader = bw.Loader(bw.open(sys.argv[1]), 64, shuffle=True, memory_bytes=8 << 20)
        for epoch in range(3):
            rows = 0
            for batch in loader:
                assert (batch["x"] == batch.rows[:, None] // 4).all()
                rows += len(batch.rows)
            assert rows == 20_000
            print(memory())
        """,
        tmp_path,
    )
    first, _, third = map(int, printed.split())
    assert third - first < 4 * MIB


@pytest.mark.parametrize("transform", ["None", "lambda batch: batch"])
def test_a_thousand_peeks_leak_nothing(tmp_path, transform):
    numbered(tmp_path / "a.h5", 50_000, chunk=100)
    run_python(
        f"""
        ds = bw.open(sys.argv[1])
        loader = bw.Loader(ds, 64, True, memory_bytes=1 << 20, transform={transform})
        idle = status("Threads"), descriptors()
        for peek in range(1100):
            next(iter(loader))
            if peek == 100:
                warm = memory()
        time.sleep(0.1)
        assert (status("Threads"), descriptors()) == idle
        assert memory() - warm < 3 << 20, memory() - warm
        assert loader.epoch == 0
        """,
        tmp_path / "a.h5",
    )


EPOCH = """
import warnings
ds = bw.open(sys.argv[1])
before = memory()
with warnings.catch_warnings(record=True) as caught:
    loader = bw.Loader(ds, 16, shuffle=True, memory_bytes=int(sys.argv[2]), threads=2)
    rows = 0
    for batch in loader:
        assert (batch["x"][:, ::97] == batch.rows[:, None] % 251).all()
        rows += len(batch.rows)
assert rows == len(ds)
print(peak_memory() - before, loader.stats()["bytes_decoded"], *(w.message for w in caught))
"""


def test_automatic_chunks_stay_within_the_budget_and_warn(tmp_path):
    values = np.broadcast_to((np.arange(512) % 251).astype("f4")[:, None], (512, 1 << 17))
    path = write_h5(tmp_path / "a.h5", x=(values, {"chunks": True, "compression": 1}))
    batch, budget = 16 * values[0].nbytes, 3 * MIB
    assert bw.array(path, "x").chunks[0] * values[0].nbytes > budget
    grown, decoded, warning = run_python(EPOCH, path, budget).split(maxsplit=2)
    # The loop holds one more batch, and code and stacks are paged in.
    assert int(grown) < budget + 3 * batch + 10 * MIB
    factor = float(re.search(r"decoded about ([\d.]+) times", warning)[1])
    assert factor == pytest.approx(int(decoded) / values.nbytes, rel=0.25)
    enough = re.search(r"memory_bytes=(\d+) \([^)]*\) would avoid", warning)[1]
    _, decoded, *warning = run_python(EPOCH, path, enough).split()
    assert (int(decoded), warning) == (values.nbytes, [])


@pytest.mark.parametrize("options", [{}, {"chunks": (16, 1024), "compression": 1}])
def test_memory_stays_within_the_budget(tmp_path, options):
    values = np.broadcast_to((np.arange(60_000) % 251).astype("f4")[:, None], (60_000, 1024))
    grown, decoded = run_python(
        EPOCH, write_h5(tmp_path / "a.h5", x=(values, options)), 32 * MIB
    ).split()
    assert int(grown) < 32 * MIB + 8 * MIB
    assert int(decoded) < 1.01 * values.nbytes


def test_what_fits_is_decoded_once(tmp_path):
    loader = bw.Loader(numbered(tmp_path / "a.h5", 4096, chunk=64), 100, shuffle=True)
    assert [len(list(loader)) for _ in range(3)] == [41] * 3
    assert loader.stats()["bytes_decoded"] * 3 == loader.stats()["bytes_served"] == 3 * 4096 * 32


def test_ctrl_c_ends_a_wait_and_loses_no_row(tmp_path):
    numbered(tmp_path / "a.h5", 100)
    run_python(
        """
        import signal, threading
        # A shell starts a background job with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        go = threading.Event()
        loader = bw.Loader(bw.open(sys.argv[1]), 10, transform=lambda batch: go.wait(60) and batch)
        batches = iter(loader)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            next(batches)
            sys.exit("the wait was not interrupted")
        except KeyboardInterrupt:
            go.set()
        assert [row for batch in batches for row in batch.rows] == list(range(100))
        """,
        tmp_path / "a.h5",
    )


def test_reading_releases_the_gil(tmp_path):
    numbered(tmp_path / "a.h5", 400_000, chunk=100)
    run_python(
        """
        import threading
        ds, ticks, done = bw.open(sys.argv[1]), [], threading.Event()
        rows = np.arange(len(ds), dtype="u8")
        def tick():
            while not done.wait(0.0005):
                ticks.append(1)
        # Now the other thread runs only when this one lets go of the GIL.
        sys.setswitchinterval(1000)
        threading.Thread(target=tick).start()
        counts = [len(ticks)]
        for read in (lambda: ds._native.take(rows), lambda: list(bw.Loader(ds, len(ds)))):
            read()
            counts.append(len(ticks))
        done.set()
        assert counts[0] < counts[1] < counts[2], counts
        """,
        tmp_path / "a.h5",
    )


def test_python_exits_cleanly_in_the_middle_of_a_pass(tmp_path):
    numbered(tmp_path / "a.h5", 10_000)
    code = """
        batches = iter(bw.Loader(bw.open(sys.argv[1]), 2, transform=lambda batch: time.sleep(0.01)))
        next(batches)
        print("done")
    """
    assert run_python(code, tmp_path / "a.h5") == "done\n"


PEAK = """
import warnings
ds = bw.open(sys.argv[1])
before = memory()
with warnings.catch_warnings(record=True) as caught:
    loader = bw.Loader(ds, 16, eval(sys.argv[2]), memory_bytes=16 << 20, threads=2)
    assert sum(len(batch.rows) for batch in loader) == len(ds)
stats = loader.stats()
print(peak_memory() - before, stats["bytes_read"] / stats["bytes_served"], len(caught))
"""


@pytest.mark.parametrize("shuffle", ["False", "True", "'exact'"])
@pytest.mark.parametrize("layout", ["fortran", "fortran images", "raw tiles", "uneven"])
def test_awkward_layouts_stay_within_the_budget(tmp_path, layout, shuffle):
    path = tmp_path / "a.npy"
    if layout.startswith("fortran"):
        np.save(
            path, np.zeros((40_000, 1024) if layout == "fortran" else (800, 3, 128, 128), "u1", "F")
        )
    elif layout == "raw tiles":
        write_h5(path, x=(np.zeros((4000, 64, 64, 3), "u1"), {"chunks": True}))
    else:
        rows = np.empty(20_000, h5py.vlen_dtype("u1"))
        rows[:] = [
            np.zeros(100_000 if 9000 <= row < 9800 else 10, "u1") for row in range(len(rows))
        ]
        write_h5(path, x=rows)
    grown, factor, warnings = map(float, run_python(PEAK, path, shuffle).split())
    assert grown < (16 + 12) * MIB
    assert factor < 2.5 or warnings


def test_a_step_through_a_long_array_takes_little_memory(tmp_path):
    values = (np.arange(20_000_000) % 251).astype("u1")
    code = """
        array, before = bw.array(sys.argv[1]), memory()
        for step in (500, 2):
            part = array[1::step]
            assert peak_memory() - before < 50 << 20
            assert np.array_equal(part[-9:], np.arange(1, len(array), step, "i4")[-9:] % 251)
    """
    run_python(code, write_h5(tmp_path / "a.h5", x=(values, {"compression": 1})))


def test_an_iterator_in_a_cycle_is_collected(tmp_path):
    numbered(tmp_path / "a.h5", 10_000)
    code = """
        import gc, weakref
        class Trainer:
            def __init__(self):
                self.batches = iter(bw.Loader(bw.open(sys.argv[1]), 8, transform=self.augment))
                next(self.batches)
            def augment(self, batch):
                return batch
        idle, trainers = status("Threads"), [weakref.ref(Trainer()) for _ in range(5)]
        deadline = time.monotonic() + 20
        def left():
            return sum(ref() is not None for ref in trainers), max(status("Threads") - idle, 0)
        while any(left()):
            assert time.monotonic() < deadline, "%d trainers and %d threads are left" % left()
            time.sleep(0.01)
            gc.collect()
    """
    run_python(code, tmp_path / "a.h5")


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="it needs two CPUs")
def test_default_threads_follow_affinity_and_the_ranks_of_the_machine():
    code = """
        import subprocess
        def threads(cpus, **variables):
            code = f"import os; os.sched_setaffinity(0, {cpus}); import batchwell as bw; "
            code += "print(bw.Loader(bw.from_arrays({'x': [1]})).threads)"
            command = [sys.executable, "-c", code]
            return int(subprocess.check_output(command, env=os.environ | variables))
        two = sorted(os.sched_getaffinity(0))[:2]
        os.sched_setaffinity(0, two)
        print(threads(two), threads(two[:1]), threads(two, LOCAL_WORLD_SIZE="2"))
        print(threads(two, OMPI_COMM_WORLD_LOCAL_SIZE="8"))
        print(threads(two, SLURM_STEP_TASKS_PER_NODE="2(x3),1"))
    """
    assert run_python(code).split() == ["2", "1", "1", "1", "1"]
