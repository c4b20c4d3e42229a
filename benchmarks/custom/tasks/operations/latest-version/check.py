"""Conventions: none.

Trap: sorted as text or as decimals, 1.9 comes after 1.10.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = ["1.10.1"]

compare.lines("latest.txt", EXPECTED)
