"""Verify that each example task's check passes good work and fails bad work.

Run as `python3 tests/examples/verify.py`. A task `<area>/<some-task>` needs a
function `some_task` in the SOLVERS list of its area's module.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import bookkeeping
import data_cleanup
import operations
from formats import Output, lines, read

TASKS = Path(__file__).resolve().parents[2] / "benchmarks" / "custom" / "tasks"
SOLVERS = {
    f"{area.__name__}/{solve.__name__}".replace("_", "-"): solve
    for area in (bookkeeping, data_cleanup, operations)
    for solve in area.SOLVERS
}


def variants(name: str, good: str) -> Iterator[tuple[str, str, bool]]:
    """Yield a label, a variation on the right answer, and whether it should pass."""
    first, *rest = good.splitlines()
    yield "careful output", good, True
    yield "BOM and CRLF", "\ufeff" + good.replace("\n", "\r\n"), True
    yield "trailing blank lines", good + "\n \n\n", True
    padded = (f" {line.replace(',', ' , ')} " for line in [first, *rest])
    yield "spaces round cells", lines(padded), True
    yield "empty file", "", False
    yield "garbage text", 'not, the "answer\n{[\n', False
    yield "wrong JSON shape", "[null]", False
    yield "last line dropped", lines([first, *rest][:-1]), False
    yield "last line repeated", lines([first, *rest, [first, *rest][-1]]), False
    if name.endswith(".csv"):
        # The timeline is the only deliverable whose brief sets an order.
        yield "rows reversed", lines([first, *rest[::-1]]), name != "timeline.csv"
        keys = [line.split(",")[0] for line in rest]
        yield "short rows", lines([first, *keys]), False
        for value in ("nan", "unknown"):
            yield (
                f"{value} values",
                lines([first, *(f"{k},{value}" for k in keys)]),
                False,
            )


def faults(task: Path, solve: Callable[[Path, bool], Output]) -> Iterator[str]:
    name, good = solve(task / "files", True)
    _, careless = solve(task / "files", False)
    if f"`output/{name}`" not in read(task / "TASK.md"):
        yield f"the brief does not name output/{name}"
    cases = [
        ("empty folder", None, False),
        ("garbage bytes", bytes(range(256)), False),
        ("careless output", careless.encode(), False),
        *((label, text.encode(), ok) for label, text, ok in variants(name, good)),
    ]
    for label, content, should_pass in cases:
        with tempfile.TemporaryDirectory() as folder:
            if content is not None:
                Path(folder, name).write_bytes(content)
            run = subprocess.run(
                [sys.executable, "-B", str(task / "check.py"), folder],
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=30,
                check=False,
            )
        said = run.stdout + run.stderr
        if (run.returncode == 0) != should_pass:
            yield f"{label} should {'pass' if should_pass else 'fail'}: {said!r}"
        if "Traceback" in said or len(said.strip().splitlines()) != 1:
            yield f"{label} should print one plain line: {said!r}"


def main() -> int:
    tasks = {f"{p.parent.name}/{p.name}" for p in TASKS.glob("*/*") if p.is_dir()}
    errors = [f"{task}: no solver" for task in sorted(tasks - SOLVERS.keys())]
    errors += [f"{task}: no task folder" for task in sorted(SOLVERS.keys() - tasks)]
    for task in sorted(tasks & SOLVERS.keys()):
        errors += [f"{task}: {fault}" for fault in faults(TASKS / task, SOLVERS[task])]
    if errors:
        print(lines(errors), end="", file=sys.stderr)
        return 1
    print(f"{len(tasks)} tasks verified")
    return 0


if __name__ == "__main__":
    sys.exit(main())
