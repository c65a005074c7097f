"""Plans in loaders, and the statistics that they are built from."""

import json
import pickle
from itertools import islice

import batchwell as bw
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from batchwell import ops
from helpers import features, numbered, write_h5
from scipy.stats import kstest


def plan_of(make):
    tape = bw.Tape()
    return tape.compile(make(tape, tape.input("x")))


def test_outputs_replace_or_add_columns_and_the_rest_pass():
    ds = bw.from_arrays({"x": [1.5, None, 3.0], "n": [1, 2, 3], "name": ["a", "b", "c"]})
    plan = plan_of(
        lambda t, x: {
            "x": ops.nan_to_num(x) * (n := t.input("n")),
            "same": n,
            "half": n.astype("bfloat16"),
            "total": (n * t.input("valid")).sum(),
        }
    )
    (batch,) = pickle.loads(pickle.dumps(bw.Loader(ds, transform=plan, to="torch")))
    assert list(batch) == ["x", "n", "name", "same", "half", "total"]
    batch["same"] += 1
    assert (batch["x"].tolist(), batch["n"].tolist(), batch["total"].tolist()) == (
        [1.5, 0, 9],
        [1, 2, 3],
        6,
    )
    assert (batch["half"].dtype, batch["half"].tolist()) == (torch.bfloat16, [1, 2, 3])
    assert (batch.missing("x").tolist(), batch["name"].to_list()) == (
        [False, True, False],
        ["a", "b", "c"],
    )
    with pytest.raises(KeyError, match='"k" has no value'):
        list(bw.Loader(ds, transform=plan_of(lambda t, x: {"x": x * t.input("k")})))


def test_crops_and_flips_keep_an_image_and_its_mask_together():
    images = np.tile(np.arange(1, 21, dtype="u1").reshape(4, 5), (600, 2, 1, 1))

    def augmented(tape, x):
        both = ops.random_flip(ops.random_crop([x, tape.input("mask")], (3, 5), padding=1))
        return dict(zip(("x", "mask"), both, strict=True))

    (batch,) = bw.Loader(
        bw.from_arrays({"x": images, "mask": images[:, 0]}), 600, transform=plan_of(augmented)
    )
    assert np.array_equal(batch["x"][:, 1], batch["mask"])
    whole = np.pad(images[0, 0], 1)
    boxes = [whole[top : top + 3, left : left + 5] for top in range(4) for left in range(3)]
    assert {row.tobytes() for row in batch["mask"]} == {
        box[:, ::way].tobytes() for box in boxes for way in (1, -1)
    }


def test_noise_and_masks_have_their_distributions():
    ones = np.ones((200, 100), "f4")
    plan = plan_of(
        lambda _, x: {"noisy": ops.random_noise(x, 2), "masked": ops.random_mask(x, 0.3)}
    )
    found = plan.run({"x": ones})
    assert kstest(found["noisy"].ravel(), "norm", (1, 2)).pvalue > 0.001
    assert abs(found["masked"].mean() - 0.7) < 0.02
    assert abs(np.corrcoef(found["noisy"].ravel(), found["masked"].ravel())[0, 1]) < 0.03
    masked = plan_of(lambda _, x: {"x": ops.random_mask(x, 0.3)}).run({"x": sp.csr_matrix(ones)})[
        "x"
    ]
    assert abs(masked.to_dense().mean() - 0.7) < 0.02


@pytest.mark.parametrize("shuffle", [False, "exact", bw.Blocks(8, 40)])
@pytest.mark.parametrize("weights", [None, np.arange(150) % 3])
def test_draws_survive_a_resume_on_other_ranks(tmp_path, shuffle, weights):
    ds, plan = (
        numbered(tmp_path / "a.h5", 150),
        plan_of(lambda _, x: {"noise": ops.random_uniform(x)}),
    )

    def draws(ranks, size, state=None, steps=None):
        found = []
        for rank in range(ranks):
            loader = bw.Loader(
                ds, size, shuffle, rank=rank, world_size=ranks, transform=plan, weights=weights
            )
            state and loader.load_state_dict(state)
            for batch in islice(loader, steps):
                assert np.array_equal(batch["x"], features(batch.rows))
                found += zip(batch.rows[batch.valid], map(tuple, batch["noise"]), strict=False)
        return found, loader.state_dict()

    (whole, after), (first, state) = draws(1, 16), draws(2, 9, steps=3)
    assert sorted(first + draws(3, 7, state)[0]) == sorted(whole)
    assert len({noise for _, noise in whole + draws(1, 16, after)[0]}) == 300


def test_a_feed_holds_from_the_next_epoch_and_is_in_the_state():
    ds, plan = (
        bw.from_arrays({"x": np.ones(4, "f4")}),
        plan_of(lambda t, x: {"x": x * t.input("k", 2.0)}),
    )
    loader, resumed = (bw.Loader(ds, 1, transform=plan) for _ in range(2))
    loader.feed(k=0.5)
    batches = iter(loader)
    assert next(batches)["x"].dtype == np.float32
    loader.feed(k=np.array([7], "f4"))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    for rest, again in (batches, loader), (resumed, resumed):
        assert [float(b["x"][0]) for part in (rest, again) for b in part] == [0.5] * 3 + [7] * 4
    with pytest.raises(KeyError, match='no input "q"'):
        loader.feed(q=1)
    with pytest.raises(ValueError, match="has none as its transform"):
        bw.Loader(ds, 1).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("keep", [(), 1, -1, (1, 2)])
def test_statistics_are_stable_skip_nan_and_respect_views(tmp_path, keep):
    x = 1e9 + np.random.default_rng(0).standard_normal((30_000, 3, 4))
    x[::7, 1], rows = np.nan, np.arange(30_000) % 3 > 0
    ds = bw.open(write_h5(tmp_path / "a.h5", x=x), cache_dir=tmp_path / "cache")
    axes = tuple({0, 1, 2} - set(np.atleast_1d(keep).astype(int) % 3))
    for view, values in [(ds, x), (ds.subset(rows), x[rows]), (ds.subset(~rows), x[~rows])] * 2:
        found, near = view.stats("x", keep_axes=keep), values - 1e9
        assert np.array_equal(found.count, (~np.isnan(values)).sum(axes))
        assert np.array_equal(
            [found.min, found.max], [np.nanmin(values, axes), np.nanmax(values, axes)]
        )
        np.testing.assert_allclose(found.mean - 1e9, np.nanmean(near, axes), atol=1e-4)
        np.testing.assert_allclose(found.std, np.nanstd(near, axes), 1e-5)
    assert len(list((tmp_path / "cache").iterdir())) == 1 + 3
    assert (x - ds.stats("x", keep, keepdims=True).mean).shape == x.shape


def test_statistics_of_sparse_ragged_and_missing_values():
    matrix = sp.random(50, 6, 0.3, "csr", rng=0)
    ds = bw.from_arrays(
        {"m": matrix, "r": [[1, 2], [], None, [6], [3]] * 10, "n": [4, None] * 25, "s": ["a"] * 50}
    )
    dense = matrix.toarray()
    np.testing.assert_allclose(
        ds.stats("m", 1)[1:], [f(dense, 0) for f in (np.mean, np.std, np.min, np.max)]
    )
    assert ds.stats("r") == (40, 3, pytest.approx(np.std([1, 2, 6, 3])), 1, 6)
    assert ds.stats("n") == (25, 4, 0, 4, 4)
    assert np.isnan(ds.subset([]).stats("n").mean)
    for arguments, message in [(["s"], "real numbers"), (["m", 0], "counts the rows")]:
        with pytest.raises(bw.Error, match=message):
            ds.stats(*arguments)
