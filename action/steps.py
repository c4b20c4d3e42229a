"""The steps of the GitHub Action. The one argument names a step."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

ENV = os.environ
TEMP = Path(ENV["RUNNER_TEMP"])
SOURCE = Path(ENV["GITHUB_ACTION_PATH"])
EVENT = json.loads(Path(ENV["GITHUB_EVENT_PATH"]).read_text())
INSTALLED = TEMP / "harness2-program"
COMMENT = TEMP / "harness2-comment.md"
UNCHANGED = "nothing that the agent loads has changed"
PAGE = 100


def output(name: str, value: object) -> None:
    with open(ENV["GITHUB_OUTPUT"], "a") as file:
        print(f"{name}={value}", file=file)


def plan() -> None:
    request = EVENT.get("pull_request")
    if request is None:
        sys.exit("::error::This action runs on the event pull_request.")
    # A fork's hooks and settings could send the key anywhere. A deleted fork has no repo.
    if (request["head"]["repo"] or {}).get("id") != request["base"]["repo"]["id"]:
        print("::notice::A fork gets no key, so its harness was not evaluated.")
        return
    output("base", base_of(request))
    folders = ("src", "benchmarks", "seeds", "proto")
    files = [path for folder in folders for path in SOURCE.glob(f"{folder}/**/*")]
    files += [SOURCE / name for name in ("Cargo.toml", "Cargo.lock", "build.rs")]
    contents = (path.read_bytes() for path in sorted(files) if path.is_file())
    output("source", hashlib.sha256(b"".join(contents)).hexdigest())
    output("id", hashlib.sha256(ENV["IDENTITY"].encode()).hexdigest()[:16])


def git(*args: str) -> list[str]:
    line = ["git", "-C", ENV["PROJECT"], *args]
    return subprocess.check_output(line, text=True).split()


def base_of(request: Any) -> str:
    """The commit from which the checkout differs by the pull request alone."""
    head, *parents = git("rev-list", "--parents", "--max-count=1", "HEAD")
    if head == request["head"]["sha"]:
        return git("merge-base", "HEAD", request["base"]["sha"])[0]
    if parents[1:] != [request["head"]["sha"]]:
        sys.exit("::error::Check out the pull request, with `fetch-depth: 0`.")
    return parents[0]


def program() -> str | None:
    return shutil.which("harness2") or shutil.which(INSTALLED / "bin" / "harness2")


def install() -> None:
    if program() is None:
        line = ["cargo", "install", "--locked", "--path", ".", "--root", str(INSTALLED)]
        subprocess.run(line, cwd=SOURCE, check=True)


def evaluate() -> None:
    env = {name: value for name, value in ENV.items() if name != "SETTINGS"}
    env["HARNESS2_RUNS_DIR"] = str(TEMP / "harness2-runs")
    for number, line in enumerate(ENV["SETTINGS"].splitlines(), 1):
        name, equals, value = (part.strip() for part in line.partition("="))
        if equals:
            env[name] = value
        elif name:
            sys.exit(f"::error::Line {number} of `settings` is not NAME=value.")
    flags = ["--base", ENV["BASE"], "--max-usd", ENV["MAX_USD"], "--markdown"]
    flags += ["--fail-on", ENV["FAIL_ON"]] if ENV["FAIL_ON"] else []
    command = [str(program()), "eval", "--project", ".", *flags]
    with COMMENT.open("w") as file:
        ran = subprocess.run(
            command + shlex.split(ENV["ARGS"]),
            cwd=ENV["PROJECT"],
            env=env,
            stdout=file,
            check=False,
        )
    output("status", ran.returncode)


def call(method: str, path: str, body: str | None = None) -> Any:
    request = urllib.request.Request(
        f"{ENV['GITHUB_API_URL']}/repos/{ENV['GITHUB_REPOSITORY']}/issues/{path}",
        None if body is None else json.dumps({"body": body}).encode(),
        {"authorization": f"Bearer {ENV['TOKEN']}", "content-type": "application/json"},
        method=method,
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def trusted_comments(number: int) -> Iterator[Any]:
    """Anyone can write a comment that looks like ours."""
    for page in count(1):
        comments = call("GET", f"{number}/comments?per_page={PAGE}&page={page}")
        for comment in comments:
            is_member = comment["author_association"] in ("OWNER", "MEMBER")
            if is_member or comment["user"]["type"] == "Bot":
                yield comment
        if len(comments) < PAGE:
            return


def comment() -> None:
    status, words = int(ENV["STATUS"]), COMMENT.read_text()
    is_unchanged = UNCHANGED in words.partition("<details>")[0]
    if status not in (0, 4):
        words += "\n**The evaluation did not finish.** The job's log says why.\n"
    with open(ENV["GITHUB_STEP_SUMMARY"], "a") as summary:
        summary.write(words)
    mark, number = f"<!-- harness2 {ENV['ID']} -->\n", EVENT["pull_request"]["number"]
    try:
        ours = (it for it in trusted_comments(number) if it["body"].startswith(mark))
        if earlier := next(ours, None):
            call("PATCH", f"comments/{earlier['id']}", mark + words)
        elif not is_unchanged:
            call("POST", f"{number}/comments", mark + words)
    except urllib.error.URLError as error:
        print(f"::warning::No comment ({error}). It needs `pull-requests: write`.")
    sys.exit(status)


STEPS = {step.__name__: step for step in (plan, install, evaluate, comment)}
STEPS[sys.argv[1]]()
