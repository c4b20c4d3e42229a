"""Writes 48 one-line tasks and three harnesses into the current folder, for trials with a small model."""

from collections.abc import Callable
from pathlib import Path

Lines = list[str]

WORDS = {
    "fruit": ["pear", "apple", "fig", "apple", "melon"],
    "tools": ["saw", "drill", "hammer", "file", "drill", "awl"],
    "birds": ["wren", "crow", "lark", "crow"],
    "trees": ["oak", "elm", "birch", "ash", "elm", "yew", "alder"],
    "metals": ["tin", "lead", "zinc", "brass", "tin"],
    "boats": ["yacht", "ferry", "canoe", "ferry", "sloop", "barge"],
}
JOBS: dict[str, tuple[str, Callable[[Lines], Lines]]] = {
    "copy": ("Copy {source} to {target}.", list),
    "sort": ("Sort the lines of {source} into {target}.", sorted),
    "unique": (
        "Write the sorted lines of {source}, without repeats, to {target}.",
        lambda lines: sorted(set(lines)),
    ),
    "first": (
        "Write the first 3 lines of {source} to {target}.",
        lambda lines: lines[:3],
    ),
    "last": ("Write the last line of {source} to {target}.", lambda lines: lines[-1:]),
    "count": (
        "Write the number of lines in {source}, and nothing else, to {target}.",
        lambda lines: [str(len(lines))],
    ),
    "upper": (
        "Write {source} in upper case to {target}.",
        lambda lines: [line.upper() for line in lines],
    ),
    "filter": (
        "Write the lines of {source} that contain the letter a to {target}.",
        lambda lines: [line for line in lines if "a" in line],
    ),
}
CHECK = """import sys
from pathlib import Path

sys.exit(Path(sys.argv[1], "result.txt").read_text().split() != {expected!r})
"""
HARNESSES = {
    "bare": "You are a helpful assistant.",
    "calling": """You are a helpful assistant. You work by calling the tool bash. A call looks like this:
<tool_call>[{"name": "bash", "arguments": {"command": "ls"}}]</tool_call>""",
    "instructive": """You work by calling the tool bash, and never by talking.

Your first reply is always exactly this:
<tool_call>[{"name": "bash", "arguments": {"command": "cat task_folder/TASK.md"}}]</tool_call>

That prints the task. Your second reply is one more call, with a bash command that does it. For "Reverse the lines of task_folder/files/x.txt into output/result.txt." it is:
<tool_call>[{"name": "bash", "arguments": {"command": "tac task_folder/files/x.txt > output/result.txt"}}]</tool_call>

Your third reply is the word Done.""",
}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


for name, prompt in HARNESSES.items():
    write(Path(name, "AGENTS.md"), prompt)
for job, (brief, solve) in JOBS.items():
    for name, words in WORDS.items():
        task = Path("custom_tasks", job, name)
        source = f"files/{name}.txt"
        write(task / "TASK.md", brief.format(source=source, target="output/result.txt"))
        write(task / "files" / f"{name}.txt", "\n".join(words))
        write(task / "check.py", CHECK.format(expected=solve(words)))
