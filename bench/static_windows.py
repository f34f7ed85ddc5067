"""Measures static graphs: their export and compilation, the host's share of a step, and what windows gain.

Steps run on ONNX Runtime's CPU provider, since the simulator's time says nothing of an NPU's. It needs a build with
-DDNK_BUILD_TESTS=ON, and the packages of tests/python/requirements.txt. Prints Markdown, and exits with status 1 if a
figure misses its target.
"""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from llama_cpp import output

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("export", "compile", "steps")
MOST_EXPORT_SECONDS, MOST_EXPORT_BYTES, MOST_COPIES, MOST_HOST_SHARE = 120, 4e9, 1.1, 0.05


@dataclass
class Export:
    seconds: float
    peak_bytes: int
    report: dict[str, Any]


def export(options: argparse.Namespace, folder: Path, window: int, contexts: str, *flags: object) -> Export:
    words = [options.build / "dunnock", "export", options.model, "-o", folder, "--json", "--window", window]
    words += ["--context", contexts, "--weights", options.weights, "--threads", options.threads, *flags]
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.PIPE) as process:
        report = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit("the export failed")
    return Export(time.perf_counter() - start, usage.ru_maxrss * 1024, json.loads(report))


def row(figure: str, value: str, target: str = "", met: bool = True) -> bool:
    print(f"| {figure} | {value} | {target}{'' if met else ': MISSED'} |", flush=True)
    return met


def measure_files(options: argparse.Namespace, scratch: Path) -> bool:
    print(f"\nA window of {options.window}, and contexts of {options.contexts}.\n")
    print("| Figure | Value | Target |\n|---|---|---|")
    folder = scratch / "files"
    plain = export(options, folder, options.window, options.contexts)
    inspection = output(options.build / "dunnock", "inspect", options.model, "--weights", options.weights, "--json")
    weights = json.loads(inspection)["weight_bytes"]
    copies = plain.report["bytes"] / weights
    seconds, peak = plain.seconds, plain.peak_bytes
    met = [
        row("Export, seconds", f"{seconds:.1f}", f"under {MOST_EXPORT_SECONDS}", seconds < MOST_EXPORT_SECONDS),
        row("Export, peak GB", f"{peak / 1e9:.2f}", f"under {MOST_EXPORT_BYTES / 1e9:g}", peak < MOST_EXPORT_BYTES),
        row(
            f"Files over weights ({weights / 1e6:.0f} MB)",
            f"{copies:.3f}",
            f"under {MOST_COPIES}",
            copies < MOST_COPIES,
        ),
    ]
    shutil.rmtree(folder)
    if "compile" in options.parts:
        compiled = export(options, folder, options.window, options.contexts, "--compile", "--soc", options.soc)
        binaries = compiled.report["bytes"] - plain.report["bytes"]
        graphs = len(compiled.report["graphs"])
        row(f"Compiling {graphs} graphs, seconds beyond the export", f"{compiled.seconds - seconds:.1f}")
        row("Compiling, peak GB", f"{compiled.peak_bytes / 1e9:.2f}")
        row("Binaries over weights", f"{binaries / weights:.3f}")
        shutil.rmtree(folder)
    return all(met)


def timed(options: argparse.Namespace, folder: Path, tokens: int, piece: int) -> tuple[float, float]:
    """The seconds that `tokens` take when they are appended `piece` at a time, and the host's share of them."""
    words = (options.build / "tests/time_static", folder, "cpu", options.threads, tokens, piece)
    samples = [json.loads(output(*words)) for _ in range(options.rounds)]
    totals = [sample["run_s"] + sample["host_s"] for sample in samples]
    return median(totals), median(sample["host_s"] / total for sample, total in zip(samples, totals, strict=True))


def measure_steps(options: argparse.Namespace, scratch: Path) -> bool:
    """The big graph has a window as long as the context. Two tokens make it run, where one takes the token's graph."""
    context, prompt = options.step_context, options.prompt
    windows, big = scratch / "windows", scratch / "big"
    export(options, windows, options.window, str(context))
    export(options, big, context, str(context))
    cases = [
        (f"Prompt of {prompt}, windows of {options.window}", windows, prompt, prompt, prompt),
        (f"Prompt of {prompt}, one masked graph of {context}", big, prompt, prompt, prompt),
        (f"Prompt of {prompt} or an answer, one token at a time", windows, prompt, 1, prompt),
        (f"Answer, the masked graph of {context} for each token", big, 4, 2, 2),
    ]
    print(f"\nA context of {context}, on the CPU provider.\n")
    print("| Feeding | Tokens/s | Host's share | Target |\n|---|---|---|---|")
    met = []
    for name, folder, tokens, piece, counted in cases:
        seconds, share = timed(options, folder, tokens, piece)
        value = f"{counted / seconds:.1f} | {share:.2%}"
        met.append(row(name, value, f"under {MOST_HOST_SHARE:.0%}", share < MOST_HOST_SHARE))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="anything that export takes")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--weights", default="q4")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--window", type=int, default=64)
    parser.add_argument("--contexts", default="512,2048", help="of the export and the compilation")
    parser.add_argument("--soc", type=int, default=69)
    parser.add_argument("--step-context", type=int, default=512)
    parser.add_argument("--prompt", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    runpy.run_path(str(ROOT / "bindings/python/dunnock/_runtimes.py"))["announce"]()

    output(options.build / "dunnock", "inspect", options.model)  # A download must not count as exporting.
    print(f"{options.model}; {options.weights} weights; {options.threads} threads.")
    with tempfile.TemporaryDirectory(prefix="dunnock-bench-") as scratch:
        met = not {"export", "compile"} & set(options.parts) or measure_files(options, Path(scratch))
        met &= "steps" not in options.parts or measure_steps(options, Path(scratch))
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
