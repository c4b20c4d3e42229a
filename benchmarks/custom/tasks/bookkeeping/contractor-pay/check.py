"""Conventions: day start, second person.

A shift in the small hours lies at each end of the week, and two lines are self-signed.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"Anouk": 434.6, "Celeste": 296.4, "Bashir": 361.2}

compare.table("pay.csv", "contractor,pay", EXPECTED)
