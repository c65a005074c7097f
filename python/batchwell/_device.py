"""Copies batches to a GPU or another device, ahead of the step that needs them."""

import os
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from threading import Lock
from typing import Any, Protocol

import numpy as np

from . import _check, _frameworks, _native
from ._batch import Batch, convert, pin
from .errors import ArgumentError, ArgumentTypeError

#: The batches that are on the device before they are asked for.
LOOKAHEAD = 2

Transform = Callable[[Any], Any]


class Driver(Protocol):
    """Pins pages of host memory, so that a device can read them while the CPU works."""

    def pin(self, address: int, size: int) -> None: ...
    def unpin(self, address: int) -> None: ...


class _Cuda:
    def __init__(self, torch: Any, device: Any) -> None:
        self._cuda, self._device = torch.cuda, device

    def pin(self, address: int, size: int) -> None:
        with self._cuda.device(self._device):
            self._cuda.check_error(self._cuda.cudart().cudaHostRegister(address, size, 0))

    def unpin(self, address: int) -> None:
        with self._cuda.device(self._device):
            self._cuda.check_error(self._cuda.cudart().cudaHostUnregister(address))


def _unpin_all(driver: Driver, pinned: set[int], _keeper: _native.PageKeeper, process: int) -> None:
    """The keeper is an argument so that its pages stay mapped until they are unpinned."""
    while pinned and os.getpid() == process:
        driver.unpin(pinned.pop())


class PinnedPages:
    """Pins a loader's buffers where they lie. It reuses them, so later batches need no copy."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._keeper, self._lock = driver, _native.PageKeeper(), Lock()
        self._pinned: set[int] = set()
        self._has_failed = False
        arguments = driver, self._pinned, self._keeper, os.getpid()
        weakref.finalize(self, _unpin_all, *arguments).atexit = False

    def pin(self, array: Any) -> bool:
        """Says whether the array now lies in pinned pages."""
        base = array
        while isinstance(base, np.ndarray):
            base = base.base
        with self._lock:
            self._keeper.release(self._unpin)
            pages = None if self._has_failed else self._keeper.keep(base)
            if pages and pages[0] not in self._pinned:
                try:
                    self._driver.pin(*pages)
                except RuntimeError as error:
                    self._has_failed = True
                    _check.warn([f"a buffer could not be pinned ({error}), so batches are copied"])
                    return False
                self._pinned.add(pages[0])
        return pages is not None

    def _unpin(self, address: int) -> None:
        if address in self._pinned:
            self._pinned.remove(address)
            self._driver.unpin(address)


@dataclass
class _Shipment:
    """One batch on its way."""

    host: Any
    is_sent: bool = False
    batch: Any = None
    #: It is raised when the batch is asked for, and not before.
    error: Exception | None = None
    arrival: Any = None


class Device:
    """`prepare` runs on the loader's threads, and `hand_out` on that of the training loop."""

    def __init__(self, transform: Transform | None) -> None:
        self._function = transform

    def prepare(self, transform: Transform | None, batch: Any) -> _Shipment:
        return _Shipment(self._on_host(transform(batch) if transform else batch))

    def hand_out(self, wanted: Any, upcoming: list[Any]) -> Any:
        """Starts the copies of this batch and of those after it, and returns this one."""
        if not isinstance(wanted, _Shipment):
            return wanted
        for shipment in (wanted, *upcoming):
            if isinstance(shipment, _Shipment) and not shipment.is_sent:
                try:
                    self._send(shipment)
                except Exception as error:
                    shipment.error = error
                shipment.is_sent = True
        if isinstance(wanted.error, StopIteration):
            raise RuntimeError("device_transform raised StopIteration") from wanted.error
        if wanted.error:
            raise wanted.error
        self._receive(wanted)
        return wanted.batch

    def _transform(self, batch: Any) -> Any:
        if self._function is None:
            return batch
        if isinstance(batch, Batch) and batch._find_about():
            # The batch's own generator would repeat the draws of the transform on the host.
            batch._generator = batch.rng().spawn(1)[0]
        return self._function(batch)

    def _on_host(self, batch: Any) -> Any:
        return batch

    def _send(self, shipment: _Shipment) -> None:
        raise NotImplementedError

    def _receive(self, shipment: _Shipment) -> None:
        """Makes the loop's next work on the device wait for the batch."""


def _wait_for_copies(copying: deque[tuple[Any, Any]], process: int) -> None:
    while copying and os.getpid() == process:
        copying[0][0].synchronize()
        copying.popleft()


class TorchDevice(Device):
    def __init__(self, given: Any, transform: Transform | None) -> None:
        super().__init__(transform)
        torch = _check.package("torch", "device=")
        try:
            # This also turns "cuda" into the current device, which other threads do not know.
            self._device = torch.empty(0, device=given).device
        except (AssertionError, ImportError, RuntimeError, TypeError) as error:
            reason = str(error).partition("\n")[0]
            raise ArgumentError(
                f'torch cannot use device={given!r} ({reason:.200}); name one such as "cuda:0"'
            ) from None
        streams: Any = getattr(torch, self._device.type, None)
        has_streams = hasattr(streams, "Stream")
        # The CPU's streams and events do nothing, which suits a device that has none.
        self._streams: Any = streams if has_streams else torch.cpu
        self._stream = self._streams.Stream(self._device) if has_streams else None
        is_cuda = self._device.type == "cuda"
        self._pages = PinnedPages(_Cuda(torch, self._device)) if is_cuda else None
        #: The copies that are under way, each with the memory that it reads.
        self._copying: deque[tuple[Any, Any]] = deque()
        weakref.finalize(self, _wait_for_copies, self._copying, os.getpid()).atexit = False

    def _on_host(self, batch: Any) -> Any:
        def pinned(value: Any) -> Any:
            tensor = _frameworks.to_torch(value)
            if self._pages is None or getattr(tensor, "is_cuda", False):
                return tensor
            is_in_place = tensor is not value and tensor.data_ptr() == value.ctypes.data
            if is_in_place and self._pages.pin(value):
                return tensor
            with self._streams.device(self._device):
                return pin(tensor)

        return convert(batch, pinned, ("torch", None))

    def _on_stream(self) -> AbstractContextManager[Any]:
        if self._stream is None:
            return nullcontext()
        # The stream may be given memory that the loop has freed, and its last step still reads.
        self._stream.wait_stream(self._streams.current_stream(self._device))
        own: AbstractContextManager[Any] = self._streams.stream(self._stream)
        return own

    def _send(self, shipment: _Shipment) -> None:
        def move(value: Any) -> Any:
            can_move = callable(getattr(value, "to", None))
            non_blocking = self._stream is not None
            return value.to(self._device, non_blocking=non_blocking) if can_move else value

        # A loop that never waits for the device would otherwise pin more and more batches.
        if len(self._copying) > LOOKAHEAD:
            self._copying[0][0].synchronize()
            self._copying.popleft()
        while self._copying and self._copying[0][0].query():
            self._copying.popleft()
        with self._on_stream():
            shipment.arrival = self._streams.Event()
            try:
                moved = convert(shipment.host, move, ("torch", self._device))
                shipment.batch = self._transform(moved)
            finally:
                shipment.arrival.record(self._stream)
                self._copying.append((shipment.arrival, shipment.host))

    def _receive(self, shipment: _Shipment) -> None:
        shipment.arrival.wait(self._streams.current_stream(self._device if self._stream else None))


class JaxDevice(Device):
    """JAX copies and computes in the background by itself."""

    def __init__(self, given: Any, transform: Transform | None) -> None:
        super().__init__(transform)
        jax = _check.package("jax", "device=")
        if isinstance(given, str):
            try:
                given = jax.local_devices(backend=given)[0]
            except RuntimeError as error:
                raise ArgumentError(f"JAX cannot use device={given!r} ({error})") from None
        if not isinstance(given, jax.Device | jax.sharding.Sharding):
            raise ArgumentTypeError(
                f'with to="jax", device must be a device or a sharding of JAX, not {given!r:.60}'
            )
        self._jax, self._device = jax, given
        self._is_spread = isinstance(given, jax.sharding.Sharding) and given.num_devices > 1

    def _send(self, shipment: _Shipment) -> None:
        def refuse(_: Any) -> None:
            raise ArgumentError(
                "sparse and ragged rows cannot be divided among the devices of a sharding; make "
                "them dense in transform=, with to_dense or padded"
            )

        def move(value: Any) -> Any:
            if isinstance(value, self._jax.Array):
                return self._jax.device_put(value, self._device)
            return _frameworks.to_jax(value, self._device)

        moved = convert(
            shipment.host, move, ("jax", self._device), refuse if self._is_spread else None
        )
        shipment.batch = self._transform(moved)


def device_for(to: str, device: Any, transform: Any) -> Device | None:
    """Checks a loader's options."""
    if transform is not None and not callable(transform):
        raise ArgumentTypeError(f"device_transform must be callable, not {transform!r:.60}")
    if device is None:
        if transform is not None:
            raise ArgumentError('device_transform needs a device, as in device="cuda"')
        return None
    if to == "numpy":
        raise ArgumentError('device= needs to="torch" or to="jax"')
    return (TorchDevice if to == "torch" else JaxDevice)(device, transform)
