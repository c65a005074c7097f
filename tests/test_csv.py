"""CSV as people save it."""

import csv
import datetime
import io
import json

import batchwell as bw
import pyarrow.csv
import pytest
from helpers import as_lists, every_way
from hypothesis import given
from hypothesis import strategies as st

TEXT = "name,n,x,day\nZoë,1,0.5,2024-01-31\nNA,NA,1234.25,2024-02-01\nnull,3,,2024-02-02\n"
ROWS = {
    "name": ["Zoë", "NA", "null"],
    "n": [1, None, 3],
    "x": [0.5, 1234.25, None],
    "day": [datetime.date(2024, *day) for day in [(1, 31), (2, 1), (2, 2)]],
}


def read(folder, text, encoding="utf-8", **options):
    (folder / "a.csv").write_bytes(text.encode(encoding))
    return as_lists(bw.open(folder / "a.csv", **options)[:])


def dates(*spellings):
    text = TEXT
    for day, spelling in zip(ROWS["day"], spellings, strict=True):
        text = text.replace(str(day), spelling)
    return text


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.rstrip(),
        TEXT.replace("\n", "\n\n  \n"),
        TEXT.replace("\n", ",\n"),
        *(TEXT.replace(",", sign) for sign in ["\t", ";", "|", ", "]),
        "sep=;\n" + TEXT.replace(",", ";"),
        TEXT.replace(",", ";").replace(".", ","),
        TEXT.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        TEXT.replace("1234.25", '"1,234.25"').replace("0.5", "5E-1"),
        '"' + TEXT.replace(",", '","').replace("\n", '"\n"')[:-1],
        dates("31/01/2024", "01/02/2024", "02/02/2024"),
        dates("1/31/2024", "2/1/2024", "2/2/2024"),
        dates("31.01.2024", "1 Feb 2024", "2024/02/02"),
    ],
)
def test_ordinary_variants_give_the_same_rows(tmp_path, text):
    assert read(tmp_path, text) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding", "warning", "options"),
    [
        (TEXT, "cp1252", "Windows-1252", None),
        (TEXT, "utf-16", "UTF-16LE", None),
        (TEXT, "utf-16-be", "UTF-16BE", None),
        ("Sales, by day\n\n" + TEXT, "utf-8", "2 lines above line 3", {"skip_lines": 2}),
        ("Sales,,,\nBy,me,,\n" + TEXT, "utf-8", "skip_lines=2", {"skip_lines": [1, 2]}),
    ],
)
def test_what_is_assumed_is_said(tmp_path, text, encoding, warning, options):
    with pytest.warns(bw.Warning) as said:
        assert read(tmp_path, text, encoding) == ROWS
    assert any(warning in str(each.message) for each in said)
    if options:
        assert read(tmp_path, text, encoding, **options) == ROWS


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (
            "a,d\nx,01/02/2024\n",
            '"d" is "01/02/2024" on line 2.*day_first=',
            {"day_first": True},
            ROWS["day"][1],
        ),
        ('a,d\nx,"1,234"\n', '"d" is "1,234" on line 2.*decimal=', {"decimal": "."}, 1234),
        ("a;d\n0,5;1.234\n", '"d" is "1.234" on line 2.*decimal=', {"decimal": ","}, 1234),
        ("a,d\nkg,mm\n1,5\n2,6\n", r"lines 1 and 2.*skip_lines=\[2\]", {"skip_lines": [2]}, 5),
        ("d,2019,2020\nx,5,7\ny,1,9\n", "line 1.*header=", {"header": True}, "x"),
        ("a,d\n1,2\n3,4,5\n", "line 3: it has 3 fields", {"skip_lines": [3]}, 2),
        ('a,d\n1,2\n3,"4\n', "line 3: a quote", {"skip_lines": [3]}, 2),
        ("good,yes\nbad,no\nfine,yes\n", "line 1.*header=", {"header": ["a", "d"]}, "yes"),
    ],
)
def test_what_is_ambiguous_names_its_option(tmp_path, text, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)
    assert read(tmp_path, text, **options)["d"][0] == expected


def test_a_file_without_a_header(tmp_path):
    with pytest.warns(bw.Warning, match="no header"):
        columns = read(tmp_path, TEXT.partition("\n")[2])
    assert list(columns.values()) == list(ROWS.values())
    assert read(tmp_path, " 1.5  2\n-3 4\n", header=False) == {
        "column_0": [1.5, -3],
        "column_1": [2, 4],
    }


def test_text_stays_text(tmp_path):
    text = "zip,phone,id,ok\n007,+4915112345,123456789012345678901,TRUE\n120,+15550100123,2,false\n"
    assert read(tmp_path, text) == {
        "zip": ["007", "120"],
        "phone": ["+4915112345", "+15550100123"],
        "id": ["123456789012345678901", "2"],
        "ok": [True, False],
    }
    typed = read(tmp_path, text, types={"zip": "int32", "ok": "str", "id": "category"})
    assert (typed["zip"], typed["ok"], typed["id"]) == ([7, 120], ["TRUE", "false"], [0, 1])


def test_a_stray_word_among_numbers(tmp_path):
    text = "a,n\nx,1\ny,#DIV/0!\nz,3\nTotal,4\n"
    with pytest.warns(bw.Warning) as said:
        assert read(tmp_path, text)["n"] == ["1", "#DIV/0!", "3", "4"]
    assert ["line 5" in str(said[0].message), '"#DIV/0!" on line 3' in str(said[1].message)] == [
        True
    ] * 2
    with pytest.raises(bw.FormatError, match=r'"#DIV/0!" on line 3.*no int64'):
        read(tmp_path, text, types={"n": int}, skip_lines=[5])
    assert read(tmp_path, text, na_values="#DIV/0!", skip_lines=[5])["n"] == [1, None, 3]
    with pytest.warns(bw.Warning, match="line 3"):
        assert read(tmp_path, text, types={"n": int}, on_error="skip", skip_lines=[5])["n"] == [
            1,
            3,
        ]


def test_other_encodings_are_not_guessed(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("a,b\n日本語です,1\n".encode("shift_jis"))
    with pytest.raises(bw.FormatError, match=r"line 2: it is not UTF-8.*encoding="):
        bw.open(path)
    with pytest.warns(bw.Warning, match="unpacked copy"):
        assert bw.open(path, encoding="shift_jis")[0]["a"] == "日本語です"


def test_types_come_from_all_files(tmp_path):
    (tmp_path / "1.csv").write_text("a,b,c\n5,7,\n")
    (tmp_path / "2.csv").write_text("c;b;a\nx;01;2,5\n")
    assert as_lists(bw.open(tmp_path)[:]) == {"a": [5, 2.5], "b": ["7", "01"], "c": [None, "x"]}


CELLS = st.text('ab ,;"\n\r\té', max_size=6)


@pytest.mark.filterwarnings("ignore:a quote on line .* takes in line ends")
@given(
    st.lists(
        st.tuples(st.integers(-(2**63), 2**63 - 1), CELLS, st.floats(allow_nan=False)),
        min_size=1,
        max_size=9,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 40, None]),
)
def test_rows_equal_what_python_wrote(fresh, rows, separator, quoting, block_bytes):
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(
        [("n", "s", "x"), *rows]
    )
    (path := fresh() / "a.csv").write_bytes(text.getvalue().encode())
    n, s, x = every_way(bw.open(path, types={"s": str}, block_bytes=block_bytes)).values()
    assert list(zip(n, [cell or "" for cell in s], x, strict=True)) == rows


def test_quoted_line_ends_across_many_chunks(tmp_path):
    rows = [(n, f'say "{n}",\r\n' * (n % 5) + '5" disk') for n in range(120_000)]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("n", "s"), *rows])
        file.write('7,bare " quote\r\n8,"bad"x\r\n9,end\r\n')
    with pytest.warns(bw.Warning, match="line 360003: text follows a closing quote"):
        ours = as_lists(bw.open(tmp_path / "a.csv", on_error="skip")[:])
    assert list(zip(*ours.values(), strict=True)) == [*rows, (7, 'bare " quote'), (9, "end")]


@pytest.mark.parametrize("block_bytes", [1, 300, None])
def test_the_corpus(corpus, block_bytes):
    paths = sorted(corpus.glob("csv/**/*.csv"))
    for path in paths:
        with path.open(newline="", encoding="utf-8") as file:
            names, *rows = csv.reader(file)
        texts = every_way(bw.open(path, types=dict.fromkeys(names, str), block_bytes=block_bytes))
        assert [[cell or "" for cell in row] for row in zip(*texts.values(), strict=True)] == rows
        if "spectrum" in str(path):
            twin = path.parents[1] / "json" / f"{path.stem}.json"
            records = json.loads(twin.read_text())
            assert as_lists(bw.open(twin)[:]) == {
                name: [r[name] for r in records] for name in names
            }
        else:
            typed = every_way(bw.open(path, block_bytes=block_bytes), threads=(1, 2, 8))
            assert typed == pyarrow.csv.read_csv(path).to_pydict()
    assert len(paths) == 13


@pytest.mark.parametrize(
    ("text", "options", "warning"),
    [
        ("id,tokens\n1,101 202 303\n2,7\n", {"decimal": "."}, "with thousands"),
        ('id,ids\n1,"101,202"\n2,"7,303,404"\n', {}, "with thousands"),
        ("id\tlabels\n1\t1,2\n2\t4,10\n", {}, "decimal comma"),
        ("a,b\n1,1\n,\n3,3\n", {}, "keep_empty_rows"),
        ('id\ttext\n1\t"Hello\n2\tplain\n3\tgoodbye."\n4\tx\n', {}, "quotes=False"),
    ],
)
def test_a_reading_that_may_lose_something_warns(tmp_path, text, options, warning):
    with pytest.warns(bw.Warning, match=warning):
        read(tmp_path, text, **options)


@pytest.mark.parametrize(
    ("text", "options", "column"),
    [
        ('a\tb\n"hi" he said\t1\n"x\t2\n', {"quotes": False}, ['"hi" he said', '"x']),
        ("a,b\n1,1\n,,,\n3,3\n", {"keep_empty_rows": False}, [1, 3]),
        ("a,b\n1,1\n,\n3,3\n", {"keep_empty_rows": True}, [1, None, 3]),
        ('"a","b"\n"1","1"\n"",""\n"3","3"\n', {}, [1, None, 3]),
        ("b,a\nx,1\ny,2\n\nz,?\nw,4\nv,5\nu,6\n", {"na_values": "?"}, [1, 2, None, 4, 5, 6]),
        ("a\n1.0\n1234567890123456789\n", {"types": {"a": "int64"}}, [1, 1234567890123456789]),
        ("a\n20240131\n", {"types": {"a": "datetime64[D]"}}, [datetime.date(2024, 1, 31)]),
    ],
)
def test_awkward_tables_keep_their_values(tmp_path, text, options, column):
    assert read(tmp_path, text, **options)["a"] == column


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("39,?,77516,13\n50,6,83311,13\n38,4,215646,9\n53,2,234721,7\n", {}, "header=True"),
        ("a;b\n1.234;5\n12.500;6\n980;7\n", {}, "decimal="),
        ("a\n2024\n", {"types": {"a": "datetime64[D]"}}, "line 2.*no date"),
        ("a\n300\n", {"types": {"a": "uint8"}}, 'a.csv: row 0: "a" is "300"'),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, text, options, message):
    with pytest.raises(bw.Error, match=message):
        read(tmp_path, text, **options)


@pytest.mark.parametrize(
    ("cells", "dtype", "options"),
    [
        (["300", "1"], "uint8", {}),
        (["1e300", "1"], "float32", {}),
        (["01/13/2024", "13/01/2024"], "datetime64[D]", {"day_first": True}),
    ],
)
def test_skipping_leaves_out_every_value_that_misses_its_type(tmp_path, cells, dtype, options):
    text = f"a,b\n{cells[0]},0\n{cells[1]},1\n"
    with pytest.warns(bw.Warning, match="1 in all"):
        assert read(tmp_path, text, types={"a": dtype}, on_error="skip", **options)["b"] == [1]


def test_files_with_different_separators_settle_nothing_for_each_other(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1.234,2\n")
    (tmp_path / "b.csv").write_text("a;b\n3,5;1\n")
    with pytest.raises(ValueError, match="decimal="):
        bw.open(tmp_path / "*.csv")


def test_a_state_is_stale_once_dates_are_read_the_other_way(tmp_path):
    (tmp_path / "a.csv").write_text("a\n01/02/2024\n")
    first, second = (bw.Loader(bw.open(tmp_path / "a.csv", day_first=f), 1) for f in (True, False))
    with pytest.raises(bw.StaleError):
        second.load_state_dict(first.state_dict())
