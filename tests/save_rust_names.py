"""Writes a Rust test that compiles only while the `batchwell` crate has the names of a release.

    python tests/save_rust_names.py target/doc > crates/batchwell/tests/names_of_0_1_0.rs

The folder has rustdoc's JSON for each crate of that release. docs/stored.md has the steps.
"""

import json
import re
import sys
from pathlib import Path

HEAD = """\
//! The public names, signatures and traits of batchwell {version}. The test is that this compiles.
//!
//! `tests/save_rust_names.py` wrote this file. Never change it. `_` and `any()` stand for types
//! that the release used but did not export.

#![cfg_attr(rustfmt, rustfmt::skip)]
#![allow(warnings, clippy::all)]

fn any<T>() -> T {{ unreachable!() }}
"""
#: Other crates whose types and traits the test can name.
LIBRARIES = {"half": "half", "serde": "serde", "serde_core": "serde", "serde_json": "serde_json"}
UNSTABLE_OR_INCIDENTAL = {
    *("Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"),
    *("RefUnwindSafe", "UnwindSafe"),
}


class Unnameable(Exception):
    """A program cannot name this type or trait."""


def tagged(value):
    """The variant and the contents of one of rustdoc's enums."""
    return next(iter(value.items())) if isinstance(value, dict) else (value, None)


def angled(parts):
    return f"<{', '.join(parts)}>" if parts else ""


class Crate:
    def __init__(self, path):
        self.json = json.loads(path.read_text())
        own = self.json["paths"].items()
        self.ids = {tuple(entry["path"]): id for id, entry in own if entry["crate_id"] == 0}

    def items(self, ids):
        return [self.json["index"][str(id)] for id in ids if str(id) in self.json["index"]]

    def definition(self, id):
        return tuple(self.json["paths"].get(str(id), {"path": ["?"]})["path"])


def exported(crates, crate, item, path):
    """Each public path at or under `path`, with the crate and the item that it names."""
    kind, inner = tagged(item["inner"])
    if kind == "use":
        assert not inner["is_glob"]
        definition = crate.definition(inner["id"])
        crate = crates[definition[0]]
        yield from exported(crates, crate, *crate.items([crate.ids[definition]]), path)
        return
    yield path, crate, item
    for child in crate.items(inner["items"]) if kind == "module" else []:
        name = child["name"] or child["inner"]["use"]["name"]
        yield from exported(crates, crate, child, f"{path}::{name}")


class Speller:
    """Spells rustdoc's types as Rust, with the names that a user of `batchwell` has."""

    def __init__(self, crate, public, own="Self"):
        self.crate, self.public, self.own = crate, public, own

    def path(self, path, lenient=False):
        first, *modules = definition = self.crate.definition(path["id"])
        if definition in self.public:
            name = self.public[definition]
        elif first in ("core", "alloc", "std"):
            module = "sync::atomic" if "atomic" in modules else modules[0]
            name = f"std::{module}::{modules[-1]}"
        elif first in LIBRARIES:
            name = f"{LIBRARIES[first]}::{modules[-1]}"
        else:
            raise Unnameable
        return name + self.arguments(path["args"], lenient)

    def arguments(self, arguments, lenient):
        match tagged(arguments):
            case "parenthesized", {"inputs": inputs, "output": output}:
                inputs = ", ".join(map(self.type, inputs))
                return f"({inputs})" + (f" -> {self.type(output)}" if output else "")
            case "angle_bracketed", {"args": given, "constraints": constraints}:
                parts = [self.type(part.get("type", part), lenient) for part in given]
                for constraint in constraints:
                    name, binding = constraint["name"], constraint["binding"]
                    parts.append(f"{name} = {self.type(binding['equality']['type'])}")
                return angled(parts)
        return ""

    def bounds(self, bounds):
        def bound(given):
            match tagged(given):
                case "trait_bound", {"trait": trait, "modifier": modifier}:
                    return "?" * (modifier == "maybe") + self.path(trait)
                case "outlives", lifetime:
                    return lifetime
            raise Unnameable

        return " + ".join(map(bound, bounds))

    def type(self, given, lenient=False):
        """With `lenient`, the result is for a `let`, and has `_` for what that cannot name."""
        try:
            return self._type(given, lenient)
        except Unnameable:
            if lenient:
                return "_"
            raise

    def _type(self, given, lenient):
        match tagged(given):
            case "generic", "Self":
                return self.own
            case "generic" | "primitive" | "lifetime", name:
                return name
            case "const", {"expr": value}:
                return value
            case "resolved_path", path:
                return self.path(path, lenient)
            case "borrowed_ref", {"lifetime": lifetime, "is_mutable": is_mutable, "type": inner}:
                start = "&" + (f"{lifetime} " if lifetime else "") + "mut " * is_mutable
                return start + self.type(inner, lenient)
            case "tuple", parts:
                parts = [self.type(part, lenient) for part in parts]
                return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
            case "slice", inner:
                return f"[{self.type(inner, lenient)}]"
            case "array", {"type": inner, "len": length}:
                return f"[{self.type(inner, lenient)}; {length}]"
            case "impl_trait", bounds if not lenient:
                return f"(impl {self.bounds(bounds)})"
            case "dyn_trait", {"traits": traits, "lifetime": lifetime}:
                parts = [self.path(part["trait"]) for part in traits]
                return f"(dyn {' + '.join(filter(None, [*parts, lifetime]))})"
        raise Unnameable

    def generics(self, *all_generics):
        """The parameters as they are declared, the names of those that are types, and a `where`."""
        declared, names, conditions = [], [], []
        for generics in all_generics:
            for parameter in generics["params"]:
                name, (kind, inner) = parameter["name"], tagged(parameter["kind"])
                if kind == "lifetime":
                    declared.insert(0, name)
                elif kind == "const":
                    declared.append(f"const {name}: {self.type(inner['type'])}"), names.append(name)
                elif not inner["is_synthetic"]:
                    declared.append(f"{name}: {self.bounds(inner['bounds'])}"), names.append(name)
            for condition in generics["where_predicates"]:
                inner = condition["bound_predicate"]
                conditions.append(f"{self.type(inner['type'])}: {self.bounds(inner['bounds'])}")
        return declared, names, f" where {', '.join(conditions)}" if conditions else ""


def checked(body, generics=(), parameters=(), where=""):
    function = f"fn f{angled(generics)}({', '.join(parameters)}){where}"
    return f"const _: () = {{ {function} {{ {body} }} }};"


def stand_in(speller, type):
    """An argument whose type a program cannot name."""
    match tagged(type):
        case "impl_trait", [{"trait_bound": {"trait": {"args": {"parenthesized": call}}}}, *_]:
            return f"|{', '.join('_' for _ in call['inputs'])}| any()"
        case "impl_trait", [{"trait_bound": {"trait": {"id": id}}}]:
            # A private trait that is an alias of a closure's.
            (alias,) = speller.crate.items([id])
            return stand_in(speller, {"impl_trait": alias["inner"]["trait"]["bounds"]})
    return f"any::<{speller.type(type, True)}>()"


def use_of(speller, path, item, *outer):
    """A call of a function, or a use of a constant, with the released types."""
    match tagged(item["inner"]):
        case "constant" | "assoc_const", {"type": type}:
            yield checked(f"let _: {speller.type(type, True)} = {path};")
        case "function", {"sig": signature, "generics": generics, "header": header}:
            declared, _, where = speller.generics(*outer, generics)
            parameters, arguments = [], []
            for nth, (_, type) in enumerate(signature["inputs"]):
                try:
                    parameters.append(f"a{nth}: {speller.type(type)}"), arguments.append(f"a{nth}")
                except Unnameable:
                    arguments.append(stand_in(speller, type))
            output = signature["output"] or {"tuple": []}
            result = "_" if header["is_async"] else speller.type(output, True)
            turbofish = f"::{angled(names)}" if (names := speller.generics(generics)[1]) else ""
            body = f"let _: {result} = {path}{turbofish}({', '.join(arguments)});"
            yield checked(body, declared, parameters, where)


def fields(speller, kind):
    """The name and the type of each public field of a struct or a variant."""
    _, inner = tagged(kind)
    ids = inner["fields"] if isinstance(inner, dict) else inner or []
    for field in speller.crate.items(ids):
        type = speller.type(field["inner"]["struct_field"], True)
        yield field["name"], re.sub(r"'(?!static)\w+", "'_", type)


def pattern(speller, path, kind):
    named = list(fields(speller, kind))
    binding = "".join(f"{name}: f{nth}, " for nth, (name, _) in enumerate(named))
    types = "".join(f" let _: &{type} = f{nth};" for nth, (_, type) in enumerate(named))
    return checked(f"if let {path} {{ {binding}.. }} = &any() {{{types} }}")


def implementations(speller, ids):
    plain = {}
    for item in speller.crate.items(ids):
        inner = item["inner"]["impl"]
        if inner["blanket_impl"] or inner["is_negative"]:
            continue
        try:
            own = Speller(speller.crate, speller.public, speller.type(inner["for"]))
            trait = inner["trait"] and own.path(inner["trait"])
            declared, names, where = own.generics(inner["generics"])
        except Unnameable:
            continue
        if not trait:
            for member in own.crate.items(inner["items"]):
                yield from use_of(own, f"<{own.own}>::{member['name']}", member, inner["generics"])
        elif trait.split("::")[-1] in UNSTABLE_OR_INCIDENTAL:
            continue
        elif declared:
            has = f"fn has{angled([*declared, f'X: ?Sized + {trait}'])}(){where} {{}}"
            yield checked(f"{has} has::{angled([*names, own.own])}();", declared, (), where)
        else:
            plain.setdefault(own.own, []).append(re.sub(r"&(?!')", "&'static ", trait))
    for type, traits in plain.items():
        yield checked(f"fn has<X: ?Sized + {' + '.join(traits)}>() {{}} has::<{type}>();")


def checks(speller, path, item):
    yield f"\nconst _: () = {{ use {path}; }};"
    yield from use_of(speller, path, item)
    match tagged(item["inner"]):
        case "struct", {"kind": kind, "impls": ids}:
            if list(fields(speller, kind)):
                yield pattern(speller, path, kind)
            yield from implementations(speller, ids)
        case "enum", {"variants": variants, "impls": ids}:
            for variant in speller.crate.items(variants):
                kind = variant["inner"]["variant"]["kind"]
                yield pattern(speller, f"{path}::{variant['name']}", kind)
            yield from implementations(speller, ids)
        case "trait", {"items": members, "implementations": ids}:
            own = Speller(speller.crate, speller.public, "Own")
            for member in own.crate.items(members):
                for check in use_of(own, f"<Own as {path}>::{member['name']}", member):
                    yield check.replace("fn f(", f"fn f<Own: {path}>(")
            yield from implementations(speller, ids)


def main(folder):
    crates = {path.stem: Crate(path) for path in folder.glob("batchwell*.json")}
    top = crates["batchwell"]
    found = list(exported(crates, top, *top.items([top.json["root"]]), "batchwell"))
    public = {crate.definition(item["id"]): path for path, crate, item in found}
    print(HEAD.format(version=top.json["crate_version"]), end="")
    for path, crate, item in sorted(found, key=lambda entry: entry[0]):
        is_alias = public[crate.definition(item["id"])] != path
        lines = checks(Speller(crate, public), path, item)
        print(*[next(lines)] if is_alias else lines, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
