"""Parquet, Arrow files and data in memory equal pyarrow's reading."""

import datetime
import decimal
import pickle

import batchwell as bw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import torch
from helpers import as_lists, assert_same, every_way
from hypothesis import given
from hypothesis import strategies as st

CHAT = pa.list_(pa.struct({"role": pa.string(), "turn": pa.int32()}))


def table_of(rows, seed=0):
    rng = np.random.default_rng(seed)

    def column(make, type=None):
        return pa.array([None if rng.random() < 0.15 else make(n) for n in range(rows)], type)

    return pa.table(
        {
            "n": np.arange(rows),
            "small": column(lambda n: n % 100, pa.uint8()),
            "half": column(lambda n: np.float16(n % 9), pa.float16()),
            "flag": column(lambda n: n % 3 == 0, pa.bool_()),
            "text": column(lambda n: "é" * (n % 17), pa.large_string()),
            "label": column(lambda n: f"c{n % 3}", pa.string()).dictionary_encode(),
            "blob": column(lambda n: bytes([n % 256, 0, 255]), pa.binary(3)),
            "day": column(lambda n: datetime.date(2000, 1, 1 + n % 28), pa.date32()),
            "time": column(lambda n: n * 1000, pa.timestamp("ms")),
            "price": column(lambda n: decimal.Decimal(n) / 100, pa.decimal128(9, 2)),
            "tokens": column(lambda n: list(range(n % 23)), pa.list_(pa.int32())),
            "words": column(lambda n: [["a"] * (n % 3)] * (n % 2), pa.list_(pa.list_(pa.string()))),
            "vector": pa.array([[n, -n] for n in range(rows)], pa.list_(pa.float32(), 2)),
            "chat": column(lambda n: [{"role": "x" * (n % 50), "turn": None}] * (n % 4), CHAT),
            "map": column(lambda n: [(n, "v")], pa.map_(pa.int64(), pa.string())),
            "meta": column(
                lambda n: {"a": n or None, "b": "s"}, pa.struct({"a": pa.int64(), "b": pa.string()})
            ),
        }
    )


def plain(value):
    match value:
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case decimal.Decimal() | np.floating() | float():
            return "NaN" if value != value else float(value)
        case datetime.datetime():
            return pd.Timestamp(value).tz_localize(None)
    return value


def expected_of(table):
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return {name.replace(".", "/"): plain(rows) for name, rows in table.to_pydict().items()}


WRITING = st.fixed_dictionaries(
    {
        "row_group_size": st.sampled_from([7, 100, 1000]),
        "data_page_size": st.sampled_from([1, 200, 1 << 20]),
        "write_batch_size": st.sampled_from([1, 5, 1024]),
        "data_page_version": st.sampled_from(["1.0", "2.0"]),
        "compression": st.sampled_from(["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
        "use_dictionary": st.booleans(),
        "dictionary_pagesize_limit": st.sampled_from([50, 1 << 20]),
        "write_page_index": st.booleans(),
    }
)


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@given(st.integers(0, 60), WRITING, st.data())
def test_any_way_of_writing(fresh, rows, options, data):
    pq.write_table(table := table_of(rows, rows), path := fresh() / "a.parquet", **options)
    ds, expected = bw.open(path), expected_of(table)
    assert plain(as_lists(ds[:])) == expected
    picked = data.draw(st.lists(st.integers(0, rows - 1), max_size=4)) if rows else []
    for batch in bw.Loader(ds.subset(picked), memory_bytes=1 << 10):
        assert plain(as_lists(batch)) == {
            name: [of[row] for row in picked] for name, of in expected.items()
        }


@pytest.mark.parametrize(("version", "rows"), [("1.0", 9000), ("2.0", 3000)])
def test_many_pages_in_any_order(tmp_path, version, rows):
    table = table_of(rows)
    options = {"data_page_size": 2000, "write_batch_size": 100, "data_page_version": version}
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=rows - 500, **options)
    columns = ["n", "text", "label", "tokens", "chat", "meta/a"]
    expected = expected_of(table)
    assert plain(every_way(bw.open(tmp_path, columns))) == {
        name: expected[name] for name in columns
    }


def test_only_the_pages_of_a_row_are_read(tmp_path):
    values = np.random.default_rng(0).random(1_000_000)
    lists = pa.ListArray.from_arrays(np.arange(1_000_001, dtype="i4"), values)
    pq.write_table(
        pa.table({"x": values, "list": lists, "other": values}),
        tmp_path / "a.parquet",
        use_dictionary=False,
    )
    assert pq.ParquetFile(tmp_path / "a.parquet").num_row_groups == 1
    (batch,) = loader = bw.Loader(bw.open(tmp_path, ["x", "list"]).subset([777_777]))
    assert batch["x"][0] == batch["list"][0][0] == values[777_777]
    assert loader.stats()["bytes_read"] < 2.5 * (1 << 20) < values.nbytes


def test_a_damaged_page_is_named(tmp_path):
    table = pa.table({"x": np.arange(100_000), "y": np.arange(100_000)})
    pq.write_table(
        table,
        path := tmp_path / "a.parquet",
        compression="none",
        use_dictionary=False,
        write_page_checksum=True,
    )
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(b"oops")
    assert bw.open(path, "y")[5] == {"y": 5}
    with pytest.raises(bw.FormatError, match=r'a\.parquet: "x", rows 0 to .*checksum'):
        bw.open(path)[5]
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(bw.FormatError, match="cut short"):
        bw.open(path)


def test_a_null_in_a_list_is_never_a_zero(tmp_path):
    pq.write_table(pa.table({"i": [[1, None]], "f": [[1.0, None]]}), path := tmp_path / "a.parquet")
    with pytest.raises(bw.FormatError, match=r'"i".*null item.*"json"'):
        bw.open(path)[:]
    assert plain(as_lists(bw.open(path, types={"i": "json"})[:])) == {
        "i": [[1, None]],
        "f": [[1, "NaN"]],
    }


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_files_and_streams(tmp_path, writer, compression):
    table = table_of(90).add_column(
        0, "view", pa.array(["a long enough string", None] * 45, pa.string_view())
    )
    with writer(
        tmp_path / "a", table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as file:
        file.write_table(table, max_chunksize=25)
    assert plain(every_way(bw.open(tmp_path / "a"))) == expected_of(table)


def test_arrow_data_in_memory():
    table = pa.concat_tables([table_of(30).slice(3), table_of(9)])
    for given_as in (table, {name: table[name] for name in table.column_names}):
        ds = pickle.loads(pickle.dumps(bw.from_arrays(given_as)))
        assert plain(every_way(ds)) == expected_of(table)
    assert len(bw.from_arrays(table.slice(0, 0))) == 0


def test_numpy_and_other_data_in_memory():
    x, matrix = np.arange(24, dtype=">i2").reshape(3, 2, 4)[..., ::2], sp.random(3, 5, 0.5, "csc")
    lists = {"text": ["a", None, ""], "tokens": [[1, 2], [], None], "chat": [[{"a": 1}], [], None]}
    frame = pd.DataFrame(
        {"type": pd.Categorical(["u", None, "t"]), "depth": pd.array([1, None, 3])}
    )
    ds = bw.from_arrays({"x": x, "sparse": matrix, "tensor": torch.ones(3), **lists, **frame})
    expected, x[:] = x.copy(), 0
    for each in (ds, pickle.loads(pickle.dumps(ds))):
        batch = each[:]
        assert_same(batch["x"], expected)
        assert_same(batch.pop("sparse").to_dense(), matrix.toarray())
        assert (
            as_lists(batch).items()
            >= {**lists, "type": [1, None, 0], "depth": [1, None, 3]}.items()
        )
        assert each.schema["type"].categories == ["t", "u"]
    with pytest.raises(ValueError, match=r'"a" has 2, "b" has 1'):
        bw.from_arrays({"a": [1, 2], "b": [1]})
    with pytest.raises(TypeError, match="'a'"):
        bw.from_arrays({"a": 5})


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
def test_the_corpus(corpus):
    read, refused = 0, []
    for path in sorted(corpus.glob("parquet/*/*.parquet")):
        try:
            table = pq.read_table(path, coerce_int96_timestamp_unit="us")
        except pa.ArrowException:
            continue
        while any(pa.types.is_struct(field.type) for field in table.schema):
            names = [
                [f"{f.name}/{g.name}" for g in f.type] if pa.types.is_struct(f.type) else [f.name]
                for f in table.schema
            ]
            table = table.flatten().rename_columns([name for own in names for name in own])
        for name, theirs in zip(table.column_names, table.columns, strict=True):
            try:
                try:
                    ds = bw.open(path, name)
                    ours = ds[:]
                except bw.FormatError as refusal:
                    if "null item" not in str(refusal):
                        raise
                    ours = (ds := bw.open(path, name, types={name: "json"}))[:]
            except bw.FormatError as refusal:
                assert name in str(refusal) or "footer" in str(refusal)
                assert "not supported" in str(refusal)
                refused.append((path.name, name, str(refusal)))
                continue
            if pa.types.is_timestamp(theirs.type):
                times = theirs.to_numpy().copy()
                if path.name == "int96_from_spark.parquet":
                    times[-1] = "290000-12-30T23:00"  # pyarrow wraps this one around
                assert_same(ours[name], times)
                continue
            rows = as_lists(ours)[name] if len(ds) > 5000 else every_way(ds)[name]
            # In a list of floats, a null is NaN.
            assert str(plain(rows)).replace("'NaN'", "None") == str(
                plain(theirs.to_pylist())
            ).replace("'NaN'", "None"), (path.name, name)
            read += 1
    print(f"{read} columns equal pyarrow's; refused: {refused}")
    assert read > 400 and len(refused) < 4


@pytest.mark.parametrize(
    ("untyped", "typed", "types"),
    [
        ([None], [2**60 + 1], None),
        ([None], [2**60 + 1], {"a": "uint64"}),
        ([None], ["x"], None),
        ([None], ["x"], {"a": "str"}),
        ([None], [["x"]], None),
        ([[], None], [[2**60 + 1]], None),
    ],
)
def test_a_shard_of_nulls_takes_the_type_of_the_others(tmp_path, untyped, typed, types):
    for name, rows in [("a", untyped), ("b", typed), ("c", untyped)]:
        pq.write_table(pa.table({"a": rows}), tmp_path / f"{name}.parquet")
    assert as_lists(bw.open(tmp_path, types=types)[:])["a"] == untyped + typed + untyped


def test_decimals_can_be_exact(tmp_path):
    ids, prices = [1234567890123456789, None], ["-0.05", "12345678901234567890.10"]
    table = {"id": pa.array(ids, pa.decimal128(38)), "price": [decimal.Decimal(p) for p in prices]}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    assert as_lists(bw.open(tmp_path, types={"price": "str"})[:]) == {"id": ids, "price": prices}
    with pytest.raises(bw.FormatError, match="does not fit int64"):
        bw.open(tmp_path, types={"price": "int64"})[:]


def test_partitions_and_caches_that_a_folder_does_not_serve(tmp_path):
    table = pa.table({"y": [0, 1], "x": [5, 6]})
    pq.write_to_dataset(table, tmp_path / "hive", partition_cols=["y"])
    with pytest.warns(bw.Warning, match="y=0.*partitions=True"):
        bw.open(tmp_path / "hive")
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/dataset_info.json").write_text("{}")
    for name in ("data-00000-of-00001.arrow", "cache-0123.arrow"):
        with pa.ipc.new_stream(tmp_path / "hf" / name, table.schema) as stream:
            stream.write_table(table)
    assert len(bw.open(tmp_path / "hf")) == 2


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ([2**63 + 1, 1], "uint64"),
        ([np.uint64(2**63 + 1), np.int64(1)], "uint64"),
        ([datetime.date(2024, 1, 31), None], "datetime64[D]"),
    ],
)
def test_lists_in_memory_get_an_exact_type(given, kind):
    batch = bw.from_arrays({"a": given})[:]
    assert (batch["a"].dtype, batch["a"].tolist()) == (kind, given)


def test_a_masked_string_is_empty():
    assert bw.from_arrays({"a": np.ma.array(["a", "b"], mask=[0, 1])})[:]["a"] == ["a", ""]
