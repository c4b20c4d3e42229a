"""Trap: addresses differ in case and stray spaces in both files. They must be
normalised before they are compared, not after.
"""

import sys
from pathlib import Path

NAME = "recipients.txt"
EXPECTED = [
    "ada.voss@example.com",
    "ben.ito@example.com",
    "dev.rao@example.com",
    "farid@example.com",
    "hugo.lam@example.com",
]


def problem(text: str) -> str:
    found = [line.strip() for line in text.splitlines() if line.strip()]
    if len(found) != len(set(found)):
        return "a line is repeated"
    if extra := sorted(set(found) - set(EXPECTED)):
        return f"should not be listed: {extra}"
    if len(found) != len(EXPECTED):
        return "some recipients are missing"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
