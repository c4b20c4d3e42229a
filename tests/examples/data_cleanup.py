"""Solvers for the data-cleanup tasks. With careful=False each falls into its trap."""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from formats import Output, lines, read, rows, table


def stock_counts(files: Path, careful: bool) -> Output:
    def sku(row: dict[str, str]) -> str:
        return row["sku"] if careful else str(int(row["sku"]))

    stock = {sku(row): 0 for row in rows(files / "products.csv")}
    for row in rows(files / "front.csv") + rows(files / "back.csv"):
        stock[sku(row)] += int(row["quantity"])
    return "stock.csv", table("sku,quantity", stock)


def mailing_list(files: Path, careful: bool) -> Output:
    def clean(addresses: set[str]) -> set[str]:
        return {address.strip().lower() for address in addresses}

    signed = {row["email"] for row in rows(files / "signups.csv")}
    gone = set(read(files / "unsubscribed.txt").splitlines())
    kept = clean(signed) - clean(gone) if careful else clean(signed - gone)
    return "recipients.txt", lines(sorted(kept))


def delivery_towns(files: Path, careful: bool) -> Output:
    path = files / "customers.csv"
    if careful:
        towns = {row["customer"]: row["town"] for row in rows(path)}
    else:
        split = [line.split(",") for line in read(path).splitlines()[1:]]
        towns = {cells[0]: cells[3] for cells in split if len(cells) > 3}
    return "towns.csv", table("customer,town", towns)


def joining_dates(files: Path, careful: bool) -> Output:
    joined = {}
    for row in rows(files / "members.csv"):
        date = row["joined"]
        if "/" in date:
            month, day, year = date.split("/")
            day_first = row["branch"] == "Leeds" if careful else int(month) > 12
            if day_first:
                month, day = day, month
            date = f"{year}-{month}-{day}"
        joined[row["member"]] = date
    return "joined.csv", table("member,joined", joined)


def parcel_weights(files: Path, careful: bool) -> Output:
    kilograms = {"kg": 1, "g": 0.001, "": 0.45359237 if careful else 1}
    weights = {}
    for row in rows(files / "parcels.csv"):
        number, _, unit = row["weight"].partition(" ")
        weights[row["parcel"]] = round(float(number) * kilograms[unit], 2)
    return "weights.csv", table("parcel,kg", weights)


def survey_averages(files: Path, careful: bool) -> Output:
    ratings = defaultdict(list)
    for row in rows(files / "responses.csv"):
        if int(row["rating"]) <= 7 or not careful:
            ratings[row["workshop"]].append(int(row["rating"]))
    averages = {name: round(mean(given), 2) for name, given in ratings.items()}
    return "ratings.csv", table("workshop,average", averages)


def current_emails(files: Path, careful: bool) -> Output:
    records = [row for row in rows(files / "contacts.csv") if row["email"]]
    if careful:
        records.sort(key=lambda row: row["updated"])
    emails = {row["customer"]: row["email"] for row in records}
    return "emails.csv", table("customer,email", emails)


def reseller_countries(files: Path, careful: bool) -> Output:
    names = {row["code"]: row["country"] for row in rows(files / "countries.csv")}
    missing = {"", "-", "N/A"} if careful else {"", "-", "N/A", "NA"}
    counts = Counter(
        "Unknown" if row["code"] in missing else names[row["code"]]
        for row in rows(files / "resellers.csv")
    )
    return "counts.csv", table("country,resellers", counts)


SOLVERS = [
    stock_counts,
    mailing_list,
    delivery_towns,
    joining_dates,
    parcel_weights,
    survey_averages,
    current_emails,
    reseller_countries,
]
