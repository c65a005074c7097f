"""CNTK Text Format, against the output of CNTK's own reader."""

import batchwell as bw
import numpy as np
import pytest
from helpers import as_lists, every_way

TEXT = """|# a heading
7 |word 2:1 |# a comment with a bar |# in it |pose 0.5 1.5

7 |word 0:2 3:-1
  |word
3|pose 1e-003 4
"""


def test_sequences_streams_and_comments(tmp_path):
    (path := tmp_path / "a.txt").write_text(TEXT)
    assert every_way(bw.open(path, types={"pose": "float64"}, block_bytes=1)) == {
        "key": [7, 3],
        "word": [[[0, 0, 1, 0], [2, 0, 0, -1], [0, 0, 0, 0]], []],
        "pose": [[[0.5, 1.5]], [[0.001, 4]]],
    }
    assert bw.open(path, "samples")[:]["samples"].tolist() == [3, 1]
    ds = bw.open(path, streams={"pose": ("dense", 2), "word": ("sparse", 9)})
    assert ds.schema["word"].shape == (None, 9)
    assert ds.lookup([3, 7], on="key")["word"].lengths.tolist() == [0, 3]
    with pytest.raises(bw.FormatError, match=r'line 4: a sample of "word" needs 4 places'):
        bw.open(path, streams={"word": ("sparse", 3)})


def test_without_ids_a_line_is_a_sequence(tmp_path):
    (tmp_path / "a.ctf").write_text("|x 1\n|x 2\n")
    assert as_lists(bw.open(tmp_path / "a.ctf")[:]) == {"x": [[[1]], [[2]]]}


def test_a_value_beyond_float32_makes_float64(tmp_path):
    (tmp_path / "a.ctf").write_text("|x 1e44 |y 1\n")
    batch = bw.open(tmp_path / "a.ctf")[:]
    assert (batch["x"].values[0, 0], batch["y"].values.dtype) == (1e44, "f4")


def test_a_sequence_with_no_samples_is_an_error(tmp_path):
    (tmp_path / "a.ctf").write_text("0 |x 1\n1 |# nothing\n2 |x 3\n")
    with pytest.raises(bw.FormatError, match=r"a\.ctf: line 2: the sequence has no samples"):
        bw.open(tmp_path / "a.ctf")
    with pytest.warns(bw.Warning, match="1 in all"):
        assert bw.open(tmp_path / "a.ctf", on_error="skip")[:]["key"].tolist() == [0, 2]


def test_long_gaps_and_sequences_across_chunks(tmp_path):
    lines = [
        f"{n // 9} |x {n}\n" + "|# gap\n" * (30_000 if n % 50_000 == 8 else 0)
        for n in range(200_007)
    ]
    (tmp_path / "a.ctf").write_text("".join(lines))
    batch = bw.open(tmp_path / "a.ctf")[::-1]
    assert (batch["x"].values.reshape(-1, 9) == batch["key"][:, None] * 9 + np.arange(9)).all()
    assert batch["key"].tolist() == batch.rows.tolist()


def sparse(**widths):
    return {name: ("sparse", width) for name, width in widths.items()}


def dense(**widths):
    return {name: ("dense", width) for name, width in widths.items()}


#: For each control file: its input, unless that has the same name, and the streams that CNTK read.
CONTROLS = {
    "1x1_1_dense": ("1x1_dense", dense(F=10000)),
    "1x2_dense": (None, dense(F0=100)),
    "1x10_dense": (None, dense(F0=10)),
    "10x10_dense": (None, dense(F0=5)),
    "10x1_MI_1_dense": ("10x1_MI_dense", dense(F1=1, F2=10, F3=100, F4=1000, L1=1, L2=10, L3=100)),
    "100x1_1_dense": ("100x1_dense", dense(F=100, L=100)),
    "Simple_dense": (None, dense(F=2, L=2)),
    "Simple_dense_single_stream": ("Simple_dense", dense(F=2)),
    "50x20_jagged_sequences_dense": (None, dense(F0=3)),
    "1x1_sparse": (None, sparse(F0=10000)),
    "1x2_sparse": (None, sparse(F0=1000)),
    "1x10_sparse": (None, sparse(F0=100)),
    "10x10_sparse": (None, sparse(F0=100)),
    "50x20_jagged_sequences_sparse": (None, sparse(F0=100)),
    "3x5_MI_sparse": (None, sparse(F0=2, F1=20, F2=200)),
    "20x10_MI_jagged_samples_sparse": (None, sparse(F0=2, F1=20, F2=200)),
    "100x100_jagged_sparse": (None, sparse(F0=20)),
    "space_separated": (None, dense(F1=15, F2=12, F3=1)),
    "empty_samples": (None, dense(F0=10) | sparse(F1=10)),
    "ref_data_with_escape_sequences": (None, sparse(F0=100) | dense(F1=3)),
    "missing_trailing_newline": (None, dense(features=1)),
    "blank_lines": ("contains_blank_lines", dense(features=1)),
}


def plain_reading(path, streams):
    """For each stream, the sequences of its samples."""
    sequences, last = [], None
    for line in filter(str.strip, path.read_text().splitlines()):
        key, *samples = line.split("|")
        if not last or key.strip() not in ("", last):
            sequences.append({name: [] for name in streams})
        last = key.strip() or last
        for name, *words in (sample.split() for sample in samples if sample.split()[0] in streams):
            sequences[-1][name].append(values := np.zeros(streams[name][1]))
            for place, (index, _, value) in enumerate(word.rpartition(":") for word in words):
                values[int(index or place)] = value
    return {name: [[v.tolist() for v in each[name]] for each in sequences] for name in streams}


@pytest.mark.filterwarnings("ignore:.*zeros fill it")
@pytest.mark.parametrize("control", CONTROLS)
def test_the_control_files(corpus, control):
    source, streams = CONTROLS[control]
    path = corpus / f"ctf/readertests/{source or control}.txt"
    wide = dict.fromkeys(streams, "float64")
    ours = every_way(bw.open(path, list(streams), streams=streams, types=wide, block_bytes=2000))
    assert ours == plain_reading(path, streams)
    # CNTK wrote six digits, in the order of its minibatches and perhaps for several epochs.
    text = (corpus / f"ctf/readertests-control/{control}.txt").read_text()
    lines = text.split() if streams == dense(features=1) else text.splitlines()
    theirs = {tuple(f"{float(word) + 0:.6g}" for word in line.split()) for line in lines if line}
    samples = (sample for column in ours.values() for sequence in column for sample in sequence)
    assert {tuple(f"{value + 0:.6g}" for value in sample) for sample in samples} == theirs


def test_invalid_inputs_are_refused(corpus):
    for name, message in [
        ("invalid_inputs", "line 2: .*needs 11"),
        ("duplicate_inputs", "two samples"),
    ]:
        streams = dense(A=1) | sparse(B=10) if name == "invalid_inputs" else None
        with pytest.raises(bw.FormatError, match=message):
            bw.open(corpus / f"ctf/readertests/{name}.txt", streams=streams)


def test_atis_and_its_padding(corpus):
    streams = sparse(S0=943, S1=26, S2=129)
    train, test = (
        bw.open(corpus / f"ctf/atis/atis.{part}.ctf", streams=streams) for part in ("train", "test")
    )
    assert (len(train), len(test)) == (4978, 893)
    assert len(bw.open(corpus / "ctf/cmudict/cmudict-0.7b.train-dev-1-21.ctf")) == 5447
    for max_tokens in (256, 1024, 4096):
        loader = bw.Loader(train, shuffle=True, max_tokens=max_tokens, length="S0")
        lengths = [batch["S0"].lengths for batch in loader]
        padded = [len(own) * own.max() for own in lengths]
        waste = 1 - sum(own.sum() for own in lengths) / sum(padded)
        print(f"max_tokens={max_tokens}: {len(padded)} batches, {waste:.1%} padding")
        assert max(padded) <= max_tokens and waste < 0.1
