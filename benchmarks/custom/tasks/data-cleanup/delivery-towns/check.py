"""Trap: quoted fields hold commas and a line break, so splitting on commas or lines
shifts columns and invents a customer.
"""

import csv
import sys
from pathlib import Path

NAME = "towns.csv"
EXPECTED = {
    "C-101": "Ashwick",
    "C-102": "Brindle Bay",
    "C-103": "Ashwick",
    "C-104": "Corrow",
    "C-105": "Brindle Bay",
    "C-106": "Dunmere",
}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["customer", "town"]:
        return "the header must be customer,town"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for customer, town in rows:
        if town != EXPECTED[customer]:
            return f"wrong town for {customer}: got {town!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
