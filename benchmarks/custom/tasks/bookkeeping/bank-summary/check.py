"""Conventions: month end.

May runs from 26 April to 30 May. The exports also overlap by three transactions.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"transactions": 14, "money_in": 5269.3, "money_out": 5147.0}

compare.numbers("summary.json", EXPECTED)
