"""Verify that each example task's check passes good work and fails bad work.

Run as `python3 tests/examples/verify.py`. A task `<area>/<some-task>` needs a
function `some_task` in the SOLVERS list of its area's module. Its check starts by
naming the conventions that it hangs on, or "none".
"""

import io
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import bookkeeping
import data_cleanup
import operations
from formats import Output, lines, read
from office import CARE, CONVENTIONS, OFFICE, Worker

ROOT = Path(__file__).resolve().parents[2]
TASKS = ROOT / "benchmarks" / "custom" / "tasks"
HARNESS = ROOT / "examples" / "conventions" / "AGENTS.md"
EVERYTHING = frozenset([*CONVENTIONS, CARE])


@dataclass(frozen=True)
class Solver:
    solve: Callable[[Path, Worker], Output]

    def __call__(self, files: Path, careful: bool) -> Output:
        return self.solve(files, Worker(EVERYTHING if careful else frozenset()))

    def ignoring(self, files: Path, convention: str) -> Output:
        return self.solve(files, Worker(EVERYTHING - {convention}))


SOLVERS = {
    f"{area.__name__}/{solve.__name__}".replace("_", "-"): Solver(solve)
    for area in (bookkeeping, data_cleanup, operations)
    for solve in area.SOLVERS
}


def hangs_on(task: Path) -> list[str]:
    named = re.match(r'"""Conventions: ([^.]+)\.', read(task / "check.py"))
    return named[1].split(", ") if named else []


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


def run_here(check: Path, folder: str) -> tuple[bool, str]:
    """Run a check in this process, since a new one for each case is slow."""
    said, status = io.StringIO(), None
    with (
        patch.object(sys, "argv", [str(check), folder]),
        patch.object(sys, "path", sys.path.copy()),
        redirect_stdout(said),
        redirect_stderr(said),
    ):
        try:
            runpy.run_path(str(check), run_name="__main__")
        except SystemExit as stop:
            status = stop.code
    return not status, said.getvalue()


def run_apart(check: Path, folder: str) -> tuple[bool, str]:
    """Run a check as harness2 does."""
    run = subprocess.run(
        [sys.executable, "-B", str(check), folder],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=30,
        check=False,
    )
    return run.returncode == 0, run.stdout + run.stderr


def faults(task: Path, solve: Solver) -> Iterator[str]:
    files, named = task / "files", hangs_on(task)
    name, good = solve(files, True)
    if f"`output/{name}`" not in read(task / "TASK.md"):
        yield f"the brief does not name output/{name}"
    if named != ["none"] and not (named and set(named) <= CONVENTIONS.keys()):
        yield "the check must start by naming its conventions"
    cases = [
        ("empty folder", None, False),
        ("garbage bytes", bytes(range(256)), False),
        ("careless output", solve(files, False)[1].encode(), False),
        *(
            (f"ignoring {c}", solve.ignoring(files, c)[1].encode(), c not in named)
            for c in CONVENTIONS
        ),
        *((label, text.encode(), ok) for label, text, ok in variants(name, good)),
    ]
    for label, content, should_pass in cases:
        run = run_apart if label == "careful output" else run_here
        with tempfile.TemporaryDirectory() as folder:
            if content is not None:
                Path(folder, name).write_bytes(content)
            passed, said = run(task / "check.py", folder)
        if passed != should_pass:
            yield f"{label} should {'pass' if should_pass else 'fail'}: {said!r}"
        if len(said.strip().splitlines()) != 1:
            yield f"{label} should print one plain line: {said!r}"


def convention_faults(convention: str, tasks: list[str]) -> Iterator[str]:
    # What is learned on some tasks can only show on others if it recurs.
    decided = [task for task in tasks if convention in hangs_on(TASKS / task)]
    if len(decided) < 4 or len({task.split("/")[0] for task in decided}) < 2:
        yield "must decide at least four tasks, in more than one domain"
    if f"**{convention}.**" not in read(HARNESS).lower():
        yield "is not in the harness"
    for source in CONVENTIONS[convention]:
        if not (OFFICE / source).is_file():
            yield f"{source} is not on the shared drive"


def main() -> int:
    # All that lies among the tasks is compiled into the binary, a cache too.
    sys.dont_write_bytecode = True
    tasks = {f"{p.parent.name}/{p.name}" for p in TASKS.glob("*/*") if p.is_dir()}
    errors = [f"{task}: no solver" for task in sorted(tasks - SOLVERS.keys())]
    errors += [f"{task}: no task folder" for task in sorted(SOLVERS.keys() - tasks)]
    solved = sorted(tasks & SOLVERS.keys())
    for task in solved:
        errors += [f"{task}: {fault}" for fault in faults(TASKS / task, SOLVERS[task])]
    for name in CONVENTIONS:
        errors += [f"{name}: {fault}" for fault in convention_faults(name, solved)]
    if len({read(TASKS / task / "TASK.md") for task in solved}) < len(solved):
        errors.append("two tasks have the same brief")
    if errors:
        print(lines(errors), end="", file=sys.stderr)
        return 1
    print(f"{len(tasks)} tasks verified")
    return 0


if __name__ == "__main__":
    sys.exit(main())
