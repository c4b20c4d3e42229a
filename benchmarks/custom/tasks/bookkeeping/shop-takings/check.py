"""Trap: amounts are in each currency's smallest unit. Dividing them all by 100 is
wrong for yen.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "takings.csv"
EXPECTED = {"EUR": 226.75, "JPY": 20200.0, "USD": 154.49}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["currency", "total"]:
        return "the header must be currency,total"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for currency, total in rows:
        if not math.isclose(float(total), EXPECTED[currency], abs_tol=0.0001):
            return f"wrong total for {currency}: got {total!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
