"""Files past the limits, and damaged ones, in a process that may map only 2 GiB."""

import gzip
import re
import struct

import anndata as ad
import h5py
import nibabel
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import seeds
from helpers import run_python

CAPPED = """
import resource, warnings
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
"""


@pytest.fixture(autouse=True)
def _few_mappings(monkeypatch):
    """Else each thread reserves a share of the cap, and the outcome depends on the CPUs."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")


def text(content):
    return lambda path: path.write_bytes(content())


def packed(start, piece, times):
    """Members of a gzip file follow each other, so a huge text costs little to write."""
    return lambda path: path.write_bytes(gzip.compress(start) + gzip.compress(piece) * times)


def npy(descr, shape):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return text(lambda: b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header + bytes(64))


def hdf5(fill):
    def write(path):
        with h5py.File(path, "w", libver="latest") as file:
            fill(file)

    return write


def huge_chunk(compression, side):
    def fill(file):
        shape = (side, side)
        x = file.create_dataset("x", shape, "u1", chunks=shape, compression=compression)
        x.id.write_direct_chunk((0, 0), b"too short")

    return hdf5(fill)


def chain_of_links(file):
    file["0"] = [1]
    for nth in range(1, 40):
        file[str(nth)] = h5py.SoftLink(f"/{nth - 1}")
    file["x"] = h5py.SoftLink("/39")


def nested_type(file):
    dtype = np.dtype("u1")
    for _ in range(20):
        dtype = np.dtype([("a", dtype)])
    file["x"] = np.zeros(1, dtype)


def virtual_loop(file):
    layout = h5py.VirtualLayout((4,), "u1")
    layout[:] = h5py.VirtualSource(".", "x", (4,))
    file.create_virtual_dataset("x", layout)


def many_cells(path):
    ad.AnnData(sp.csc_matrix(np.ones((1, 1)))).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        file["X"].attrs["shape"] = [2**31 - 1, 1]
        del file["obs/_index"]
        file.create_dataset("obs/_index", (2**31 - 1,), "S1", chunks=(1 << 20,))


def many_categories(path):
    ad.AnnData(np.ones((1, 1)), {"c": pd.Categorical(["a"])}).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        del file["obs/c/categories"]
        file.create_dataset("obs/c/categories", (1 << 28,), "S1", chunks=(1 << 20,))


def unwritten(shape, dtype, chunks):
    return hdf5(lambda file: file.create_dataset("x", shape, dtype, chunks=chunks))


def deep_parquet(path):
    column = pa.array([1])
    for _ in range(1000):
        column = pa.StructArray.from_arrays([column], ["a"])
    pq.write_table(pa.table({"x": column}), path, store_schema=False)


def repetitive_parquet(path):
    column = pa.DictionaryArray.from_arrays(np.zeros(30_000, "i4"), ["a" * 100_000])
    pq.write_table(pa.table({"x": column}), path, store_schema=False, write_statistics=False)


def netcdf(*words):
    return text(lambda: b"CDF\x01" + struct.pack(f">{len(words)}I", *words) + bytes(64))


MIB = 1 << 20
PAST_LIMITS = {
    "record.jsonl.gz": (packed(b'{"x": "', b"a" * MIB, 3000), "line 1: a record has over 128"),
    "quote.csv.gz": (packed(b'x,y\n1,2\n3,"', b"a" * MIB, 3000), "line 3: a record has over 128"),
    "commas.csv.gz": (packed(b"x,y\n1,2\n", b"," * MIB, 100), "line 3.*over a million fields"),
    "fields.edges.gz": (packed(b"1 2\n2 3\n", b"1 " * MIB, 50), "line 3.*needs 2 fields"),
    "values.ctf.gz": (packed(b"|x 1\n", b"|x 1" * MIB, 25), "line 2.*two samples"),
    "columns.csv": (text(lambda: b"x," * 200_000 + b"x\n" + b"1," * 200_000 + b"1\n"), "100000"),
    "header.csv": (text(lambda: b"x," * MIB + b"x\n"), "no row that ends within 1 MiB"),
    "keys.jsonl": (text(lambda: b"".join(b'{"%d": 1}\n' % n for n in range(200_000))), "100000"),
    "streams.ctf": (
        text(lambda: b"".join(b"|s%d 1\n" % n for n in range(200_000))),
        "1000 streams",
    ),
    "nesting.jsonl": (
        text(lambda: b'{"x": ' + b"[" * MIB + b"]" * MIB + b"}"),
        "line 1.*recursion",
    ),
    "rank.npy": (npy("'u1'", (1,) * 65), "axes"),
    "rows.npy": (npy("'u1'", (2**40, 2**20)), "cut short"),
    "element.npy": (npy("'S9999999999'", (0,)), "element"),
    "nesting.npy": (npy("[" * 9999 + "]" * 9999, (1,)), "header"),
    "block.h5": (huge_chunk("gzip", 60_000), "cannot allocate"),
    "lzf.h5": (huge_chunk("lzf", 35_000), "cannot allocate"),
    "chunk.h5": (huge_chunk("gzip", 70_000), "the limit is 4 GiB"),
    "row.h5": (unwritten((4, 1 << 32), "u1", (1, MIB)), "cannot allocate"),
    "strings.h5": (unwritten((1, 1 << 29), "S1", (1, MIB)), "cannot allocate"),
    "categories.h5ad": (many_categories, "cannot allocate"),
    "nesting.parquet": (deep_parquet, "over 64 deep"),
    "repeats.parquet": (repetitive_parquet, "cannot allocate"),
    "links.h5": (hdf5(chain_of_links), "links"),
    "nesting.h5": (hdf5(nested_type), "deep"),
    "virtual.h5": (hdf5(virtual_loop), "virtual"),
    "cells.h5ad": (many_cells, "cannot allocate"),
    "dimensions.nc": (netcdf(0, 10, 2**31 - 1), "damaged|cut short"),
    "name.nc": (netcdf(0, 10, 1, 2**31 - 1), "damaged|cut short"),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_a_file_past_a_limit_is_refused(tmp_path, name):
    write, expected = PAST_LIMITS[name]
    write(path := tmp_path / name)
    code = """
columns = ["x"] if sys.argv[1].endswith(".h5") else None
for read in lambda ds: ds[:30_000], lambda ds: list(bw.Loader(ds, 30_000)):
    try:
        read(bw.open(sys.argv[1], ["X"] if "cells" in sys.argv[1] else columns))
        sys.exit("it was served")
    except bw.Error as error:
        print(error)
"""
    message = run_python(CAPPED + code, path)
    assert name in message and len(message) < 2000
    assert re.search(expected, message.replace(str(path), ""))


def test_any_number_of_rows_with_no_values_is_served(tmp_path):
    np.save(tmp_path / "a.npy", empty := np.empty((1 << 42, 0, 0), "f4", order="F"))
    with (tmp_path / "a.nii").open("wb") as file:
        nibabel.Nifti2Image(empty, None).header.write_to(file)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", empty.shape, "f4")
    code = """
for path in sys.argv[1:]:
    print(next(iter(bw.open(path, rows="file").take([0, 0]).values())).shape)
"""
    shapes = run_python(CAPPED + code, *tmp_path.iterdir()).splitlines()
    assert shapes == [str((2, *empty.shape))] * 3


MUTATE = """
import contextlib, json, pathlib, random, re, shutil
folder, count = pathlib.Path(sys.argv[1]), int(os.environ.get("BATCHWELL_EXAMPLES", 100))
EDGES = [b"\\0" * 8, b"\\xff" * 8, b"\\xff\\xff\\xff\\x7f", b'"', b"\\n", b"[", b"|", b"-"]

def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data) or 1)
        match rng.randrange(8):
            case 0:
                del data[at : at + rng.choice([1, 8, len(data)])]
            case 1:
                data[at:at] = data[rng.randrange(len(data) or 1) :][: rng.randrange(40)]
            case 2 | 3:
                data[at : at + len(edge)] = (edge := rng.choice(EDGES))
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return data

def unbundled(path):
    shutil.rmtree(root := folder.parent / f"unbundled-{folder.name}", ignore_errors=True)
    opened, *members = path.read_bytes().split(b"\\n==> ")
    inside = lambda name: root / re.sub(rb"[^\\w./=%-]|^/+|\\.\\.", b"_", name[:200]).decode()
    for name, _, content in (member.partition(b"\\n") for member in members):
        with contextlib.suppress(OSError):
            inside(name).parent.mkdir(parents=True, exist_ok=True)
            inside(name).write_bytes(content)
    return inside(opened)

def read(path):
    if path.suffix == ".bws":
        return bw.Strings.load(path).to_list()
    if path.suffix == ".safetensors":
        return bw.models.load(path)
    if path.suffix == ".index":
        return [bw.open(source, index=path)[:] for source in sources]
    if path.suffix == ".json":
        source = bw.mix({"a": stored, "b": stored}) if folder.name == "mixture" else stored
        loader = bw.Loader(source, 1, "False" not in path.name)
        loader.load_state_dict(json.loads(path.read_bytes()))
        return list(loader)
    ds = bw.open(unbundled(path) if path.suffix == ".files" else path)
    shapes = ([length or 1 for length in field.shape] for field in ds.schema.values())
    if all(np.prod(shape, dtype=float) < 1e6 for shape in shapes):
        ds[:40], ds[-1:]
    if path.suffix == ".jpg":
        list(bw.Loader(ds, transform=bw.plan(image=lambda x: bw.ops.random_resized_crop(x, 9))))

stored, refused = bw.open(sys.argv[2]), 0
sources = pathlib.Path(sys.argv[2]).parent.glob("stored.*")
sources = [shutil.copy(file, folder.parent) for file in sources]
for source in sources:
    os.utime(source, (1e9, 1e9))
for seed in sorted(folder.iterdir()):
    read(seed)
    rng, path = random.Random(seed.name), folder.parent / f"mutated-{seed.name}"
    for nth in range(count):
        path.unlink(missing_ok=True)
        path.write_bytes(mutated(seed.read_bytes(), rng))
        try:
            read(path)
        except (json.JSONDecodeError, UnicodeDecodeError):
            assert path.suffix == ".json"
        except bw.Error as error:
            assert not isinstance(error, bw.errors.InternalError), (path, nth, error)
            refused += 1
print(refused)
"""


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    seeds.write(folder := tmp_path_factory.mktemp("seeds"))
    return folder


ARRAYS = ["hdf5", "netcdf", "npy", "zarr", "nifti", "tokens"]
MEDIA = ["tar", "zip", "mp4", "wav", "jpeg"]


@pytest.mark.parametrize(
    "kind", [*ARRAYS, *MEDIA, "tables", "delta", *seeds.TEXT, "state", "mixture", "stored"]
)
def test_a_mutated_file_is_served_or_refused(samples, kind):
    assert int(run_python(CAPPED + MUTATE, samples / kind, seeds.STORED / "stored.h5")) > 0
