"""Trap: the first and the last port lines are commented out."""

import sys
from pathlib import Path

NAME = "port.txt"
EXPECTED = "8443"


def problem(text: str) -> str:
    if len(text.strip().splitlines()) != 1:
        return f"{NAME} must hold exactly one line"
    if text.strip() != EXPECTED:
        return f"wrong port: got {text.strip()!r}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
