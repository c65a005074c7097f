"""A pretrained model's genes, masks of genes, files without labels, and MuData."""

import pickle

import anndata as ad
import batchwell as bw
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import every_way

X = np.arange(1, 25, dtype="f4").reshape(6, 4)


def cells(genes="abcd", matrix=sp.csr_matrix, **obs):
    var = pd.DataFrame({"hv": [gene in "bd" for gene in genes], "n": range(4)}, list(genes))
    return ad.AnnData(matrix(X), pd.DataFrame(obs, [f"c{n}" for n in range(6)]), var)


@pytest.mark.filterwarnings("error::batchwell.Warning")
@pytest.mark.parametrize("matrix", [sp.csr_matrix, np.asarray])
def test_genes_that_no_file_has_are_zero_if_asked(matrix, tmp_path):
    cells(matrix=matrix).write_h5ad(path := tmp_path / "a.h5ad")
    with pytest.raises(bw.errors.UnknownKeyError, match='missing_genes="zero"'):
        bw.open(path, ["X"], genes=["d", "z", "a"])
    ds = bw.open(path, ["X"], genes=["d", "z", "a"], missing_genes="zero", dense=True)
    assert every_way(pickle.loads(pickle.dumps(ds)))["X"] == (X[:, [3, 0, 0]] * [1, 0, 1]).tolist()
    assert ds.schema["X"].genes == list(ds.constants["var_names"]) == ["d", "z", "a"]
    assert ds.constants["var/n"].tolist() == [3, None, 0]
    with pytest.raises(bw.errors.UnknownKeyError, match="genes_by"):
        bw.open(path, ["X"], genes=["y", "z"], missing_genes="zero")
    cells("pqrs").write_h5ad(tmp_path / "b.h5ad")
    with pytest.raises(bw.errors.UnknownKeyError, match=r"b\.h5ad.*none of its genes"):
        bw.open(tmp_path, ["X"], genes=["a"], missing_genes="zero")


def test_a_mask_picks_genes_and_a_file_may_lack_the_label(tmp_path):
    cells(kind=pd.Categorical(list("ttbbtb"))).write_h5ad(tmp_path / "a.h5ad")
    cells("dcba").write_h5ad(tmp_path / "b.h5ad")
    options = {"genes": "var/hv", "dense": True, "missing_columns": "null"}
    ds = pickle.loads(pickle.dumps(bw.open(tmp_path, ["X", "obs/kind"], **options)))
    assert every_way(ds) == {
        "X": [*X[:, [1, 3]].tolist(), *X[:, [2, 0]].tolist()],
        "obs/kind": [1, 1, 0, 0, 1, 0, *[None] * 6],
    }
    for mask, message in {"var/n": "booleans", "var/other": "var/hv"}.items():
        with pytest.raises(bw.Error, match=message):
            bw.open(tmp_path, ["X"], genes=mask)
    cells("abce").write_h5ad(tmp_path / "c.h5ad")
    with pytest.raises(bw.errors.ArgumentError, match=r"c\.h5ad.*marks other genes"):
        bw.open(tmp_path, ["X"], genes="var/hv")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.h5mu", "a.zarr"])
def test_mudata_pairs_the_cells_of_its_modalities(name, tmp_path):
    protein = cells("wxyz", np.asarray)[[4, 1, 2]].copy()
    both = mudata.MuData({"rna": cells(), "prot": protein})
    (both.write_zarr if name == "a.zarr" else both.write)(tmp_path / name)
    columns = {"rna": "mod/rna/X", "prot": "mod/prot/X", "cell": "obs_names"}
    ds = bw.open(tmp_path / name, columns, genes="mod/rna/var/hv", dense=True)
    found = every_way(ds)
    rows = [int(cell[1]) for cell in found["cell"]]
    assert found["rna"] == X[rows][:, [1, 3]].tolist()
    assert found["prot"] == [X[row].tolist() if row in (1, 2, 4) else None for row in rows]
    assert (ds.schema["rna"].genes, ds.schema["prot"].genes) == (["b", "d"], list("wxyz"))
    with pytest.raises(bw.errors.ArgumentError, match="all modalities"):
        bw.open(tmp_path / name, columns, genes=["a", "w"], missing_genes="zero")
