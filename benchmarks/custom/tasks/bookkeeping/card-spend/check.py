"""Conventions: month end.

The last two charges belong to April.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"Travel": 631.4, "Office": 253.65, "Software": 265.0, "Meals": 139.15}

compare.table("spend.csv", "category,net_spend", EXPECTED)
