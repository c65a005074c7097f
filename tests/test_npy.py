"""Values equal NumPy's, on files that NumPy wrote."""

import batchwell as bw
import numpy as np
import pytest
from helpers import assert_same
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

DTYPES = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
    arrays.complex_number_dtypes(),
    arrays.datetime64_dtypes(),
)
SHAPES = arrays.array_shapes(min_side=0, max_dims=4)
WRITERS = {
    "a.npy": np.save,
    "a.npz": lambda path, values: np.savez(path, data=values),
    "small.npz": lambda path, values: np.savez_compressed(path, data=values),
}


@given(arrays.arrays(DTYPES, SHAPES), st.sampled_from(list(WRITERS)), st.booleans())
def test_any_array(fresh, values, name, fortran):
    path = fresh() / name
    WRITERS[name](path, np.asfortranarray(values) if fortran else values)
    rows = np.arange(len(values))[::-1]
    ours = bw.open(path).take(rows)["data"]
    assert_same(ours, values[rows])
    assert ours.flags.c_contiguous and ours.flags.writeable and ours.dtype.isnative


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_many_blocks(tmp_path, name, order):
    values = np.arange(3_000_000, dtype="f4").reshape(-1, 10, 3).copy(order)
    WRITERS[name](tmp_path / name, values)
    ds = bw.open(tmp_path / name)
    for batch in bw.Loader(ds, 1000, shuffle=True, memory_bytes=4 << 20):
        assert_same(batch["data"], values[batch.rows])


def test_fields_and_strings(tmp_path):
    table = np.array(
        [(1, [2, 3], "é", b"a\0b")], [("n", ">i2"), ("v", "f4", 2), ("u", "U3"), ("s", "S4")]
    )
    np.save(tmp_path / "t.npy", table)
    row = bw.open(tmp_path / "t.npy")[0]
    assert (row["data/n"], row["data/v"].tolist()) == (1, [2, 3])
    assert (row["data/u"], row["data/s"]) == ("é", b"a\0b")


def test_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", good=np.arange(2), objects=np.array([{}, None]))
    with pytest.raises(bw.FormatError, match=r"objects.*pickle"):
        bw.open(tmp_path / "a.npz", columns=["objects"])
    assert len(bw.open(tmp_path / "a.npz", columns=["good"])) == 2
