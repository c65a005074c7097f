"""Packed batches and loaders for Hugging Face's `transformers`."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

from . import _accelerate, _check, _frameworks
from ._loader import Loader
from ._ragged import Ragged
from .errors import ArgumentError, ArgumentTypeError

_transformers = _check.package("transformers", "batchwell.transformers")
_torch = _check.package("torch", "batchwell.transformers")
_check.package("accelerate", "batchwell.transformers")
_accelerate.adapt()

#: Where `trainer_state.json` has the loader's state, among those of the callbacks.
_STATE_KEY = "batchwell.Loader"
_PACKED_INPUTS = ("input_ids", "position_ids", "labels")


def model_inputs(batch: Mapping[str, Any], flatten: bool = False) -> dict[str, Any]:
    """The arguments with which a causal model keeps the documents of a packed batch apart.

    A model finds the documents by their `position_ids`, but only if it is given no
    `attention_mask` and uses no cache. FlashAttention needs `flatten`, which joins the rows into
    one and lists where the documents start.
    """
    if lacking := [name for name in _PACKED_INPUTS if name not in batch]:
        raise ArgumentError(f"the batch has no {lacking[0]!r}; make it with pack_tokens()")
    inputs: dict[str, Any] = {name: _torch.as_tensor(batch[name]) for name in _PACKED_INPUTS}
    if flatten:
        inputs = {name: values.reshape(1, -1) for name, values in inputs.items()}
        (positions,) = inputs["position_ids"]
        starts = (positions == 0).nonzero()[:, 0]
        bounds = _torch.cat([starts, starts.new_tensor([len(positions)])]).to(_torch.int32)
        longest = int(bounds.diff().max())
        inputs |= {"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds}
        inputs |= {"max_length_q": longest, "max_length_k": longest}
    return inputs | {"use_cache": False}


class _Inputs:
    """One pass over a loader at each `for`, as the arguments of a model."""

    def __init__(self, loader: Loader, convert: Callable[[Any], Any]) -> None:
        self.dataset, self._loader, self._convert = loader.dataset, loader, convert
        self._steps = len(loader)

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[Any]:
        return map(self._convert, self._loader)


class _EndlessInputs(_Inputs):
    """Goes on where the loader stands, whatever the trainer takes for the start of an epoch.

    The trainer counts epochs by steps, and so miscounts them once the number of ranks has changed.
    """

    def __init__(self, loader: Loader, convert: Callable[[Any], Any]) -> None:
        super().__init__(loader, convert)
        if not self._steps:
            raise ArgumentError(f"{loader} has no batch to train on")
        self._batches = chain.from_iterable(iter(super().__iter__, None))

    def __iter__(self) -> Iterator[Any]:
        return self._batches


class _KeepPosition(_transformers.TrainerCallback):  # type: ignore[misc, name-defined]
    """Puts the loader's state into each checkpoint, and takes it from there."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == 0 or args.ignore_data_skip:
            return
        if _STATE_KEY not in state.stateful_callbacks:
            raise ArgumentError(
                "the checkpoint has no position of a loader, since another trainer wrote it; "
                "pass ignore_data_skip=True to start the data afresh"
            )
        self._loader.load_state_dict(state.stateful_callbacks[_STATE_KEY])

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.stateful_callbacks[_STATE_KEY] = self._loader.state_dict()


class Trainer(_transformers.Trainer):  # type: ignore[misc, name-defined]
    """Hugging Face's `Trainer`, which also takes a `batchwell.Loader` in place of a dataset.

    The loader decides the batch size and the order, and its position is part of each checkpoint.
    """

    def _as_inputs(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            return batch
        if "document_ids" in batch and "position_ids" in batch:
            attention = getattr(getattr(self.model, "config", None), "_attn_implementation", None)
            return model_inputs(batch, flatten="flash" in (attention or ""))
        self._set_signature_columns_if_needed()
        unused = (
            set(batch) - set(self._signature_columns) if self.args.remove_unused_columns else ()
        )
        inputs = {name: value for name, value in batch.items() if name not in unused}
        if ragged := [name for name, value in inputs.items() if isinstance(value, Ragged)]:
            raise ArgumentTypeError(
                f"the rows of {ragged[0]!r} differ in length; use pack_tokens(), or give the "
                "loader a collate_fn that pads them"
            )
        return {str(name): _frameworks.to_torch(value) for name, value in inputs.items()}

    def get_train_dataloader(self) -> Any:
        self.remove_callback(_KeepPosition)
        if not isinstance(loader := self.train_dataset, Loader):
            return super().get_train_dataloader()
        self.add_callback(_KeepPosition(loader))
        return _EndlessInputs(loader, self._as_inputs)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _EndlessInputs):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_total_train_batch_size(self, args: Any) -> Any:
        total = super().get_total_train_batch_size(args)
        rows = self.train_dataset.batch_size if isinstance(self.train_dataset, Loader) else None
        return total // self._train_batch_size * rows if rows else total

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        given = self.eval_dataset if eval_dataset is None else eval_dataset
        given = self.eval_dataset[given] if isinstance(given, str) else given
        if not isinstance(given, Loader):
            return super().get_eval_dataloader(eval_dataset)
        return _Inputs(self.accelerator.prepare(given, device_placement=[False]), self._as_inputs)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return super().get_test_dataloader(test_dataset)
        return self.get_eval_dataloader(test_dataset)
