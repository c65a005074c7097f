import json
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import batchwell as bw
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, pre_tokenizers

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = 500
END = "<end>"


@cache
def downloaded(name):
    """The folder with a model's tokenizer files."""
    hf_hub_download(name, "tokenizer_config.json")
    return Path(hf_hub_download(name, "tokenizer.json")).parent


def numerals(shift=0):
    """A tokenizer that gives the word "7" the id 7, and `END` the id `WORDS`."""
    vocabulary = {str(n): (n + shift) % WORDS for n in range(WORDS)} | {END: WORDS}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens([END])
    return tokenizer


def random_documents(count, seed=0, mean=3.0, spread=1.2):
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(mean, spread, count).astype(int) * (rng.random(count) > 0.05)
    return [rng.integers(1, WORDS, length).tolist() for length in lengths]


def as_jsonl(documents):
    lines = (json.dumps({"text": " ".join(map(str, ids))}) + "\n" for ids in documents)
    return "".join(lines).encode()


def pieces_of(batch):
    """The document and the ids of each piece in a packed batch, whose other columns are checked."""
    found = []
    for nth, is_real in enumerate(batch.valid):
        ids, positions, documents, labels = (
            batch[name][nth] for name in ("input_ids", "position_ids", "document_ids", "labels")
        )
        if not is_real:
            assert (labels == -100).all()
            continue
        assert positions[0] == 0
        for piece in np.split(np.arange(len(ids)), np.flatnonzero(positions == 0)[1:]):
            (document,) = set(documents[piece].tolist())
            assert positions[piece].tolist() == list(range(len(piece)))
            learned = [-100] * (len(piece) - 1) if document < 0 else ids[piece][1:].tolist()
            assert labels[piece].tolist() == [-100, *learned]
            found += [(document, ids[piece].tolist())] * (document >= 0)
    return found


def epoch_of(rows, ranks=1, epoch=0, size=3, **options):
    """The pieces that all ranks serve in one epoch."""
    found = []
    with warnings.catch_warnings(action="ignore", category=bw.Warning):
        for rank in range(ranks):
            (loader := bw.Loader(rows, size, rank=rank, world_size=ranks, **options)).set_epoch(
                epoch
            )
            found += [piece for batch in loader for piece in pieces_of(batch)]
    return found


def unserved(pieces, documents):
    """How many tokens `pieces` lack. Each must be a part of its document, and come once."""
    served = Counter()
    for document, ids in pieces:
        assert f" {' '.join(map(str, ids))} " in f" {' '.join(map(str, documents[document]))} "
        served.update((document, token) for token in ids)
    expected = Counter((nth, token) for nth, ids in enumerate(documents) for token in ids)
    assert not served - expected
    return (expected - served).total()
