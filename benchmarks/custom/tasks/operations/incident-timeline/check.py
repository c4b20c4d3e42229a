"""Conventions: day start.

PX-2 is Monday's, and DB-4 is Tuesday's.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {
    "DB-2": "2025-11-11T10:38:45Z",
    "PX-3": "2025-11-11T10:41:10Z",
    "PG-1": "2025-11-11T10:43:00Z",
    "PX-4": "2025-11-11T10:58:30Z",
    "DB-3": "2025-11-11T15:55:20Z",
    "PG-2": "2025-11-11T16:02:15Z",
    "PX-5": "2025-11-11T19:09:00Z",
    "PG-3": "2025-11-11T21:15:40Z",
    "DB-4": "2025-11-12T02:14:50Z",
}

compare.table("timeline.csv", "event,utc", EXPECTED, ordered=True)
