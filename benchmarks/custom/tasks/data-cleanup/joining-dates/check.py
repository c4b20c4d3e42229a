"""Trap: the order of day and month depends on the branch. Guessing it from each
value silently swaps the ambiguous dates.
"""

import csv
import sys
from pathlib import Path

NAME = "joined.csv"
EXPECTED = {
    "M-01": "2024-03-04",
    "M-02": "2024-04-03",
    "M-03": "2023-06-21",
    "M-04": "2023-11-28",
    "M-05": "2024-02-09",
    "M-06": "2024-01-12",
    "M-07": "2022-07-10",
    "M-08": "2022-11-05",
    "M-09": "2023-10-01",
}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["member", "joined"]:
        return "the header must be member,joined"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for member, joined in rows:
        if joined != EXPECTED[member]:
            return f"wrong joined for {member}: got {joined!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
