"""Reading and writing shared by the solvers."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path

# A deliverable's file name and its text.
Output = tuple[str, str]


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(read(path))))


def table(header: str, values: Mapping[str, object]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([header.split(","), *values.items()])
    return out.getvalue()


def lines(values: Iterable[str]) -> str:
    return "".join(f"{value}\n" for value in values)
