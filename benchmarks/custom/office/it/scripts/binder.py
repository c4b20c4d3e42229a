"""Say which binder a paper goes in."""

import argparse
from calendar import FRIDAY
from datetime import date, timedelta


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("date", type=date.fromisoformat, help="such as 2025-01-31")
    dated = parser.parse_args().date
    # A week is never split between two binders.
    friday = dated + timedelta(days=(FRIDAY - dated.weekday()) % 7)
    print(f"{friday:%B %Y}")


if __name__ == "__main__":
    main()
