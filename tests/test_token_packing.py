"""Packed rows, saved token counts, and files of tokens."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import sys
from itertools import islice

import batchwell as bw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from helpers import command, flat
from hypothesis import given, settings
from hypothesis import strategies as st
from token_helpers import as_jsonl, epoch_of, numerals, pieces_of, random_documents, unserved

from bench.language import after_steps, write_megatron

pytestmark = pytest.mark.filterwarnings("ignore:.*memory_bytes:batchwell.Warning")


def stored(kind, documents, folder):
    """The documents as a dataset with `input_ids`, from two files of some kind."""
    if kind == "memory":
        return bw.from_arrays(pa.table({"input_ids": pa.array(documents, pa.list_(pa.int32()))}))
    if kind == "several":
        kinds = zip(
            ["megatron", "gz", "memory"], np.array_split(range(len(documents)), 3), strict=True
        )
        return bw.concat([stored(own, [documents[n] for n in rows], folder) for own, rows in kinds])
    paths = [folder / f"{nth}.{kind}" for nth in range(2)]
    for path, half in zip(paths, (documents[:1], documents[1:]), strict=True):
        if kind == "megatron":
            lengths = np.array([len(ids) for ids in half], "i8")
            write_megatron(path, lengths)
            np.array([token for ids in half for token in ids], "u2").tofile(
                path.with_suffix(".bin")
            )
        elif kind == "parquet":
            ids = pa.array(half, pa.list_(pa.int64()))
            pq.write_table(pa.table({"input_ids": ids}), path, row_group_size=500)
        else:
            pack = {"gz": gzip.compress, "zst": zstandard.compress}.get(kind, bytes)
            path.write_bytes(pack(as_jsonl(half)))
    if kind in ("megatron", "parquet"):
        return bw.open(
            [path.with_suffix(".idx") for path in paths] if kind == "megatron" else paths
        )
    ds = bw.open(paths, format="jsonl", types={"text": "str"})
    return ds.tokenize(numerals(), keep_tokens=kind == "kept")


@pytest.mark.parametrize("how", ["stream", "whole"])
@pytest.mark.parametrize("kind", ["jsonl", "gz", "zst", "kept", "parquet", "megatron", "several"])
def test_every_token_comes_once_on_three_ranks(tmp_path, kind, how):
    documents = random_documents(1200, mean=3.6)
    total, rows = sum(map(len, documents)), stored(kind, documents, tmp_path).pack_tokens(100, how)
    assert total > 2 << 15, "there must be several groups"
    expected = epoch_of(
        stored("memory", documents, None).pack_tokens(100, how), 3, 1, 16, shuffle="exact"
    )
    assert unserved(expected, documents) == (total % 100 if how == "stream" else 0)
    assert epoch_of(rows, 3, 1, 16, shuffle="exact") == expected
    small = epoch_of(rows, 3, 1, 16, shuffle=bw.Blocks(40, 160), memory_bytes=1 << 18)
    assert sorted(small) == sorted(expected)


@settings(max_examples=60)
@given(
    lengths=st.lists(st.integers(0, 40), min_size=1, max_size=30),
    length=st.integers(1, 24),
    ranks=st.integers(1, 3),
    shuffle=st.sampled_from([False, True, bw.Blocks(2, 6)]),
    data=st.data(),
)
def test_any_documents_are_packed_without_loss(lengths, length, ranks, shuffle, data):
    documents = [list(range(1, 1 + count)) for count in lengths]
    chosen = data.draw(st.lists(st.integers(0, len(lengths) - 1), max_size=30))
    ds, documents = stored("memory", documents, None).subset(chosen), [documents[n] for n in chosen]
    total, options = sum(map(len, documents)), {"shuffle": shuffle, "pad_last": True}
    assert unserved(epoch_of(ds.pack_tokens(length), ranks, **options), documents) == total % length
    whole = epoch_of(ds.pack_tokens(length, "whole"), ranks, **options)
    assert unserved(whole, documents) == 0
    assert len(whole) == sum(-(-len(ids) // length) for ids in documents)


def test_a_stream_is_in_order_or_cut_anew_in_each_epoch():
    documents = random_documents(300)
    rows, tokens = stored("memory", documents, None).pack_tokens(64), flat(documents)
    assert rows[:]["input_ids"].ravel().tolist() == tokens[: len(rows) * 64]
    assert {field.dtype for field in rows.schema.values()} == {np.dtype("i8")}
    assert epoch_of(rows, epoch=3) == epoch_of(rows) == pieces_of(rows[:])
    cuts = [sorted(epoch_of(rows, epoch=epoch, shuffle=True)) for epoch in range(2)]
    assert cuts[0] != cuts[1]
    for refused in (
        lambda: rows.split([0.5, 0.5], shuffle=False),
        lambda: rows.subset([1]),
        lambda: bw.Loader(rows, weights=np.ones(len(rows))),
        lambda: rows.select("input_ids").filter(bw.col("input_ids") > 0),
        lambda: bw.concat([rows, rows]).subset(slice(0, 2)),
    ):
        with pytest.raises(ValueError, match="split or filter the documents first"):
            refused()


def test_a_stream_resumes_on_other_ranks_with_each_token_once():
    documents, found, state = random_documents(300), [], None
    rows = stored("memory", documents, None).pack_tokens(32)
    for ranks, steps in [(2, 7), (3, 4), (1, None)]:
        for rank in range(ranks):
            loader = bw.Loader(rows, 4, bw.Blocks(8, 32), rank=rank, world_size=ranks)
            state and loader.load_state_dict(state)
            found += [piece for batch in islice(loader, steps) for piece in pieces_of(batch)]
        state = loader.state_dict()
    assert unserved(found, documents) == sum(map(len, documents)) % 32


def test_whole_documents_need_little_padding_and_their_rows_never_change():
    ds = stored("memory", random_documents(3000, mean=4.6, spread=1.1), None)
    rows = ds.pack_tokens(256, "whole", pad_id=-7)
    assert ((batch := rows[:])["input_ids"] == -7).tolist() == (batch["document_ids"] < 0).tolist()
    assert 0 < (batch["document_ids"] < 0).mean() < 0.02

    # The rows for a seed are stored, in that a state relies on them.
    few = stored("memory", [[n] * n for n in range(1, 7)], None)
    assert few.pack_tokens(7, "whole")[:]["document_ids"][:, [0, -1]].tolist() == [
        [5, 0],
        [4, 1],
        [3, 2],
    ]
    (batch,) = bw.Loader(few.pack_tokens(7), 3, "exact", seed=1)
    assert ["".join(map(str, row)) for row in batch["input_ids"].tolist()] == [
        "4441333",
        "5555224",
        "6666665",
    ]


def test_what_cannot_be_packed_is_refused():
    with pytest.raises(TypeError, match='"input_ids" must be a list of integers'):
        bw.from_arrays({"input_ids": [[0.5], [1.0, 2.0]]}).pack_tokens(2)
    with pytest.raises(ValueError, match="row 1 has 2 input_ids, but 1 labels"):
        bw.from_arrays({"input_ids": [[1], [1, 2]], "labels": [[1], [2]]}).pack_tokens(3)[0]
    with pytest.raises(ValueError, match="2147483648"):
        bw.from_arrays({"input_ids": [[1], [1, 1 << 31]]}).pack_tokens(3)[0]
    with pytest.raises(ValueError, match="from 1 to"):
        bw.from_arrays({"input_ids": [[1], [1, 2]]}).pack_tokens(1 << 40)


# Its tokenizer runs in Python, and so can note each text that it is given.
COUNT = """
import os, sys, warnings, batchwell as bw
from batchwell import _native, _tokens
folder, index, last = sys.argv[1], sys.argv[2] or None, int(sys.argv[3])
class Noting(_tokens._InPython):
    calls = 0
    def encode(self, text, *more):
        Noting.calls += bool(text)
        if Noting.calls == last:
            os.kill(os.getpid(), 9)
        return super().encode(text, *more)
tokenizer = _tokens.tokenizer(folder + "/tokenizer.json")
noting = Noting(open(folder + "/tokenizer.json").read())
tokenizer._native = _native.Tokenizer(tokenizer._files, noting)
warnings.simplefilter("error")
ds = bw.open(folder + "/*.jsonl.gz", index=index).tokenize(folder + "/tokenizer.json", eos="<end>")
print(len(ds.pack_tokens(1)), Noting.calls)
"""


@pytest.fixture
def shards(tmp_path, monkeypatch):
    monkeypatch.setenv("BATCHWELL_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "data").mkdir()
    numerals().save(str(folder / "tokenizer.json"))
    for nth in range(8):
        (folder / f"{nth}.jsonl.gz").write_bytes(gzip.compress(as_jsonl([[nth, 1]] * 1000)))
    return folder


def counting(folder, index="", killed_at=-1):
    line = [sys.executable, "-c", COUNT, folder, index, str(killed_at)]
    variables = os.environ | {"LOCAL_WORLD_SIZE": "1000"}
    return subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=variables)


def texts_tokenised(process):
    tokens, calls = map(int, process.communicate(timeout=100)[0].split())
    assert tokens == 8 * 1000 * 3
    return calls


def test_ranks_that_start_together_count_each_file_once(shards):
    assert sum(map(texts_tokenised, [counting(shards) for _ in range(3)])) == 8000
    assert texts_tokenised(counting(shards)) == 0
    (shards / "3.jsonl.gz").write_bytes(gzip.compress(as_jsonl([[44, 1]] * 1000)))
    assert texts_tokenised(counting(shards)) == 1000


def test_a_kill_loses_the_counts_of_one_file(shards):
    assert counting(shards, killed_at=5500).wait(100) == -9
    assert texts_tokenised(counting(shards)) == 3000


def test_the_command_counts_ahead_and_a_portable_index_carries_the_counts(shards, tmp_path):
    pattern, index = shards / "*.jsonl.gz", tmp_path / "index"
    done = command("index", pattern, "--tokenizer", shards, "--json")
    assert json.loads(done.stdout)["tokens"] == 16_000, done.stderr
    assert texts_tokenised(counting(shards)) == 0
    assert command("index", pattern, "--tokenizer", shards, "--out", index).returncode == 0
    shutil.rmtree(tmp_path / "cache")
    assert texts_tokenised(counting(shards.rename(tmp_path / "moved"), index)) == 0


def test_the_megatron_files_of_the_corpus(corpus):
    for path in (corpus / "tokens/megatron-deepspeed").glob("*.idx"):
        raw = path.read_bytes()
        code, count = struct.unpack_from("<BQ", raw, 17)
        lengths = np.frombuffer(raw, "<i4", count, 34)
        tokens = np.fromfile(path.with_suffix(".bin"), {4: "<i4", 8: "<u2"}[code])
        ours = bw.open(path)[:]["input_ids"]
        assert np.diff(ours.offsets).tolist() == lengths.tolist() and len(lengths) == 100
        assert ours.values.tolist() == tokens.tolist()


def test_nanogpt_and_llm_c_files_are_one_document(tmp_path):
    tokens = np.random.default_rng(0).integers(0, 50_000, 1001).astype("u2")
    tokens.tofile(plain := tmp_path / "train.bin")
    files = [bw.open(plain, format="tokens", types={"input_ids": "uint16"})]
    for magic, version, dtype in [(20240520, 1, "u2"), (20240801, 7, "u4")]:
        header = np.array([magic, version, len(tokens)] + [0] * 253, "i4").tobytes()
        (path := tmp_path / f"{version}.bin").write_bytes(header + tokens.astype(dtype).tobytes())
        files.append(bw.open(path))
    for ds in files:
        assert (
            len(ds) == 1
            and ds.pack_tokens(10)[:]["input_ids"].ravel().tolist() == tokens[:1000].tolist()
        )
    assert unserved(epoch_of(files[0].pack_tokens(10), 2, shuffle=True), [tokens.tolist()]) == 1

    with pytest.raises(ValueError, match="uint16"):
        bw.open(plain, format="tokens")
    index = write_megatron(tmp_path / "corpus", np.array([3, 4]))
    options = {"format": "tokens", "types": {"input_ids": "uint16"}}
    np.save(tmp_path / "a.npy", tokens)
    (tmp_path / "a.bin.gz").write_bytes(gzip.compress(tokens))
    for name, cause in [("a.npy", "NumPy's header"), ("a.bin.gz", "cannot be compressed")]:
        with pytest.raises(bw.FormatError, match=cause):
            bw.open(tmp_path / name, **options)
    for opened, cut in [
        (plain, plain),
        (path, path),
        (index, index.with_suffix(".bin")),
        (index, index),
    ]:
        os.truncate(cut, cut.stat().st_size - 1)
        with pytest.raises(bw.FormatError, match=rf"{cut.name}.*cut short"):
            bw.open(opened, **options)


def test_a_mixture_of_a_trillion_tokens_resumes_late_with_as_little_reading(tmp_path):
    paths = [write_megatron(tmp_path / str(n), np.full(334, 100_000_000)) for n in range(30)]
    mixed = bw.mix({path.stem: bw.open(path).pack_tokens(2048) for path in paths})
    assert len(mixed) * 2048 > 10**12

    def loader():
        return bw.Loader(mixed, 8, True, rank=5, world_size=64, memory_bytes=1 << 26, threads=1)

    stepped = loader()
    list(islice(stepped, 5))
    assert after_steps(loader(), 5) == stepped.state_dict()
    late = loader()
    late.load_state_dict(after_steps(loader(), len(late) * 99 // 100))
    assert next(iter(late))["input_ids"].shape == (8, 2048)
    assert late.stats()["bytes_read"] < 1 << 26
    assert [round(own["passes"], 3) for own in late.stats()["sources"].values()] == [0.99] * 30
