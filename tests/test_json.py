"""JSON Lines and plain text equal what Python reads."""

import gzip
import json

import batchwell as bw
import numpy as np
import pytest
import zstandard
from helpers import as_lists, every_way, run_python
from hypothesis import given
from hypothesis import strategies as st


def write(path, records, **options):
    path.write_text("".join(json.dumps(record, **options) + "\n" for record in records))
    return path


INTEGERS, TEXT = st.integers(-(2**63), 2**63 - 1), st.text(max_size=12)
ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
FIELDS = {
    "int": INTEGERS,
    "unsigned": st.integers(0, 2**64 - 1),
    "huge": st.integers(),
    "float": st.floats(),
    "flag": st.booleans(),
    'te"xt': TEXT,
    "ints": st.lists(INTEGERS, max_size=4),
    "grid": st.lists(st.lists(st.floats(), max_size=2), max_size=3),
    "words": st.lists(st.none() | TEXT, max_size=3),
    "any": st.lists(st.dictionaries(TEXT, ANY, max_size=2) | st.lists(st.text("a")), max_size=2),
}
RECORDS = st.fixed_dictionaries(
    {"meta": st.fixed_dictionaries({"n": st.none() | INTEGERS})},
    optional={name: st.none() | values for name, values in FIELDS.items()},
)
FORMS = {
    "lines": lambda records: "\n".join(map(json.dumps, records)),
    "gaps": lambda records: " \r\n\r\n".join(json.dumps(r, ensure_ascii=False) for r in records),
    "array": json.dumps,
    "indented array": lambda records: json.dumps(records, indent=1, sort_keys=True),
    "indented objects": lambda records: "\n".join(json.dumps(r, indent=1) for r in records),
}


@pytest.mark.filterwarnings("ignore:.*is one JSON document")
@given(st.lists(st.lists(RECORDS, min_size=1, max_size=6), min_size=1, max_size=3), st.data())
def test_rows_equal_pythons(fresh, files, data):
    folder, records = fresh(), [record for file in files for record in file]
    for nth, own in enumerate(files):
        text = FORMS[data.draw(st.sampled_from(list(FORMS)))](own)
        (folder / f"{nth}.json").write_text(
            text, data.draw(st.sampled_from(["utf-8", "utf-8-sig"]))
        )
    block_bytes = data.draw(st.sampled_from([1, 200, 1 << 16]))
    ours = every_way(bw.open(folder, block_bytes=block_bytes))
    expected = {
        name: [r.get(name) for r in records] for name in FIELDS if any(name in r for r in records)
    }
    expected["meta/n"] = [record["meta"]["n"] for record in records]
    assert json.dumps(ours, sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize("form", FORMS)
def test_the_schema_comes_from_all_the_data(tmp_path, form):
    plain = {"n": 1, "late": None, "list": [], "pad": 'a "quoted" }] \\ word' * 3}
    last = {"n": 0.5, "late": "x", "list": [2**60], "pad": "", "new": {"a": True}}
    (tmp_path / "a.json").write_text(FORMS[form]([plain] * 30_000 + [last]))
    write(tmp_path / "b.json", [plain])
    for order in ("ab", "ba"):
        ds = bw.open([tmp_path / f"{name}.json" for name in order])
        kinds = {name: (field.kind, field.dtype) for name, field in ds.schema.items()}
        assert kinds == {
            "n": ("dense", "f8"),
            "late": ("strings", str),
            "list": ("ragged", "i8"),
            "pad": ("strings", str),
            "new/a": ("dense", "?"),
        }
    ours = as_lists(ds[:])
    assert ours["pad"] == [plain["pad"]] * 30_001 + [""]
    assert [ours[name][-2:] for name in ("n", "late", "list")] == [
        [1, 0.5],
        [None, "x"],
        [[], [2**60]],
    ]


def test_chat_messages_come_back_whole(tmp_path):
    chats = [[{"role": "user", "content": "Hé"}, {"role": "tool", "calls": [1, None]}], []]
    ds = bw.open(write(tmp_path / "a.jsonl", [{"messages": m, "o": {"a": 1}} for m in chats]))
    assert (ds.schema["messages"].kind, ds.columns) == ("nested", ["messages", "o/a"])
    assert next(iter(bw.Loader(ds, to="torch")))["messages"].to_list() == chats
    assert ds[0]["messages"] == chats[0]
    assert ds.windows(2)[:]["messages"].to_list() == [chats]
    assert bw.open(tmp_path / "a.jsonl", "o")[1] == {"o": {"a": 1}}


def test_a_conflict_names_file_line_and_field(tmp_path):
    write(tmp_path / "a.jsonl", [{"id": 1, "x": 1}, {"id": None, "x": 2}])
    write(tmp_path / "b.jsonl", [{"x": 3}, {"id": "007", "x": 4}])
    message = r'"id" is a number on line 1 of .*a\.jsonl, but a string on line 2 of .*b\.jsonl'
    with pytest.raises(bw.FormatError, match=message):
        bw.open(tmp_path)
    assert bw.open(tmp_path, "x")[:]["x"].tolist() == [1, 2, 3, 4]
    for to, last in [("str", "007"), ("json", "007"), ("int16", 7)]:
        first = "1" if to == "str" else 1
        assert as_lists(bw.open(tmp_path, types={"id": to})[:])["id"] == [first, None, None, last]
    assert np.isnan(bw.open(tmp_path, types={"id": "float32"})[1]["id"])


def test_bad_records_are_errors_or_are_listed(tmp_path):
    lines = [
        b'{"n": 1}',
        b'{"n": "a", "stray": ',
        b"",
        b"[2]",
        b'{"n": "\xff"}',
        b'{"n": 3} x',
        b'{"n": 4}',
    ]
    (path := tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    with pytest.raises(
        bw.FormatError, match=r'a\.jsonl: line 2: .*not valid JSON.*on_error="skip"'
    ):
        bw.open(path)
    for _ in range(2):
        with pytest.warns(bw.Warning, match="4 in all"):
            ds = bw.open(path, on_error="skip")
        assert as_lists(ds[:]) == {"n": [1, 4]}
        assert [(each.file, each.line) for each in ds.skipped] == [
            (str(path), n) for n in (2, 4, 5, 6)
        ]
    write(path, [{"n": 1}, {"n": "many"}])
    with pytest.warns(bw.Warning, match='line 2: "n" is "many"'):
        assert len(bw.open(path, types={"n": "int32"}, on_error="skip")) == 1


@pytest.mark.parametrize("text", ['[{"a": 1}, {"a": 2}', '[{"a": 1}, {"a"', '[{"a": 1} {"a": 2}]'])
def test_a_broken_array_is_never_served_in_part(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(bw.FormatError, match=r"a\.json: line 1"):
        bw.open(tmp_path / "a.json", on_error="skip")


def test_a_line_is_a_row(tmp_path):
    lines = ["one", "", "a\u2028b\x85c\x0bd\re", " spaced ", "x" * 3_000_000, "null"]
    for nth, end in enumerate(["\n", "\r\n"]):
        (tmp_path / "a.txt").write_bytes((end.join(lines) + end * nth).encode())
        assert every_way(bw.open(tmp_path / "a.txt", block_bytes=8)) == {"text": lines}


@pytest.mark.parametrize("rows", [50, 400_000])
@pytest.mark.parametrize(("ending", "pack"), [("gz", gzip.compress), ("zst", zstandard.compress)])
def test_compressed_text_is_read_in_place(tmp_path, ending, pack, rows):
    text = "".join(f'{{"n": {n}, "pad": "{"x" * 20}"}}\n' for n in range(rows)).encode()
    (path := tmp_path / f"a.jsonl.{ending}").write_bytes(pack(text[:100], 1) + pack(text[100:], 1))
    ds = bw.open(tmp_path, "n")
    for batch in bw.Loader(ds, 4096, shuffle=True):
        assert (batch["n"] == batch.rows).all()
    assert ds.take([rows - 1, 0])["n"].tolist() == [rows - 1, 0]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(bw.FormatError, match="cut short"):
        bw.open(path, on_error="skip")


def test_the_index_is_small_and_a_second_open_does_not_scan(tmp_path):
    rows = 4_000_000
    (tmp_path / "a.txt").write_bytes(b"a line of thirty-two characters\n" * rows)
    code = """
        def bytes_read():
            return int(open("/proc/self/io").readline().split()[1])
        before, reads = peak_memory(), []
        for _ in range(2):
            start = bytes_read()
            ds = bw.open(sys.argv[1], cache_dir=sys.argv[2], memory_bytes=64 << 20)
            reads.append(bytes_read() - start)
        print(peak_memory() - before, *reads, len(ds[-1]["text"]))
    """
    grown, first, second, last = map(
        int, run_python(code, tmp_path / "a.txt", tmp_path / "c").split()
    )
    assert grown < 64 << 20 and first >= 32 * rows and second < 1 << 20 and last == 31
    assert sum(index.stat().st_size for index in (tmp_path / "c").iterdir()) < 9 * rows


def test_notes_in_a_folder_are_not_data(tmp_path):
    write(tmp_path / "a.jsonl", [{"n": 1}])
    (tmp_path / "README.txt").write_text("About this data")
    with pytest.warns(bw.Warning, match="README.txt"):
        assert bw.open(tmp_path).columns == ["n"]


@pytest.mark.parametrize("block_bytes", [1, 5000, None])
def test_the_corpus(corpus, block_bytes):
    for path in corpus.glob("jsonl/*/*.jsonl"):
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        expected = {name: [record[name] for record in records] for name in records[0]}
        assert every_way(bw.open(path, block_bytes=block_bytes), threads=(1, 2, 8)) == expected
    assert len(records) == 1319


def test_integers_stay_exact_beside_floats_and_dates_may_be_compact(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a":1.0,"t":20240131}\n{"a":1234567890123456789}\n')
    batch = bw.open(tmp_path / "a.jsonl", types={"a": "int64", "t": "datetime64[D]"})[:]
    assert batch["a"].tolist() == [1, 1234567890123456789]
    assert str(batch["t"][0]) == "2024-01-31"


def test_an_empty_shard_has_no_rows(tmp_path):
    (tmp_path / "a.jsonl").write_text("")
    (tmp_path / "b.jsonl").write_text('{"a":1}\n')
    with pytest.warns(bw.Warning, match="a.jsonl"):
        assert bw.open([tmp_path / "a.jsonl", tmp_path / "b.jsonl"])[:]["a"].tolist() == [1]


def test_text_that_is_no_json_is_a_format_error():
    with pytest.raises(bw.FormatError, match="'x' is not JSON"):
        bw.Nested(bw.Strings(["x"])).to_list()
