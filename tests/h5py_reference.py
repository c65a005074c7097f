"""What h5py reads from a file, in the form that batchwell should give it."""

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
from helpers import assert_same

#: What h5py raises for what it cannot read.
REFUSALS = (OSError, KeyError, TypeError, ValueError, RuntimeError, NotImplementedError)


def datasets(group, prefix="", above=()):
    """Every dataset that links lead to, with its path."""
    for name in group:
        try:
            member = group[name]
        except REFUSALS:
            continue
        if isinstance(member, h5py.Dataset):
            yield prefix + name, member
        elif isinstance(member, h5py.Group) and member not in (*above, group):
            yield from datasets(member, f"{prefix}{name}/", (*above, group))


def leaves(path, values):
    """The array itself, or each field of a table, however deep."""
    item = h5py.check_vlen_dtype(values.dtype)
    if isinstance(item, np.dtype) and item.names:
        for name in item.names:
            field = np.empty(values.shape, h5py.vlen_dtype(item[name]))
            for at, sequence in np.ndenumerate(values):
                field[at] = sequence[name] if len(sequence) else np.empty(0, item[name])
            yield from leaves(f"{path}/{name}", field)
    elif values.dtype.names:
        for name in values.dtype.names:
            yield from leaves(f"{path}/{name}", values[name])
    else:
        yield path, values


def arrays(file):
    """Every array that h5py can read, with batchwell's name for it."""
    for path, dataset in datasets(file):
        try:
            if dataset.shape is None or dataset.nbytes > 1 << 28:
                continue
            values = dataset[...]
        except REFUSALS:
            continue
        yield from leaves(path, values)


def is_plain(values):
    """Whether these are numbers or strings, or sequences of numbers."""
    item = h5py.check_vlen_dtype(values.dtype)
    if isinstance(item, np.dtype):
        return item.base.kind in "biufc"
    return values.dtype.kind in "biufcS" or item in (str, bytes)


def assert_equal(ours, theirs):
    if theirs.dtype.kind not in "OSV":
        return assert_same(ours, theirs)
    ours = np.array(ours.tolist(), object) if theirs.shape != ours.shape else ours
    assert ours.shape == theirs.shape
    for own, other in zip(ours.flat, theirs.flat, strict=True):
        if isinstance(other, np.ndarray):
            assert np.array_equal(own, other, equal_nan=True) or len(own) == len(other) == 0
        else:
            assert (own.encode() if isinstance(own, str) else own) == bytes(other)
