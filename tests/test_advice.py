"""Calls that would mislead give a message, and following its advice gives the right rows."""

import ast
import bz2
import csv
import gzip
import json
import pickle
import re
import warnings

import anndata as ad
import batchwell as bw
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from helpers import as_lists, command, every_way, write_h5


def advice(call):
    """The only error or warning of `call`."""
    with pytest.raises((bw.Error, bw.Warning)) as caught:
        call()
    return str(caught.value)


def advised(message, option):
    """The value that the message gives for `option`, as Python reads it."""
    rest = message[re.search(rf"\b{option}=[^ ,]", message).end() - 1 :]
    for end in range(1, len(rest) + 1):
        try:
            return {option: ast.literal_eval(rest[:end])}
        except (SyntaxError, ValueError):
            continue
    raise AssertionError(message)


def follow(source, option, **options):
    message = advice(lambda: bw.open(source, **options)[:])
    return as_lists(bw.open(source, **options | advised(message, option))[:])


TEXTS = [
    ("a.csv", "y\n1.5\n\n3.5\n\n", "keep_empty_rows", {"y": [1.5, None, 3.5, None]}),
    ("a.csv", 'n,s\n1,"a \\"b\\", c\\\\"\n', "escape", {"n": [1], "s": ['a "b", c\\']}),
    ("a.csv", "n\n0.5\n9007199254740993\n", "types", {"n": [0.5, 2.0**53]}),
    ("a.jsonl", '{"n": [0.5, 9007199254740993]}', "types", {"n": [[0.5, 2.0**53]]}),
    ("a.json", '{"v": "]", "data": [{"n": 1},\n{"n": 2}], "z": [{}]}', "field", {"n": [1, 2]}),
    ("a.json", '{"data": [\n{"n": 1},\n{"n": 2}\n]}', "field", {"n": [1, 2]}),
    ("a.edges", "0 1 0,5\n", "types", {"source": [0], "target": [1], "column_2": ["0,5"]}),
    (
        "a.edges",
        "New York\tBoston\nSan Jose\tReno\n",
        "separator",
        {"source": ["New York", "San Jose"], "target": ["Boston", "Reno"]},
    ),
    (
        "a.edges",
        "0 1 2\n1 2 3\n2 0 x\n",
        "types",
        {"source": [0, 1, 2], "target": [1, 2, 0], "column_2": ["2", "3", "x"]},
    ),
]


@pytest.mark.parametrize(("name", "text", "option", "expected"), TEXTS)
def test_advice_for_text(tmp_path, name, text, option, expected):
    (path := tmp_path / name).write_text(text)
    assert follow(path, option) == expected


def test_advice_for_a_category_that_means_missing(tmp_path):
    (path := tmp_path / "a.csv").write_text("n,sex\n1,f\n2,NA\n3,m\n")
    assert follow(path, "na_values", types={"sex": "category"})["sex"] == [0, None, 1]
    assert bw.open(path, types={"sex": "category"}, na_values=[""])[1]["sex"] == 0


@pytest.mark.parametrize(
    ("first", "second", "option", "options", "expected"),
    [
        ({"a": [1]}, {"a": [2], "b": [3]}, "missing_columns", {}, {"a": [1, 2], "b": [None, 3]}),
        ({"a": [1]}, {"b": [3]}, "missing_columns", {"columns": "b"}, {"b": [None, 3]}),
        (
            {"a": [[1]]},
            {"a": pa.array([[2]], pa.list_(pa.int64(), 1))},
            "types",
            {},
            {"a": [[1], [2]]},
        ),
        ({"a": [b"x"]}, {"a": ["y"]}, "types", {}, {"a": ["x", "y"]}),
        ({"a": [1]}, {"a": pa.array([2], pa.date32())}, "types", {}, {"a": [1, 2]}),
    ],
)
def test_advice_for_shards(tmp_path, first, second, option, options, expected):
    for nth, columns in enumerate([first, second]):
        pq.write_table(pa.table(columns), tmp_path / f"{nth}.parquet")
    assert follow(tmp_path, option, **options) == expected


@pytest.mark.parametrize(
    ("folders", "option"), [(["train", "test"], "split"), (["k=1", "k=2"], "partitions")]
)
def test_advice_for_folders(tmp_path, folders, option):
    for nth, name in enumerate(folders):
        (tmp_path / name).mkdir()
        pq.write_table(pa.table({"n": [nth]}), tmp_path / name / "0.parquet")
    assert follow(tmp_path, option) == (
        {"n": [0]} if option == "split" else {"n": [0, 1], "k": [1, 2]}
    )


def test_advice_for_episodes_and_pytables(tmp_path):
    demos = {
        f"data/demo_{n}/{name}": np.full(n + 1, n) for n in range(3) for name in ("act", "obs/x")
    }
    path = write_h5(tmp_path / "a.h5", **demos, **{"mask/train": np.zeros(9)})
    assert follow(path, "columns") == {
        f"data/*/{name}": [0, 1, 1, 2, 2, 2] for name in ("act", "obs/x")
    }
    store = write_h5(
        tmp_path / "b.h5", **{"df/table": np.arange(2), "df/_i_table/index/sorted": np.zeros(9)}
    )
    assert bw.open(store).columns == ["df/table"]


def test_cameras_and_files_that_are_episodes(tmp_path):
    for nth in range(2):
        write_h5(
            tmp_path / f"episode_{nth}.h5",
            **dict.fromkeys(["act", "cam/top", "cam/wrist"], np.full(2, nth)),
        )
    assert '"cam/top", "cam/wrist"' in advice(lambda: bw.open(tmp_path, "cam/*"))
    assert len(bw.open(tmp_path, ["cam/*", "@episode"])) == 8
    steps = bw.open(tmp_path, "act")
    within = advised(advice(lambda: steps.windows(2)), "within")
    assert steps.windows(2, **within)[:]["act"].tolist() == [[0, 0], [1, 1]]


def test_an_edge_split_that_leaks():
    ring = np.array([np.arange(50), np.roll(np.arange(50), 1)])
    edges = bw.Graph(np.hstack([ring, ring[::-1]])).edges
    message = advice(lambda: edges.split([0.8, 0.2]))
    once = eval(re.search(r"edges\.filter\(.*\)\)", message)[0])
    assert len(bw.Graph(once).edges.split([0.8, 0.2])[1]) == 10
    directed = np.array([[1, 2, 3, 4, 5], [2, 1, 2, 3, 1]])
    for seed in range(8):
        assert len(bw.Graph(directed).edges.split([0.2, 0.8], seed)[1]) == 4


def test_graph_columns_are_renamed(tmp_path):
    np.savez(path := tmp_path / "a.npz", edge_index=[[0, 1], [1, 2]], feat=np.ones((3, 4)))
    assert bw.Graph.open(path, nodes={"x": "feat"}).nodes.schema["x"].shape == (4,)


def grid(path, hours, lat=(1.0, 2.0)):
    times = np.datetime64("2020-01-01", "ns") + np.array(hours, "m8[h]")
    values = (("time", "lat"), np.ones((len(hours), len(lat))))
    xr.Dataset({"v": values}, {"time": times, "lat": list(lat)}).to_netcdf(path)
    return path


def test_sources_side_by_side_are_checked_as_paths_and_as_datasets(tmp_path):
    base = grid(tmp_path / "a.nc", [0, 6, 12])
    for other in (
        grid(tmp_path / "later.nc", [6, 12, 18]),
        grid(tmp_path / "moved.nc", [0, 6, 12], (1.0, 3.0)),
    ):
        for left, right in [
            (base, other),
            (bw.open(base), other),
            (bw.open(base), bw.open(other, "v")),
        ]:
            message = advice(lambda: bw.open({"a": left, "b": right}))  # noqa: B023
            both = bw.open({"a": left, "b": right}, **advised(message, "check_coordinates"))
            assert "differs between" in message and len(pickle.loads(pickle.dumps(both))) == 3
    ds, later = bw.open(base), bw.open(tmp_path / "later.nc")
    assert len(bw.open({"a": ds.subset([1, 2]), "b": later.subset([0, 1])})) == 2
    with pytest.warns(bw.Warning, match="first in row 0"):
        bw.open({"a": ds.subset([0, 1]), "b": ds.subset([1, 2])})
    with pytest.warns(bw.Warning, match='region= does not apply to the source "a"'):
        bw.open({"a": ds}, region={"lat": slice(1)})
    assert [len(ds.filter(bw.col("time") < year)) for year in ("2020", "2020-02", "2021")] == [
        0,
        3,
        3,
    ]


def test_cells_side_by_side_in_another_order(tmp_path):
    cells = ad.AnnData(np.eye(3, dtype="f4"), pd.DataFrame(index=list("abc")))
    (
        cells.write_h5ad(rna := tmp_path / "rna.h5ad"),
        cells[::-1].write_h5ad(atac := tmp_path / "atac.h5ad"),
    )
    assert "obs_names" in advice(lambda: bw.open({"rna": bw.open(rna, "X"), "atac": atac}))
    assert len(bw.open({"rna": rna, "atac": bw.open(atac).subset([2, 1, 0])})) == 3


def test_netcdf_equals_xarray_on_bounds_missing_values_and_origins(tmp_path):
    origins = ["2000-01-01 12:00:00 -600", "20000101", "20000101T0630", "2000-01-01_06:00:00"]
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("row", 2)
        for nth, origin in enumerate(origins):
            file.createVariable(f"t{nth}", "f8", "row")[:] = [0, 1]
            file[f"t{nth}"].units = f"days since {origin}"
        file.createVariable("name", str, "row", fill_value="NA")[0] = "a"
    more = {"lead": ("row", pd.to_timedelta(["1h", None])), "town": ("row", ["Köln\x80", "a"])}
    xr.Dataset(more).to_netcdf(
        path, "a", encoding={"town": {"dtype": "S1", "_Encoding": "latin-1"}}
    )
    ours, theirs = bw.open(path)[:], xr.open_dataset(path, decode_timedelta=True)
    for name, values in theirs.items():
        assert ours.missing(name).tolist() == values.isnull().values.tolist(), name
        assert name == "lead" or ours[name][0] == values.values[0], name


def test_groups_have_their_own_coordinates_and_bounds(tmp_path):
    for nth, starts in enumerate([{"a": 5, "b": 0}, {"a": 3, "b": 2}]):
        with netCDF4.Dataset(tmp_path / f"{nth}.nc", "w") as file:
            for name, start in starts.items():
                (group := file.createGroup(name)).createDimension("time", 2)
                group.createDimension("ends", 2)
                group.createVariable("time", "f8", "time")[:] = [start, start + 1]
                group["time"].setncatts(
                    {"units": "days since 2000-01-01", "calendar": "noleap", "bounds": "bnds"}
                )
                group.createVariable("bnds", "f8", ("time", "ends"))[:] = start
                group["bnds"].units = "days since 2000-01-01"
    with pytest.warns(bw.Warning, match="stays as numbers"):
        found = [
            bw.open(tmp_path, f"{name}/bnds")[:][f"{name}/bnds"][:, 0].tolist() for name in "ab"
        ]
    assert found == [[3, 3, 5, 5], [0, 0, 2, 2]]


def test_escapes_equal_pythons_csv_across_chunks(tmp_path):
    rng = np.random.default_rng(0)
    texts = ["x" + "".join(rng.choice(list('ab",\n\\ '), 12)) + "y" * 400 for _ in range(3000)]
    for nth, quoting in enumerate([csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONE]):
        with open(path := tmp_path / f"{nth}.csv", "w", newline="") as file:
            writer = csv.writer(file, escapechar="\\", doublequote=False, quoting=quoting)
            writer.writerows([("n", "s"), *enumerate(texts)])
        assert bw.open(path, escape="\\")[:]["s"].to_list() == texts


@pytest.mark.parametrize(
    ("name", "text", "warning", "expected"),
    [
        (
            "a.tsv",
            '"s"\t"t"\n"g"\t1\t2\n"h"\t4\t5\n',
            "as R",
            {"column_0": ["g", "h"], "s": [1, 4], "t": [2, 5]},
        ),
        ("a.csv", '""\n' * 60 + "4.5\n", "only missing", {"column_0": [None] * 60 + [4.5]}),
        (
            "a.jsonl",
            '{"s": "a\\ud83d", "\\udc00": ["\\ud83d\\ude00\\\\ud83d"]}',
            "surrogate",
            {"s": ["a\ufffd"], "\ufffd": [["😀\\ud83d"]]},
        ),
        ("a.json", '{"x": {"0": 1.5}}', "orient", {"x/0": [1.5]}),
        (
            "a.edges",
            "New York\tReno\nReno\tSan Jose\n",
            None,
            {"source": ["New York", "Reno"], "target": ["Reno", "San Jose"]},
        ),
        (
            "a.edges",
            '"0" "1" n/a\n"1" "2" 1.5\n',
            None,
            {"source": [0, 1], "target": [1, 2], "column_2": [None, 1.5]},
        ),
        ("a.edges", '"a b" c\n', None, {"source": ["a b"], "target": ["c"]}),
    ],
)
def test_text_as_its_writers_leave_it(tmp_path, name, text, warning, expected):
    (path := tmp_path / name).write_text(text)
    with pytest.warns(bw.Warning, match=warning) if warning else warnings.catch_warnings():
        assert every_way(bw.open(path)) == expected


def test_records_under_a_key(tmp_path):
    records = [{"n": n, "s": '"]}' * 200} for n in range(3000)]
    document = json.dumps(
        {"before": {"data": 1, "pad": "x" * (2 << 20)}, "data": records, "n": 0}, indent=1
    )
    (path := tmp_path / "a.json").write_text(document)
    assert bw.open(path, field="data", memory_bytes=1 << 20)[:]["n"].tolist() == list(range(3000))
    for text, field, reason in [
        (document, "x", 'no key of the document, which has "before", "data", "n"'),
        (document, "n", "must name an array"),
        (document + document, "data", "more after the end"),
        (document[:-3], "data", "cut short"),
        ('{\n"data": [\n{"n": 1},\n{"n": oops}]}', "data", "line 4"),
    ]:
        path.write_text(text)
        with pytest.raises(bw.Error, match=reason):
            bw.open(path, field=field)


def test_one_warning_counts_all_unpacked_copies(tmp_path):
    for nth in range(12):
        ending, compress = [("gz", gzip.compress), ("bz2", bz2.compress)][nth % 2]
        (tmp_path / f"{nth}.jsonl.{ending}").write_bytes(compress(b'{"n": %2d}\n' % nth))
    with pytest.warns(bw.Warning, match="^6 files .* of 60 B in all") as caught:
        assert bw.open(tmp_path)[:]["n"].tolist() == list(range(12))
    assert len(caught) == 1


def test_numpy_files_with_odd_names_or_several_arrays(tmp_path):
    fields = np.ones(1, [(name, "f4") for name in ("\ufeffid", "a\xa0b", "\U000e0001")])
    np.save(path := tmp_path / "a.npy", fields), np.savez(tmp_path / "b.npz", data=fields)
    expected = [f"data/{name}" for name in fields.dtype.names]
    assert bw.open(path).columns == bw.open(tmp_path / "b.npz").columns == expected
    with path.open("ab") as file:
        np.save(file, fields)
    assert "after its first array" in advice(lambda: bw.open(path))


def test_names_cannot_forge_output(tmp_path):
    (tmp_path / "a\x1b[2J\nb.jsonl").write_text(json.dumps({"k" * 70_000: 1}) + "\n{")
    for message in (
        advice(lambda: bw.open(tmp_path)),
        advice(lambda: bw.open(tmp_path, on_error="skip")),
    ):
        assert message.isprintable() and r"a\u{1b}[2J\nb.jsonl" in message
    for name in ("inspect", "verify"):
        done = command(name, tmp_path, "--on-error", "skip")
        assert done.returncode == 0 and "\nb.jsonl" not in done.stdout + done.stderr


def test_arrays_of_differing_shapes_are_shown_as_arrays(tmp_path):
    for side in (2, 3):
        with h5py.File(tmp_path / f"{side}.h5", "w") as file:
            file["x"] = np.zeros((side, side, 4), "i2")
    assert '"x": int16 (None, None, 4)' in repr(bw.open(tmp_path, rows="file"))
