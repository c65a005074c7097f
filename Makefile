# Needs Rust and Python 3.11 or later. Everything else is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python
# Many tests start a Python that imports torch, which takes far longer with no bytecode.
export PYTHONPYCACHEPREFIX := $(CURDIR)/.venv/pycache
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs wheels s3-server demo test test-setup test-dgl test-lerobot test-install fuzz lint bench build debug-build format

demo: build
	$(BIN)/python examples/demo.py

# Clippy stands in for rustc on our own crates, so they are linted as they are built. `cargo clippy`
# would check every dependency a second time.
test lint: export RUSTC_WORKSPACE_WRAPPER := clippy-driver
test lint: export CLIPPY_ARGS := -Dwarnings
# These features are those of the Python module, so no crate is built twice.
CARGO_TEST := cargo test --locked --workspace --no-default-features

test: lint docs
	$(CARGO_TEST)
	@# `cargo run` would pick other features, and build every crate again.
	$${CARGO_TARGET_DIR:-target}/debug/examples/resume
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

# The downloads run while Rust builds. A number after -j would limit cargo's jobs too.
test-setup: .venv/demo
	@$(MAKE) --no-print-directory -j .venv/test s3-server debug-build

# Without it, the tests of object storage skip.
s3-server: | $(BIN)/uv
	@test -x .venv/minio/bin/minio \
		|| micromamba create -q -y -p $(CURDIR)/.venv/minio -c conda-forge minio-server \
		|| echo "MinIO could not be installed; that needs micromamba"

# It fails on a broken link, and needs no build of the package.
docs: .venv/docs
	$(BIN)/zensical build --clean --strict

# zig links against an old glibc, so the wheels install on RHEL 8 and later.
ARCHITECTURES ?= x86_64 aarch64
wheels: .venv/wheels
	for name in $(ARCHITECTURES); do \
		PATH="$(CURDIR)/$(BIN):$$PATH" maturin build --release --locked --zig --strip --out dist \
			--compatibility manylinux_2_28 --target $$name-unknown-linux-gnu || exit; \
	done
	$(BIN)/maturin sdist --out dist

test-install: .venv/demo
	tests/install.sh

TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
SECONDS ?= 600
# With no sanitizer, since that needs a nightly Rust. So a bad access inside a C codec shows only if it crashes.
fuzz: .venv/test debug-build
	command -v cargo-fuzz || cargo install --locked cargo-fuzz
	PYTHONPATH=. $(BIN)/python tests/seeds.py fuzz/corpus
	for target in $(TARGETS); do \
		cargo fuzz run --sanitizer none --codegen-units 16 $$target -- \
			-max_total_time=$(SECONDS) -timeout=20 -rss_limit_mb=2048 || exit; \
	done

# DGL needs an old torch, and so an environment of its own.
test-dgl: .bench/dgl/ready build
	PYTHONPATH=python DGLBACKEND=pytorch .bench/dgl/bin/python tests/dgl_check.py

# Each release of lerobot writes one version of its format.
test-lerobot: .bench/lerobot-0.3.3/ready .bench/lerobot-0.4.4/ready build
	for peer in .bench/lerobot-*/; do $(BIN)/python tests/lerobot_check.py $$peer/bin/python || exit; done

.bench/lerobot-%/ready: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) lerobot==$*
	touch $@

.bench/dgl/ready: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python 3.11 $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) dgl==2.1.0 torch==2.2.1 torchdata==0.7.1 \
		'numpy<2' 'setuptools<70' h5py pandas pyyaml pydantic
	touch $@

.bench/annbatch/ready: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python '>=3.12' $(@D) \
		|| micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge python=3.12
	$(BIN)/uv pip install --quiet --python $(@D) annbatch zarrs
	touch $@

# transformers holds tokenizers at an older and slower release.
.bench/tokens/ready: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) 'torch<2.16' datasets 'tokenizers>=1.0.1'
	touch $@

# torchcodec has no FFmpeg of its own, and finds conda-forge's beside its Python.
.bench/video/ready: | $(BIN)/uv
	micromamba create --quiet -y -p $(CURDIR)/$(@D) -c conda-forge python=3.12 'ffmpeg=8'
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python 'torch<2.16' torchcodec 'av<19' numpy
	touch $@

# DALI has a CPU pipeline, but only in its wheels for CUDA.
.bench/media/ready: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) 'torch<2.16' torchvision webdataset simplejpeg \
		opencv-python-headless soundfile soxr nvidia-dali-cuda120
	touch $@

# pyg-lib, which PyG samples with, is not on PyPI.
.bench/pyg/ready:
	micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge python=3.11 'pyg-lib=*=cpu*' \
		pytorch_geometric h5py
	touch $@

lint: test-setup
	cargo fmt --check
	$(CARGO_TEST) --no-run
	@# Without the feature `remote`.
	cargo check --locked -p batchwell-store
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml batchwell._native

# `make bench ROWS="table images"` runs some rows only, and `ROWS=publish` puts the results in the docs.
bench: .venv/bench build s3-server
	$(BIN)/python -m bench $(ROWS)

format: .venv/test
	cargo fmt
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

build: .venv/demo
	PATH="$(CURDIR)/$(BIN):$$PATH" maturin develop --uv --release --locked

# It builds sooner, and checks for overflow.
debug-build: .venv/demo
	PATH="$(CURDIR)/$(BIN):$$PATH" maturin develop --uv --locked

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/demo .venv/test .venv/bench .venv/docs .venv/wheels: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --group $(@F)
	touch $@
