"""Makes Accelerate treat a loader as it does a prepared `DataLoader`.

Accelerate has no hook for other loaders, so `Accelerator.prepare` and `gather_for_metrics` are
wrapped. The wrappers change nothing for a call that involves no loader.
"""

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from . import _check, _native


@dataclass
class Preparation:
    """What a loader knows of Accelerate."""

    accelerator: Any = None
    is_placed: bool = False
    #: Whether `len(loader)` was asked for before `prepare`.
    was_measured: bool = False


class _Active:
    """Stands for a pass in Accelerate's list of the loaders that are running."""

    remainder = 0

    def __init__(self, batches: _native.Pass) -> None:
        self.batches = batches

    @property
    def end_of_dataloader(self) -> bool:
        return self.batches.latest()[2]


def adapt() -> None:
    """Wraps the methods of `Accelerator`, if it has been imported."""
    if accelerator := getattr(sys.modules.get("accelerate.accelerator"), "Accelerator", None):
        _wrap(accelerator)


@functools.cache
def _wrap(accelerator: Any) -> None:
    # In `accelerator.prepare(bw.Loader(...))`, `prepare` is looked up before it is wrapped, and
    # `_prepare_one` after. DeepSpeed, in turn, does not pass a loader to `_prepare_one`.
    wrappers: dict[str, Any] = {
        "prepare": _prepare,
        "_prepare_one": _prepare_one,
        "prepare_data_loader": _prepare_data_loader,
        "gather_for_metrics": _gather_for_metrics,
    }
    for name, wrapper in wrappers.items():
        setattr(accelerator, name, _around(getattr(accelerator, name), wrapper))


def _around(original: Any, wrapper: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    return method


def _preparation_of(thing: Any) -> Preparation | None:
    found = getattr(thing, "_preparation", None)
    return found if isinstance(found, Preparation) else None


def _adopt(accelerator: Any, thing: Any, is_placed: bool | None) -> bool:
    """Takes over a loader, or a `DataLoader` around one. Accelerate must then leave it as it is."""
    is_data_loader = isinstance(thing, sys.modules["torch.utils.data"].DataLoader)
    is_wrapped = is_data_loader and thing.batch_size is None
    loader = thing.dataset if is_wrapped else thing
    if (preparation := _preparation_of(loader)) is None:
        return False
    if is_wrapped:
        if loader.world_size == 1 and (accelerator.num_processes > 1 or thing.num_workers):
            return False
        # The loader shards by itself, and this keeps Accelerate from doing so again.
        thing._is_accelerate_prepared = True
    if preparation.accelerator is not accelerator and preparation.was_measured:
        accelerator._has_sharded_length = loader.world_size > 1
    preparation.accelerator = accelerator
    preparation.is_placed = accelerator.device_placement if is_placed is None else is_placed
    return True


def _prepare_data_loader(
    original: Any,
    accelerator: Any,
    data_loader: Any,
    device_placement: bool | None = None,
    *more: Any,
    **options: Any,
) -> Any:
    if _adopt(accelerator, data_loader, device_placement):
        return data_loader
    return original(accelerator, data_loader, device_placement, *more, **options)


def _prepare(original: Any, accelerator: Any, *things: Any, device_placement: Any = None) -> Any:
    for thing, is_placed in zip(things, device_placement or [None] * len(things), strict=False):
        _adopt(accelerator, thing, is_placed)
    prepared = original(accelerator, *things, device_placement=device_placement)
    _check_schedulers(accelerator)
    return prepared


def _prepare_one(
    original: Any,
    accelerator: Any,
    thing: Any,
    first_pass: bool = False,
    device_placement: bool | None = None,
) -> Any:
    if first_pass:
        _adopt(accelerator, thing, device_placement)
    prepared = original(accelerator, thing, first_pass, device_placement)
    _check_schedulers(accelerator)
    return prepared


def _check_schedulers(accelerator: Any) -> None:
    if (
        getattr(accelerator, "_has_sharded_length", False)
        and accelerator._schedulers
        and accelerator.step_scheduler_with_optimizer
        and not accelerator.split_batches
    ):
        accelerator._has_sharded_length = False
        message = (
            f"a prepared scheduler takes {accelerator.num_processes} steps at each call, since "
            "Accelerate expects a length from before sharding, but len(loader) is already that of "
            "one process; make the schedule for len(loader) * accelerator.num_processes steps, or "
            "leave the scheduler out of prepare()"
        )
        _check.warn([message])


def follow(batches: _native.Pass, preparation: Preparation) -> Iterator[Any]:
    """The batches on the accelerator's device, while Accelerate knows where the pass stands."""
    accelerator, active = preparation.accelerator, _Active(batches)
    send = sys.modules["accelerate.utils"].send_to_device
    is_moved = preparation.is_placed and accelerator.device.type != "cpu"
    accelerator.gradient_state._add_dataloader(active)
    try:
        for batch in batches:
            yield send(batch, accelerator.device, accelerator.non_blocking) if is_moved else batch
    finally:
        accelerator.gradient_state._remove_dataloader(active)


def _gather_for_metrics(
    original: Any, accelerator: Any, input_data: Any, use_gather_object: bool = False
) -> Any:
    """Gathers what has a value for each row without the filler rows, from batches of any sizes."""
    active = accelerator.gradient_state.active_dataloader
    if not isinstance(active, _Active):
        return original(accelerator, input_data, use_gather_object)
    torch, tools = sys.modules["torch"], sys.modules["accelerate.utils"]
    rows, valid, _, skipped = active.batches.latest()
    valid, real_first = valid - len(skipped), sorted(range(rows), key=lambda row: row in skipped)

    def by_rank(*numbers: int) -> list[list[int]]:
        gathered = accelerator.gather(torch.tensor([numbers], device=accelerator.device))
        return list(gathered.tolist())

    def real_rows(count: int) -> list[tuple[int, int]]:
        """For each rank, how many of its values are real, and how many it has."""
        ranks = by_rank(count, rows, valid)
        is_by_row = all(own == batch for own, batch, _ in ranks)
        return [(real if is_by_row else own, own) for own, _, real in ranks]

    def of_tensor(tensor: Any) -> Any:
        if tensor.ndim == 0:
            return accelerator.gather(tensor)
        tensor = tensor[real_first] if skipped and len(tensor) == rows else tensor
        counts = real_rows(len(tensor))
        longest = max(count for _, count in counts)
        padding = tensor.new_zeros((longest - len(tensor), *tensor.shape[1:]))
        parts = accelerator.gather(torch.cat([tensor, padding]))
        return torch.cat([parts[n * longest :][:real] for n, (real, _) in enumerate(counts)])

    if not use_gather_object and _has_only_tensors(tools, input_data):
        return tools.recursively_apply(of_tensor, input_data)
    items = list(input_data)
    items = [items[row] for row in real_first] if len(items) == rows else items
    return tools.gather_object(items[: real_rows(len(items))[accelerator.process_index][0]])


def _has_only_tensors(tools: Any, data: Any) -> bool:
    try:
        tools.recursively_apply(lambda tensor: tensor, data, error_on_other_type=True)
    except TypeError:
        return False
    return True


def warn_if_sharded_again(loader: Any) -> None:
    """For a `DataLoader` that `prepare` could not tell to have a loader inside."""
    if "accelerate" not in sys.modules:
        return
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    if "accelerate.data_loader" in callers and loader.world_size > 1:
        message = (
            "the loader serves only this rank's rows, and Accelerate shards the DataLoader "
            "around it again, so rows are lost; use the loader with no DataLoader, or give it "
            "world_size=1"
        )
        _check.warn([message])
