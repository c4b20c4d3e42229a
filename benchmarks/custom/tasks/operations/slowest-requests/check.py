"""Conventions: own accounts.

On two paths the slowest request is our own.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"/products": 745, "/search": 1080.0, "/checkout": 1420.0, "/orders": 2300.0}

compare.table("slowest.csv", "path,ms", EXPECTED)
