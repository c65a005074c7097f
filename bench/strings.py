"""Packed strings, beside Vortex, plain Arrow and FSST."""

import subprocess
from collections.abc import Callable
from typing import Any

import batchwell as bw
import pyarrow as pa
import pyarrow.compute
import pyarrow.json
import vortex

from .clock import least_seconds, rows_per_second
from .records import shuffled
from .report import report
from .workloads import workload

PATTERN = "python3"


def _column() -> Any:
    return pyarrow.json.read_json(workload("text.jsonl"))["text"].combine_chunks()


def packed() -> None:
    plain = _column()
    ours, theirs = bw.Strings.pack(plain), vortex.compress(vortex.array(plain))

    def rate(take: Callable[[Any], Any]) -> float:
        return rows_per_second(lambda: map(take, shuffled(len(plain))), len)

    report(
        "packed strings: random batches, to Arrow",
        rate(lambda rows: pa.array(ours.take(rows))),
        {
            "Vortex in memory": (
                rate(lambda rows: theirs.take(vortex.array(pa.array(rows))).to_arrow_array()),
                5,
            ),
            "plain Arrow": (rate(plain.take), None),
        },
    )
    example = "cargo run -q --release -p batchwell-column --example beside_fsst"
    printed = subprocess.check_output(
        example.split(), input="\n".join(plain.to_pylist()), text=True
    )
    onpair, fsst = ([float(word) for word in line.split()] for line in printed.splitlines())
    sizes: dict[str, tuple[float, float | None]] = {
        "plain Arrow": (plain.nbytes, 1 / 0.32),
        "Vortex": (theirs.nbytes, None),
        "FSST, with 32-bit offsets": (fsst[0], None),
    }
    report("their size", ours.nbytes, sizes, unit="bytes")
    report("random batches in Rust, on one thread", onpair[2], {"FSST": (fsst[2], None)})
    report("packing, on one thread", 1e3 * onpair[1], {"FSST": (1e3 * fsst[1], None)}, unit="ms")


def substring() -> None:
    plain = _column()
    ours = bw.Strings.pack(plain)
    report(
        f"the rows that contain {PATTERN!r}",
        1e6 * least_seconds(lambda: ours.contains(PATTERN)),
        {
            "pyarrow": (
                1e6 * least_seconds(lambda: pyarrow.compute.match_substring(plain, PATTERN)),
                4,
            )
        },
        unit="µs",
    )
