"""The operations of `bw.ops` on pictures and sound. They have torchvision's meaning and defaults.

A row is height x width x channels, or several such pictures, which then share their draws. Given a
list of values, an operation makes the same draws for each, and returns a list.
"""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, Literal

from . import _check, _options
from ._var import Var, integers, new_stream, record, record_alike, tape_of
from .errors import ArgumentError, ArgumentTypeError

Pictures = Var | Sequence[Var]
Size = int | Sequence[int]
Bounds = Sequence[float]
Interpolation = Literal["bilinear", "bicubic", "nearest"]


def _step(name: str, settings: Any, x: Pictures, *more: Any) -> Any:
    return record_alike(
        name, "picture", {"step": name if settings is None else {name: settings}}, x, *more
    )


def _number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ArgumentTypeError(f"{name} must be a number, not {value!r:.60}")
    if not (math.isfinite(value) and least <= float(value) <= most):
        raise ArgumentError(f"{name} is {value}; it must be a finite number from {least} to {most}")
    return float(value)


def _numbers(
    name: str, given: Any, least: float = -math.inf, most: float = math.inf
) -> list[float]:
    given = given.tolist() if hasattr(given, "tolist") else given
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return [_number(name, one, least, most) for one in (given if is_many else [given])]


def _bounds(name: str, given: Any, least: float = 0, most: float = math.inf) -> list[float]:
    bounds = _numbers(name, given, least, most)
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise ArgumentError(f"{name} must be (least, greatest), not {given!r:.60}")
    return bounds


def _positive(name: str, numbers: list[float]) -> list[float]:
    if 0 in numbers:
        raise ArgumentError(f"{name} cannot be 0")
    return numbers


def _size(name: str, size: Size) -> dict[str, int]:
    lengths = [_check.count(name, length, least=1) for length in integers(name, size)]
    if len(lengths) not in (1, 2):
        raise ArgumentError(f"{name} must be one length or two, not {size!r:.60}")
    return {"height": lengths[0], "width": lengths[-1]}


def _filter(interpolation: Any) -> Any:
    return _options.choice("interpolation", interpolation, "bilinear", "bicubic", "nearest")


def resize(
    x: Pictures, size: Size, interpolation: Interpolation = "bilinear", max_size: int | None = None
) -> Any:
    """Resizes to (height, width), with antialiasing.

    One number is the length of the shorter side, and `max_size` then bounds the longer one.
    """
    lengths, filter = _size("size", size), _filter(interpolation)
    if len(integers("size", size)) == 1:
        longest = (
            None if max_size is None else _check.count("max_size", max_size, lengths["width"] + 1)
        )
        return _step(
            "resize_shorter", {"len": lengths["width"], "max_len": longest, "filter": filter}, x
        )
    if max_size is not None:
        raise ArgumentError("max_size goes with a size that is one number")
    return _step("resize", {"size": lengths, "filter": filter}, x)


def center_crop(x: Pictures, size: Size) -> Any:
    """The middle of each picture. One that is too small gets zeros around it."""
    return _step("center_crop", _size("size", size), x)


def random_resized_crop(
    x: Pictures,
    size: Size,
    scale: Bounds = (0.08, 1.0),
    ratio: Bounds = (3 / 4, 4 / 3),
    interpolation: Interpolation = "bilinear",
) -> Any:
    """A part with `scale` of the area and a `ratio` of width to height, resized to `size`."""
    settings = {
        "size": _size("size", size),
        "scale": _bounds("scale", scale),
        "ratio": _positive("ratio", _bounds("ratio", ratio)),
        "filter": _filter(interpolation),
    }
    return _step("random_resized_crop", settings, x)


def _flip(name: str, x: Pictures, p: Any) -> Any:
    return _step(name, 0.5, x, p) if isinstance(p, Var) else _step(name, _number("p", p, 0, 1), x)


def random_horizontal_flip(x: Pictures, p: Any = 0.5) -> Any:
    """Mirrors the width of each picture with the chance `p`."""
    return _flip("random_horizontal_flip", x, p)


def random_vertical_flip(x: Pictures, p: Any = 0.5) -> Any:
    """Mirrors the height of each picture with the chance `p`."""
    return _flip("random_vertical_flip", x, p)


def _jitter(name: str, given: Any, middle: float, least: float, most: float) -> list[float] | None:
    if given is not None and not isinstance(given, Iterable):
        reach = _number(name, given, 0, most)
        given = max(middle - reach, least), middle + reach
    bounds = None if given is None else _bounds(name, given, least, most)
    return None if bounds == [middle, middle] else bounds


def color_jitter(
    x: Pictures,
    brightness: float | Bounds | None = None,
    contrast: float | Bounds | None = None,
    saturation: float | Bounds | None = None,
    hue: float | Bounds | None = None,
) -> Any:
    """Changes the colours by drawn amounts, in a random order.

    A number `b` draws a factor from `1 - b` to `1 + b`, or for the hue a turn from `-b` to `b`.
    """
    factors = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    bounds = [_jitter(name, given, 1, 0, math.inf) for name, given in factors.items()]
    return _step("color_jitter", [*bounds, _jitter("hue", hue, 0, -0.5, 0.5)], x)


def grayscale(x: Pictures, num_output_channels: int | None = None, p: float = 1.0) -> Any:
    """Makes each picture grey with the chance `p`.

    The result has one channel by default. Where `p` is below 1, it keeps the channels that it has.
    """
    chance, channels = _number("p", p, 0, 1), num_output_channels
    if channels is not None and _check.count("num_output_channels", channels) not in (1, 3):
        raise ArgumentError(f"num_output_channels must be 1 or 3, not {channels}")
    return _step(
        "grayscale", {"channels": channels or (1 if chance == 1 else None), "p": chance}, x
    )


def gaussian_blur(
    x: Pictures, kernel_size: Size, sigma: float | Bounds = (0.1, 2.0), p: float = 1.0
) -> Any:
    """Blurs with the chance `p`. `kernel_size` is odd: one number, or (width, height)."""
    width, height = _size("kernel_size", kernel_size).values()
    if width * height % 2 == 0:
        raise ArgumentError(f"kernel_size must be odd, not {kernel_size}")
    settings = {
        "kernel": {"height": height, "width": width},
        "sigma": _positive(
            "sigma", _bounds("sigma", sigma if isinstance(sigma, Iterable) else [sigma] * 2)
        ),
        "p": _number("p", p, 0, 1),
    }
    return _step("gaussian_blur", settings, x)


def random_erase(
    x: Pictures,
    p: float = 0.5,
    scale: Bounds = (0.02, 0.33),
    ratio: Bounds = (0.3, 3.3),
    value: float | Sequence[float] | Literal["random"] = 0,
) -> Any:
    """Paints a part with `scale` of the area, with the chance `p`. "random" paints normal noise."""
    is_noise = isinstance(value, str) and value == "random"
    settings = {
        "p": _number("p", p, 0, 1),
        "scale": _bounds("scale", scale, 0, 1),
        "ratio": _positive("ratio", _bounds("ratio", ratio)),
        "value": "noise" if is_noise else {"values": _numbers("value", value)},
    }
    return _step("random_erase", settings, x)


def normalize(x: Pictures, mean: float | Sequence[float], std: float | Sequence[float]) -> Any:
    """Gives float32 `(x - mean) / std` for each channel. uint8 is first divided by 255."""
    return _step(
        "normalize",
        {"mean": _numbers("mean", mean), "std": _positive("std", _numbers("std", std))},
        x,
    )


def channels_first(x: Pictures) -> Any:
    """Makes each picture channels x height x width, as torch's layers take it."""
    return _step("channels_first", None, x)


def _mix(name: str, x: Var, labels: Var, num_classes: int | None, alpha: float) -> tuple[Var, Var]:
    settings = {
        "cuts": name == "cutmix",
        "alpha": _positive("alpha", [_number("alpha", alpha, 0)])[0],
        "classes": None if num_classes is None else _check.count("num_classes", num_classes, 1),
        "stream": new_stream(tape_of(name, [x, labels])),
    }
    return record(name, {"mix": settings}, x), record(name, {"mix": settings}, x, labels)


def mixup(
    x: Var, labels: Var, num_classes: int | None = None, alpha: float = 1.0
) -> tuple[Var, Var]:
    """Blends each picture with the one before it, and gives the pictures and float32 labels.

    The pictures are floats. The labels are integers below `num_classes`, or rows of probabilities.
    The draws repeat only with the same ranks and batch size.
    """
    return _mix("mixup", x, labels, num_classes, alpha)


def cutmix(
    x: Var, labels: Var, num_classes: int | None = None, alpha: float = 1.0
) -> tuple[Var, Var]:
    """Like `mixup`, but pastes a rectangle of the picture before, which may be of any type."""
    return _mix("cutmix", x, labels, num_classes, alpha)


def log_mel(
    x: Var,
    rate: int = 16000,
    n_mels: int = 80,
    n_fft: int = 400,
    hop_length: int = 160,
    seconds: float | None = 30.0,
) -> Var:
    """Whisper's log-mel spectrogram of each row, as float32 bands x frames.

    Each row is cut or padded with silence to `seconds`, or with None to the batch's longest row.
    """
    given = {"rate": rate, "mels": n_mels, "fft_len": n_fft, "hop": hop_length}
    names = ("rate", "n_mels", "n_fft", "hop_length")
    settings = {
        key: min(_check.count(name, given[key], 1), 1 << 30)
        for key, name in zip(given, names, strict=True)
    }
    length = None if seconds is None else round(_number("seconds", seconds, 0, 1e6) * rate)
    return record("log_mel", {"sound": {"log_mel": settings, "len": length}}, x)
