"""Datasets end to end, and mixed by weight."""

import json
import pickle
from collections import Counter
from itertools import islice
from pathlib import Path

import batchwell as bw
import numpy as np
import pandas as pd
import pytest
from helpers import every_way, features, flat, numbered, run_python
from hypothesis import given, settings
from hypothesis import strategies as st
from token_helpers import pieces_of, random_documents, unserved

pytestmark = pytest.mark.filterwarnings("ignore:.*memory_bytes:batchwell.Warning")


def test_concat_widens_numbers_and_unites_categories(tmp_path):
    (tmp_path / "a.csv").write_text("n,kind\n1,cat\n2,dog\n3,cat\n")
    first = bw.open(tmp_path / "a.csv", types={"kind": "category"}).subset([2, 0])
    second = bw.from_arrays(pd.DataFrame({"kind": pd.Categorical(["ant", "dog"]), "n": [0.5, 4]}))
    both = bw.concat([first, second, first.subset([])])
    names = both.schema["kind"].categories
    for ds in (both, pickle.loads(pickle.dumps(both))):
        columns = every_way(ds)
        assert columns["n"] == [3, 1, 0.5, 4]
        assert [names[code] for code in columns["kind"]] == ["cat", "cat", "ant", "dog"]
    assert both.filter(bw.col("kind") == "dog")[:]["n"].tolist() == [4]


def test_concat_keeps_files_and_the_ends_of_episodes(tmp_path):
    a, b = numbered(tmp_path / "a.h5", 5), numbered(tmp_path / "b.h5", 4, first=5)
    both = bw.concat([a, b])
    assert both.select("@file")[:]["@file"].tolist() == [0] * 5 + [1] * 4
    assert both.files == a.files + b.files
    windows = bw.concat([a.windows(2), b.windows(2)])
    assert every_way(windows.select("y"))["y"] == [[n, n + 1] for n in (0, 1, 2, 3, 5, 6, 7)]
    with pytest.raises(ValueError, match="window"):
        windows.split([0.5, 0.5])


def test_what_cannot_be_joined_or_mixed_is_refused():
    a, b, text = (bw.from_arrays(own) for own in ({"n": [1]}, {"n": [2], "m": [3]}, {"n": ["x"]}))
    for make, message in [
        (lambda: bw.concat([]), "at least one"),
        (lambda: bw.concat([a, b]), 'dataset 1 and dataset 0 .* has "m"'),
        (lambda: bw.mix({"a": a, "t": text}), 'the source "t": a row of "n" is str'),
        (lambda: bw.mix({"a": a, "none": a.subset([])}), '"none" has no rows'),
        (lambda: bw.mix({"a": a, "b": a}, {"a": 1, "b": -1}), 'weight of "b" is -1'),
        (lambda: bw.mix({"a": a}, {"a": float("nan")}), 'weight of "a" is NaN'),
        (lambda: bw.mix({"a": a}, {"a": 0}), "every weight is 0"),
        (lambda: bw.mix({"a": a, "b": a}, {"a": 1}), "'b' has no weight"),
        (lambda: bw.mix({"a": a}, {"a": 1, "c": 1}), "names 'c'"),
        (lambda: bw.Loader(bw.mix({"a": a}), weights=[1]), "give its weights to mix"),
        (lambda: next(iter(bw.Loader(bw.mix({"a": a}), 1 << 62))), "2\\*\\*40 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()


def counted(sizes):
    return {f"s{nth}": bw.from_arrays({"y": np.arange(size)}) for nth, size in enumerate(sizes)}


def draws(batch, mixture):
    """The source and the row of each real row."""
    assert batch["y"].tolist() == batch.rows.tolist()
    names = list(mixture.sources)
    return [
        (names[code], row)
        for code, row in np.c_[batch["@source"], batch.rows][batch.valid].tolist()
    ]


def job(mixture, ranks, size, steps, state=None, **options):
    """What all ranks draw at each of some steps, over any epochs, then the state and a loader."""
    by_rank, states = [], []
    for rank in range(ranks):
        loader, own = (
            bw.Loader(mixture, size, rank=rank, world_size=ranks, threads=1, **options),
            [],
        )
        state and loader.load_state_dict(json.loads(json.dumps(state)))
        while len(own) < steps:
            own += [draws(batch, mixture) for batch in islice(loader, steps - len(own))]
        by_rank.append(own)
        states.append(loader.state_dict())
    assert states == states[:1] * ranks
    return [flat(step) for step in zip(*by_rank, strict=True)], states[0], loader


SHUFFLES = st.sampled_from([False, "exact", bw.Blocks(3, 12)])


@settings(max_examples=60)
@given(
    sizes=st.lists(st.integers(1, 300), min_size=1, max_size=5), shuffle=SHUFFLES, data=st.data()
)
def test_any_curriculum_follows_its_weights_and_repeats_no_row_within_a_pass(sizes, shuffle, data):
    sources, state, seen = counted(sizes), None, Counter()
    for _ in range(data.draw(st.integers(1, 4))):
        names = data.draw(st.lists(st.sampled_from(list(sources)), min_size=1, unique=True))
        weights = {name: data.draw(st.integers(1, 20)) for name in names}
        mixture = bw.mix(
            {name: sources[name] for name in names}, weights, data.draw(st.integers(30, 200))
        )
        ranks, size, count = (data.draw(st.integers(1, most)) for most in (4, 9, 12))
        steps, state, loader = job(mixture, ranks, size, count, state, shuffle=shuffle)
        for step in steps:
            seen.update(step)
            for name, share in mixture.weights.items() if len(step) == ranks * size else ():
                assert abs(sum(own == name for own, _ in step) - share * len(step)) <= 3
        for name in names:
            times = [seen[name, row] for row in range(len(sources[name]))]
            assert loader.stats()["sources"][name] == {
                "rows": sum(times),
                "passes": sum(times) / len(times),
            }
            # Ranks are a few rows apart, so a row can come again shortly before its pass has ended.
            early = sum(max(own - min(times) - 1, 0) for own in times)
            assert early <= 8 * 4 * 4

    # One rank takes the rows that are left of each pass first, and so evens every source out.
    for name, source in sources.items():
        times = [seen[name, row] for row in range(len(source))]
        left = (max(times) + 40) * len(source) - sum(times)
        alone = bw.mix({name: source}, rows=10**6)
        (step,), *_ = job(alone, 1, left, 1, state, shuffle=shuffle)
        assert set(
            (Counter(step) + Counter({(name, r): n for r, n in enumerate(times)})).values()
        ) == {max(times) + 40}


@pytest.mark.parametrize("shuffle", [False, True, bw.Blocks(16, 64)])
def test_files_give_the_same_batches_under_any_budget_and_across_a_resume(tmp_path, shuffle):
    sources = {
        name: numbered(tmp_path / f"{name}.h5", rows) for name, rows in [("a", 900), ("b", 70)]
    }
    sources["c"] = numbered(tmp_path / "c.h5", 400).subset(slice(0, 400))
    mixture = bw.mix(sources, {"a": 5, "b": 3, "c": 0.1}, rows=1001)
    whole, *_ = job(mixture, 2, 8, 150, shuffle=shuffle)
    first, state, loader = job(mixture, 2, 8, 70, shuffle=shuffle)
    assert first + job(mixture, 2, 8, 80, state, shuffle=shuffle, memory_bytes=1 << 14)[0] == whole
    assert len(loader) == 63 and len(flat(whole[:63])) == 1001
    assert list(loader.shuffle) == ["a", "b", "c"]
    batch = next(iter(pickle.loads(pickle.dumps(loader))))
    assert draws(batch, mixture) == whole[70][8:]
    assert np.array_equal(batch["x"], features(batch.rows))

    jumped = bw.Loader(mixture, 8, shuffle, rank=0, world_size=2)
    jumped.set_epoch(2)
    assert draws(next(iter(jumped)), mixture) == whole[126][:8]


def test_each_pass_has_its_own_order_and_a_source_goes_on_after_a_break():
    mixture = bw.mix(counted([50]), rows=30)
    loader = bw.Loader(mixture, 5, shuffle=True)
    rows = [row for _ in range(7) for batch in islice(loader, 3) for row in batch.rows.tolist()]
    assert (
        sorted(rows[:50]) == sorted(rows[50:100]) == list(range(50)) and rows[:50] != rows[50:100]
    )
    assert loader.stats()["sources"] == {"s0": {"rows": 105, "passes": 2.1}}


def test_virtual_ranks_give_a_mixture_the_same_steps():
    mixture, options = bw.mix(counted([90, 31, 7]), rows=100), {"shuffle": True, "virtual_ranks": 4}
    steps = [job(mixture, ranks, 8 // ranks, 30, **options)[0] for ranks in (1, 2, 4)]
    assert steps[0] == steps[1] == steps[2]


def test_a_state_is_held_to_each_source_that_keeps_its_name():
    sources = counted([10, 20])
    state = bw.Loader(bw.mix(sources), 4).state_dict()
    with pytest.raises(bw.StaleError, match='the source "s1", which had 20 rows and has 21'):
        bw.Loader(bw.mix(counted([10, 21])), 4).load_state_dict(state)
    with pytest.raises(bw.StaleError, match="saved for a mixture"):
        bw.Loader(sources["s0"], 4).load_state_dict(state)
    with pytest.raises(ValueError, match="damaged"):
        bw.Loader(bw.mix(sources), 4).load_state_dict(state | {"mixture": "{}"})


def test_the_order_of_a_mixture_for_a_seed_never_changes():
    mixture = bw.mix(counted([9, 4]), {"s0": 2, "s1": 1}, rows=10)
    _, state, _ = job(mixture, 2, 2, 4, shuffle=True, seed=3)
    assert state == json.loads(Path(__file__).with_name("stored_mixture_state.json").read_text())
    later = flat(job(mixture, 3, 1, 3, state, shuffle=True, seed=3)[0])
    assert (
        " ".join(f"{name}:{row}" for name, row in later)
        == "s1:1 s0:6 s0:0 s0:8 s0:3 s1:0 s0:7 s1:2 s0:4"
    )


def test_each_pass_over_a_stream_in_a_mixture_has_each_token_once():
    documents = [random_documents(count, count) for count in (60, 200)]
    sources = {
        str(n): bw.from_arrays({"input_ids": own}).pack_tokens(16)
        for n, own in enumerate(documents)
    }
    passes, found = len(sources["0"]), []
    for batch in bw.Loader(bw.mix(sources, {"0": 3, "1": 1}, rows=3 * passes), 1, bw.Blocks(4, 16)):
        found += [pieces_of(batch)] * int(batch["@source"][0] == 0)
    first, second = (flat(found[nth * passes :][:passes]) for nth in range(2))
    assert (
        unserved(first, documents[0])
        == unserved(second, documents[0])
        == sum(map(len, documents[0])) % 16
    )
    assert sorted(first) != sorted(second)


def test_many_sources_share_one_budget(tmp_path):
    numbered(tmp_path / "a.h5", 40_000, chunk=64, width=256)
    code = """
    import itertools, warnings
    warnings.simplefilter("ignore")
    mixture = bw.mix({str(nth): bw.open(sys.argv[1]) for nth in range(30)})
    before = peak_memory()
    loader = bw.Loader(mixture, 256, shuffle=True, memory_bytes=32 << 20, threads=2)
    assert sum(len(batch.rows) for batch in itertools.islice(loader, 300)) == 76_800
    print(peak_memory() - before)
    """
    assert int(run_python(code, tmp_path / "a.h5")) < 48 << 20
