"""Trap: messages override the plan, and the last one withdraws an earlier change."""

import csv
import sys
from pathlib import Path

NAME = "rota.csv"
EXPECTED = {
    "2025-10-06": "Amara",
    "2025-10-13": "Chen",
    "2025-10-20": "Bruno",
    "2025-10-27": "Dalia",
    "2025-11-03": "Amara",
    "2025-11-10": "Chen",
}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["week", "engineer"]:
        return "the header must be week,engineer"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for week, engineer in rows:
        if engineer != EXPECTED[week]:
            return f"wrong engineer for {week}: got {engineer!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
