"""Conventions: day start, old labels.

Three errors belong to the date before their stamp, and two services have old names.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"search": 4, "checkout": 2, "catalog": 0, "mailer": 3}

compare.table("errors.csv", "service,errors", EXPECTED)
