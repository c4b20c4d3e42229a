"""Trap: a later email corrects an amount, a due date and a payment in the register."""

import csv
import math
import sys
from pathlib import Path

NAME = "overdue.csv"
EXPECTED = {"INV-302": 390.0, "INV-303": 1150.0, "INV-304": 840.0, "INV-306": 310.25}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["invoice", "outstanding"]:
        return "the header must be invoice,outstanding"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for invoice, outstanding in rows:
        if not math.isclose(float(outstanding), EXPECTED[invoice], abs_tol=0.0001):
            return f"wrong outstanding for {invoice}: got {outstanding!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
