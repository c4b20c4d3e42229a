"""Trap: the sources use three time zones, and only the README gives the database's."""

import csv
import sys
from pathlib import Path

NAME = "timeline.csv"
EXPECTED = {
    "DB-1": "2025-07-08T22:38:45Z",
    "PX-1": "2025-07-08T22:41:10Z",
    "PG-1": "2025-07-08T22:43:00Z",
    "PG-2": "2025-07-08T22:47:15Z",
    "DB-2": "2025-07-08T22:55:20Z",
    "PX-2": "2025-07-08T22:58:30Z",
    "PX-3": "2025-07-08T23:09:00Z",
    "PG-3": "2025-07-08T23:15:40Z",
}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["event", "utc"]:
        return "the header must be event,utc"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    if [row[0] for row in rows] != list(EXPECTED):
        return "the rows are in the wrong order"
    for event, utc in rows:
        if utc != EXPECTED[event]:
            return f"wrong utc for {event}: got {utc!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
