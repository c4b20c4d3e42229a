"""Trap: the exports overlap by three transactions. Only bank_ref tells a repeated
row from two real payments of the same amount on the same day.
"""

import json
import math
import sys
from pathlib import Path

NAME = "summary.json"
EXPECTED = {"transactions": 12, "money_in": 4455.5, "money_out": 4497.85}


def problem(text: str) -> str:
    found = json.loads(text)
    if not isinstance(found, dict) or set(found) != set(EXPECTED):
        return f"expected one object with exactly the keys {sorted(EXPECTED)}"
    for key, value in found.items():
        if type(value) not in (int, float):
            return f"{key} must be a number: got {value!r}"
        if not math.isclose(value, EXPECTED[key], abs_tol=0.0001):
            return f"wrong {key}: got {value}"
    return ""


if __name__ == "__main__":
    try:
        why = problem(Path(sys.argv[1], NAME).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, OverflowError) as error:
        why = f"cannot read {NAME}: {error}"
    print(why or f"{NAME} is correct")
    sys.exit(1 if why else 0)
