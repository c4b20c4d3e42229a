"""Conventions: none.

Trap: the first and the last port lines are commented out.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = ["8443"]

compare.lines("port.txt", EXPECTED)
