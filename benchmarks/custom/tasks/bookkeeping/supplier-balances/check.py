"""Conventions: none.

Trap: credit notes are exported without a sign. Like payments, they reduce the balance.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "Alderby Tins": 1243.25,
    "Foxhole Print": 448.0,
    "Orla Freight": 455.0,
    "Sable Tools": 0.0,
}

compare.table("balances.csv", "supplier,balance", EXPECTED)
