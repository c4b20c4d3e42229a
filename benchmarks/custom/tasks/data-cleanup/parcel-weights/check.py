"""Trap: units are mixed, and the weights with no unit are pounds, as only the
README says.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "weights.csv"
EXPECTED = {
    "P-01": 2.4,
    "P-02": 0.85,
    "P-03": 4.99,
    "P-04": 12.75,
    "P-05": 2.04,
    "P-06": 1.32,
    "P-07": 3.2,
    "P-08": 9.07,
}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["parcel", "kg"]:
        return "the header must be parcel,kg"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for parcel, kg in rows:
        if not math.isclose(float(kg), EXPECTED[parcel], abs_tol=0.0001):
            return f"wrong kg for {parcel}: got {kg!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
