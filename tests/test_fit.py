"""Training, checkpoints, the ready models and their commands."""

import csv
import json
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import batchwell as bw
import numpy as np
import pytest
import torch
from batchwell import ops
from graph_helpers import random_edges
from helpers import command, write_h5
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch_geometric.nn import GraphSAGE

RNG = np.random.default_rng(0)
X = (RNG.standard_normal((400, 6)) * [1, 100, 0.01, 1, 1, 1] + 5).astype("f4")
Y = (X[:, 1] - 5 > 1e4 * (X[:, 2] - 5)).astype("i8")


def result(*arguments):
    done = command("fit", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


TRAIN = """
import os, signal, sys
import batchwell as bw
data, folder, killed_at = sys.argv[1:]
ds, tape = bw.open(data), bw.Tape()
noisy = tape.compile(x=bw.ops.random_noise(tape.input("x"), 0.001))
def on_step(steps, loss):
    if steps == int(killed_at):
        os.kill(os.getpid(), signal.SIGKILL)
options = {"checkpoint": f"{folder}/state", "checkpoint_steps": 5, "on_step": on_step}
loader = bw.Loader(ds, 32, True, transform=noisy)
model = bw.models.mlp(ds, dropout=0.2)
model = bw.fit(model, loader, 3, threads=1 + int(killed_at) % 3, **options)
model.save(f"{folder}/weights")
print(model.losses)
"""


def test_killed_training_ends_with_the_same_weights_bit_for_bit(tmp_path):
    data, ends = write_h5(tmp_path / "a.h5", x=X, y=Y), []
    # An epoch has 13 steps.
    for kills in ([], [3, 7, 13, 14, 31]):
        (folder := tmp_path / str(len(kills))).mkdir()
        for step in [*kills, 0]:
            done = subprocess.run(
                [sys.executable, "-c", TRAIN, data, folder, str(step)], capture_output=True
            )
            assert done.returncode == (-signal.SIGKILL if step else 0), done.stderr
        ends.append((done.stdout, *((folder / name).read_bytes() for name in ("weights", "state"))))
        assert len(list(folder.iterdir())) == 2
    assert ends[0] == ends[1]


def line():
    tape = bw.Tape()
    guess = tape.input("x") * tape.parameter("w", np.zeros((), "f4"))
    return tape.compile(loss=ops.squared_error(guess, tape.input("y")))


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(tmp_path):
    x, path = np.ones(10, "f4"), tmp_path / "state"
    x[7] = np.nan
    loader, options = (
        bw.Loader(bw.from_arrays({"x": x, "y": 2 * x}), 1),
        {"checkpoint": path, "checkpoint_steps": 3},
    )
    with pytest.raises(bw.DivergedError, match=r"loss is NaN at step 7.*state is the last good"):
        bw.fit(line(), loader, 1, bw.SGD(0.25), **options)
    assert bw.load_weights(path)["w"] == 2 - 2 / 2**6
    with pytest.raises(ValueError, match=r"cannot be resumed.*optimizer"):
        bw.fit(line(), loader, 1, bw.SGD(0.1), **options)
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    with pytest.raises(bw.FormatError, match="checksum"):
        bw.fit(line(), loader, 1, bw.SGD(0.25), **options)


def test_a_stored_checkpoint_and_stored_weights_still_open(tmp_path):
    here, ds = (
        Path(__file__).parent,
        bw.from_arrays({"x": np.arange(8, dtype="f4"), "y": np.arange(8) * 3.0}),
    )
    (tmp_path / "state").write_bytes((here / "stored_checkpoint.safetensors").read_bytes())
    steps, options = [], {"epochs": 2, "optimizer": bw.Adam(0.1)}
    resumed = bw.fit(
        line(),
        bw.Loader(ds, 2, "exact"),
        checkpoint=tmp_path / "state",
        on_step=lambda n, _: steps.append(n),
        **options,
    )
    unbroken = bw.fit(line(), bw.Loader(ds, 2, "exact"), **options)
    assert steps == [7, 8]
    assert resumed.parameters()["w"] == pytest.approx(unbroken.parameters()["w"])
    model = bw.models.load(here / "stored_model.safetensors")
    assert (model.classes, model.predict(ds).tolist()) == (["high", "low"], [1] * 4 + [0] * 4)


def test_fit_takes_any_transform_and_leaves_its_plan_alone():
    plan, ds = line(), bw.from_arrays({"a": X[:, 0]})
    loader = bw.Loader(
        ds, 50, True, transform=lambda b: {"x": b["a"], "y": torch.tensor(3 * b["a"])}
    )
    trained = pickle.loads(pickle.dumps(bw.fit(plan, loader, 4, bw.SGD(0.01))))
    assert (plan.parameters()["w"], len(trained.losses)) == (0, 4)
    assert trained.parameters()["w"] == pytest.approx(3)
    with pytest.raises(ValueError, match="one process"):
        bw.fit(plan, bw.Loader(ds, rank=0, world_size=2))


def loaded(module, model, path):
    model.save(path / "w.safetensors")
    module.load_state_dict(load_file(path / "w.safetensors"))
    return module.eval().requires_grad_(False)


@pytest.mark.parametrize("y", [Y, 1000 + 3.0 * X[:, 1]], ids=["classify", "regress"])
def test_weights_load_into_the_matching_torch_modules(tmp_path, y):
    tokens = [RNG.integers(0, 9, n % 5) for n in range(400)]
    ds, edges, outputs = (
        bw.from_arrays({"x": X, "y": y, "t": tokens}),
        random_edges(400, 900),
        2 if y is Y else 1,
    )
    flat, starts = (
        torch.tensor(np.concatenate(tokens)),
        torch.tensor(np.cumsum([0, *map(len, tokens[:-1])])),
    )
    x, plain, graph = torch.tensor(X), bw.Loader(ds, 64, True), bw.Graph(edges, nodes=ds)
    mlp = nn.Sequential(
        nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 7), nn.ReLU(), nn.Linear(7, outputs)
    )
    bag = nn.ModuleDict({"embedding": nn.EmbeddingBag(9, 64), "linear": nn.Linear(64, outputs)})
    for model, loader, module, apply in [
        (bw.models.linear(ds), plain, nn.Linear(6, outputs), lambda m: m(x)),
        (bw.models.mlp(ds, hidden=[9, 7], dropout=0.1), plain, mlp, lambda m: m(x)),
        (bw.models.bag(ds, "t"), plain, bag, lambda m: m["linear"](m["embedding"](flat, starts))),
        (
            bw.models.sage(graph, hidden=[8, 8]),
            bw.NeighborLoader(graph, [-1] * 3, shuffle=True),
            GraphSAGE(6, 8, 3, outputs),
            lambda m: m(x, torch.tensor(edges)),
        ),
    ]:
        trained = bw.fit(model, loader, 5)
        expected = apply(loaded(module, trained, tmp_path)).squeeze(1).numpy()
        for own in (
            trained,
            bw.models.load(tmp_path / "w.safetensors"),
            pickle.loads(pickle.dumps(trained)),
        ):
            np.testing.assert_allclose(own.predict(loader, scores=True), expected, 1e-3, 1e-3)
        (metric,) = trained.evaluate(loader).values()
        assert metric == pytest.approx(
            (expected.argmax(1) == y).mean() if y is Y else np.sqrt(((expected - y) ** 2).mean()),
            0.01,
        )


def test_a_table_with_gaps_and_text_labels_is_fitted_and_predicted(tmp_path):
    names = np.array(["=1+1", 'b,"c"'])[Y]
    with open(table := tmp_path / "t.csv", "w") as file:
        rows = [
            (a, "" if n % 50 == 0 else b, name, 2 * a + 9)
            for n, (a, b, name) in enumerate(zip(X[:, 1], X[:, 2], names, strict=True))
        ]
        csv.writer(file).writerows([("a", "b", "label", "amount"), *rows])
    model = tmp_path / "m.safetensors"
    found = result(
        table, "--x", "a,b", "--y", "label", "--model", "mlp", "--epochs", 20, "--out", model
    )
    assert (found["test_accuracy"] > 0.9, found["test_rows"]) == (True, 80)
    for name, more in [("p.csv", []), ("p.npy", []), ("chances.npy", ["--probabilities"])]:
        assert (
            command("predict", table, "--model", model, "--out", tmp_path / name, *more).returncode
            == 0
        )
    codes, chances = np.load(tmp_path / "p.npy"), np.load(tmp_path / "chances.npy")
    assert (codes == Y).mean() > 0.9
    assert np.array_equal(chances.argmax(1), codes) and np.allclose(chances.sum(1), 1)
    with open(tmp_path / "p.csv") as file:
        assert [row["prediction"] for row in csv.DictReader(file)] == [
            ["'=1+1", 'b,"c"'][code] for code in codes
        ]
    assert result(table, "--x", "a", "--y", "amount", "--out", model)["test_rmse"] < 2
    printed = command("predict", table, "--model", model).stdout.split()
    np.testing.assert_allclose(np.array(printed[1:], float), 2 * X[:, 1] + 9, atol=4)
    done = command("fit", table, "--x", "a", "--y", "label", "--train", "amount")
    assert (done.returncode, "no mask" in done.stderr) == (2, True)


def test_sage_learns_cora(corpus):
    masks = ["--train", "train_mask", "--test", "test_mask", "--edges", "edge_index"]
    found = result(
        corpus / "graphs/planetoid/cora.h5", "--x", "x", "--y", "y", "--model", "sage", *masks
    )
    assert (found["test_accuracy"] >= 0.78, found["test_rows"]) == (True, 1000)


def test_bag_learns_atis_intents(corpus):
    assert (
        result(corpus / "ctf/atis/atis.train.ctf", "--x", "S0", "--y", "S1", "--model", "bag")[
            "test_accuracy"
        ]
        >= 0.9
    )


def test_linear_is_within_two_points_of_scikit_learn(corpus):
    path, y = corpus / "h5ad/scanpy/10x_pbmc68k_reduced.h5ad", "obs/bulk_labels"
    train, test = (part[:] for part in bw.open(path, ["X", y]).split([0.8, 0.2]))
    theirs = LogisticRegression(max_iter=1000).fit(train["X"], train[y]).score(test["X"], test[y])
    assert result(path, "--x", "X", "--y", y, "--model", "linear")[
        "test_accuracy"
    ] == pytest.approx(theirs, abs=0.02)


def test_missing_integers_are_no_zeros_and_a_huge_mean_survives_saving():
    gaps, times = np.arange(400) % 3 == 0, 1.7e9 + X[:, 1].astype("f8")
    y = (X[:, 1] > 5).astype("i8")
    ds = bw.from_arrays({"t": times, "y": np.ma.array(y, mask=gaps), "signs": 2 * y - 1})
    for transform in (None, lambda batch: batch):
        model = bw.fit(bw.models.linear(ds, "t"), bw.Loader(ds, 64, True, transform=transform), 20)
        assert pickle.loads(pickle.dumps(model)).evaluate(ds)["accuracy"] > 0.95
    assert model.offsets["t"] == pytest.approx(times.mean())
    with pytest.raises(ValueError, match="numbered from 0"):
        bw.models.linear(ds, "t", "signs")


def test_a_model_refuses_what_it_was_not_made_for(tmp_path):
    ds, path = bw.from_arrays({"x": X, "y": Y}), tmp_path / "state"
    graph, model = bw.Graph(random_edges(400, 900), nodes=ds), bw.models.mlp(ds, hidden=4)
    bw.fit(model, bw.Loader(ds), 2, checkpoint=path)
    for attempt, message in [
        (lambda: model.evaluate(bw.NeighborLoader(graph, [2])), "only sage"),
        (lambda: bw.fit(bw.models.sage(graph), bw.NeighborLoader(graph, [2])), "2 hops"),
        (lambda: model.predict(bw.from_arrays({"x": X[:, :1]})), "takes 6"),
        (lambda: bw.fit(model, bw.Loader(ds), 3, checkpoint=path), "falls over 2 epochs"),
        (
            lambda: bw.fit(bw.models.mlp(ds, hidden=4, seed=1), bw.Loader(ds), 2, checkpoint=path),
            "seed 0",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()
    data = write_h5(tmp_path / "a.h5", x=X, y=Y)
    assert "replace the data" in command("fit", data, "--x", "x", "--y", "y", "--out", data).stderr
