"""Measures decode speed with and without speculation, in interleaved runs, on texts to edit and on free chat.

Prints Markdown, and exits with status 1 if lookup misses a target. Decoding is greedy unless --temperature is given.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from typing import Any

import llama_cpp

LETTER = """Dear neighbours,

The roof of the village hall will be repaired in the second week of March. While the work goes on, the chess club \
will meet in the libary, and the choir will practise in the school gym. Please do not park in front of the hall, \
because the builders need that space for their van and for the new tiles. If the weather is bad, the work may take a \
few days longer than planned. We will put a notice on the door as soon as we know more. Anyone who has left coats, \
books or instruments in the hall should colect them before the end of February. Thank you for your patience, and for \
the gifts that made the repair possible."""

PROGRAM = """def summarize(rows):
    totals = {}
    for row in rows:
        if row.amount is None:
            continue
        key = (row.year, row.region)
        totals[key] = totals.get(key, 0) + row.amount
    lines = []
    for (year, region), amount in sorted(totals.items()):
        lines.append(f"{year} {region}: {amount:.2f}")
    if not lines:
        raise ValueError("no rows have an amount")
    return lines"""

# A task's kind and its prompt.
TASKS = {
    "spelling": ("edit", f"Fix the spelling mistakes in this letter. Reply with the whole letter.\n\n{LETTER}"),
    "renaming": ("edit", f"Rename the variable totals to sums in this code. Reply with the code only.\n\n{PROGRAM}"),
    "advice": ("chat", "I have just moved to a new town and know nobody. How could I make friends?"),
    "story": ("chat", "Tell me a story about a lighthouse keeper who finds a strange map."),
}
TARGETS = {"edit": 2.0, "chat": 0.97}  # The least speed with lookup, over that without.


def answer(options: argparse.Namespace, prompt: str, draft: str) -> Any:
    sampling = ("-n", options.tokens, "--temperature", options.temperature, "--seed", 1)
    loading = ("--device", options.device, "--threads", options.threads, "--weights", options.weights)
    command = (options.dunnock.resolve(), "run", options.model, prompt, "--draft", draft, *sampling, *loading, "--json")
    return json.loads(llama_cpp.output(*command))


def measure(options: argparse.Namespace, prompt: str, drafts: list[str]) -> dict[str, list[Any]]:
    """Each draft's runs. They take turns at going first."""
    runs: dict[str, list[Any]] = {draft: [] for draft in drafts}
    for index in range(options.rounds):
        for draft in drafts[:: -1 if index % 2 else 1]:
            runs[draft].append(answer(options, prompt, draft))
    return runs


def report(task: str, runs: dict[str, list[Any]]) -> bool:
    """Prints a task's rows, and says whether lookup meets its target."""
    kind = TASKS[task][0]
    speeds = {draft: median(run["decode_tokens_per_s"] for run in results) for draft, results in runs.items()}
    for draft, (run, *_) in runs.items():
        same = "yes" if run["tokens"] == runs["none"][0]["tokens"] else "no"
        counts = f"{len(run['tokens'])} | {run['guessed_tokens']} | {run['accepted_tokens']} | {same}"
        ratio = speeds[draft] / speeds["none"]
        print(f"| {task} ({kind}) | {draft} | {counts} | {speeds[draft]:.1f} | {ratio:.2f} |", flush=True)
    return bool(speeds["lookup"] / speeds["none"] >= TARGETS[kind])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--draft", action="append", default=[], help="also try this draft model; may repeat")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--dunnock", type=Path, default=Path(__file__).resolve().parents[1] / "build/dunnock")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", default="auto")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=160, help="most tokens in an answer")
    parser.add_argument("--temperature", type=float, default=0)
    options = parser.parse_args()

    print("| Task | Draft | Tokens | Guessed | Accepted | Same tokens | Tokens/s | Speed-up |")
    print("|---|---|---|---|---|---|---|---|")
    drafts = ["none", "lookup", *options.draft]
    missed = [task for task in options.tasks if not report(task, measure(options, TASKS[task][1], drafts))]
    if missed:
        print(f"lookup misses its target on: {', '.join(missed)}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
