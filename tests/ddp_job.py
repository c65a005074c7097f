"""Runs under torchrun: trains with DDP and torch.distributed.checkpoint, and validates."""

import json
import os
import signal
import sys
from pathlib import Path

import batchwell as bw
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

folder, task = Path(sys.argv[1]), sys.argv[2]
ds, tape = bw.open(folder / "a.h5"), bw.Tape()
plan = tape.compile(x=tape.input("x") * tape.input("k", 1.0))
# The loaders are made before the process group, and must still find it.
loader = bw.Loader(ds, 8, bw.Blocks(4, 24), transform=plan, to="torch")
validation = bw.Loader(ds.subset(range(21)), 5, to="torch")
dist.init_process_group("gloo")

if task == "validate":
    totals = sum(torch.stack([(b["y"] ** 2 * b.valid).sum(), b.valid.sum()]) for b in validation)
    dist.all_reduce(totals)
    (folder / f"metric-{dist.get_world_size()}").write_text(str(totals.tolist()))
else:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(6, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    state = {"model": model, "loader": loader, "uses": torch.zeros(len(ds))}
    if task == "resume":
        dcp.load(state, checkpoint_id=folder / "checkpoint")
    else:
        loader.feed(k=0.001)
    for step, batch in enumerate(loader, 1):
        assert batch["x"].max() < 2
        optimizer.zero_grad()
        (model(batch["x"])[:, 0] ** 2 * batch.valid).mean().backward()
        optimizer.step()
        now = torch.bincount(batch["y"][batch.valid], minlength=len(ds)).float()
        dist.all_reduce(now)
        state["uses"] += now
        if task == "start" and step == 4:
            dcp.save(state, checkpoint_id=folder / "checkpoint")
        if task == "start" and step == 6 and dist.get_rank() == 1:
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
    (folder / f"uses-{dist.get_rank()}").write_text(json.dumps([step, state["uses"].tolist()]))
dist.destroy_process_group()
