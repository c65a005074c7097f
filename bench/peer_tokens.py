"""Two ways to get shuffled, packed GPT-2 tokens from JSON Lines, and the tokenizer alone."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import tokenizers
import torch
from torch.utils.data import DataLoader, IterableDataset

from .clock import THREADS, UNCUT, rate
from .peers import serve

PATH, TOKENIZER, ROWS, LENGTH = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
END = "<|endoftext|>"


def load_tokenizer() -> Any:
    return tokenizers.Tokenizer.from_file(TOKENIZER).compile()


class Streaming(IterableDataset):  # type: ignore[misc]
    """A streamed dataset with a shuffle buffer, whose tokens are cut into rows as they come."""

    def __init__(self) -> None:
        records = datasets.load_dataset("json", data_files=PATH, split="train", streaming=True)
        self.records, self.tokenizer = records.shuffle(0, buffer_size=5000), load_tokenizer()

    def __iter__(self) -> Iterator[Any]:
        waiting: list[int] = []
        for record in self.records:
            waiting += self.tokenizer.encode(record["text"] + END).ids
            whole = len(waiting) - len(waiting) % LENGTH
            yield from torch.tensor(waiting[:whole], dtype=torch.int64).view(-1, LENGTH)
            del waiting[:whole]


def by_hand(tokenizer: Any) -> Iterator[Any]:
    """With all lines in memory, a thousand encoded at a time, and no way to resume."""
    lines, waiting = Path(PATH).read_bytes().splitlines(), np.zeros(0, np.int64)
    order = np.random.default_rng().permutation(len(lines))
    for first in range(0, len(lines), 1000):
        texts = [json.loads(lines[nth])["text"] + END for nth in order[first : first + 1000]]
        ids = [np.from_dlpack(own.ids_dlpack) for own in tokenizer.encode_batch(texts)]
        waiting = np.concatenate([waiting, *ids])
        whole = len(waiting) - len(waiting) % (ROWS * LENGTH)
        yield from waiting[:whole].reshape(-1, ROWS, LENGTH)
        waiting = waiting[whole:]


def main() -> None:
    torch.set_num_threads(THREADS)
    texts = [json.loads(line)["text"] for line in Path(PATH).read_bytes().splitlines()]
    streaming, warm = Streaming(), load_tokenizer()

    def alone() -> float:
        """A new tokenizer has empty caches, as that of a first count has."""
        tokenizer, started = load_tokenizer(), time.perf_counter()
        return sum(map(len, tokenizer.encode_batch(texts))) / (time.perf_counter() - started)

    serve(
        tokens=lambda: sum(map(len, warm.encode_batch(texts))),
        streaming=rate(lambda: DataLoader(streaming, ROWS), torch.numel, most=UNCUT),
        by_hand=rate(lambda: by_hand(warm), np.size, most=UNCUT),
        alone=alone,
    )


if __name__ == "__main__":
    main()
