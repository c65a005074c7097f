"""From text to packed tokens, and resuming a very large mixture."""

import json
import struct
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import batchwell as bw
import numpy as np
from batchwell._tokens import _load
from huggingface_hub import hf_hub_download

from .clock import THREADS, UNCUT, rate, seconds
from .peers import peer
from .race import Peer, agree, bound, race
from .workloads import workload

ROWS, LENGTH, MEMORY_BYTES = 8, 2048, 64 << 20


def _gpt2() -> str:
    return hf_hub_download("openai-community/gpt2", "tokenizer.json")


def tokenized(name: str, **options: Any) -> bw.Dataset:
    return bw.open(workload(name)).tokenize(_gpt2(), eos="<|endoftext|>", **options)


def _served(documents: bw.Dataset) -> Any:
    def epoch() -> bw.Loader:
        rows = documents.pack_tokens(LENGTH)
        return bw.Loader(rows, ROWS, shuffle=True, threads=THREADS, memory_bytes=MEMORY_BYTES)

    return rate(epoch, lambda batch: batch["input_ids"].size, most=UNCUT)


def _counting(path: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        # As for the peer, the tokenizer is new, and loading it is not timed.
        _load.cache_clear()
        documents = bw.open(path, cache_dir=cache).tokenize(_gpt2())
        started = time.perf_counter()
        return documents.count_tokens() / (time.perf_counter() - started)


def tokens() -> None:
    path, documents = workload("documents.jsonl"), tokenized("documents.jsonl")
    with peer("tokens", "peer_tokens", path, _gpt2(), ROWS, LENGTH) as ask:
        agree(path.name, documents.count_tokens() - len(documents), ask("tokens"))
        race(
            "`documents.jsonl`: packed GPT-2 tokens",
            _served(documents),
            Peer("a loop by hand", partial(ask, "by_hand"), 1.5, is_headline=True),
            Peer("HF streaming", partial(ask, "streaming"), 8),
            unit="tokens/s",
        )
        alone = Peer("the tokenizer alone", partial(ask, "alone"), 0.7)
        race("The same: counting the tokens", partial(_counting, path), alone, unit="tokens/s")
    plain = Peer("the plain file", _served(documents))
    with warnings.catch_warnings(action="ignore", category=bw.Warning):
        gzipped = _served(tokenized("documents.jsonl.gz"))
        race("The same, gzipped", gzipped, plain, unit="tokens/s")
        kept = _served(tokenized("documents.jsonl", keep_tokens=True))
        race("The same, with `keep_tokens`", kept, plain, unit="tokens/s")

    def padding() -> float:
        places = len(documents.pack_tokens(LENGTH, "whole")) * LENGTH
        return 100 * (1 - documents.count_tokens() / places)

    bound('The same: padding under `how="whole"`', padding, 2, "%")


def write_megatron(prefix: Path, lengths: Any) -> Path:
    """An index of documents of 16-bit tokens, beside a file of that size that is all a hole."""
    ends = np.cumsum(lengths, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(lengths) + 1)
    tables = lengths.astype("<i4"), 2 * (ends - lengths), np.arange(len(lengths) + 1, dtype="<i8")
    prefix.with_suffix(".idx").write_bytes(header + b"".join(own.tobytes() for own in tables))
    with prefix.with_suffix(".bin").open("wb") as file:
        file.truncate(2 * int(ends[-1]))
    return prefix.with_suffix(".idx")


def after_steps(loader: bw.Loader, steps: int) -> dict[str, Any]:
    """The state that a fresh loader of a mixture would have after so many steps."""
    next(iter(loader))
    state = loader.state_dict()
    draws = (mixture := json.loads(state["mixture"]))["draws"]
    state["served"][0][2] = draws["last"]["steps"] = steps
    draws["served_rows"] *= steps
    return state | {"mixture": json.dumps(mixture, separators=(",", ":"))}


def mixture() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(0)
        lengths = (rng.integers(1, 200_000, 333_400) for _ in range(30))
        paths = [write_megatron(Path(folder, str(nth)), own) for nth, own in enumerate(lengths)]

        def loader() -> bw.Loader:
            sources = {
                own.stem: bw.open(own, cache_dir=folder).pack_tokens(LENGTH) for own in paths
            }
            mixed = bw.mix(sources, {name: 1 + nth for nth, name in enumerate(sources)})
            return bw.Loader(mixed, ROWS, shuffle=True, rank=5, world_size=64, threads=THREADS)

        def first_batch(state: dict[str, Any] | None) -> None:
            own = loader()
            if state:
                own.load_state_dict(state)
            next(iter(own))

        late = after_steps(loader(), len(loader()) * 99 // 100)
        work = "A mixture of 30 sources and 10^12 tokens: from `open` to a batch, resumed at 99%"
        fresh = Peer("a fresh run", seconds(partial(first_batch, None), 5), 0.9)
        race(work, seconds(partial(first_batch, late), 5), fresh, unit="s")
