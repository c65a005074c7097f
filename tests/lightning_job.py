"""A Lightning module that notes its batches. As a script, it trains on two ranks."""

import json
import sys
from pathlib import Path

import batchwell as bw
import lightning as L
import torch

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


if __name__ == "__main__":
    module = Noting(path := Path(sys.argv[1]))
    options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "enable_checkpointing": False}
    (trainer := L.Trainer(max_epochs=2, **options, **QUIET)).fit(module)
    path.with_name(f"seen-{trainer.global_rank}").write_text(json.dumps(module.seen))
