"""Solvers for the bookkeeping tasks. With careful=False each falls into its trap."""

import json
import re
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

from formats import Output, read, rows, table


def card_spend(files: Path, careful: bool) -> Output:
    spend: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows(files / "statement.csv"):
        sign = -1 if careful and row["amount"].startswith("(") else 1
        spend[row["category"]] += sign * Decimal(row["amount"].strip("()"))
    return "spend.csv", table("category,net_spend", spend)


def supplier_balances(files: Path, careful: bool) -> Output:
    reducing = {"PAY", "CRN"} if careful else {"PAY"}
    owed: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows(files / "ledger.csv"):
        sign = -1 if row["type"] in reducing else 1
        owed[row["supplier"]] += sign * Decimal(row["amount"])
    return "balances.csv", table("supplier,balance", owed)


def bank_summary(files: Path, careful: bool) -> Output:
    entries = rows(files / "export-1.csv") + rows(files / "export-2.csv")
    if careful:
        entries = list({row["bank_ref"]: row for row in entries}.values())
    amounts = [Decimal(row["amount"]) for row in entries]
    summary = {
        "transactions": len(amounts),
        "money_in": float(sum(a for a in amounts if a > 0)),
        "money_out": float(-sum(a for a in amounts if a < 0)),
    }
    return "summary.json", json.dumps(summary, indent=2)


def department_costs(files: Path, careful: bool) -> Output:
    costs: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows(files / "costs.csv"):
        if row["account"] or not careful:
            costs[row["department"]] += Decimal(row["amount"])
    return "departments.csv", table("department,cost", costs)


def overdue_invoices(files: Path, careful: bool) -> Output:
    register = {row["invoice"]: row for row in rows(files / "invoices.csv")}
    if careful:
        mail = read(files / "from-nadia.eml")
        for key, amount in re.findall(r"(INV-\d+).* amount is (\d+\.\d+)", mail):
            register[key]["amount"] = amount
        for key, due in re.findall(r"(INV-\d+).* now due ([\d-]+)", mail):
            register[key]["due"] = due
        for key, paid in re.findall(r"(INV-\d+).* payment of (\d+\.\d+)", mail):
            register[key]["paid"] = str(Decimal(register[key]["paid"]) + Decimal(paid))
    today = "2025-06-30"  # Given in the brief.
    overdue = {}
    for key, row in register.items():
        left = Decimal(row["amount"]) - Decimal(row["paid"])
        if row["due"] < today and left > 0:
            overdue[key] = left
    return "overdue.csv", table("invoice,outstanding", overdue)


def travel_claims(files: Path, careful: bool) -> Output:
    euros = {"EUR": Decimal(1)}
    policy = read(files / "policy.md")
    for base, rate, quote in re.findall(r"1 (\w+) = ([\d.]+) (\w+)", policy):
        if quote == "EUR":
            euros[base] = Decimal(rate)
        else:
            euros[quote] = 1 / Decimal(rate) if careful else Decimal(rate)
    claims: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows(files / "receipts.csv"):
        amount = Decimal(row["amount"]) * euros[row["currency"]]
        claims[row["employee"]] += round(amount, 2)
    return "claims.csv", table("employee,reimbursement", claims)


def shop_takings(files: Path, careful: bool) -> Output:
    places = dict(re.findall(r"\| ([A-Z]{3}) +\| (\d)", read(files / "README.md")))
    takings: dict[str, Decimal] = defaultdict(Decimal)
    for charge in json.loads(read(files / "charges.json")):
        if charge["status"] == "succeeded":
            shift = int(places[charge["currency"]]) if careful else 2
            takings[charge["currency"]] += Decimal(charge["amount"]).scaleb(-shift)
    return "takings.csv", table("currency,total", takings)


def contractor_pay(files: Path, careful: bool) -> Output:
    rates = {r["contractor"]: r["hourly_rate"] for r in rows(files / "rates.csv")}
    sheets = sorted(rows(files / "timesheets.csv"), key=lambda row: row["submitted"])
    if careful:
        sheets = list({(r["contractor"], r["week"]): r for r in sheets}.values())
    pay: dict[str, Decimal] = defaultdict(Decimal)
    for row in sheets:
        name = row["contractor"]
        pay[name] += Decimal(row["hours"]) * Decimal(rates[name])
    return "pay.csv", table("contractor,pay", pay)


SOLVERS = [
    card_spend,
    supplier_balances,
    bank_summary,
    department_costs,
    overdue_invoices,
    travel_claims,
    shop_takings,
    contractor_pay,
]
