"""Prints each file that it is given as text: Word, Excel, PowerPoint, PDF, e-mail."""

import os
import sys

READER = "harness2"

os.execvp(READER, [READER, "read", *sys.argv[1:]])
