"""Trap: NA is Namibia, though data tools often read it as a missing value. Only the
blank, N/A and the dash mean that no country was recorded.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "counts.csv"
EXPECTED = {"Germany": 3, "Namibia": 2, "Norway": 1, "South Africa": 2, "Unknown": 3}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["country", "resellers"]:
        return "the header must be country,resellers"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for country, resellers in rows:
        if not math.isclose(float(resellers), EXPECTED[country], abs_tol=0.0001):
            return f"wrong resellers for {country}: got {resellers!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
