"""Timing by the wall clock, start-up included. Peers' environments import this too."""

import time
from collections.abc import Callable, Iterable
from typing import Any

BATCH_SIZE = 256
THREADS = 2
MEMORY_BYTES = 256 << 20
# Seconds enough for whole epochs. Where one window takes a peer seconds, a cut would waste it.
UNCUT = 60

Epoch = Callable[[], Iterable[Any]]


def rate(
    epoch: Epoch, rows_in: Callable[[Any], int] = len, least: float = 0.7, most: float = 4
) -> Callable[[], float]:
    """Measures the rows a second of whole epochs, for between `least` and `most` seconds."""

    def measure() -> float:
        rows, started = 0, time.perf_counter()
        while not rows or time.perf_counter() - started < least:
            for batch in epoch():
                rows += rows_in(batch)
                if time.perf_counter() - started > most:
                    break
        return rows / (time.perf_counter() - started)

    return measure


def seconds(work: Callable[[], object], times: int = 1) -> Callable[[], float]:
    """Measures the mean time of `work`."""

    def measure() -> float:
        started = time.perf_counter()
        for _ in range(times):
            work()
        return (time.perf_counter() - started) / times

    return measure
