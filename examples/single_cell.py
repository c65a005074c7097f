"""Two AnnData files with other genes and cell types, as one dataset with balanced classes."""

import tempfile
from collections import Counter
from pathlib import Path

import anndata as ad
import batchwell as bw
import numpy as np
import pandas as pd
import scipy.sparse as sp


def write(path: Path, genes: range, types: dict[str, int]) -> None:
    labels = pd.Categorical(np.repeat(list(types), list(types.values())))
    counts = np.random.default_rng(0).poisson(0.1, (len(labels), len(genes))).astype("f4")
    obs = pd.DataFrame({"cell_type": labels}, index=[f"cell{n}" for n in range(len(labels))])
    var = pd.DataFrame(index=[f"gene{n}" for n in genes])
    ad.AnnData(sp.csr_matrix(counts), obs, var).write_h5ad(path, compression="gzip")


with tempfile.TemporaryDirectory() as folder:
    write(Path(folder, "blood.h5ad"), range(0, 500), {"T": 3000, "B": 900})
    write(Path(folder, "marrow.h5ad"), range(600, 100, -1), {"stem": 100, "B": 2000})

    columns = {"x": "X", "label": "obs/cell_type"}
    cells = bw.open(folder, columns, genes="intersection", dense=True, cache_dir=folder)
    train, test = cells.split([0.9, 0.1])
    names = cells.schema["label"].categories or []
    print(f"{len(train)} cells to train on, with {cells.schema['x'].shape[0]} genes in common")

    served: Counter[str] = Counter()
    for batch in bw.Loader(train, 256, shuffle=True, weights="label"):
        served.update(names[code] for code in batch["label"])
    print("an epoch with balanced classes:", dict(served))
