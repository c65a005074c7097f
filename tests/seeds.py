"""Small, valid files for each parser, which the mutation test and the fuzzer start from.

`PYTHONPATH=. python tests/seeds.py FOLDER` writes a folder of them for each fuzz target.
"""

import gzip
import io
import json
import shutil
import struct
import sys
import tarfile
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import batchwell as bw
import deltalake
import h5py
import hdf5plugin
import netCDF4
import nibabel
import numcodecs
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import zarr
from media_helpers import encoded, photo, recording, write_tar, write_zip
from video_helpers import write_video

from bench.language import write_megatron

STORED = Path(__file__).with_name("stored_portable")
#: In a file that stands for a folder, this comes before the name and the bytes of each member.
NEXT_FILE = b"\n==> "
X = np.arange(120, dtype="f4").reshape(20, 6) % 17
FILTERS = {
    "gzip": {"compression": "gzip"},
    "shuffle": {"shuffle": True},
    "fletcher32": {"fletcher32": True},
    "lzf": {"compression": "lzf"},
    "szip": {"compression": "szip"},
    "scaleoffset": {"scaleoffset": 2},
    "zstd": hdf5plugin.Zstd(),
    "lz4": hdf5plugin.LZ4(),
    "bzip2": hdf5plugin.BZip2(),
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "blosc": hdf5plugin.Blosc(),
    "blosc-zstd": hdf5plugin.Blosc("zstd", shuffle=2),
}
TEXT = {
    "csv": [
        'id,name,score,when\n1,"a, ""b""\nc",2.5,2024-01-31\n2,é,NA,2024-02-01\n3,,1e3,\n',
        "sep=;\nReport\n\na;b;c\n1,5;1.234,5;13.02.2024 10:00\n;;\n2,5;7;14.02.2024 11:30\r\n",
        "a\tb\ntrue\t2024-01-31T10:00:00.123456789+02:00\nfalse\t2024-01-31T11:00:00Z\n",
        "7 2  3.5\n4 5 -6\n18446744073709551615 1 inf\n",
    ],
    "jsonl": [
        '{"a": 1, "b": {"c": "x\\u00e9\\n", "d": [1.5, null]}}\n\n{"a": null, "e": [[1], []]}\n',
        '[{"m": [{"role": "user", "n": NaN}], "ok": true},\n {"m": [], "big": 1e400}]',
        '{\n  "a": 18446744073709551616,\n  "t": ["x", "y"]\n}\n{\n  "a": -1\n}\n',
    ],
    "ctf": [
        "0 |a 1 2 3 |b 4:1 7:0.5 |# note\n0 |a 4 5 6\n1 |b 2:1 |a 1e40 0 -1\n",
        "|x 1 2\t|y 0:1\r\n|x 3\t|y 1:1\r\n",
    ],
    "edgelist": ["# a comment\n0 1 0.5\n1\t2 2 # more\n% b\n-3 4 1\n", "a b {'w': 1}\nb c {}\n"],
}


def _hdf5(folder):
    for libver in ("earliest", "latest"):

        def new(name, libver=libver):
            return h5py.File(folder / f"{name}-{libver}.h5", "w", libver=libver)

        shapes = {"fixed": None, "growing": (None, 6), "btree": (None, None)}
        for name, maxshape in shapes.items():
            with new(name) as file:
                options = {"chunks": (3, 4), "compression": 1, "shuffle": True, "fillvalue": 3}
                file.create_dataset("x", data=X, maxshape=maxshape, **options)
        with new("types") as file:
            file["text"] = np.array(["a", "bé", ""], h5py.string_dtype())
            file["ragged"] = np.array([X[0], X[1, :2], X[2, :0]], h5py.vlen_dtype("f4"))
            file["table"] = np.zeros(3, [("a", ">i2", (2,)), ("b", "S3"), ("c", "?")])
        with new("links") as file:
            file["g/x"], file["soft"] = X, h5py.SoftLink("/g/x")
            file["g/x"].attrs.update({f"a{n}": [n, "text"][n % 2] for n in range(10)})
            for n in range(10):
                file[f"many/{n}"] = file["g/x"]
        with new("virtual") as file:
            file["x"], layout = X, h5py.VirtualLayout(X.shape, "f4")
            layout[::2] = h5py.VirtualSource(".", "x", X.shape)[:10]
            file.create_virtual_dataset("v", layout)
    with h5py.File(folder / "filters.h5", "w") as file:
        for name, options in FILTERS.items():
            file.create_dataset(name, data=X, chunks=X.shape, **options)
    with h5py.File(folder / "cells.h5", "w") as file:
        file.attrs["encoding-type"] = "anndata"
        file["X/data"], file["X/indices"], file["X/indptr"] = X[0, :3], [0, 2, 1], [0, 2, 3]
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": [2, 3]})
        for frame, names in ("obs", [b"a", b"b"]), ("var", [b"x", b"y", b"z"]):
            file[f"{frame}/_index"] = names
            file[frame].attrs.update({"encoding-type": "dataframe", "_index": "_index"})


def _netcdf(folder):
    for format in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"):
        with netCDF4.Dataset(folder / f"{format}.nc", "w", format=format) as file:
            file.createDimension("time", None), file.createDimension("lat", 6)
            time = file.createVariable("time", "f8", "time")
            time.units, time[:] = "hours since 1900-01-01", range(4)
            t = file.createVariable("t", "i2", ("time", "lat"), fill_value=3)
            t.scale_factor, t[:] = 0.5, X[:4]
            file.createVariable("lat", "f4", "lat")[:] = X[0]
            file.createVariable("name", "S1", ("time", "lat"))[:] = np.full((4, 6), b"a")


def _npy(folder):
    np.save(folder / "c.npy", X)
    np.save(folder / "fortran.npy", np.asfortranarray(X.astype(">i2")))
    np.save(folder / "fields.npy", np.zeros(3, [("a", "M8[s]"), ("b", "U2"), ("c", "u1", (2,))]))
    np.savez(folder / "plain.npz", x=X[:4], y=X[:4, 0])
    np.savez_compressed(folder / "deflated.npz", x=X)


def _filters(folder):
    """As `filters` in fuzz/src/lib.rs takes them."""
    with h5py.File("chunks", "w", driver="core", backing_store=False) as file:
        for name, options in FILTERS.items():
            stored = file.create_dataset(name, data=X, chunks=X.shape, **options).id
            number, _, settings, _ = stored.get_create_plist().get_filter(0)
            head = struct.pack(
                f"<4H{len(settings)}I", number, 4, len(settings), X.nbytes, *settings
            )
            (folder / name).write_bytes(head + stored.read_direct_chunk((0, 0))[1])


def _index(folder):
    shutil.copy(STORED / "index", folder / "portable")
    for nth, source in enumerate(sorted(STORED.glob("stored.*"))):
        with tempfile.TemporaryDirectory() as cache:
            bw.open(source, cache_dir=cache)
            index = bytearray(next(Path(cache).iterdir()).read_bytes())
        index[16] = nth
        (folder / source.name).write_bytes(index)


def _state(folder):
    ds = bw.open(STORED / "stored.h5")
    for shuffle in (False, True):
        state = bw.Loader(ds, 1, shuffle).state_dict() | {"served": [[2, 1, 1], [1, 1, 1]]}
        (folder / f"{shuffle}.json").write_text(json.dumps(state))
    blocks = {"shuffle": {"blocks": {"rows": 2, "mix": 4}}}
    (folder / "blocks.json").write_text(json.dumps(state | blocks))


def _strings(folder):
    """Less the checksum, which the fuzz target adds."""
    columns = [[f"the row {n % 9}é" * 3 for n in range(150)], [b"a", None, b"\xff"], []]
    for nth, rows in enumerate(columns):
        bw.Strings.pack(rows).save(path := folder / f"{nth}.bws")
        path.write_bytes(path.read_bytes()[:-8])


def _stored(folder):
    """With their checksums, for the mutation test."""
    shutil.copy(STORED / "index", folder / "portable.index")
    for name in ("stored_strings.bws", "stored_model.safetensors"):
        shutil.copy(STORED.with_name(name), folder)


def _tables(folder):
    table = pa.table({"n": [1, None, 3], "s": ["a", "b", "a"], "l": [[{"a": 1.5}], [], None]})
    pq.write_table(table, folder / "a.parquet", compression="none")
    pyarrow.feather.write_feather(table, folder / "a.arrow", compression="lz4")


def _members():
    np.save(array := io.BytesIO(), X[:2])
    sample = {"cls": b"1", "json": b'{"a": [1]}', "npy": array.getvalue(), "txt": "é".encode()}
    sample["png"] = encoded(photo(0, 3, 4))
    return {f"{key}.{ending}": sample[ending] for key in ("a/0", "b" * 120) for ending in sample}


def _tar(folder):
    write_tar(folder / "gnu.tar", _members(), format=tarfile.GNU_FORMAT)
    write_tar(folder / "pax.tar", _members(), format=tarfile.PAX_FORMAT)
    write_tar(folder / "ustar.tar", {"c/" * 60 + "0.cls": b"7"}, format=tarfile.USTAR_FORMAT)
    for path in folder.glob("*.tar"):
        path.write_bytes(
            path.read_bytes()[: len(path.read_bytes().rstrip(b"\0")) // 512 * 512 + 1536]
        )


def _zip(folder):
    write_zip(folder / "stored.zip", _members())
    write_zip(folder / "deflated.zip", _members(), zipfile.ZIP_DEFLATED)
    with (
        zipfile.ZipFile(folder / "zip64.zip", "w") as archive,
        archive.open("0.png", "w", force_zip64=True) as member,
    ):
        member.write(encoded(photo(0, 3, 4)))


def _mp4(folder):
    small = {"size": (32, 32)}
    write_video(folder / "plain.mp4", range(8), options={"g": "4", "bf": "2"}, **small)
    fragments = {"movflags": "frag_keyframe+empty_moov"}
    write_video(folder / "fragments.mp4", range(8), options={"g": "4"}, muxer=fragments, **small)
    write_video(folder / "vp9.mp4", range(3), "libvpx-vp9", has_sound=True, **small)


def _wav(folder):
    samples = np.sin(np.arange(40)).reshape(20, 2) / 2
    for kind in ("WAV", "WAVEX", "RF64"):
        for subtype in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW"):
            (folder / f"{kind}-{subtype}.wav").write_bytes(recording(samples, 8000, kind, subtype))


def _nifti(folder):
    for nth, kind in enumerate([nibabel.Nifti1Image, nibabel.Nifti2Image]):
        image = kind(X.reshape(4, 5, 6), np.diag([2, 1, 1, 1]), dtype=["i2", "f4"][nth])
        image.to_filename(folder / f"{nth}.nii")
    image.set_sform(None, 0), image.set_qform(np.eye(4), 1)
    image.to_filename(folder / "quaternion.nii")


def _jpeg(folder):
    """Large enough for our own decoder."""
    kinds = {"420": {}, "422": {"subsampling": 1}, "444": {"subsampling": 0, "optimize": True}}
    for name, options in (kinds | {"restarts": {"restart_marker_blocks": 3}}).items():
        (folder / f"{name}.jpg").write_bytes(encoded(photo(1), "JPEG", quality=96, **options))
    (folder / "grey.jpg").write_bytes(encoded(photo(2)[..., 0], "JPEG", quality=98))


def _bundle(path, write):
    """One file for all that `write` puts in a folder, as `folder` in fuzz/src/lib.rs takes it."""
    with tempfile.TemporaryDirectory() as root:
        opened = write(Path(root)).relative_to(root)
        files = sorted(filter(Path.is_file, Path(root).rglob("*")))
        parts = [f"{own.relative_to(root)}\n".encode() + own.read_bytes() for own in files]
    path.write_bytes(NEXT_FILE.join([bytes(opened), *parts]))


def _zarr(folder):
    def store(version, root, names=None, data=X, **options):
        group = zarr.create_group(root / "a.zarr", zarr_format=version)
        group.create_array("x", data=data, dimension_names=names, **options)
        return root / "a.zarr"

    plain, delta = {"compressors": None}, numcodecs.Delta("f4")
    unchecked = zarr.codecs.ShardingCodec(
        chunk_shape=(5, 3), index_codecs=[zarr.codecs.BytesCodec()]
    )
    stores = {
        "v2": partial(store, 2, chunks=(7, 4), order="F", filters=[delta], **plain),
        "blosc": partial(store, 2, chunks=(10, 6), compressors=numcodecs.Blosc()),
        "v3": partial(store, 3, names=["time", "lat"], chunks=(10, 6), attributes={"units": "K"}),
        "shards": partial(store, 3, chunks=(5, 3), shards=(10, 6), **plain),
        "unchecked": partial(store, 3, chunks=(10, 6), serializer=unchecked, **plain),
        "text": partial(store, 3, data=np.array(["a", "bé", ""], "T"), chunks=(2,), **plain),
    }
    for name, write in stores.items():
        _bundle(folder / f"{name}.files", write)


def _tokens(folder):
    def llm_c(root):
        header = np.pad([20240520, 1, 9], (0, 253)).astype("<i4")
        (root / "a.bin").write_bytes(header.tobytes() + np.arange(9, dtype="<u2").tobytes())
        return root / "a.bin"

    _bundle(folder / "megatron.files", lambda root: write_megatron(root / "a", np.array([3, 0, 9])))
    _bundle(folder / "llm_c.files", llm_c)


def _delta(folder):
    def table(root, has_checkpoint):
        for mode in ("append", "overwrite", "append"):
            rows = pa.table({"n": [1, 2], "day": ["a b", "a b"]})
            deltalake.write_deltalake(root / "table", rows, mode=mode, partition_by=["day"])
            if has_checkpoint and mode == "overwrite":
                deltalake.DeltaTable(root / "table").create_checkpoint()
        return root / "table"

    for name in ("commits", "checkpoint"):
        _bundle(folder / f"{name}.files", partial(table, has_checkpoint=name == "checkpoint"))


def _mixture(folder):
    ds, state = bw.open(STORED / "stored.h5"), None
    for nth, (weight, ranks) in enumerate([(1, 1), (3, 2), (0, 1)]):
        mixture = bw.mix({"a": ds, "b": ds}, {"a": 1, "b": weight}, rows=9)
        loader = bw.Loader(mixture, 2, True, rank=0, world_size=ranks)
        if state:
            loader.load_state_dict(state)
        next(iter(loader))
        (folder / f"{nth}.json").write_text(json.dumps(state := loader.state_dict()))


def write(root):
    data = [_hdf5, _netcdf, _npy, _tables, _tar, _zip, _zarr, _mp4, _wav, _nifti, _jpeg, _tokens]
    for target in (*data, _delta, _filters, _index, _state, _mixture, _strings, _stored):
        (folder := root / target.__name__[1:]).mkdir(parents=True, exist_ok=True)
        target(folder)
    for target, samples in TEXT.items():
        (folder := root / target).mkdir(exist_ok=True)
        for nth, text in enumerate(samples):
            (folder / f"{nth}.{target}").write_text(text)
        (folder / f"utf16.{target}").write_text(samples[0], "utf-16")
        (folder / f"packed.{target}.gz").write_bytes(gzip.compress(samples[0].encode(), mtime=0))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
