"""The headline workloads from one thread to all, and what would bound them on more cores."""

import json
import os
import time
from collections.abc import Callable
from functools import partial

import batchwell as bw
from batchwell._native import measure_contention

from . import language, media
from .clock import BATCH_SIZE, THREADS, rate
from .peer_graph import BATCH_SEEDS, FAN_OUT
from .race import ROUNDS, Peer, bound, race
from .workloads import opener, workload

MANY_THREADS = 64
#: 13 times one thread on 16 cores.
EFFICIENCY = 13 / 16

Maker = Callable[..., bw.Loader]


def _workloads() -> dict[str, Maker]:
    """Each makes a new loader with the default budget, as a user's would have."""
    images, table = opener("images.h5")(), opener("table.h5")()
    photos = bw.open(workload("photos"), ["image", "label"])
    tokens = language.tokenized("documents.jsonl").pack_tokens(language.LENGTH)
    graph = bw.Graph.open(workload("graph.h5"))
    seeds = range(256 * BATCH_SEEDS)
    return {
        "`images.h5`": partial(bw.Loader, images, BATCH_SIZE, True),
        "`table.h5`": partial(bw.Loader, table, BATCH_SIZE, True),
        "`photos`": partial(bw.Loader, photos, media.ROWS, True, transform=media.AUGMENT),
        "`documents.jsonl`": partial(bw.Loader, tokens, language.ROWS, True),
        "`graph.h5`": partial(bw.NeighborLoader, graph, FAN_OUT, seeds, BATCH_SEEDS, True),
    }


def _thread_counts() -> list[int]:
    cores = len(os.sched_getaffinity(0))
    return sorted({min(1 << power, cores) for power in range(1, cores.bit_length() + 1)})


def _contention(loader: bw.Loader) -> dict[str, float]:
    """Shares are percentages of the CPU time of one epoch."""
    measure_contention(True)
    cpu, own = time.process_time(), time.thread_time()
    for _ in loader:
        pass
    own, percent = time.thread_time() - own, (time.process_time() - cpu) / 100
    report = json.loads(measure_contention(False))
    shares = {lock: seconds / percent for lock, seconds in [*report["held"], ("loop", own)]}
    return shares | {"ready": report["ready_tasks"], "saturated": 100 * report["saturated"]}


def _bounds(name: str, make: Maker) -> None:
    # With more threads than cores, one that is put aside while it holds a lock would count too.
    few, many = (
        [_contention(make(threads=threads)) for _ in range(ROUNDS)]
        for threads in (THREADS, MANY_THREADS)
    )

    def figures(rounds: list[dict[str, float]], key: str) -> Callable[[], float]:
        return partial(next, (own[key] for own in rounds))

    locks = few[0].keys() - {"loop", "ready", "saturated"}
    worst = max(locks, key=lambda lock: sum(own[lock] for own in few))
    print(name, {lock: round(min(own[lock] for own in few), 3) for lock in sorted(locks)})
    bound(f"{name}: the busiest lock, `{worst}`", figures(few, worst), 1, "%")
    work = f"{name}: with {MANY_THREADS} threads,"
    bound(f"{work} the thread of the training loop", figures(many, "loop"), 1, "%")
    ready = figures(many, "ready")
    bound(f"{work} the mean number of ready tasks", ready, MANY_THREADS, "tasks", is_floor=True)
    bound(f"{work} the time with a task for each", figures(many, "saturated"), None, "%")


def scaling() -> None:
    for name, make in _workloads().items():
        epoch = {n: partial(make, threads=n) for n in (1, *_thread_counts())}
        rates = {n: rate(own, lambda batch: len(batch.rows), most=1.5) for n, own in epoch.items()}
        for threads in _thread_counts():
            one = Peer("one thread", rates[1], EFFICIENCY * threads)
            race(f"{name}: {threads} threads", rates[threads], one)
        _bounds(name, make)
