"""Rules that turn gradients into steps. They and their defaults are PyTorch's."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

from .errors import ArgumentTypeError


@dataclass(frozen=True)
class SGD:
    """Gradient descent, with momentum."""

    lr: float = 1e-3
    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    def _method(self) -> dict[str, Any]:
        return {"sgd": {"momentum": float(self.momentum), "nesterov": bool(self.nesterov)}}


@dataclass(frozen=True)
class Adam:
    """Adam. Its weight decay is added to the gradient."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    _is_decoupled: ClassVar[bool] = False

    def _method(self) -> dict[str, Any]:
        own = {"betas": [float(beta) for beta in self.betas], "eps": float(self.eps)}
        return {"adam": own | {"is_decoupled": self._is_decoupled}}


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly."""

    weight_decay: float = 0.01
    _is_decoupled: ClassVar[bool] = True


Optimizer = SGD | Adam


def as_json(optimizer: Any) -> str:
    if not isinstance(optimizer, Optimizer):
        raise ArgumentTypeError(
            f"optimizer must be bw.SGD, bw.Adam or bw.AdamW, not {optimizer!r:.60}"
        )
    rates = {"lr": float(optimizer.lr), "weight_decay": float(optimizer.weight_decay)}
    return json.dumps({"method": optimizer._method(), **rates})
