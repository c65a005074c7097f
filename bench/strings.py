"""Packed strings, beside Vortex, plain Arrow and FSST."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import batchwell as bw
import pyarrow as pa
import pyarrow.compute
import pyarrow.json
import vortex

from .clock import rate, seconds
from .ours import example
from .race import Peer, agree, race
from .records import shuffled
from .workloads import workload

PATTERN = "python3"


def _column() -> Any:
    return pyarrow.json.read_json(workload("text.jsonl"))["text"].combine_chunks()


def packed() -> None:
    plain = _column()
    ours, theirs = bw.Strings.pack(plain), vortex.compress(vortex.array(plain))
    batches = shuffled(len(plain))
    takes: list[Callable[[Any], Any]] = [
        lambda rows: pa.array(ours.take(rows)),
        lambda rows: theirs.take(vortex.array(pa.array(rows))).to_arrow_array(),
        plain.take,
    ]
    for rows in batches[:200]:
        agree("packed strings", *(take(rows).to_pylist() for take in takes[:2]))
    rates = [rate(partial(map, take, batches)) for take in takes]
    peers = Peer("Vortex", rates[1], 5, True), Peer("plain Arrow", rates[2])
    race("Packed strings: random batches, to Arrow", rates[0], *peers)
    race(
        "Packed strings: their size",
        lambda: ours.nbytes,
        Peer("plain Arrow", lambda: plain.nbytes, 1 / 0.32),
        Peer("Vortex", lambda: theirs.nbytes),
        unit="bytes",
    )


def fsst() -> None:
    """One run of the example measures both, and so gives one round of all three figures."""
    lines = "\n".join(_column().to_pylist())
    runs: list[Any] = []

    def rounds(side: int, figure: int) -> Iterator[float]:
        for nth in range(side, 100):
            if nth == len(runs):
                printed = subprocess.check_output(example("beside_fsst"), input=lines, text=True)
                runs.append([line.split() for line in printed.splitlines()])
            yield float(runs[nth][side][figure])

    figures = {"their size": "bytes", "packing": "s", "random batches": "rows/s"}
    for nth, (work, unit) in enumerate(figures.items()):
        ours, theirs = (rounds(side, nth).__next__ for side in (0, 1))
        race(
            f"Packed strings in Rust, on one thread: {work}", ours, Peer("FSST", theirs), unit=unit
        )


def substring() -> None:
    plain = _column()
    ours = partial(bw.Strings.pack(plain).contains, PATTERN)
    theirs = partial(pyarrow.compute.match_substring, plain, PATTERN)
    agree("a substring search", ours().tolist(), theirs().to_pylist())
    work = "Packed strings: a substring search"
    race(work, seconds(ours, 10), Peer("pyarrow", seconds(theirs, 3), 4, True), unit="s")
