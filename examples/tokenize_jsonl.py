"""JSON Lines, tokenised on the loader's threads: in batches of similar lengths, and packed."""

import json
import random
import tempfile
from pathlib import Path

import batchwell as bw
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["load", "loader", "batch", "batches", "shuffle", "shuffled", "the", "a", "rows", "fast"]

with tempfile.TemporaryDirectory() as folder:
    rng = random.Random(0)
    with Path(folder, "train.jsonl").open("w") as file:
        for _ in range(5000):
            text = " ".join(rng.choices(WORDS, k=rng.randint(3, 200)))
            print(json.dumps({"text": text, "score": rng.random()}), file=file)

    # For a trained tokenizer, pass the path of its tokenizer.json in place of this object.
    pieces = ["[PAD]", "[UNK]", "[SEP]", "load", "batch", "shuffle", "the", "##er", "##es", "##d"]
    tokenizer = Tokenizer(models.WordPiece({piece: nth for nth, piece in enumerate(pieces)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()

    documents = bw.open(f"{folder}/train.jsonl", cache_dir=folder)
    good = documents.filter(bw.col("score") > 0.2).tokenize(tokenizer, eos="[SEP]")
    tokens = good.count_tokens()
    print(f"{len(good)} of {len(documents)} documents, with {tokens} tokens")

    loader = bw.Loader(good, shuffle=True, max_tokens=4096, length="input_ids")
    sizes = [batch["input_ids"].padded()[0].size for batch in loader]
    print(f"by length: {len(sizes)} batches, {1 - tokens / sum(sizes):.1%} padding")

    loader = bw.Loader(good.pack_tokens(512, how="whole"), 8, shuffle=True)
    sizes = [batch["input_ids"].size for batch in loader]
    print(f"packed: {len(sizes)} batches, {1 - tokens / sum(sizes):.1%} padding")
