"""Checks in the Rust source that an error which advises an option also records it.

It sees the text inside an error macro or an `.at(...)`. It cannot see advice that is built
elsewhere and then interpolated.
"""

import re
from pathlib import Path

import pytest

CRATES = Path(__file__).parents[1] / "crates"
TOKEN = re.compile(r"""//[^\n]*|'(?:\\.|[^\\'])'|"(?:\\.|[^"\\])*"|\w+!?|\S""", re.DOTALL)
ADVICE = re.compile(r"\b([a-z][a-z_]+)=")
MESSAGE_CALLS = ("error!", "bail!", "ensure!", "at")


def nested(tokens):
    """Nests the tokens by their brackets."""
    nodes = []
    for token in tokens:
        if token in ")]}":
            break
        nodes.append(nested(tokens) if token in "([{" else token)
    return nodes


def leaves(node):
    return [node] if isinstance(node, str) else [leaf for child in node for leaf in leaves(child)]


def unrecorded(nodes, function=()):
    """Yields each advised option that neither `suggest` nor a later `suggesting` names."""
    for before, node in zip(["", *nodes], nodes, strict=False):
        if isinstance(node, str):
            continue
        if before not in MESSAGE_CALLS:
            yield from unrecorded(node, leaves(node) if "fn" in nodes else function)
            continue
        call = leaves(node)
        scope = function if "suggest" not in call and "suggesting" in function else call
        advised = ADVICE.findall(" ".join(token for token in call if token.startswith('"')))
        yield from (name for name in advised if f'"{name}"' not in scope)


def check(source):
    return list(unrecorded(nested(iter(TOKEN.findall(source)))))


@pytest.mark.parametrize(
    ("body", "missing"),
    [
        ('bail!(Value, "pass dim=")', ["dim"]),
        ('bail!(Value, suggest = ["dim"], "pass dim= or rows=")', ["rows"]),
        ('read().at(|| "index=")', ["index"]),
        ('error!(Value, "pass dim=").suggesting(&["dim"])', []),
    ],
)
def test_the_check_finds_what_it_should(body, missing):
    assert check(f"fn open() {{ {body} }}") == missing


def test_every_advised_option_is_recorded():
    sources = sorted(CRATES.glob("*/src/**/*.rs"))
    found = {str(path.relative_to(CRATES)): check(path.read_text()) for path in sources}
    assert found and {path: names for path, names in found.items() if names} == {}
