"""How much of a Parquet or Arrow file is read and decoded for what is served."""

import re
import warnings
from datetime import datetime
from decimal import Decimal

import batchwell as bw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import as_lists, run_python


@pytest.fixture(scope="module")
def floats(tmp_path_factory):
    """128 MB as pyarrow writes it by default, so each row group starts with a dictionary."""
    values = np.random.default_rng(0).random(2_000_000)
    path = tmp_path_factory.mktemp("floats") / "a.parquet"
    pq.write_table(pa.table({f"f{n}": values + n for n in range(8)}), path)
    return bw.open(path), values


@pytest.mark.parametrize(("mebibytes", "most"), [(64, 2.5), (32, 12), (256, 1.3)])
def test_default_parquet_is_read_as_often_as_the_warning_says(floats, mebibytes, most):
    ds, values = floats
    with warnings.catch_warnings(record=True, action="always") as said:
        loader = bw.Loader(ds, 4096, True, memory_bytes=mebibytes << 20, threads=2)
        assert all((batch["f7"] == values[batch.rows] + 7).all() for batch in loader)
    stats = loader.stats()
    factor = stats["bytes_read"] / stats["bytes_served"]
    assert factor <= most
    told = re.findall(r"about ([\d.]+) times", " ".join(str(own.message) for own in said))
    assert float(told[0]) == pytest.approx(factor, rel=0.3) if told else factor < 2.2


def arrays(rows):
    rng = np.random.default_rng(0)
    numbers, gaps = rng.integers(0, 1000, rows), rng.random(rows) < 0.1
    texts = pa.array([f"{n}é" * (n % 7) for n in numbers], mask=gaps)
    offsets = pa.array(np.cumsum([0, *numbers % 4]), pa.int32())
    items = pa.array(np.arange(offsets[-1].as_py()))
    return {
        "int": pa.array(numbers, mask=gaps),
        "bool": pa.array(numbers % 3 == 0, mask=gaps),
        "text": texts,
        "large text": texts.cast(pa.large_string()),
        "text view": texts.cast(pa.string_view()),
        "bytes": pa.array([b"%03d" % n for n in numbers], pa.binary(3)),
        "category": texts.dictionary_encode(),
        "time": pa.array([datetime(2000 + n % 9, 1, 1) for n in numbers], mask=gaps),
        "decimal": pa.array([Decimal(int(n)) / 4 for n in numbers], pa.decimal128(9, 2)),
        "list": pa.ListArray.from_arrays(offsets, items, mask=pa.array(gaps)),
        "texts": pa.LargeListArray.from_arrays(offsets, items.cast(pa.string())),
        "fixed": pa.FixedSizeListArray.from_arrays(pa.array(np.arange(3 * rows)), 3),
        "struct": pa.StructArray.from_arrays([numbers, texts], ["n", "t"], mask=pa.array(gaps)),
        "structs": pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays([items], ["n"])),
        "map": pa.MapArray.from_arrays(offsets, items, items),
        "null": pa.nulls(rows),
    }


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_large_record_batch_has_the_values_of_small_ones(tmp_path, writer):
    table = pa.table(arrays(300_003)).slice(3)
    for name, rows in [("large", None), ("small", 5000)]:
        with writer(tmp_path / f"{name}.arrow", table.schema) as file:
            file.write_table(table, rows)
    large, small = bw.open(tmp_path / "large.arrow"), bw.open(tmp_path / "small.arrow")
    rows = [*range(0, 300_000, 97), 299_999]
    ours = as_lists(large.take(rows))
    assert repr(ours) == repr(as_lists(small.take(rows)))
    for name in ("int", "bool", "text", "large text", "bytes", "category", "list", "texts"):
        assert ours[name] == table[name].take(rows).to_pylist(), name


def test_one_record_batch_of_128_mb_keeps_a_small_budget(tmp_path):
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(np.arange(16_000_000), 16)})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as file:
        file.write_table(table)
    code = """
        import warnings
        warnings.simplefilter("ignore")
        loader = bw.Loader(bw.open(sys.argv[1]), 4096, True, memory_bytes=32 << 20, threads=2)
        before = memory()
        assert all((batch["x"][:, 1] == 16 * batch.rows + 1).all() for batch in loader)
        print(peak_memory() - before, loader.stats()["bytes_read"])
    """
    grown, read = map(int, run_python(code, tmp_path / "a.arrow").split())
    assert grown < 48 << 20 and read < 4 * table.nbytes
