"""Recording, running, and each operation beside NumPy."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import batchwell as bw
import ml_dtypes
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from batchwell import ops
from helpers import assert_same
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

RNG = np.random.default_rng(0)
A = RNG.standard_normal((5, 3, 4), dtype="f4")
ODD = np.array([0, -0.0, 1, -1, 2.5, -7.5, 1e-30, 90, np.inf, -np.inf, np.nan], "f4")
COUNTS = sp.csr_matrix(RNG.poisson(0.5, (6, 9)).astype("f4") * (np.arange(6) != 2)[:, None])
TOKENS = bw.Ragged(np.array([3, 1, 4, 1, 5, 2]), np.array([0, 2, 2, 6]))


def run(make, *values):
    """The result, once the plan and the interpreter are found to agree on it."""
    tape, feeds = bw.Tape(), {f"in{nth}": value for nth, value in enumerate(values)}
    plan = tape.compile(out=make(*map(tape.input, feeds)))
    found, plain = (own.run(feeds)["out"] for own in (plan, plan.interpreted()))
    if isinstance(found, np.ndarray) and found.dtype.kind != "V":
        assert_same(found, plain)
    return found


def test_feeds_overlay_defaults_and_parameters_are_the_callers_own():
    tape, a = bw.Tape(), np.abs(A[:, :, 0])
    x, k = tape.input("x"), tape.input("k", default=2.0)
    w = tape.parameter("w", np.ones((3, 2), "f4"))
    plan = tape.compile(x=ops.log1p(x * k), loss=(x @ w).mean())
    for feeds, factor in [({}, 2), ({"k": 3.0}, 3), ({}, 2)]:
        found = plan.run({"x": a} | feeds)
        assert (found["x"].dtype, found["loss"].shape) == (np.float32, ())
        np.testing.assert_allclose(found["x"], np.log1p(a * factor), 1e-6)
    np.testing.assert_allclose(plan.gradients("loss", {"x": a})["w"][:, 0], a.mean(0) / 2, 1e-6)
    params = plan.parameters()
    params["w"] *= 2
    assert plan.run({"x": a}, params)["loss"] == 2 * plan.run({"x": a})["loss"]
    copy = pickle.loads(pickle.dumps(plan.with_parameters(params)))
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(lambda n: copy.run({"x": a[: n % 5 + 1]})["loss"], range(200)))
    np.testing.assert_allclose(losses, [2 * a[: n % 5 + 1].sum(1).mean() for n in range(200)], 1e-6)


def test_mistakes_name_the_operation_and_both_shapes():
    tape = bw.Tape()
    x, w = tape.input("x"), tape.parameter("w", np.ones((3, 2), "f4"))
    with pytest.raises(ValueError, match="add was given a value from another tape"):
        x + bw.Tape().input("x")
    product, chain = x @ w, ops.exp(ops.relu(x) + w) * 2
    with pytest.raises(ValueError, match=r"matmul of float64 \(5, 4\) and float32 \(3, 2\)"):
        tape.compile(y=product).run({"x": np.ones((5, 4))})
    plan = tape.compile(y=chain)
    for feeds, params, message in [
        ({"x": A}, None, r"add of float32 \(5, 3, 4\) and float32 \(3, 2\)"),
        ({"x": np.ones(2, "c8")}, None, "relu of complex64"),
        ({"z": 1}, None, 'no input "z"; it has .*"x"'),
        ({}, None, '"x" has no value'),
        ({"x": ["a"]}, None, "takes numbers"),
        ({"x": 1}, {"w": A}, r"is float32 \(3, 2\), and cannot be float32 \(5, 3, 4\)"),
    ]:
        with pytest.raises(bw.Error, match=message):
            plan.run(feeds, params)
    with pytest.raises(ValueError, match="must be one number"):
        plan.gradients("y", {"x": 1})
    with pytest.raises(ValueError, match="sealed"):
        x + 1
    with pytest.raises(TypeError, match="not known yet"):
        bool(x)


def test_a_plan_drops_dead_nodes_and_fuses_chains():
    tape = bw.Tape()
    x, dead = tape.input("x"), tape.input("unfed") * 2
    y = ops.log1p(x * 2) + x
    square = y * y
    plan = tape.compile(y=square.sum())
    assert (plan.steps, plan.inputs) == (["multiply+log1p+add+multiply", "sum"], ["x"])
    assert tape.compile(y=y, z=square, dead=dead).steps == [
        "multiply",
        "multiply+log1p+add",
        "multiply",
    ]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_functions_agree_with_numpy_on_odd_values(dtype):
    a, b = ODD.astype(dtype)[:, None], ODD.astype(dtype)
    names = [
        "abs",
        "sign",
        "floor",
        "round",
        "exp",
        "log",
        "log1p",
        "sqrt",
        "sin",
        "cos",
        "tanh",
        "isnan",
        "nan_to_num",
    ]
    cases = [
        (lambda x, _, n=n: getattr(ops, n)(x), lambda x, _, n=n: getattr(np, n)(x)) for n in names
    ]
    cases += [(ops.minimum, np.minimum), (ops.maximum, np.maximum)]
    cases += [(lambda x, y: ops.clip(x, -1, y), lambda x, y: np.clip(x, -1, y))]
    cases += [(lambda x, _: ops.clip(x, max=2), lambda x, _: np.clip(x, None, 2))]
    cases += [
        (
            lambda x, y: ops.where((x > 0) | ~(y != 1), x, y),
            lambda x, y: np.where((x > 0) | (y == 1), x, y),
        )
    ]
    for sign in ["+", "-", "*", "/", "**", "%", "//", "<", "<=", ">", ">=", "==", "!="]:
        cases.append((eval(f"lambda x, y: x {sign} y"),) * 2)
    for nth, (ours, theirs) in enumerate(cases):
        with np.errstate(all="ignore"):
            found, expected = run(ours, a, b), theirs(a, b)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, 4 * np.finfo(dtype).eps, err_msg=str(nth))


def test_types_widen_and_never_wrap():
    pixels, big = np.array([0, 200, 255], "u1"), np.array([2**62 + 1, -7, 7])
    assert_same(run(lambda x: x / 255, pixels), pixels / np.float32(255))
    assert_same(run(lambda x: x + x - 1, pixels), pixels.astype("i8") * 2 - 1)
    assert_same(run(lambda x: ops.clip(x, 10, 210), pixels), pixels.clip(10, 210))
    assert_same(run(lambda x: x // -2 + x % 3, big), big // -2 + big % 3)
    assert_same(run(lambda x: np.float32(2) * x, pixels), pixels * np.float32(2))
    assert_same(run(lambda x: x.astype("float16"), A), A.astype("f2"))
    assert (
        run(lambda x: x.astype(torch.bfloat16), A).tobytes()
        == A.astype(ml_dtypes.bfloat16).tobytes()
    )
    for wrong in (lambda x: x.astype("i1"), lambda x: ops.where(x > 0, x, -1)):
        with pytest.raises(ValueError, match="does not fit"):
            run(wrong, pixels)


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min", "std", "argmax"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (1, 2)])
def test_reductions_agree_with_numpy(how, axis):
    if how == "argmax" and isinstance(axis, tuple):
        axis = axis[1]
    for values, keep in [(A, False), ((A * 9).astype("i4"), True)]:
        found, expected = (
            run(lambda x, k=keep: getattr(x, how)(axis, k), values),
            getattr(values, how)(axis, keepdims=keep),
        )
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, 1e-5, 1e-6)


@given(basic_indices(A.shape, allow_newaxis=True, allow_ellipsis=True))
def test_slices_agree_with_numpy(index):
    assert_same(run(lambda x: x[index], A), A[index])


def test_layouts_agree_with_numpy():
    assert_same(
        run(lambda x: x.transpose(2, 0, -2).reshape(-1, 6).T, A),
        A.transpose(2, 0, 1).reshape(-1, 6).T,
    )
    assert_same(run(ops.flatten, A[:0]), np.empty((0, 12), "f4"))
    for axis in (0, 1, -1):
        assert_same(run(lambda x, a=axis: ops.stack([x, -x, A], a), A), np.stack([A, -A, A], axis))
        assert_same(
            run(lambda x, a=axis: ops.concatenate([x, x > 0], a), A),
            np.concatenate([A, A > 0], axis),
        )
    assert_same(
        run(lambda x: ops.one_hot(x, 3), [2, -1, 0]),
        np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]], "f4"),
    )
    with pytest.raises(IndexError, match="id 3 is out of range"):
        run(lambda x: ops.one_hot(x, 3), [3])


def test_sparse_rows_stay_sparse_or_are_refused():
    dense, scale = COUNTS.toarray(), np.arange(9, dtype="f4")
    normal = np.log1p(dense / dense.sum(1, keepdims=True).clip(1) * 100)
    found = run(lambda x: ops.log1p(ops.normalize_rows(x, 100)), COUNTS)
    assert (type(found), len(found.data)) == (bw.Sparse, COUNTS.nnz)
    np.testing.assert_allclose(found.to_dense(), normal, 1e-6)
    np.testing.assert_allclose(
        run(lambda x: ops.log1p(ops.normalize_rows(x, 100)), dense), normal, 1e-6
    )
    found = run(lambda x: ops.to_dense(x * scale / x.sum(1, True)), COUNTS)
    np.testing.assert_allclose(found, dense * scale / dense.sum(1, keepdims=True).clip(1), 1e-6)
    twice = bw.Sparse(np.array([0, 3]), np.array([2, 0, 2]), np.ones(3, "f4"), (1, 3))
    np.testing.assert_allclose(run(ops.log1p, twice).to_dense(), np.log1p([[1, 0, 2]]), 1e-6)
    for wrong in (ops.exp, lambda x: x + 1, lambda x: x + scale, lambda x: x[0], ops.random_noise):
        with pytest.raises(bw.Error, match="use to_dense"):
            run(wrong, COUNTS)


@pytest.mark.parametrize("side", ["left", "right"])
def test_sequences_are_padded_and_reduced(side):
    for nth, expected in enumerate(TOKENS.padded(9, side)):
        assert_same(run(lambda x, n=nth: ops.padded(x, 9, side)[n], TOKENS), expected)
    assert run(lambda x: ops.padded(x * 2, length=3)[0], TOKENS).tolist() == [
        [6, 2, 0],
        [0, 0, 0],
        [8, 2, 10],
    ]
    assert run(ops.segment_max, TOKENS).tolist() == [3, 0, 5]
    assert run(ops.lengths, TOKENS).tolist() == [2, 0, 4]


STEPS = [
    *(lambda a, b, f=f: f(a) for f in (ops.relu, ops.tanh, ops.exp, ops.log1p, ops.gelu, abs)),
    *(eval(f"lambda a, b: a {sign} b") for sign in "+-*/<"),
    ops.maximum,
    lambda a, b: ops.where(a > b, a, 2),
    lambda a, b: a * 0.1 + 1,
    lambda a, b: a.mean(keepdims=True) - b,
    lambda a, b: a.astype("f8"),
]


@given(st.integers(0, 10**6))
def test_the_plan_equals_the_interpreter_on_random_tapes(seed):
    rng, tape = np.random.default_rng(seed), bw.Tape()
    rows, width = rng.choice([0, 1, 7, 130]), rng.choice([1, 3, 600])
    shapes = [(rows, 2, width), (width,), (rows, 1, 1), (2, 1), ()]
    dtypes = rng.choice(["f4", "f4", "f4", "f4", "f8", "u1", "i8"], 5)
    feeds = {f"in{n}": (rng.random(shape) * 4).astype(dtypes[n]) for n, shape in enumerate(shapes)}
    values = [
        *map(tape.input, feeds),
        tape.input("k", 0.3),
        tape.parameter("w", rng.random(width, "f4")),
    ]
    for _ in range(rng.integers(1, 30)):
        a, b = (values[-rng.integers(1, min(len(values), reach) + 1)] for reach in (3, 99))
        values.append(STEPS[rng.integers(len(STEPS))](a, b))
    plan = tape.compile(
        last=values[-1],
        other=values[rng.integers(len(values))],
        loss=(values[-1] * values[6]).sum(),
    )
    results = [own.run(feeds) | own.gradients("loss", feeds) for own in (plan, plan.interpreted())]
    for name, found in results[0].items():
        assert_same(found, results[1][name])
