"""Measures speed and memory at full size, from 2B to 14B, and the time and memory of converting a model.

Each shape gets seeded 4-bit weights and a tokenizer of its size, is run on the CPU, and is deleted. The largest needs
8 GB of disk and of memory. It needs a build with -DDNK_BUILD_TESTS=ON. Prints Markdown, and exits with status 1 if a
figure misses its target.
"""

import argparse
import array
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, pstdev
from typing import Any

from llama_cpp import output
from seeded_files import llama_config, write_llama, write_tokenizer

ROOT = Path(__file__).resolve().parents[1]
MOST_LOAD_SECONDS, MOST_EXTRA_BYTES, MOST_ERROR, MOST_SLOWING = 0.1, 100e6, 0.1, 1.1
MOST_CONVERT_SECONDS, MOST_CONVERT_BYTES, MOST_GROWTH_BYTES = 30, 1.5e9, 10e6


def shape(kind: str, layers: int, hidden: int, feed_forward: int, heads: int, vocabulary: int, **more: object) -> Any:
    keys = {"model_type": kind, "num_attention_heads": heads, "num_key_value_heads": heads}
    return llama_config(layers, hidden, feed_forward, vocabulary, **(keys | more))


# The dimensions that each model's authors publish.
SHAPES: dict[str, dict[str, Any]] = {
    "Gemma 2B": shape("gemma", 18, 2048, 16384, 8, 256000, num_key_value_heads=1, head_dim=256),
    "Qwen1.5 4B": shape("qwen2", 40, 2560, 6912, 20, 151936),
    "ChatGLM2 6B": {
        "model_type": "chatglm",
        "num_layers": 28,
        "hidden_size": 4096,
        "ffn_hidden_size": 13696,
        "num_attention_heads": 32,
        "multi_query_attention": True,
        "multi_query_group_num": 2,
        "kv_channels": 128,
        "add_qkv_bias": True,
        "padded_vocab_size": 65024,
        "seq_length": 32768,
    },
    "Llama 2 7B": shape("llama", 32, 4096, 11008, 32, 32000),
    "Qwen1.5 14B": shape("qwen2", 40, 5120, 13696, 40, 152064),
}


class Table:
    """Prints rows, and remembers whether every figure met its target."""

    def __init__(self) -> None:
        self.met = True

    def begin(self, *titles: str) -> None:
        print()
        self.row(*titles)
        print("|---" * len(titles) + "|")

    def row(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def judged(self, text: str, met: bool) -> str:
        self.met &= met
        return text if met else f"{text} MISSED"


def dunnock(options: argparse.Namespace, *words: object) -> Any:
    flags = ("--device", "cpu", "--threads", options.threads, "--json")
    return json.loads(output(options.build / "dunnock", *words, *flags))


def memory_cells(table: Table, run: dict[str, Any], predicted: dict[str, Any]) -> list[str]:
    peak = run["peak_rss_bytes"]
    extra = peak - run["weight_bytes"] - predicted["cache_bytes"]
    error = peak / predicted["memory_bytes"] - 1
    return [
        f"{peak / 1e6:,.0f}",
        table.judged(f"{extra / 1e6:+.0f}", extra < MOST_EXTRA_BYTES),
        table.judged(f"{predicted['memory_bytes'] / 1e6:,.0f} ({error:+.1%})", abs(error) < MOST_ERROR),
    ]


MEMORY_TITLES = ("Peak, MB", "Over weights and cache, MB", "Predicted, MB (peak against it)")

# ---- Full-size shapes ----


def check_logits(options: argparse.Namespace, model: Path, vocabulary: int) -> None:
    """Speed would mean nothing if the numbers had overflowed or vanished."""
    file = model.with_suffix(".npy")
    dunnock(options, "logits", model, "--tokens", f"1,{vocabulary - 1}", "-o", file)
    logits = array.array("f", file.read_bytes()[-4 * vocabulary :])
    if not all(map(math.isfinite, logits)) or not 0.5 < pstdev(logits[:4096]) < 2:
        sys.exit("the logits are not finite, or not of the order of 1")


def measure_shape(options: argparse.Namespace, table: Table, name: str, first: float | None) -> float:
    """Prints the shape's row, and returns the nanoseconds that a token takes for each byte that it reads."""
    config = SHAPES[name]
    vocabulary = config.get("vocab_size") or config["padded_vocab_size"]
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder, model = Path(scratch), Path(scratch, "model.dnk")
        (folder / "config.json").write_text(json.dumps(config))
        write_tokenizer(folder, vocabulary)
        output(options.build / "bench" / "seeded_model", folder, model)
        check_logits(options, model, vocabulary)
        run = dunnock(options, "bench", model, "-p", options.prefill, "-n", options.decode, "-r", options.repeats)
        loads = [dunnock(options, "bench", model, "-p", 0, "-n", 0)["load_s"] for _ in range(3)]
        predicted = dunnock(options, "inspect", model, "--context", run["context"])
    # A token reads one row of an embedding that is not the head too. In q4, 64 weights take 35 bytes.
    unread = 0 if config["model_type"] == "gemma" else vocabulary * config["hidden_size"] * 35 // 64
    pace: float = 1e9 / run["decode_tokens_per_s"] / (run["weight_bytes"] - unread)
    table.row(
        name,
        f"{run['weight_bytes'] / 1e6:,.0f}",
        table.judged(f"{median(loads):.3f}", median(loads) < MOST_LOAD_SECONDS),
        f"{run['prefill_tokens_per_s']:.1f}",
        f"{run['decode_tokens_per_s']:.2f}",
        table.judged(f"{pace:.4f}", first is None or pace < MOST_SLOWING * first),
        *memory_cells(table, run, predicted),
    )
    return pace


def measure_shapes(options: argparse.Namespace, table: Table) -> None:
    print(f"\nA prompt of {options.prefill} tokens and {options.decode} decode steps, on {options.threads} threads.")
    speeds = ("Load, s", "Prefill, tokens/s", "Decode, tokens/s", "Decode, ns for each weight byte read")
    table.begin("Shape", "Weights, MB", *speeds, *MEMORY_TITLES)
    paces: list[float] = []
    for name in SHAPES:
        if not options.only or options.only in name:
            paces.append(measure_shape(options, table, name, paces[0] if paces else None))


# ---- Conversion ----


def convert(options: argparse.Namespace, source: object, target: Path) -> tuple[float, int]:
    """Seconds and peak bytes. getrusage would count this process too, so the peak is read as the child runs."""
    words = [
        options.build / "dunnock",
        "convert",
        source,
        "-o",
        target,
        "--weights",
        "q4",
        "--threads",
        options.threads,
    ]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))])
            time.sleep(0.01)
    if process.returncode != 0:
        sys.exit("the conversion failed")
    return time.perf_counter() - start, peak


def measure_conversion(options: argparse.Namespace, table: Table, scratch: Path) -> None:
    dunnock(options, "inspect", options.model)  # Downloads it.
    table.begin("Converting to q4", "Seconds", "Peak, MB")
    seconds, peak = convert(options, options.model, scratch / "model.dnk")
    quick = table.judged(f"{seconds:.1f}", seconds < MOST_CONVERT_SECONDS)
    table.row(options.model, quick, table.judged(f"{peak / 1e6:.0f}", peak < MOST_CONVERT_BYTES))
    peaks = []
    for layers in (2, 32):
        seconds, peak = convert(
            options, write_llama(scratch / "llama", layers, 1024, 2048, 8192), scratch / "model.dnk"
        )
        peaks.append(peak)
        flat = table.judged(f"{peak / 1e6:.0f}", peak - peaks[0] < MOST_GROWTH_BYTES)
        table.row(f"{layers} seeded layers of width 1,024", f"{seconds:.1f}", flat)


def measure_loads(options: argparse.Namespace, table: Table, scratch: Path) -> None:
    os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))
    os.environ["XDG_CACHE_HOME"] = str(scratch)
    table.begin(f"{options.model}, with a prompt of 256", "Load, s", *MEMORY_TITLES)
    predicted = dunnock(options, "inspect", options.model, "--context", 256)
    for name in ("The first load, which packs", "A later one"):
        run = dunnock(options, "bench", options.model, "-p", 256, "-n", 1, "-r", 1)
        quick = "first" in name or run["load_s"] < MOST_LOAD_SECONDS
        table.row(name, table.judged(f"{run['load_s']:.3f}", quick), *memory_cells(table, run, predicted))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("part", nargs="?", choices=("all", "shapes", "conversion"), default="all")
    parser.add_argument("--only", help="the shapes whose names hold this text")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="the one to convert")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--scratch", type=Path, help="a folder on a disk, if the temporary one is in memory")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("-p", "--prefill", type=int, default=64)
    parser.add_argument("-n", "--decode", type=int, default=8)
    parser.add_argument("-r", "--repeats", type=int, default=3)
    options = parser.parse_args()
    table = Table()
    if options.part != "conversion":
        measure_shapes(options, table)
    if options.part != "shapes":
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            measure_conversion(options, table, Path(scratch))
            measure_loads(options, table, Path(scratch))
    return 0 if table.met else 1


if __name__ == "__main__":
    sys.exit(main())
