#!/usr/bin/env python3
"""Fails if a folder of src/ uses one above it, or if files import each other in a circle.

The order of the folders is the order in which src/lib.rs declares them. A name counts as an
import from the file that defines it, whatever `pub use` lies between.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Module = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|\br(#*)".*?"\1|'(?:\\.|[^\\'])'|"(?:\\.|[^"\\])*\"""", re.DOTALL
)
UNIT_TESTS = re.compile(r"#\[cfg\(test\)\]\s*(?:pub\S* )?mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"(pub(?:\(\w+\))? )?\buse ([^;]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


@dataclass
class File:
    path: Path
    # The path that each name of a `use` stands for.
    names: dict[str, Module]
    # The paths that its code depends on. A `pub use` alone is not among them.
    used: list[Module]


def leaves(tree: str) -> Iterator[tuple[str, Module]]:
    """Yields the name and the path of each item of a `use` tree."""
    prefixes: list[Module] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        path, _, alias = text.strip().partition(" as ")
        parts = prefixes[-1] + tuple(part for part in path.split("::") if part)
        if mark == "{":
            prefixes.append(parts)
            continue
        if path:
            parts = parts[:-1] if parts[-1] == "self" else parts
            yield alias or parts[-1], parts
        if mark == "}":
            prefixes.pop()


def read(path: Path) -> File:
    code = UNIT_TESTS.sub("", NOT_CODE.sub("", path.read_text()))
    body = USE.sub("", code)
    file = File(path, {}, [tuple(found.split("::")) for found in PATH.findall(body)])
    for is_public, tree in USE.findall(code):
        for name, parts in leaves(tree):
            file.names[name] = parts
            if not is_public or re.search(rf"(?<!mod )\b{re.escape(name)}\b", body):
                file.used.append(parts)
    return file


def definer(files: dict[Module, File], at: Module, path: Module) -> Module | None:
    """Gives the file that defines `path` as `at` writes it, or None for another crate's."""
    for position, part in enumerate(path):
        rest = path[position + 1 :]
        if part == "crate":
            at = ()
        elif part == "super":
            at = at[:-1]
        elif (*at, part) in files:
            at = (*at, part)
        elif files[at].names.get(part, (part,))[0] != part:
            return definer(files, at, files[at].names[part] + rest)
        elif part != "self":
            return at if position > 0 else None
    return at


def problems(source: Path) -> Iterator[str]:
    files: dict[Module, File] = {}
    for path in sorted(source.rglob("*.rs")):
        parts = path.relative_to(source).with_suffix("").parts
        if parts[0] not in ("bin", "main"):
            files[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = read(path)
    order = re.findall(r"mod (\w+);", files[()].path.read_text())

    imports: dict[Path, set[Path]] = {}
    for module, file in files.items():
        found = {definer(files, module, path) for path in file.used}
        others = sorted(other for other in found if other and other != module)
        imports[file.path] = {files[other].path for other in others}
        for other in others:
            if module and order.index(other[0]) < order.index(module[0]):
                yield f"{file.path} uses {files[other].path}, in a folder above its own"

    while True:
        try:
            graphlib.TopologicalSorter(imports).prepare()
            return
        except graphlib.CycleError as error:
            circle: list[Path] = error.args[1][::-1]
            yield "a circle of imports: " + " -> ".join(map(str, circle))
            imports[circle[0]].remove(circle[1])


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1] if sys.argv[1:] else "src"))) or None)
