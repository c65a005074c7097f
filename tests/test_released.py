"""What each release stored still opens, and its names still exist. Never change `released/`."""

import json
import tarfile
import warnings

import batchwell as bw
import pytest
from public_names import broken, command_names, python_names
from released_helpers import (
    LOADERS,
    RELEASED,
    MovableUnpickler,
    rows_as_text,
    schema_as_text,
    shortened,
    state_after_a_step,
)

pytestmark = pytest.mark.filterwarnings("ignore::batchwell.Warning")
RELEASES = sorted(path.name for path in RELEASED.iterdir() if path.is_dir())


def saved(release, name):
    return json.loads((RELEASED / release / f"{name}.json").read_text())


SAMPLES = {
    (release, name): sample
    for release in RELEASES
    for name, sample in saved(release, "samples").items()
}
OPENED = [key for key, sample in SAMPLES.items() if "source" in sample]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for release in RELEASES:
        with tarfile.open(RELEASED / release / "files.tar.gz") as archive:
            archive.extractall(folder / release, filter="data")
    return folder


@pytest.fixture
def sample(unpacked, monkeypatch, release, name):
    monkeypatch.chdir(unpacked / release)
    return SAMPLES[release, name]


def assert_as_released(ds, sample):
    assert (schema_as_text(ds), rows_as_text(ds[:])) == (sample["schema"], sample["values"])
    for kind, options in LOADERS.items():
        state, rest = sample[kind]["state"], sample[kind]["rest"]
        assert state_after_a_step(bw.Loader(ds, **options))["fingerprint"] == state["fingerprint"]
        (loader := bw.Loader(ds, **options)).load_state_dict(state)
        batches = list(loader)
        assert [batch.rows.tolist() for batch in batches] == rest
        expected = [[sample["values"][row] for row in rows] for rows in rest]
        assert list(map(rows_as_text, batches)) == expected


def open_with_warnings(sample, **more):
    with warnings.catch_warnings(record=True, action="always") as caught:
        ds = bw.open(sample["source"], **sample["options"], **more)
    return shortened(ds), sorted(str(warning.message) for warning in caught)


@pytest.mark.parametrize(("release", "name"), OPENED)
def test_states_resume_with_a_new_index_and_with_a_saved_one(sample, tmp_path):
    for _ in range(2):
        assert_as_released(open_with_warnings(sample, cache_dir=tmp_path)[0], sample)


@pytest.mark.parametrize(("release", "name"), OPENED)
def test_a_portable_index_is_used(sample, name, tmp_path):
    ds, told = open_with_warnings(sample, index=f"indexes/{name}", cache_dir=tmp_path)
    # Bad records give warnings with any index. A released index of gzip holds an unpacked copy.
    assert [own for own in told if "is gzip" not in own] == open_with_warnings(sample)[1]
    assert_as_released(ds, sample)
    assert len(list(tmp_path.iterdir())) == 1, "more is cached than the copy of the portable index"


@pytest.mark.parametrize(("release", "name"), [(RELEASES[0], "csv_every_option")])
def test_a_portable_index_for_other_options_is_noticed(sample, tmp_path):
    _, told = open_with_warnings(sample, index="indexes/csv", cache_dir=tmp_path)
    assert told != open_with_warnings(sample)[1]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("release", "name"), SAMPLES)
def test_a_pickled_dataset_opens(sample, name):
    with open(f"pickles/{name}", "rb") as file:
        assert_as_released(MovableUnpickler(file).load(), sample)


@pytest.mark.parametrize("names", [python_names, command_names])
def test_no_public_name_is_gone(names):
    present = names()
    for release in RELEASES:
        assert broken(saved(release, names.__name__), present) == []


def test_only_additions_leave_a_signature_unbroken(monkeypatch):
    def with_col(function):
        monkeypatch.setattr(bw, "col", function)
        return python_names()

    released = with_col(lambda a, b=1: None)
    assert not broken(released, with_col(lambda a, b=1, c=2, *, d=3: None))
    for changed in [
        lambda a: None,
        lambda a, c=1: None,
        lambda a, b=2: None,
        lambda a, *, b=1: None,
        lambda a, c=2, b=1: None,
        lambda a, b=1, *, c: None,
    ]:
        assert broken(released, with_col(changed))
    monkeypatch.delattr(bw.Dataset, "take")
    assert "batchwell.Dataset.take is gone" in broken(released, python_names())
