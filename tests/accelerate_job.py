"""Runs under torchrun: trains, resumes and evaluates with Accelerate, and notes what it saw."""

import json
import sys
import warnings
from pathlib import Path

import accelerate
import batchwell as bw
import torch
from accelerate.utils import gather_object
from torch.utils.data import DataLoader

folder, accelerator, found = Path(sys.argv[1]), accelerate.Accelerator(cpu=True), {}
ds = bw.open(folder / "a.h5")
folder /= str(accelerator.num_processes)
warnings.simplefilter("error", bw.Warning)


def rows(batch):
    return batch["y"][batch.valid].tolist()


for size in (4, 17):
    validation = accelerator.prepare(bw.Loader(ds, size, to="torch"))
    squares = torch.cat([accelerator.gather_for_metrics(b["y"] ** 2) for b in validation])
    names = [n for b in validation for n in accelerator.gather_for_metrics(b["y"].tolist(), True)]
    found[f"metric {size}"] = [squares.sum().item(), len(squares), sorted(names)]

wrapped = accelerator.prepare(DataLoader(bw.Loader(ds, 4, to="torch"), batch_size=None))
found["wrapped"] = sorted(gather_object([row for b in wrapped for row in b["y"].tolist()]))
direct = accelerator.prepare_data_loader(bw.Loader(ds, 4, to="torch"))
found["direct"] = sorted(gather_object([row for batch in direct for row in rows(batch)]))
padded = accelerator.prepare(DataLoader(bw.Loader(ds, 4, to="torch", pad_last=True), None))
found["padded"] = sum(len(accelerator.gather_for_metrics(batch["y"])) for batch in padded)


class Hiding(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from bw.Loader(ds, 4, to="torch", drop_last=True)


with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    hidden = DataLoader(Hiding(), batch_size=1)
    next(iter(accelerator.prepare_data_loader(hidden, device_placement=False)))
found["hidden"] = any("rows are lost" in str(warning.message) for warning in said)

model, loader = torch.nn.Linear(6, 1), bw.Loader(ds, 4, shuffle=True, to="torch")
optimizer = torch.optim.SGD(model.parameters(), 1e-6)
# A schedule is made for the batches of all processes, as it is from an unprepared DataLoader.
steps = len(loader) * accelerator.num_processes
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)
found["warned"] = any("prepared scheduler" in str(warning.message) for warning in said)
accelerator.register_for_checkpointing(loader)
seen = []
for batch in loader:
    accelerator.backward(model(batch["x"]).sum())
    optimizer.step()
    scheduler.step()
    seen.append(rows(batch))
    if len(seen) == 2:
        accelerator.save_state(folder / "saved")
        accelerator.wait_for_everyone()
found["trained"] = sorted(gather_object([row for own in seen for row in own]))
found["last rate"] = scheduler.get_last_lr()
accelerator.load_state(folder / "saved")
found["resumed"] = gather_object([list(map(rows, loader)) == seen[2:]])
if accelerator.is_main_process:
    (folder / "found").write_text(json.dumps(found))
accelerator.end_training()
