"""Imports between the top-level modules of each Rust crate run one way."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

CRATES = sorted(path.parent for path in Path(__file__).parents[1].glob("crates/*/Cargo.toml"))


def product_code(path):
    """The source without its comments and its inline test module."""
    code = re.sub(r"(?m)(^|\s)//.*", "", path.read_text())
    return re.sub(r"(?ms)^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", "", code)


def first_names(path):
    """The first name of a path, or of each path in a group: `{a::{b, c}, d}` gives a and d."""
    depth, previous = 0, "{"
    for match in re.finditer(r"\w+|[{},*]", path):
        token = match[0]
        depth += (token == "{") - (token == "}")
        if token not in "{}," and depth <= 1 and previous in "{,":
            yield token
        if depth == 0:
            return
        previous = token


def imports(source):
    """Maps each top-level module to the others that it uses, directly or through a re-export."""
    root = product_code(source / "lib.rs")
    modules = set(re.findall(r"\bmod (\w+);", root))
    owners = {
        name: module
        for module, names in re.findall(r"\buse (?:crate::|self::)?(\w+)::([^;]+);", root)
        if module in modules
        for name in re.findall(r"(\w+)\s*(?:[,}]|$)", names)
    } | {module: module for module in modules}
    graph = {module: set() for module in modules}
    for file in source.rglob("*.rs"):
        parts = [part for part in file.relative_to(source).with_suffix("").parts if part != "mod"]
        if parts[0] in modules:
            code = product_code(file)
            for prefix in re.finditer(rf"(?<![\w$:])(crate::|(super::){{{len(parts)}}})", code):
                names = first_names(code[prefix.end() :])
                graph[parts[0]] |= {owners[name] for name in names if name in owners} - {parts[0]}
    return graph


def find_cycle(source):
    try:
        TopologicalSorter(imports(source)).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


@pytest.mark.parametrize("crate", CRATES, ids=lambda crate: crate.name)
def test_no_modules_import_each_other(crate):
    # The modules of the sound crate use only its root.
    assert any(imports(crate / "src").values()) or crate.name == "batchwell-sound"
    cycle = find_cycle(crate / "src")
    assert not cycle, f"move the shared items to the lower module: {' uses '.join(cycle)}"


@pytest.mark.parametrize(
    ("code", "closes_cycle"),
    [
        ("use crate::top::Top;", True),
        ("use crate::Top;", True),
        ("use crate::{low::{A, B}, Renamed};", True),
        ("use super::super::top;", True),
        ("fn call() { crate::top::run() }", True),
        ("#[cfg(test)]\nmod tests {\n}\nuse crate::Top;", True),
        ("use super::top;", False),
        ("use crate::low::{A, top};", False),
        ("/// See [`crate::Top`].", False),
        ("#[cfg(test)]\nmod tests {\n    use crate::Top;\n}", False),
    ],
)
def test_a_cycle_in_a_small_crate_is_found(tmp_path, code, closes_cycle):
    files = {
        "lib.rs": "mod low;\nmod middle;\npub mod top;\npub use top::{Other as Renamed, Top};",
        "top.rs": "use crate::middle::Middle;",
        "middle.rs": "use super::low;",
        "low/mod.rs": "mod inner;",
        "low/inner.rs": code,
    }
    (tmp_path / "low").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert set(find_cycle(tmp_path)) == ({"top", "middle", "low"} if closes_cycle else set())
