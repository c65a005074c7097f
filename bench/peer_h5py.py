"""h5py in a DataLoader, as it is usually written and as an expert writes it."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import batchwell as bw
import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .clock import BATCH_SIZE, THREADS, rate
from .digest import digest
from .ours import loader as our_loader
from .ours import our_digest
from .race import Measure, agree, best

MIXED_CHUNKS = 64


class RowByRow:
    """Each worker reads single rows."""

    def __init__(self, path: Path) -> None:
        self.path, self.x = path, None
        with h5py.File(path) as file:
            self.y = file["y"][:]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> tuple[Any, Any, int]:
        x = self.x = self.x or h5py.File(self.path)["x"]
        return x[row], self.y[row], row


class ChunkShuffle(IterableDataset):  # type: ignore[misc]
    """Chunks in random order, many of them shuffled together. In a folder, a file is a chunk."""

    def __init__(self, path: Path, batch_size: int) -> None:
        self.path, self.batch_size = path, batch_size

    def _chunks(self, share: slice) -> Iterator[list[Any]]:
        rng = np.random.default_rng(0)
        if self.path.is_dir():
            for name in rng.permutation(sorted(map(str, self.path.iterdir())))[share]:
                with h5py.File(name) as file:
                    yield [column[:] for column in file.values()]
            return
        with h5py.File(self.path) as file:
            columns = [column if column.chunks else column[:] for column in file.values()]
            size = columns[0].chunks[0]
            for at in rng.permutation(np.arange(0, len(columns[0]), size))[share]:
                yield [column[at : at + size] for column in columns]

    def __iter__(self) -> Iterator[list[Any]]:
        worker, rng = get_worker_info(), np.random.default_rng(0)
        chunks = self._chunks(slice(worker.id, None, worker.num_workers) if worker else slice(None))
        while mixed := list(islice(chunks, MIXED_CHUNKS)):
            columns = [np.concatenate(parts) for parts in zip(*mixed, strict=True)]
            order = rng.permutation(len(columns[0]))
            # A worker hands over a whole window, which costs less than its batches would.
            step = len(order) if worker else self.batch_size
            for at in range(0, len(order), step):
                batch = [column[order[at : at + step]] for column in columns]
                yield list(map(torch.from_numpy, batch)) if worker else batch


def _rows_in(batch: Any) -> int:
    return len(batch[0])


def row_by_row(path: Path, batch_size: int = BATCH_SIZE, least: float = 0.7) -> Measure:
    """An epoch may take half an hour, so only its first batches are compared."""
    loader = partial(DataLoader, RowByRow(path), batch_size, shuffle=True)
    for batch in islice(our_loader(partial(bw.open, path), batch_size=batch_size), 2):
        x, y, _ = next(iter(DataLoader(RowByRow(path), batch_sampler=[batch.rows.tolist()])))
        agree(path.name, digest([batch.values()]), digest([[x, y]]))
    return best(*(rate(partial(loader, num_workers=n), _rows_in, least) for n in (0, THREADS)))


def chunk_shuffle(path: Path, batch_size: int = BATCH_SIZE, **timing: float) -> Measure:
    def in_workers(batch_size: int) -> Iterator[list[Any]]:
        for window in DataLoader(ChunkShuffle(path, batch_size), None, num_workers=THREADS):
            columns = [column.numpy() for column in window]
            for at in range(0, len(columns[0]), batch_size):
                yield [column[at : at + batch_size] for column in columns]

    # A digest of millions of small batches would take minutes.
    checked = max(batch_size, 4096)
    ours = our_digest(partial(bw.open, path), batch_size=checked)
    agree(path.name, [ours] * 2, [digest(ChunkShuffle(path, checked)), digest(in_workers(checked))])
    epochs = partial(ChunkShuffle, path, batch_size), partial(in_workers, batch_size)
    return best(*(rate(epoch, _rows_in, **timing) for epoch in epochs))
