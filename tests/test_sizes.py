"""No size that a user passes aborts the process, and wide tables take no more than their share."""

from textwrap import dedent

import pytest
from helpers import run_python

CAPPED = """
import resource, warnings
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
"""


@pytest.fixture(autouse=True)
def _few_mappings(monkeypatch):
    """Else each thread reserves a share of the cap, and the outcome depends on the CPUs."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")


CALLS = [
    "first(bw.Loader(small, n))",
    "first(bw.Loader(small, n, pad_last=True))",
    "first(bw.Loader(huge, n))",
    "first(bw.Loader(huge, n, 'exact'))",
    "first(bw.Loader(huge, 4, bw.Blocks(1, n)))",
    "first(bw.Loader(huge, 4, bw.Blocks(n, n)))",
    "first(bw.Loader(huge, 4, True, memory_bytes=n))",
    "first(bw.Loader(huge, 4, True, rank=0, world_size=n))",
    "first(bw.Loader(small, n, True, virtual_ranks=n))",
    "first(bw.Loader(small, max_tokens=n, length='id'))",
    "first(bw.Loader(huge.subset(slice(n + 10**9)), weights='id'))",
    "first(bw.Loader(huge.subset(slice(n + 10**9)), max_tokens=9, length='id'))",
    "huge.subset(slice(10)).join(small, on='id')[:]",
    "first(bw.Loader(small.windows(n, pad=True)))",
    "small.windows({'w': ('id', range(n))})[:]",
    "first(bw.Loader(small.select('x').patches((2,), n)))",
    "first(bw.NeighborLoader(graph, [n], [0] * 16, replace=True))",
    "first(bw.LinkNeighborLoader(graph, [1], negatives=n))",
    "huge[:n + 10**9]",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_huge_size_works_or_is_an_error(tmp_path, call):
    code = f"""
import h5py
with h5py.File(sys.argv[1], "w") as file:
    file.create_dataset("id", (10**11,), "i8", chunks=(1 << 20,))
huge = bw.open(sys.argv[1])
small = bw.from_arrays({{"id": np.arange(50), "x": np.ones((50, 8))}})
graph = bw.Graph(np.array([[0, 1, 2], [1, 0, 3]]))
first = lambda loader: next(iter(loader))
for n in (2**27, 2**32, 2**40, 2**63, 2**64, 10**30):
    try:
        {call}
    except bw.Error:
        pass
print("alive")
"""
    assert run_python(CAPPED + code, tmp_path / "a.h5") == "alive\n"


WIDE = """
import pyarrow as pa, pyarrow.parquet as pq
names, path = [f"c{n}" for n in range(20_000)], sys.argv[1]
table = pa.Table.from_arrays([pa.array([n, n + 1]) for n in range(len(names))], names)
if path.endswith("parquet"):
    pq.write_table(table, path)
elif path.endswith("arrow"):
    with pa.ipc.new_file(path, table.schema) as file:
        file.write_table(table)
else:
    import pyarrow.csv
    pyarrow.csv.write_csv(table, path)
before = peak_memory()
ds = bw.open(path, names[::-1], types=dict.fromkeys(names, "int32")).select(names)
(batch,) = bw.Loader(ds.subset([1]))
assert [batch[name][0] for name in names] == list(range(1, len(names) + 1))
print(peak_memory() - before)
"""


@pytest.mark.parametrize("ending", ["csv", "parquet", "arrow"])
def test_a_wide_table_takes_a_few_kib_for_each_column(tmp_path, ending):
    assert int(run_python(WIDE, tmp_path / f"a.{ending}")) < 20_000 * (20 << 10)


def test_json_in_which_each_record_has_its_own_key_keeps_the_budget(tmp_path):
    (path := tmp_path / "a.jsonl").write_text("".join(f'{{"k{n}": {n}}}\n' for n in range(5000)))
    code = """
        import warnings
        warnings.simplefilter("ignore")
        loader, before = bw.Loader(bw.open(sys.argv[1]), 16, memory_bytes=16 << 20), memory()
        for _, batch in zip(range(3), loader):
            assert all(batch[f"k{row}"][nth] == row for nth, row in enumerate(batch.rows))
        print(peak_memory() - before)
    """
    assert int(run_python(code, path)) < 48 << 20


def test_a_split_into_very_many_parts_has_each_row_once():
    code = """
        parts = bw.from_arrays({"n": np.arange(200_000)}).split([1 / 50_000] * 50_000)
        assert {len(part) for part in parts} == {4}
        assert len({n for part in parts[::50] for n in part[:]["n"]}) == 4000
    """
    run_python(CAPPED + dedent(code))
