"""Trap: local.ini overrides production.ini, while commented-out keys and the same
key in another section override nothing.
"""

import json
import math
import sys
from pathlib import Path

NAME = "settings.json"
EXPECTED = {"workers": 12, "timeout": 60, "retries": 3, "batch_size": 500}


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
