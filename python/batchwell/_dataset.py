"""Datasets and their views."""

import datetime
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, overload

import numpy as np

from . import _check, _condition, _native, _offsets, _tokens
from ._batch import Batch
from ._notebook import as_html
from ._row import Row, rows_of
from ._schema import Constants, Field, Schema, Skipped, Stats
from ._var import integers
from .errors import ArgumentError, ArgumentTypeError, StaleError

#: How a native dataset is made again: a function and its arguments, which may hold datasets.
Recipe = tuple[Callable[..., _native.Dataset], tuple[Any, ...]]
#: The views after that: each a native method, its arguments, and which of its results if many.
Views = tuple[tuple[str, tuple[Any, ...], int | None], ...]


class Dataset:
    """Rows of named columns, read where they lie. `batchwell.open` makes one.

    It is immutable, thread-safe, picklable and usable after `fork`. Views copy no data.
    """

    def __init__(self, native: _native.Dataset, recipe: Recipe, views: Views = ()) -> None:
        self._native, self._recipe, self._views = native, recipe, views

    def __len__(self) -> int:
        return self._native.rows()

    @cached_property
    def schema(self) -> Mapping[str, Field]:
        """Each column's `Field`, by name."""
        return MappingProxyType(Schema(self._native))

    @property
    def constants(self) -> Mapping[str, Any]:
        """The arrays that do not run along the rows, such as latitudes, by name."""
        return Constants(self._native)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self.schema)

    @property
    def files(self) -> list[str]:
        """The files, in the order of their rows."""
        return self._native.files()

    @property
    def skipped(self) -> list[Skipped]:
        """The bad records that `on_error="skip"` left out, up to 100,000 for each file."""
        return [Skipped(*record) for record in self._native.skipped()[0]]

    @property
    def skipped_count(self) -> int:
        """How many bad records `on_error="skip"` left out."""
        return self._native.skipped()[1]

    def lookup(self, keys: Iterable[Any], on: str) -> Batch:
        """The rows whose column `on` has these keys, in their order."""
        return self._native.lookup(_condition.literals("lookup()", keys), _check.text("on", on))

    def stats(
        self, column: str, keep_axes: int | Iterable[int] = (), keepdims: bool = False
    ) -> Stats:
        """The count, mean, deviation and extremes of a column, in one pass. They are cached.

        `keep_axes` count as in a batch, where 0 is the rows. With `keepdims`, the results keep all
        axes of a row, and so broadcast against a batch.
        """
        axes = integers("keep_axes", () if keep_axes is None else keep_axes)
        kept, *found = self._native.stats(_check.text("column", column), axes)
        places = sorted({axis - 1 if axis > 0 else len(kept) + axis for axis in axes})
        shape = kept if _check.flag("keepdims", keepdims) else [kept[place] for place in places]
        return Stats(*(np.reshape(values, shape)[()] for values in found))

    def take(self, rows: Any) -> Batch:
        """The given rows, in any order, repeats allowed. A slice or a mask will do too."""
        if isinstance(rows, numbers.Integral):
            raise ArgumentTypeError(
                f"take() needs a list of rows: take([{rows}]) is a batch of that row, "
                f"ds[:{rows}] has the first rows, and ds[{rows}] is one row"
            )
        return self._native.take(_check.positions(rows, len(self), "row", "the dataset"))

    @overload
    def __getitem__(self, rows: int) -> Row: ...
    @overload
    def __getitem__(self, rows: Any) -> Batch: ...
    def __getitem__(self, rows: Any) -> dict[str, Any]:
        """One row as a dict, or many as a batch."""
        if isinstance(rows, str):
            raise ArgumentTypeError(f"ds[...] takes rows; for a column use ds.select([{rows!r}])")
        if isinstance(rows, tuple):
            raise ArgumentTypeError("a dataset has one axis, its rows; for several, pass a list")
        if isinstance(rows, numbers.Integral) or getattr(rows, "ndim", None) == 0:
            return self.__getitems__([_check.integer("a row", rows)])[0]
        return self.take(rows)

    def __getitems__(self, rows: Sequence[int]) -> list[Row]:
        """A dict for each row, read together. A `DataLoader` calls this."""
        return rows_of(
            self._native.take_apart(_check.positions(rows, len(self), "row", "the dataset"))
        )

    def __iter__(self) -> Iterator[Row]:
        step = 64
        for start in range(0, len(self), step):
            yield from self.__getitems__(range(start, min(start + step, len(self))))

    def _view(self, method: str, *arguments: Any) -> "Dataset":
        view = _call(self._native, method, arguments)
        _check.warn(filter(None, [view.note()]))
        return Dataset(view, self._recipe, (*self._views, (method, arguments, None)))

    def select(self, columns: _check.Columns) -> "Dataset":
        """A view of some columns. A dict maps each new name to the present one."""
        return self._view("select", _check.columns(columns))

    def subset(self, rows: Any) -> "Dataset":
        """A view of some rows, given as numbers in any order, as a slice or as a mask."""
        if isinstance(rows, range) and 0 <= rows.start <= rows.stop <= len(self) and rows.step == 1:
            rows = slice(rows.start, rows.stop)
        if isinstance(rows, slice) and rows.step in (None, 1):
            return self._view("slice", *_check.consecutive(rows, len(self)))
        given = rows if isinstance(rows, slice) else _check.host_array(rows)
        if isinstance(given, np.ndarray) and given.dtype == np.bool_ and given.ndim == 1:
            return self._view("masked", given.astype(np.uint8))
        return self._view("subset", _check.positions(given, len(self), "row", "the dataset"))

    def split(
        self,
        sizes: Sequence[float],
        seed: int = 0,
        by: str | None = None,
        shuffle: bool = True,
        *,
        stratify: str | Iterable[str] | None = None,
    ) -> list["Dataset"]:
        """Views that hold each row once between them. Within a part, rows keep their order.

        `sizes` are fractions that sum to 1, or numbers of rows. Rows with one value in the column
        `by` stay in one part. Without `shuffle`, the first part has the first rows. Each part gets
        its share of each class of the column `stratify`, or of each combination of several.
        """
        arguments = (
            shares(sizes),
            _check.count("seed", seed),
            None if by is None else _check.text("by", by),
            _check.flag("shuffle", shuffle),
            [] if stratify is None else _names("stratify", stratify),
        )
        if stratify is not None and not arguments[-1]:
            raise ArgumentError("stratify is empty; name a column of classes, or leave it out")
        parts = enumerate(self._native.split(*arguments))
        return [
            Dataset(part, self._recipe, (*self._views, ("split", arguments, nth)))
            for nth, part in parts
        ]

    def filter(self, condition: _condition.Condition) -> "Dataset":
        """A view of the rows for which a condition holds, such as `bw.col("n") > 3`."""
        return self._view("filter", _condition.parts(condition))

    def pack(self, columns: str | Iterable[str], *, memory_bytes: int = 1 << 30) -> "Dataset":
        """A view that serves these columns of strings from a packed copy in the cache.

        The copy is built, within `memory_bytes`, unless it is there and the files have not changed.
        """
        names = [name for name, _ in _check.columns(columns)]
        return self._view("pack", names, _check.count("memory_bytes", memory_bytes, 1 << 16))

    def join(
        self, other: "Dataset", on: str | tuple[str, str], how: Literal["inner", "left"] = "inner"
    ) -> "Dataset":
        """A view of these rows, with the columns of the row of `other` that has their key.

        `on` names the key, or is a pair of its names here and there. A row whose key `other` lacks
        is left out; under `how="left"` it stays, and the added columns are missing in it.
        """
        if not isinstance(other, Dataset):
            raise ArgumentTypeError(
                f"join() takes a dataset from bw.open() or bw.from_arrays(), not {other!r:.60}"
            )
        if how not in ("inner", "left"):
            raise ArgumentError(f'how must be "inner" or "left", not {how!r}')
        names = on if isinstance(on, tuple) and len(on) == 2 else (on, on)
        keys = tuple(_check.text("on", name) for name in names)
        return self._view("join", other, keys, how == "inner")

    def episodes(
        self, *, ends: str | Iterable[str] | None = None, by: str | None = None
    ) -> "Dataset":
        """A view of the same rows as episodes, which no window leaves.

        An episode ends with each row in which one of the columns `ends` is true, or else wherever
        the column `by` changes. `@episode` numbers them, and `@step` counts the rows of each.
        """
        if (ends is None) == (by is None):
            raise ArgumentError('episodes() takes either ends="terminals" or by="episode_index"')
        names = [] if ends is None else [name for name, _ in _check.columns(ends)]
        return self._view("episodes", names, None if by is None else _check.text("by", by))

    def windows(
        self,
        length: int | Mapping[str, tuple[str, Iterable[Any]]],
        stride: int = 1,
        pad: bool = False,
        within: str | None = None,
    ) -> "Dataset":
        """A view whose rows are windows of consecutive rows, as `[batch, length, ...]`.

        A dict in place of `length` gives each output a column and offsets from the window's anchor.
        Offsets count rows, or are durations such as "-6h"; a window is then left out where one of
        its times is absent. With `pad`, a window may reach past the ends of its sequence; it then
        repeats the edge, and `batch.missing` marks that. No window leaves a run of one value of
        the column `within`.
        """
        outputs, in_time = (
            _offsets.outputs(length)
            if isinstance(length, Mapping)
            else (_check.count("length", length, least=1), False)
        )
        return self._view(
            "windows",
            outputs,
            _check.count("stride", stride, least=1),
            _check.flag("pad", pad),
            None if within is None else _check.text("within", within),
            in_time,
        )

    def patches(
        self,
        shape: Iterable[int],
        per_row: int = 1,
        *,
        seed: int = 0,
        axes: Literal["last", "first"] = "last",
        columns: str | Iterable[str] | None = None,
        pad: bool = False,
        around: str | None = None,
        share: float = 0.33,
    ) -> "Dataset":
        """A view with `per_row` random patches of each row, which lie elsewhere in each epoch.

        They are cut along the last or first `axes` of `columns`, by default all that have enough
        axes, at one origin. Other columns come whole. With `pad`, a row that is too small gets
        zeros at its end, which `batch.missing` marks. With `around`, that `share` of the patches
        is centred on a value of that column that is not 0.
        """
        lengths, first_axes, names = _box(shape, axes, columns)
        return self._view(
            "patches",
            lengths,
            _check.count("per_row", per_row, least=1),
            _check.count("seed", seed),
            first_axes,
            names,
            _check.flag("pad", pad),
            None if around is None else (_check.text("around", around), _fraction("share", share)),
        )

    def tiles(
        self,
        shape: Iterable[int],
        overlap: float = 0.0,
        *,
        axes: Literal["last", "first"] = "last",
        columns: str | Iterable[str] | None = None,
    ) -> "Dataset":
        """A view whose rows are tiles that cover each row. `@row` and `@origin` say where each is.

        Neighbours share at least `overlap` of their length, and the last tile along an axis ends
        where the row does. A row that is too small is padded, as in `patches`.
        """
        lengths, first_axes, names = _box(shape, axes, columns)
        return self._view("tiles", lengths, _fraction("overlap", overlap), first_axes, names)

    def stack(
        self,
        name: str,
        columns: Iterable[str],
        normalize: "Dataset | Stats | None" = None,
        *,
        grid_axes: int | None = None,
    ) -> "Dataset":
        """A view with these columns, and their levels, as the channels of one float32 column.

        Args:
            name: The new column. `schema[name].channels` names its channels.
            columns: The columns that it replaces. Constants on the same grid may be among them.
            normalize: Standardises each channel by its statistics in this dataset, which has the
                same columns, or by statistics that have a value for each channel.
            grid_axes: How many of the last axes are the grid; usually 2.
        """
        arguments = (
            _check.text("name", name),
            [column for column, _ in _check.columns(columns)],
            None if grid_axes is None else _check.count("grid_axes", grid_axes),
        )
        if isinstance(normalize, Dataset):
            own, theirs = (ds._view("stack", *arguments, None) for ds in (self, normalize))
            if own.schema[name].channels != theirs.schema[name].channels:
                raise ArgumentError(
                    f"normalize= has the channels {theirs.schema[name].channels}, "
                    f"and this dataset has {own.schema[name].channels}"
                )
            if not len(theirs):
                raise ArgumentError("normalize= is a dataset with no rows, so it has no statistics")
            normalize = theirs.stats(name, keep_axes=1)
        if normalize is None:
            return self._view("stack", *arguments, None)
        if not isinstance(normalize, Stats):
            raise ArgumentTypeError(
                f"normalize must be a dataset, such as the training split, or what stats() "
                f"returned, not {normalize!r:.60}"
            )
        moments = np.ravel(normalize.mean).tolist(), np.ravel(normalize.std).tolist()
        return self._view("stack", *arguments, moments)

    def graphs(
        self,
        nodes: str | Iterable[str],
        edges: str | Iterable[str] = "edge_index",
        edge_features: str | Iterable[str] = (),
    ) -> "Dataset":
        """A view whose rows are small graphs, which a batch joins into one, as PyG does.

        Args:
            nodes: The columns that have an item for each node.
            edges: A column with [2, E] or [E, 2] node numbers in each row, or a column of sources
                and one of targets. The nodes of each graph are numbered from 0.
            edge_features: The columns that have an item for each edge.
        """
        named = {"nodes": nodes, "edges": edges, "edge_features": edge_features}
        return self._view("graphs", *(_names(*option) for option in named.items()))

    def tokenize(
        self,
        tokenizer: Any,
        column: str = "text",
        *,
        eos: str | None = None,
        special_tokens: bool = True,
        max_length: int | None = None,
        keep_tokens: bool = False,
        max_bytes: int = _tokens.MAX_BYTES,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> "Dataset":
        """A view in which a column of text is replaced by the ragged column `input_ids`.

        Args:
            tokenizer: The path of a `tokenizer.json` or of its folder, or a tokenizer of
                `tokenizers` or `transformers`.
            column: The column of text.
            eos: A token to add to the end of each text, such as "<|endoftext|>".
            special_tokens: Whether the tokenizer adds its own, as `add_special_tokens` says.
            max_length: Cuts each row to this many tokens, special ones and `eos` included.
            keep_tokens: Saves the ids in the cache now, so that the text is tokenised only once.
            max_bytes: A longer text is an error, since each is tokenised whole.
            on_error: "skip" counts the tokens now, and leaves out the rows that are errors.
        """
        options = _tokens.text_options(
            column, eos, special_tokens, max_length, keep_tokens, max_bytes, on_error
        )
        return self._view("tokenize", _tokens.tokenizer(tokenizer), options)

    def tokenize_chat(
        self,
        tokenizer: Any,
        column: str = "messages",
        *,
        chat_template: str | None = None,
        variables: Mapping[str, Any] | None = None,
        date: datetime.date | str | None = None,
        max_length: int | None = None,
        keep_tokens: bool = False,
        max_bytes: int = _tokens.MAX_BYTES,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> "Dataset":
        """Like `tokenize`, for conversations. It adds `labels` for the assistant's turns.

        Args:
            chat_template: A Jinja template, in place of the tokenizer's own.
            variables: What the template is given beside the messages. Without `tools` here, a
                column of that name gives each conversation its own.
            date: The day that the template takes for today.
        """
        options = _tokens.chat_options(
            column, chat_template, variables, date, max_length, keep_tokens, max_bytes, on_error
        )
        return self._view("tokenize", _tokens.tokenizer(tokenizer), options)

    def count_tokens(self) -> int:
        """The number of tokens in `input_ids`. The first call saves the counts with the index."""
        return self._native.count_tokens()

    def pack_tokens(
        self,
        length: int,
        how: Literal["stream", "whole"] = "stream",
        seed: int = 0,
        pad_id: int = 0,
    ) -> "Dataset":
        """A view whose rows have `length` tokens each, from the documents in `input_ids`.

        "stream" cuts documents wherever a row ends. "whole" cuts only those that are longer than a
        row, and pads. The columns are `input_ids`, `position_ids`, `document_ids` and `labels`.
        """
        return self._view("pack_tokens", _tokens.pack_options(length, how, seed, pad_id))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._recipe, self._views, _identity(self._native), self._native.stamps())

    def __deepcopy__(self, memo: object = None) -> "Dataset":
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return self._native.describe()

    def _repr_html_(self) -> str:
        return as_html(len(self), self.schema)


def _call(native: _native.Dataset, method: str, arguments: tuple[Any, ...]) -> Any:
    wrappers = Dataset, _tokens.Tokenizer
    natives = [part._native if isinstance(part, wrappers) else part for part in arguments]
    return getattr(native, method)(*natives)


def _names(option: str, given: Any) -> list[str]:
    if not isinstance(given, Iterable):
        raise ArgumentTypeError(f"{option} must name one or more columns, not {given!r:.60}")
    names = [given] if isinstance(given, str) else given
    return [_check.text(f"a column's name in {option}", name) for name in names]


def shares(sizes: Any) -> list[float]:
    """The sizes of the parts of a split."""
    given = _check.host_array(sizes)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"split() takes a list such as [0.8, 0.2], not {sizes!r}")
    return list(given.tolist())


def _box(shape: Any, axes: Any, columns: Any) -> tuple[list[int], bool, list[str] | None]:
    """The shape of a patch, whether it lies along the first axes, and the columns to cut."""
    if not isinstance(shape, Iterable):
        raise ArgumentTypeError(f"shape must be a tuple, such as (64, 64), not {shape!r}")
    if axes not in ("last", "first"):
        raise ArgumentError(f'axes must be "last" or "first", not {axes!r}')
    return (
        [_check.count("a length in shape", length, least=1) for length in shape],
        axes == "first",
        None if columns is None else [name for name, _ in _check.columns(columns)],
    )


def _fraction(name: str, given: Any) -> float:
    if not isinstance(given, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a number from 0 to 1, not {given!r:.60}")
    return float(given)


def _identity(native: _native.Dataset) -> str:
    """A fingerprint only samples the bytes, so objects are held to their versions too."""
    return " ".join([native.fingerprint(), *native.object_versions()])


def _reopen(recipe: Recipe, views: Views, identity: str, stamps: str | None = None) -> Dataset:
    make, arguments = recipe
    native = make(*arguments)
    for method, arguments, nth in views:
        made = _call(native, method, arguments)
        native = made if nth is None else made[nth]
    if (changed := stamps and native.changed_since(stamps)) or _identity(native) != identity:
        known = [changed] if changed else native.files()
        files = known or ["the data in memory"]
        which = files[0] if len(files) == 1 else f"{files[0]} or another of {len(files)} files"
        error = StaleError(f"{which} changed after this dataset was pickled; open it again")
        error.file = files[0] if len(known) == 1 else None
        raise error
    return Dataset(native, recipe, views)
