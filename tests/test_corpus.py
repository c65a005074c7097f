"""Public files, against the libraries that they were made for."""

import re

import batchwell as bw
import h5py
import h5py_reference as reference
import numpy as np

#: The only reasons for which numbers or strings that h5py reads may be refused.
UNSUPPORTED = re.compile(
    r"its filter .* is not supported|long double|complex number of 32 bytes|virtual datasets"
)


def test_hdf5_equals_h5py(corpus):
    read, refused = 0, []
    for path in sorted(corpus.glob("hdf5/*/*")):
        try:
            file = h5py.File(path)
        except OSError:
            continue
        for name, expected in reference.arrays(file):
            try:
                ours = bw.array(path, name)[...]
            except bw.FormatError as refusal:
                assert name in str(refusal)
                if reference.is_plain(expected):
                    assert UNSUPPORTED.search(str(refusal)), refusal
                    refused.append(name)
                continue
            if (path.name, name) == ("tcomplex_be.h5", "VariableLengthDatasetFloatComplex"):
                # h5py leaves the items of a sequence big-endian, but labels them as native.
                expected = np.frompyfunc(np.ndarray.byteswap, 1, 1)(expected)
            reference.assert_equal(ours, expected)
            read += 1
    print(f"{read} arrays equal h5py's; {len(refused)} of numbers or strings are refused")
    assert read > 3000
