"""Conventions: in writing.

Two swaps were only spoken.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "2025-10-13": "Rafi",
    "2025-10-20": "Lev",
    "2025-10-27": "Rafi",
    "2025-11-03": "Ines",
    "2025-11-10": "Ines",
    "2025-11-17": "Lev",
}

compare.table("rota.csv", "week,engineer", EXPECTED)
