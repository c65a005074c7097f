"""Shuffled, repeatable, resumable, rank-sharded batches, straight from the files that you have.

import batchwell as bw

for batch in bw.Loader(bw.open("train.h5"), 256, shuffle=True):
    train(batch["x"], batch["y"])
"""

from importlib import import_module
from typing import Any

from . import _video, errors, models, ops
from ._array import Array, array
from ._batch import Batch
from ._compact import CompactIds, compact_ids
from ._condition import Column, Condition, col
from ._dataset import Dataset
from ._graph import Graph
from ._graph_batch import Block, BlockBatch, GraphBatch
from ._graph_loader import LinkNeighborLoader, NeighborLoader
from ._loader import Blocks, Loader
from ._memory import from_arrays
from ._mixture import Mixture, concat, mix
from ._native import __version__
from ._nested import Nested
from ._open import open
from ._optimizers import SGD, Adam, AdamW
from ._packed import PackedStrings
from ._plan import plan
from ._preview import Preview
from ._ragged import Ragged
from ._row import Row
from ._schema import Field, Skipped, Stats
from ._small_graphs import SmallGraphsBatch
from ._sparse import Sparse
from ._strings import Strings
from ._tape import Plan, Tape, load_weights
from ._train import Trainer, fit
from ._types import Audio, Category, Hashed, Image
from ._var import Var
from .errors import DivergedError, Error, FormatError, StaleError, Warning

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Array",
    "Audio",
    "Batch",
    "Block",
    "BlockBatch",
    "Blocks",
    "Category",
    "Column",
    "CompactIds",
    "Condition",
    "Dataset",
    "DivergedError",
    "Error",
    "Field",
    "FormatError",
    "Graph",
    "GraphBatch",
    "Hashed",
    "Image",
    "LinkNeighborLoader",
    "Loader",
    "Mixture",
    "NeighborLoader",
    "Nested",
    "PackedStrings",
    "Plan",
    "Preview",
    "Ragged",
    "Row",
    "Skipped",
    "SmallGraphsBatch",
    "Sparse",
    "StaleError",
    "Stats",
    "Strings",
    "Tape",
    "Trainer",
    "Var",
    "Warning",
    "__version__",
    "array",
    "col",
    "compact_ids",
    "concat",
    "errors",
    "fit",
    "from_arrays",
    "load_weights",
    "mix",
    "models",
    "open",
    "ops",
    "plan",
]

_video.find_ffmpeg()


def __getattr__(name: str) -> Any:
    """`batchwell.ray` and `batchwell.transformers` import large packages, so they wait."""
    if name not in ("ray", "transformers"):
        raise AttributeError(f"module 'batchwell' has no attribute {name!r}")
    return import_module(f".{name}", __name__)
