"""Every crate that goes into the package may be shipped under permissive terms."""

import re
import subprocess
from pathlib import Path

import pytest

PERMISSIVE = {
    *("0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "ISC"),
    *("MIT", "MIT-0", "Unicode-3.0", "Unlicense", "Zlib", "bzip2-1.0.6"),
}


def is_permissive(expression):
    """SPDX binds AND before OR, as Python does."""
    signs = {"OR": "or", "/": "or", "AND": "and", "(": "(", ")": ")"}
    words = re.findall(r"[\w.+-]+|[()/]", re.sub(r" WITH \S+-exception", "", expression))
    return bool(words) and eval(
        " ".join(signs.get(word, str(word in PERMISSIVE)) for word in words)
    )


@pytest.mark.parametrize("expression", ["", "GPL-3.0", "(MIT OR ISC) AND MPL-2.0"])
def test_other_terms_are_noticed(expression):
    assert not is_permissive(expression)


def test_all_dependencies_are_permissive():
    command = "cargo tree --locked --workspace --edges normal --prefix none --format {p}|{l}"
    tree = subprocess.check_output(command.split(), cwd=Path(__file__).parents[1], text=True)
    crates = dict(line.removesuffix(" (*)").split("|") for line in tree.splitlines() if line)
    assert len(crates) > 100
    assert {crate: terms for crate, terms in crates.items() if not is_permissive(terms)} == {}
