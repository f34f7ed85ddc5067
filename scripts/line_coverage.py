"""Prints the line coverage of src/ by folder, and fails if the whole is too low.

Run it in the checkout's root, after the tests of a build with --coverage, as `make coverage` does.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

LEAST_PERCENT = 90

# The files of each kernel set that a CPU may lack.
KERNEL_FILES = {
    "avx2": "x86/avx2",
    "avx-vnni": "x86/vnni",
    "avx512": "x86/avx512",
    "dotprod": "arm/dotprod",
    "i8mm": "arm/i8mm",
}


def json_of(*command: str | Path) -> Any:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def measure(build: Path) -> list[dict[str, Any]]:
    """gcovr's summary of each file. It also writes the pages that show each line."""
    devices = json_of(build / "dunnock", "devices", "--json")["devices"]
    usable = next(device["variants"] for device in devices if device["kind"] == "cpu")
    options = [f"--exclude=src/kernels/{start}" for name, start in KERNEL_FILES.items() if name not in usable]
    # Threads share the counters without locks, and gcov derives some counts from others.
    options += [f"--gcov-ignore-parse-errors={kind}_hits.warn_once_per_file" for kind in ("negative", "suspicious")]
    (build / "coverage").mkdir(exist_ok=True)
    options += ["--filter=src/", "--json-summary=-", f"--html-details={build}/coverage/index.html"]
    return list(json_of("gcovr", *options, build / "CMakeFiles/dunnock_objects.dir")["files"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()

    lines, covered = Counter[str](), Counter[str]()
    for file in measure(build):
        folder = "/".join(Path(file["filename"]).parts[:2])
        lines[folder] += file["line_total"]
        covered[folder] += file["line_covered"]
    if not lines.total():
        sys.exit(f"{build} was not built with --coverage from these sources")
    rows = [(folder, covered[folder], lines[folder]) for folder in sorted(+lines)]
    for name, part, whole in [*rows, ("src", covered.total(), lines.total())]:
        print(f"{name:20}{part:7} of {whole:6} lines {part / whole:7.1%}")
    print(f"Each line is shown in {build}/coverage/index.html")
    if 100 * covered.total() < LEAST_PERCENT * lines.total():
        sys.exit(f"Line coverage is under {LEAST_PERCENT}%")
    return 0


if __name__ == "__main__":
    sys.exit(main())
