"""Training a plan or a ready model."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from numpy.typing import NDArray

from . import _check, _native
from ._check import StrPath
from ._loader import Loader, prepared
from ._optimizers import Adam, Optimizer, as_json
from ._tape import Feeds, Plan, feeds_and_draws, media_columns, named
from .errors import ArgumentTypeError
from .models import Model

Trained = TypeVar("Trained", Plan, Model)


def _trainer(plan: _native.Plan, loss: str, optimizer: str, threads: int | None) -> _native.Trainer:
    threads = None if threads is None else min(_check.count("threads", threads, least=1), 1024)
    return _native.Trainer(plan, _check.text("loss", loss), optimizer, threads)


class Trainer:
    """Steps the parameters of a plan, for a loop of your own. Threads never change a result."""

    def __init__(
        self,
        plan: Plan,
        optimizer: Optimizer | None = None,
        *,
        loss: str = "loss",
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        if not isinstance(plan, Plan):
            raise ArgumentTypeError(f"a Trainer takes what tape.compile() gives, not {plan!r:.60}")
        self._first, self._seed = plan, _check.count("seed", seed)
        self._native = _trainer(plan._native, loss, as_json(optimizer or Adam()), threads)

    def step(self, feeds: Feeds | None = None, lr_scale: float = 1.0) -> float:
        """Makes one step, at `lr_scale` times the optimizer's rate. Gives the loss before it."""
        self._first._native.check_columns(media_columns(feeds))
        seed = (self._seed * 0x9E37_79B9_7F4A_7C15 + self.steps) % (1 << 64)
        return self._native.step(*feeds_and_draws(self._first._native, feeds, seed, True), lr_scale)

    @property
    def steps(self) -> int:
        return self._native.steps()

    @property
    def plan(self) -> Plan:
        """The plan with the parameters as they are now."""
        return Plan(self._native.plan(), self._first._recipe)

    def parameters(self) -> dict[str, NDArray[Any]]:
        return self.plan.parameters()

    def state_dict(self) -> dict[str, Any]:
        """The parameters, the optimizer's moments and the number of steps."""
        return {"steps": self.steps, "tensors": self._native.tensors()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._native.restore(named(state["tensors"]), _check.count("steps", state["steps"]))


def fit(
    model: Trained,
    loader: Loader,
    epochs: int | None = None,
    optimizer: Optimizer | None = None,
    *,
    loss: str = "loss",
    decay: bool | None = None,
    checkpoint: StrPath | None = None,
    checkpoint_steps: int = 1000,
    on_step: Callable[[int, float], object] | None = None,
    threads: int | None = None,
) -> Trained:
    """Trains a plan or a ready model, and gives a trained one with the `losses` of its epochs.

    Args:
        model: A plan with the output `loss`, or one of `bw.models`. It is left as it is.
        loader: Any loader, with any transform that gives a batch or a dict.
        epochs: All of them, those before a resume included. For a plan, 1 by default.
        optimizer: For a plan, `Adam()` by default. A ready model has its own defaults for both.
        decay: Whether the rate falls in a straight line to zero; by default, for a ready model.
        checkpoint: A file that is written after each epoch, and every `checkpoint_steps` steps. If
            it is there at the start, training goes on from it.
        on_step: Is given the number of steps so far, and the latest loss.
        threads: By default this rank's share of the CPUs. They never change the result.
    """
    if not isinstance(model, Plan | Model):
        raise ArgumentTypeError(f"fit takes a compiled tape or one of bw.models, not {model!r:.60}")
    with prepared(loader) as (native, prepare):
        if isinstance(model, Model):
            plan, usual = model._native.plan(), model._native.defaults(native)
        else:
            plan, usual = model._native, (as_json(Adam()), 1, "")
        trainer = _trainer(
            plan, loss, usual[0] if optimizer is None else as_json(optimizer), threads
        )
        schedule = {
            "epochs": usual[1] if epochs is None else _check.count("epochs", epochs),
            "decay": isinstance(model, Model) if decay is None else _check.flag("decay", decay),
            "checkpoint": None if checkpoint is None else _check.path("checkpoint", checkpoint),
            "checkpoint_steps": _check.count("checkpoint_steps", checkpoint_steps, least=1),
            "on_step": on_step,
            "label": usual[2],
            "model": model._native if isinstance(model, Model) else None,
        }
        losses = trainer.fit(native, prepare, schedule)
    if isinstance(model, Model):
        trained = Model(model._native.trained(trainer.plan()))
    else:
        trained = Plan(trainer.plan(), model._recipe)
    trained.losses = tuple(losses)
    return trained
