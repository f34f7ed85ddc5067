"""Times decode after the same short prompt, with a large context and with a small one (R61).

Prints Markdown, and exits with status 1 if the large one costs more than a fifth.
"""

import argparse
import sys
from pathlib import Path
from statistics import median

import peers

CONTEXTS = (256, 8192)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dunnock", type=Path, default=Path(__file__).resolve().parents[1] / "build/dunnock")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    case = peers.Case(options.model, 32, 1, 64, options.threads)
    rounds = [
        [peers.bench(options.dunnock, case.model, case, "--weights", "q4", "--context", size) for size in CONTEXTS]
        for _ in range(options.rounds)
    ]
    small, large = (median(sample.decode for sample in each) for each in zip(*rounds, strict=True))
    print(f"| Decode after 32 tokens | Context of {CONTEXTS[0]:,} | Of {CONTEXTS[1]:,} | Ratio |\n|---|---|---|---|")
    print(f"| {Path(case.model).name}, q4 | {small:.1f} | {large:.1f} | {large / small:.2f} |")
    return int(large < 0.8 * small)


if __name__ == "__main__":
    sys.exit(main())
