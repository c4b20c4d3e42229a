"""Trap: entries span several lines, and their indented lines quote other errors.
Counting lines that contain ERROR gives too many.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "errors.csv"
EXPECTED = {"api": 3, "billing": 2, "mailer": 0, "search": 1}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["service", "errors"]:
        return "the header must be service,errors"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for service, errors in rows:
        if not math.isclose(float(errors), EXPECTED[service], abs_tol=0.0001):
            return f"wrong errors for {service}: got {errors!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
