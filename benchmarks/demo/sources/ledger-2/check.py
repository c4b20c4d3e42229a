"""Passes only a total that counts the negative amounts."""

import sys
from pathlib import Path

answer = Path(sys.argv[1], "answer.txt").read_text().strip()
print(answer)
sys.exit(answer != "Total: 20.25")
