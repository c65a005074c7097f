"""Which files a folder or a pattern gives, on a disk and in a bucket alike."""

import itertools
import json
import lzma
import os
import pickle
import warnings

import batchwell as bw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from helpers import as_lists, every_way

from bench import s3

PREFIXES = itertools.count()


@pytest.fixture(params=["disk", "bucket"])
def open_in(request, tmp_path):
    """Opens a path below `tmp_path`, or the same path in a copy of that folder in a bucket."""

    def in_bucket(path="", *columns, **options):
        bucket, prefix = request.getfixturevalue("bucket"), f"folders-{next(PREFIXES)}"
        for file in filter(os.path.isfile, tmp_path.rglob("*")):
            bucket.put(f"{prefix}/{file.relative_to(tmp_path)}", file)
        url = f"s3://{s3.BUCKET}/{prefix}/{path}"
        return bw.open(url, *columns, storage_options=s3.options(bucket.port), **options)

    def on_disk(path="", *columns, **options):
        return bw.open(tmp_path / path, *columns, **options)

    return on_disk if request.param == "disk" else in_bucket


def put(folder, files):
    """Writes a table with one number for each integer, and any other content as it is."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            pq.write_table(pa.table({"n": [content]}), path)
        else:
            path.write_bytes(content)


def numbers(ds):
    return ds[:]["n"].tolist()


def test_markers_and_unfinished_work_are_left_out(tmp_path, open_in):
    dead = [
        "_temporary/0/a.parquet",
        "day/_tmp.b.parquet",
        ".hidden/c.parquet",
        "__MACOSX/d.parquet",
    ]
    markers = ["_SUCCESS", "_committed_12", "a.parquet.crc", "day_$folder$", "_metadata"]
    put(
        tmp_path,
        {"a.parquet": 1, "day/b.parquet": 2} | dict.fromkeys(dead, 9) | dict.fromkeys(markers, b""),
    )
    assert (
        numbers(open_in()) == numbers(open_in("**")) == numbers(open_in("**/*.parquet")) == [1, 2]
    )
    assert numbers(open_in("*")) == [1]
    assert numbers(open_in("_temporary")) == numbers(open_in(dead[0])) == [9]
    put(tmp_path, {"_c.parquet": 3})
    with pytest.warns(bw.Warning, match=r"_c\.parquet.*\[!_\]"):
        assert numbers(open_in()) == [3, 1, 2]
    assert numbers(open_in("**/[!_]*")) == [1, 2]


def test_one_warning_names_what_is_not_taken(tmp_path, open_in):
    others = {"b.jsonl.xz": lzma.compress(b'{"n": 2}'), "c.orc": b"ORC", "000_0": b"PAR1"}
    put(tmp_path, {"a.jsonl": b'{"n": 1}', "README.md": b"#", "LICENSE": b"MIT"} | others)
    with pytest.warns(bw.Warning) as caught:
        assert numbers(open_in()) == [1]
    (message,) = [str(warning.message) for warning in caught]
    assert all(name in message for name in others) and "README" not in message
    with pytest.warns(bw.Warning, match="unpacked copy"):
        assert numbers(open_in("b.jsonl.xz")) == [2]


def test_a_format_takes_files_without_an_extension(tmp_path, open_in):
    put(tmp_path, {"000001_0": 2, "000000_0": 1, "_SUCCESS": b"", "README": b"notes"})
    assert numbers(open_in(format="parquet")) == [1, 2]
    with pytest.raises(FileNotFoundError, match="format="):
        open_in()


def test_braces(tmp_path, open_in):
    put(tmp_path, {f"{group}/s-{n:02}.parquet": n for group in "ab" for n in (8, 9, 10)})
    assert numbers(open_in("a/s-{08..10}.parquet")) == [8, 9, 10]
    assert numbers(open_in("{b,a}/s-{10..09}.*")) == [10, 9, 10, 9]
    with pytest.raises(FileNotFoundError, match="s-11"):
        open_in("a/s-{09..11}.parquet")
    with pytest.raises(bw.Error, match="over 1000000"):
        open_in("{0..9999}/{0..99999999999999}")
    put(tmp_path, {"a/s-{08,09}.parquet": 5})
    assert numbers(open_in("a/s-{08,09}.parquet")) == [5]


def test_odd_names_and_loops_on_a_disk(tmp_path):
    put(
        folder := tmp_path / "{x,y}",
        {"a.parquet": 1, "b.parquet": 2, os.fsdecode(b"caf\xe9.doc"): b""},
    )
    (folder / "again").symlink_to(folder)
    for path in ("", "*.parquet", "{a,b}.parquet", "**/*.parquet"):
        assert numbers(bw.open(folder / path)) == [1, 2]


def test_any_file_is_a_row(tmp_path, open_in):
    put(tmp_path, files := {"a.jpg": b"\xff\xd8", "b/empty.txt": b"", "c": b"abc"})
    found = every_way(open_in(format="files"))
    assert found["bytes"] == list(files.values())
    assert all(path.endswith(name) for path, name in zip(found["path"], files, strict=True))


def test_hugging_face_folders(tmp_path, open_in):
    import datasets

    def saved(*values):
        return datasets.Dataset.from_dict({"n": list(values)})

    old = datasets.DatasetDict(train=saved(7, 8), holdout=saved(3), gone=saved(9))
    old.save_to_disk(tmp_path, num_shards={"train": 2, "holdout": 1, "gone": 1})
    datasets.DatasetDict(train=saved(1, 2), holdout=saved(3)).save_to_disk(tmp_path)
    theirs = datasets.load_from_disk(tmp_path)
    theirs["train"].map(lambda row: {"n": -row["n"]})
    for split in theirs:
        ours = open_in(split=split)
        assert numbers(ours) == numbers(open_in(f"{split}/*.arrow")) == list(theirs[split]["n"])
        assert numbers(pickle.loads(pickle.dumps(ours))) == numbers(open_in(split, split=split))
    with pytest.warns(bw.Warning, match='"holdout", "train".*split="train"'):
        assert numbers(open_in()) == [3, 1, 2]
    with pytest.raises(KeyError, match='no split "test"; it has "holdout", "train"'):
        open_in(split="test")
    next((tmp_path / "train").glob("*-of-00001.arrow")).unlink()
    with pytest.raises(FileNotFoundError, match=r"state\.json lists"):
        open_in(split="train")


@pytest.mark.parametrize(
    "name",
    [
        "data/{}-00000-of-00001.parquet",
        "{}/0.parquet",
        "imdb_{}.parquet",
        "en/{}/data-00000-of-00001.parquet",
    ],
)
def test_splits_by_name(tmp_path, name):
    put(tmp_path, {name.format(split): n for n, split in enumerate(["train", "dev", "test"])})
    for n, split in enumerate(["train", "validation", "test"]):
        assert numbers(pickle.loads(pickle.dumps(bw.open(tmp_path, split=split)))) == [n]
    with pytest.warns(bw.Warning, match="splits"):
        assert len(bw.open(tmp_path)) == 3
    with pytest.raises(bw.Error, match="leave split= out"):
        bw.open(tmp_path / name.format("dev"), split="train")


def test_a_delta_table_equals_deltalake(tmp_path, open_in):
    from deltalake import DeltaTable, write_deltalake

    def add(values, mode="append"):
        table = pa.table({"n": values, "city": ["São Paulo" if n % 2 else "a=b" for n in values]})
        write_deltalake(tmp_path, table, mode=mode, partition_by="city")

    def check():
        theirs = DeltaTable(tmp_path).to_pyarrow_table().to_pydict()
        for source in ("", "**/*.parquet"):
            ours = as_lists(open_in(source, partitions=True)[:])
            assert sorted(zip(*ours.values(), strict=True)) == sorted(
                zip(theirs["n"], theirs["city"], strict=True)
            )
        return theirs["n"]

    add([1, 2, 3]), add([4, 5], "overwrite"), add([6, 7])
    DeltaTable(tmp_path).delete("n = 4")
    assert sorted(check()) == [5, 6, 7]
    DeltaTable(tmp_path).create_checkpoint()
    for old in sorted(tmp_path.glob("_delta_log/*.json"))[:-1]:
        old.unlink()
    add([8]), DeltaTable(tmp_path).optimize.compact()
    assert sorted(check()) == [5, 6, 7, 8]
    assert sorted(numbers(open_in("city=a%3Db"))) == [6, 8]


def test_what_is_not_read_of_a_table_format_is_named(tmp_path, open_in):
    def log(*actions):
        put(tmp_path, {f"_delta_log/{0:020}.json": "\n".join(map(json.dumps, actions)).encode()})

    put(tmp_path, {"a.parquet": 1})
    log({"add": {"path": "a.parquet", "deletionVector": {"storageType": "u"}}})
    with pytest.raises(bw.FormatError, match="deletion vector"):
        open_in()
    log({"add": {"path": "a.parquet"}}, {"add": {"path": "b.parquet"}})
    with pytest.raises(FileNotFoundError, match=r"b\.parquet.*live"):
        open_in()
    log(
        {"add": {"path": "a.parquet"}},
        {"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}},
    )
    with pytest.warns(bw.Warning, match="column mapping"):
        open_in()
    put(
        tmp_path,
        {
            "ice/data/a.parquet": 1,
            "ice/metadata/v1.metadata.json": b"{}",
            "ice/metadata/m.avro": b".",
        },
    )
    with pytest.warns(bw.Warning, match="Iceberg"):
        open_in("ice")


def test_partitions_equal_pyarrow(tmp_path, open_in):
    table = pa.table(
        {
            "n": range(4),
            "day": pa.array([0, 0, 19753, None], pa.date32()),
            "k": [-1, None, 1 << 40, 0],
            "zip": ["007", "a b/c", "1", None],
            "ok": [True, False, True, True],
        }
    )
    keys = table.column_names[1:]
    pa.dataset.write_dataset(
        table, tmp_path, format="parquet", partitioning=keys, partitioning_flavor="hive"
    )
    ds = open_in(partitions=True)
    for found in (every_way(ds), as_lists(pickle.loads(pickle.dumps(ds))[:])):
        assert sorted(zip(*found.values(), strict=True)) == list(
            zip(*table.to_pydict().values(), strict=True)
        )
    assert sorted(
        open_in("", {"code": "k"}, types={"code": "float32"}, missing_columns="null").subset([0])[
            :
        ]["code"]
    ) == [-1]
    assert numbers(open_in("", ["n"], partitions=True).filter(bw.col("day") == "2024-01-31")) == [2]
    with pytest.warns(bw.Warning, match="partitions=True"):
        assert open_in().columns == open_in(partitions=False).columns == ["n"]


def test_one_day_of_1000_is_read_without_the_others(tmp_path):
    days = np.datetime64("2020-01-01") + np.arange(1000)
    table = pa.table({"n": np.arange(200_000), "day": days.repeat(200)})
    pa.dataset.write_dataset(
        table, tmp_path, format="parquet", partitioning=["day"], partitioning_flavor="hive"
    )
    ds = bw.open(tmp_path, partitions=True)
    # Any read of another partition would now fail.
    for file in tmp_path.glob("*/*"):
        if file.parent.name != "day=2021-06-15":
            file.unlink()
    day = ds.filter((bw.col("n") >= 0) & (bw.col("day") == "2021-06-15"))
    served = [n for batch in bw.Loader(day, 64, shuffle=True) for n in batch["n"].tolist()]
    assert sorted(served) == list(range(531 * 200, 532 * 200))
    with pytest.raises(FileNotFoundError):
        ds.filter(bw.col("n") >= 0)


def test_missing_columns(tmp_path):
    new = {
        "n": [3],
        "s": ["x"],
        "l": [[1, 2]],
        "p": [{"a": 1, "b": 2.5}],
        "t": pa.array([1], pa.date32()),
    }
    pq.write_table(pa.table({"n": [1, 2], "p": [{"a": 7}, None]}), tmp_path / "0.parquet")
    pq.write_table(pa.table(new), tmp_path / "1.parquet")
    theirs = pa.concat_tables(
        map(pq.read_table, sorted(tmp_path.iterdir())), promote_options="permissive"
    )
    expected = {
        name.replace(".", "/"): values for name, values in theirs.flatten().to_pydict().items()
    }
    assert every_way(bw.open(tmp_path, missing_columns="null")) == expected
    ds = bw.open(tmp_path, {"label": "s"}, missing_columns="null", types={"label": "category"})
    assert ds[:]["label"].tolist() == [-1, -1, 0]
    with pytest.raises(KeyError, match='no column "typo"') as caught:
        bw.open(tmp_path, ["n", "typo"], missing_columns="null")
    assert caught.value.suggested_options == ()


def test_a_json_shard_without_a_named_column_warns(tmp_path):
    put(tmp_path, {"a.jsonl": b'{"text": "a"}', "b.jsonl": b'{"content": "b"}'})
    with pytest.warns(bw.Warning, match=r'b\.jsonl: no record has "text"'):
        bw.open(tmp_path, "text")
    with warnings.catch_warnings(action="error"):
        assert as_lists(bw.open(tmp_path, "text", missing_columns="null")[:]) == {
            "text": ["a", None]
        }


@pytest.mark.parametrize("name", [None, "key"])
def test_pandas_shards_with_and_without_a_stored_index(tmp_path, name):
    frame = pd.DataFrame({"n": range(8)}, pd.RangeIndex(20, 4, -2, name=name))
    frame.iloc[:3].to_parquet(tmp_path / "0.parquet")
    frame.iloc[[3, 4, 7]].to_parquet(tmp_path / "1.parquet")
    theirs = pd.concat(map(pd.read_parquet, sorted(tmp_path.iterdir())))
    assert every_way(bw.open(tmp_path)) == theirs.reset_index(drop=not name).to_dict("list")


def test_names_that_only_resemble_markers_are_served(tmp_path, open_in):
    put(
        tmp_path, {"_metadata/a.csv": b"n\n1\n", "_started_2020.csv": b"n\n2\n", "_started_7": b"x"}
    )
    assert sorted(open_in()[:]["n"].tolist()) == [1, 2]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("", ["test_suite/train", "test_suite/test"]),
        ("", ["dev-data/a_train", "dev-data/a_test"]),
        ("", ["eval_train", "eval_test"]),
        ("", ["split=train/0", "split=test/0"]),
        ("dev/{train,test}.parquet", ["dev/train", "dev/test"]),
        ("dev/{train,test}", ["dev/train/0", "dev/test/0"]),
    ],
)
def test_the_name_that_tells_the_splits_apart_decides(tmp_path, open_in, source, names):
    put(tmp_path, {f"{name}.parquet": nth for nth, name in enumerate(names)})
    for nth, split in enumerate(["train", "test"]):
        assert open_in(source, split=split, partitions=False)[:]["n"].tolist() == [nth]
    with pytest.raises(bw.Error, match="split"):
        open_in(source, split="validation")


def test_a_folder_above_the_source_is_no_split(tmp_path, open_in):
    put(tmp_path, {"dev/a/train-00000-of-00001.parquet": 1, "dev/a/env=test/0.parquet": 2})
    put(tmp_path, {"dev/b/env=test/0.parquet": 2, "dev/b/env=dev/0.parquet": 3})
    for source in ("dev/a", "dev/a/train-00000-of-00001.parquet"):
        with pytest.raises(bw.Error, match="split"):
            open_in(source, split="validation")
    assert len(open_in("dev/b", partitions=True)) == 2


@pytest.mark.parametrize(
    ("values", "to", "expected"),
    [
        (["1.1", "1.10"], None, ["1.1", "1.10"]),
        (["1", "NULL"], None, [1, None]),
        (["1", "NULL"], "str", ["1", "NULL"]),
        (["a", "NULL"], None, ["a", "NULL"]),
        (["20240131"], "datetime64[D]", None),
        (["0.5", "9007199254740993"], "int64", None),
    ],
)
def test_partition_values_are_not_merged_or_rounded(tmp_path, values, to, expected):
    put(tmp_path, {f"k={value}/0.parquet": nth for nth, value in enumerate(values)})
    options = {"partitions": True, "types": {"k": to} if to else None}
    if expected is None:
        with pytest.raises(ValueError, match="change types="):
            bw.open(tmp_path, **options)
        return
    for ds in (bw.open(tmp_path, **options), bw.open(tmp_path, "n", **options).select(["n", "k"])):
        assert [k for _, k in sorted(zip(*as_lists(ds[:]).values(), strict=True))] == expected


def test_a_delta_log_types_its_partitions_and_may_be_empty(tmp_path):
    import deltalake

    deltalake.write_deltalake(
        tmp_path, pa.table({"k": ["1", "10"], "n": [1, 2]}), partition_by=["k"]
    )
    for _ in range(2):
        assert bw.open(tmp_path, partitions=True).filter(bw.col("k") == "10")[0]["n"] == 2
        deltalake.DeltaTable(tmp_path).create_checkpoint()
    # Some writers give settings as JSON values, though the protocol asks for strings.
    log = tmp_path / "_delta_log"
    first = (log / f"{0:020}.json").read_text()
    assert '"configuration":{}' in first
    (log / f"{1:020}.json").write_text(
        first.replace('"configuration":{}', '"configuration":{"delta.appendOnly":true}')
    )
    assert len(bw.open(tmp_path, partitions=True)) == 2
    (log / f"{1:020}.json").unlink()
    deltalake.DeltaTable(tmp_path).delete()
    with pytest.raises(FileNotFoundError, match="no rows"):
        bw.open(tmp_path)


def test_a_file_that_is_one_row_may_lack_a_column(tmp_path):
    pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": [3, 4], "k": [5, 6], "s": ["a", "b"]}), tmp_path / "b.parquet")
    batch = bw.open(tmp_path, rows="file", missing_columns="null")[:]
    assert batch["k"][1].tolist() == [5, 6] and batch["s"].to_list()[1] == ["a", "b"]
    for name in "ks":
        assert batch.missing(name)[0].all() and not batch.missing(name)[1].any()
