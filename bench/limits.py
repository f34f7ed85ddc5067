"""Measures what it costs to refuse input past each limit, and how jobs grow at ten times their size.

Needs the packages of tests/python/requirements.txt. Times are the process's CPU time, so the machine need not be quiet.
Prints Markdown, and exits with status 1 if a refusal takes a second or a job grows faster than it should.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from limits_growth import GROWTHS, Growth
from limits_jobs import MIB, Job, Outcome, measure
from limits_refusals import REFUSALS, Refusal

MOST_SECONDS = 1.0
MOST_GROWTH = 20  # Twice the linear, since the larger job has outgrown a cache or two.


def best(program: Path, make: Callable[[Path], Job], runs: int, cap_bytes: int | None = None) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        job = make(Path(folder))
        return min((measure(program, job, cap_bytes) for _ in range(runs)), key=lambda outcome: outcome.seconds)


def report_refusal(program: Path, row: Refusal, runs: int) -> bool:
    outcome = best(program, row.make, runs, row.cap_mib * MIB)
    named = outcome.status in (1, 2) and row.words in outcome.error
    fault = "" if named else f" Status {outcome.status}: {outcome.error.strip()}"
    print(f"| {row.name} | {outcome.seconds:.2f} | {outcome.peak_bytes / MIB:.0f} | {row.cap_mib} |{fault}", flush=True)
    return named and outcome.seconds < MOST_SECONDS


def report_growth(program: Path, row: Growth, runs: int) -> bool:
    small = best(program, lambda folder: row.make(folder, row.size), runs)
    large = best(program, lambda folder: row.make(folder, 10 * row.size), runs)
    time, memory = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
    fault = "".join(f" Status {each.status}: {each.error.strip()}" for each in (small, large) if each.status)
    print(
        f"| {row.name} | {row.size:,} {row.unit} | {1000 * small.seconds:.0f}, {1000 * large.seconds:.0f} | {time:.1f} "
        f"| {small.peak_bytes / MIB:.0f}, {large.peak_bytes / MIB:.0f} | {memory:.1f} |{fault}",
        flush=True,
    )
    return not fault and time < MOST_GROWTH * (10 if row.is_quadratic else 1) and memory < 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/dunnock"))
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    parser.add_argument("names", nargs="*", default=[""], help="only the rows that have one of these in their name")
    options = parser.parse_args()
    refusals = [row for row in REFUSALS if any(name in row.name for name in options.names)]
    growths = [row for row in GROWTHS if any(name in row.name for name in options.names)]
    print("| Past the limit | Seconds | Peak MiB | Cap MiB |\n|---|---|---|---|")
    held = [report_refusal(options.program, row, options.runs) for row in refusals]
    print("\n| Job | Size | ms at 1× and 10× | Ratio | Peak MiB | Ratio |\n|---|---|---|---|---|---|")
    held += [report_growth(options.program, row, options.runs) for row in growths]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
