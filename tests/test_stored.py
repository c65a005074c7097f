"""What users have stored must open for ever. Add to these cases, and never change one."""

import json
import tarfile
from multiprocessing import get_context
from pathlib import Path

import batchwell as bw
import numpy as np
import pytest
import stored_views
from helpers import every_way, write_h5
from released_helpers import MovableUnpickler

from bench import s3


def cases(folder):
    np.save(folder / "a.npy", np.arange(60, dtype="<i8"))
    x = np.arange(120, dtype="<f4").reshape(60, 2)
    text = np.array([f"row {row}" for row in range(60)], object)
    npy = bw.open(folder / "a.npy")
    h5 = bw.open(write_h5(folder / "a.h5", x=(x, {"chunks": (7, 1), "shuffle": True}), text=text))
    (folder / "a.jsonl").write_text(
        "".join(f'{{"t": "{"x" * (n * 7 % 11)}"}}\n' for n in range(60))
    )
    lines = bw.open(folder / "a.jsonl")
    return {
        "weights": (npy.windows(3, pad=True), {"shuffle": "exact", "weights": np.arange(60) % 4}),
        "lengths": (lines, {"shuffle": "exact", "max_tokens": 20, "length": "t"}),
        "joined": (
            npy.join(bw.from_arrays({"data": np.arange(5, 55), "z": np.ones(50)}), "data"),
            {},
        ),
        "npy": (npy, {}),
        "exact": (h5, {"shuffle": "exact", "seed": 3}),
        "picked": (h5.split([0.8, 0.2])[0], {"shuffle": True}),
        "blocks": (h5.subset(slice(None, None, -1)), {"shuffle": bw.Blocks(3, 12), "seed": 2**63}),
    }


@pytest.mark.parametrize(
    "name", ["npy", "exact", "picked", "blocks", "weights", "lengths", "joined"]
)
def test_saved_states_resume_as_they_did(tmp_path, name):
    stored = json.loads(Path(__file__).with_name("stored_states.json").read_text())[name]
    ds, options = cases(tmp_path)[name]
    loader = bw.Loader(ds, None if "length" in options else 3, rank=1, world_size=3, **options)
    loader.load_state_dict(stored["state"])
    assert [batch.rows.tolist() for batch in loader] == stored["rest"]


def test_a_seed_gives_the_split_that_it_did(tmp_path):
    ds = cases(tmp_path)["npy"][0]
    assert ds.split([0.9, 0.1], seed=5)[1][:]["data"].tolist() == [12, 26, 31, 35, 48, 54]


def test_a_seed_gives_the_patches_that_it_did():
    patches = bw.from_arrays({"x": np.zeros((2, 50, 50))}).patches((4, 4), 2, seed=1)
    assert patches.select("@origin")[:]["@origin"].tolist() == [[39, 14], [20, 34], [17, 4], [9, 0]]


def test_saved_strings_open():
    rows = [None if row == 5 else f"the row with the number {row % 40}é" for row in range(300)]
    saved = bw.Strings.load(Path(__file__).with_name("stored_strings.bws"))
    assert saved.to_list() == [*rows, "a plain segment", ""]
    assert saved.nbytes < bw.Strings(rows).nbytes / 2


@pytest.fixture
def sample(tmp_path, monkeypatch, name):
    with tarfile.open(stored_views.FOLDER / "files.tar.gz") as archive:
        archive.extractall(tmp_path / "files", filter="data")
    monkeypatch.chdir(tmp_path / "files")
    return json.loads((stored_views.FOLDER / "samples.json").read_text())[name]


def assert_as_stored(view, sample):
    (loader := stored_views.loader_of(view)).load_state_dict(sample["state"])
    assert [stored_views.served(loader) for _ in range(2)] == [sample["rest"], sample["next"]]


@pytest.mark.parametrize("name", stored_views.VIEWS)
class TestStoredViews:
    def test_from_the_files(self, name, sample):
        assert_as_stored(view := stored_views.VIEWS[name](bw.open), sample)
        # The rows of the others depend on the shuffle.
        if name not in ("stream", "mixture"):
            every_way(view)

    def test_from_a_portable_index(self, name, sample, tmp_path):
        indexes = []

        def opened(source):
            if source not in stored_views.INDEXED:
                return bw.open(source)
            indexes.append(source)
            return bw.open(source, cache_dir=tmp_path / "cache", index=f"{source}.index")

        assert_as_stored(stored_views.VIEWS[name](opened), sample)
        assert len(list(tmp_path.glob("cache/*"))) == len(indexes), "it indexed or counted again"

    def test_from_a_pickle(self, name, sample):
        with open(f"{name}.pickle", "rb") as file:
            assert_as_stored(MovableUnpickler(file).load(), sample)

    def test_after_a_fork(self, name, sample):
        assert_as_stored(view := stored_views.VIEWS[name](bw.open), sample)
        child = get_context("fork").Process(target=assert_as_stored, args=(view, sample))
        child.start(), child.join(60), child.kill()
        assert child.exitcode == 0

    def test_from_a_bucket(self, name, sample, s3_port):
        client, prefix = s3.client(s3_port), f"stored-{name}"
        for file in filter(Path.is_file, Path().rglob("*")):
            client.put_object(Bucket=s3.BUCKET, Key=f"{prefix}/{file}", Body=file.read_bytes())

        def opened(source):
            url = f"s3://{s3.BUCKET}/{prefix}/{source}"
            return bw.open(url, storage_options=s3.options(s3_port))

        assert_as_stored(stored_views.VIEWS[name](opened), sample)
