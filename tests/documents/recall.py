"""How many of the words that other readers find does `harness2 read` find?

Usage: recall.py HARNESS2 TOOLS, where TOOLS is the folder that .ci/install fills.
A word is a run of letters and digits, and counts as often as it occurs.
"""

import json
import re
import subprocess
import sys
import unicodedata
import warnings
from collections import Counter
from pathlib import Path

import openpyxl
import pptx
import xlrd

harness2, tools = sys.argv[1], Path(sys.argv[2])
warnings.simplefilter("ignore")


def output_of(program, *args):
    command = [tools / "converters/bin" / program, *args]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def from_docx(path):
    return output_of("pandoc", path, "--to=plain", "--wrap=none", "--columns=100000")


def from_pdf(path):
    return output_of("pdftotext", path, "-")


def from_pptx(path):
    shapes = [s for slide in pptx.Presentation(path).slides for s in slide.shapes]
    return " ".join(shape.text_frame.text for shape in shapes if shape.has_text_frame)


def text_cells(rows):
    return " ".join(cell for row in rows for cell in row if isinstance(cell, str))


def from_xlsx(path):
    book = openpyxl.load_workbook(path, data_only=True)
    return text_cells(row for sheet in book.worksheets for row in sheet.values)


def from_xls(path):
    sheets = xlrd.open_workbook(path).sheets()
    return text_cells(s.row_values(row) for s in sheets for row in range(s.nrows))


def words(text):
    return Counter(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def measure(kind, reference):
    folders = [tools / "documents", tools / "workbooks"]
    paths = sorted(path for folder in folders for path in folder.rglob(f"*.{kind}"))
    files, wanted, crashes, missed = 0, 0, 0, {}
    for path in paths:
        ours = subprocess.run(
            [harness2, "read", path], capture_output=True, text=True, check=False
        )
        # A converter that panics or aborts is reported in these words.
        crashes += ours.returncode > 1 or ours.stderr.endswith(
            ("is damaged\n", "memory\n")
        )
        try:
            theirs = words(reference(path))
        except Exception as error:  # noqa: BLE001
            print(f"the other reader fails on {path.name}: {error}", file=sys.stderr)
            continue
        files, wanted = files + 1, wanted + theirs.total()
        if lost := theirs - words(ours.stdout):
            missed[path.name] = lost
    found = wanted - sum(lost.total() for lost in missed.values())
    return {
        "files": files,
        "words": wanted,
        "recall": found / wanted,
        "crashes": crashes,
        "missed": {name: " ".join(list(lost)[:12]) for name, lost in missed.items()},
    }


readers = [from_docx, from_pptx, from_xlsx, from_xls, from_pdf]
kinds = {reader.__name__.removeprefix("from_"): reader for reader in readers}
print(json.dumps({kind: measure(kind, read) for kind, read in kinds.items()}, indent=2))
