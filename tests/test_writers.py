"""One table, written in shards by each common writer, gives what that writer reads back."""

import datetime as dt
import decimal
import json
import math
import warnings

import batchwell as bw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import every_way

EPOCH = dt.datetime(1970, 1, 1)
SHARDS = [slice(0, 2), slice(2, 5), slice(5, 6)]


def column(type, *values):
    """The first shard has no null, the second has one, and the last has nothing else."""
    return pa.array([*values[:3], None, values[3], None], type)


def ends(name):
    return column(name, int(np.iinfo(name).min), int(np.iinfo(name).max), 1, 7)


FLAT = {
    "row": pa.array(range(6)),
    "flag": column(pa.bool_(), True, False, False, True),
    **{name: ends(name) for name in ("int8", "int32", "int64", "uint8", "uint64")},
    "id": column(pa.int64(), 1500000000000000001, 1500000000000000002, 5, 6),
    "float32": column(pa.float32(), 0.5, -3.25, 2.0**100, 1.0),
    "float64": column(pa.float64(), 0.1, -1.5e300, 1e-300, 1e22),
    "text": column(pa.string(), 'say "hi", twice', "line\nbreak\\", "größe 😀", " padded "),
    "date": column(
        pa.date32(),
        dt.date(1970, 1, 1),
        dt.date(2024, 2, 29),
        dt.date(1900, 1, 1),
        dt.date(2200, 12, 31),
    ),
    "time": column(pa.timestamp("us"), 1, 1714571110250123, -1, 0),
}
NESTED = {
    "ints": column(pa.list_(pa.int64()), [1, 1 << 62], [], [-3], [4, 5]),
    "words": column(pa.list_(pa.string()), ["a", ""], [], ["é"], ["b"]),
    "point": column(
        pa.struct({"x": pa.float64(), "name": pa.string()}),
        *({"x": x / 2, "name": str(x)} for x in range(4)),
    ),
    "turns": column(
        pa.list_(pa.struct({"role": pa.string(), "n": pa.int64()})),
        [{"role": "a", "n": (1 << 60) + 1}],
        [],
        [{"role": "b", "n": 2}],
        [],
    ),
}
BINARY = {
    "infinite": column(pa.float64(), math.inf, -math.inf, -0.0, 1.0),
    "bytes": column(pa.binary(), b"\xff\0", b"", b"a", b"\0"),
    "last_date": column(pa.date32(), dt.date(9999, 12, 31), dt.date(1, 1, 1), 0, 1),
    "ticks": column(pa.timestamp("ns"), 1, 1714571110250123456, -1, 0),
    "zoned": column(pa.timestamp("us", "Asia/Tokyo"), 1, 1714571110250123, -1, 0),
    "clock": column(pa.time64("us"), 0, 86399999999, 1, 2),
    "whole": column(pa.decimal128(19, 0), *map(decimal.Decimal, [(1 << 60) + 1, -1, 0, 5])),
    "price": column(
        pa.decimal128(9, 2), *map(decimal.Decimal, ["1.10", "-0.01", "0", "9999999.99"])
    ),
    "span": column(pa.duration("us"), 1, -86400000001, 0, 5),
    "label": column(pa.string(), "b", "a", "c", "a").dictionary_encode(),
}
TABLES = {"csv": FLAT, "jsonl": FLAT | NESTED, "parquet": FLAT | NESTED | BINARY}
TABLES |= {"json": TABLES["jsonl"], "arrow": TABLES["parquet"], "arrows": TABLES["parquet"]}


def by_pandas(table, path, format):
    frame = table.to_pandas()
    if format == "parquet":
        frame.to_parquet(path)
        return pa.Table.from_pandas(pd.read_parquet(path)).to_pylist()
    if format == "arrow":
        frame.to_feather(path)
        return pa.Table.from_pandas(pd.read_feather(path)).to_pylist()
    if format == "csv":
        frame.to_csv(path, index=False)
        back = pd.read_csv(path, float_precision="round_trip", parse_dates=["date", "time"])
    else:
        how = {"orient": "records", "lines": format == "jsonl"}
        frame.to_json(path, date_format="iso", date_unit="us", **how)
        back = pd.read_json(path, precise_float=True, dtype=False, convert_dates=False, **how)
    return back.astype(object).where(back.notna(), None).to_dict("records")


def by_polars(table, path, format):
    import polars as pl

    name = {"arrow": "ipc", "arrows": "ipc_stream", "jsonl": "ndjson"}.get(format, format)
    getattr(pl.from_arrow(table), f"write_{name}")(path)
    options = {"try_parse_dates": True} if format == "csv" else {}
    back = getattr(pl, f"read_{name}")(path, **options)
    return (
        back.to_arrow().to_pylist() if format in ("parquet", "arrow", "arrows") else back.to_dicts()
    )


def by_pyarrow(table, path, format):
    if format == "arrows":
        with pa.ipc.new_stream(path, table.schema) as stream:
            stream.write_table(table)
        return pa.ipc.open_stream(path).read_all().to_pylist()
    if format == "csv":
        pa.csv.write_csv(table, path)
        types = pa.csv.ConvertOptions(column_types=table.schema, strings_can_be_null=True)
        return pa.csv.read_csv(path, convert_options=types).to_pylist()
    (pq.write_table if format == "parquet" else pa.feather.write_feather)(table, path)
    return pa.dataset.dataset(path, format=format).to_table().to_pylist()


def by_duckdb(table, path, format):
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as db:
        db.register("source", table)
        how = {"jsonl": "json", "json": "json, array true"}.get(format, format)
        db.execute(f"copy source to '{path}' (format {how})")
        if format != "parquet":
            # Its reader would guess a float for the largest integers.
            db.execute("create table back as from source limit 0")
            db.execute(f"copy back from '{path}' (format {how})")
        back = db.execute(f"from '{path}'" if format == "parquet" else "from back")
        return back.to_arrow_table().to_pylist()


def by_datasets(table, path, format):
    import datasets

    written = datasets.Dataset(table)
    if format == "arrow":
        written.save_to_disk(path)
        return datasets.load_from_disk(path).data.to_pylist()
    if format == "parquet":
        written.to_parquet(path)
        return datasets.Dataset.from_parquet(str(path), cache_dir=path.parents[1]).data.to_pylist()
    # Its text is written and read by pandas.
    if format == "csv":
        written.to_csv(path)
        back = pd.read_csv(path, float_precision="round_trip", parse_dates=["date", "time"])
        return back.astype(object).where(back.notna(), None).to_dict("records")
    written.to_json(path, date_format="iso", date_unit="us")
    return list(map(json.loads, path.read_text().split("\n")[:-1]))


WRITERS = {
    "pandas": (by_pandas, ["parquet", "arrow", "csv", "jsonl", "json"]),
    "polars": (by_polars, ["parquet", "arrow", "arrows", "csv", "jsonl", "json"]),
    "pyarrow": (by_pyarrow, ["parquet", "arrow", "arrows", "csv"]),
    "duckdb": (by_duckdb, ["parquet", "csv", "jsonl", "json"]),
    "datasets": (by_datasets, ["parquet", "arrow", "csv", "jsonl"]),
}


def plain(value):
    """One form for the ways in which libraries give a value. Times become nanoseconds."""
    if isinstance(value, list | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return value.value
    if isinstance(value, dt.datetime):
        return plain(value.replace(tzinfo=None) - (value.utcoffset() or dt.timedelta()) - EPOCH)
    if isinstance(value, dt.date):
        return plain(value - EPOCH.date())
    if isinstance(value, dt.time):
        return plain(dt.datetime.combine(EPOCH, value))
    if isinstance(value, dt.timedelta):
        return value // dt.timedelta(microseconds=1) * 1000
    if isinstance(value, decimal.Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value


@pytest.mark.parametrize(
    ("writer", "format"), [(name, format) for name, (_, all) in WRITERS.items() for format in all]
)
def test_batchwell_reads_what_the_writer_reads(tmp_path, writer, format):
    table, expected = pa.table(TABLES[format]), []
    if (writer, format) == ("duckdb", "parquet"):
        # It writes a duration as an interval of months and days, which is refused.
        table = table.drop_columns("span")
    (folder := tmp_path / "table").mkdir()
    for nth, rows in enumerate(SHARDS):
        shard = table.slice(rows.start, rows.stop - rows.start)
        expected += WRITERS[writer][0](shard, folder / f"{nth}.{format}", format)
    # JSON has no dates, so a reader must be told of them.
    times = [name for name in ("date", "time") if isinstance(expected[0][name], dt.date)]
    types = dict.fromkeys(times, "datetime64[us]") if "json" in format else {}
    with warnings.catch_warnings(record=True, action="always") as caught:
        ds = bw.open(folder, table.column_names, types=types)
    assert [str(warning.message) for warning in caught] == []
    ours = every_way(ds)
    for name in table.column_names:
        theirs = [plain(row[name]) for row in expected]
        if name == "float32":
            ours[name], theirs = (
                [v and float(np.float32(v)) for v in of] for of in (ours[name], theirs)
            )
        assert plain(ours[name]) == theirs, name
