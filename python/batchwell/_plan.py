"""A short way to record a tape."""

from collections.abc import Callable, Iterator, Mapping

from ._tape import Plan, Tape
from ._var import Var
from .errors import ArgumentError, ArgumentTypeError


class _Inputs(Mapping[str, Var]):
    """The columns of a batch. Each becomes an input of the tape when it is first asked for."""

    def __init__(self) -> None:
        self.tape = Tape()
        self.asked: dict[str, Var] = {}

    def __getitem__(self, name: str) -> Var:
        if name not in self.asked:
            self.asked[name] = self.tape.input(name)
        return self.asked[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.asked))

    def __len__(self) -> int:
        return len(self.asked)


def plan(
    function: Callable[[Mapping[str, Var]], Mapping[str, Var]] | None = None,
    /,
    **functions: Callable[[Var], Var],
) -> Plan:
    """Records functions of `bw.ops` once, and compiles them to a loader's transform.

    Each of `functions` is given the column of its name, and its result replaces that column. For
    columns that go together, `function` is given a mapping of all columns, and returns a dict of
    those to replace or to add. Other columns pass through.
    """
    if (function is None) == (not functions):
        raise ArgumentError("plan takes one function, or else a function for each of some columns")
    for given in functions.values() if function is None else [function]:
        if not callable(given):
            raise ArgumentTypeError(
                f"plan takes functions, such as lambda x: x / 255, not {given!r:.60}"
            )
    inputs = _Inputs()
    if function is None:
        return inputs.tape.compile(
            {name: change(inputs[name]) for name, change in functions.items()}
        )
    outputs = function(inputs)
    if not isinstance(outputs, Mapping):
        raise ArgumentTypeError(
            f"the function must return a dict of columns, not {outputs!r:.60}; "
            "for one column, write plan(image=function)"
        )
    changed = {name: var for name, var in outputs.items() if var is not inputs.asked.get(name)}
    return inputs.tape.compile(changed or outputs)
