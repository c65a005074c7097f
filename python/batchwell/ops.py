"""Operations for a tape, beside the operators and methods of its values.

An operand may be an array or a number, as long as one is a value of the tape.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from . import _check, _options
from ._media_ops import center_crop as center_crop
from ._media_ops import channels_first as channels_first
from ._media_ops import color_jitter as color_jitter
from ._media_ops import cutmix as cutmix
from ._media_ops import gaussian_blur as gaussian_blur
from ._media_ops import grayscale as grayscale
from ._media_ops import log_mel as log_mel
from ._media_ops import mixup as mixup
from ._media_ops import normalize as normalize
from ._media_ops import random_erase as random_erase
from ._media_ops import random_horizontal_flip as random_horizontal_flip
from ._media_ops import random_resized_crop as random_resized_crop
from ._media_ops import random_vertical_flip as random_vertical_flip
from ._media_ops import resize as resize
from ._var import Axes, Var, function, integers, record, record_alike, small, tape_of
from .errors import ArgumentError

sum, mean, max, min, argmax = Var.sum, Var.mean, Var.max, Var.min, Var.argmax
var, std, reshape, transpose, astype = Var.var, Var.std, Var.reshape, Var.transpose, Var.astype


def abs(x: Var) -> Var:
    return function("abs", x)


def sign(x: Var) -> Var:
    return function("sign", x)


def floor(x: Var) -> Var:
    return function("floor", x)


def round(x: Var) -> Var:
    """To the nearest whole number, and to the even one of two."""
    return function("round", x)


def exp(x: Var) -> Var:
    return function("exp", x)


def log(x: Var) -> Var:
    return function("log", x)


def log1p(x: Var) -> Var:
    """A sparse value stays sparse."""
    return function("log1p", x)


def sqrt(x: Var) -> Var:
    return function("sqrt", x)


def sin(x: Var) -> Var:
    return function("sin", x)


def cos(x: Var) -> Var:
    return function("cos", x)


def tanh(x: Var) -> Var:
    return function("tanh", x)


def sigmoid(x: Var) -> Var:
    return function("sigmoid", x)


def relu(x: Var) -> Var:
    return function("relu", x)


def gelu(x: Var) -> Var:
    """The exact form, with the error function."""
    return function("gelu", x)


def isnan(x: Var) -> Var:
    return function("is_nan", x)


def minimum(a: Any, b: Any) -> Var:
    return function("minimum", a, b)


def maximum(a: Any, b: Any) -> Var:
    return function("maximum", a, b)


def where(condition: Any, a: Any, b: Any) -> Var:
    return function("where", condition, a, b)


def clip(x: Var, min: Any = None, max: Any = None) -> Var:
    if min is None and max is None:
        raise ArgumentError("clip needs min or max")
    if min is None or max is None:
        return where(x > max, max, x) if min is None else where(x < min, min, x)
    return function("clip", x, min, max)


def nan_to_num(x: Var, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Var:
    """By default an infinity becomes the nearest finite number."""
    for infinity, number in (np.inf, posinf), (-np.inf, neginf):
        x = x if number is None else where(x == infinity, number, x)
    return function("nan_to_num", x, nan)


def stop_gradient(x: Var) -> Var:
    return record("stop_gradient", {"structure": "stop_gradient"}, x)


def flatten(x: Var, start_axis: int = 1) -> Var:
    """Joins the axes from `start_axis` on; by default, all those of a row."""
    return record("flatten", {"layout": {"flatten": _check.count("start_axis", start_axis)}}, x)


def head(x: Var, rows: Any) -> Var:
    """The first `rows` rows, where that number may be a value of the tape."""
    return record("head", {"layout": "head"}, x, rows)


def concatenate(values: Iterable[Any], axis: int = 0) -> Var:
    return record("concatenate", {"concatenate": small("axis", axis)}, *values)


def stack(values: Iterable[Any], axis: int = 0) -> Var:
    tape, op = (
        tape_of("stack", values := list(values)),
        {"layout": {"expand_dims": small("axis", axis)}},
    )
    own = (value if isinstance(value, Var) else tape.constant(value) for value in values)
    return concatenate([record("stack", op, value) for value in own], axis)


def one_hot(ids: Var, num_classes: int) -> Var:
    """float32, with a new last axis. The missing category, -1, gives zeros."""
    return record("one_hot", {"lookup": {"one_hot": _check.count("num_classes", num_classes)}}, ids)


def normalize_rows(x: Var, total: Any = 1.0) -> Var:
    """Scales each row to sum to `total`. One that sums to zero stays. Sparse rows stay sparse."""
    return record("normalize_rows", {"structure": "normalize_rows"}, x, total)


def to_dense(x: Var) -> Var:
    return record("to_dense", {"structure": "to_dense"}, x)


def padded(
    x: Var, value: Any = 0, side: Literal["left", "right"] = "right", length: int | None = None
) -> tuple[Var, Var]:
    """Sequences as one array, and a mask that is True where real. `length` cuts longer ones."""
    settings = {
        "length": None if length is None else _check.count("length", length),
        "is_left": _options.choice("side", side, "left", "right") == "left",
    }
    op = {"structure": {"padded": settings}}
    return record("padded", op, x, value), record("padded", op, x)


def lengths(x: Var) -> Var:
    """The number of items in each sequence."""
    return record("lengths", {"structure": "lengths"}, x)


def _random(draw: Any, values: Any, *settings: Any) -> Any:
    return record_alike("a random operation", "random", {"draw": draw}, values, *settings)


def random_crop(x: Var | Sequence[Var], size: Any, axes: Axes = None, padding: int = 0) -> Any:
    """A box of each row. By default it is along the last axes, or a picture's height and width.

    A list of values is cropped alike. With `padding`, the box may reach so far past each edge, and
    has zeros there.
    """
    lengths = [_check.count("size", length, least=1) for length in integers("size", size)]
    settings = {"size": lengths, "padding": _check.count("padding", padding)}
    if axes is None:
        return _random({"crop_last": settings}, x)
    return _random({"crop": settings | {"axes": integers("axes", axes)}}, x)


def random_flip(x: Var | Sequence[Var], axis: int = -1, p: Any = 0.5) -> Any:
    """Reverses an axis of each row with the chance `p`. A list of values is flipped alike.

    For a picture, -1 stands for its width, wherever its channels are.
    """
    axis = small("axis", axis)
    return _random("flip_last" if axis == -1 else {"flip": axis}, x, p)


def random_uniform(like: Var) -> Var:
    """A float32 above 0 and up to 1 for each value of `like`."""
    drawn: Var = _random("uniform", like)
    return drawn


def random_noise(x: Var, std: Any = 1.0) -> Var:
    """Adds normal noise to each value."""
    noisy: Var = x + _random("normal", x) * std
    return noisy


def random_mask(x: Var, p: Any = 0.15, value: Any = 0) -> Var:
    """Replaces each value by `value`, with the chance `p`."""
    if isinstance(p, int | float) and not 0 <= p <= 1:
        raise ArgumentError(f"p is {p}; it must be from 0 to 1")
    return where(random_uniform(x) > p, x, value)


def dropout(x: Var, p: Any = 0.5) -> Var:
    """In training, zeroes each value with the chance `p`, and scales the others up."""
    dropped: Var = _random("dropout", x, p)
    return dropped


def matmul(a: Any, b: Any) -> Var:
    """`a @ b`. `a` may be sparse or ragged."""
    return record("matmul", {"mat_mul": {"is_transposed": False}}, a, b)


def linear(x: Any, weight: Any, bias: Any = None) -> Var:
    """`x @ weight.T + bias`, as in torch."""
    product = record("linear", {"mat_mul": {"is_transposed": True}}, x, weight)
    return product if bias is None else function("add", product, bias)


def embedding(ids: Any, table: Any) -> Var:
    """The row of `table` for each id, in an array or in sequences. One-hot rows will do too."""
    return record("embedding", {"lookup": "embedding"}, ids, table)


def _segment(how: str, x: Any, ids: Any, count: Any) -> Var:
    if (ids is None) != (count is None):
        raise ArgumentError("segment_ids and num_segments go together")
    by, more = ("sequences", ()) if ids is None else ("ids", (ids, count))
    return record(f"segment_{how}", {"segment": {"how": how, "by": by}}, x, *more)


def segment_sum(x: Any, segment_ids: Any = None, num_segments: Any = None) -> Var:
    """The sum of each sequence, or of the rows with each id. That of no rows is zero."""
    return _segment("sum", x, segment_ids, num_segments)


def segment_mean(x: Any, segment_ids: Any = None, num_segments: Any = None) -> Var:
    """Like `segment_sum`."""
    return _segment("mean", x, segment_ids, num_segments)


def segment_max(x: Any, segment_ids: Any = None, num_segments: Any = None) -> Var:
    """Like `segment_sum`."""
    return _segment("max", x, segment_ids, num_segments)


def aggregate(
    x: Any, edge_index: Any, num_targets: Any, how: Literal["sum", "mean", "max"] = "mean"
) -> Var:
    """For each of the first `num_targets` nodes, the rows of the sources of its edges, reduced."""
    op = {"segment": {"how": _options.choice("how", how, "sum", "mean", "max"), "by": "edges"}}
    return record("aggregate", op, x, edge_index, num_targets)


def layer_norm(x: Var, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Var:
    """Along the last axis."""
    centred = x - x.mean(-1, True)
    normal = centred / sqrt((centred**2).mean(-1, True) + eps)
    scaled: Var = normal if weight is None else normal * weight
    return scaled if bias is None else function("add", scaled, bias)


def softmax(x: Var, axis: int = -1) -> Var:
    powers = exp(x - stop_gradient(x.max(axis, True)))
    return function("divide", powers, powers.sum(axis, True))


def cross_entropy(scores: Var, targets: Any) -> Var:
    """The mean, through a softmax along the last axis, against classes or their probabilities.

    Rows whose class is -1 or -100 are left out.
    """
    return record("cross_entropy", {"loss": "cross_entropy"}, scores, targets)


def binary_cross_entropy(scores: Var, targets: Any) -> Var:
    """The mean, through a sigmoid, as torch's `binary_cross_entropy_with_logits`."""
    return record("binary_cross_entropy", {"loss": "binary_cross_entropy"}, scores, targets)


def squared_error(guesses: Var, targets: Any) -> Var:
    """The mean. The shapes may differ only by axes of length 1, and never broadcast."""
    return record("squared_error", {"loss": "squared_error"}, guesses, targets)
