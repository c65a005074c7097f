"""Shuffled frames of video, how well they are mixed, and the memory that takes."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import batchwell as bw
import numpy as np

from .clock import THREADS, UNCUT, rate
from .ours import Opener, loader
from .peers import peer
from .race import Measure, Peer, best, bound, race
from .workloads import workload

ROWS, MEMORY_BYTES, SCENES = 32, 1 << 30, 10
EPOCH = f"""
import resource, sys, batchwell as bw
for _ in bw.Loader(bw.open(sys.argv[1]), {ROWS}, True, threads={THREADS}): pass
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def _loader(dataset: Opener) -> bw.Loader:
    return loader(dataset, batch_size=ROWS, memory_bytes=MEMORY_BYTES)


def _served(dataset: Opener) -> Measure:
    return rate(partial(_loader, dataset), lambda batch: len(batch["frame"]), most=UNCUT)


def _mixing(path: Path) -> float:
    """The entropy of the tenths of the video in a batch, as a share of an exact shuffle's."""
    ours = [batch.rows for batch in _loader(partial(bw.open, path))]
    count = sum(map(len, ours))
    exact = np.array_split(np.random.default_rng(0).permutation(count), len(ours))

    def entropy(rows: np.ndarray) -> float:
        shares = np.unique(rows * SCENES // count, return_counts=True)[1] / len(rows)
        return float(-(shares * np.log(shares)).sum())

    return sum(map(entropy, ours)) / sum(map(entropy, exact))


def _peak_bytes(path: Path) -> float:
    return 1024 * int(subprocess.check_output([sys.executable, "-W", "ignore", "-c", EPOCH, path]))


def video() -> None:
    for name, what, target in [
        ("clips_h264.mp4", "a keyframe in 30", 10),
        ("robot_av1.mp4", "a keyframe in 2", 1.05),
    ]:
        with peer("video", "peer_video", path := workload(name)) as ask:
            seeking = best(partial(ask, "pyav"), partial(ask, "torchcodec"))
            theirs = partial(Peer, "PyAV or torchcodec in a DataLoader", seeking)
            floor = Peer("decoding in order", partial(ask, "floor"))
            ours = _served(partial(bw.open, path))
            race(f"`{name}`: {what}", ours, theirs(target, target > 2), floor)
            bound("The same: label entropy that is lost", lambda: 100 - 100 * _mixing(path), 3, "%")
            bound("The same: peak memory", partial(_peak_bytes, path), 1.25 * MEMORY_BYTES, "bytes")
            with tempfile.TemporaryDirectory() as cache:
                cached = partial(bw.open, path, cache_dir=cache, disk_cache_bytes=4 << 30)
                work = "The same: later epochs, with `disk_cache_bytes`"
                race(work, _served(cached), theirs(8 if "av1" in name else None))
