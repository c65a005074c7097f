"""Pretrains a small GPT-2 on a mixture of gzipped JSON Lines and Parquet, from the raw text.

    torchrun --nproc-per-node 2 examples/pretrain.py FOLDER

It writes made-up text into FOLDER unless that has `web/*.jsonl.gz` and `code/*.parquet` already.
Kill it and start it again, on any number of processes, and it goes on from its last checkpoint.
"""

import argparse
import gzip
import json
import os
import random
from pathlib import Path

import batchwell as bw
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from batchwell.transformers import model_inputs
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

ROW_TOKENS = 32


def write_text(folder: Path) -> None:
    rng, words = random.Random(0), ["the", "loader", "reads", "a", "batch", "of", "rows", "fast"]
    for name in ("web", "code"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for shard in range(3):
        with gzip.open(folder / f"web/{shard}.jsonl.gz", "wt") as file:
            for _ in range(200):
                text = " ".join(rng.choices(words, k=rng.randint(3, 120)))
                print(json.dumps({"text": text}), file=file)
        code = [f"def add_{n}(x):\n    return x + {n}\n" * rng.randint(1, 5) for n in range(200)]
        pq.write_table(pa.table({"text": code}), folder / f"code/{shard}.parquet")


def train(folder: Path, steps: int, save_every: int) -> None:
    dist.init_process_group("gloo")
    if dist.get_rank() == 0 and not (folder / "web").exists():
        write_text(folder)
    dist.barrier()

    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    sources = {
        name: bw.open(folder / name)
        .tokenize(tokenizer, eos="<|endoftext|>")
        .pack_tokens(ROW_TOKENS)
        for name in ("web", "code")
    }
    mixture = bw.mix(sources, weights={"web": 7, "code": 3}, rows=1_000_000)
    loader = bw.Loader(mixture, 2, shuffle=True, to="torch")

    torch.manual_seed(0)
    # With no dropout, the random state of each process need not be saved.
    config = GPT2Config(n_positions=ROW_TOKENS, n_embd=16, n_layer=2, n_head=2)
    config.resid_pdrop = config.embd_pdrop = config.attn_pdrop = 0
    model = torch.nn.parallel.DistributedDataParallel(GPT2LMHeadModel(config))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)

    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    checkpoint, step = folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    for step, batch in zip(range(step + 1, steps + 1), loader, strict=False):  # noqa: B020
        loss = model(**model_inputs(batch)).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        rows = list(zip(batch["@source"].tolist(), batch.rows.tolist(), strict=True))
        line = {"step": step, "rank": dist.get_rank(), "loss": loss.item(), "rows": rows}
        print(json.dumps(line) + "\n", end="", flush=True)
        if step % save_every == 0 and dist.get_rank() == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save(states | {"step": step}, folder / "unfinished.pt")
            os.replace(folder / "unfinished.pt", checkpoint)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save-every", type=int, default=10)
    train(**vars(parser.parse_args()))
