"""Trap: each department ends in a subtotal row with no account number, so summing
every row doubles the cost. The only row that says "Total" is a real expense.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "departments.csv"
EXPECTED = {"Marketing": 3995.6, "Support": 1264.8, "Workshop": 2533.25}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["department", "cost"]:
        return "the header must be department,cost"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for department, cost in rows:
        if not math.isclose(float(cost), EXPECTED[department], abs_tol=0.0001):
            return f"wrong cost for {department}: got {cost!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
