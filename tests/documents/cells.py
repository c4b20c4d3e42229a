"""Measures the share of workbooks' cells that harness2 reads as LibreOffice shows them.

Usage: cells.py HARNESS2 TOOLS. It prints JSON.
"""

import csv
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import openpyxl.utils

# UTF-8, every sheet, and each cell as it is shown.
AS_SHOWN = (
    "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,true,false,false,-1"
)
NUMBER = re.compile(r"-?\d+(\.\d+)?(E[+-]\d+)?")
US_DATE = re.compile(r"(\d+)/(\d+)/(\d{4})")

Cells = dict[tuple[int, int], str]


def our_sheets(harness2: str, path: Path) -> dict[str, Cells]:
    text = subprocess.run(
        [harness2, "read", path], capture_output=True, text=True, check=False
    ).stdout
    sheets: dict[str, Cells] = {}
    for block in re.split(r"(?m)^## Sheet: ", text)[1:]:
        name, *lines = block.split("\n")
        cells = sheets[name.removesuffix(" (hidden)")] = {}
        for row, *values in (re.split(r" \|(?= |$)", line) for line in lines):
            for column, value in enumerate(values if row.isdigit() else []):
                if far := re.match(r" ([A-Z]{1,3}): (.*)", value):
                    cells[
                        int(row) - 1,
                        openpyxl.utils.column_index_from_string(far[1]) - 1,
                    ] = far[2]
                cells.setdefault((int(row) - 1, column), value)
    return sheets


def their_cells(file: Path) -> Iterator[tuple[tuple[int, int], str]]:
    with file.open(encoding="utf-8", newline="") as lines:
        for row, values in enumerate(csv.reader(lines)):
            yield from (
                ((row, column), value)
                for column, value in enumerate(values)
                if value.strip()
            )


def agree(ours: str, theirs: str) -> bool:
    """Ours may add the exact value and the formula. A date in the system's own style may be in any."""
    ours = re.sub(r" ?\[=.*\]$", "", ours).replace("\\|", "|").replace("<br>", " ")
    shown = re.sub(r" \([-\d.]+\)$", "", ours)
    if (
        NUMBER.fullmatch(theirs)
        and NUMBER.fullmatch(shown.strip())
        and len(theirs) > 12
    ):
        return abs(float(shown) - float(theirs)) <= abs(float(theirs)) * 1e-13
    in_iso = US_DATE.sub(lambda day: f"{day[3]}-{day[1]:0>2}-{day[2]:0>2}", theirs)
    return any(
        "".join(a.split()) == "".join(b.split())
        for a in (ours, shown)
        for b in (theirs, in_iso)
    )


def main(harness2: str, tools: Path) -> None:
    found = [
        path
        for part in ("documents", "workbooks")
        for path in sorted((tools / part).rglob("*.xls*"))
    ]
    total, differences = 0, []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        copies = [
            Path(shutil.copy(path, scratch / f"{n}{path.suffix}"))
            for n, path in enumerate(found)
        ]
        profile = f"-env:UserInstallation=file://{scratch}/profile"
        subprocess.run(
            [
                "soffice",
                profile,
                "--convert-to",
                AS_SHOWN,
                "--outdir",
                scratch,
                *copies,
            ],
            capture_output=True,
            check=True,
        )
        for path, copy in zip(found, copies, strict=True):
            sheets = our_sheets(harness2, copy)
            for file in scratch.glob(f"{copy.stem}-*.csv"):
                cells = sheets.get(file.stem.split("-", 1)[1], {})
                for place, theirs in their_cells(file):
                    total += 1
                    if not agree(cells.get(place, ""), theirs):
                        differences.append([path.name, cells.get(place, ""), theirs])
    record = {
        "workbooks": len(found),
        "cells": total,
        "agreement": 1 - len(differences) / total,
        "differences": differences,
    }
    print(json.dumps(record))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
