"""AnnData equals anndata's own reading, on files that it wrote."""

import anndata as ad
import batchwell as bw
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import assert_same, run_python
from hypothesis import given
from hypothesis import strategies as st

GENES = [f"g{nth}" for nth in range(30)]


def write_cells(path, genes=GENES, types="ab", form=sp.csr_matrix, rows=60, dtype="f4", **options):
    rng = np.random.default_rng(list(path.name.encode()))
    counts = (rng.poisson(0.4, (rows, len(genes))) * (np.arange(rows) % 7 > 0)[:, None]).astype(
        dtype
    )
    obs = {
        "type": pd.Categorical.from_codes(np.arange(rows) % (len(types) + 1) - 1, list(types)),
        "depth": pd.array([row if row % 3 else None for row in range(rows)], "Int32"),
    }
    cells = ad.AnnData(
        form(counts),
        pd.DataFrame(obs, index=[f"{path.stem}-{row}" for row in range(rows)]),
        pd.DataFrame({"length": [int(gene[1:]) * 10 for gene in genes]}, index=genes),
        layers={"double": form(counts * 2)},
        obsm={"pca": rng.random((rows, 3))},
    )
    cells.raw = cells
    cells.write_h5ad(path, **options)
    return path


def dense(matrix):
    if isinstance(matrix, bw.Sparse):
        return matrix.to_scipy().toarray()
    return matrix.toarray() if sp.issparse(matrix) else matrix


def labels(ds, batch, name):
    return [ds.schema[name].categories[code] if code >= 0 else None for code in batch[name]]


def assert_like(ds, expected, **options):
    assert ds.schema["X"].genes == list(expected.var_names)
    for batch in bw.Loader(ds, 16, shuffle=True, **options):
        cells = expected[batch.rows]
        assert_same(dense(batch["X"]), dense(cells.X))
        assert_same(dense(batch["layers/double"]), dense(cells.layers["double"]))
        assert_same(batch["obsm/pca"], cells.obsm["pca"])
        assert batch["obs_names"] == list(cells.obs_names)
        assert_same(
            batch["obs/type"], expected.obs["type"].cat.codes.values[batch.rows].astype("i8")
        )
        assert_same(batch.missing("obs/type"), cells.obs["type"].isna())
        assert_same(batch.missing("obs/depth"), cells.obs["depth"].isna())
        assert_same(batch["obs/depth"], cells.obs["depth"].fillna(0).to_numpy("i4"))
    assert ds.schema["obs/type"].categories == list(expected.obs["type"].cat.categories)


def test_permuted_genes_and_other_categories_equal_concat(tmp_path):
    shuffled = list(np.random.default_rng(0).permutation(GENES))
    paths = [
        write_cells(tmp_path / "1.h5ad", GENES, ["T", "B"]),
        write_cells(tmp_path / "2.h5ad", shuffled, ["NK", "T", "A"], compression="gzip"),
    ]
    expected = ad.concat(map(ad.read_h5ad, paths))
    assert_like(bw.open(tmp_path), expected)
    assert_like(bw.open(tmp_path, dense=True), expected, memory_bytes=1 << 20)
    assert_same(dense(bw.open(tmp_path, "raw/X")[:]["raw/X"]), dense(expected.X))
    named = bw.open(tmp_path, "obs/type", types={"obs/type": str})[:]
    assert named["obs/type"] == list(expected.obs["type"].astype(object).fillna(""))
    assert bw.open(tmp_path, ["X", "obs/*"]).columns == ["X", "obs/depth", "obs/type"]


SUBSETS = st.lists(st.sampled_from(GENES[1:9]), unique=True).flatmap(
    lambda genes: st.permutations([GENES[0], *genes])
)


@pytest.mark.filterwarnings("ignore:.*transposed copy")
@given(SUBSETS, SUBSETS, st.sampled_from([sp.csr_matrix, sp.csc_matrix, np.asarray]), st.data())
def test_genes_are_matched_by_name(fresh, first, second, form, data):
    folder = fresh()
    files = [
        ad.read_h5ad(write_cells(folder / f"{nth}.h5ad", genes, form=form, rows=9))
        for nth, genes in enumerate([first, second])
    ]
    genes, join = data.draw(st.sampled_from([("intersection", "inner"), ("union", "outer")]))
    ds = bw.open(folder, "X", genes=genes)
    expected = ad.concat(files, join=join)
    assert ds.schema["X"].genes == list(ds.constants["var_names"]) == list(expected.var_names)
    assert_same(dense(ds[:]["X"]), dense(expected.X))
    assert ds.constants["var/length"].tolist() == [int(g[1:]) * 10 for g in expected.var_names]


def test_genes_that_cannot_be_matched(tmp_path):
    one, two = write_cells(tmp_path / "1.h5ad"), write_cells(tmp_path / "2.h5ad", GENES[1:])
    with pytest.raises(ValueError, match=r'2\.h5ad: its genes differ.*"g0".*genes='):
        bw.open(tmp_path)
    with pytest.raises(KeyError, match="nope"):
        bw.open(tmp_path, genes=["g1", "nope"])
    with pytest.warns(bw.Warning, match=r"2\.h5ad lacks 1 of the 2"):
        ds = bw.open(tmp_path, "X", genes=["g7", "g0"], dense=True)
    assert_same(ds[:60]["X"], dense(ad.read_h5ad(one)[:, ["g7", "g0"]].X))
    assert not ds[60:]["X"][:, 1].any()
    with h5py.File(two, "r+") as file:
        file["var/_index"][0] = "g2"
    with pytest.raises(ValueError, match=r'2\.h5ad: it has the gene "g2" twice'):
        bw.open(tmp_path, "X", genes="intersection")


def test_sparse_and_dense_files_of_other_types_join(tmp_path):
    paths = [
        write_cells(tmp_path / "1.h5ad", dtype="i2"),
        write_cells(tmp_path / "2.h5ad", form=np.asarray),
    ]
    with pytest.raises(ValueError, match="dense=True"):
        bw.open(paths, "X")
    expected = np.concatenate([dense(ad.read_h5ad(path).X) for path in paths])
    assert_same(bw.open(paths, "X", dense=True)[:]["X"], expected)


def test_only_the_named_columns_are_read(tmp_path):
    path = write_cells(tmp_path / "a.h5ad", rows=2000, compression="gzip")
    expected, chunks = ad.read_h5ad(path), []

    def note_unwanted(name, member):
        wanted = name.startswith(("layers/double", "obs/type", "var/_index"))
        if isinstance(member, h5py.Dataset) and member.chunks and not wanted:
            member.id.chunk_iter(chunks.append)

    with h5py.File(path) as file:
        file.visititems(note_unwanted)
    with path.open("r+b") as file:
        for chunk in chunks:
            file.seek(chunk.byte_offset)
            file.write(bytes(chunk.size))
    ds = bw.open(path, {"x": "layers/double", "y": "obs/type"})
    (batch,) = bw.Loader(ds, 2000)
    assert_same(dense(batch["x"]), dense(expected.layers["double"]))
    assert labels(ds, batch, "y")[:3] == [None, "a", "b"]
    with pytest.raises(bw.FormatError, match="damaged"):
        bw.open(path, "X")[:]


def test_a_column_major_matrix_is_transposed_within_the_budget(tmp_path):
    rows, genes, each = 20_000, 2000, 5000
    indices = (np.arange(each) * 4 + np.arange(genes)[:, None] % 4).ravel()
    parts = (np.arange(genes * each, dtype="f4"), indices, np.arange(genes + 1) * each)
    ad.AnnData(matrix := sp.csc_matrix(parts, (rows, genes))).write_h5ad(tmp_path / "a.h5ad")
    code = """
        before = peak_memory()
        bw.open(sys.argv[1], "X", memory_bytes=32 << 20)
        print(peak_memory() - before)
    """
    assert int(run_python(code, tmp_path / "a.h5ad")) < 48 << 20 < 8 * matrix.nnz
    with pytest.warns(bw.Warning, match="transposed copy"):
        ds = bw.open(tmp_path / "a.h5ad", "X")
    assert (ds[::7]["X"].to_scipy() != matrix.tocsr()[::7]).nnz == 0


@pytest.mark.parametrize(
    ("part", "at", "value", "message"),
    [
        ("indptr", 9, 1, "row 8: its pointers"),
        ("indptr", 9, -4, "row 8: its pointers"),
        ("indptr", 60, 1 << 33, "row 59: its pointers"),
        ("indices", 0, 30, "row 1: it has the index 30"),
        ("indices", 0, -1, "row 1: it has the index -1"),
        ("indices", 0, 1 << 32, "row 1: it has the index beyond"),
    ],
)
def test_wide_pointers_work_and_bad_ones_are_refused(tmp_path, part, at, value, message):
    expected = ad.read_h5ad(path := write_cells(tmp_path / "a.h5ad"))
    with h5py.File(path, "r+") as file:
        wide = file["X"][part][:].astype("i8")
        del file["X"][part]
        file["X"][part] = wide
    assert_same(dense(bw.open(path, "X")[:]["X"]), dense(expected.X))
    with h5py.File(path, "r+") as file:
        file["X"][part][at] = value
    with pytest.raises(bw.FormatError, match=rf'a\.h5ad: "X", {message}'):
        bw.open(path, "X", dense=True)[:]


def test_pointers_beyond_32_bits(tmp_path):
    with h5py.File(write_cells(tmp_path / "a.h5ad", rows=3), "r+") as file:
        far = (1 << 32) + 5
        for name, dtype, last in [("data", "f4", [1.5, 2.5]), ("indices", "i4", [3, 29])]:
            del file["X"][name]
            file["X"].create_dataset(name, (far + 2,), dtype, chunks=(1024,))[far:] = last
        del file["X/indptr"]
        file["X/indptr"] = [0, 0, far, far + 2]
    row = bw.open(tmp_path / "a.h5ad", "X").take([2])["X"]
    assert (row.indices.tolist(), row.data.tolist()) == ([3, 29], [1.5, 2.5])


def test_a_file_of_cells_as_one_row(tmp_path):
    paths = [
        write_cells(tmp_path / "1.h5ad", types="cb"),
        write_cells(tmp_path / "2.h5ad", GENES[::-1], rows=9),
    ]
    ds = bw.open(paths, ["X", "obs/type"], rows="file", genes=["g4", "g2"], dense=True)
    for row, cells in zip(ds, map(ad.read_h5ad, paths), strict=True):
        assert_same(row["X"], dense(cells[:, ["g4", "g2"]].X))
        assert labels(ds, row, "obs/type") == list(
            cells.obs["type"].astype(object).replace(np.nan, None)
        )


def test_casts_give_values_and_keep_nulls(tmp_path):
    path = write_cells(tmp_path / "a.h5ad", types=[10, 500], rows=3)
    batch = bw.open(path, "obs/*", types={"obs/type": "float32", "obs/depth": "float32"})[:]
    assert_same(batch["obs/type"], np.float32([np.nan, 10, 500]))
    assert_same(batch["obs/depth"], np.float32([np.nan, 1, 2]))


def test_a_list_with_every_category_keeps_its_order(tmp_path):
    write_cells(tmp_path / "1.h5ad", types=["low", "high"])
    write_cells(tmp_path / "2.h5ad", types=["low", "mid", "high"])
    ds = bw.open(tmp_path, "obs/type")
    assert ds.schema["obs/type"].categories == ["low", "mid", "high"]
    assert ds.take([1, 2, 61, 62, 63])["obs/type"].tolist() == [0, 2, 0, 1, 2]


def test_genes_by_another_column_and_a_mixed_union(tmp_path):
    for nth, (form, ids) in enumerate([(np.asarray, ["a", "b"]), (sp.csr_matrix, ["c", "b"])]):
        var = pd.DataFrame({"id": ids}, index=["x", "y"])
        ad.AnnData(form([[1.0, 2.0]]), var=var).write_h5ad(tmp_path / f"{nth}.h5ad")
    ds = bw.open(tmp_path, "X", genes="union", genes_by="id", dense=True)
    assert (ds.schema["X"].genes, ds[:]["X"].tolist()) == (["a", "b", "c"], [[1, 2, 0], [0, 2, 1]])


def test_a_chunk_that_two_runs_share_is_decoded_once(tmp_path):
    x = sp.random(40_000, 200, 0.25, "csr", "f4", rng=0)
    ad.AnnData(x).write_h5ad(tmp_path / "a.h5ad", compression="lzf")
    ds = bw.open(tmp_path / "a.h5ad", "X")
    loader = bw.Loader(ds, 1000, bw.Blocks(1000, 2000), memory_bytes=12 << 20)
    for batch in loader:
        assert (batch["X"].to_scipy() != x[batch.rows]).nnz == 0
    assert loader.stats()["bytes_decoded"] < 1.05 * 8 * x.nnz
