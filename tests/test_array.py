import pickle

import batchwell as bw
import h5py
import numpy as np
import pytest
from helpers import assert_same, write_h5
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

VALUES = np.arange(7 * 5 * 6).reshape(7, 5, 6).astype(">i4")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("array") / "a.h5"
    write_h5(
        path, plain=VALUES, chunked=(VALUES, {"chunks": (3, 2, 4), "compression": "gzip"}), one=2.5
    )
    with h5py.File(path, "a") as file:
        file.create_dataset("inner", (7, 5), np.dtype(("i4", (6,))))[...] = VALUES
        file["text"] = VALUES.astype(str).astype(object)
        file["chunked"].attrs.update(unit="K", range=[1.5, 2.5], count=np.int8(3))
    return path


@pytest.mark.parametrize("name", ["plain", "chunked", "inner", "text"])
@given(key=basic_indices(VALUES.shape, allow_newaxis=True), data=st.data())
def test_indexing_is_numpys(path, name, key, data):
    parts = list(key) if isinstance(key, tuple) else [key]
    axes = [at for at, part in enumerate(parts) if part is not None and part is not Ellipsis]
    if axes and data.draw(st.booleans()):
        parts[data.draw(st.sampled_from(axes))] = data.draw(
            st.lists(st.integers(-5, 4), max_size=6)
        )
    ours = np.asarray(bw.array(path, name)[tuple(parts)])
    assert_same(ours.astype("i4") if name == "text" else ours, VALUES[tuple(parts)])


def test_what_an_array_knows(path):
    array = pickle.loads(pickle.dumps(bw.array(path, "chunked")))
    assert (array.shape, array.dtype, array.chunks, len(array)) == ((7, 5, 6), "i4", (3, 2, 4), 7)
    assert (array.attrs["unit"], array.attrs["count"]) == ("K", 3)
    assert_same(array.attrs["range"], [1.5, 2.5])
    assert_same(array, VALUES)
    assert_same(array[:, VALUES[0, :, 0] > 6], VALUES[:, 2:])
    assert (bw.array(path, "one")[()], bw.array(path, "plain").chunks) == (2.5, None)


@pytest.mark.parametrize(
    "key", [7, (0, -6), (0, 0, 0, 0), ([0], [0]), (..., [6]), (..., ...), 2**70]
)
def test_a_bad_index_is_an_index_error(path, key):
    with pytest.raises(bw.Error) as raised:
        bw.array(path, "chunked")[key]
    assert isinstance(raised.value, IndexError)
