"""Trap: durations mix microseconds, milliseconds, seconds and minutes, so the
largest number is not the slowest request.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "slowest.csv"
EXPECTED = {"/health": 3.5, "/orders": 1250.0, "/reports": 64000.0, "/search": 655.0}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["path", "ms"]:
        return "the header must be path,ms"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for path, ms in rows:
        if not math.isclose(float(ms), EXPECTED[path], abs_tol=0.0001):
            return f"wrong ms for {path}: got {ms!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
