"""Each gradient beside finite differences and PyTorch, and each optimiser beside PyTorch's."""

import batchwell as bw
import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from batchwell import ops

RNG = np.random.default_rng(0)
MATRIX = sp.random(4, 6, 0.4, "csr", rng=0)
DENSE = torch.tensor(MATRIX.toarray())
IDS, CLASSES = np.array([2, 0, 2, 4, 0]), np.array([2, -100, 0, 1])
TOKENS, EDGES = bw.Ragged(IDS, np.array([0, 2, 2, 5])), np.array([[0, 1, 3, 3, 2], [1, 1, 0, 1, 3]])
ONE_HOT = bw.Ragged(bw.Sparse(np.arange(6), IDS, np.ones(5), (5, 5)), TOKENS.offsets)


def both(function, *shapes):
    return function, function, shapes


def scattered(rows, ids, count, how):
    index = torch.tensor(ids)[:, None].expand_as(rows)
    return rows.new_zeros(count, rows.shape[1]).scatter_reduce(
        0, index, rows, how, include_self=False
    )


def bags(how):
    return lambda w: F.embedding_bag(torch.tensor(IDS), w, torch.tensor([0, 2, 2]), mode=how)


CASES = {
    **{sign: both(eval(f"lambda a, b: a {sign} b"), (4, 1, 3), (2, 1)) for sign in "+-*/%"},
    "power": both(lambda a, b: abs(a) ** b + a**2 + 2**b, (4, 3), (3,)),
    "reused": both(lambda a: -a * a + a, (3,)),
    **{
        n: (getattr(ops, n), getattr(torch, n), [(4, 3)])
        for n in ["exp", "sin", "cos", "tanh", "sigmoid", "relu", "nan_to_num"]
    },
    **{
        n: (
            lambda a, n=n: getattr(ops, n)(abs(a)),
            lambda a, n=n: getattr(torch, n)(abs(a)),
            [(5,)],
        )
        for n in ("log", "log1p", "sqrt")
    },
    **{n: (getattr(ops, n), getattr(torch, n), [(4, 3), (3,)]) for n in ("minimum", "maximum")},
    "gelu": (ops.gelu, F.gelu, [(4, 3)]),
    "clip": (ops.clip, torch.clip, [(9, 3), (3,), (9, 1)]),
    "where": (
        lambda a, b: ops.where(a > 0, a, b),
        lambda a, b: torch.where(a > 0, a, b),
        [(4, 3), (3,)],
    ),
    "std": (lambda a: a.std(1) + (0 * a).std(), lambda a: a.std(1, correction=0), [(4, 3)]),
    "sum": both(lambda a: a.sum((0, 2)), (2, 3, 4)),
    "mean": both(lambda a: a.mean(1, True) * a.mean(), (2, 3, 4)),
    "extremes": (
        lambda a: a.max(1) + a.min((0, 1)),
        lambda a: a.amax(1) + a.amin((0, 1)),
        [(2, 3, 4)],
    ),
    "layout": (
        lambda a: a.transpose(1, 2, 0).reshape(-1, 4)[1::2, None, 1],
        lambda a: a.permute(1, 2, 0).reshape(-1, 4)[1::2, None, 1],
        [(2, 3, 4)],
    ),
    "reversed": (lambda a: ops.head(a[::-1], 2), lambda a: a.flip(0)[:2], [(4, 3)]),
    "stack": (
        lambda a, b: ops.stack([a, b, a], 1),
        lambda a, b: torch.stack([a, b, a], 1),
        [(4, 3)] * 2,
    ),
    "concatenate": (
        lambda *a: ops.concatenate(a, -1),
        lambda *a: torch.cat(a, -1),
        [(4, 3), (4, 1)],
    ),
    **{
        f"matmul {s}": both(lambda a, b: a @ b, *s)
        for s in [((4, 3), (3, 2)), ((3,), (3, 2)), ((2, 4, 3), (3,)), ((2, 4, 3), (2, 3, 5))]
    },
    "linear": (ops.linear, F.linear, [(2, 4, 3), (5, 3), (5,)]),
    "sparse matmul": (lambda w, s: (s * MATRIX) @ w, lambda w, s: (s * DENSE) @ w, [(6, 2), (6,)]),
    "sparse linear": (lambda w: ops.linear(MATRIX, w), lambda w: DENSE @ w.T, [(2, 6)]),
    "sparse chain": (
        lambda s: ops.to_dense(ops.log1p(abs(s) * MATRIX)),
        lambda s: (abs(s) * DENSE).log1p(),
        [(4, 1)],
    ),
    "normalize": (lambda a: ops.normalize_rows(a, 3), lambda a: 3 * a / a.sum(1, True), [(4, 3)]),
    "embedding": (lambda w: ops.embedding(IDS, w), lambda w: w[IDS], [(5, 3)]),
    "padded": (
        lambda w: ops.padded(ops.embedding(TOKENS, w), length=2)[0][::2],
        lambda w: w[[[2, 0], [2, 4]], :],
        [(5, 3)],
    ),
    "one-hot bags": (lambda w: ops.segment_mean(ops.embedding(ONE_HOT, w)), bags("mean"), [(5, 3)]),
    "layer_norm": (
        ops.layer_norm,
        lambda a, w, b: F.layer_norm(a, (5,), w, b),
        [(4, 5), (5,), (5,)],
    ),
    "softmax": (ops.softmax, lambda a: a.softmax(-1), [(4, 5)]),
    "cross_entropy": (
        lambda a: ops.cross_entropy(a, CLASSES),
        lambda a: F.cross_entropy(a, torch.tensor(CLASSES)),
        [(4, 3)],
    ),
    "soft labels": (
        lambda a, b: ops.cross_entropy(a, abs(b)),
        lambda a, b: F.cross_entropy(a, abs(b)),
        [(4, 3)] * 2,
    ),
    "binary": (
        lambda a, b: ops.binary_cross_entropy(a, ops.sigmoid(b)),
        lambda a, b: F.binary_cross_entropy_with_logits(a, b.sigmoid()),
        [(4, 3)] * 2,
    ),
    "squared_error": (ops.squared_error, lambda a, b: F.mse_loss(a[:, 0], b), [(4, 1), (4,)]),
}
for how in ("sum", "mean", "max"):
    reduce, theirs = getattr(ops, f"segment_{how}"), how.replace("max", "amax")
    CASES[f"bag {how}"] = (lambda w, f=reduce: f(ops.embedding(TOKENS, w)), bags(how), [(5, 3)])
    CASES[f"segment {how}"] = (
        lambda a, f=reduce: f(a, IDS, 6),
        lambda a, h=theirs: scattered(a, IDS, 6, h),
        [(5, 3)],
    )
    CASES[f"aggregate {how}"] = (
        lambda a, h=how: ops.aggregate(a, EDGES, 3, h),
        lambda a, h=theirs: scattered(a[EDGES[0]], EDGES[1], 4, h)[:3],
        [(4, 3)],
    )


def compiled(function, values):
    tape = bw.Tape()
    out = function(*(tape.parameter(f"p{nth}", value) for nth, value in enumerate(values)))
    return tape.compile(out=out, loss=(out * tape.input("weights", 1.0)).sum())


def assert_matches_differences(plan, feeds):
    for name, gradient in plan.gradients("loss", feeds).items():
        for place in np.ndindex(gradient.shape):
            losses = []
            for step in (1e-6, -1e-6):
                params = plan.parameters()
                params[name][place] += step
                losses.append(plan.run(feeds, params, training=True)["loss"])
            assert gradient[place] == pytest.approx((losses[0] - losses[1]) / 2e-6, 1e-5, 1e-7)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_gradient_matches_torch_and_finite_differences(name, dtype):
    (ours, theirs, shapes), rng = CASES[name], np.random.default_rng(1)
    values = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    tensors = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in values]
    plan, expected = compiled(ours, values), theirs(*tensors)
    feeds, close = (
        {"weights": rng.standard_normal(tuple(expected.shape))},
        1e-10 if dtype == "f8" else 1e-4,
    )
    (expected * torch.tensor(feeds["weights"])).sum().backward()
    np.testing.assert_allclose(plan.run(feeds)["out"], expected.detach(), close, close)
    for found, tensor in zip(plan.gradients("loss", feeds).values(), tensors, strict=True):
        assert (found.shape, found.dtype) == (tensor.shape, dtype)
        np.testing.assert_allclose(found, tensor.grad, close, close)
    if dtype == "f8":
        assert_matches_differences(plan, feeds)


@pytest.mark.parametrize(
    "function",
    [
        ops.dropout,
        ops.random_flip,
        ops.random_mask,
        ops.random_noise,
        lambda x: ops.random_crop(x, (3, 5), padding=2),
    ],
)
def test_random_operations_have_the_gradients_of_their_draws(function):
    plan = compiled(function, [RNG.standard_normal((4, 3, 5))])
    assert_matches_differences(plan, {"weights": RNG.standard_normal((4, 3, 5))})


def test_dropout_is_torchs_for_the_same_mask():
    values = RNG.standard_normal((300, 40))
    plan = compiled(lambda x: ops.dropout(x, 0.25), [values])
    assert np.array_equal(plan.run()["out"], values)
    kept, tensor = plan.run(training=True)["out"] != 0, torch.tensor(values, requires_grad=True)
    assert abs(kept.mean() - 0.75) < 0.02
    torch.ops.aten.native_dropout_backward(tensor, torch.tensor(kept), 1 / 0.75).sum().backward()
    np.testing.assert_allclose(plan.gradients("loss")["p0"], tensor.grad)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"lr": 0.1}),
        ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
        ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True}),
        ("Adam", {}),
        ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.1}),
        ("AdamW", {"lr": 0.01}),
    ],
)
@pytest.mark.parametrize(("dtype", "close"), [(torch.float64, 1e-10), (torch.float32, 2e-4)])
def test_twenty_steps_match_torchs_on_any_number_of_threads(name, options, dtype, close):
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.Linear(150, 200), torch.nn.Tanh(), torch.nn.Linear(200, 5)
    ).to(dtype)
    theirs, tape = getattr(torch.optim, name)(module.parameters(), **options), bw.Tape()
    p = [tape.parameter(key, value) for key, value in module.state_dict().items()]
    scores = ops.linear(ops.tanh(ops.linear(tape.input("x"), *p[:2])), *p[2:])
    plan = tape.compile(loss=ops.cross_entropy(scores, tape.input("y")))
    one, three = (bw.Trainer(plan, getattr(bw, name)(**options), threads=n) for n in (1, 3))
    for step in range(20):
        feeds = {
            "x": torch.randn(300 + step, 150, dtype=dtype),
            "y": torch.randint(5, (300 + step,)),
        }
        theirs.zero_grad()
        (loss := F.cross_entropy(module(feeds["x"]), feeds["y"])).backward()
        theirs.step()
        assert one.step(feeds) == three.step(feeds) == pytest.approx(loss.item(), close)
        if step == 9:
            three = bw.Trainer(plan, getattr(bw, name)(**options), threads=3)
            three.load_state_dict(one.state_dict())
    for key, value in module.state_dict().items():
        np.testing.assert_allclose(one.parameters()[key], value, close, close)
        assert np.array_equal(one.parameters()[key], three.parameters()[key])
