"""Conventions: in writing.

Two customers' newest addresses were only spoken.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "2210": "purchasing@harbour.example.com",
    "3175": "hello@tiltedkettle.example.com",
    "5120": "shop@marlowdeli.example.com",
    "1468": "team@saltgrass.example.com",
    "7309": "thomas@foxglove.example.com",
    "6471": "bar@windlass.example.com",
    "5583": "bake@tansyrye.example.com",
}

compare.table("emails.csv", "account,email", EXPECTED)
