"""Trap: amounts in parentheses are refunds. Stripping the punctuation turns them
into charges.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "spend.csv"
EXPECTED = {"Meals": 139.15, "Office": 253.65, "Software": 265.0, "Travel": 631.4}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["category", "net_spend"]:
        return "the header must be category,net_spend"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for category, net_spend in rows:
        if not math.isclose(float(net_spend), EXPECTED[category], abs_tol=0.0001):
            return f"wrong net_spend for {category}: got {net_spend!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
