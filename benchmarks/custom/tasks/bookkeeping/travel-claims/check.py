"""Conventions: month end, second person.

The last two receipts belong to October, and two others are self-signed.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"Oskar": 245.95, "Jonah": 120.5, "Greta": 176.2}

compare.table("claims.csv", "employee,reimbursement", EXPECTED)
