"""Conventions: own accounts.

One German and one Irish reseller are our own.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "Germany": 4,
    "France": 4,
    "Namibia": 2,
    "Norway": 2,
    "Ireland": 2,
    "Unknown": 2,
}

compare.table("counts.csv", "country,resellers", EXPECTED)
