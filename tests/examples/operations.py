"""Solvers for the operations tasks."""

import json
import re
from collections import Counter
from configparser import ConfigParser
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from time import gmtime, strftime

from formats import Output, lines, read, table
from office import Worker


def effective_config(files: Path, worker: Worker) -> Output:
    config = ConfigParser()
    config.read_string(read(files / "base.ini"))
    for row in worker.rows(files / "changes.csv"):
        config[row["section"]][row["key"]] = row["value"]
    settings = {key: int(value) for key, value in config["worker"].items()}
    return "settings.json", json.dumps(settings, indent=2)


def error_counts(files: Path, worker: Worker) -> Output:
    entries = re.findall(r"(?m)^(\S+) (\w+) \[(\w+)\]", read(files / "app.log"))
    errors: Counter[str] = Counter()
    for time, level, service in entries:
        if worker.day(time) == "2025-11-19":
            errors[worker.label(service)] += level == "ERROR"
    return "errors.csv", table("service,errors", errors)


def incident_timeline(files: Path, worker: Worker) -> Output:
    stamps = {row["id"]: row["time"] for row in worker.rows(files / "pager.csv")}
    for name, offset in ("proxy.log", "+00:00"), ("database.log", "+01:00"):
        for time, event in re.findall(r"(?m)^(.{19})Z? (\S+)", read(files / name)):
            stamps[event] = time + offset
    seconds = {e: datetime.fromisoformat(t).timestamp() for e, t in stamps.items()}
    timeline = {}
    for event in sorted(seconds, key=seconds.__getitem__):
        utc = strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(seconds[event]))
        if worker.day(utc) == "2025-11-11":
            timeline[event] = utc
    return "timeline.csv", table("event,utc", timeline)


def latest_version(files: Path, worker: Worker) -> Output:
    versions = read(files / "versions.txt").split()
    if worker.is_careful:
        latest = max(versions, key=lambda v: [int(part) for part in v.split(".")])
    else:
        latest = max(versions)
    return "latest.txt", lines([latest])


def on_call_rota(files: Path, worker: Worker) -> Output:
    entries = worker.rows(files / "rota.csv") + worker.rows(files / "swaps.csv")
    rota = {row["week"]: row["engineer"] for row in entries}
    return "rota.csv", table("week,engineer", rota)


def release_notes(files: Path, worker: Worker) -> Output:
    commits = re.findall(r"(?m)^\w+ (\S+) (\w+): (.*)", read(files / "commits.txt"))
    reverted = {words for _, kind, words in commits if kind == "revert"}
    changes = [
        words
        for date, kind, words in commits
        if kind in ("feat", "fix")
        and f"{kind}: {words}" not in reverted
        and worker.month(date) == "2025-08"
    ]
    return "changes.txt", lines(changes)


def server_port(files: Path, worker: Worker) -> Output:
    pattern = r"(?m)^port = (\d+)" if worker.is_careful else r"port = (\d+)"
    return "port.txt", lines(re.findall(pattern, read(files / "server.ini"))[:1])


def slowest_requests(files: Path, worker: Worker) -> Output:
    pattern = r"(?P<path>/\S+) account=(?P<account>\d+).*=(?P<n>[\d.]+)(?P<unit>m?s)"
    found = re.finditer(pattern, read(files / "requests.log"))
    slowest: dict[str, Decimal] = {}
    for row in worker.counted(match.groupdict() for match in found):
        ms = Decimal(row["n"]) * (1000 if row["unit"] == "s" else 1)
        slowest[row["path"]] = max(ms, slowest.get(row["path"], ms))
    return "slowest.csv", table("path,ms", slowest)


SOLVERS = [
    effective_config,
    error_counts,
    incident_timeline,
    latest_version,
    on_call_rota,
    release_notes,
    server_port,
    slowest_requests,
]
