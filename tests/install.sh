#!/bin/sh
# Installs the last commit in each way that the README names, outside the checkout, and runs the main job.
set -eu
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset VIRTUAL_ENV PYO3_PYTHON
# What is tested is the packaging, so the builds are not optimised and share their dependencies.
export CARGO_TARGET_DIR="$work/target" CARGO_PROFILE_RELEASE_OPT_LEVEL=0 BATCHWELL_CACHE="$work/cache"

cat > job.py <<'JOB'
import importlib.metadata, json, sys
import numpy as np
import batchwell as bw

installed = {package.name.lower() for package in importlib.metadata.distributions()}
assert installed - {"pip", "setuptools"} == {"batchwell", "numpy"}, installed
assert bw.__file__.startswith(sys.prefix)
assert {"LICENSE-MIT", "LICENSE-APACHE", "py.typed"} <= {file.name for file in importlib.metadata.files("batchwell")}
np.savez("rows.npz", x=np.arange(1000, dtype="f4"), y=np.arange(1000) // 500)
first, second = (bw.Loader(bw.open("rows.npz"), 64, shuffle=True) for _ in range(2))
served = [batch for _, batch in zip(range(5), first)]
second.load_state_dict(json.loads(json.dumps(first.state_dict())))
assert sorted(np.concatenate([batch["x"] for batch in [*served, *second]])) == list(range(1000))
JOB

check_command() {
    "$1" head "$repository/tests/stored_portable/stored.h5" -n 1 | grep -qx '{"n":3}'
    "$1" fit rows.npz --x x --y y --model linear --json | grep -q test_accuracy
}

check_package() {
    python3 -m venv --clear environment
    environment/bin/pip install --quiet --disable-pip-version-check "$1"
    environment/bin/python job.py
    check_command environment/bin/batchwell
    echo "passed: pip install $1"
}

git clone --quiet "$repository" clone
(cd clone && "$repository/.venv/bin/maturin" build --quiet --release --locked --out ../dist)
(cd clone && "$repository/.venv/bin/maturin" sdist --out ../dist)
rm -rf clone
check_package dist/*.whl
# The tutorial needs nothing but the package.
sed -n '/^```python/,/^```/{/^```/!p}' "$repository/docs/tutorial.md" | environment/bin/python - > /dev/null
environment/bin/pip install --quiet --disable-pip-version-check "$(echo dist/*.whl)[video]"
tar -xzf "$repository/tests/stored_views/files.tar.gz" ./a.mp4
environment/bin/python -c 'import batchwell as bw; assert bw.open("a.mp4")[3]["frame"].shape == (64, 96, 3)'
echo "passed: the tutorial, and the extra for video"
check_package dist/*.tar.gz
check_package "git+file://$repository"

cargo install --quiet --locked --git "file://$repository" --root cargo batchwell-cli
check_command cargo/bin/batchwell
echo "passed: cargo install --git"

cargo new --quiet --vcs none user
cd user
cargo add --quiet batchwell --git "file://$repository"
cargo add --quiet tempfile
cp "$repository/crates/batchwell/examples/resume.rs" src/main.rs
cargo run --quiet --release | grep -q "each of the 1000 rows once"
echo "passed: the crate as a dependency"
