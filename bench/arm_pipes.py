"""Estimates, with llvm-mca, the share of the multiply pipes' slots that Arm's prefill loops spend on multiplies.

It reads the objects that `make test-arm` builds, and prints a Markdown table. Only integer multiplies count as work.
The model takes every load to hit the first-level cache and every branch to be predicted. It needs LLVM 19 or later.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SETS = ("i8mm", "dotprod", "neon")
CORES = ("neoverse-n2", "neoverse-v2")
FEATURES = "+dotprod,+i8mm"
MULTIPLY = re.compile(r"(smmla|sdot|smull2?|smlal2?)\s+v")
BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z)\s.*?(0x[0-9a-f]+) <.*>")
LOOP_DEPTHS = 16
# The function, and the depths of a span.
SPANS = {
    "q4, q8": ("tile_scales", 64),
    "Q4_0": ("tile_scales", 32),
    "Q4_K": ("tile_offsets", 32),
    "Q6_K": ("tile_scales", 16),
}


@dataclass
class Loops:
    inner: list[str]
    around: list[str]  # From the inner loop's end to its next start: the float epilogue, and new sums.


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def disassemble(suffix: str, path: Path, function: str) -> dict[int, str]:
    options = ("-d", "--no-show-raw-insn", f"--mattr={FEATURES}", f"--disassemble-symbols={function}")
    lines = re.findall(r"^ +([0-9a-f]+):\s+(.*)$", output_of(f"llvm-objdump{suffix}", *options, path), re.MULTILINE)
    return {int(address, 16): text.partition("//")[0].strip() for address, text in lines}


def successors(code: dict[int, str], address: int) -> list[int]:
    branch = BRANCH.fullmatch(code[address])
    onward = [] if code[address] == "ret" or (branch and branch[1] == "b") else [address + 4]
    return [to for to in onward + ([int(branch[2], 16)] if branch else []) if to in code]


def shortest_path(code: dict[int, str], start: int, goal: int) -> list[int]:
    """Leaves out the goal."""
    paths = deque([[start]])
    seen = {start}
    while paths[0][-1] != goal:
        path = paths.popleft()
        for address in set(successors(code, path[-1])) - seen:
            seen.add(address)
            paths.append([*path, address])
    return paths[0][:-1]


def find_loops(code: dict[int, str]) -> Loops:
    multiplies = [address for address, text in code.items() if MULTIPLY.match(text)]
    if not multiplies:
        sys.exit("a tile function is missing, or has no multiplies")
    end = min(address for address in code if address > multiplies[-1] and BRANCH.fullmatch(code[address]))
    start = successors(code, end)[-1]
    if start > multiplies[0]:
        sys.exit("the compiler did not keep a tile's multiplies in one loop")

    def texts(addresses: list[int]) -> list[str]:
        return [re.sub(r"0x[0-9a-f]+ <.*>", "anywhere", code[address]) for address in addresses]

    return Loops(texts(list(range(start, end + 4, 4))), texts(shortest_path(code, end + 4, start)))


def share(suffix: str, core: str, trace: list[str]) -> float:
    options = ("-mtriple=aarch64", f"-mcpu={core}", f"-mattr={FEATURES}", "-iterations=200", "-json")
    region = json.loads(output_of(f"llvm-mca{suffix}", *options, given="\n".join(trace)))["CodeRegions"][0]
    facts = zip(region["Instructions"], region["InstructionInfoView"]["InstructionList"], strict=True)
    least_cycles = sum(fact["RThroughput"] for text, fact in facts if MULTIPLY.match(text))
    return float(least_cycles * region["SummaryView"]["Iterations"] / region["SummaryView"]["TotalCycles"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build-arm")
    parser.add_argument("--llvm-suffix", default="-19", help="what follows llvm-mca and llvm-objdump in their names")
    parser.add_argument("--cores", nargs="+", default=CORES, help="LLVM's names")
    options = parser.parse_args()

    print("| Set | Core | Inner loop |", " | ".join(f"Span of {name}" for name in SPANS), "|")
    print("|---" * (3 + len(SPANS)) + "|")
    for name in SETS:
        path = options.build / f"CMakeFiles/dunnock_objects.dir/src/kernels/arm/{name}.c.o"
        loops = {
            function: find_loops(disassemble(options.llvm_suffix, path, function)) for function, _ in SPANS.values()
        }
        traces = [loops["tile_scales"].inner]
        traces += [loops[key].inner * (span // LOOP_DEPTHS) + loops[key].around for key, span in SPANS.values()]
        for core in options.cores:
            cells = (f"{share(options.llvm_suffix, core, trace):.0%}" for trace in traces)
            print(f"| `{name}` | {core} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
