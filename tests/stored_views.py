"""Samples of what a job on tokens, archives, folders, Zarr, scans or video stores.

Running this file wrote the folder `stored_views`, which `test_stored.py` checks. Never change that.
"""

import hashlib
import os
import tarfile
import tempfile
from contextlib import chdir
from itertools import islice
from pathlib import Path

import batchwell as bw
import nibabel
import numpy as np
import zarr
from helpers import as_lists, command
from media_helpers import encoded, photo, recording, write_files, write_tar, write_zip
from released_helpers import MovablePickler
from save_release import TIME, without_owner, write_json
from token_helpers import END, as_jsonl, numerals, random_documents
from video_helpers import write_video

from bench.language import write_megatron

FOLDER = Path(__file__).with_name("stored_views")
INDEXED = ["a.jsonl", "a.tar", "a.zip", "a.mp4", "corpus.idx"]


def _documents(opened):
    return opened("a.jsonl").tokenize("tokenizer.json", eos=END)


def _mixture(opened):
    sources = {"text": _documents(opened), "ids": opened("corpus.idx")}
    return bw.mix({name: own.pack_tokens(16) for name, own in sources.items()}, rows=40)


#: Each is given a function that opens a source.
VIEWS = {
    "stream": lambda opened: _documents(opened).pack_tokens(16, seed=2),
    "whole": lambda opened: _documents(opened).pack_tokens(16, "whole"),
    "mixture": _mixture,
    "tar": lambda opened: opened("a.tar"),
    "zip": lambda opened: opened("a.zip"),
    "pictures": lambda opened: opened("pictures").select(["image", "label"]),
    "sound": lambda opened: opened("sound").select(["audio", "label"]),
    "zarr": lambda opened: opened("a.zarr"),
    "scans": lambda opened: opened("scans").select("volume").patches((2, 2, 2), 4),
    "video": lambda opened: opened("a.mp4").select("time").windows(2),
}


def loader_of(view):
    return bw.Loader(view, 2, shuffle=True, seed=5, rank=1, world_size=2)


def served(batches):
    """The rows of each batch, and a digest of all values."""
    batches = list(batches)
    text = repr([as_lists(batch) for batch in batches])
    return [[batch.rows.tolist() for batch in batches], hashlib.sha256(text.encode()).hexdigest()]


def _write():
    numerals().save("tokenizer.json")
    Path("a.jsonl").write_bytes(as_jsonl(random_documents(150, mean=2.5)))
    write_megatron(Path("corpus"), np.arange(1, 20))
    np.arange(190, dtype="<u2").tofile("corpus.bin")
    pictures = [encoded(photo(nth, 4, 5)) for nth in range(12)]
    members = {
        f"{nth:02}.{ending}": content
        for nth, picture in enumerate(pictures)
        for ending, content in [("cls", b"%d" % nth), ("png", picture)]
    }
    write_tar("a.tar", members), write_zip("a.zip", members)
    write_files(Path("pictures"), {f"{n % 3}/{n}.png": own for n, own in enumerate(pictures)})
    sounds = {f"{n % 2}/{n}.wav": recording(np.arange(n + 1) / 16, 8000) for n in range(12)}
    write_files(Path("sound"), sounds)
    x = np.arange(48, dtype="i2").reshape(24, 2)
    zarr.create_group("a.zarr").create_array("x", data=x, chunks=(3, 2), shards=(12, 2))
    Path("scans").mkdir()
    for nth in range(3):
        nibabel.Nifti1Image(x.reshape(4, 4, 3) + nth, None).to_filename(f"scans/{nth}.nii.gz")
    write_video(Path("a.mp4"), range(14))
    for path in Path().rglob("*"):
        os.utime(path, (TIME, TIME))
    for name in INDEXED:
        counting = ["--tokenizer", "tokenizer.json"] if name == "a.jsonl" else []
        assert command("index", name, "--out", f"{name}.index", *counting).returncode == 0


def _sample(name, view):
    with open(f"{name}.pickle", "wb") as file:
        MovablePickler(file).dump(view)
    batches = iter(loader := loader_of(view))
    list(islice(batches, 2))
    return {"state": loader.state_dict(), "rest": served(batches), "next": served(loader)}


if __name__ == "__main__":
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as files, chdir(files):
        _write()
        samples = {name: _sample(name, view(bw.open)) for name, view in VIEWS.items()}
        write_json(FOLDER / "samples.json", samples)
        with tarfile.open(FOLDER / "files.tar.gz", "w:gz") as archive:
            archive.add(files, ".", filter=without_owner)
