"""What `save_release.py` and `test_released.py` must do in the same way."""

import json
import pickle
from itertools import islice
from pathlib import Path

import batchwell as bw
from helpers import as_lists

RELEASED = Path(__file__).with_name("released")
LOADERS = {
    "picked": {"batch_size": 2, "shuffle": True, "seed": 1},
    "blocks": {"batch_size": 1, "shuffle": bw.Blocks(2, 6), "rank": 1, "world_size": 2},
}


class MovablePickler(pickle.Pickler):
    """A dataset's pickle has absolute paths. This leaves the working folder out of them."""

    def persistent_id(self, value):
        if isinstance(value, str) and value.startswith(folder := f"{Path.cwd()}/"):
            return value.removeprefix(folder).encode()
        return None


class MovableUnpickler(pickle.Unpickler):
    def persistent_load(self, path):
        return str(Path.cwd() / path.decode())


def shortened(ds):
    """Samples record every value, so they keep only the start of a long dataset."""
    return ds if len(ds) < 1000 else ds.subset(slice(14))


def rows_as_text(batch):
    dense = {name: of.to_dense() for name, of in batch.items() if isinstance(of, bw.Sparse)}
    batch.update(dense)
    columns = as_lists(batch).values()
    return [json.dumps(row, default=str) for row in zip(*columns, strict=True)]


def schema_as_text(ds):
    return {name: f"{field.dtype} {field.shape}" for name, field in ds.schema.items()}


def state_after_a_step(loader):
    assert len(list(islice(loader, 1))) == 1 < len(loader)
    return loader.state_dict()
