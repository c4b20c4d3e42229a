"""Trap: receipts are in three currencies, and the two rates are quoted in opposite
directions.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "claims.csv"
EXPECTED = {"Imani": 271.0, "Jonas": 452.5, "Petra": 140.2}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != [
        "employee",
        "reimbursement",
    ]:
        return "the header must be employee,reimbursement"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for employee, reimbursement in rows:
        if not math.isclose(float(reimbursement), EXPECTED[employee], abs_tol=0.0001):
            return f"wrong reimbursement for {employee}: got {reimbursement!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
