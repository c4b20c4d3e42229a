"""Runs the `gepa` package with `harness2 rollout` as its measure, and prints its best text at each budget.

Arguments: the harness2 binary, the file that `improve --dry-run --json` printed, a seed, and the budgets.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from itertools import count
from pathlib import Path
from typing import Any

from gepa.optimize_anything import (
    EngineConfig,
    GEPAConfig,
    ReflectionConfig,
    optimize_anything,
)

BINARY, SPLIT, SEED, *BUDGETS = sys.argv[1:]
END_OF_TEXT = "\0"
CALLS = count()


def evaluate(candidate: dict[str, str], example: dict[str, str]) -> Any:
    with tempfile.TemporaryDirectory() as harness:
        Path(harness, "AGENTS.md").write_text(candidate["AGENTS.md"])
        flags = ["--harness", harness, "--task", example["id"], "--no-sandbox"]
        line = [BINARY, "rollout", "--json", *flags]
        scored = json.loads(subprocess.check_output(line, stderr=subprocess.DEVNULL))
    return scored["score"] / 100, {"task": example["id"], "check": scored["reason"]}


def reflect(prompt: Any) -> str:
    content = f"Rewrite: {next(CALLS)}\n{prompt}"
    body = {"model": "m", "messages": [{"role": "user", "content": content}]}
    address = os.environ["MOCK_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(address, json.dumps(body).encode()) as response:
        reply: str = json.load(response)["choices"][0]["message"]["content"]
    return reply


def main() -> None:
    split = json.loads(Path(SPLIT).read_text())
    learn, gate = ([{"id": task} for task in split[part]] for part in ("learn", "gate"))
    engine = EngineConfig(
        max_metric_calls=int(BUDGETS[-1]),
        seed=int(SEED),
        parallel=False,
        use_cloudpickle=False,
    )
    template = f"<curr_param>{END_OF_TEXT}<side_info>"
    reflection = ReflectionConfig(
        reflection_lm=reflect, reflection_prompt_template=template
    )
    result = optimize_anything(
        seed_candidate={"AGENTS.md": Path("seed/AGENTS.md").read_text()},
        evaluator=evaluate,
        dataset=learn,
        valset=gate,
        config=GEPAConfig(engine=engine, reflection=reflection),
    )

    def best_at(budget: int) -> Any:
        found = enumerate(result.discovery_eval_counts)
        scored = [place for place, spent in found if spent + len(gate) <= budget]
        best = max(scored, key=lambda place: result.val_aggregate_scores[place])
        return result.candidates[best]["AGENTS.md"]

    print(json.dumps([best_at(int(budget)) for budget in BUDGETS]))


main()
