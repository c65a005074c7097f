import pickle

import batchwell as bw
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

TYPES = ["i4", "i8", "u4", "u8"]


def test_seeds_come_first_and_the_rest_as_they_appear():
    ids = bw.compact_ids([99, 98, 100, 97, 97, 101, 101, 102, 101], num_seeds=4)
    assert ids.unique.tolist() == [99, 98, 100, 97, 101, 102]
    assert ids.map([98, 99, 102]).tolist() == [1, 0, 5]
    assert pickle.loads(pickle.dumps(ids)).map([[102], [97]]).tolist() == [[5], [3]]
    assert (len(ids), ids.map(101), ids.map([]).shape, len(bw.compact_ids([]))) == (6, 4, (0,), 0)
    assert bw.compact_ids([2**64 - 1, 1]).unique.tolist() == [2**64 - 1, 1]


@given(st.sampled_from(TYPES).flatmap(lambda dtype: arrays(dtype, st.integers(0, 60))))
def test_any_ids_are_numbered_as_pandas_does(ids):
    codes, unique = pd.factorize(ids)
    ours = bw.compact_ids(ids[::-1].copy()[::-1])
    assert_same(ours.unique, unique)
    assert_same(ours.map(ids), codes)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("distinct", [5, 40_000, 10**7])
def test_threads_do_not_change_the_answer(dtype, distinct):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    ids = (rng.integers(0, distinct, 500_000) * 0x1234_5678_9ABD - 99).astype(dtype)
    ids[rng.integers(0, len(ids), 9)] = np.array([limits.min, limits.max, 0] * 3, dtype)
    codes, unique = pd.factorize(ids)
    for threads in (1, 2, 7):
        ours = bw.compact_ids(ids, threads=threads)
        assert_same(ours.unique, unique)
        assert_same(ours.map(ids), codes)


def test_mistakes_are_named():
    ids = bw.compact_ids(np.array([5, -1, 7], "i4"))
    for unknown in (0, 6, 2**32 + 5, 2**64 - 1):
        with pytest.raises(KeyError, match=f"the id {unknown} is not"):
            ids.map([5, unknown])
    with pytest.raises(ValueError, match="seed 4 is at 0 and again at 2"):
        bw.compact_ids([4, 5, 4, 6], num_seeds=3)
    with pytest.raises(ValueError, match="only 1 ids"):
        bw.compact_ids([4], num_seeds=2)
    with pytest.raises(TypeError, match="integers"):
        bw.compact_ids([1.5])
