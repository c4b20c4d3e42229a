"""What the example checks share.

Each public function reads a deliverable from the folder named on the command line,
prints one line and exits. The line never gives an expected value, since the improver
may be shown it.
"""

from __future__ import annotations

import csv
import json
import math
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NoReturn


def table(
    name: str, header: str, expected: Mapping[str, float | str], ordered: bool = False
) -> NoReturn:
    """Check a CSV file of two columns, a key and its value."""
    columns = header.split(",")

    def problem(text: str) -> str:
        reader = csv.reader(text.splitlines(), skipinitialspace=True)
        rows = [[c.strip() for c in row] for row in reader if "".join(row).strip()]
        if not rows or [cell.lower() for cell in rows.pop(0)] != columns:
            return f"the header must be {header}"
        if any(len(row) != 2 for row in rows):
            return "every row must have two cells"
        keys = [key for key, _ in rows]
        if why := _mismatch("row", keys, expected):
            return why
        if ordered and keys != list(expected):
            return "the rows are in the wrong order"
        for key, value in rows:
            if not _equal(value, expected[key]):
                return f"wrong {columns[1]} for {key}: got {value!r}"
        return ""

    _finish(name, problem)


def numbers(name: str, expected: Mapping[str, float]) -> NoReturn:
    """Check a JSON object whose values are numbers."""

    def problem(text: str) -> str:
        found = json.loads(text)
        if not isinstance(found, dict) or set(found) != set(expected):
            return f"expected one object with exactly the keys {sorted(expected)}"
        for key, value in found.items():
            if type(value) not in (int, float):
                return f"{key} must be a number: got {value!r}"
            if not _equal(str(value), expected[key]):
                return f"wrong {key}: got {value}"
        return ""

    _finish(name, problem)


def lines(name: str, expected: Collection[str]) -> NoReturn:
    """Check a text file of one item a line, in any order."""

    def problem(text: str) -> str:
        found = [line.strip() for line in text.splitlines() if line.strip()]
        return _mismatch("line", found, expected)

    _finish(name, problem)


def _mismatch(what: str, found: list[str], expected: Collection[str]) -> str:
    if extra := [item for item in found if item not in expected]:
        return f"a {what} should not be there: {extra[0]!r}"
    if len(found) != len(set(found)):
        return f"a {what} is repeated"
    if len(found) != len(expected):
        return f"at least one {what} is missing"
    return ""


def _equal(found: str, expected: float | str) -> bool:
    if isinstance(expected, str):
        return found == expected
    try:
        return math.isclose(float(found), expected, abs_tol=0.0001)
    except ValueError:
        return False


def _finish(name: str, problem: Callable[[str], str]) -> NoReturn:
    try:
        why = problem(Path(sys.argv[1], name).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {name}: {error}"
    print(why or f"{name} is correct")
    sys.exit(1 if why else 0)
