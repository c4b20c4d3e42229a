"""Conventions: own accounts, in writing.

Two accounts are our own, and two moves were only phoned in.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "1468": "Sandmere",
    "2934": "Wexcombe",
    "3816": "Netherby Cross",
    "4957": "Wexcombe",
    "6125": "Upper Tarn",
    "7742": "Netherby Cross",
    "8056": "Gullhaven",
}

compare.table("towns.csv", "account,town", EXPECTED)
