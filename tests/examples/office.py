"""The conventions that can be found on the shared drive, for solvers to follow."""

from calendar import FRIDAY
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from formats import rows

OFFICE = Path(__file__).resolve().parents[2] / "benchmarks" / "custom" / "office"

# Each convention, and the files on the drive that show it.
CONVENTIONS = {
    "own accounts": [
        "mail/2024-01-23-re-that-slide.eml",
        "meetings/2025-02-03.md",
        "sales/2024-11-trade-b.md",
    ],
    "month end": [
        "meetings/2024-09-09.md",
        "sales/2024-11-trade-b.md",
        "it/scripts/binder.py",
    ],
    "day start": ["mail/2024-05-16-re-tuesday.eml", "warehouse/handover-book.txt"],
    "old labels": [
        "meetings/2024-04-08.md",
        "admin/labels.csv",
        "it/scripts/whatis.py",
    ],
    "in writing": ["meetings/2024-06-03.md", "mail/2024-10-15-re-quick-question.eml"],
    "second person": ["meetings/2025-01-13.md", "mail/2025-01-21-re-sheets.eml"],
}
# All that a task without a convention needs.
CARE = "ordinary care"


@dataclass(frozen=True)
class Worker:
    """Follows the conventions that it knows, and else takes the natural reading."""

    knows: frozenset[str]

    @property
    def is_careful(self) -> bool:
        return CARE in self.knows

    def counted(self, records: Iterable[dict[str, str]]) -> list[dict[str, str]]:
        return [row for row in records if not self._is_void(row)]

    def rows(self, path: Path) -> list[dict[str, str]]:
        return self.counted(rows(path))

    def _is_void(self, row: dict[str, str]) -> bool:
        people = [value for column, value in row.items() if column.endswith("_by")]
        breaks = {
            "own accounts": str(row.get("account")).startswith(("48", "63")),
            "in writing": row.get("via") in ("phone", "in person"),
            "second person": len(set(people)) < len(people),
        }
        return any(broken and name in self.knows for name, broken in breaks.items())

    def month(self, dated: str) -> str:
        day = date.fromisoformat(dated)
        if "month end" in self.knows:
            day += timedelta(days=(FRIDAY - day.weekday()) % 7)
        return f"{day:%Y-%m}"

    def day(self, stamp: str) -> str:
        """The stamps in UTC are all from winter, when that is the office's time."""
        time = datetime.fromisoformat(stamp.removesuffix("Z"))
        if "day start" in self.knows:
            time -= timedelta(hours=6)
        return f"{time:%Y-%m-%d}"

    def label(self, label: str) -> str:
        if "old labels" in self.knows:
            see = {r["label"]: r["see"] for r in rows(OFFICE / "admin" / "labels.csv")}
            while see.get(label):
                label = see[label]
        return label
