"""Compressed text, read in place or from an unpacked copy."""

import bz2
import gzip
import json
import lzma
import subprocess
import zlib
from itertools import islice

import batchwell as bw
import numpy as np
import pytest
import zstandard

ROWS = 6000


def text_of(row):
    return np.random.default_rng(row).bytes(20 + row * 37 % 1500).hex()


TEXTS = [text_of(row) for row in range(ROWS)]
PLAIN = "".join(json.dumps({"n": n, "text": text}) + "\n" for n, text in enumerate(TEXTS)).encode()


def in_pieces(compress, size):
    return lambda data: b"".join(compress(data[at : at + size]) for at in range(0, len(data), size))


def flushed(data):
    """As pigz writes it, with empty blocks between the others."""
    stream = zlib.compressobj(1, wbits=31)
    piece = in_pieces(lambda own: stream.compress(own) + stream.flush(zlib.Z_SYNC_FLUSH), 128 << 10)
    return piece(data) + stream.flush()


WRITERS = {
    "gzip": lambda data: subprocess.run(["gzip", "-1"], input=data, capture_output=True).stdout,
    "stored gzip": lambda data: gzip.compress(data, 0),
    "flushed gzip": flushed,
    "gzip members": in_pieces(lambda data: gzip.compress(data, 1), 1_500_001),
    "gzip with a BOM": lambda data: gzip.compress(b"\xef\xbb\xbf" + data, 1),
    "zstd frames": in_pieces(zstandard.compress, 300_001),
}


def cache_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("cache/*"))


def served(batches):
    rows = []
    for batch in batches:
        assert batch["text"].to_list() == [TEXTS[n] for n in batch["n"]]
        rows += batch["n"].tolist()
    return rows


@pytest.mark.filterwarnings("ignore:shuffle=True mixes|the chunks under")
@pytest.mark.parametrize("writer", WRITERS)
def test_a_stream_with_entry_points_needs_no_copy(tmp_path, writer):
    (path := tmp_path / "a.jsonl.gz").write_bytes(WRITERS[writer](PLAIN))
    ds = bw.open(path, cache_dir=tmp_path / "cache")
    some = np.random.default_rng(0).integers(0, ROWS, 40).tolist()
    assert served([ds[some], ds[[ROWS - 1]], ds[[0]]]) == [*some, ROWS - 1, 0]
    for shuffle, most in [(False, 4), (True, 6)]:
        loader = bw.Loader(ds, 100, shuffle, memory_bytes=10 << 20)
        assert sorted(served(loader)) == list(range(ROWS))
        assert loader.stats()["bytes_read"] < most * path.stat().st_size
    assert cache_bytes(tmp_path) < len(PLAIN) / 20


@pytest.mark.filterwarnings("ignore:shuffle=True mixes|the chunks under")
def test_files_of_one_frame_are_shuffled_whole(tmp_path):
    lines = PLAIN.splitlines(keepends=True)
    for nth in range(30):
        shard = b"".join(lines[200 * nth :][:200])
        (tmp_path / f"{nth:02}.jsonl.zst").write_bytes(zstandard.compress(shard))
    ds = bw.open(tmp_path / "*.zst", cache_dir=tmp_path / "cache")
    rows = served(loader := bw.Loader(ds, 100, True, memory_bytes=8 << 20))
    assert sorted(rows) == list(range(ROWS)) and len({row // 200 for row in rows[:100]}) > 3
    assert loader.stats()["bytes_read"] < 4 * sum(
        path.stat().st_size for path in tmp_path.glob("*.zst")
    )
    assert cache_bytes(tmp_path) < len(PLAIN) / 20


def test_one_long_frame_is_not_decoded_from_its_start_for_each_window(tmp_path):
    """It is decoded once for the cached column, and once for each of two windows that leapfrog."""
    (path := tmp_path / "a.jsonl.zst").write_bytes(zstandard.compress(PLAIN))
    loader = bw.Loader(bw.open(path, cache_dir=tmp_path / "cache"), 100, memory_bytes=2 << 20)
    assert served(loader) == list(range(ROWS))
    assert loader.stats()["bytes_read"] < 3.5 * path.stat().st_size
    assert cache_bytes(tmp_path) < len(PLAIN) / 20


@pytest.mark.filterwarnings("ignore:.*an epoch")
@pytest.mark.parametrize(
    ("shuffle", "compress"), [("exact", gzip.compress), (True, zstandard.compress)]
)
def test_an_order_that_a_stream_cannot_serve_takes_a_copy_and_says_so(tmp_path, shuffle, compress):
    (path := tmp_path / "a.jsonl.gz").write_bytes(compress(PLAIN))
    loader = bw.Loader(
        bw.open(path, cache_dir=tmp_path / "cache"), 100, shuffle, memory_bytes=2 << 20
    )
    with pytest.warns(bw.Warning, match="read from unpacked copies"):
        assert len(set(served(islice(loader, 10)))) == 1000
    assert cache_bytes(tmp_path) > len(PLAIN)


@pytest.mark.filterwarnings("ignore:.*unpacked")
@pytest.mark.parametrize(("ending", "compress"), [("xz", lzma.compress), ("bz2", bz2.compress)])
def test_xz_and_bzip2_are_read_also_as_several_streams(tmp_path, ending, compress):
    data = b"".join(PLAIN.splitlines(keepends=True)[:90])
    (path := tmp_path / f"a.jsonl.{ending}").write_bytes(whole := in_pieces(compress, 50_000)(data))
    assert served(bw.Loader(bw.open(tmp_path), 7)) == list(range(90))
    path.write_bytes(whole[:-30])
    with pytest.raises(bw.FormatError, match=path.name):
        bw.open(path)
