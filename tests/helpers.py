import re
import subprocess
import sys
import textwrap
import warnings
from itertools import islice

import batchwell as bw
import h5py
import numpy as np


def write_h5(path, **columns):
    """Each column is an array, or an array and the options of `create_dataset`."""
    with h5py.File(path, "w") as file:
        for name, column in columns.items():
            data, options = column if isinstance(column, tuple) else (column, {})
            file.create_dataset(name, data=data, **options)
    return path


def features(rows, width=6):
    """Values that tell their row."""
    return (np.asarray(rows)[:, None] * 8 + np.arange(width) % 8).astype("f4")


def numbered(path, rows, chunk=16, width=6, first=0):
    """A dataset whose `y` is the row number, and whose `x` is `features` of it."""
    y = np.arange(first, first + rows)
    options = {"chunks": (chunk, width), "maxshape": (None, width), "compression": "gzip"}
    return bw.open(write_h5(path, x=(features(y, width), options), y=y))


def checked_rows(batch):
    """The real rows of a batch of a `numbered` dataset, once its values are found right."""
    assert np.array_equal(batch["y"], batch.rows)
    assert np.array_equal(batch["x"], features(batch.rows, batch["x"].shape[1]))
    return batch.rows[batch.valid].tolist()


def stream(loader):
    return [checked_rows(batch) for batch in loader]


def flat(batches):
    return [row for batch in batches for row in batch]


def assert_same(ours, theirs):
    """Equal in shape, value and type, with byte order aside and NaN equal to NaN."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    assert ours.dtype == theirs.dtype.newbyteorder("=")
    assert np.array_equal(ours, theirs, equal_nan=ours.dtype.kind in "fcmM")


MEASURE = """
import os, sys, time
import numpy as np
import batchwell as bw

def status(name):
    line = next(line for line in open("/proc/self/status") if line.startswith(name + ":"))
    return int(line.split()[1])

def memory():
    return status("VmRSS") << 10

def peak_memory():
    return status("VmHWM") << 10

def descriptors():
    return len(os.listdir("/proc/self/fd"))
"""


def run_python(code, *arguments):
    """Runs `code` in a new process, where it can measure itself, and gives what it printed."""
    command = [sys.executable, "-c", MEASURE + textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(*arguments):
    line = [sys.executable, "-m", "batchwell", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120)


def as_lists(batch):
    """Each column as a list of plain values, with None where one is missing."""
    columns = {}
    for name, values in batch.items():
        if isinstance(values, list):
            rows = [array.tolist() for array in values]
        else:
            rows = values.to_list() if hasattr(values, "to_list") else values.tolist()
        gaps = batch.missing(name).reshape(len(rows), -1).all(1) if rows else []
        columns[name] = [None if gap else row for row, gap in zip(rows, gaps, strict=True)]
    return columns


def every_way(ds, threads=(1, 3)):
    """The columns as lists, once `take`, several loaders, a resume and two ranks agree on them."""
    expected, size = as_lists(ds[:]), max(7, len(ds) // 9)
    # As text, NaN equals NaN, and 1 differs from 1.0 and from True.
    texts = {name: list(map(repr, values)) for name, values in expected.items()}

    def checked(batch):
        rows = batch.rows.tolist()
        for name, values in as_lists(batch).items():
            assert list(map(repr, values)) == [texts[name][row] for row in rows]
        return batch.rows[batch.valid].tolist()

    def resumed(state, shuffle):
        (loader := bw.Loader(ds, size, shuffle)).load_state_dict(state)
        return [checked(batch) for batch in loader] if state["epoch"] == 0 else []

    with warnings.catch_warnings(action="ignore", category=bw.Warning):
        for count, (shuffle, memory) in zip(
            threads * 2, [(True, 30), ("exact", 12), (False, 16)], strict=False
        ):
            loader = bw.Loader(ds, size, shuffle, threads=count, memory_bytes=1 << memory)
            steps = [(checked(batch), loader.state_dict()) for batch in loader]
            assert sorted(flat(rows for rows, _ in steps)) == list(range(len(ds)))
            if shuffle is True and len(steps) > 1:
                assert resumed(steps[-2][1], shuffle) == [steps[-1][0]]

        # Two ranks begin an epoch, and one process ends it from the state of the second.
        blocks, served = bw.Blocks(size // 2, 2 * size), []
        for rank in range(2):
            loader = bw.Loader(ds, size // 2, blocks, rank=rank, world_size=2)
            served += map(checked, islice(loader, 2))
        served += resumed(loader.state_dict(), blocks)
        assert sorted(flat(served)) == list(range(len(ds)))
    return expected


def examples(page):
    """The language and the code of each example on a page of the manual."""
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
