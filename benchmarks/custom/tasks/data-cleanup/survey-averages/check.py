"""Trap: 8 and 9 look like high ratings, but the codebook makes them codes for a
missing answer.
"""

import csv
import math
import sys
from pathlib import Path

NAME = "ratings.csv"
EXPECTED = {"Joinery": 4.5, "Pottery": 5.67, "Weaving": 6.25}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["workshop", "average"]:
        return "the header must be workshop,average"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for workshop, average in rows:
        if not math.isclose(float(average), EXPECTED[workshop], abs_tol=0.0001):
            return f"wrong average for {workshop}: got {average!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
