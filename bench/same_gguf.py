"""Measures Dunnock and native llama.cpp on the same GGUF files: speed in interleaved runs, and peak memory.

Prints Markdown, and exits with status 1 if a figure misses its target.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median

import llama_cpp
import peers

KINDS = ["Q4_0", "Q4_K_M", "Q8_0"]
PROMPT, STEPS = 512, 32
LEAST_PREFILL, LEAST_DECODE = 1.5, 1.0  # Ours over theirs.


def report(options: argparse.Namespace, kind: str) -> bool:
    """Prints a file's row, and says whether it meets the targets."""
    file = llama_cpp.gguf(options.model, kind)
    engines: list[peers.Engine] = [
        lambda case: peers.bench(options.dunnock, file, case),
        lambda case: peers.llama_bench(file, case),
    ]
    case = peers.Case(options.model, 0, PROMPT, STEPS, options.threads)
    samples: list[list[peers.Sample]] = [[], []]
    for number in range(options.rounds):
        for side in (number % 2, 1 - number % 2):
            samples[side].append(engines[side](case))
            print(kind, ("ours", "theirs")[side], samples[side][-1], file=sys.stderr)
    prefill, decode, peak = (
        [median(getattr(sample, key) for sample in each) for each in samples]
        for key in ("prefill", "decode", "peak_bytes")
    )
    speeds = " | ".join(f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}" for ours, theirs in (prefill, decode))
    print(f"| {kind} | {speeds} | {peak[0] / 1e6:,.0f} | {peak[1] / 1e6:,.0f} |", flush=True)
    return bool(prefill[0] >= LEAST_PREFILL * prefill[1] and decode[0] >= LEAST_DECODE * decode[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS, help="types of llama-quantize")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="a Hugging Face id")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dunnock", type=Path, default=Path(__file__).resolve().parents[1] / "build/dunnock")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    pack = ("-p", 1, "-n", 0, "-r", 1, "--device", "cpu", "--json")  # So that no round does.
    files = [llama_cpp.gguf(options.model, kind) for kind in options.kinds]
    devices = [json.loads(llama_cpp.output(options.dunnock, "bench", file, *pack))["device"] for file in files]
    print(f"{Path(options.model).name}. {devices[0].removeprefix('cpu: ')}; {options.threads} threads.")
    print(f"Tokens a second for a prefill of {PROMPT} and {STEPS} decode steps; medians of {options.rounds} rounds.\n")
    print("| File | Prefill | llama.cpp | Ratio | Decode | llama.cpp | Ratio | Peak memory, MB | llama.cpp |")
    print("|---" * 9 + "|")
    met = [report(options, kind) for kind in options.kinds]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
