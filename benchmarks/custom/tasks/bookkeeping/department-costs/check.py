"""Conventions: month end, old labels.

The quarter runs from 29 March to 27 June. Despatch is now Warehouse, and Events is,
by way of Promotions, Marketing.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "Warehouse": 2111.95,
    "Marketing": 3507.8,
    "Finance": 3464.0,
    "IT": 2798.0,
    "Sales": 758.4,
}

compare.table("departments.csv", "department,cost", EXPECTED)
