"""Trap: SKUs are text. Read as numbers they lose their leading zeros, and 00417
merges with 0417.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "stock.csv"
EXPECTED = {"00417": 74, "00982": 0, "01150": 32, "0417": 31, "20031": 148, "20764": 18}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["sku", "quantity"]:
        return "the header must be sku,quantity"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for sku, quantity in rows:
        if not math.isclose(float(quantity), EXPECTED[sku], abs_tol=0.0001):
            return f"wrong quantity for {sku}: got {quantity!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
