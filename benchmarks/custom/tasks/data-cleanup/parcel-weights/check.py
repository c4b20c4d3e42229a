"""Conventions: day start.

One parcel stamped on Tuesday is Monday's, and two stamped on Wednesday are Tuesday's.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "P-8804": 2.4,
    "P-8805": 1.28,
    "P-8806": 4.99,
    "P-8807": 7.85,
    "P-8808": 0.46,
    "P-8809": 1.91,
    "P-8810": 12.6,
}

compare.table("weights.csv", "parcel,kg", EXPECTED)
