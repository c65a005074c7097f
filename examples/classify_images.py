"""Trains a small convolutional network on a folder of pictures, with native augmentation.

    python examples/classify_images.py [FOLDER]

FOLDER has a folder for each class. Without it, the script draws three classes of JPEG files.
"""

import sys
import tempfile
from pathlib import Path

import batchwell as bw
import numpy as np
import torch
from batchwell import ops
from PIL import Image
from torch import nn

SIZE, EPOCHS = 32, 5


def draw_pictures(folder: Path) -> None:
    """Stripes that lie flat, stand upright or cross, in pictures of any size and colour."""
    rng = np.random.default_rng(0)
    for name in ("flat", "upright", "crossed"):
        (folder / name).mkdir()
        for nth in range(200):
            y, x = np.indices(rng.integers(60, 120, 2).tolist()) / rng.uniform(2, 3)
            waves = (name != "upright") * np.sin(y) + (name != "flat") * np.sin(x)
            pixels = 128 + waves[..., None] * rng.uniform(20, 50, 3)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{nth}.jpg")


def for_torch(x: bw.Var) -> bw.Var:
    result: bw.Var = ops.channels_first(ops.normalize(x, mean=0.5, std=0.25))
    return result


def train(folder: Path) -> None:
    photos = bw.open(folder, ["image", "label"])
    training, held_out = photos.split([0.8, 0.2], seed=0)
    augment = bw.plan(
        image=lambda x: for_torch(
            ops.random_horizontal_flip(ops.random_resized_crop(x, SIZE, scale=(0.4, 1)))
        )
    )
    center = bw.plan(image=lambda x: for_torch(ops.center_crop(ops.resize(x, SIZE + 4), SIZE)))

    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        nn.Linear(32, len(photos.schema["label"].categories or ())),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    loader = bw.Loader(training, 32, shuffle=True, transform=augment, to="torch")
    for epoch in range(EPOCHS):
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        right = sum(
            int((model(batch["image"]).argmax(1) == batch["label"]).sum())
            for batch in bw.Loader(held_out, 64, transform=center, to="torch")
        )
        print(f"epoch {epoch}: accuracy {right / len(held_out):.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as drawn:
            draw_pictures(Path(drawn))
            train(Path(drawn))
