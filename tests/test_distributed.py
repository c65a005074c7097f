"""torchrun, DataLoader workers, Lightning, Accelerate and Ray, all on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import batchwell as bw
import manual_files
import numpy as np
import pytest
from helpers import examples, flat, numbered
from torch.utils.data import DataLoader, IterableDataset

from bench.s3 import free_port

HERE = Path(__file__).parent
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}


def python(*arguments, **variables):
    line, variables = [sys.executable, *map(str, arguments)], os.environ | LOOPBACK | variables
    return subprocess.run(line, capture_output=True, text=True, timeout=400, env=variables)


# The ranks are forks of the launcher, so torch is imported once and not once for each.
TORCHRUN = """
import json, sys
import torch._dynamo, torch.distributed.checkpoint
from torch.distributed.run import main
for arguments in json.loads(sys.argv[1]):
    main(["--start-method", "fork", "--run-path", "--master-addr", "127.0.0.1", *arguments])
"""


def torchrun(ranks, *arguments, script="ddp_job.py"):
    """Runs the job once for each number in `ranks`."""
    job = [str(HERE / script), *map(str, arguments)]
    jobs = [[f"--master-port={free_port()}", f"--nproc-per-node={count}", *job] for count in ranks]
    return python("-c", TORCHRUN, json.dumps(jobs))


def test_two_ranks_are_killed_and_three_train_on_each_remaining_row_once(tmp_path):
    numbered(tmp_path / "a.h5", 203)
    # The launcher may report the killed rank, or the one that lost its peer.
    killed = torchrun([2], tmp_path, "start")
    assert killed.returncode != 0 and (tmp_path / "killed").exists(), killed.stderr
    assert not list(tmp_path.glob("uses-*"))
    done = torchrun([3], tmp_path, "resume")
    assert done.returncode == 0, done.stderr
    for rank in range(3):
        assert json.loads((tmp_path / f"uses-{rank}").read_text()) == [6, [1] * 203]


def test_a_metric_over_21_rows_is_the_same_on_any_ranks(tmp_path):
    numbered(tmp_path / "a.h5", 50)
    done = torchrun([1, 2, 4], tmp_path, "validate")
    assert done.returncode == 0, done.stderr
    for ranks in (1, 2, 4):
        assert (tmp_path / f"metric-{ranks}").read_text() == str(
            [sum(n * n for n in range(21)), 21]
        )


class Wrapper(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        yield from self.loader


@pytest.mark.filterwarnings("ignore:.*(worker processes|Length of IterableDataset|fork)")
@pytest.mark.parametrize("wrap", [lambda loader: loader, Wrapper])
def test_a_data_loaders_workers_never_serve_a_row_twice(tmp_path, wrap):
    ds, epochs = numbered(tmp_path / "a.h5", 25), []
    for epoch, ranks in [(0, 1), (1, 1), (0, 2)]:
        epochs.append([])
        for rank in range(ranks):
            (loader := bw.Loader(ds, 4, True, rank=rank, world_size=ranks)).set_epoch(epoch)
            for batch in DataLoader(wrap(loader), None, num_workers=3):
                epochs[-1] += batch["y"][batch.valid if ranks > 1 else ...].tolist()
        assert sorted(epochs[-1]) == list(range(25))
    assert epochs[0] != epochs[1]
    with pytest.raises(bw.Warning, match="set_epoch"):
        list(DataLoader(wrap(bw.Loader(ds, 4, True)), None, num_workers=1))


@pytest.mark.filterwarnings("ignore:.*(worker processes|Length of IterableDataset|fork)")
def test_workers_serve_each_remaining_row_once_after_a_resume(tmp_path):
    ds = numbered(tmp_path / "a.h5", 25)
    batches = iter(first := bw.Loader(ds, 4))
    rows = flat(next(batches)["y"].tolist() for _ in range(3))
    (loader := bw.Loader(ds, 4, to="torch")).load_state_dict(first.state_dict())
    rows += flat(batch["y"].tolist() for batch in DataLoader(loader, None, num_workers=3))
    assert sorted(rows) == list(range(25))


@pytest.mark.filterwarnings("ignore:.*Length of IterableDataset")
def test_a_spawned_worker_keeps_the_rank_of_its_parents_group(tmp_path, monkeypatch):
    monkeypatch.setattr("batchwell._loader._group", lambda: (1, 2))
    loader = bw.Loader(numbered(tmp_path / "a.h5", 24), 4)
    spawned = DataLoader(loader, None, num_workers=1, multiprocessing_context="spawn")
    rows = flat(batch["y"].tolist() for batch in spawned)
    assert (len(rows), rows) == (12, flat(batch["y"].tolist() for batch in loader))


@pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "options", [{}, {"reload_dataloaders_every_n_epochs": 1}, {"precision": "bf16-true"}]
)
def test_lightning_resumes_from_any_of_its_checkpoints(tmp_path, options):
    import lightning as L
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning_job import QUIET, Noting

    def fit(callbacks=(), checkpoint=None):
        module = Noting(tmp_path / "a.h5")
        trainer = L.Trainer(
            max_epochs=3,
            accelerator="cpu",
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            **QUIET,
            **options,
        )
        trainer.fit(module, ckpt_path=checkpoint)
        return module.seen

    loader = bw.Loader(numbered(tmp_path / "a.h5", 30), 8, shuffle=True)
    expected = [[epoch, batch.rows.tolist()] for epoch in range(3) for batch in loader]
    by_step = ModelCheckpoint(
        tmp_path, "step{step}", save_top_k=-1, every_n_train_steps=1, auto_insert_metric_name=False
    )
    by_epoch = ModelCheckpoint(tmp_path, "end{step}", save_top_k=-1, auto_insert_metric_name=False)
    assert fit([by_step]) == fit([by_epoch]) == expected
    for name, step in [("step", 1), ("step", 4), ("step", 6), ("step", 8), ("end", 4), ("end", 8)]:
        assert fit(checkpoint=tmp_path / f"{name}{step}.ckpt") == expected[step:], (name, step)


@pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning")
@pytest.mark.parametrize("entry", ["fit", "validate", "test", "predict"])
@pytest.mark.parametrize("count", [1, 2])
def test_lightning_evaluates(tmp_path, entry, count):
    import lightning as L
    from lightning_job import QUIET, Noting

    class Evaluating(Noting):
        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            evaluated[dataloader_idx] += batch.rows.tolist()

        test_step = predict_step = validation_step

    ds, evaluated = numbered(tmp_path / "a.h5", 11), [[] for _ in range(count)]
    loaders = [bw.Loader(ds, 4 + nth, to="torch") for nth in range(count)]
    options = {"accelerator": "cpu", "enable_checkpointing": False, "num_sanity_val_steps": 0}
    run = getattr(L.Trainer(max_epochs=1, **options, **QUIET), entry)
    argument = "val_dataloaders" if entry == "fit" else "dataloaders"
    run(Evaluating(tmp_path / "a.h5"), **{argument: loaders})
    assert evaluated == [list(range(11))] * count


@pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning")
def test_lightning_resumes_a_short_loader_that_it_goes_through_again(tmp_path):
    import lightning as L
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning_job import QUIET, Noting

    class Paired(Noting):
        def train_dataloader(self):
            short = bw.Loader(bw.open(self.path).subset(slice(9)), 5, shuffle=True, to="torch")
            return {"long": super().train_dataloader(), "short": short}

        def training_step(self, batch):
            self.seen.append(batch["short"].rows.tolist())
            return super().training_step(batch["long"])

    def fit(checkpoint=None, **options):
        trainer = L.Trainer(max_epochs=1, accelerator="cpu", **QUIET, **options)
        trainer.fit(module := Paired(tmp_path / "a.h5"), ckpt_path=checkpoint)
        return module.seen

    numbered(tmp_path / "a.h5", 56)
    saving = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    whole = fit(callbacks=[saving])
    for step in (1, 3, 4):
        assert fit(tmp_path / f"step={step}.ckpt", enable_checkpointing=False) == whole[2 * step :]


@pytest.mark.parametrize("reloads", [0, 1])
def test_lightning_serves_every_row_by_length_or_says_why_not(tmp_path, reloads, recwarn):
    import lightning as L
    from lightning_job import QUIET, Noting

    ds, lengths = numbered(tmp_path / "a.h5", 300), np.random.default_rng(0).integers(1, 60, 300)

    def loader():
        return bw.Loader(ds, None, bw.Blocks(5, 20), 2, to="torch", max_tokens=150, length=lengths)

    class ByLength(Noting):
        def train_dataloader(self):
            (own := loader()).set_epoch(self.current_epoch)
            return own

    options = {"reload_dataloaders_every_n_epochs": reloads, "enable_checkpointing": False}
    L.Trainer(max_epochs=3, accelerator="cpu", **options, **QUIET).fit(module := ByLength(None))
    is_whole = sorted(flat(rows for _, rows in module.seen)) == sorted(list(range(300)) * 3)
    has_warned = any("Lightning will stop" in str(warning.message) for warning in recwarn)
    assert (is_whole, has_warned) == (bool(reloads), not reloads)


def test_accelerate_trains_resumes_and_evaluates_alike_on_one_and_two_processes(tmp_path):
    numbered(tmp_path / "a.h5", 35)
    done = torchrun([1, 2], tmp_path, script="accelerate_job.py")
    assert done.returncode == 0, done.stderr
    rows = list(range(35))
    metric = [sum(row * row for row in rows), 35, rows]
    for ranks in (1, 2):
        assert json.loads((tmp_path / f"{ranks}/found").read_text()) == {
            "metric 4": metric,
            "metric 17": metric,
            "wrapped": rows,
            "direct": rows,
            "padded": 35,
            "hidden": ranks > 1,
            "warned": ranks > 1,
            "trained": rows,
            "last rate": [0],
            "resumed": [True] * ranks,
        }


def test_accelerate_is_told_the_way_to_resume(tmp_path):
    import accelerate

    loader = bw.Loader(numbered(tmp_path / "a.h5", 12), 4, to="torch")
    with pytest.raises(bw.Error, match="load_state_dict"):
        list(accelerate.skip_first_batches(accelerate.Accelerator(cpu=True).prepare(loader), 1))


def test_lightning_shards_by_itself_and_validates_alike_on_one_and_two_processes(tmp_path):
    numbered(path := tmp_path / "a.h5", 35)
    done = python(HERE / "lightning_job.py", path)
    assert done.returncode == 0, done.stderr
    seen = flat(json.loads((tmp_path / f"seen-{rank}").read_text()) for rank in range(2))
    epochs = [flat(rows for own, rows in seen if own == epoch) for epoch in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(35))
    assert epochs[0] != epochs[1]
    for devices in (1, 2):
        metric = float((tmp_path / f"metric-{devices}").read_text())
        assert metric == pytest.approx(sum(row * row for row in range(35)) / 35)


RAY = """
import os, runpy, sys, warnings
import batchwell as bw, numpy as np, ray, scipy.sparse as sp
ray.init(num_cpus=3, include_dashboard=False, object_store_memory=200 << 20, _temp_dir=sys.argv[3])
ray.data.DataContext.get_current().execution_options.preserve_order = True
more = {"n": [1, None] * 50, "s": ["a", "b"] * 50, "r": [[1, 2], []] * 50, "m": sp.eye(100).tocsr()}
ds = bw.open({"a": bw.open(sys.argv[1], ["x"]), "b": bw.from_arrays(more)})
ds = ds.select({name.split("/")[-1]: name for name in ds.columns})
sizes = [task.metadata.num_rows for task in bw.ray.Source(bw.open(sys.argv[1])).get_read_tasks(3)]
assert sizes == [32, 32, 36], sizes
rows = bw.ray.read(ds, override_num_blocks=3).take_all()
assert np.array_equal([row[ds.columns[0]] for row in rows], ds[:][ds.columns[0]])
assert [[row[name] for row in rows] for name in "nsr"] == [more[name] for name in "nsr"]
assert rows[7]["m"] == {"indices": [7], "data": [1]}
exec(sys.argv[4].replace("parts/*.h5", sys.argv[1]))
assert rows.count() == 100
os.chdir(os.path.dirname(sys.argv[1]))
import batchwell.ray
exec(sys.argv[5])
os.environ["BATCHWELL_CACHE"] = "fresh"
with warnings.catch_warnings(action="error"):
    docs = bw.open("web/*.jsonl.gz", index="web.index").tokenize("models/tiny")
    assert len(docs.pack_tokens(1)) == len(docs[:]["input_ids"].values) > 0
assert len(os.listdir("fresh")) == 1, "only a copy of the portable index"
sys.argv = sys.argv[2:3]
ray.init = lambda **options: None
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_ray_reads_a_dataset_and_ray_train_recovers_from_a_lost_worker(tmp_path):
    numbered(path := tmp_path / "a.h5", 100)
    # The example starts Ray in the same way, so that it asks no service where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    off = ["RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    variables = dict.fromkeys(off, "0") | {
        "HOME": str(tmp_path),
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    }
    page = examples(HERE.parent / "docs/distributed.md")
    manual_files.write_language(tmp_path)
    in_manual = [code for _, code in page if "batchwell.ray" in code]
    # Its sockets need a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        script = HERE.parent / "examples/ray_train.py"
        done = python("-c", RAY, path, script, short, *in_manual, **variables)
    assert "600 of 600 rows were trained on once; resumed: True" in done.stdout, done.stderr[-5000:]
