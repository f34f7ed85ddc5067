"""Measures ONNX exports of a model: against its safetensors folder, against ONNX Runtime, and the time to import them.

Needs the packages of tests/python/requirements.txt. The first run makes the exports, which takes minutes.
Prints Markdown, and exits with status 1 if a figure misses its target.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from llama_cpp import output

ROOT = Path(__file__).resolve().parents[1]
STYLES = ["optimum", "genai-f32", "dynamo", "optimum-q4", "genai-q4"]
# What the 4-bit exports hold. They are left as they arrive, and the safetensors folder is made to match.
FOUR_BITS = ("--weights", "q4", "--group", "32")
MOST_IMPORT_SECONDS = 2

Speeds = dict[str, float]


def our_speeds(options: argparse.Namespace, model: object, *flags: str) -> Speeds:
    sizes = ("-p", options.prompt, "-n", options.steps, "-r", 1, "--threads", options.threads)
    result = json.loads(output(options.dunnock, "bench", model, *sizes, *flags, "--json"))
    return {phase: result[f"{phase}_tokens_per_s"] for phase in ("prefill", "decode")}


class Runtime:
    """ONNX Runtime with its cache bound in place. GroupQueryAttention gets one buffer as both past and present."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # type: ignore[import-untyped]

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads
        settings.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", settings, ["CPUExecutionProvider"])
        self.value_of = onnxruntime.OrtValue.ortvalue_from_numpy
        self.options = options
        shapes = {port.name: port.shape for port in self.session.get_inputs()}
        self.inputs = set(shapes)
        self.pasts = {name: shape for name, shape in shapes.items() if name.startswith("past_key_values.")}
        config = folder / "genai_config.json"
        self.shared_head = json.loads(config.read_text())["model"]["decoder"]["head_size"] if config.exists() else 0
        self.speeds()  # Warms up.

    def empty_cache(self) -> dict[str, Any]:
        room = max(self.options.prompt, self.options.steps) if self.shared_head else 0
        return {
            name: self.value_of(np.zeros((1, shape[1], room, self.shared_head or shape[3]), np.float32))
            for name, shape in self.pasts.items()
        }

    def rate(self, steps: int, width: int) -> float:
        """Tokens a second, over `steps` steps of `width` tokens from an empty cache."""
        cache = self.empty_cache()
        binding = self.session.io_binding()
        start = time.perf_counter()
        for step in range(steps):
            places = np.arange(step * width, (step + 1) * width)[None]
            mask = np.ones((1, (step + 1) * width), np.int64)
            feed = {"input_ids": places + 100, "position_ids": places, "attention_mask": mask}
            for name in self.inputs & feed.keys():
                binding.bind_cpu_input(name, feed[name])
            binding.bind_output("logits")
            for name, value in cache.items() if step == 0 or not self.shared_head else ():
                binding.bind_ortvalue_input(name, value)
                present = name.replace("past_key_values", "present")
                binding.bind_ortvalue_output(present, value) if self.shared_head else binding.bind_output(present)
            self.session.run_with_iobinding(binding)
            if not self.shared_head:
                cache = dict(zip(cache, binding.get_outputs()[1:], strict=True))
        return steps * width / (time.perf_counter() - start)

    def speeds(self) -> Speeds:
        speeds = {"prefill": self.rate(1, self.options.prompt), "decode": self.rate(self.options.steps, 1)}
        time.sleep(0.5)  # Its threads spin for a while after a run, which would slow whoever is next.
        return speeds


def duel(style: str, ours: Callable[[], Speeds], rival: str, theirs: Callable[[], Speeds], rounds: int) -> bool:
    """The two take turns at going first. The ratio is the median of each round's, which cancels a machine's drift."""
    pairs = []
    for index in range(rounds):
        results = {measure: measure() for measure in (ours, theirs)[:: -1 if index % 2 else 1]}
        pairs.append((results[ours], results[theirs]))
        print(style, rival, *pairs[-1], file=sys.stderr)
    least = 0.9 if rival == "safetensors" else 1.0
    met = True
    for phase in ("prefill", "decode"):
        rate, their_rate = (median(pair[side][phase] for pair in pairs) for side in (0, 1))
        ratio = median(mine[phase] / other[phase] for mine, other in pairs)
        met &= ratio >= least
        verdict = f"at least {least}{'' if ratio >= least else ': MISSED'}"
        print(f"| {style} | {phase} | {rate:.4g} | {rival} | {their_rate:.4g} | {ratio:.2f} | {verdict} |")
    return met


def compare(options: argparse.Namespace, style: str, folder: Path) -> bool:
    coded = style.endswith("-q4")
    ours = partial(our_speeds, options, folder)
    source = partial(our_speeds, options, options.model, *(FOUR_BITS if coded else ()))
    met = duel(style, ours, "safetensors", source, options.rounds)
    if coded:
        met &= duel(style, ours, "ONNX Runtime", Runtime(options, folder).speeds, options.runtime_rounds)
    return met


def import_seconds(options: argparse.Namespace, folder: Path) -> float:
    """`inspect` reads, folds, raises, fuses and plans, and packs no weights."""
    samples = []
    for _ in range(options.rounds):
        start = time.perf_counter()
        output(options.dunnock, "inspect", folder, "--json")
        samples.append(time.perf_counter() - start)
    return median(samples)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("styles", nargs="*", default=STYLES)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Hugging Face id or a folder")
    parser.add_argument("--dunnock", type=Path, default=ROOT / "build/dunnock")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15, help="many, since a tenth is within one run's noise")
    parser.add_argument("--runtime-rounds", type=int, default=5, help="against ONNX Runtime")
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--steps", type=int, default=128)
    options = parser.parse_args()
    exporter = (sys.executable, ROOT / "tests/python/exports.py")
    folders = {style: Path(output(*exporter, style, options.model).strip()) for style in options.styles}

    print(f"{options.model}; {options.threads} threads. Speeds in tokens/s.\n")
    print("| Export | Figure | Dunnock | Compared with | Its speed | Ratio | Target |\n|---|---|---|---|---|---|---|")
    met = [compare(options, style, folder) for style, folder in folders.items()]
    print("\n| Export | Import, seconds | Target |\n|---|---|---|")
    for style, folder in folders.items():
        seconds = import_seconds(options, folder)
        met.append(seconds < MOST_IMPORT_SECONDS)
        print(f"| {style} | {seconds:.2f} | under {MOST_IMPORT_SECONDS}{'' if met[-1] else ': MISSED'} |")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
