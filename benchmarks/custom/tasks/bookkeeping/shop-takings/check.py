"""Conventions: own accounts, day start.

Three charges are our own, and four belong to the date before their stamp.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"2025-11-10": 97.25, "2025-11-11": 122.5, "2025-11-12": 96.0}

compare.table("takings.csv", "date,total", EXPECTED)
