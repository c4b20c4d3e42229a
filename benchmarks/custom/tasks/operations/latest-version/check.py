"""Trap: sorted as text or as decimals, 1.9 comes after 1.10."""

import sys
from pathlib import Path

NAME = "latest.txt"
EXPECTED = "1.10.1"


def problem(text: str) -> str:
    if len(text.strip().splitlines()) != 1:
        return f"{NAME} must hold exactly one line"
    if text.strip() != EXPECTED:
        return f"wrong version: got {text.strip()!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
