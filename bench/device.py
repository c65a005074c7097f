"""How long a ResNet-18 training loop on a GPU waits for its batches."""

import time
from collections.abc import Iterable
from functools import partial
from itertools import chain, repeat
from typing import Any

import batchwell as bw
import torch
import torchvision

from .media import AUGMENT, ROWS
from .race import bound
from .workloads import workload

EPOCHS = 5


def _widen(batch: bw.Batch) -> tuple[Any, Any]:
    return batch["image"].permute(0, 3, 1, 2).float().div(255), batch["label"].long()


def percent_waited(loader: bw.Loader, epochs: int) -> float:
    """The time that training takes beyond the same steps on a batch that is on the device."""
    resident = next(iter(loader))
    model = torchvision.models.resnet18().to(resident[0].device)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)

    def train(batches: Iterable[tuple[Any, Any]]) -> float:
        started = time.perf_counter()
        for pictures, labels in batches:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(pictures), labels)
            loss.backward()
            optimizer.step()
        loss.item()
        return time.perf_counter() - started

    train([resident] * 2)
    alone = train(repeat(resident, epochs * len(loader)))
    return 100 * (1 - alone / train(chain.from_iterable(repeat(loader, epochs))))


def photos_on(name: str, ds: bw.Dataset, rows: int) -> bw.Loader:
    options: dict[str, Any] = {"to": "torch", "device": name, "device_transform": _widen}
    return bw.Loader(ds, rows, True, drop_last=True, transform=AUGMENT, **options)


def device() -> None:
    if not torch.cuda.is_available():
        return print("device: skipped, since there is no CUDA device")
    loader = photos_on("cuda", bw.open(workload("photos"), ["image", "label"]), ROWS)
    work = "`photos`: the time that a ResNet-18 on a GPU waits"
    bound(work, partial(percent_waited, loader, EPOCHS), 2, "%")
