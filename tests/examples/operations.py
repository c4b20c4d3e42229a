"""Solvers for the operations tasks. With careful=False each falls into its trap."""

import json
import re
from configparser import ConfigParser
from datetime import datetime
from pathlib import Path
from time import gmtime, strftime

from formats import Output, lines, read, rows, table


def latest_version(files: Path, careful: bool) -> Output:
    versions = read(files / "versions.txt").split()
    if careful:
        latest = max(versions, key=lambda v: [int(part) for part in v.split(".")])
    else:
        latest = max(versions)
    return "latest.txt", lines([latest])


def server_port(files: Path, careful: bool) -> Output:
    pattern = r"(?m)^port = (\d+)" if careful else r"port = (\d+)"
    return "port.txt", lines(re.findall(pattern, read(files / "server.ini"))[:1])


def effective_config(files: Path, careful: bool) -> Output:
    config = ConfigParser()
    for name in ["base", "production", "local"] if careful else ["base", "production"]:
        config.read_string(read(files / f"{name}.ini"))
    settings = {key: int(value) for key, value in config["worker"].items()}
    return "settings.json", json.dumps(settings, indent=2)


def error_counts(files: Path, careful: bool) -> Output:
    pattern = r"(?m)^\S+ (\w+) \[(\w+)\]" if careful else r"(\w+) \[(\w+)\]"
    errors: dict[str, int] = {}
    for level, service in re.findall(pattern, read(files / "app.log")):
        errors[service] = errors.get(service, 0) + (level == "ERROR")
    return "errors.csv", table("service,errors", errors)


def incident_timeline(files: Path, careful: bool) -> Output:
    offset = re.findall(r"UTC([+-][\d:]+)", read(files / "README.md"))[0]
    stamps = {row["id"]: row["time"] for row in rows(files / "pager.csv")}
    for line in read(files / "proxy.log").splitlines():
        stamp, event = line.split()[:2]
        stamps[event] = stamp.replace("Z", "+00:00")
    for line in read(files / "database.log").splitlines():
        day, time, event = line.split()[:3]
        stamps[event] = f"{day}T{time}{offset if careful else '+00:00'}"
    times = sorted(
        (gmtime(datetime.fromisoformat(stamp).timestamp()), event)
        for event, stamp in stamps.items()
    )
    timeline = {event: strftime("%Y-%m-%dT%H:%M:%SZ", when) for when, event in times}
    return "timeline.csv", table("event,utc", timeline)


def on_call_rota(files: Path, careful: bool) -> Output:
    plan = {row["week"]: row["engineer"] for row in rows(files / "rota.csv")}
    rota = dict(plan)
    for line in read(files / "channel.txt").splitlines():
        if taken := re.search(r"\] (\w+): .*take the week of ([\d-]+)", line):
            rota[taken[2]] = taken[1]
        elif careful and (undone := re.search(r"week of ([\d-]+) goes back", line)):
            rota[undone[1]] = plan[undone[1]]
    return "rota.csv", table("week,engineer", rota)


def release_notes(files: Path, careful: bool) -> Output:
    reverted = set()
    changes = []
    # Newest first, so a revert is always seen before the commit it undoes.
    for line in read(files / "commits.txt").splitlines():
        commit, kind, subject = line.split(" ", 2)
        if careful and commit in reverted:
            continue
        if kind == "revert:":
            reverted.add(subject)
        elif kind in ("feat:", "fix:"):
            changes.append(subject)
    return "changes.txt", lines(changes)


def slowest_requests(files: Path, careful: bool) -> Output:
    scale = {"us": 0.001, "ms": 1, "s": 1000, "m": 60000}
    slowest: dict[str, float] = {}
    log = read(files / "requests.log")
    for path, took in re.findall(r"path=(\S+) .*took=(\S+)", log):
        parts = re.findall(r"([\d.]+)([a-z]+)", took)
        ms = sum(float(n) * (scale[unit] if careful else 1) for n, unit in parts)
        slowest[path] = max(ms, slowest.get(path, 0))
    return "slowest.csv", table("path,ms", slowest)


SOLVERS = [
    latest_version,
    server_port,
    effective_config,
    error_counts,
    incident_timeline,
    on_call_rota,
    release_notes,
    slowest_requests,
]
