"""Measures Dunnock's q4 against native llama.cpp's Q4_0: speed in interleaved runs, and weight bytes.

Prints Markdown, and exits with status 1 if a figure misses its target.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import llama_cpp

MODELS = ["HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]
PROMPT, STEPS = 512, 128
# Ours over theirs: the least and the most.
TARGETS = {"prefill": (1.5, None), "decode": (1.1, None), "weights": (None, 1.05)}
Round = Callable[[], dict[str, float]]


def dunnock(options: argparse.Namespace, *words: object) -> Any:
    command = (options.dunnock, *words, "--weights", "q4", "--threads", options.threads, "--json")
    return json.loads(llama_cpp.output(*command))


def their_round(options: argparse.Namespace, file: Path) -> dict[str, float]:
    """One warmed-up sample of each figure: the better of flash attention off and on."""
    command = (llama_cpp.tool("llama-bench"), "-m", file, "-t", options.threads, "-p", PROMPT, "-n", STEPS, "-r", 1)
    runs = [llama_cpp.output_and_peak(*command, "-fa", flash, "-o", "json") for flash in ("off", "on")]
    rows = [row for text, _ in runs for row in json.loads(text)]
    return {
        "prefill": max(row["avg_ts"] for row in rows if row["n_prompt"]),
        "decode": max(row["avg_ts"] for row in rows if row["n_gen"]),
        "weights": rows[0]["model_size"] / 1e6,
        "peak memory": min(peak for _, peak in runs) / 1e6,
    }


def our_round(options: argparse.Namespace, model: str) -> dict[str, float]:
    result = dunnock(options, "bench", model, "-p", PROMPT, "-n", STEPS, "-r", 1)
    return {
        "prefill": result["prefill_tokens_per_s"],
        "decode": result["decode_tokens_per_s"],
        "weights": result["weight_bytes"] / 1e6,
    }


def interleaved(name: str, count: int, ours: Round, theirs: Round) -> dict[str, tuple[float, float]]:
    """Medians of our figures, ours then theirs. The two take turns at going first."""
    our_rounds: list[dict[str, float]] = []
    their_rounds: list[dict[str, float]] = []
    sides = [("ours", ours, our_rounds), ("theirs", theirs, their_rounds)]
    for index in range(count):
        for side, measure, rounds in sides[:: -1 if index % 2 else 1]:
            rounds.append(measure())
            print(name, side, rounds[-1], file=sys.stderr)
    return {key: (median(r[key] for r in our_rounds), median(r[key] for r in their_rounds)) for key in our_rounds[0]}


def speeds(options: argparse.Namespace, model: str) -> dict[str, tuple[float, float]]:
    file = llama_cpp.gguf(model, "Q4_0")
    return interleaved(model, options.rounds, lambda: our_round(options, model), lambda: their_round(options, file))


def capacity_cost(options: argparse.Namespace, model: str) -> tuple[float, float]:
    """Decode speed after the same short prompt, with a large context and with a small one (R61)."""
    samples: dict[int, list[float]] = {8192: [], 256: []}
    for _ in range(options.rounds):
        for context, rates in samples.items():
            result = dunnock(options, "bench", model, "-d", 32, "-p", 0, "-n", 64, "-r", 1, "--context", context)
            rates.append(result["decode_tokens_per_s"])
    return median(samples[8192]), median(samples[256])


def row(name: str, figure: str, pair: tuple[float, float], target: tuple[float | None, float | None]) -> bool:
    least, most = target
    ratio = pair[0] / pair[1]
    met = (least is None or ratio >= least) and (most is None or ratio <= most)
    goal = f"at least {least}" if least else f"at most {most}"
    print(f"| {name} | {figure} | {pair[0]:.4g} | {pair[1]:.4g} | {ratio:.2f} | {goal}{'' if met else ': MISSED'} |")
    return met


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dunnock", type=Path, default=Path(__file__).resolve().parents[1] / "build/dunnock")
    parser.add_argument("--threads", type=int, default=2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="Hugging Face ids")
    add_shared_options(parser)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    device = dunnock(options, "bench", options.models[0], "-p", 1, "-n", 0, "-r", 1)["device"]
    print(f"{device}; {options.threads} threads; llama.cpp {llama_cpp.COMMIT}. Speeds in tokens/s, weights in MB.\n")
    print("| Model | Figure | Dunnock q4 | Compared with | Ratio | Target |\n|---|---|---|---|---|---|")
    met = []
    for model in options.models:
        name = Path(model).name
        figures = speeds(options, model)
        met += [row(name, f"{key} against Q4_0", pair, TARGETS[key]) for key, pair in figures.items()]
        met.append(row(name, "decode, context 8192 against 256", capacity_cost(options, model), (0.8, None)))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
