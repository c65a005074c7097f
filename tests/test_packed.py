"""Packed strings give what plain ones do."""

import gzip
import json
import pickle
import random

import batchwell as bw
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

WORDS = ["library", "for", "python3", "tools", "Grüße", "данные", "the", "files", "🙂", "x" * 40]


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randrange(9))) for _ in range(count)]


def with_nulls(rows):
    return [None if row % 17 == 3 else text for row, text in enumerate(rows)]


@given(st.data(), st.sampled_from([st.text("ab é", max_size=30), st.binary(max_size=30)]))
def test_packed_rows_and_searches_are_those_of_plain_ones(data, values):
    rows = data.draw(st.lists(st.none() | values, max_size=20)) * data.draw(st.integers(1, 80))
    packed, pattern = bw.Strings.pack(rows), data.draw(values)[:3]
    assert packed.to_list() == rows
    picks = data.draw(st.lists(st.integers(-len(rows), len(rows) - 1))) if rows else []
    assert packed.take(picks).to_list() == [rows[row] for row in picks]
    for search, holds in [
        (packed.equals, lambda row: row == pattern),
        (packed.starts_with, lambda row: row.startswith(pattern)),
        (packed.contains, lambda row: pattern in row),
    ]:
        assert search(pattern).tolist() == [row is not None and holds(row) for row in rows]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), pa.binary()])
def test_arrow_arrays_go_in_and_out(kind):
    plain = pa.array(with_nulls(sentences(5000)))
    array = plain.cast(kind)
    packed = bw.Strings.pack(pa.chunked_array([array[7:100], array[100:]]))
    assert pa.array(packed).to_pylist() == array[7:].to_pylist()
    assert packed.nbytes < plain.nbytes / 3
    found = pc.match_substring(plain[7:], "n3 to").fill_null(False)
    assert packed.contains("n3 to").tolist() == found.to_pylist()


def test_a_batch_goes_to_arrow_without_a_copy():
    taken = bw.Strings.pack(sentences(500)).take(np.arange(200))
    assert pa.array(taken).buffers()[2].address == taken._data.ctypes.data


@pytest.mark.parametrize("rows", [[], [None] * 5, [""] * 5, [bytes(range(256))], ["ab" * 2**20]])
def test_odd_columns_are_saved_loaded_and_pickled(tmp_path, rows):
    packed = bw.Strings.pack(rows)
    packed.save(tmp_path / "a")
    assert bw.Strings.load(tmp_path / "a").to_list() == rows
    assert pickle.loads(pickle.dumps(packed)).to_list() == rows


def test_columns_with_different_dictionaries_compare_hash_and_add_by_value():
    first, second = with_nulls(sentences(3000)), [text.upper() for text in sentences(2000, 1)]
    whole, added = bw.Strings.pack(first + second), bw.Strings.pack(first) + bw.Strings.pack(second)
    assert whole == added == bw.Strings(first + second)
    assert hash(whole) == hash(added)
    assert added != bw.Strings.pack([*first, *second[:-1], "other"])
    assert added[2990:3010].to_list() == (first + second)[2990:3010]


def test_bad_arguments_and_files_are_refused(tmp_path):
    for values in ["text", [1, 2], ["a", b"b"], {"a": "b"}, 5]:
        with pytest.raises(TypeError):
            bw.Strings.pack(values)
    with pytest.raises(bw.Error, match="surrogate"):
        bw.Strings.pack(["\ud800"])
    with pytest.raises(IndexError):
        bw.Strings.pack(["a"]).take(np.array([1]))
    bw.Strings.pack(sentences(500)).save(tmp_path / "a")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-1])
    with pytest.raises(bw.FormatError, match=str(tmp_path)):
        bw.Strings.load(tmp_path / "a")


def write(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"text": rows, "n": range(len(rows))}), path, row_group_size=700)
    elif path.suffix == ".gz":
        lines = (json.dumps({"text": text, "n": n}) + "\n" for n, text in enumerate(rows))
        path.write_bytes(gzip.compress("".join(lines).encode()))
    else:
        with h5py.File(path, "w") as file:
            file["text"], file["n"] = rows, np.arange(len(rows))
    return path


@pytest.mark.filterwarnings("ignore:.*unpacked copy")
@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz", "a.h5"])
def test_a_packed_dataset_serves_and_filters_as_its_source(tmp_path, name):
    rows = sentences(4000) if name == "a.h5" else with_nulls(sentences(4000))
    plain = bw.open(write(tmp_path / name, rows))
    packed = pickle.loads(pickle.dumps(plain.pack("text", memory_bytes=1 << 20)))
    seen = {}
    for batch in bw.Loader(packed, 100, shuffle="exact"):
        values = zip(batch["text"], batch.missing("text"), strict=True)
        seen.update(zip(batch["n"].tolist(), values, strict=True))
    assert seen == {n: (text or "", text is None) for n, text in enumerate(rows)}
    text = bw.col("text")
    for condition, holds in [
        (text.contains("e да"), lambda row: "e да" in row),
        (text.starts_with("the f"), lambda row: row.startswith("the f")),
        (text == "tools", lambda row: row == "tools"),
        (text == "", lambda row: row == ""),
        (~text.contains("x" * 300), lambda row: True),
    ]:
        expected = [n for n, row in enumerate(rows) if row is not None and holds(row)]
        assert expected
        for dataset in (plain, packed):
            assert dataset.filter(condition)[:]["n"].tolist() == expected


def test_the_packed_copy_is_shared_and_follows_its_source(tmp_path):
    path, cache = write(tmp_path / "a.parquet", sentences(3000)), tmp_path / "cache"

    def packed():
        return bw.open(path, cache_dir=cache).pack("text")[:]["text"].to_list()

    def files():
        return {file: file.stat().st_ino for file in cache.rglob("*") if file.is_file()}

    assert packed() == sentences(3000)
    built = files()
    assert packed() == sentences(3000)
    assert files() == built
    largest = max(built, key=lambda file: file.stat().st_size)
    damaged = bytearray(largest.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    largest.unlink()
    largest.write_bytes(damaged)
    assert packed() == sentences(3000)
    write(path, sentences(3000, seed=1))
    assert packed() == sentences(3000, seed=1)


def test_views_pack_their_own_rows(tmp_path):
    rows = sentences(3000)
    dataset = bw.open(write(tmp_path / "a.parquet", rows))
    for chosen in (np.arange(0, 3000, 2), np.arange(1, 3000, 2)):
        expected = [rows[row] for row in chosen]
        assert dataset.subset(chosen).pack("text")[:]["text"].to_list() == expected
        assert dataset.pack("text").subset(chosen)[:]["text"].to_list() == expected


def test_only_strings_are_packed_or_searched():
    dataset = bw.from_arrays({"n": [1, 2]})
    with pytest.raises(TypeError, match='"n"'):
        dataset.pack("n")
    with pytest.raises(TypeError, match='"n"'):
        dataset.filter(bw.col("n").contains("1"))


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
def test_nearly_equal_columns_under_one_name_have_their_own_copies(tmp_path, name):
    first = np.array([f"caption {row:06}" for row in range(30_000)], "S")
    second = first.copy()
    second[12_345] = b"corrected"
    np.savez(tmp_path / "a.npz", first=first, second=second)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["first"], file["second"] = first, second
    for stored, rows in [("first", first), ("second", second)]:
        dataset = bw.open(tmp_path / name, columns={"t": stored}).pack("t")
        assert dataset[:]["t"] == rows.tolist()


def test_a_copy_follows_the_columns_in_memory_beside_a_file(tmp_path):
    file = bw.open(write(tmp_path / "a.parquet", ["a", "b"]), columns=["n"])
    categories = [pd.Series(names, dtype="category") for names in (["a", "b"], ["c", "d"])]
    for rows in (["a", ""], ["a", None], *categories):
        both = bw.open({"n": file, "m": bw.from_arrays({"m": rows})}, types={"m": "str"})
        batch = both.pack("m")[:]
        assert batch["m"] == [row or "" for row in rows]
        assert batch.missing("m").tolist() == [row is None for row in rows]


def test_nulls_alone_go_with_text_or_bytes():
    assert bw.Strings.pack([None]) + bw.Strings.pack([b"x"]) == [None, b"x"]
