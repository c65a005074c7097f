"""Rows whose sizes have a heavy tail keep the memory budget, however they are brought together."""

import json
import sys

import batchwell as bw
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import run_python, write_h5

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it measures through /proc")
MIB = 1 << 20
ROWS, LONGEST = 30_000, 100_000


def sizes(is_sorted):
    """About 100 MB in all, of which 3% of the rows hold two thirds."""
    drawn = (np.random.default_rng(0).pareto(0.8, ROWS) * 250).clip(1, LONGEST).astype(int)
    return np.sort(drawn) if is_sorted else drawn


def write(path, lengths):
    texts = [chr(97 + row % 26) * length for row, length in enumerate(lengths)]
    columns = {"id": np.arange(len(texts)), "size": lengths, "text": texts}
    if path.suffix == ".h5":
        write_h5(path, **columns | {"text": np.array(texts, h5py.string_dtype())})
    elif path.suffix == ".parquet":
        options = {"use_dictionary": False, "write_batch_size": 4, "data_page_size": 256 << 10}
        pq.write_table(pa.table(columns), path, **options)
    else:
        path.write_text("\n".join(map(json.dumps, pa.table(columns).to_pylist())))
    return path


@pytest.fixture(scope="module", params=[".jsonl", ".parquet", ".h5"])
def files(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uneven")
    return [write(folder / f"{flag}{request.param}", sizes(flag)) for flag in (False, True)]


#: Each takes a dataset and a generator, and brings long rows together in some way.
STACK = """
import warnings
def long_rows(ds, rng):
    return ds.filter(bw.col("size") > int(rng.choice([2000, 20_000])))
def by_size(ds, rng):
    return ds.subset(np.argsort(ds.select("size")[:]["size"], kind="stable")[::-1])
def longest_again(ds, rng):
    return ds.subset(np.repeat(np.argsort(ds.select("size")[:]["size"])[-100:], 8))
def part(ds, rng):
    return ds.split([0.9, 0.1], seed=int(rng.integers(9)))[0]
def joined(ds, rng):
    ids = np.unique(ds.select(["id", "size"]).filter(bw.col("size") > 20_000)[:]["id"])
    right = bw.open(sys.argv[1])
    return bw.from_arrays({"id": np.tile(ids, 2)}).join(right, on="id")

rng, ds = np.random.default_rng(int(sys.argv[2])), bw.open(sys.argv[1])
views = rng.choice([long_rows, by_size, longest_again, part, joined], rng.integers(3))
for view in views:
    ds = view(ds, rng)
options = {"shuffle": [False, True, "exact", bw.Blocks(64, 2048)][rng.integers(4)]}
if rng.random() < 0.3:
    ds, options["weights"] = ds.subset(slice(-2000, None)), bw.col("size")
warnings.simplefilter("ignore")
loader = bw.Loader(ds, 8, memory_bytes=16 << 20, threads=2, **options)

def private():
    return status("RssAnon") << 10

before, most, rows = private(), 0, 0
for batch in loader:
    most, rows = max(most, private()), rows + len(batch.rows)
    assert batch["text"][0] == chr(97 + batch["id"][0] % 26) * batch["size"][0]
assert rows == len(ds)
print(most - before, [view.__name__ for view in views], options)
"""


@pytest.mark.parametrize("seed", range(8))
def test_private_memory_stays_within_the_promise(files, seed):
    grown, case = run_python(STACK, files[seed % 2], seed).split(maxsplit=1)
    # The manual allows half the budget again for text, and two batches beside the one in use.
    assert int(grown) < 1.5 * 16 * MIB + 3 * 8 * LONGEST, case


@pytest.mark.parametrize("shuffle", [False, "exact", bw.Blocks(16, 512)])
def test_a_window_that_does_not_fit_gives_the_same_batches_and_a_warning(tmp_path, shuffle):
    lengths = np.where(np.arange(40_000) % 100 == 0, 30_000, 10)
    ds = bw.open(write(tmp_path / "a.parquet", lengths)).filter(bw.col("size") > 10)

    def batches(memory_bytes):
        loader = bw.Loader(ds, 7, shuffle, memory_bytes=memory_bytes)
        return [(batch.rows.tolist(), batch["text"].to_list()) for batch in loader]

    with pytest.warns(bw.Warning) as said:
        in_parts = batches(4 * MIB)
    assert sum("read in parts" in str(warning.message) for warning in said) == 1
    assert in_parts == batches(1 << 30)
