"""Trap: two weeks were submitted again under new sheet ids. The later sheet
replaces the earlier one.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "pay.csv"
EXPECTED = {"Anouk": 5983.0, "Bilal": 3104.0, "Cora": 2530.0}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["contractor", "pay"]:
        return "the header must be contractor,pay"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for contractor, pay in rows:
        if not math.isclose(float(pay), EXPECTED[contractor], abs_tol=0.0001):
            return f"wrong pay for {contractor}: got {pay!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
