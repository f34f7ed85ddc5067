"""Measures the time, peak memory and size of a static export, with two contexts and with eight.

Usage: python3 bench/export_windows.py [MODEL] [--program build/dunnock] [--weights auto] [--scratch DIR]
Exits with 1 if an export takes over 2 minutes or 4 GB, or if its files are over 10% larger than the packed weights.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_SECONDS = 120
MOST_MEMORY = 4e9
MOST_GROWTH = 1.1
CONTEXTS = ("512,2048", "256,512,768,1024,1536,2048,3072,4096")


def measure(command: list[str]) -> tuple[float, int, int]:
    """Seconds, the peak of resident bytes, and the bytes written."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024, json.loads(output)["bytes"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--program", default="build/dunnock")
    parser.add_argument("--weights", default="auto")
    parser.add_argument("--scratch", help="where the export is written, and then removed")
    options = parser.parse_args()
    flags = [options.model, "--weights", options.weights, "--json"]
    inspection = subprocess.run([options.program, "inspect", *flags], stdout=subprocess.PIPE, check=True)
    one_copy = json.loads(inspection.stdout)["weight_bytes"]
    print(f"{'graphs':>8}{'seconds':>10}{'peak, MB':>10}{'files, MB':>11}{'of one copy':>13}")
    passed = True
    for contexts in CONTEXTS:
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            folder = Path(scratch) / "export"
            seconds, peak, size = measure([options.program, "export", *flags, "--context", contexts, "-o", str(folder)])
            graphs = len(list(folder.glob("*.onnx")))
        print(f"{graphs:8}{seconds:10.1f}{peak / 1e6:10.0f}{size / 1e6:11.0f}{size / one_copy:13.3f}", flush=True)
        passed &= seconds < MOST_SECONDS and peak < MOST_MEMORY and size < MOST_GROWTH * one_copy
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
