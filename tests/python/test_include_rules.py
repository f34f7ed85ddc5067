"""scripts/check_includes.py, with the project's real table, on small made-up trees."""

import sys
from pathlib import Path

import pytest

from harness import ROOT, run

TABLE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
HEADERS = [
    "include/dunnock/dunnock.h",
    "src/base/status.h",
    "src/graph/graph.h",
    "src/backend/backend.h",
    "src/backend/cpu/cpu.h",
    "tools/hub/hub.h",
]


def check(root, source, line, table=TABLE):
    files = dict.fromkeys(HEADERS, "") | {"docs/architecture.md": table, source: f"#include <stdio.h>\n{line}\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return run(Path(sys.executable), ROOT / "scripts/check_includes.py", root, check=False)


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/ops/add.c", '#include "graph/graph.h"'),
        ("src/backend/cpu/step.c", '#include "cpu.h"'),
        ("src/kernels/x86/dot.c", '#include "base/status.h"'),
        ("src/generate/reply.c", '#include "backend/backend.h"'),
        ("src/api/model.c", '#include "backend/cpu/cpu.h"'),
        ("tools/cli/main.c", '#include "hub.h"'),
        ("examples/chat.c", "#include <dunnock/dunnock.h>"),
        ("tests/unit/test_cpu.c", '#include "backend/cpu/cpu.h"'),
    ],
)
def test_allowed_include_passes(tmp_path, source, line):
    done = check(tmp_path, source, line)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/formats/file.c", '#include "graph/graph.h"'),
        ("src/formats/file.h", "  #  include <graph/graph.h>"),
        ("src/formats/file.c", '#include "../graph/graph.h"'),
        ("src/formats/file.c", '#include "base/../graph/graph.h"'),
        ("src/formats/file.c", '#include "nowhere.h"'),
        ("src/backend/reference/run.c", '#include "backend/cpu/cpu.h"'),
        ("src/generate/reply.c", '#include "backend/cpu/cpu.h"'),
        ("src/api/model.c", '#include "hub.h"'),
        ("tools/cli/main.c", '#include "base/status.h"'),
    ],
)
def test_forbidden_include_fails_with_its_line(tmp_path, source, line):
    done = check(tmp_path, source, line)
    assert done.returncode == 1
    assert done.stdout.startswith(f"{source}:2: ")


@pytest.mark.parametrize("source", ["src/unlisted/file.c", "src/backend/unlisted/file.c"])
def test_folder_without_a_row_fails(tmp_path, source):
    done = check(tmp_path, source, "")
    assert done.returncode == 1
    assert f"{source}: its folder is not in the table" in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"), [("## Layout", "## Folders", "no table"), ("`tensor`", "`tensr`", "`tensr` is not")]
)
def test_broken_table_fails(tmp_path, old, new, message):
    done = check(tmp_path, "src/base/status.c", "", TABLE.replace(old, new))
    assert done.returncode == 1
    assert message in done.stderr
