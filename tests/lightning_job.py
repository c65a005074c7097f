"""A Lightning module that notes its batches. As a script, it validates and trains."""

import json
import os
import sys
from pathlib import Path

import batchwell as bw
import lightning as L
import torch
import torchmetrics

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Noting(L.LightningModule):
    def __init__(self, path):
        super().__init__()
        self.path, self.layer, self.seen = path, torch.nn.Linear(6, 1), []

    def train_dataloader(self):
        return bw.Loader(bw.open(self.path), 8, shuffle=True, to="torch")

    def training_step(self, batch):
        assert torch.equal(batch.rows, batch["y"])
        self.seen.append([self.current_epoch, batch.rows[batch.valid].tolist()])
        return (self.layer(batch["x"])[:, 0] * batch.valid).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


class Validating(Noting):
    def __init__(self, path):
        super().__init__(path)
        self.mean = torchmetrics.MeanMetric()

    def val_dataloader(self):
        # On two ranks, the last step has one real row and one filler row.
        return bw.Loader(bw.open(self.path), 17, to="torch")

    def validation_step(self, batch):
        self.mean.update(batch["y"] ** 2, weight=batch.valid)
        self.log("mean", self.mean)


if __name__ == "__main__":
    module = Validating(path := Path(sys.argv[1]))
    options = {"accelerator": "cpu", "enable_checkpointing": False, **QUIET}
    if "LOCAL_RANK" not in os.environ:
        (alone,) = L.Trainer(devices=1, **options).validate(Validating(path), verbose=False)
        path.with_name("metric-1").write_text(str(alone["mean"]))
    (trainer := L.Trainer(max_epochs=2, devices=2, strategy="ddp", **options)).fit(module)
    path.with_name(f"seen-{trainer.global_rank}").write_text(json.dumps(module.seen))
    if trainer.is_global_zero:
        path.with_name("metric-2").write_text(str(trainer.callback_metrics["mean"].item()))
