"""Batches by length keep the loader's promises."""

import json

import batchwell as bw
import numpy as np
import pytest
from helpers import flat, run_python
from hypothesis import given
from hypothesis import strategies as st

LENGTHS = st.lists(st.integers(0, 14), max_size=40)
SHUFFLES = st.sampled_from([False, "exact", bw.Blocks(3, 12)])


def dataset(lengths):
    offsets = np.cumsum([0, *lengths])
    return bw.from_arrays(
        {"tokens": bw.Ragged(np.repeat(np.arange(len(lengths)), lengths), offsets)}
    )


def loaders(ds, ranks, state=None, **options):
    made = [
        bw.Loader(ds, length="tokens", rank=r, world_size=ranks, **options) for r in range(ranks)
    ]
    for loader in made if state else []:
        loader.load_state_dict(json.loads(json.dumps(state)))
    return made


def rows_of(batch, max_tokens):
    lengths = batch["tokens"].lengths
    assert len(lengths) == 1 or len(lengths) * max(lengths.max(), 1) <= max_tokens
    assert (batch["tokens"].values == np.repeat(batch.rows, lengths)).all()
    return batch.rows[batch.valid].tolist()


@given(LENGTHS, SHUFFLES, st.integers(1, 5), st.integers(1, 30))
def test_once_in_step_and_resumable_at_every_step(lengths, shuffle, ranks, budget):
    ds, served, options = dataset(lengths), [], {"shuffle": shuffle, "max_tokens": budget}
    everyone = loaders(ds, ranks, **options)
    steps = len(everyone[0])
    for rank, loader in enumerate(everyone):
        states, batches = [], []
        for batch in loader:
            batches.append(rows_of(batch, budget))
            states.append(loader.state_dict())
        assert len(batches) == steps
        for step, state in enumerate(states[:-1] if rank == ranks - 1 else []):
            again = loaders(ds, ranks, state, threads=3, **options)[rank]
            assert [rows_of(batch, budget) for batch in again] == batches[step + 1 :]
        # A rank splits its batches before it takes a filler.
        assert all(batches) or max(map(len, batches)) <= 1
        served += flat(batches)
    assert sorted(served) == list(range(len(lengths)))


@given(
    LENGTHS,
    SHUFFLES,
    st.lists(st.tuples(st.integers(1, 4), st.integers(8, 30), st.integers(1, 3)), max_size=3),
)
def test_ranks_and_budget_may_change_again_and_again(lengths, shuffle, phases):
    ds, served, state = dataset(lengths), [], None
    for ranks, budget, steps in [*phases, (2, 20, 99)]:
        if state and state["epoch"]:
            break
        for loader in loaders(ds, ranks, state, shuffle=shuffle, max_tokens=budget):
            served += flat(
                rows_of(batch, budget) for _, batch in zip(range(steps), loader, strict=False)
            )
        state = loader.state_dict()
    assert sorted(served) == list(range(len(lengths)))


def test_lengths_of_text_and_of_arrays():
    words = ["é" * 3, "abcdef", "a", "b" * 50, "c"]
    ds = bw.from_arrays({"word": words, "n": [6, 6, 1, 50, 1]})
    for length in ("word", "n", [6, 6, 1, 50, 1]):
        loader = bw.Loader(ds, max_tokens=12, length=length)
        assert [batch.rows.tolist() for batch in loader] == [[3], [0, 1], [2, 4]]
    with pytest.raises(ValueError, match="another length="):
        bw.Loader(ds).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="only one"):
        bw.Loader(ds, 4, max_tokens=12, length="n")


def test_epochs_differ_and_weights_apply():
    ds = dataset(np.random.default_rng(0).integers(1, 9, 500))
    loader = bw.Loader(ds, shuffle=True, max_tokens=64, length="tokens", weights=np.arange(500) % 2)
    first, second = ([rows_of(batch, 64) for batch in loader] for _ in range(2))
    assert first != second
    assert sorted(flat(first)) == sorted([*range(1, 500, 2)] * 2)


@pytest.mark.parametrize("shuffle", [False, True])
def test_memory_stays_within_the_budget(tmp_path, shuffle):
    with (tmp_path / "a.jsonl").open("w") as file:
        file.writelines(f'{{"text": "{"x" * (n * 7919 % 4000)}"}}\n' for n in range(80_000))
    code = f"""
        ds = bw.open(sys.argv[1], memory_bytes=8 << 20)
        before = memory()
        options = dict(max_tokens=1 << 18, length="text", memory_bytes=32 << 20)
        loader = bw.Loader(ds, shuffle={shuffle}, **options)
        print(sum(len(batch["text"]) for batch in loader), peak_memory() - before)
    """
    rows, grown = map(int, run_python(code, tmp_path / "a.jsonl").split())
    # The process grows by 30 to 45 MiB, as the threads happen to run. The file has 150 MiB.
    assert rows == 80_000 and grown < 56 << 20
