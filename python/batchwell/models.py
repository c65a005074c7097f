"""Ready models for a first baseline. Each takes its sizes from a dataset; `bw.fit` trains it."""

import json
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _check, _native, _options
from ._check import StrPath
from ._dataset import Dataset
from ._graph import Graph
from ._loader import Loader, prepared
from ._tape import named
from .errors import ArgumentError, ArgumentTypeError

Task = Literal["classify", "regress"] | None


class Model:
    """A ready model with its weights. It is immutable and picklable."""

    #: The mean loss of each epoch, if `fit` gave this model.
    losses: tuple[float, ...] = ()

    def __init__(self, native: _native.Model) -> None:
        self._native, self._spec = native, json.loads(native.weights()[1])

    @property
    def task(self) -> str:
        """Either "classify" or "regress"."""
        return str(self._spec["task"])

    @property
    def widths(self) -> list[int]:
        """Of the input, of each hidden layer, and of the output."""
        return list(self._spec["widths"])

    @property
    def classes(self) -> list[str] | None:
        """What each class is called, if the model was made for a category."""
        return None if self._spec["classes"] is None else list(self._spec["classes"])

    @property
    def offsets(self) -> dict[str, NDArray[np.float64]]:
        """What a torch module needs taken off a column first, where its mean is huge."""
        return {own["name"]: np.array(own["offset"]) for own in self._spec["x"] if own["offset"]}

    @property
    def vocabularies(self) -> dict[str, list[str]]:
        """The categories that the model knows, for each column of `x` that has any."""
        encodings = {own["name"]: own.get("encoding", {}) for own in self._spec["x"]}
        return {
            name: list(own["categories"]["names"])
            for name, own in encodings.items()
            if "categories" in own
        }

    def parameters(self) -> dict[str, NDArray[np.float32]]:
        """The weights, named and shaped as in the matching torch module."""
        return self._native.weights()[0]

    def save(self, path: StrPath) -> None:
        """Writes those as safetensors. `load` reads them back."""
        self._native.save(_check.path("path", path))

    def _over(self, method: Callable[..., Any], data: Loader | Dataset) -> Any:
        if isinstance(data, Dataset):
            wanted = [column["name"] for column in self._spec["x"]]
            wanted += [self._spec["y"]] * (method == self._native.evaluate)
            data = Loader(data.select(wanted), world_size=1)
        with prepared(data) as arguments:
            return method(*arguments)

    def evaluate(self, data: Loader | Dataset) -> dict[str, float]:
        """The `accuracy` or the `rmse` over the rows that have a label."""
        return dict([self._over(self._native.evaluate, data)])

    def predict(self, data: Loader | Dataset, scores: bool = False) -> NDArray[Any]:
        """For each row in turn: its class, or else its `scores` for each class, or its numbers."""
        rows, parts = self._over(self._native.predict, data)
        found = np.concatenate([np.empty((0, self.widths[-1]), np.float32), *parts])
        if len(found) != len(rows) or len(set(rows)) < len(rows):
            raise ArgumentError("predict needs each row once; use a loader with no weights")
        found = found[np.argsort(rows, kind="stable")]
        if self.task == "regress":
            return found[:, 0] if self.widths[-1] == 1 else found
        if not scores and np.isnan(found).any():
            raise ArgumentError("a score is NaN; look for NaN or infinities in the data")
        return found if scores else found.argmax(1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_weights, self._native.weights(), {"losses": self.losses}

    def __repr__(self) -> str:
        return f"Model({self._spec['architecture']}, {self.task}, widths={self.widths})"


def _from_weights(weights: dict[str, Any], about: str) -> Model:
    return Model(_native.Model.from_weights(named(weights), about))


def _made(
    name: str, data: Any, x: Any, y: str, hidden: Any, dropout: Any, task: Task, seed: int
) -> Model:
    if not isinstance(data, Dataset):
        raise ArgumentTypeError(f"{name} takes its sizes from a dataset, not {data!r:.60}")
    widths = hidden if isinstance(hidden, Iterable) else [hidden]
    options = {
        "architecture": name,
        "x": _options.texts("x", x),
        "y": _check.text("y", y),
        "hidden": [_check.count("hidden", width, least=1) for width in widths],
        "dropout": dropout,
        "task": _options.choice("task", task, "classify", "regress", None),
        "seed": _check.count("seed", seed),
    }
    return Model(_native.Model(data._native, json.dumps(options, default=float)))


def linear(
    dataset: Dataset,
    x: str | Iterable[str] = "x",
    y: str = "y",
    *,
    task: Task = None,
    seed: int = 0,
) -> Model:
    """Logistic or linear regression on numbers, dense or sparse, categories and times."""
    return _made("linear", dataset, x, y, [], 0, task, seed)


def mlp(
    dataset: Dataset,
    x: str | Iterable[str] = "x",
    y: str = "y",
    *,
    hidden: int | Iterable[int] = (256, 256),
    dropout: float = 0.0,
    task: Task = None,
    seed: int = 0,
) -> Model:
    """Linear layers with ReLU between them."""
    return _made("mlp", dataset, x, y, hidden, dropout, task, seed)


def bag(
    dataset: Dataset,
    x: str = "x",
    y: str = "y",
    *,
    hidden: int = 64,
    dropout: float = 0.0,
    task: Task = None,
    seed: int = 0,
) -> Model:
    """The mean of the embeddings of each row's tokens, and a linear layer."""
    return _made("bag", dataset, x, y, hidden, dropout, task, seed)


def sage(
    graph: Graph | Dataset,
    x: str | Iterable[str] = "x",
    y: str = "y",
    *,
    hidden: int | Iterable[int] = 128,
    dropout: float = 0.5,
    task: Task = None,
    seed: int = 0,
) -> Model:
    """GraphSAGE, for a `NeighborLoader` with a hop more than there are hidden layers."""
    return _made(
        "sage",
        graph.nodes if isinstance(graph, Graph) else graph,
        x,
        y,
        hidden,
        dropout,
        task,
        seed,
    )


def load(path: StrPath) -> Model:
    """The model that `Model.save` or `batchwell fit --out` wrote."""
    return Model(_native.Model.load(_check.path("path", path)))
