"""What a training loop feels: waits, start-up, threads, size and later epochs."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any

import batchwell as bw

from . import graphs
from .clock import MEMORY_BYTES, UNCUT, rate, seconds
from .digest import digest
from .ours import floor, loader, our_rate
from .race import ROUNDS, Peer, agree, bound, race
from .workloads import CELLS, FOLDER, IMAGES, columns_of, opener, workload

COMPRESSED = ["images.h5", "table.h5", "cells_gzip.h5ad"]
OVER_BUDGET = [*COMPRESSED, "table_raw.h5", "cells.h5ad"]


def _loaders() -> dict[str, Callable[..., bw.Loader]]:
    def plain(name: str, **opening: Any) -> bw.Loader:
        return loader(partial(bw.open, FOLDER / name, columns_of(name), **opening))

    loaders: dict[str, Any] = {name: partial(plain, name) for name in [*OVER_BUDGET, "text.jsonl"]}
    return loaders | {"graph.h5": graphs.loader}


def _percent_waited(make: Callable[[], bw.Loader]) -> tuple[float, float]:
    """The time in `next`, and the part of it in which no batch was ready."""
    own = make()
    work = 2 * seconds(lambda: sum(1 for _ in own))() / len(own)
    next(batches := iter(fresh := make()))
    in_next, before, started = 0.0, fresh.stats()["waiting"], time.perf_counter()
    for _ in range(len(own) - 1):
        done = time.perf_counter() + work
        while (asked := time.perf_counter()) < done:
            pass
        _batch = next(batches)
        in_next += time.perf_counter() - asked
    percent = (time.perf_counter() - started) / 100
    return in_next / percent, (fresh.stats()["waiting"] - before) / percent


def waiting() -> None:
    for name, make in _loaders().items():
        workload(name)
        in_next, starved = map(
            iter, zip(*(_percent_waited(make) for _ in range(ROUNDS)), strict=True)
        )
        bound(f"`{name}`: time with no batch ready", partial(next, starved), 2, "%")
        bound(f"`{name}`: all time in `next`", partial(next, in_next), 3, "%")


def first_batch() -> None:
    def unindexed(make: Callable[..., bw.Loader]) -> float:
        with tempfile.TemporaryDirectory(dir=FOLDER) as cache:
            return seconds(lambda: next(iter(make(cache_dir=cache))))()

    for name, make in _loaders().items():
        workload(name)
        bound(f"`{name}`: the first batch, indexing included", partial(unindexed, make), 0.5, "s")
    graphs.loader()
    indexed = seconds(lambda: next(iter(graphs.loader(features=True))))
    bound("`graph.h5`: the first batch with features, once indexed", indexed, 0.5, "s")


def threads() -> None:
    for name in COMPRESSED:
        one, two = (our_rate(opener(name), threads=count) for count in (1, 2))
        race(f"`{name}`: two threads", two, Peer("one thread", one, 1.8))


PRIVATE_MEMORY = """
import sys, batchwell as bw
def private():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "RssAnon" in line)
folder, budget, *columns = sys.argv[1:]
loader = bw.Loader(bw.open(folder, columns), 256, True, threads=2, memory_bytes=int(budget))
print(max(private() for step, _ in enumerate(loader) if step % 16 == 0) << 10)
"""


def tenfold() -> None:
    for name in OVER_BUDGET:
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            for nth in range(10):
                shutil.copy(workload(name), f"{folder}/{nth}-{name}")
            subprocess.run(["sync", "-f", folder], check=True)
            ten = partial(loader, partial(bw.open, folder, columns_of(name)))
            ours = rate(ten, lambda batch: len(batch.rows), most=UNCUT)
            once = rate(partial(loader, opener(name)), lambda batch: len(batch.rows))
            race(f"Ten copies of `{name}`", ours, Peer("one copy", once, 0.8))
            command = [sys.executable, "-c", PRIVATE_MEMORY, folder, str(MEMORY_BYTES)]
            peak = float(subprocess.check_output([*command, *columns_of(name)]))
            work = f"Ten copies of `{name}`: private memory"
            bound(work, partial(float, peak), MEMORY_BYTES + 100e6, "bytes")


def disk_cache() -> None:
    files = {"images.h5": (IMAGES, ["x"]), "cells_gzip.h5ad": (CELLS, ["X/data", "X/indices"])}
    for name, (rows, arrays) in files.items():
        with tempfile.TemporaryDirectory(dir=FOLDER) as cache:
            cached = opener(name, cache_dir=cache, disk_cache_bytes=1 << 30)
            for _ in range(2):
                for pair in zip_longest(loader(cached), loader(opener(name))):
                    agree(
                        name, *([batch.rows.tolist(), digest([batch.values()])] for batch in pair)
                    )
            subprocess.run(["sync", "-f", cache], check=True)
            work = f"`{name}`: later epochs, from the disk cache"
            race(work, our_rate(cached), floor(workload(name), rows, *arrays, target=3))
