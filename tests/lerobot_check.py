"""Compares batchwell with the `lerobot` package on a dataset that the package writes.

Its argument is a Python that has lerobot, in which this file then runs again to write and read.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from video_helpers import HEIGHT, WIDTH, numbered_frame, numbers_of

FPS, LENGTHS = 30, [9, 31, 4, 17]
CAMERA, STILL = "observation.images.top", "observation.images.wrist"
OFFSETS = {CAMERA: [-2, 0], "observation.state": [-1, 0], "action": list(range(8))}


def write_and_read(root):
    from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

    picture = {"shape": (HEIGHT, WIDTH, 3), "names": ["height", "width", "channels"]}
    features = {CAMERA: picture | {"dtype": "video"}, STILL: picture | {"dtype": "image"}}
    features |= {
        name: {"dtype": "float32", "shape": (3,), "names": None} for name in list(OFFSETS)[1:]
    }
    writer, rng = (
        LeRobotDataset.create("local/test", FPS, features, root=root),
        np.random.default_rng(0),
    )
    for episode, length in enumerate(LENGTHS):
        for step in range(length):
            frame = {name: rng.random(3, "f4") for name in list(OFFSETS)[1:]}
            frame |= {name: numbered_frame(100 * episode + step) for name in (CAMERA, STILL)}
            task = {"task": f"task {-episode % 3}"}
            writer.add_frame(frame | task) if CODEBASE_VERSION == "v3.0" else writer.add_frame(
                frame, **task
            )
        writer.save_episode()
    if CODEBASE_VERSION == "v3.0":
        writer.finalize()
    deltas = {name: [offset / FPS for offset in offsets] for name, offsets in OFFSETS.items()}
    theirs = LeRobotDataset("local/test", root, delta_timestamps=deltas, video_backend="pyav")
    rows = [theirs[row] for row in range(len(theirs))]
    np.savez(
        root.with_suffix(".npz"),
        **{name: [np.asarray(row[name]) for row in rows] for name in rows[0]},
    )


def compare(python):
    import batchwell as bw

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "robot")
        alone = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": folder, "SVT_LOG": "1"}
        subprocess.run([python, __file__, "--write", root], env=alone, check=True)
        theirs, ds = (
            np.load(root.with_suffix(".npz")),
            bw.open(root, format="lerobot", cache_dir=folder),
        )
        for name in set(ds.columns) - set(OFFSETS):
            ours = np.array(list(ds[:][name]))
            expected = (
                np.moveaxis(theirs[name] * 255, 1, -1).round() if name == STILL else theirs[name]
            )
            assert np.array_equal(ours, expected), name
        windows = ds.windows({name: (name, offsets) for name, offsets in OFFSETS.items()}, pad=True)
        assert len(windows) == sum(LENGTHS)
        for batch in bw.Loader(windows, 16, shuffle=True):
            for name in OFFSETS:
                ours, expected = batch[name], theirs[name][batch.rows]
                assert np.array_equal(batch.missing(name), theirs[f"{name}_is_pad"][batch.rows]), (
                    name
                )
                if name == CAMERA:
                    expected = np.moveaxis(expected * 255, 2, -1)
                    assert np.array_equal(numbers_of(ours), numbers_of(expected))
                    assert np.abs(ours - expected).mean() < 2
                else:
                    assert np.array_equal(ours, expected), name
        print(f"{len(windows)} windows and their masks equal those of {python}")


if __name__ == "__main__":
    write_and_read(Path(sys.argv[2])) if sys.argv[1] == "--write" else compare(sys.argv[1])
