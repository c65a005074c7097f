"""The source archive, which `make test-install` goes on to build."""

import subprocess
import sys
import tarfile
from pathlib import Path


def test_the_source_archive_holds_every_local_crate(tmp_path):
    maturin = Path(sys.executable).with_name("maturin")
    subprocess.run([maturin, "sdist", "--out", tmp_path], cwd=Path(__file__).parents[1], check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path, filter="data")
    (unpacked,) = tmp_path.glob("*/Cargo.toml")
    tree = subprocess.check_output(["cargo", "tree", "--locked"], cwd=unpacked.parent, text=True)
    assert str(unpacked.parent / "patches" / "colored") in tree
