"""Times Dunnock's q4 against llama.cpp, ONNX Runtime GenAI and MNN, in interleaved rounds, beside the CPU's ceilings.

Prints Markdown, and exits with status 1 if a figure misses its target.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import chart
import llama_cpp
import peers

SMALL, LARGE = "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Model, depth, decode steps, and the least ratios to the best peer in prefill and decode.
CASES = [(SMALL, 0, 128, 2.5, 1.5), (LARGE, 0, 64, 2.5, 1.5), (SMALL, 4096, 32, 2.0, 2.0)]
PROMPT, OURS = 512, "Dunnock"
MOST_BYTES = 1.05  # Of Q4_0's.


@dataclass
class Cell:
    title: str
    speeds: dict[str, float]
    target: float
    share: str  # Of the ceiling.

    @property
    def best_peer(self) -> str:
        return max(peers.PEERS, key=self.speeds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.speeds[OURS] / self.speeds[self.best_peer]


def ceilings(options: argparse.Namespace) -> Any:
    return json.loads(llama_cpp.output(options.build / "bench/ceilings", options.threads))


def operations_per_token(model: str) -> int:
    """Of the layers' matrices."""
    config = json.loads((llama_cpp.snapshot(model) / "config.json").read_text())
    width = config["hidden_size"]
    kv_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    return int(2 * config["num_hidden_layers"] * width * (2 * width + 2 * kv_width + 3 * config["intermediate_size"]))


def interleave(options: argparse.Namespace, case: peers.Case) -> tuple[dict[str, list[peers.Sample]], list[Any]]:
    """Each round starts with another engine. The ceilings are measured right before each of our runs."""
    engines = {OURS: peers.dunnock(options.build / "dunnock"), **peers.PEERS}
    samples: dict[str, list[peers.Sample]] = {name: [] for name in engines}
    limits = []
    names = list(engines)
    for number in range(options.rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            if name == OURS:
                limits.append(ceilings(options))
            samples[name].append(engines[name](case))
            print(case, name, samples[name][-1], limits[-1] if name == OURS else "", file=sys.stderr)
    return samples, limits


def share(rate: float, limits: list[Any], key: str, unit: str) -> str:
    if key not in limits[0]:
        return ""
    limit = median(each[key] for each in limits)
    return f"{rate / 1e9 / limit:.0%} of {limit:.0f} {unit}"


def measure(options: argparse.Namespace) -> tuple[list[Cell], dict[str, dict[str, int]]]:
    """The cells, and each model's weight bytes."""
    cells, sizes = [], {}
    for model, depth, steps, prefill_target, decode_target in CASES:
        samples, limits = interleave(options, peers.Case(model, depth, PROMPT, steps, options.threads))
        name = Path(model).name.removesuffix("-Instruct")
        sizes[name] = {engine: each[0].weight_bytes for engine, each in samples.items()}
        prefill = {engine: median(sample.prefill for sample in each) for engine, each in samples.items()}
        decode = {engine: median(sample.decode for sample in each) for engine, each in samples.items()}
        arithmetic = share(prefill[OURS] * operations_per_token(model), limits, "gigaoperations_per_s", "Gop/s")
        memory = share(decode[OURS] * sizes[name][OURS], limits, "gigabytes_per_s", "GB/s")
        where = f" after {depth:,} tokens" if depth else ""
        cells.append(Cell(f"{name}, prefill{where}", prefill, prefill_target, "" if depth else arithmetic))
        cells.append(Cell(f"{name}, decode{where}", decode, decode_target, "" if depth else memory))
    return cells, sizes


def line(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()

    probe = ("bench", SMALL, "--weights", "q4", "-p", 1, "-n", 0, "-r", 1, "--json")
    device = json.loads(llama_cpp.output(options.build / "dunnock", *probe))["device"].removeprefix("cpu: ")
    caption = f"Tokens a second at 4 bits. {device}; {options.threads} threads; medians of {options.rounds} rounds."
    cells, sizes = measure(options)
    columns = ["", OURS, *peers.PEERS, "Ratio to the best peer", "Our share of the ceiling"]
    print(caption, "", line(*columns), "|---" * len(columns) + "|", sep="\n")
    for cell in cells:
        print(line(cell.title, *(f"{speed:.1f}" for speed in cell.speeds.values()), f"{cell.ratio:.2f}", cell.share))
    for name, each in sizes.items():
        print(line(f"{name}, weights in MB", *(f"{size / 1e6:.0f}" for size in each.values()), "", ""))
    losses = [f"{cell.best_peer} wins {cell.title}." for cell in cells if cell.ratio < 1]
    least = min(cells, key=lambda cell: cell.ratio)
    print("\n" + (" ".join(losses) or f"No peer wins a cell. The least lead is {least.ratio:.2f} times."))
    if options.chart:
        options.chart.write_text(chart.draw(caption, {cell.title: cell.speeds for cell in cells}))

    misses = [f"{cell.title}: {cell.ratio:.2f}, under {cell.target}" for cell in cells if cell.ratio < cell.target]
    misses += [f"{name}: too many bytes" for name, each in sizes.items() if each[OURS] > MOST_BYTES * each["llama.cpp"]]
    print(*misses, sep="\n", file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
