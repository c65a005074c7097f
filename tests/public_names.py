"""Lists the public names of the installed Python package and of its command."""

import dis
import importlib
import inspect
import pkgutil
import re

import batchwell
from helpers import command

#: Python gives these to classes by itself, or only pickle calls them.
INCIDENTAL = {"__init_subclass__", "__subclasshook__", "__reduce__", "__getstate__", "__setstate__"}
STABLE = {"batchwell", "builtins", "collections"}


def _package(cls):
    return cls.__module__.partition(".")[0]


def _parameters(function):
    """Each parameter as a signature shows it, with its kind, and its position if it has one."""
    found = []
    for nth, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {nth}" if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else ""
        plain = parameter.replace(annotation=parameter.empty)
        found.append(f"{plain}: {parameter.kind.description}{place}")
    return found


def _members(cls):
    ours = [base for base in cls.__mro__ if _package(base) == "batchwell"]
    for base in ours:
        yield from ((name, []) for name in inspect.get_annotations(base) if name[0] != "_")
        if inspect.isfunction(init := vars(base).get("__init__")):
            stored = [op.argval for op in dis.get_instructions(init) if op.opname == "STORE_ATTR"]
            yield from ((name, []) for name in stored if name[0] != "_")
    for name in {name for base in ours for name in vars(base)} - INCIDENTAL:
        value = getattr(cls, name)
        if inspect.isroutine(value) and callable(value):
            if name[0] != "_" or name.endswith("__"):
                yield name, ["callable", *_parameters(value)]
        elif name[0] != "_":
            yield name, []


def _described(name, value):
    if inspect.isclass(value):
        # The ancestors of another package's class are that package's to change.
        bases = [base.__name__ for base in value.__mro__[1:-1] if _package(base) in STABLE]
        yield name, [f"is a {base}" for base in bases if base[0] != "_"]
        yield from ((f"{name}.{member}", facts) for member, facts in _members(value))
    else:
        yield name, ["callable", *_parameters(value)] if inspect.isroutine(value) else []


def python_names():
    """Each dotted name, with the facts about it that a program may rely on."""
    names = {"batchwell": []}
    for name in batchwell.__all__:
        names.update(_described(f"batchwell.{name}", getattr(batchwell, name)))
    for module in pkgutil.iter_modules(batchwell.__path__, "batchwell."):
        if "._" not in module.name:
            names[module.name] = []
            for name, value in vars(importlib.import_module(module.name)).items():
                if name[0] != "_" and getattr(value, "__module__", None) == module.name:
                    names.update(_described(f"{module.name}.{name}", value))
    return dict(sorted(names.items()))


def command_names():
    """Each subcommand, with its flags. A flag that takes a value ends with `=`."""

    def flags(text):
        found = []
        for short, long, value, rest in re.findall(
            r"^ {2,6}(?:(-\w), )?(--[\w-]+)( \[?<)?(.*(?:\n {7,}.*)*)", text, re.MULTILINE
        ):
            aliases = re.findall(r"\[alias(?:es)?: (.*?)\]", rest)
            spellings = [short, long, *", ".join(aliases).split(", ")]
            found += [flag + ("=" if value else "") for flag in spellings if flag]
        return found

    names = {"batchwell": flags(top := command("-h").stdout)}
    for name in re.findall(r"^  (\w+)  ", top.partition("Commands:")[2], re.MULTILINE):
        names[f"batchwell {name}"] = [] if name == "help" else flags(command(name, "-h").stdout)
    return names


def broken(released, present):
    """What a program that was written against `released` would miss. Additions are fine."""
    found = [f"{name} is gone" for name in released if name not in present]
    for name in released.keys() & present.keys():
        found += [f"{name} lost {fact}" for fact in released[name] if fact not in present[name]]
        if "callable" in released[name]:
            added = set(present[name]) - set(released[name])
            found += [f"{name} needs {fact}" for fact in added if re.match(r"\w+: ", fact)]
    return sorted(found)
