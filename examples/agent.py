"""A whole agent for `--substrate cmd`: one shell tool, and a trajectory in ATIF.

Its argument, if any, is the most steps that it may take.
"""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SHELL = {
    "name": "bash",
    "description": "Run a command.",
    "parameters": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
    },
}


def ask(messages: list[Json]) -> Json:
    body = {
        "model": os.environ["HARNESS2_MODEL"],
        "messages": messages,
        "tools": [{"type": "function", "function": SHELL}],
    }
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    with urllib.request.urlopen(request) as response:
        reply: Json = json.load(response)["choices"][0]["message"]
    return reply


def run(arguments: str) -> str:
    try:
        command = json.loads(arguments)["command"]
    except (ValueError, KeyError, TypeError):
        return "Give a JSON object with a command."
    ran = subprocess.run(
        ["bash", "-c", command], capture_output=True, errors="replace", check=False
    )
    return (ran.stdout + ran.stderr)[-10_000:]


def main() -> None:
    # As the improver, an agent has no harness.
    harness = Path("AGENTS.md")
    system = harness.read_text() if harness.exists() else "Do as you are asked."
    messages: list[Json] = [
        {"role": "system", "content": system},
        {"role": "user", "content": sys.stdin.read()},
    ]
    steps: list[Json] = []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 200):
        reply = ask(messages)
        messages.append(reply)
        calls: list[Json] = []
        results: list[Json] = []
        for call in reply.get("tool_calls") or []:
            name, arguments = call["id"], call["function"]["arguments"]
            output = run(arguments)
            messages.append({"role": "tool", "tool_call_id": name, "content": output})
            calls.append(
                {"tool_call_id": name, "function_name": "bash", "arguments": arguments}
            )
            results.append({"source_call_id": name, "content": output})
        words = reply.get("content") or ""
        step = {"source": "agent", "message": words, "tool_calls": calls}
        steps.append({**step, "observation": {"results": results}})
        Path(os.environ["HARNESS2_TRAJECTORY"]).write_text(json.dumps({"steps": steps}))
        if not calls:
            print(words)
            return


if __name__ == "__main__":
    main()
