"""Runs the benchmarks, and rewrites the manual's tables and the README's chart with what they print.

A table lies between the comments <!-- NAME --> and <!-- end -->. Run this on an idle machine, after `make`.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE, README = ROOT / "docs/performance.md", ROOT / "README.md"
SECTIONS = {
    "peers": ["against_peers.py", "--chart", str(ROOT / "docs/speed.svg")],
    "quality": ["quality.py"],
    "gguf": ["same_gguf.py"],
    "context": ["context_cost.py"],
    "speculation": ["speculation.py"],
    "sizes": ["large_models.py"],
    "concurrency": ["concurrency.py"],
}
OTHER_PAGES = {"concurrency": ROOT / "docs/server.md"}


def replace(path: Path, name: str, markdown: str) -> None:
    pattern = re.compile(rf"<!-- {name} -->\n.*?<!-- end -->", re.DOTALL)
    text, count = pattern.subn(lambda _: f"<!-- {name} -->\n\n{markdown}\n\n<!-- end -->", path.read_text())
    if count != 1:
        sys.exit(f"{path} has {count} places for {name}")
    path.write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=f"any of: {', '.join(SECTIONS)}")
    names = parser.parse_args().sections
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    missed = []
    for name in names:
        script, *arguments = SECTIONS[name]
        done = subprocess.run([sys.executable, ROOT / "bench" / script, *arguments], stdout=subprocess.PIPE, text=True)
        markdown = done.stdout.strip()
        if "|---" not in markdown:
            sys.exit(f"{script} gave no table")
        replace(OTHER_PAGES.get(name, PAGE), name, markdown)
        if name == "peers":  # Its last line says where a peer wins.
            replace(README, name, markdown.splitlines()[-1])
        if done.returncode != 0:
            missed.append(name)
    if missed:
        print(f"A target was missed, or a run failed, in: {', '.join(missed)}", file=sys.stderr)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
