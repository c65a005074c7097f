"""Filters, types, links and virtual datasets equal h5py's, on files that h5py wrote."""

import io

import batchwell as bw
import h5py
import hdf5plugin as plugin
import numpy as np
import pytest
from helpers import assert_same, write_h5
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

FILTERS = {
    "lzf": {"compression": "lzf", "shuffle": True},
    "szip": {"compression": "szip"},
    "szip, entropy coding": {"compression": "szip", "compression_opts": ("ec", 16)},
    "scaleoffset": {"scaleoffset": 0},
    "scaleoffset + gzip": {"scaleoffset": 2, "compression": "gzip"},
    "zstd": plugin.Zstd(),
    "lz4": plugin.LZ4(),
    "lz4, small blocks": plugin.LZ4(nbytes=100),
    "bzip2": {**plugin.BZip2(), "fletcher32": True},
    **{f"bitshuffle {c}": plugin.Bitshuffle(cname=c) for c in ("none", "lz4", "zstd")},
    "bitshuffle, small blocks": plugin.Bitshuffle(nelems=16),
    **{
        f"blosc {c}": plugin.Blosc(c, shuffle=nth % 3)
        for nth, c in enumerate(["blosclz", "lz4", "lz4hc", "zlib", "zstd"])
    },
}


@pytest.mark.parametrize("options", FILTERS.values(), ids=FILTERS)
def test_each_filter(tmp_path, options):
    rng = np.random.default_rng(0)
    columns = {
        f"{dtype} {spread} {chunks}": (
            (rng.random((301, 37)) * spread).astype(dtype),
            {**options, "chunks": chunks},
        )
        for dtype in ("u1", "<i2", ">i4", "<u8", "<f4", ">f8")
        for spread in (0, 3, 255)
        for chunks in ((64, 37), (7, 11))
    }
    path = write_h5(tmp_path / "a.h5", **columns)
    ours = bw.open(path)[:]
    with h5py.File(path) as file:
        for name in columns:
            assert_same(ours[name], file[name][...])


@pytest.mark.parametrize(("precision", "offset"), [(16, 0), (19, 5), (17, 15)])
@pytest.mark.parametrize("base", ["STD_I32LE", "STD_U32BE"])
def test_nbit(tmp_path, base, precision, offset):
    stored = getattr(h5py.h5t, base).copy()
    stored.set_precision(precision)
    stored.set_offset(offset)
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((13,))
    plist.set_filter(h5py.h5z.FILTER_NBIT)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        x = h5py.Dataset(
            h5py.h5d.create(file.id, b"x", stored, h5py.h5s.create_simple((50,)), plist)
        )
        x[...] = np.random.default_rng(0).integers(-(2**precision), 2**precision, 50)
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(bw.open(tmp_path / "a.h5")[:]["x"], file["x"][...])


def test_strings_sequences_enums_and_tables(tmp_path):
    words = [f"wörd {'x' * (row % 40)}" if row % 5 else "" for row in range(300)]
    sequences = [np.arange(row % 7, dtype="i2") + row for row in range(300)]
    table = np.zeros(300, [("id", ">u4"), ("at", [("xy", "f4", (2,))]), ("z", "c8")])
    table["id"], table["at"]["xy"], table["z"] = np.arange(300), np.arange(600).reshape(-1, 2), 1j
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("word", data=words, dtype=h5py.string_dtype(), chunks=(32,))
        file.create_dataset("tokens", (300,), h5py.vlen_dtype("i2"))[...] = np.array(
            sequences, object
        )
        file.create_dataset(
            "colour", data=np.arange(300) % 2, dtype=h5py.enum_dtype({"a": 0, "b": 1})
        )
        file.create_dataset("table", data=table, compression="gzip")
    for batch in bw.Loader(bw.open(tmp_path / "a.mat"), 64, shuffle=True):
        assert batch["word"] == [words[row] for row in batch.rows]
        assert batch["tokens"].to_list() == [sequences[row].tolist() for row in batch.rows]
        assert batch["colour"].tolist() == (batch.rows % 2).tolist()
        assert_same(batch["table/id"], table["id"][batch.rows])
        assert_same(batch["table/at/xy"], table["at"]["xy"][batch.rows])
        assert_same(batch["table/z"], table["z"][batch.rows])


def test_stored_jpegs_reach_a_transform_whole(tmp_path):
    def jpeg(shade):
        Image.new("L", (8 + shade, 16), shade).save(written := io.BytesIO(), "JPEG")
        return written.getvalue()

    def shades(batch):
        assert batch["jpeg"] == [jpegs[row] for row in batch.rows]
        return [Image.open(io.BytesIO(data)).getpixel((0, 0)) for data in batch["jpeg"]]

    jpegs = [jpeg(shade) for shade in range(0, 200, 40)]
    assert all(b"\0" in data for data in jpegs)
    ds = bw.open(write_h5(tmp_path / "a.h5", jpeg=np.array(jpegs)))
    assert list(bw.Loader(ds, 5, transform=shades)) == [[0, 40, 80, 120, 160]]


def test_links_stay_inside_the_folder_unless_allowed(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    write_h5(tmp_path / "in/deep/near.h5", x=np.arange(4))
    write_h5(tmp_path / "far.h5", x=np.arange(4) + 10)
    (tmp_path / "far.bin").write_bytes(np.arange(4, dtype="<i4").tobytes())
    (tmp_path / "in/alias.h5").symlink_to(tmp_path / "far.h5")
    with h5py.File(path := tmp_path / "in/a.h5", "w") as file:
        file["near"], file["soft"] = h5py.ExternalLink("deep/near.h5", "x"), h5py.SoftLink("/near")
        file["far"] = h5py.ExternalLink("../far.h5", "x")
        file["alias"] = h5py.ExternalLink("alias.h5", "x")
        file.create_dataset("raw", (4,), "<i4", external=[(str(tmp_path / "far.bin"), 0, 16)])
        file.create_virtual_dataset("virtual", layout_over(tmp_path / "far.h5"))
    assert bw.open(path, ["near", "soft"])[3] == {"near": 3, "soft": 3}
    for name, last in {"far": 13, "alias": 13, "raw": 3, "virtual": 13}.items():
        with pytest.raises(bw.Error, match=f"{name}.*allow_folders"):
            bw.open(path, name)
        assert bw.open(path, name, allow_folders=tmp_path)[3] == {name: last}


def layout_over(source):
    layout = h5py.VirtualLayout((4,), "i8")
    layout[:] = h5py.VirtualSource(str(source), "x", (4,))
    return layout


def test_a_missing_source_is_no_fill_value(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout_over("gone.h5"))
    with pytest.raises(bw.Error, match=r"gone\.h5"):
        bw.open(tmp_path / "a.h5", "virtual")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.data())
def test_virtual_datasets(fresh, shape, data):
    def stretch(length, room):
        step = data.draw(st.integers(1, (room - 1) // max(length - 1, 1) or 1))
        start = data.draw(st.integers(0, room - 1 - step * (length - 1)))
        return slice(start, start + step * (length - 1) + 1, step)

    folder, layout = fresh(), h5py.VirtualLayout(tuple(shape), "i4")
    for nth in range(data.draw(st.integers(1, 4))):
        lengths = [data.draw(st.integers(1, room)) for room in shape]
        values = np.arange(10 ** len(shape), dtype="i4").reshape([10] * len(shape)) + 1000 * nth
        write_h5(folder / f"{nth}.h5", x=(values, {"chunks": (3,) * len(shape)}))
        source = h5py.VirtualSource(f"{nth}.h5", "x", values.shape)
        place = tuple(map(stretch, lengths, shape))
        layout[place] = source[tuple(stretch(length, 10) for length in lengths)]
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=-1)
    with h5py.File(folder / "all.h5") as file:
        # Where mappings overlap, HDF5 may forget to fill what none of them covers.
        file["x"].read_direct(expected := np.full(shape, -1, "i4"))
    rows = data.draw(st.lists(st.integers(0, shape[0] - 1), max_size=9))
    assert_same(bw.open(folder / "all.h5").take(rows)["x"], expected[rows])
    box = tuple(data.draw(st.slices(length)) for length in shape)
    assert_same(bw.array(folder / "all.h5")[box], expected[box])
    last = [shape[-1] - 1, 0]
    assert_same(bw.array(folder / "all.h5")[..., last], expected[..., last])
