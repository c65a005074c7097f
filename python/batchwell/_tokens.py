"""Tokenizers, and the options of tokenising."""

import datetime
import functools
import json
import os
from collections.abc import Mapping
from typing import Any

from . import _check, _native
from .errors import ArgumentError, ArgumentTypeError, FormatError

MAX_BYTES = 16 << 20


class _InPython:
    """Runs a tokenizer file with the `tokenizers` package."""

    def __init__(self, text: str) -> None:
        self._text = text
        # Truncation is a setting of a tokenizer, and threads use several lengths at once.
        self._by_max_length: dict[int | None, Any] = {}
        self._truncating(None)

    def _truncating(self, max_length: int | None) -> Any:
        if max_length not in self._by_max_length:
            package = _check.package("tokenizers", "a tokenizer that batchwell cannot run itself")
            own = package.Tokenizer.from_str(self._text)
            own.no_padding()
            own.no_truncation() if max_length is None else own.enable_truncation(max_length)
            self._by_max_length[max_length] = own
        return self._by_max_length[max_length]

    def encode(self, text: str, special_tokens: bool, max_length: int | None) -> Any:
        return self._truncating(max_length).encode(text, add_special_tokens=special_tokens).ids

    def id_of(self, token: str) -> Any:
        return self._truncating(None).token_to_id(token)


class Tokenizer:
    """A loaded tokenizer. It is pickled as the contents of its files."""

    def __init__(self, files: str) -> None:
        self._files, self.warning = files, None
        try:
            self._native = _native.Tokenizer(files, None)
        except FormatError as refusal:
            if refusal.reason != "unsupported":
                raise
            try:
                encoder = _InPython(json.loads(files)["json"])
            except Exception as cause:
                raise FormatError(f"{refusal}; nor can Python load it: {cause}") from cause
            self._native = _native.Tokenizer(files, encoder)
            self.warning = f"{refusal}. The tokenizers package runs it instead, which is slower"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self._files,)


@functools.lru_cache(maxsize=2)
def _load(files: str) -> Tokenizer:
    return Tokenizer(files)


def _files_of(given: Any) -> str:
    backend = getattr(given, "backend_tokenizer", given)
    if not hasattr(backend, "to_str"):
        raise ArgumentTypeError(
            "tokenizer must be the path of a tokenizer.json or of its folder, a "
            f"tokenizers.Tokenizer, or a tokenizer of transformers that has one, not {given!r:.60}"
        )
    if getattr(backend, "encode_special_tokens", False):
        raise ArgumentError("a tokenizer with split_special_tokens=True cannot be run natively")
    template = getattr(given, "chat_template", None)
    templates = template if isinstance(template, dict) else {"default": template}
    named = getattr(given, "special_tokens_map", {}).items()
    files = {
        "json": backend.to_str(),
        "chat_template": templates.get("default"),
        "tool_use_template": templates.get("tool_use"),
        "special_tokens": {name: token for name, token in named if isinstance(token, str)},
    }
    return json.dumps(files)


def tokenizer(given: Any) -> Tokenizer:
    if not isinstance(given, str | bytes | os.PathLike):
        loaded = _load(_files_of(given))
    else:
        path = _check.path("tokenizer", given)
        files = _native.tokenizer_files(path)
        try:
            loaded = _load(files)
        except (FormatError, ArgumentError) as failure:
            failure.args, failure.file = (f"{path}: {failure}",), path
            raise
    _check.warn(filter(None, [loaded.warning]))
    return loaded


def _optional_text(name: str, value: Any) -> str | None:
    return None if value is None else _check.text(name, value)


def _options(
    column: str, max_length: int | None, keep: bool, max_bytes: int, on_error: str, **more: Any
) -> str:
    if on_error not in ("raise", "skip"):
        raise ArgumentError(f'on_error must be "raise" or "skip", not {on_error!r}')
    most = None if max_length is None else _check.count("max_length", max_length, least=1)
    options = {
        "column": _check.text("column", column),
        "max_length": most,
        "keep_tokens": _check.flag("keep_tokens", keep),
        "max_bytes": _check.count("max_bytes", max_bytes),
        "skips_errors": on_error == "skip",
    }
    try:
        return json.dumps(options | more, allow_nan=False)
    except (TypeError, ValueError) as cause:
        raise ArgumentTypeError(f"variables must hold only what JSON can: {cause}") from None


def text_options(
    column: str = "text",
    eos: str | None = None,
    special_tokens: bool = True,
    max_length: int | None = None,
    keep_tokens: bool = False,
    max_bytes: int = MAX_BYTES,
    on_error: str = "raise",
) -> str:
    own = {
        "eos": _optional_text("eos", eos),
        "special_tokens": _check.flag("special_tokens", special_tokens),
    }
    return _options(column, max_length, keep_tokens, max_bytes, on_error, **own)


def chat_options(
    column: str = "messages",
    chat_template: str | None = None,
    variables: Mapping[str, Any] | None = None,
    date: datetime.date | str | None = None,
    max_length: int | None = None,
    keep_tokens: bool = False,
    max_bytes: int = MAX_BYTES,
    on_error: str = "raise",
) -> str:
    if not isinstance(variables, Mapping | None):
        raise ArgumentTypeError(f"variables must be a dict, not {variables!r:.60}")
    chat = {
        "template": _optional_text("chat_template", chat_template),
        "variables": dict(variables or {}),
        "date": _optional_text("date", str(date) if isinstance(date, datetime.date) else date),
    }
    return _options(column, max_length, keep_tokens, max_bytes, on_error, chat=chat)


def pack_options(length: int, how: str, seed: int, pad_id: int) -> str:
    if how not in ("stream", "whole"):
        raise ArgumentError(f'how must be "stream" or "whole", not {how!r}')
    if not -(1 << 63) <= (pad_id := _check.integer("pad_id", pad_id)) < 1 << 63:
        raise ArgumentError(f"pad_id must fit int64, and {pad_id} does not")
    length, seed = _check.count("length", length, least=1), _check.count("seed", seed)
    return json.dumps({"length": length, "how": how, "seed": seed, "pad_id": pad_id})
