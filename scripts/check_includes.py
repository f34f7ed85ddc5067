"""Holds every #include to the table in the Layout section of docs/architecture.md. Usage: check_includes.py [ROOT]"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = "docs/architecture.md"
PUBLIC = "include/dunnock/"
SEARCH_PATH = ("include", "src", "tests", "tools", "tools/hub", "bench", ".")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
CODE = re.compile(r"`([^`]+)`")


def source_files(root: Path, *suffixes: str) -> list[Path]:
    """Paths relative to `root`, leaving out hidden folders, build folders and virtual environments."""
    found: list[Path] = []
    for folder, children, names in os.walk(root):
        is_generated = "CMakeCache.txt" in names or "pyvenv.cfg" in names
        if is_generated and Path(folder) != root:
            children.clear()
            continue
        children[:] = [child for child in children if not child.startswith(".")]
        found += (Path(folder, name).relative_to(root) for name in names if name.endswith(suffixes))
    return sorted(found)


def rows_named(name: str, folders: Iterable[str]) -> set[str]:
    """`ops` stands for the row of src/ops, and a path such as `src/` for every row under it."""
    if name.endswith("/"):
        rows = {folder for folder in folders if folder.startswith(name)}
    else:
        rows = {folder for folder in folders if folder.rstrip("/*") == f"src/{name}"}
    if not rows:
        sys.exit(f"{PAGE}: `{name}` is not a folder of the table")
    return rows


def read_table(page: str) -> dict[str, set[str]]:
    """Maps each folder to the folders that it may include."""
    section = page.partition("\n## Layout\n")[2].partition("\n## ")[0]
    rows = [line.strip().strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]
    cells = {folder: row[-1].strip() for row in rows for folder in CODE.findall(row[0])}
    if not cells:
        sys.exit(f"{PAGE}: there is no table under '## Layout'")
    table = {}
    for folder, cell in cells.items():
        table[folder] = set(cells) if cell == "anything" else {folder, PUBLIC}
        for name in CODE.findall(cell):
            table[folder] |= rows_named(name, cells)
    return table


def row_of(path: Path, folders: Iterable[str]) -> str | None:
    """A row that ends in `/` covers subfolders too, and one that ends in `/*` does not."""
    matches = [row for row in folders if path.as_posix().startswith(row) or row == f"{path.parent.as_posix()}/*"]
    return max(matches, key=len, default=None)


def resolve(root: Path, source: Path, name: str, is_quoted: bool) -> Path | None:
    """The project's file that an #include names, or None for a system header."""
    for folder in (source.parent, *SEARCH_PATH) if is_quoted else SEARCH_PATH:
        candidate = (root / folder / name).resolve()
        if candidate.is_file() and candidate.is_relative_to(root):
            return candidate.relative_to(root)
    return None


def violations(root: Path) -> Iterator[str]:
    table = read_table((root / PAGE).read_text(encoding="utf-8"))
    for source in source_files(root, ".c", ".h", ".inc"):
        row = row_of(source, table)
        if row is None:
            yield f"{source}: its folder is not in the table of {PAGE}"
            continue
        for number, line in enumerate((root / source).read_text(encoding="utf-8-sig").split("\n"), 1):
            match = INCLUDE.match(line)
            if match is None:
                continue
            is_quoted, name = match[1] == '"', match[2]
            target = resolve(root, source, name, is_quoted)
            if target is None and is_quoted:
                yield f'{source}:{number}: "{name}" is not a file of the project; system headers take <>'
            elif target is not None and row_of(target, table) not in table[row]:
                yield f"{source}:{number}: {row} may not include {target}; see {PAGE}"


def main() -> int:
    found = list(violations(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else ROOT))
    for violation in found:
        print(violation)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
