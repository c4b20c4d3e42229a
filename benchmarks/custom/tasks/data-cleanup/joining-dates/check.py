"""Conventions: none.

Trap: the order of day and month depends on the branch. Guessing it from each value
silently swaps the ambiguous dates.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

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

compare.table("joined.csv", "member,joined", EXPECTED)
