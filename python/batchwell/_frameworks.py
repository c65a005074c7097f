"""Arrays as torch and JAX have them. Neither is imported until it is asked for."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _check
from .errors import ArgumentError

#: Where a batch's arrays are: None for NumPy, else the framework and its device.
Place = tuple[str, Any] | None


@cache
def bfloat16() -> Any:
    """That of ml_dtypes. Without it, a record of the bits, which refuses arithmetic."""
    try:
        return np.dtype(_check.package("ml_dtypes", "bfloat16").bfloat16)
    except ImportError:
        return np.dtype([("bfloat16", "<u2")])


def is_bfloat16(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "V" and value.dtype == bfloat16()


def nanoseconds(times: NDArray[Any]) -> NDArray[np.int64]:
    exact = times.astype(f"{times.dtype.kind}8[ns]", copy=False)
    if exact is not times and not np.array_equal(exact.astype(times.dtype), times, equal_nan=True):
        raise ArgumentError(
            f"some {times.dtype} values do not fit int64 nanoseconds; "
            'take them in their own unit with types={name: "int64"}'
        )
    return exact.view(np.int64)


def to_torch(value: Any) -> Any:
    """A tensor over the same memory. What is not an array of numbers stays as it is."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufcmM":
        if is_bfloat16(value):
            return to_torch(value.view(np.int16)).view(_check.package("torch", "it").bfloat16)
        return value
    if value.dtype.kind in "mM":
        value = nanoseconds(value)
    torch = _check.package("torch", 'to="torch"')
    if not (value.flags.carray and value.dtype.isnative):
        value = np.array(value, value.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(value)


def to_jax(value: Any, device: Any = None) -> Any:
    """A JAX array. Times stay in NumPy, since JAX would cut them to 32 bits."""
    if not isinstance(value, np.ndarray) or not (value.dtype.kind in "biufc" or is_bfloat16(value)):
        return value
    jax = _check.package("jax", 'to="jax"')
    narrow = jax.dtypes.canonicalize_dtype(value.dtype)
    if value.dtype.kind in "iu" and narrow != value.dtype and (value.astype(narrow) != value).any():
        raise ArgumentError(
            f"some {value.dtype} values do not fit JAX's {narrow}; "
            'call jax.config.update("jax_enable_x64", True) first'
        )
    if device is None:
        return jax.numpy.asarray(value)
    if isinstance(device, jax.Device):
        return jax.device_put(value, device)
    if value.ndim == 0 and isinstance(device, jax.NamedSharding):
        device = jax.NamedSharding(device.mesh, jax.sharding.PartitionSpec())
    try:
        return jax.make_array_from_process_local_data(device, value)
    except ValueError as error:
        raise ArgumentError(
            f"an array of shape {value.shape} does not fit the sharding ({error}); the devices "
            "must divide batch_size, and pad_last=True or drop_last=True mends a short last batch"
        ) from None


def put(array: NDArray[Any], place: Place) -> Any:
    if place is None:
        return array
    framework, device = place
    if framework == "jax":
        return to_jax(array, device)
    if device is None:
        return to_torch(array)
    # CUDA has read memory that is not pinned by the time that the call returns.
    return to_torch(array).to(device, non_blocking=getattr(device, "type", None) == "cuda")
