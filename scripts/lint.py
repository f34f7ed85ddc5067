"""Runs every formatter check and linter, and fails at the end if any did."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from check_includes import ROOT, source_files


def passes(*command: str | Path) -> bool:
    """Shows the output only of a command that fails, and in one piece, since several run at once."""
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if done.returncode != 0:
        print(f"{command[0]} failed:\n{done.stdout.decode(errors='replace')}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder of compile_commands.json")
    parser.add_argument("--arm-build", type=Path, default=ROOT / "build-arm", help="the same, of the cross build")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--format", action="store_true", help="reformat the files instead of checking them")
    options = parser.parse_args()

    c_files = source_files(ROOT, ".c", ".h", ".cl", ".java")
    python_files = source_files(ROOT, ".py")
    commands: list[list[str | Path]]
    if options.format:
        commands = [
            ["clang-format", "-i", *c_files],
            ["ruff", "check", "--select", "I", "--fix", *python_files],
            ["ruff", "format", *python_files],
        ]
        return int(not all(passes(*command) for command in commands))

    commands = [
        [sys.executable, "scripts/check_includes.py"],
        ["clang-format", "--dry-run", "--Werror", *c_files],
        ["ruff", "check", *python_files],
        ["ruff", "format", "--check", *python_files],
        ["mypy", *(path for path in python_files if path.parts[0] != "tests")],
    ]
    # The flags are GCC's, and Clang does not know all of its warnings.
    tidy = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
    tidy += ["--extra-arg=-Wno-ignored-optimization-argument"]
    # With the analyzer's default of 225,000 states a function, a few loops take most of the time.
    tidy += [f"--extra-arg={word}" for word in ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=75000")]
    for path in (path for path in c_files if path.suffix == ".c"):
        only_arm = path.is_relative_to("src/kernels/arm")
        if not only_arm:
            commands.append([*tidy, "-p", options.build.resolve(), path])
        if only_arm or "__aarch64__" in (ROOT / path).read_text():
            commands.append([*tidy, "-p", options.arm_build.resolve(), "--extra-arg=--target=aarch64-linux-gnu", path])
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(lambda command: passes(*command), commands)).count(False)
    print(f"{len(commands) - failures} of {len(commands)} checks passed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
