"""Files past the limits, and damaged ones, in a process that may map only 2 GiB."""

import re

import deltalake
import h5py
import nibabel
import numpy as np
import pyarrow as pa
import pytest
import seeds
from helpers import run_python
from past_limits import PAST_LIMITS

CAPPED = """
import resource, warnings
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
"""
#: The kernel ends a process that computes for longer. A busy machine does not change that time.
QUICK = "resource.setrlimit(resource.RLIMIT_CPU, (60, 60))\n"


@pytest.fixture(autouse=True)
def _few_mappings(monkeypatch):
    """Else each thread reserves a share of the cap, and the outcome depends on the CPUs."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_a_file_past_a_limit_is_refused(tmp_path, name):
    write, expected = PAST_LIMITS[name]
    write(path := tmp_path / name)
    code = """
columns = ["x"] if sys.argv[1].endswith(".h5") else None
for read in lambda ds: ds[:30_000], lambda ds: list(bw.Loader(ds, 30_000)):
    try:
        read(bw.open(sys.argv[1], ["X"] if "cells" in sys.argv[1] else columns))
        sys.exit("it was served")
    except bw.Error as error:
        print(error)
"""
    message = run_python(CAPPED + QUICK + code, path)
    assert name in message and len(message) < 2000
    assert re.search(expected, message.replace(str(path), ""))


def test_a_sound_past_its_limit_is_refused_before_it_is_decoded(tmp_path):
    """The file fits in 4 GiB, and its samples would not."""
    PAST_LIMITS["samples"][0](tmp_path)
    code = "try: bw.open(sys.argv[1])\nexcept bw.Error as error: print(error)"
    message = run_python(CAPPED.replace("2 << 30", "4 << 30") + QUICK + code, tmp_path)
    assert "0.wav: the sound has more than 1073741824 samples" in message


@pytest.mark.parametrize(("sources", "changes", "ranks"), [(4096, 20_000, 1), (2, 20_000, 1 << 20)])
def test_a_mixture_state_past_its_limit_is_refused(sources, changes, ranks):
    code = """
import json
sources, changes, ranks = map(int, sys.argv[1:])
loader = bw.Loader(bw.mix({"a": bw.from_arrays({"x": np.arange(9)})}), 2)
next(iter(loader))
state = loader.state_dict()
mixture = json.loads(state["mixture"])
mixture["sources"] += [mixture["sources"][0] | {"name": str(nth)} for nth in range(1, sources)]
mixture["draws"]["earlier"] = [mixture["draws"]["last"] | {"ranks": ranks}] * changes
try:
    loader.load_state_dict(state | {"mixture": json.dumps(mixture)})
except bw.Error as error:
    print(error)
"""
    assert "too many changes" in run_python(CAPPED + QUICK + code, sources, changes, ranks)


def test_a_commit_costs_no_memory_for_what_is_not_read(tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1]}))
    commit = '{"commitInfo": {"list": [' + "0," * (20 << 20) + "0]}}"
    (tmp_path / "_delta_log" / f"{1:020}.json").write_text(commit)
    assert run_python(CAPPED + "print(bw.open(sys.argv[1])[:]['x'])", tmp_path) == "[1]\n"


def test_any_number_of_rows_with_no_values_is_served(tmp_path):
    np.save(tmp_path / "a.npy", empty := np.empty((1 << 42, 0, 0), "f4", order="F"))
    with (tmp_path / "a.nii").open("wb") as file:
        nibabel.Nifti2Image(empty, None).header.write_to(file)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", empty.shape, "f4")
    code = """
for path in sys.argv[1:]:
    print(next(iter(bw.open(path, rows="file").take([0, 0]).values())).shape)
"""
    shapes = run_python(CAPPED + code, *tmp_path.iterdir()).splitlines()
    assert shapes == [str((2, *empty.shape))] * 3


MUTATE = """
import contextlib, json, pathlib, random, re, shutil
folder, count = pathlib.Path(sys.argv[1]), int(os.environ.get("BATCHWELL_EXAMPLES", 100))
EDGES = [b"\\0" * 8, b"\\xff" * 8, b"\\xff\\xff\\xff\\x7f", b'"', b"\\n", b"[", b"|", b"-"]

def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data) or 1)
        match rng.randrange(8):
            case 0:
                del data[at : at + rng.choice([1, 8, len(data)])]
            case 1:
                data[at:at] = data[rng.randrange(len(data) or 1) :][: rng.randrange(40)]
            case 2 | 3:
                data[at : at + len(edge)] = (edge := rng.choice(EDGES))
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return data

def unbundled(path):
    shutil.rmtree(root := folder.parent / f"unbundled-{folder.name}", ignore_errors=True)
    opened, *members = path.read_bytes().split(b"\\n==> ")
    inside = lambda name: root / re.sub(rb"[^\\w./=%-]|^/+|\\.\\.", b"_", name[:200]).decode()
    for name, _, content in (member.partition(b"\\n") for member in members):
        with contextlib.suppress(OSError):
            inside(name).parent.mkdir(parents=True, exist_ok=True)
            inside(name).write_bytes(content)
    return inside(opened)

def read(path):
    if path.suffix == ".bws":
        return bw.Strings.load(path).to_list()
    if path.suffix == ".safetensors":
        return bw.models.load(path)
    if path.suffix == ".index":
        return [bw.open(source, index=path)[:] for source in sources]
    if path.suffix == ".json":
        source = bw.mix({"a": stored, "b": stored}) if folder.name == "mixture" else stored
        loader = bw.Loader(source, 1, "False" not in path.name)
        loader.load_state_dict(json.loads(path.read_bytes()))
        return list(loader)
    ds = bw.open(unbundled(path) if path.suffix == ".files" else path)
    shapes = ([length or 1 for length in field.shape] for field in ds.schema.values())
    if all(np.prod(shape, dtype=float) < 1e6 for shape in shapes):
        ds[:40], ds[-1:]
    if path.suffix == ".jpg":
        list(bw.Loader(ds, transform=bw.plan(image=lambda x: bw.ops.random_resized_crop(x, 9))))

stored, refused = bw.open(sys.argv[2]), 0
sources = pathlib.Path(sys.argv[2]).parent.glob("stored.*")
sources = [shutil.copy(file, folder.parent) for file in sources]
for source in sources:
    os.utime(source, (1e9, 1e9))
for seed in sorted(folder.iterdir()):
    read(seed)
    rng, path = random.Random(seed.name), folder.parent / f"mutated-{seed.name}"
    for nth in range(count):
        path.unlink(missing_ok=True)
        path.write_bytes(mutated(seed.read_bytes(), rng))
        try:
            read(path)
        except (json.JSONDecodeError, UnicodeDecodeError):
            assert path.suffix == ".json"
        except bw.Error as error:
            assert not isinstance(error, bw.errors.InternalError), (path, nth, error)
            refused += 1
print(refused)
"""


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    seeds.write(folder := tmp_path_factory.mktemp("seeds"))
    return folder


ARRAYS = ["hdf5", "netcdf", "npy", "zarr", "nifti", "tokens"]
MEDIA = ["tar", "zip", "mp4", "wav", "jpeg"]


@pytest.mark.parametrize(
    "kind", [*ARRAYS, *MEDIA, "tables", "delta", *seeds.TEXT, "state", "mixture", "stored"]
)
def test_a_mutated_file_is_served_or_refused(samples, kind):
    assert int(run_python(CAPPED + MUTATE, samples / kind, seeds.STORED / "stored.h5")) > 0
