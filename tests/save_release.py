"""Saves samples and names of the installed release, for `test_released.py`.

    python tests/save_release.py WRITE_INDEX

WRITE_INDEX is `released/write_index.rs`, built with that release. docs/stored.md has the steps.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import batchwell as bw
import release_samples
from public_names import command_names, python_names
from released_helpers import (
    LOADERS,
    RELEASED,
    MovablePickler,
    rows_as_text,
    schema_as_text,
    shortened,
    state_after_a_step,
)

#: A portable index knows a file by its time, and an archive keeps only whole seconds.
TIME = 10**9


def sample(name, ds):
    with open(f"pickles/{name}", "wb") as file:
        MovablePickler(file).dump(ds)
    found = {"schema": schema_as_text(ds), "values": rows_as_text(ds[:])}
    for kind, options in LOADERS.items():
        state = state_after_a_step(bw.Loader(ds, **options))
        unbroken = [batch.rows.tolist() for batch in bw.Loader(ds, **options)]
        found[kind] = {"state": state, "rest": unbroken[1:]}
    return found


def samples(write_index):
    """Fills the working folder with files, indexes and pickles, and gives what they must serve."""
    release_samples.write()
    for path in Path().rglob("*"):
        os.utime(path, (TIME, TIME))
    Path("indexes").mkdir(), Path("pickles").mkdir()
    found = {}
    for name, (source, options) in release_samples.OPENED.items():
        sources = source if isinstance(source, list) else [source]
        subprocess.run([write_index, f"indexes/{name}", json.dumps(options), *sources], check=True)
        ds = shortened(bw.open(source, **options))
        found[name] = {"source": source, "options": options, **sample(name, ds)}
    return found | {name: sample(name, ds) for name, ds in release_samples.views().items()}


def without_owner(member):
    return member.replace(mtime=TIME, uid=0, gid=0, uname="", gname="", deep=False)


def write_json(path, entries):
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(write_index):
    # This fails if the release has been saved already, since its samples must never change.
    (release := RELEASED / bw.__version__).mkdir()
    warnings.simplefilter("ignore", bw.Warning)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BATCHWELL_CACHE"] = f"{folder}/cache"
        (files := Path(folder, "files")).mkdir()
        with chdir(files):
            write_json(release / "samples.json", samples(write_index))
        with tarfile.open(release / "files.tar.gz", "w:gz") as archive:
            archive.add(files, ".", filter=without_owner)
    write_json(release / "python_names.json", python_names())
    write_json(release / "command_names.json", command_names())


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
