"""Say what a label stands for, from Wen's list."""

import argparse
import csv
from pathlib import Path

LIST = Path(__file__).resolve().parents[2] / "admin" / "labels.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("label", nargs="+")
    with LIST.open(encoding="utf-8", newline="") as file:
        known = {row["label"].lower(): row for row in csv.DictReader(file)}
    for label in parser.parse_args().label:
        row = known.get(label.lower())
        if row is None:
            print(f"{label}: not on the list")
            continue
        # Some have been given up twice.
        while row["see"]:
            row = known[row["see"].lower()]
        now = "" if row["label"].lower() == label.lower() else f"now {row['label']}, "
        print(f"{label}: {now}{row['kind']}, {row['description']}")


if __name__ == "__main__":
    main()
