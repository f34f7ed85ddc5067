"""Measures the KL divergence of 4-bit weights: llama.cpp's Q4_0 and IQ4_NL, and Dunnock's q4, plain and calibrated.

Each engine is judged against its own unquantized model, over the same tokens. Every figure is kept in the peers' cache,
under a digest of all that it depends on. Prints Markdown, and exits with status 1 if a figure misses its target.
"""

import argparse
import hashlib
import json
import re
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import llama_cpp

ROOT = Path(__file__).resolve().parents[1]
MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
WIKITEXT = ROOT.parent / "shared/data/other-terms/text/wiki.test.raw"
LIBRARY, LICENCES = Path(sysconfig.get_path("stdlib")), Path("/usr/share/common-licenses")
WINDOW = 512
PASSAGE = 40_000  # Characters, which are enough for 16 windows.
MOST_OF_Q4_0, MOST_BYTES, MOST_SECONDS = 0.4, 1.05, 600
PLAIN, PEER, OURS, CALIBRATED = "Q4_0", "IQ4_NL", "q4", "calibrated"
LABELS = {
    PLAIN: "llama.cpp Q4_0",
    PEER: "llama.cpp IQ4_NL, importance matrix",
    OURS: "Dunnock q4",
    CALIBRATED: "Dunnock q4, `--calibration self`",
}

Figures = dict[str, Any]  # "bytes", perhaps "seconds", and a KL divergence under each text's name.


def read_texts(prose: Path | None) -> tuple[dict[str, str], str]:
    """The judging texts, and another from which llama.cpp takes its importance matrix."""
    texts = {"Python": (LIBRARY / "argparse.py").read_text()}
    if (LICENCES / "GPL-3").exists():
        texts["Licence"] = (LICENCES / "GPL-3").read_text()
    other = (LIBRARY / "pydoc_data/topics.py").read_text()
    if prose:
        whole = prose.read_text(encoding="utf-8-sig")
        texts = {"WikiText" if prose.name == WIKITEXT.name else prose.stem: whole, **texts}
        if len(whole) > 3 * PASSAGE:
            other = whole[len(whole) // 2 :]
    return {name: text[:PASSAGE] for name, text in texts.items()}, other[:PASSAGE]


def remembered(model: str, key: str, measure: Callable[[], Any]) -> Any:
    path = llama_cpp.home(model) / f"quality-{key}.json"
    return json.loads(llama_cpp.cached(path, lambda out: out.write_text(json.dumps(measure()))).read_text())


def theirs(options: argparse.Namespace, model: str, texts: dict[str, Path], other: Path) -> dict[str, Figures]:
    exact, scratch = llama_cpp.gguf(model, "F16"), other.parent
    sizes = ("-c", WINDOW, "-b", WINDOW, "-t", options.threads)
    matrix, files = scratch / "importance.gguf", {PLAIN: llama_cpp.gguf(model, PLAIN), PEER: scratch / "peer.gguf"}
    llama_cpp.output(llama_cpp.tool("llama-imatrix"), "-m", exact, "-f", other, "--chunks", 8, "-o", matrix, *sizes)
    llama_cpp.output(llama_cpp.tool("llama-quantize"), "--imatrix", matrix, exact, files[PEER], PEER, options.threads)
    figures: dict[str, Figures] = {}
    for kind, file in files.items():
        rows = llama_cpp.output(llama_cpp.tool("llama-bench"), "-m", file, "-p", 1, "-n", 0, "-r", 1, "-o", "json")
        figures[kind] = {"bytes": json.loads(rows)[0]["model_size"]}
    for name, text in texts.items():
        command = (llama_cpp.tool("llama-perplexity"), "-f", text, "--chunks", options.windows, "--no-escape", *sizes)
        base = ("--kl-divergence-base", scratch / "logits")
        llama_cpp.output(*command, *base, "-m", exact)
        for kind, file in files.items():
            report = llama_cpp.output(*command, *base, "-m", file, "--kl-divergence")
            found = re.search(r"Mean\s+KLD:\s+([\d.]+)", report)
            if not found:
                sys.exit(f"llama-perplexity gave no KL divergence:\n{report}")
            figures[kind][name] = float(found[1])
    return figures


def dunnock(options: argparse.Namespace, *words: object) -> Any:
    return json.loads(llama_cpp.output(options.dunnock, *words, "--threads", options.threads, "--json"))


def converted(options: argparse.Namespace, model: str, kind: str, program: str) -> Path:
    """A folder with model.dnk and the seconds that it took. Those that other builds made are removed."""

    def convert(folder: Path) -> None:
        folder.mkdir()
        flags = ("--calibration", "self") if kind == CALIBRATED else ()
        source, start = llama_cpp.snapshot(model), time.monotonic()
        dunnock(options, "convert", source, "-o", folder / "model.dnk", "--weights", "q4", *flags)
        (folder / "seconds").write_text(str(time.monotonic() - start))

    folder = llama_cpp.home(model) / f"dunnock-{kind}-{program}"
    for stale in set(folder.parent.glob(f"dunnock-{kind}-*")) - {folder}:
        shutil.rmtree(stale)
    return llama_cpp.cached(folder, convert)


def ours(options: argparse.Namespace, model: str, texts: dict[str, Path], kind: str, program: str) -> Figures:
    folder = converted(options, model, kind, program)
    file = folder / "model.dnk"
    figures = {"bytes": dunnock(options, "bench", file, "-p", 1, "-n", 0, "-r", 1)["weight_bytes"]}
    if kind == CALIBRATED:
        figures["seconds"] = float((folder / "seconds").read_text())
    for name, text in texts.items():
        scoring = ("--text", text, "--context", WINDOW, "--windows", options.windows)
        figures[name] = dunnock(options, "perplexity", file, "--against", llama_cpp.snapshot(model), *scoring)[
            "kl_divergence"
        ]
    return figures


def measure(options: argparse.Namespace, model: str, texts: dict[str, Path], other: Path) -> dict[str, Figures]:
    inputs = llama_cpp.digest(str(options.windows), *texts, *(path.read_text() for path in (*texts.values(), other)))
    program = llama_cpp.digest(hashlib.sha256(options.dunnock.read_bytes()).hexdigest(), str(options.threads))
    figures: dict[str, Figures] = remembered(
        model, f"{llama_cpp.COMMIT}-{inputs}", partial(theirs, options, model, texts, other)
    )
    for kind in (OURS, CALIBRATED):
        figures[kind] = remembered(
            model, f"{kind}-{program}-{inputs}", partial(ours, options, model, texts, kind, program)
        )
    return figures


def misses(figures: dict[str, Figures], texts: list[str]) -> list[str]:
    calibrated = figures[CALIBRATED]
    met = {
        f"over {MOST_BYTES} times Q4_0's bytes": calibrated["bytes"] <= MOST_BYTES * figures[PLAIN]["bytes"],
        f"over {MOST_SECONDS} s": calibrated["seconds"] < MOST_SECONDS,
    }
    for text in texts:
        met[f"over {MOST_OF_Q4_0} of Q4_0 on {text}"] = calibrated[text] <= MOST_OF_Q4_0 * figures[PLAIN][text]
        met[f"over IQ4_NL on {text}"] = calibrated[text] <= figures[PEER][text]
    return [miss for miss, passed in met.items() if not passed]


def print_table(results: dict[str, dict[str, Figures]], texts: list[str]) -> None:
    print(f"| Model | Weights | MB | {' | '.join(texts)} | Calibration |\n{'|---' * (len(texts) + 4)}|")
    for model, figures in results.items():
        for kind, label in LABELS.items():
            row = figures[kind]
            cells = " | ".join(f"{row[text]:.3f} ({row[text] / figures[PLAIN][text]:.2f})" for text in texts)
            seconds = f"{row['seconds']:.0f} s" if "seconds" in row else ""
            print(f"| {model} | {label} | {row['bytes'] / 1e6:.1f} | {cells} | {seconds} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="Hugging Face ids")
    parser.add_argument("--dunnock", type=Path, default=ROOT / "build/dunnock")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--text", type=Path, default=WIKITEXT if WIKITEXT.exists() else None, help="prose to judge on")
    parser.add_argument("--windows", type=int, default=4)
    options = parser.parse_args()

    texts, other = read_texts(options.text)
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"{index}.txt") for index, name in enumerate(texts)}
        for name, path in paths.items():
            path.write_text(texts[name])
        Path(folder, "other.txt").write_text(other)
        results = {Path(m).name: measure(options, m, paths, Path(folder, "other.txt")) for m in options.models}

    print(
        f"KL divergence over {options.windows} windows of {WINDOW} tokens, and in brackets as a share of Q4_0's. "
        f"llama.cpp {llama_cpp.COMMIT}; {options.threads} threads.\n"
    )
    print_table(results, list(texts))
    missed = [f"{model} is {miss}" for model, figures in results.items() for miss in misses(figures, list(texts))]
    if missed:
        print(f"\nMISSED: {'; '.join(missed)}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
