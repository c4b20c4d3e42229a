"""Solvers for the bookkeeping tasks."""

import json
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

from formats import Output, read, table
from office import Worker


def bank_summary(files: Path, worker: Worker) -> Output:
    entries = worker.rows(files / "export-1.csv") + worker.rows(files / "export-2.csv")
    amounts = {
        row["bank_ref"]: Decimal(row["amount"])
        for row in entries
        if worker.month(row["date"]) == "2025-05"
    }.values()
    summary = {
        "transactions": len(amounts),
        "money_in": float(sum(a for a in amounts if a > 0)),
        "money_out": float(-sum(a for a in amounts if a < 0)),
    }
    return "summary.json", json.dumps(summary, indent=2)


def card_spend(files: Path, worker: Worker) -> Output:
    spend: dict[str, Decimal] = defaultdict(Decimal)
    for row in worker.rows(files / "statement.csv"):
        if worker.month(row["date"]) == "2025-03":
            amount = row["amount"].replace("(", "-").rstrip(")")
            spend[row["category"]] += Decimal(amount)
    return "spend.csv", table("category,net_spend", spend)


def contractor_pay(files: Path, worker: Worker) -> Output:
    rates = {r["contractor"]: r["rate"] for r in worker.rows(files / "rates.csv")}
    pay: dict[str, Decimal] = defaultdict(Decimal)
    for row in worker.rows(files / "timesheets.csv"):
        if "2025-10-06" <= worker.day(row["start"]) <= "2025-10-12":
            who = row["contractor"]
            pay[who] += Decimal(row["hours"]) * Decimal(rates[who])
    return "pay.csv", table("contractor,pay", pay)


def department_costs(files: Path, worker: Worker) -> Output:
    costs: dict[str, Decimal] = defaultdict(Decimal)
    for row in worker.rows(files / "costs.csv"):
        if "2025-04" <= worker.month(row["date"]) <= "2025-06":
            costs[worker.label(row["department"])] += Decimal(row["amount"])
    return "departments.csv", table("department,cost", costs)


def overdue_invoices(files: Path, worker: Worker) -> Output:
    moved = {r["invoice"]: r["new_due"] for r in worker.rows(files / "due-dates.csv")}
    overdue = {}
    for row in worker.rows(files / "invoices.csv"):
        unpaid = Decimal(row["amount"]) - Decimal(row["paid"])
        if unpaid and moved.get(row["invoice"], row["due"]) < "2025-06-18":
            overdue[row["invoice"]] = unpaid
    return "overdue.csv", table("invoice,outstanding", overdue)


def shop_takings(files: Path, worker: Worker) -> Output:
    takings: dict[str, Decimal] = defaultdict(Decimal)
    for charge in worker.counted(json.loads(read(files / "charges.json"))):
        day = worker.day(charge["time"])
        if charge["status"] == "succeeded" and "2025-11-10" <= day <= "2025-11-12":
            takings[day] += Decimal(charge["pence"]) / 100
    return "takings.csv", table("date,total", takings)


def supplier_balances(files: Path, worker: Worker) -> Output:
    reducing = {"PAY", "CRN"} if worker.is_careful else {"PAY"}
    owed: dict[str, Decimal] = defaultdict(Decimal)
    for row in worker.rows(files / "ledger.csv"):
        sign = -1 if row["type"] in reducing else 1
        owed[row["supplier"]] += sign * Decimal(row["amount"])
    return "balances.csv", table("supplier,balance", owed)


def travel_claims(files: Path, worker: Worker) -> Output:
    pounds = {"GBP": Decimal(1), "EUR": Decimal("0.86")}
    claims: dict[str, Decimal] = defaultdict(Decimal)
    for row in worker.rows(files / "receipts.csv"):
        if worker.month(row["date"]) == "2025-09":
            claims[row["employee"]] += Decimal(row["amount"]) * pounds[row["currency"]]
    return "claims.csv", table("employee,reimbursement", claims)


SOLVERS = [
    bank_summary,
    card_spend,
    contractor_pay,
    department_costs,
    overdue_invoices,
    shop_takings,
    supplier_balances,
    travel_claims,
]
