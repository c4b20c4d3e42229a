"""Conventions: month end.

August runs from 26 July to 29 August.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = [
    "keep filters when changing page",
    "export invoices as CSV",
    "round tax on each invoice line",
    "reorder with one click",
    "show brewing times on small screens",
]

compare.lines("changes.txt", EXPECTED)
