"""Trap: credit notes are exported without a sign. Like payments, they reduce the
balance.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "balances.csv"
EXPECTED = {
    "Brackwell Timber": 1243.25,
    "Fennick Print": 448.0,
    "Orla Freight": 455.0,
    "Sable Tools": 0.0,
}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["supplier", "balance"]:
        return "the header must be supplier,balance"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for supplier, balance in rows:
        if not math.isclose(float(balance), EXPECTED[supplier], abs_tol=0.0001):
            return f"wrong balance for {supplier}: got {balance!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
