"""LeRobot's layouts, written here. `make test-lerobot` compares with the package itself."""

import json
import pickle
import runpy
from pathlib import Path

import batchwell as bw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import command, every_way
from video_helpers import numbers_of, write_video

from bench import s3

LENGTHS = [5, 12, 3]
NUMBERS = [100 * episode + step for episode, count in enumerate(LENGTHS) for step in range(count)]


def write_version_2(root, shift=0.0, **changes):
    folder, name = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
    features = {"top": "video", "state": "float32", "timestamp": "float32"}
    info = {
        "codebase_version": "v2.1",
        "chunks_size": 2,
        "data_path": f"data/{folder}/{name}.parquet",
        "video_path": f"videos/{folder}/{{video_key}}/{name}.mp4",
        "features": {name: {"dtype": dtype, "shape": [2]} for name, dtype in features.items()},
    }
    for episode, count in enumerate(LENGTHS):
        places = {"episode_chunk": episode // 2, "episode_index": episode, "video_key": "top"}
        table, video = (root / info[key].format(**places) for key in ("data_path", "video_path"))
        numbers, times = 100 * episode + np.arange(count), np.arange(count, dtype="f4") / 30
        times[7:8] += shift
        write_video(video, numbers)
        table.parent.mkdir(parents=True, exist_ok=True)
        keys = {"episode_index": [episode] * count, "task_index": [episode % 2] * count}
        pq.write_table(
            pa.table({"state": [[n, -n] for n in numbers], "timestamp": times, **keys}), table
        )
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info | changes))
    lists = {
        "episodes": [{"episode_index": nth, "length": own} for nth, own in enumerate(LENGTHS)],
        "tasks": [{"task_index": 1, "task": "push"}, {"task_index": 0, "task": "lift"}],
    }
    for name, rows in lists.items():
        (root / f"meta/{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return root


def test_cameras_states_and_tasks_are_columns_and_windows_clamp_to_episodes(tmp_path):
    ds = pickle.loads(pickle.dumps(bw.open(write_version_2(tmp_path), format="lerobot")))
    found = every_way(ds)
    assert list(found) == ["top", "state", "timestamp", "task"]
    assert numbers_of(found["top"]).tolist() == [state[0] for state in found["state"]] == NUMBERS
    assert found["task"] == ["lift"] * 5 + ["push"] * 12 + ["lift"] * 3
    batch = ds.windows({"seen": ("top", [-2, 0])}, pad=True)[:]
    assert numbers_of(batch["seen"])[:, 0].tolist() == [n - min(2, n % 100) for n in NUMBERS]
    assert batch.missing("seen")[:, 0].tolist() == [n % 100 < 2 for n in NUMBERS]
    types = {"eye": bw.Image(size=(16, 48)), "s": "float32"}
    some = bw.open(
        tmp_path, {"n": "@step", "eye": "top", "s": "state"}, format="lerobot", types=types
    )[:]
    assert numbers_of(some["eye"]).tolist() == NUMBERS and some["s"].dtype == "f4"
    assert some["n"].tolist() == [n % 100 for n in NUMBERS]


def test_episodes_that_share_a_video_in_a_bucket(tmp_path, bucket):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/robot_policy.py"))["write"](
        tmp_path, 3
    )
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        bucket.put(f"robot/{file.relative_to(tmp_path)}", file)
    remote = pickle.loads(pickle.dumps(bucket.open(f"s3://{s3.BUCKET}/robot", format="lerobot")))
    frames = bw.open(tmp_path / "videos")[:]["frame"]
    assert np.array_equal(remote[:]["observation.images.top"], frames)
    assert len(remote.windows(20)) == 3


@pytest.mark.filterwarnings("ignore:.*could not be decoded")
def test_a_timestamp_with_no_frame_is_an_error_and_never_the_nearest_frame(tmp_path):
    ds = bw.open(write_version_2(tmp_path, shift=0.001), format="lerobot")
    with pytest.raises(bw.FormatError, match=r"episode_000001\.mp4.*no frame within.*frame 7"):
        ds[12]
    batch = next(iter(bw.Loader(bw.open(tmp_path, format="lerobot", on_error="skip"), 20)))
    assert numbers_of(batch["top"][batch.valid]).tolist() == [n for n in NUMBERS if n != 107]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v1.6"}, "LeRobot v1.6 is not read"),
        ({"data_path": "../{episode_index}.parquet"}, "inside the dataset's folder"),
        ({"video_path": "/{episode_index}.mp4"}, "inside the dataset's folder"),
        ({"features": 3}, "does not describe a LeRobot dataset"),
    ],
)
def test_bad_metadata_is_named(changes, message, tmp_path):
    with pytest.raises(bw.FormatError, match=rf"info\.json.*{message}"):
        bw.open(write_version_2(tmp_path, **changes), format="lerobot")


def test_datasets_that_are_joined_keep_their_episodes_apart(tmp_path):
    both = [bw.open(write_version_2(tmp_path / name), format="lerobot") for name in "ab"]
    assert len(set(bw.concat(both).select(["@episode"])[:]["@episode"])) == 2 * len(LENGTHS)


def test_what_would_be_served_wrongly_is_refused(tmp_path):
    root = write_version_2(tmp_path, shift=np.inf)
    with pytest.raises(bw.FormatError, match="no frame within"):
        bw.open(root, format="lerobot")[LENGTHS[0] + 7]
    with pytest.raises(ValueError, match="leave out split="):
        bw.open(root, format="lerobot", split="val")
    video, table = (next(root.rglob(f"episode_000001.{end}")) for end in ("mp4", "parquet"))
    pq.write_table(pq.read_table(table)[:4], table)
    with pytest.raises(
        bw.FormatError, match="episode 1 is listed with 12 rows, but its table has 4"
    ):
        bw.open(root, format="lerobot")
    video.write_bytes(video.read_bytes()[:500])
    assert f"{video.name}: DAMAGED" in command("verify", root).stdout
