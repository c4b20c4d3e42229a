"""Conventions: own accounts, in writing.

Two late invoices are our own, and two due dates were moved only by phone.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "F-3108": 412.5,
    "F-3119": 925.4,
    "F-3127": 274.8,
    "F-3131": 400.0,
    "F-3149": 362.1,
}

compare.table("overdue.csv", "invoice,outstanding", EXPECTED)
