"""What a rank pays before its first batch in a very large job."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import batchwell as bw
import h5py
import numpy as np

from .workloads import FOLDER

FILES, CHUNKS, ROWS, RANKS = 1000, 1000, 10**11, 1024


def _memory() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def _open(folder: str) -> None:
    before, started = _memory(), time.perf_counter()
    ds = bw.open(f"{folder}/*.h5", index=f"{folder}/index", cache_dir=f"{folder}/rank")
    loader = bw.Loader(ds, 256, True, rank=0, world_size=RANKS)
    took = time.perf_counter() - started
    print(
        f"  opening them, {len(loader)} steps: {took:.2f} s, {_memory() - before:.0f} MiB private"
    )


def _order(folder: str) -> None:
    """Rows that were never written take no room, so this is the real order over a real file."""
    with h5py.File(path := f"{folder}/rows.hdf5", "w") as file:
        file.create_dataset("x", (ROWS,), "u1", chunks=(1 << 20,))
    ds, state = bw.open(path), None
    for ranks in (RANKS, 1000, RANKS):
        before, started = _memory(), time.perf_counter()
        loader = bw.Loader(ds, 256, bw.Blocks(1000, 256_000), rank=ranks - 1, world_size=ranks)
        if state:
            loader.load_state_dict(state)
        next(batches := iter(loader))
        took, rows = (
            time.perf_counter() - started,
            np.concatenate([next(batches).rows for _ in range(2000)]),
        )
        if len(np.unique(rows)) != len(rows):
            raise SystemExit("a row was served twice")
        state, grown = loader.state_dict(), _memory() - before
        costs = f"first batch in {took:.3f} s, {grown:.0f} MiB, a state of {len(str(state))} bytes"
        print(f"  10^11 rows on {ranks} ranks: {costs}")


def scale() -> None:
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        for nth in range(FILES):
            with h5py.File(f"{folder}/{nth}.h5", "w") as file:
                file.create_dataset("x", data=np.zeros((CHUNKS, 2), "u1"), chunks=(1, 2))
        command = [sys.executable, "-m", "batchwell", "index", f"{folder}/*.h5"]
        command += ["--out", f"{folder}/index", "--cache-dir", f"{folder}/built"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        size = Path(folder, "index").stat().st_size / (FILES * CHUNKS)
        print(
            f"\n{FILES:,} files of {CHUNKS:,} chunks: a portable index of {size:.1f} bytes a chunk",
            flush=True,
        )
        for part in ("_open", "_open", "_order"):
            subprocess.run([sys.executable, "-m", "bench.scale", part, folder], check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
