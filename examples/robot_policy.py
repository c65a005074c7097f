"""Learns to imitate a robot from a LeRobot dataset: from a camera and a state, the next actions.

It writes a small dataset of its own, in which the arm moves toward a spot that only the camera
sees. It needs `pip install 'batchwell[video]' pyarrow torch`.
"""

import json
import tempfile
from pathlib import Path

import av
import batchwell as bw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from batchwell import ops

CAMERA, FPS, STEPS, HORIZON = "observation.images.top", 30, 20, 4


def write(root: Path, episodes: int) -> None:
    """Version 3.0 of the format, in which episodes share their table and their video."""
    rng, files = np.random.default_rng(0), "chunk-{chunk_index:03d}/file-{file_index:03d}"
    index, step = np.divmod(np.arange(episodes * STEPS), STEPS)
    goal, start = rng.uniform(-1, 1, (2, episodes, 2))[:, index]
    state = goal + (start - goal) * 0.9 ** step[:, None]
    columns = {
        "observation.state": list(state.astype("f4")),
        "action": list((goal - state).astype("f4")),
        "timestamp": (step / FPS).astype("f4"),
        "episode_index": index,
        "task_index": 0 * index,
    }
    each = np.arange(episodes)
    listed = {"episode_index": each, f"videos/{CAMERA}/from_timestamp": each * STEPS / FPS}
    listed["length"] = np.full(episodes, STEPS)
    for kind in ("data", f"videos/{CAMERA}"):
        listed |= {f"{kind}/chunk_index": 0 * each, f"{kind}/file_index": 0 * each}
    for folder in ("data", "meta/episodes", f"videos/{CAMERA}"):
        (root / folder / "chunk-000").mkdir(parents=True)
    pq.write_table(pa.table(columns), root / "data/chunk-000/file-000.parquet")
    pq.write_table(pa.table(listed), root / "meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(pa.table({"task_index": [0], "task": ["reach"]}), root / "meta/tasks.parquet")
    types = {name: "int64" if "index" in name else "float32" for name in columns}
    info = {
        "codebase_version": "v3.0",
        "fps": FPS,
        "chunks_size": 1000,
        "data_path": f"data/{files}.parquet",
        "video_path": f"videos/{{video_key}}/{files}.mp4",
        "features": {name: {"dtype": own} for name, own in (types | {CAMERA: "video"}).items()},
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    grid = np.stack(np.meshgrid(*[np.linspace(-1.3, 1.3, 64)] * 2), -1)
    with av.open(str(root / f"videos/{CAMERA}/chunk-000/file-000.mp4"), "w") as file:
        stream = file.add_stream("libx264", FPS, options={"g": "10"}, width=64, height=64)
        for place in goal:
            spot = 255 * np.exp(-4 * np.square(grid - place).sum(-1))
            file.mux(stream.encode(av.VideoFrame.from_ndarray(spot.astype("u1"), "gray")))
        file.mux(stream.encode())


def main(root: Path) -> None:
    robot = bw.open(root, format="lerobot", types={CAMERA: bw.Image(size=(16, 16))}, cache_dir=root)
    offsets = {
        "image": (CAMERA, range(1)),
        "state": ("observation.state", range(1)),
        "action": ("action", range(HORIZON)),
    }
    scale = bw.plan(image=lambda x: ops.normalize(x, mean=0.0, std=1.0))
    train, test = (
        bw.Loader(part.windows(offsets, pad=True), 64, True, transform=scale, to="torch")
        for part in robot.split([0.8, 0.2], by="@episode")
    )
    torch.manual_seed(0)
    policy = torch.nn.Sequential(
        torch.nn.Linear(16 * 16 * 3 + 2, 128), torch.nn.ReLU(), torch.nn.Linear(128, HORIZON * 2)
    )

    def loss(batch: bw.Batch) -> torch.Tensor:
        seen = torch.cat([batch["image"].flatten(1), batch["state"].flatten(1)], 1)
        errors = policy(seen).view(-1, HORIZON, 2) - batch["action"]
        # Actions after the end of an episode are padding, and must not be learned.
        return errors[~torch.as_tensor(batch.missing("action"))].square().mean()

    def tested() -> float:
        return float(np.mean([loss(batch).item() for batch in test]))

    optimizer, before = torch.optim.Adam(policy.parameters(), 2e-3), tested()
    for _ in range(15):
        for batch in train:
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
    print(f"on unseen episodes, the squared error fell by a factor of {before / tested():.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), episodes=100)
        main(Path(folder))
