"""Shuffled, repeatable, resumable, rank-sharded batches, straight from the files that you have.

import batchwell as bw

for batch in bw.Loader(bw.open("train.h5"), 256, shuffle=True):
    train(batch["x"], batch["y"])
"""

from . import errors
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
from ._native import __version__
from ._nested import Nested
from ._open import open
from ._packed import PackedStrings
from ._ragged import Ragged
from ._schema import Field, Skipped
from ._sparse import Sparse
from ._strings import Strings
from .errors import Error, FormatError, StaleError, Warning

__all__ = [
    "Array",
    "Batch",
    "Block",
    "BlockBatch",
    "Blocks",
    "Column",
    "CompactIds",
    "Condition",
    "Dataset",
    "Error",
    "Field",
    "FormatError",
    "Graph",
    "GraphBatch",
    "LinkNeighborLoader",
    "Loader",
    "NeighborLoader",
    "Nested",
    "PackedStrings",
    "Ragged",
    "Skipped",
    "Sparse",
    "StaleError",
    "Strings",
    "Warning",
    "__version__",
    "array",
    "col",
    "compact_ids",
    "errors",
    "from_arrays",
    "open",
]
