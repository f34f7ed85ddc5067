"""Shows that tokenizing takes close to linear time, on the texts that would make a careless tokenizer quadratic.

Usage: python bench/tokenizer_scaling.py MODEL [--program build/dunnock] [--megabytes 10]
Exits with 1 if the cost of a byte grows more than threefold from a tenth of the size to all of it.
"""

import argparse
import resource
import subprocess
import sys

# What is repeated, and what ends the text.
TEXTS = {
    "prose": ("The 12 quick brown foxes don't jump over the lazy dog.\n", ""),
    "one letter": ("a", ""),
    "spaces": (" ", "x"),
    "spaces and lines": (" \n", "x"),
    "digits": ("7", ""),
    "one ideograph": ("\u4f60", ""),
    "combining marks": ("\u0301\u0323", ""),
    "unfinished special tokens": ("<|endoftext", ""),
}
MOST_GROWTH = 3.0
NOISE_SECONDS = 0.05


def seconds(command: list[str], text: bytes) -> float:
    """CPU time, which other work on the machine disturbs far less than it does the clock."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=text, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--program", default="build/dunnock")
    parser.add_argument("--megabytes", type=float, default=10)
    options = parser.parse_args()
    command = [options.program, "tokenize", options.model]
    start_up = min(seconds(command, b"a") for _ in range(3))
    print(f"{'text':28}{'tenth, s':>10}{'whole, s':>10}{'growth':>8}")
    worst = 0.0
    for name, (unit, end) in TEXTS.items():
        count = int(options.megabytes * 1e5) // len(unit.encode())
        tenth, whole = (seconds(command, (unit * count * scale + end).encode()) - start_up for scale in (1, 10))
        growth = whole / (10 * max(tenth, NOISE_SECONDS))
        worst = max(worst, growth)
        print(f"{name:28}{tenth:10.2f}{whole:10.2f}{growth:8.1f}")
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
