"""For each stated limit, a function that writes a file past it, and the error to expect."""

import gzip
import json
import os
import struct
import tarfile
import zipfile

import anndata as ad
import deltalake
import h5py
import nibabel
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
import zarr
from media_helpers import encoded, photo, write_tar, write_zip
from video_helpers import write_video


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


def holes(start, size):
    """A file of `size` bytes that takes no room, since all but its start is a hole."""

    def write(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(start)
        os.truncate(path, size)

    return write


def tar_member(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("0.bin")
    member.size, member.type = size, kind
    return holes(member.tobuf(tarfile.GNU_FORMAT), size + 4096)


def zip_member(stored, inflated):
    """The directory claims a size that the member does not have."""

    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("0.bin", np.random.default_rng(0).bytes(stored))
            archive.filelist[0].file_size = inflated

    return write


def many_endings(write):
    return lambda path: write(path, {f"0.{nth}": b"" for nth in range(300)})


def zarr_array(shape, then=None, **options):
    def write(path):
        zarr.create_array(path, shape=shape, dtype="u1", compressors=None, **options)
        if then:
            then(path)

    return write


def zarr_list(count):
    def add(path):
        own = (path / "zarr.json").read_text().rstrip("}")
        (path / "zarr.json").write_text(f'{own}, "list": [{"0," * count}0]}}')

    return zarr_array((1,), add)


def deep_zarr(path):
    zarr.create_group(path).create_array("/".join("x" * 40), shape=(1,), dtype="u1")


def mp4_field(box, offset, value, size=0):
    def write(path):
        write_video(path, range(2), size=(32, 32))
        content = bytearray(path.read_bytes())
        struct.pack_into(">I", content, content.rindex(box) + offset, value)
        holes(content + (struct.pack(">I4s", 0, b"free") if size else b""), size or len(content))(
            path
        )

    return write


def in_folder(name, write):
    """Pictures and sounds are decoded when they are rows of a folder."""

    def write_folder(path):
        (path / "a").mkdir(parents=True)
        write(path / "a" / name)

    return write_folder


def wav(samples, rate=8000):
    head = struct.pack("<4sI8sI2H2I2H", b"RIFF", 36, b"WAVEfmt ", 16, 1, 1, rate, rate, 1, 8)
    return in_folder("0.wav", holes(head + struct.pack("<4sI", b"data", samples), 44 + samples))


def jpeg(change, **options):
    return in_folder("0.jpg", text(lambda: change(encoded(photo(0), "JPEG", **options))))


def with_side(side):
    def change(content):
        at = content.index(b"\xff\xc0") + 5
        return content[:at] + struct.pack(">2H", side, side) + content[at + 4 :]

    return change


def with_many_scans(content):
    return content[:-2] + content[content.rindex(b"\xff\xda") : -2] * 300 + content[-2:]


def nifti(wrap=bytes, **fields):
    header = nibabel.Nifti2Header()
    for name, value in fields.items():
        header[name] = value
    return text(lambda: wrap(header.binaryblock + bytes(64)))


def megatron(documents):
    head = b"MMIDIDX\0\0" + struct.pack("<QB2Q", 1, 8, 0, documents + 1)
    return holes(head, len(head) + 8 * (documents + 1))


def delta(name, write):
    def write_table(path):
        deltalake.write_deltalake(path, pa.table({"x": [1]}))
        write(path / "_delta_log" / f"{1:020}.{name}")

    return write_table


def long_checkpoint(path):
    rows = pa.table({"add": pa.nulls(MIB, pa.struct({"path": pa.string()}))})
    with pq.ParquetWriter(path, rows.schema) as writer:
        for _ in range(17):
            writer.write_table(rows)


def long_schema():
    return json.dumps({"metaData": {"schemaString": f"[{'0,' * 9 * MIB}0]"}}).encode()


MIB, GIB = 1 << 20, 1 << 30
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
    "member.tar": (tar_member(5 * GIB), "larger than 4 GiB"),
    "name.tar": (tar_member(3 * GIB, tarfile.GNUTYPE_LONGNAME), "more than 1 MiB"),
    "attributes.tar": (tar_member(3 * GIB, tarfile.XHDTYPE), "more than 1 MiB"),
    "endings.tar": (many_endings(write_tar), "more than 256 extensions"),
    "member.zip": (zip_member(5 * MIB, 5 * GIB), "larger than 4 GiB"),
    "claim.zip": (zip_member(9, GIB), "cannot have the size"),
    "endings.zip": (many_endings(write_zip), "more than 256 extensions"),
    "chunk.zarr": (zarr_array((70_000,) * 2, chunks=(70_000,) * 2), "the limit is 4 GiB"),
    "shard.zarr": (zarr_array((GIB,), chunks=(1,), shards=(GIB,)), "16777216"),
    "axes.zarr": (zarr_array((1,) * 33), "the limit is 32"),
    "nesting.zarr": (deep_zarr, "32 deep"),
    "metadata.zarr": (
        zarr_array((1,), lambda path: os.truncate(path / "zarr.json", 3 * GIB)),
        "limit of 256 MiB",
    ),
    "list.zarr": (zarr_list(20 * MIB), "cannot allocate"),
    "index.mp4": (mp4_field(b"moov", -4, 3 * GIB, 4 * GIB), "limit of 256 MiB"),
    "frames.mp4": (mp4_field(b"stsz", 12, GIB, 2 * GIB), "over 16777216 frames"),
    "samples": (wav(GIB + 1), "cannot allocate"),
    "rate": (wav(8, 2_000_000), "2000000 Hz"),
    "pixels": (jpeg(with_side(65_000)), "256"),
    "scans": (jpeg(with_many_scans, progressive=True), "scan"),
    "axes.nii": (nifti(dim=[8] + [1] * 7), "1 to 7"),
    "volume.nii": (nifti(dim=[3] + [MIB] * 7), "cut short"),
    "volume.nii.gz": (nifti(gzip.compress, dim=[3] + [2000] * 7), "the limit is 4 GiB"),
    "extensions.nii.gz": (nifti(gzip.compress, dim=[1] * 8, vox_offset=2 * GIB), "1 GiB"),
    "documents.idx": (megatron(4 * GIB + 1), "over 4294967296 sequences or documents"),
    "table.idx": (megatron(GIB), "cannot allocate"),
    "commit": (delta("json", holes(b"{}", 3 * GIB)), "over the limit of 1"),
    "schema": (delta("json", text(long_schema)), "over the limit of 16 MiB"),
    "checkpoint": (delta("checkpoint.parquet", long_checkpoint), "over 16777216 rows"),
}
