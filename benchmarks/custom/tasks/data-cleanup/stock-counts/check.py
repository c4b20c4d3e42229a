"""Conventions: old labels, second person.

Two SKUs are retired, and two shelves are self-signed.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "ASM-250": 168,
    "BRK-250": 276,
    "EGR-250": 48,
    "DIM-250": 110,
    "DAR-100": 20,
    "JAS-100": 9,
}

compare.table("stock.csv", "sku,quantity", EXPECTED)
