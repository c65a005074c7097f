"""`device=` on the CPU, with stand-ins for the streams and the pinning of a GPU."""

import gc
import pickle
import subprocess
import sys
import time
from collections import deque
from contextlib import contextmanager
from itertools import islice

import batchwell as bw
import numpy as np
import pytest
import scipy.sparse
import torch
from batchwell._device import LOOKAHEAD, PinnedPages

X = np.random.default_rng(0).integers(0, 256, (400, 3, 64, 64), dtype="u1")
COUNTS = scipy.sparse.random(400, 50, 0.1, "csr", "f4", rng=0)


@pytest.fixture(scope="module")
def ds():
    return bw.from_arrays({"x": X, "counts": COUNTS, "name": [f"n{row}" for row in range(400)]})


def on_cpu(ds, **options):
    return bw.Loader(ds, 32, shuffle=True, to="torch", device="cpu", **options)


def widen(batch):
    assert (batch["x"].dtype, type(batch["counts"])) == (torch.uint8, bw.Sparse)
    batch["x"], batch["counts"] = batch["x"] / 255, batch["counts"].to_dense()
    return batch


def test_kept_batches_have_the_values_of_a_plain_loader_widened(ds):
    loader = pickle.loads(pickle.dumps(on_cpu(ds, device_transform=widen)))
    kept, _later_epoch = list(loader), list(loader)
    for batch, plain in zip(kept, bw.Loader(ds, 32, shuffle=True), strict=True):
        assert batch.rows.tolist() == plain.rows.tolist() and batch.valid.all()
        assert torch.equal(batch["x"], torch.from_numpy(X[plain.rows]) / 255)
        assert np.array_equal(batch["counts"], COUNTS[plain.rows].toarray())
        assert batch["name"].to_list() == plain["name"].to_list()


def after_the_threads_are_ahead(loader, made):
    """An iterator that has handed out one batch, and has made four."""
    next(batches := iter(loader))
    deadline = time.monotonic() + 30
    while not {1, 2, 3} <= made and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.2)
    return batches


def counting(**options):
    """A loader whose batches are their own step, and the steps that its threads have made."""
    made, steps = set(), bw.from_arrays({"step": np.arange(10)})

    def note(batch):
        made.add(int(batch["step"][0]))
        return batch

    return bw.Loader(steps, 1, transform=note, to="torch", device="cpu", **options), made


def test_batches_go_ahead_in_order_and_a_state_counts_only_those_handed_out():
    sent = []
    loader, made = counting(device_transform=lambda batch: sent.append(int(batch["step"])))
    next(after_the_threads_are_ahead(loader, made))
    assert sent == list(range(2 + LOOKAHEAD))
    resumed, _ = counting()
    resumed.load_state_dict(loader.state_dict())
    assert [int(batch["step"]) for batch in resumed] == list(range(2, 10))


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_on_the_device_comes_in_its_turn_and_loses_no_batch(raised, seen):
    failures = [3]

    def fail_once(batch):
        if int(batch["step"]) in failures:
            raise raised(failures.pop())
        return int(batch["step"])

    loader, made = counting(device_transform=fail_once)
    batches = after_the_threads_are_ahead(loader, made)
    assert list(islice(batches, 2)) == [1, 2]
    with pytest.raises(seen):
        next(batches)
    assert list(loader) == list(range(3, 10))


def test_copies_run_on_their_own_stream_and_keep_their_memory_until_they_end(monkeypatch):
    log = []

    class Stream:
        def __init__(self, device=None):
            pass

        def wait_stream(self, other):
            log.append(f"copies wait for the {other}")

    class Event:
        is_done = False

        def record(self, stream):
            log.append(f"recorded on a {type(stream).__name__}")

        def wait(self, stream):
            log.append(f"the {stream} waits")

        def query(self):
            return Event.is_done

        def synchronize(self):
            log.append("synchronized")

    @contextmanager
    def on_stream(stream):
        yield log.append(f"on a {type(stream).__name__}")

    stand_ins = {"Stream": Stream, "Event": Event, "stream": on_stream}
    for name, stand_in in (stand_ins | {"current_stream": lambda device: "loop"}).items():
        monkeypatch.setattr(torch.cpu, name, stand_in)
    one = bw.from_arrays({"x": np.arange(3)})
    loader = bw.Loader(one, to="torch", device="cpu", device_transform=lambda _: log.append("f"))
    list(loader)
    steps = ["copies wait for the loop", "on a Stream", "f", "recorded on a Stream"]
    assert log == [*steps, "the loop waits"]
    for _ in range(LOOKAHEAD):
        list(loader)
    assert "synchronized" not in log
    list(loader)
    assert log.count("synchronized") == 1 and len(loader._device._copying) == LOOKAHEAD + 1
    Event.is_done = True
    list(loader)
    assert len(loader._device._copying) == 1
    del loader
    gc.collect()
    assert log[-1] == "synchronized"


class Driver:
    """Fails as CUDA would, and if pages are unmapped while they are pinned."""

    def __init__(self):
        self.pinned, self.calls = {}, 0

    def pin(self, address, size):
        assert all(at + own <= address or address + size <= at for at, own in self.pinned.items())
        self.pinned[address], self.calls = size, self.calls + 1

    def unpin(self, address):
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            memory.seek(address + self.pinned.pop(address) - 1)
            assert memory.read(1)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_buffers_are_pinned_once_and_unpinned_before_they_are_unmapped(ds):
    pages = PinnedPages(driver := Driver())
    loader = bw.Loader(ds, 40, shuffle=True, threads=1)
    for _ in range(10):
        for batch in loader:
            assert pages.pin(batch["x"][1:]) and not pages.pin(batch["counts"].data)
            first = batch["x"].ctypes.data
            assert any(
                at <= first <= at + size - X[:40].nbytes for at, size in driver.pinned.items()
            )
    assert driver.calls <= 10
    del loader
    assert not pages.pin(X)
    assert len(driver.pinned) == 1 and np.array_equal(batch["x"], X[batch.rows])
    del pages
    assert not driver.pinned


def test_a_small_budget_keeps_the_buffers_that_wait_for_their_copies(ds):
    pages, waiting = PinnedPages(driver := Driver()), deque(maxlen=LOOKAHEAD + 1)
    loader = bw.Loader(ds.select("x"), 40, threads=1, memory_bytes=2 << 20)
    for _ in range(10):
        for batch in loader:
            assert pages.pin(batch["x"])
            waiting.append(batch)
    assert driver.calls <= 8


def test_pages_that_cannot_be_pinned_give_one_warning(ds):
    def refuse(address, size):
        raise RuntimeError("out of memory")

    (driver := Driver()).pin = refuse
    pages = PinnedPages(driver)
    with pytest.warns(bw.Warning, match="out of memory") as warned:
        assert not any(pages.pin(batch["x"]) for batch in bw.Loader(ds, 40))
    assert len(warned) == 1


def test_the_two_transforms_draw_different_numbers_that_repeat(ds):
    def draws():
        def on_host(batch):
            batch["drawn"] = batch.rng().random()
            return batch

        options = {"device_transform": lambda batch: (batch["drawn"], batch.rng().random())}
        return list(on_cpu(ds, transform=on_host, **options))

    assert draws() == draws() and len(set(np.ravel(draws()))) == 2 * 13


def test_sampled_graphs_and_the_results_of_a_collate_function_are_moved(ds):
    graph = bw.Graph(np.array([[0, 1, 2], [1, 2, 0]]), nodes=bw.from_arrays({"x": np.eye(3)}))
    batch = next(iter(bw.NeighborLoader(graph, [2], to="torch", device="meta")))
    assert batch["x"].is_meta and batch.edge_index.is_meta and batch.num_sampled_nodes == [3, 0]
    options = {"to": "torch", "device": "meta", "collate_fn": lambda rows: [rows[0]["x"], "a"]}
    x, text = next(iter(bw.Loader(ds, **options)))
    assert x.is_meta and text == "a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cpu"}, 'needs to="torch"'),
        ({"to": "torch", "device_transform": widen}, "needs a device"),
        ({"to": "torch", "device": "cuda:99"}, "cannot use device='cuda:99'"),
        ({"to": "torch", "device": "gpu"}, "cannot use device='gpu'"),
        ({"to": "torch", "device": "cpu", "device_transform": 1}, "must be callable"),
    ],
)
def test_wrong_options_are_refused(ds, options, message):
    with pytest.raises(bw.Error, match=message):
        bw.Loader(ds, **options)


JAX_JOB = """
import batchwell as bw, jax, numpy as np, pickle, pytest
jax.config.update("jax_num_cpu_devices", 2)
x = np.arange(20, dtype="f4").reshape(10, 2)
ds = bw.from_arrays({"x": x, "words": [[1] * row for row in range(10)]})
second = jax.devices()[1]
for batch in bw.Loader(ds, 4, to="jax", device=second):
    assert all(own.devices() == {second} for own in (batch["x"], batch["words"].values, batch.rows))
mesh = jax.sharding.Mesh(jax.devices(), "rows")
rows = jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
double = jax.jit(lambda batch: batch["x"] * 2)
options = {"to": "jax", "device": rows}
batches = list(bw.Loader(ds.select("x"), 4, pad_last=True, device_transform=double, **options))
assert all(own.sharding.is_equivalent_to(rows, 2) for own in batches)
assert np.array_equal(np.concatenate(batches)[:10], 2 * x)
made = lambda batch: (jax.numpy.asarray(batch["x"]), np.array(1.0))
on_host, scale = next(iter(bw.Loader(ds, 4, transform=made, **options)))
assert on_host.sharding.is_equivalent_to(rows, 2) and scale.is_fully_replicated
with pytest.raises(bw.Error, match="must divide batch_size"):
    list(bw.Loader(ds.select("x"), 3, **options))
with pytest.raises(bw.Error, match="ragged rows cannot be divided"):
    list(bw.Loader(ds, 2, **options))
"""


def test_jax_takes_a_device_or_a_sharding():
    subprocess.run([sys.executable, "-c", JAX_JOB], check=True)
