"""Trap: rows are in shop order, not date order, and the newest record may be blank.
Neither the first nor the last row per customer is safe to keep.
"""

import csv
import sys
from pathlib import Path

NAME = "emails.csv"
EXPECTED = {
    "K-11": "ada.voss@example.com",
    "K-12": "ben.ito@example.com",
    "K-13": "carla.m@example.com",
    "K-14": "dev.rao@example.com",
    "K-15": "elin@example.com",
    "K-16": "farid@example.com",
}


def problem(text: str) -> str:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    if not rows or [cell.lower() for cell in rows.pop(0)] != ["customer", "email"]:
        return "the header must be customer,email"
    if any(len(row) != 2 for row in rows):
        return "every row must have two cells"
    if sorted(row[0] for row in rows) != sorted(EXPECTED):
        return f"missing, extra or repeated rows: got {[row[0] for row in rows]}"
    for customer, email in rows:
        if email != EXPECTED[customer]:
            return f"wrong email for {customer}: got {email!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, csv.Error) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
