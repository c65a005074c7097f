"""Ray Train with a loader in each worker. One worker is lost, and the job goes on where it was."""

import os
import tempfile
from pathlib import Path

# Ray reads these as it is imported. Without them it reports its use over the internet, and finds
# this machine's address by opening a socket to a public one.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

import batchwell as bw
import h5py
import numpy as np
import ray
import ray.train.torch
import torch
from ray.train import Checkpoint, FailureConfig, RunConfig, ScalingConfig

ROWS = 600


def train(config: dict[str, str]) -> None:
    rank, lost = ray.train.get_context().get_world_rank(), Path(config["folder"], "lost")
    loader = bw.Loader(bw.open(Path(config["folder"], "data.h5")), 32, shuffle=True, to="torch")
    model, uses = torch.nn.Linear(4, 1), torch.zeros(ROWS)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            saved = torch.load(Path(folder, "state.pt"))
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
        uses = saved["uses"]
    shared = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(shared.parameters(), 0.1)

    for step, batch in enumerate(loader, 1):
        optimizer.zero_grad()
        ((shared(batch["x"])[:, 0] - batch["y"]) ** 2 * batch.valid).mean().backward()
        optimizer.step()
        now = torch.bincount(batch.rows[batch.valid], minlength=ROWS).float()
        torch.distributed.all_reduce(now)
        uses += now
        if step % 4 == 0 or loader.epoch == 1:
            # One rank's state resumes every rank.
            state = {"model": model.state_dict(), "loader": loader.state_dict(), "uses": uses}
            with tempfile.TemporaryDirectory() as folder:
                torch.save(state, Path(folder, "state.pt"))
                own = Checkpoint.from_directory(folder) if rank == 0 else None
                ray.train.report({"once": int((uses == 1).sum()), "resumed": bool(checkpoint)}, own)
        if rank == 1 and step == 9 and not lost.exists():
            lost.touch()
            os._exit(1)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(Path(folder, "data.h5"), "w") as file:
            file["x"] = x = np.random.default_rng(0).standard_normal((ROWS, 4), "f4")
            file["y"] = x.sum(1)
        result = ray.train.torch.TorchTrainer(
            train,
            train_loop_config={"folder": folder},
            scaling_config=ScalingConfig(num_workers=2),
            run_config=RunConfig(storage_path=folder, failure_config=FailureConfig(max_failures=1)),
        ).fit()
        print(
            "{once} of 600 rows were trained on once; resumed: {resumed}".format(**result.metrics)
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        # Ray asks the clouds' metadata services where it runs, unless this file tells it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        os.environ["HOME"] = home
        ray.init(num_cpus=3, include_dashboard=False)
        main()
        ray.shutdown()
