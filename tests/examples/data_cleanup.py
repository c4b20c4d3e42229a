"""Solvers for the data clean-up tasks."""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from formats import Output, lines, read, table
from office import Worker


def latest(records: list[dict[str, str]], column: str) -> dict[str, str]:
    by_date = sorted(records, key=lambda row: row["date"])
    return {row["account"]: row[column] for row in by_date if row[column]}


def current_emails(files: Path, worker: Worker) -> Output:
    emails = latest(worker.rows(files / "contacts.csv"), "email")
    return "emails.csv", table("account,email", emails)


def delivery_towns(files: Path, worker: Worker) -> Output:
    towns = latest(worker.rows(files / "addresses.csv"), "town")
    return "towns.csv", table("account,town", towns)


def joining_dates(files: Path, worker: Worker) -> Output:
    joined = {}
    for row in worker.rows(files / "members.csv"):
        date = row["joined"]
        if "/" in date:
            month, day, year = date.split("/")
            if row["branch"] == "Leeds" if worker.is_careful else int(month) > 12:
                month, day = day, month
            date = f"{year}-{month}-{day}"
        joined[row["member"]] = date
    return "joined.csv", table("member,joined", joined)


def mailing_list(files: Path, worker: Worker) -> Output:
    signed_up = {r["email"].strip().lower() for r in worker.rows(files / "signups.csv")}
    left = set(read(files / "unsubscribed.txt").lower().split())
    return "recipients.txt", lines(sorted(signed_up - left))


def parcel_weights(files: Path, worker: Worker) -> Output:
    kilograms = {"kg": 1, "g": 0.001, "lb": 0.45359237}
    weights = {
        row["parcel"]: f"{float(row['weight']) * kilograms[row['unit']]:.2f}"
        for row in worker.rows(files / "parcels.csv")
        if worker.day(row["packed"]) == "2025-10-14"
    }
    return "weights.csv", table("parcel,kg", weights)


def reseller_countries(files: Path, worker: Worker) -> Output:
    names = {r["code"]: r["country"] for r in worker.rows(files / "countries.csv")}
    resellers = worker.rows(files / "resellers.csv")
    counts = Counter(names.get(row["country"], "Unknown") for row in resellers)
    return "counts.csv", table("country,resellers", counts)


def stock_counts(files: Path, worker: Worker) -> Output:
    stock: Counter[str] = Counter()
    for row in worker.rows(files / "front.csv") + worker.rows(files / "back.csv"):
        stock[worker.label(row["sku"].upper())] += int(row["quantity"])
    return "stock.csv", table("sku,quantity", stock)


def survey_averages(files: Path, worker: Worker) -> Output:
    ratings = defaultdict(list)
    for row in worker.rows(files / "responses.csv"):
        if row["rating"] != "99" and worker.month(row["date"]) == "2025-11":
            ratings[worker.label(row["workshop"])].append(int(row["rating"]))
    averages = {name: f"{mean(given):.2f}" for name, given in ratings.items()}
    return "ratings.csv", table("workshop,average", averages)


SOLVERS = [
    current_emails,
    delivery_towns,
    joining_dates,
    mailing_list,
    parcel_weights,
    reseller_countries,
    stock_counts,
    survey_averages,
]
