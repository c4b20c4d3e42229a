"""Rewrites the two data files beside this one. Change `SHIPPED_ON` in mod.rs with them.

Needs `pip install genai-prices`, and the path of the unpacked npm package `@earendil-works/pi-ai`.
"""

import dataclasses
import datetime
import json
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

from genai_prices.data import providers

PRICED = ["anthropic", "aws", "azure", "deepseek", "google", "openai", "openrouter"]
KEPT = {"id", "api_pattern", "fallback_model_providers", "models", "match", "prices"}
RATES = [
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "requests_kcount",
]
# The providers of which genai-prices lacks some models, or all.
PRICED_BY_PI = ["bedrock", "openai", "opencode-go", "openrouter"]
# Our name for a provider, and Pi's.
DESCRIBED = {
    name: name
    for name in [
        "anthropic",
        "deepseek",
        "google",
        "openai",
        "opencode-go",
        "openrouter",
    ]
} | {"bedrock": "amazon-bedrock"}


def plain(value: Any) -> Any:
    """A part of genai-prices' data in the form of its JSON feed."""
    kind = type(value).__name__
    if kind == "ModelPrice":
        rates = {name: getattr(value, name, None) for name in RATES}
        return {name: plain(rate) for name, rate in rates.items() if rate is not None}
    if dataclasses.is_dataclass(value):
        fields = {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
        if kind in ("Provider", "ModelInfo"):
            kept = KEPT | {"name"} if kind == "Provider" else KEPT
            fields = {name: field for name, field in fields.items() if name in kept}
        return {
            name.rstrip("_"): plain(it) for name, it in fields.items() if it is not None
        }
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    return float(value) if isinstance(value, Decimal) else value


def rates_of(cost: dict[str, Any]) -> dict[str, Any]:
    rates = {"input": cost["input"], "output": cost["output"]}
    cache = {"cached": cost["cacheRead"], "cache_write": cost["cacheWrite"]}
    rates |= {name: rate for name, rate in cache.items() if rate}
    for tier in cost.get("tiers", [])[-1:]:
        rates["long"] = rates_of(tier) | {"above": cost["tiers"][0]["inputTokensAbove"]}
    return rates


def abilities(package: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for ours, theirs in DESCRIBED.items():
        by_format = json.loads(
            (package / f"dist/providers/data/{theirs}.json").read_text()
        )
        for model in (
            model for models in by_format.values() for model in models.values()
        ):
            if model["type"] != "chat" or model["id"].endswith(":batch"):
                continue
            entry = found[f"{ours}/{model['id']}"] = {
                "context": model["contextWindow"],
                "output": model["maxTokens"],
                "sees_images": "image" in model["input"],
            }
            # A router's price depends on the model that it picks, and Pi gives 0 or less.
            if ours in PRICED_BY_PI and model["cost"]["input"] > 0:
                entry["price"] = rates_of(model["cost"])
    return found


def write(name: str, value: Any, line_start: str) -> None:
    """Writes one model to a line, so that a change of price shows in a diff."""
    text = json.dumps(value, separators=(",", ":")).replace(
        line_start, line_start.replace(",", ",\n")
    )
    Path(__file__).with_name(name).write_text(text + "\n")


if __name__ == "__main__":
    write("prices.json", [plain(it) for it in providers if it.id in PRICED], ',{"id"')
    write("abilities.json", dict(sorted(abilities(Path(sys.argv[1])).items())), '},"')
