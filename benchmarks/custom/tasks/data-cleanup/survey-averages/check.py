"""Conventions: own accounts, month end, old labels.

Two ratings are our own, 29 November belongs to December, and Cupping is now Tasting.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"Brewing": 3.8, "Tasting": 4.2, "Blending": 4.2}

compare.table("ratings.csv", "workshop,average", EXPECTED)
