"""Epoch after epoch of batches."""

import atexit
import json
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.context import get_spawning_popen
from typing import Any, Literal, NoReturn, cast

from . import _accelerate, _check, _frameworks, _native
from ._batch import Batch, convert, pin, register_as_tree
from ._collate import Collating
from ._condition import Column
from ._dataset import Dataset
from ._device import LOOKAHEAD, device_for
from ._mixture import Mixture
from ._row import Row
from ._small_graphs import SmallGraphsBatch
from ._tape import Plan, columns_of, named
from .errors import ArgumentError, ArgumentTypeError

atexit.register(_native.stop_transforms)
os.register_at_fork(after_in_child=_native.count_fork)


@dataclass(frozen=True)
class Blocks:
    """A block shuffle: runs of `rows` consecutive rows, with `mix` rows shuffled together."""

    rows: int
    mix: int

    def __post_init__(self) -> None:
        for name in ("rows", "mix"):
            object.__setattr__(self, name, _check.count(name, getattr(self, name), least=1))


class _DefaultBudget(int):
    """Tells the default from a `memory_bytes` of the same size that the user set."""


_DEFAULT_BUDGET = _DefaultBudget(1 << 30)


def _budget(given: Any) -> int | None:
    if given is None or given is _DEFAULT_BUDGET:
        return None
    is_whole = isinstance(given, float) and given % 1 == 0
    return _check.count("memory_bytes", int(given) if is_whole else given)


Shuffle = bool | Literal["exact"] | Blocks


def _shuffle(given: Any) -> Any:
    if isinstance(given, Blocks):
        return given.rows, given.mix
    if getattr(given, "ndim", 0) == 0 and given in ("exact", True, False, None):
        return "exact" if given == "exact" else bool(given)
    raise ArgumentError(
        f'shuffle must be False, True, "exact" or bw.Blocks(rows, mix), not {given!r}'
    )


def _as_shuffle(order: Any) -> Shuffle:
    if isinstance(order, dict):
        return Blocks(**order["blocks"])
    return "exact" if order == "exact" else False


def _weights(given: Any, dataset: Any) -> Any:
    field = (
        dataset.schema.get(given)
        if isinstance(given, str) and isinstance(dataset, Dataset)
        else None
    )
    if field and getattr(field.dtype, "kind", None) == "f":
        _check.warn(
            [
                f"weights={given!r} draws each distinct value of that column equally often; "
                f"weights=bw.col({given!r}) takes its values as the weights, and giving it the "
                'type "category" silences this'
            ]
        )
    if given is None or isinstance(given, str | Column):
        return given
    if isinstance(given, list | tuple) and given and all(isinstance(name, str) for name in given):
        return list(given)
    weights = _check.host_array(given)
    if weights.ndim != 1 or weights.dtype.kind not in "biuf":
        raise ArgumentTypeError(
            f"weights must be a number for each row, a name or a bw.col, not {given!r:.60}"
        )
    return weights.astype("f8")


def _lengths(given: Any) -> Any:
    if given is None or isinstance(given, str):
        return given
    lengths = _check.host_array(given)
    if lengths.ndim != 1 or (len(lengths) and lengths.dtype.kind not in "iu"):
        raise ArgumentTypeError(
            f"length must be an integer for each row, or a column's name, not {given!r:.60}"
        )
    if lengths.min(initial=0) < 0:
        raise ArgumentError(f"the length of row {lengths.argmin()} is {lengths.min()}")
    return lengths.astype("u8").clip(max=2**32 - 1).astype("u4")


def _node_column(source: Any) -> str | None:
    """A column of nodes, if the rows are small graphs."""
    return source._native.node_column() if isinstance(source, Dataset | Mixture) else None


class _Sampler:
    """Where frameworks look for `set_epoch`."""

    def __init__(self, loader: _native.Loader) -> None:
        self._loader, self._is_set = loader, False
        #: The epoch of Lightning's trainer, within which it may go through a short loader again.
        self._trainer_epoch: int | None = None
        self._is_restored = False
        #: What `len` first gave, where epochs differ in their steps. Lightning keeps to that.
        self._told_steps: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self._is_set, epoch = True, _check.count("epoch", epoch)
        if not (self._is_restored and epoch == self._trainer_epoch):
            self._loader.set_epoch(epoch)
        self._is_restored, self._trainer_epoch = False, None


class _EpochNote:
    """Lightning alone calls `set_epoch` here too, right after it has called the sampler's."""

    def __init__(self, sampler: _Sampler) -> None:
        self._sampler = sampler

    def set_epoch(self, epoch: int) -> None:
        self._sampler._trainer_epoch, told = epoch, self._sampler._told_steps
        if told is not None and told < (steps := _in_group(self._sampler._loader).steps()):
            message = (
                f"epoch {epoch} has {steps} steps, but Lightning will stop after {told}, and lose "
                "the rest; pass reload_dataloaders_every_n_epochs=1 to the trainer, and call "
                "loader.set_epoch(self.current_epoch) in train_dataloader"
            )
            _check.warn([message])


class _NoBatchSampler:
    """Lightning looks at `batch_sampler`, and Accelerate would skip batches through it."""

    def __init__(self, sampler: _Sampler) -> None:
        self.sampler = _EpochNote(sampler)

    def __iter__(self) -> NoReturn:
        raise ArgumentTypeError(
            "a loader has no batch sampler, so skip_first_batches cannot resume it; save "
            "loader.state_dict() and call loader.load_state_dict(), as "
            "accelerator.register_for_checkpointing(loader) does"
        )


#: What to do in place of the options of torch's `DataLoader` that a loader lacks.
_IN_PLACE_OF = {
    "num_workers": "it has threads in place of workers, and threads= sets their number",
    "sampler": "use shuffle=, weights= or dataset.subset(); it shards over the ranks by itself",
    "batch_sampler": "use batch_size=, or max_tokens= for batches by length",
    "generator": "seed= decides the order",
    "prefetch_factor": "memory_bytes= decides how far it reads ahead",
    "persistent_workers": "it has no workers, so leave that out",
    "worker_init_fn": "it has no workers; batch.rng() gives a transform its random numbers",
}


def refuse_options(names: Iterable[str], kind: str) -> None:
    for name in names:
        advice = _IN_PLACE_OF.get(name, f"see help({kind})")
        raise ArgumentTypeError(f"a {kind} has no option {name}=; {advice}")


class Loader:
    """Serves a dataset in batches, from native threads. Each `for` is an epoch.

    Args:
        dataset: What `batchwell.open` gave, a view of it, or a mixture.
        batch_size: Rows in one rank's batch; 256 by default.
        shuffle: False, "exact", `Blocks(rows, mix)`, or True to pick one of the last two.
        seed: Decides every epoch's order. All ranks need the same.
        drop_last: Leaves out a last step in which some rank's batch would be short.
        rank: This process; else from `torch.distributed`, else from `RANK`.
        world_size: The number of ranks, found likewise. 1 turns sharding off.
        threads: Decoding threads; by default this rank's share of the CPUs.
        memory_bytes: The budget for buffers. By default it is 1 GiB, and each thread after the
            fourth may read ahead with 64 MiB more. A budget that you set is a bound.
        transform: A plan, whose outputs replace or add columns; or a function, which may return
            anything. Either runs ahead of time, on the loader's threads.
        to: "numpy", "torch" or "jax".
        max_tokens: In place of `batch_size`: batches of rows of similar lengths, with at most this
            many items once they are padded. For small graphs, it is a budget of nodes.
        length: For `max_tokens`: a ragged, text or integer column, or a length for each row.
        weights: A weight for each row, `bw.col(name)` for a column of weights, or the name of a
            column whose classes are to be balanced, or a list of names to balance their
            combinations. Each epoch then draws its rows by weight, with repeats.
        pin_memory: Puts tensors in page-locked memory, if there is an accelerator.
        collate_fn: Is given a list of rows, as in torch, and makes the batch. It runs ahead of
            time, after any transform, and one call at a time.
        pad_last: Fills each short batch up with filler rows, which `batch.valid` marks.
        virtual_ranks: Cuts the order for this many ranks. With the same total batch, each step
            then has the same rows on any number of ranks that divides it.
        device: Copies batches to this device ahead of time. With `to="jax"` it may be a sharding.
        device_transform: A function that changes each batch once it is on the device.
    """

    _batch_type = Batch
    # Accelerate reads this of any loader.
    prefetch_factor = None

    def __init__(
        self,
        dataset: Dataset | Mixture,
        batch_size: int | None = None,
        shuffle: Shuffle = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        memory_bytes: int | None = _DEFAULT_BUDGET,
        transform: Plan | Callable[[Batch], Any] | None = None,
        to: Literal["numpy", "torch", "jax"] = "numpy",
        *,
        max_tokens: int | None = None,
        length: Any = None,
        weights: Any = None,
        pin_memory: bool = False,
        collate_fn: Callable[[list[Row]], Any] | None = None,
        pad_last: bool = False,
        virtual_ranks: int | None = None,
        device: Any = None,
        device_transform: Callable[[Any], Any] | None = None,
        **others: NoReturn,
    ) -> None:
        refuse_options(others, type(self).__name__)
        if not (isinstance(transform, Plan | None) or callable(transform)):
            raise ArgumentTypeError(f"transform must be a plan or callable, not {transform!r:.60}")
        if to not in ("numpy", "torch", "jax"):
            raise ArgumentError(f'to must be "numpy", "torch" or "jax", not {to!r}')
        if _check.flag("pin_memory", pin_memory) and to != "torch":
            raise ArgumentError('pin_memory=True needs to="torch"')
        if nodes := _node_column(dataset):
            self._batch_type = SmallGraphsBatch
            length = nodes if length is None and max_tokens is not None else length
            if collate_fn is not None:
                raise ArgumentError("a batch of graphs is collated already; use transform=")
        if to != "numpy":
            register_as_tree(to, self._batch_type)
        if (max_tokens is None) != (length is None):
            raise ArgumentError('max_tokens and length go together, as in length="tokens"')
        if max_tokens is None:
            batch_size = _check.count("batch_size", 256 if batch_size is None else batch_size, 1)
        elif batch_size is not None:
            raise ArgumentError("max_tokens takes the place of batch_size; give only one")
        self._options: dict[str, Any] = {
            "batch_size": batch_size,
            "max_tokens": None if length is None else _check.count("max_tokens", max_tokens, 1),
            "length": _lengths(length),
            "shuffle": shuffle,
            "seed": _check.count("seed", seed),
            "drop_last": _check.flag("drop_last", drop_last),
            "rank": None if rank is None else _check.count("rank", rank),
            "world_size": None if world_size is None else _check.count("world_size", world_size, 1),
            "threads": None if threads is None else _check.count("threads", threads, least=1),
            "memory_bytes": _budget(memory_bytes),
            "transform": transform,
            "to": to,
            "weights": _weights(weights, dataset),
            "pin_memory": pin_memory,
            "collate_fn": collate_fn,
            "pad_last": _check.flag("pad_last", pad_last),
            "virtual_ranks": (
                None if virtual_ranks is None else _check.count("virtual_ranks", virtual_ranks, 1)
            ),
        }
        if (on_device := device_for(to, device, device_transform)) is not None:
            self._options |= {"device": device, "device_transform": device_transform}
        self._dataset, self._device = dataset, on_device
        own: dict[str, Any] = {
            "shuffle": _shuffle(shuffle),
            "batch_size": batch_size or self.max_tokens,
        }
        if isinstance(weights, Column):
            own["weights"] = (weights.name,)
        own["plan"] = transform._native if isinstance(transform, Plan) else None
        self._function = None if isinstance(transform, Plan) else transform
        if collate_fn is not None:
            self._function = Collating(collate_fn, self._function)
        self._native = self._start(self._options | own)
        self.sampler = _Sampler(self._native)
        self.batch_sampler = _NoBatchSampler(self.sampler)
        self._preparation = _accelerate.Preparation()
        _accelerate.adapt()
        if data := sys.modules.get("torch.utils.data"):
            data.IterableDataset.register(Loader)

    def _start(self, options: dict[str, Any]) -> _native.Loader:
        if isinstance(dataset := self._dataset, Mixture):
            return _native.Loader.mixing(dataset._native, options)
        if not isinstance(dataset, Dataset):
            raise ArgumentTypeError(f"a Loader takes a dataset from bw.open(), not {dataset!r:.60}")
        return _native.Loader(dataset._native, options)

    @property
    def dataset(self) -> Any:
        """The `Dataset` or the `Mixture`."""
        return self._dataset

    @property
    def batch_size(self) -> int | None:
        """None, where batches go by `max_tokens`."""
        return cast(int | None, self._options["batch_size"])

    @property
    def max_tokens(self) -> int | None:
        return cast(int | None, self._options["max_tokens"])

    @property
    def seed(self) -> int:
        return int(self._options["seed"])

    @property
    def drop_last(self) -> bool:
        return bool(self._options["drop_last"])

    @property
    def rank(self) -> int:
        """This process's rank, as it is now."""
        return _in_group(self._native).ranks()[0]

    @property
    def world_size(self) -> int:
        """The number of ranks, as it is now."""
        return _in_group(self._native).ranks()[1]

    @property
    def shuffle(self) -> Any:
        """The order in use, by source for a mixture. For `shuffle=True`, the one picked."""
        native = _in_group(self._native)
        by_source = {name: _as_shuffle(own) for name, own in json.loads(native.source_orders())}
        order = _as_shuffle(json.loads(native.order()))
        _check.warn(native.take_warnings())
        return by_source or order

    @property
    def epoch(self) -> int:
        """The epoch in progress, else the next."""
        return self._native.epoch()

    @property
    def threads(self) -> int:
        """The most decoding threads that a pass starts."""
        return self._native.threads()

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch. Naming the current one keeps a restored position."""
        self.sampler.set_epoch(epoch)
        self.sampler._told_steps = None

    def __len__(self) -> int:
        """The steps that each rank takes in a whole epoch. Under `max_tokens`, epochs differ."""
        self._preparation.was_measured |= self._preparation.accelerator is None
        steps = _in_group(self._native).steps()
        if self.max_tokens and self.sampler._told_steps is None:
            self.sampler._told_steps = steps
        return steps

    def __iter__(self) -> Iterator[Any]:
        _accelerate.warn_if_sharded_again(self)
        ahead, last = self._conversions()
        iterate = partial(self._native.iterate, lookahead=LOOKAHEAD if self._device else 0)
        begin, data = partial(_begin, self._native), sys.modules.get("torch.utils.data")
        if worker := data and data.get_worker_info():
            self._become(worker)
            if self.world_size == worker.num_workers:
                # With one rank, no one needs to keep step, so there is no use for filler rows.
                batches = iterate(begin, partial(_unless_filler, ahead), last)
                return (made for made in batches if made is not _FILLER)
        elif self._preparation.accelerator is not None:
            return _accelerate.follow(iterate(begin, ahead, last), self._preparation)
        return iterate(begin, ahead, last)

    def _conversions(self) -> tuple[Callable[[Batch], Any] | None, Callable[..., Any] | None]:
        """What changes a batch on the loader's threads, and what then does on the loop's."""
        if self._device:
            return partial(self._device.prepare, self._function), self._device.hand_out
        if self._options["pin_memory"] and (pinning := _pinning(self._function)):
            return pinning, None
        if (to := self._options["to"]) == "numpy":
            return self._function, None
        change = _frameworks.to_torch if to == "torch" else _frameworks.to_jax
        return self._function, partial(convert, change=change, place=(to, None))

    def _become(self, worker: Any) -> None:
        """A `DataLoader` gives each of its workers a copy, and each must serve only its share."""
        if worker.id == 0 and self._options["shuffle"] and not self.sampler._is_set:
            message = (
                "a DataLoader's workers each get a copy of the loader, whose epoch moves on only "
                "if you call set_epoch before each; the loader is faster with no DataLoader"
            )
            _check.warn([message])
        self._native.set_worker(worker.id, worker.num_workers)

    def __getitem__(self, index: Any) -> NoReturn:
        raise ArgumentTypeError(
            "a loader has no rows by number: iterate over it, or index its dataset. "
            "To wrap it in a DataLoader, import torch before making it"
        )

    def feed(self, **values: Any) -> None:
        """Gives inputs of the plan other values, from the next epoch on. The state holds them."""
        self._native.feed(named(values))

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches handed out so far, as plain JSON values."""
        state: dict[str, Any] = json.loads(_in_group(self._native).state())
        if (named := self.sampler._trainer_epoch) is not None and named < state["epoch"]:
            state["trainer_epoch"] = named
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, which any rank may have saved."""
        try:
            named = (own := {**state}).pop("trainer_epoch", None)
            text = json.dumps(own, default=operator.index)
        except TypeError:
            raise ArgumentTypeError(f"this is not what state_dict() gives: {state!r:.80}") from None
        self._native.restore(text)
        self.sampler._is_restored, self.sampler._trainer_epoch = True, named

    def stats(self) -> dict[str, Any]:
        """Where time and bytes went, over all passes. Times are in seconds."""
        stats: dict[str, Any] = json.loads(self._native.stats())
        if sources := json.loads(_in_group(self._native).source_stats()):
            stats["sources"] = {source.pop("name"): source for source in sources}
        return stats

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._options | self._ranks_for_a_child()
        return partial(Loader, **options), (self._dataset,), self.__getstate__()

    def _ranks_for_a_child(self) -> dict[str, Any]:
        """A spawned worker has no process group to ask."""
        if get_spawning_popen() is None or _group() is None:
            return {}
        return {"rank": self.rank, "world_size": self.world_size}

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        return self.state_dict(), self.sampler._is_set

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        self.load_state_dict(state[0])
        self.sampler._is_set = state[1]

    def __repr__(self) -> str:
        shuffle = self._options["shuffle"]
        size = "batch_size" if self.batch_size else "max_tokens"
        return f"Loader({self._dataset}, {size}={self._options[size]}, shuffle={shuffle!r})"


_FILLER = object()


def _unless_filler(transform: Callable[[Batch], Any] | None, batch: Batch) -> Any:
    if not batch.valid.any():
        return _FILLER
    return transform(batch) if transform else batch


def _group() -> tuple[int, int] | None:
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return None


def _in_group(loader: _native.Loader) -> _native.Loader:
    """Tells the loader of torch's process group, which may have been made after it."""
    loader.set_group(_group())
    return loader


@contextmanager
def prepared(loader: Loader) -> Iterator[tuple[_native.Loader, Any]]:
    """For a native loop: the loader, and any Python that makes a plan's inputs of a batch."""
    if not isinstance(loader, Loader):
        raise ArgumentTypeError(f"this must be a bw.Loader, not {loader!r:.60}")
    function: Any = loader._function

    def prepare(batch: Batch, names: list[str]) -> Any:
        return columns_of(function(batch), names)

    yield _in_group(loader._native), None if function is None else prepare
    _check.warn(loader._native.take_warnings())


def _begin(loader: _native.Loader, unbegun: _native.Pass) -> None:
    _in_group(loader)
    unbegun.begin()
    _check.warn(loader.take_warnings())


def _pinning(transform: Callable[[Batch], Any] | None) -> Callable[[Batch], Any] | None:
    """The transform followed by pinning, or None where there is nothing to pin for."""
    torch = _check.package("torch", "pin_memory=True")
    if not torch.cuda.is_available():
        _check.warn(["pin_memory=True, but there is no CUDA device, so nothing is pinned"])
        return None
    # A loader's thread would otherwise make a context on device 0.
    device = torch.cuda.current_device()

    def pinned(batch: Batch) -> Any:
        torch.cuda.set_device(device)
        return convert(transform(batch) if transform else batch, pin, ("torch", None))

    return pinned
