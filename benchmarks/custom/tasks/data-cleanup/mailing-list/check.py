"""Conventions: own accounts.

Two of the sign-ups are our own.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = [
    "bake@tansyrye.example.com",
    "cook@oldmill.example.com",
    "crumb@cobble.example.com",
    "desk@paperheron.example.com",
    "eat@longtable.example.com",
    "mina@twolarks.example.com",
]

compare.lines("recipients.txt", EXPECTED)
