"""Measures Dunnock and native llama.cpp on the same GGUF files: speed in interleaved runs, and peak memory.

Prints Markdown, and exits with status 1 if a figure misses its target.
"""

import argparse
import functools
import json
import sys
from pathlib import Path

import llama_cpp
from against_llama_cpp import PROMPT, STEPS, add_shared_options, interleaved, row, their_round

KINDS = ["Q4_0", "Q4_K_M", "Q8_0"]
# Ours over theirs: the least and the most.
TARGETS = {"prefill": (1.5, None), "decode": (1.0, None), "peak memory": (None, 1.0)}


def our_round(options: argparse.Namespace, file: Path) -> dict[str, float]:
    command = (options.dunnock, "bench", file, "--device", "cpu", "--threads", options.threads, "--json")
    result = json.loads(llama_cpp.output(*command, "-p", PROMPT, "-n", STEPS, "-r", 1))
    return {
        "prefill": result["prefill_tokens_per_s"],
        "decode": result["decode_tokens_per_s"],
        "peak memory": result["peak_rss_bytes"] / 1e6,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS, help="types of llama-quantize")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="a Hugging Face id")
    parser.add_argument("--rounds", type=int, default=3)
    add_shared_options(parser)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    files = {kind: llama_cpp.gguf(options.model, kind) for kind in options.kinds}
    warm_up = ("-p", 1, "-n", 0, "-r", 1, "--device", "cpu", "--json")  # Packs the file, so that no round does.
    devices = [
        json.loads(llama_cpp.output(options.dunnock, "bench", file, *warm_up))["device"] for file in files.values()
    ]
    print(f"{Path(options.model).name}; {devices[0]}; {options.threads} threads; llama.cpp {llama_cpp.COMMIT}.")
    print("Speeds in tokens/s, memory in MB.\n")
    print("| File | Figure | Dunnock | llama.cpp | Ratio | Target |\n|---|---|---|---|---|---|")
    met = []
    for kind, file in files.items():
        ours, theirs = (functools.partial(measure, options, file) for measure in (our_round, their_round))
        figures = interleaved(kind, options.rounds, ours, theirs)
        met += [row(kind, key, pair, TARGETS[key]) for key, pair in figures.items()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
