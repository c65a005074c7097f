"""The files, options and views that `save_release.py` saves samples of."""

import gzip
import json
from pathlib import Path

import anndata as ad
import batchwell as bw
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from helpers import features, write_h5

ROWS = np.arange(14)
NUMBERS = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "float32", "float64"),
]
TIMES = [f"datetime64[{unit}]" for unit in ("W", "D", "h", "m", "s", "ms", "us", "ns")]
# The key of a text index escapes some of these characters, and not others.
ODD = [
    "größe",
    "名前😀",
    'a"b',
    "it's",
    "a\\b",
    "a\tb\r\n",
    "e\u0301",
    "\u0301",
    "\u200b\xa0\x7f\0",
]

#: Each sample's source, and its options for `bw.open`.
OPENED = {
    "parquet": ("a.parquet", {}),
    "parquet_typed": ("a.parquet", {"columns": ["n", "text"], "types": {"n": "float32"}}),
    "arrow_file": ("a.arrow", {}),
    "arrow_stream": ("stream.arrow", {}),
    "netcdf3": ("classic.nc", {}),
    "netcdf4": ("era/0.nc", {}),
    "netcdf4_undecoded": ("era/0.nc", {"dim": "time", "decode": False}),
    "h5ad": ("cells/0.h5ad", {"columns": ["X", "obs/type", "obsm/pca"]}),
    "h5ad_by_column": ("cells/1.h5ad", {"dense": True}),
    "h5ad_long": ("long.h5ad", {"columns": ["X"]}),
    "hdf5": ("a.h5", {}),
    "hdf5_long_text": ("long.h5", {}),
    "npz": ("plain.npz", {}),
    "npz_compressed": ("packed.npz", {}),
    "csv": ("a.csv", {}),
    "csv_typed": ("a.csv", {"types": {"n": "int8", "text": "category"}}),
    "csv_gzip": ("a.csv.gz", {}),
    "csv_every_option": (
        "german.csv",
        {
            "encoding": "windows-1252",
            "on_error": "skip",
            "block_bytes": 60,
            "separator": ";",
            "quotes": False,
            "keep_empty_rows": True,
            "decimal": ",",
            "header": True,
            "skip_lines": [1, 2, 5],
            "day_first": True,
            "na_values": ["ungültig", "-"],
        },
    ),
    "csv_other_values": (
        "a.csv",
        {
            "encoding": "UTF-8",
            "separator": ",",
            "quotes": True,
            "keep_empty_rows": False,
            "decimal": ".",
            "header": False,
            "skip_lines": 3,
            "day_first": False,
        },
    ),
    "csv_odd_text": ("wide.csv", {"header": ODD, "na_values": ["", *ODD]}),
    "csv_odd_types": (
        "wide.csv",
        {"header": ODD, "on_error": "skip", "types": dict.fromkeys(ODD, "uint8")},
    ),
    **{
        f"csv_separator_{ord(sign)}": (f"separator_{ord(sign)}.csv", {"separator": sign})
        for sign in "\t '\\\x1f"
    },
    "csv_skip": ("bad.csv", {"on_error": "skip"}),
    "csv_skip_typed": (
        "bad.csv",
        {"on_error": "skip", "types": {"text": "category", "n": "int8", "id": "bytes"}},
    ),
    "csv_skip_as_text": ("bad.csv", {"on_error": "skip", "types": {"id": "str", "n": "int8"}}),
    "csv_skip_every_type": (
        "types.csv",
        {"on_error": "skip", "types": {name: name for name in NUMBERS + TIMES}},
    ),
    "jsonl": ("a.jsonl", {}),
    "jsonl_skip_typed": (
        "a.jsonl",
        {"on_error": "skip", "day_first": True, "types": {"n": "uint8", "tokens": "json"}},
    ),
    "lines": ("a.txt", {}),
    "lines_with_options": ("a.txt", {"format": "text", "encoding": "utf-8", "block_bytes": 30}),
    "ctf": ("a.ctf", {}),
    "ctf_streams": ("a.ctf", {"streams": {"wört": ["sparse", 20], "pose": ["dense", 2]}}),
    "edges": ("a.edges", {}),
    "edges_typed": ("a.edges", {"types": {"source": "str", "column_2": "float32"}}),
    "joined_formats": (["a.parquet", "a.arrow", "a.csv"], {"columns": ["n", "text"]}),
    "joined_netcdf": ("era/*.nc", {}),
    "joined_h5ad": ("cells", {"columns": ["X", "obs/type"], "genes": "union"}),
    "many_hdf5": ("many_hdf5", {}),
    "many_hdf5_as_rows": ("many_hdf5", {"rows": "file", "columns": ["y"]}),
    "many_jsonl": ("many_jsonl/*.jsonl", {}),
    "many_npy": ("many_npy", {}),
    "many_parquet": ("many_parquet", {}),
}


def views():
    """More datasets to pickle, from the files in the working folder."""
    table, arrays, era = bw.open("a.parquet", ["n", "text"]), bw.open("a.h5"), bw.open("era")
    in_memory = bw.from_arrays({"n": ROWS[::2], "more": [[n] * (n % 3) for n in range(7)]})
    return {
        "beside": bw.open({"a": "plain.npz", "b": table, "c": ["a.txt"]}),
        "region": bw.open("era", {"t": "t2m"}, region={"lat": slice(1, None, 2)}),
        "genes": bw.open("cells", "X", genes=["g3", "g1"], dense=True, check_coordinates=False),
        "caches": bw.open("a.h5", "x", memory_bytes=1 << 20, disk_cache_bytes=1 << 20),
        "file_column": bw.open("many_npy", {"x": "data", "file": "@file"}).select("x"),
        "in_memory": in_memory,
        "subsets": arrays.subset(slice(1, 13)).subset(ROWS[:12] != 4).subset([9, 0, 0, 5, 3, 7]),
        "split": table.split([0.3, 0.7], seed=4, by="text")[1].select({"m": "n"}),
        "filter": table.filter((bw.col("n") > 2) & ~bw.col("text").isin(["row 1"])),
        "join": table.join(in_memory, "n", how="left"),
        "pack": table.pack("text"),
        "windows": era.windows({"x": ("t2m", [-1, 0]), "y": ("t2m", [2])}, stride=3, pad=True),
        "patches": arrays.select("x").patches((2,), 2, seed=1),
        "edge_list": bw.Graph.open("a.edges").edges,
    }


def _table(rows):
    return pa.table(
        {
            "n": rows * 30,
            "text": [f"row {row % 5}" for row in rows],
            "tokens": [None if row == 3 else list(range(row % 4)) for row in rows],
        }
    )


def _tables():
    table = _table(ROWS)
    pq.write_table(table, "a.parquet", row_group_size=6, data_page_size=1, write_batch_size=4)
    for name, writer in [("a.arrow", pa.ipc.new_file), ("stream.arrow", pa.ipc.new_stream)]:
        options = pa.ipc.IpcWriteOptions(compression="zstd" if name == "a.arrow" else None)
        with writer(name, table.schema, options=options) as file:
            file.write_table(table, 5)


def _netcdf(path, format, first):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("time", None), file.createDimension("lat", 3)
        time = file.createVariable("time", "f8", "time")
        time.units, time[:] = "hours since 2000-01-01", ROWS + first
        file.createVariable("lat", "f4", "lat")[:] = [10, 20, 30]
        chunks = {"zlib": True, "chunksizes": (4, 2)} if format == "NETCDF4" else {}
        t2m = file.createVariable("t2m", "i2", ("time", "lat"), fill_value=-1, **chunks)
        t2m.scale_factor, t2m.add_offset = 0.5, 200.0
        t2m[:] = np.ma.masked_equal(features(ROWS + first, 3), 9) + 200


def _arrays():
    x = features(ROWS, 3)
    text = np.array([f"é{row}" for row in ROWS], h5py.string_dtype())
    write_h5("a.h5", x=(x, {"chunks": (4, 2), "compression": 1}), y=ROWS, text=text)
    np.savez("plain.npz", x=x, y=ROWS), np.savez_compressed("packed.npz", x=x, y=ROWS)
    _netcdf("classic.nc", "NETCDF3_CLASSIC", 0)
    for nth, form in enumerate([sp.csr_matrix, sp.csc_matrix]):
        # The names are in the opposite order to the times.
        _netcdf(f"era/{nth}.nc", "NETCDF4", len(ROWS) * (1 - nth))
        obs = pd.DataFrame({"type": pd.Categorical(["B", "TN"[nth]] * 7)}, ROWS.astype(str))
        genes = pd.DataFrame(index=[f"g{gene + nth}" for gene in range(3)])
        ad.AnnData(form(x % 3), obs, genes, obsm={"pca": x[:, :2]}).write_h5ad(
            f"cells/{nth}.h5ad", compression="gzip"
        )


def _long():
    """Only many strings, or many sparse rows, get a second index beside that of their file."""
    text = np.full(1 << 14, "", h5py.string_dtype())
    text[:5] = list("abcde")
    write_h5("long.h5", text=(text, {"compression": 9, "shuffle": True}))
    ad.AnnData(sp.csr_matrix(np.eye(3, dtype="f4"))).write_h5ad("long.h5ad")
    with h5py.File("long.h5ad", "r+") as file:
        del file["obs/_index"], file["X/indptr"]
        file["X"].attrs["shape"] = [rows := 1 << 18, 3]
        file.create_dataset("obs/_index", (rows,), "S1", chunks=True)
        file.create_dataset("X/indptr", data=np.arange(rows + 1).clip(max=3), compression=9)


def _lines(path, head, line, encoding="utf-8"):
    Path(path).write_text(head + "".join(f"{line(row)}\n" for row in ROWS.tolist()), encoding)


def _text():
    _lines("a.csv", "n,text\n", lambda n: f'{n},"row, {n % 5}"')
    Path("a.csv.gz").write_bytes(gzip.compress(Path("a.csv").read_bytes(), mtime=0))
    _lines(
        "german.csv",
        'Umsätze\nin €\ntag;größe;name\n01/02/2024;ungültig;"a\nnotes\n;;\n1;2;3;4\n',
        lambda n: f"0{n % 9 + 1}/03/2024;{n},5;ä{n}",
        "windows-1252",
    )
    _lines("wide.csv", "", lambda n: ",".join([str(n * 20)] * len(ODD)))
    for sign in "\t '\\\x1f":
        _lines(f"separator_{ord(sign)}.csv", f"a{sign}b\n", f"{{0}}{sign}x{{0}}".format)
    _lines("bad.csv", "n,text,id\n1,2\n", lambda n: f"{n * 11},t{n % 3},{n}")
    _lines(
        "types.csv",
        ",".join(NUMBERS + TIMES) + "\n",
        lambda n: ",".join([str(n % 2 if n < 5 else -1)] * 12 + [f"197{n % 2 * 6}-01-01"] * 8),
    )
    records = _table(ROWS).to_pylist()
    _lines("a.jsonl", "", lambda n: json.dumps(records[n] | {"meta": {"odd": n % 2 == 1}}))
    _lines("a.txt", "", lambda n: f"the line é{n}")
    _lines("a.ctf", "", lambda n: f"{n // 2} |wört {n}:1 |pose {n} 0.5")
    _lines("a.edges", "# a ring\n", lambda n: f"{n} {(n + 1) % 14} {n / 2}")


def _many():
    """A fingerprint takes fewer samples of each array where there are over 64."""
    for nth in range(70):
        rows = np.arange(3) + 3 * nth
        chunks = {"chunks": (1,), "compression": 1}
        write_h5(f"many_hdf5/{nth}.h5", x=(rows.astype("u1"), chunks), y=rows)
    for nth in range(41):
        np.save(f"many_npy/{nth}.npy", np.arange(nth % 3, dtype="i2") + nth)
        Path(f"many_jsonl/{nth}.jsonl").write_text(json.dumps({"n": nth / 2 if nth else 0}))
        pq.write_table(_table(ROWS[:1] + nth).select(["n", "text"]), f"many_parquet/{nth}.parquet")


def write():
    """Writes the files into the working folder."""
    for folder in ("era", "cells", "many_hdf5", "many_jsonl", "many_npy", "many_parquet"):
        Path(folder).mkdir()
    _tables(), _arrays(), _long(), _text(), _many()
