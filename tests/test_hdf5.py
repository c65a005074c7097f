"""Values equal h5py's, on files that h5py wrote."""

import zlib

import batchwell as bw
import h5py
import numpy as np
import pytest
from helpers import assert_same, write_h5
from hypothesis import given
from hypothesis import strategies as st

NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
DTYPES = st.sampled_from(["?", *(order + code for order in "<>" for code in NUMBERS)])
LIBVERS = st.sampled_from(["earliest", "v108", "v110", "latest"])


def random_values(seed, shape, dtype):
    numbers = np.random.default_rng(seed).integers(0, 100, shape)
    return (numbers % 2 if dtype == "?" else numbers).astype(dtype)


@st.composite
def layouts(draw):
    shape = tuple(draw(st.lists(st.integers(0, 13), min_size=1, max_size=4)))
    if draw(st.integers(0, 4)) == 0:
        return shape, {}
    most = tuple(draw(st.sampled_from([None, max(n, 1), n + 5])) for n in shape)
    return shape, {
        "chunks": tuple(draw(st.integers(1, limit or 15)) for limit in most),
        "maxshape": most,
        "compression": draw(st.sampled_from([None, "gzip"])),
        "shuffle": draw(st.booleans()),
        "fletcher32": draw(st.booleans()),
    }


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@given(layouts(), DTYPES, LIBVERS, st.booleans(), st.data())
def test_any_layout_type_and_filters(fresh, layout, dtype, libver, in_part, data):
    (shape, options), path = layout, fresh() / "a.h5"
    values = random_values(0, shape, dtype)
    with h5py.File(path, "w", libver=libver) as file:
        x = file.create_dataset("x", shape, dtype, fillvalue=np.ones((), dtype), **options)
        written = tuple(data.draw(st.slices(n)).indices(n) if in_part else (0, n) for n in shape)
        box = tuple(slice(*sorted(max(end, 0) for end in ends[:2])) for ends in written)
        x[box] = values[box]
    with h5py.File(path) as file:
        expected = file["x"][...]
    ds = bw.open(path)
    assert (len(ds), ds.schema["x"].shape) == (shape[0], shape[1:])
    assert_same(ds[:]["x"], expected)
    if shape[0]:
        rows = data.draw(st.lists(st.integers(0, shape[0] - 1), max_size=20))
        assert_same(ds.take(rows)["x"], expected[rows])
    memory = data.draw(st.sampled_from([1 << 10, 1 << 14, 1 << 30]))
    for batch in bw.Loader(ds, 4, shuffle=True, memory_bytes=memory):
        assert_same(batch["x"], expected[batch.rows])


def early(chunks):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk(chunks)
    plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return {"dcpl": plist}


def compact():
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_layout(h5py.h5d.COMPACT)
    return {"dcpl": plist}


@pytest.mark.parametrize(
    ("libver", "options"),
    [
        pytest.param("earliest", lambda: {"chunks": (2, 3)}, id="B-tree v1"),
        pytest.param("latest", lambda: {"chunks": (300, 20), "compression": 1}, id="single"),
        pytest.param("latest", lambda: early((2, 3)), id="implicit"),
        pytest.param("latest", lambda: {"chunks": (1, 3), "compression": 1}, id="fixed array"),
        pytest.param(
            "latest", lambda: {"chunks": (1, 1), "maxshape": (300, None)}, id="extensible"
        ),
        pytest.param(
            "latest", lambda: {"chunks": (1, 2), "maxshape": (None, None)}, id="B-tree v2"
        ),
        pytest.param("latest", compact, id="compact"),
    ],
)
def test_each_chunk_index_at_some_depth(tmp_path, libver, options):
    values = np.arange(6000, dtype="i4").reshape(300, 20)
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file.create_dataset("x", data=values, **options())
    assert_same(bw.open(tmp_path / "a.h5")[:]["x"], values)


def test_a_chunk_may_skip_its_filters(tmp_path):
    values = np.arange(12, dtype="i4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        x = file.create_dataset("x", data=values, chunks=(4,), compression="gzip", shuffle=True)
        x.id.write_direct_chunk((4,), values[4:8].tobytes(), filter_mask=0b11)
        x.id.write_direct_chunk((8,), zlib.compress(values[8:].tobytes()), filter_mask=0b01)
    assert_same(bw.open(tmp_path / "a.h5")[:]["x"], values)


@pytest.mark.parametrize("options", [{"fletcher32": True}, {"compression": "gzip"}])
def test_a_damaged_chunk_is_named_and_spares_the_others(tmp_path, options):
    values = np.arange(400)
    path = write_h5(tmp_path / "a.h5", x=(values, {"chunks": (100,), **options}))
    with h5py.File(path) as file:
        chunk = file["x"].id.get_chunk_info(2)
    damaged = bytearray(path.read_bytes())
    damaged[chunk.byte_offset + chunk.size // 2] ^= 0x10
    path.write_bytes(damaged)
    ds = bw.open(path)
    with pytest.raises(bw.FormatError, match=r'a\.h5.*"x".*rows 200 to 299'):
        ds.take([250])
    assert_same(ds[:200]["x"], values[:200])


def test_what_is_refused_is_named_and_hides_no_sibling(tmp_path):
    path = write_h5(tmp_path / "a.h5", good=np.arange(3), wide=np.zeros(3, np.longdouble))
    with h5py.File(path, "a") as file:
        file.create_dataset("odd", (3,), "i4", compression=31999, allow_unknown_filter=True)
        file["lost"] = h5py.SoftLink("/nowhere")
    with pytest.warns(bw.Warning, match=r'"lost".*"odd".*31999.*"wide"'):
        assert bw.open(path).columns == ["good"]
    with pytest.raises(bw.FormatError, match=r'"odd".*31999'):
        bw.open(path, columns=["odd"])


def test_damage_anywhere_gives_an_error_or_values(tmp_path):
    """No flipped byte may crash, hang or raise anything but our own errors."""
    options = {"chunks": (4, 3), "compression": "gzip"}
    whole = write_h5(
        tmp_path / "a.h5", x=(np.arange(60).reshape(10, 6), options), s=np.array(["ab"] * 10, "O")
    ).read_bytes()
    rng, refused = np.random.default_rng(0), 0
    for nth, at in enumerate(rng.choice(np.flatnonzero(np.frombuffer(whole, "u1")), 400)):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << rng.integers(8)
        (tmp_path / f"{nth}.h5").write_bytes(damaged)
        try:
            bw.open(tmp_path / f"{nth}.h5", columns=["x", "s"])[:10]
        except bw.Error as error:
            assert not isinstance(error, bw.errors.InternalError), error
            refused += 1
    assert refused > 100
