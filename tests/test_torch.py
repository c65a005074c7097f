"""torch, Lightning's casts, and other processes."""

import os
import pickle
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor

import batchwell as bw
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from helpers import checked_rows, features, flat, numbered, run_python, stream
from lightning_utilities.core.apply_func import apply_to_collection
from torch.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*(worker processes|fork|Sparse CSR)")


@pytest.fixture
def ds(tmp_path):
    return numbered(tmp_path / "a.h5", 600)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_dataset_in_use_works_in_workers(ds, start):
    view = ds.split([0.9, 0.1])[0]
    busy = iter(bw.Loader(view, 8, shuffle=True))
    next(busy), view.take([5, 1])
    served = []
    for batch in DataLoader(view, 32, shuffle=True, num_workers=2, multiprocessing_context=start):
        assert np.array_equal(batch["x"], features(batch["y"]))
        served += batch["y"].tolist()
    assert sorted(served) == view[:]["y"].tolist()
    assert len(list(busy)) == 67


def test_a_pass_goes_on_in_a_forked_child(ds):
    batches = iter(bw.Loader(ds, 1, memory_bytes=1 << 14))
    next(batches)
    child = os.fork()
    if child == 0:
        is_right = False
        try:
            is_right = flat(stream(batches)) == list(range(1, 600))
        finally:
            os._exit(not is_right)
    assert os.waitpid(child, 0)[1] == 0
    assert flat(stream(batches)) == list(range(1, 600))


def test_threads_share_a_dataset_and_a_loader_pickles(ds):
    rows = np.random.default_rng(0).integers(0, 600, (200, 9)).tolist()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda some: checked_rows(ds.take(some)), rows)) == rows
    loader = bw.Loader(ds, 50, shuffle=True, seed=3)
    batches = iter(loader)
    next(batches)
    assert stream(pickle.loads(pickle.dumps(loader))) == stream(batches)


def test_tensors_share_the_batch_memory(ds):
    def noted(batch):
        return batch, [batch["x"].ctypes.data]

    batch, [address] = next(iter(bw.Loader(ds, 8, transform=noted, to="torch")))
    assert isinstance(batch["x"], torch.Tensor) and batch["x"].data_ptr() == address


def test_rows_valid_and_masks_survive_moves_and_casts(ds):
    batch = next(iter(bw.Loader(ds.subset([9]), 4, rank=1, world_size=2, to="torch")))
    halved = apply_to_collection(
        batch, torch.Tensor, lambda x: x.half() if x.is_floating_point() else x
    )
    for same in (halved, halved.to("cpu", non_blocking=True), batch.to(torch.half)):
        assert (same["x"].dtype, same["y"].dtype) == (torch.half, torch.int64)
        assert [same.rows.tolist(), same.valid.tolist(), same.missing("y").tolist()] == [
            [0],
            [False],
            [False],
        ]
    moved = halved.to("meta")
    assert {
        value.device.type
        for value in (*moved.values(), moved.rows, moved.valid, moved.missing("x"))
    } == {"meta"}


def test_times_are_nanoseconds(tmp_path):
    np.save(tmp_path / "t.npy", np.array(["1970-01-02", "NaT", "3000-01-01"], "M8[D]"))
    loader = bw.Loader(bw.open(tmp_path / "t.npy"), 2, to="torch")
    batches = iter(loader)
    assert next(batches)["data"].tolist() == [86_400 * 10**9, -(2**63)]
    for again in (batches, loader):
        with pytest.raises(ValueError, match="do not fit"):
            list(again)
        assert (loader.epoch, loader.state_dict()["served"]) == (0, [[1, 2, 1]])


def test_sparse_and_ragged_tensors():
    sparse = bw.Sparse(
        np.array([0, 3, 4]), np.array([2, 0, 2, 1], "i4"), np.arange(1.0, 5.0), (2, 3)
    )
    batch = bw.Batch(s=sparse, r=bw.Ragged(sparse, np.array([0, 0, 2]))).to("cpu")
    assert (
        batch["s"].to_dense().tolist()
        == sparse.to_torch().to_dense().tolist()
        == [[2, 0, 4], [0, 4, 0]]
    )
    values, mask = batch["r"].padded()
    assert (values[1].tolist(), mask.tolist()) == (
        [[2, 0, 4], [0, 4, 0]],
        [[False] * 2, [True] * 2],
    )


def test_pin_memory_pins_or_warns(ds):
    loader = bw.Loader(ds, 8, to="torch", pin_memory=True)
    if torch.cuda.is_available():
        batch = next(iter(loader))
        assert batch["x"].is_pinned() and batch.to("cuda").rows.is_cuda
    else:
        with pytest.warns(bw.Warning, match="nothing is pinned"):
            assert next(iter(loader))["y"].tolist() == list(range(8))


def test_pinning_follows_the_transform(ds, monkeypatch):
    devices = set()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", devices.add)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: -tensor)
    loader = bw.Loader(ds, 3, transform=lambda b: (b, b["y"] + 1), to="torch", pin_memory=True)
    batch, later = next(iter(loader))
    assert (batch["y"].tolist(), later.tolist(), devices) == ([0, -1, -2], [-1, -2, -3], {3})
    assert batch.rows.tolist() == [0, 1, 2]


def test_ranks_come_from_torch_distributed(ds):
    run_python(
        """
        import torch.distributed as dist
        from torch.testing._internal.distributed.fake_pg import FakeStore
        loader = bw.Loader(bw.open(sys.argv[1]), 100)
        os.environ.update(RANK="0", WORLD_SIZE="2")
        dist.init_process_group("fake", rank=2, world_size=3, store=FakeStore())
        assert [batch.rows[0] for batch in loader] == [400, 500]
        """,
        ds.files[0],
    )


def test_importing_batchwell_imports_no_framework():
    assert run_python("print({'torch', 'scipy', 'pyarrow', 'jax'} & set(sys.modules))") == "set()\n"


def test_a_batch_behaves_as_a_dict_of_tensors(ds, tmp_path):
    batch = next(iter(bw.Loader(ds, 4, to="torch")))
    torch.save(dict(batch.items()), tmp_path / "b.pt")
    assert [(name, type(name)) for name in torch.load(tmp_path / "b.pt")] == [
        ("x", str),
        ("y", str),
    ]
    assert torch.utils._pytree.tree_map(torch.neg, batch)["y"].tolist() == [0, -1, -2, -3]
    with pytest.raises(ValueError, match="rows are unknown"):
        _ = bw.Batch({name: value[:2] for name, value in batch.items()}).rows
    batch["x"] = batch["x"].reshape(4, 3, 2, 1)
    moved = batch.to("cpu", memory_format=torch.channels_last)
    assert moved["x"].is_contiguous(memory_format=torch.channels_last)


def test_a_tokenizers_mapping_is_converted():
    ds = bw.from_arrays({"ids": np.arange(4)})
    (made,) = bw.Loader(ds, to="torch", transform=lambda batch: UserDict(ids=batch["ids"]))
    assert type(made) is UserDict and torch.equal(made["ids"], torch.arange(4))


@pytest.mark.parametrize("dtype", ["u2", "u4", "u8"])
def test_unsigned_sparse_tensors_become_dense(dtype):
    counts = np.array([[1, 0, np.iinfo(dtype).max], [0, 3, 0]], dtype)
    (batch,) = bw.Loader(bw.from_arrays({"x": sp.csr_matrix(counts)}), to="torch")
    assert batch["x"].to_dense().tolist() == counts.tolist()
