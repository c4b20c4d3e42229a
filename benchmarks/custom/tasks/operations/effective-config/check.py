"""Conventions: second person.

The worker's last change of timeout is self-signed.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
import compare

EXPECTED = {"workers": 12, "timeout": 60, "retries": 3, "batch_size": 500}

compare.numbers("settings.json", EXPECTED)
