"""Measures what a JSON Schema costs in decode speed: pairs of runs, with and without it, of equally many tokens.

Prints Markdown, and exits with status 1 if the median cost of any row is 10% or more.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import llama_cpp

TARGET = 0.1


def list_of(item: dict[str, Any]) -> dict[str, Any]:
    """Long enough that no answer ends early."""
    return {"type": "array", "items": item, "minItems": 100}


PERSON = {
    "name": {"type": "string"},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "born": {"type": "string", "format": "date"},
    "role": {"enum": ["cook", "pilot", "judge"]},
}

# A task's prompt and its schema.
TASKS = {
    "records": ("List twenty people as JSON.", list_of({"properties": PERSON, "required": list(PERSON)})),
    "prose": ("Tell a long story about a lighthouse.", {"type": "string", "minLength": 2000}),
    "pattern": ("Tell a long story about a lighthouse.", list_of({"pattern": "^[A-Za-z ,.']{40,200}$"})),
}

# Temperature, top-k and top-p.
SAMPLERS = {"greedy": (0, 0, 1), "no filter": (1, 0, 1), "top-k 40": (0.7, 40, 0.95), "top-p alone": (0.7, 0, 0.9)}


def answer(options: argparse.Namespace, prompt: str, sampler: str, *more: str | Path) -> Any:
    temperature, top_k, top_p = SAMPLERS[sampler]
    sampling = ("-n", options.tokens, "--temperature", temperature, "--top-k", top_k, "--top-p", top_p, "--seed", 1)
    loading = ("--threads", options.threads, "--weights", options.weights)
    command = (options.dunnock.resolve(), "run", options.model, prompt, *sampling, *loading, *more, "--json")
    return json.loads(llama_cpp.output(*command))


def measure(options: argparse.Namespace, task: str, sampler: str, schema: Path) -> float:
    """Prints a row, and returns its cost. The two runs of a pair take turns at going first."""
    prompt = TASKS[task][0]
    speeds: dict[bool, list[float]] = {False: [], True: []}
    for index in range(options.rounds):
        for constrained in (False, True)[:: -1 if index % 2 else 1]:
            run = answer(options, prompt, sampler, *(("--json-schema", schema) if constrained else ()))
            if len(run["tokens"]) != options.tokens:
                sys.exit(f"an answer for {task} ended after {len(run['tokens'])} tokens; lower --tokens")
            speeds[constrained].append(run["decode_tokens_per_s"])
    costs = [1 - held / free for free, held in zip(speeds[False], speeds[True], strict=True)]
    low, cost, high = quantiles(costs, method="inclusive")
    rates = f"{median(speeds[False]):.0f} | {median(speeds[True]):.0f}"
    print(f"| {task} | {sampler} | {rates} | {cost:.1%} | {low:.1%} to {high:.1%} |", flush=True)
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=list(SAMPLERS))
    parser.add_argument("--dunnock", type=Path, default=Path(__file__).resolve().parents[1] / "build/dunnock")
    parser.add_argument("--weights", default="q4")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--tokens", type=int, default=48, help="in each answer")
    options = parser.parse_args()

    print("| Schema | Sampling | Free, tokens/s | Constrained | Cost | Middle half of the pairs |")
    print("|---|---|---|---|---|---|")
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        for task in options.tasks:
            schema = Path(folder) / f"{task}.json"
            schema.write_text(json.dumps(TASKS[task][1]))
            costs += [measure(options, task, sampler, schema) for sampler in options.samplers]
    return 1 if max(costs) >= TARGET else 0


if __name__ == "__main__":
    sys.exit(main())
