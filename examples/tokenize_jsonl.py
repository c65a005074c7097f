"""JSON Lines, tokenised on the loader's threads, in batches of similar lengths."""

import json
import random
import tempfile
from pathlib import Path

import batchwell as bw
import numpy as np
from tokenizers import Padding, Tokenizer, models, pre_tokenizers

WORDS = ["load", "loader", "batch", "batches", "shuffle", "shuffled", "the", "a", "rows", "fast"]

with tempfile.TemporaryDirectory() as folder:
    rng = random.Random(0)
    with Path(folder, "train.jsonl").open("w") as file:
        for _ in range(5000):
            text = " ".join(rng.choices(WORDS, k=rng.randint(3, 200)))
            print(json.dumps({"text": text, "score": rng.random()}), file=file)

    documents = bw.open(f"{folder}/train.jsonl", cache_dir=folder)
    good = documents.filter(bw.col("score") > 0.2).select("text")

    # A trained one would be Tokenizer.from_pretrained("bert-base-uncased").
    pieces = ["[PAD]", "[UNK]", "load", "batch", "shuffle", "the", "##er", "##es", "##d"]
    settings = Tokenizer(models.WordPiece({piece: nth for nth, piece in enumerate(pieces)}))
    settings.pre_tokenizer, settings.padding = pre_tokenizers.Whitespace(), Padding()
    tokenizer = settings.compile()

    def tokenize(batch: bw.Batch) -> bw.Batch:
        encodings = tokenizer.encode_batch(batch.pop("text").to_list())
        batch["input_ids"] = np.array([encoding.ids for encoding in encodings])
        batch["attention_mask"] = np.array([encoding.attention_mask for encoding in encodings])
        return batch

    # The length of a text column is its bytes, which stand in for tokens here.
    loader = bw.Loader(good, shuffle=True, max_tokens=16_384, length="text", transform=tokenize)
    masks = [batch["attention_mask"] for batch in loader]
    padding = 1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks)
    print(f"{sum(map(len, masks))} of {len(documents)} documents in {len(masks)} batches")
    print(f"{padding:.0%} of the tokens are padding")
