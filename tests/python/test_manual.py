"""The man page as man shows it, and completion as a shell does it on a terminal."""

import os
import re
import select
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, dunnock, run

COMPLETIONS = ROOT / "tools/cli/completions"
PATIENCE_S = 120


def commands():
    return re.findall(r"^  (\w+)", dunnock("help").stdout, re.MULTILINE)


def squeezed(text):
    return " ".join(text.split())


@pytest.mark.skipif(not shutil.which("man"), reason="man is not installed")
def test_man_page_says_all_that_help_says(tmp_path):
    page = tmp_path / "dunnock.1"
    page.write_text(dunnock("help", "--man").stdout)
    shown = run(Path("man"), "--warnings=w", "--local-file", page, env={"MANWIDTH": 80, "LC_ALL": "C.UTF-8"})
    assert shown.stderr == ""
    assert 'dunnock - run language models on this device"' in run(Path("lexgrog"), page).stdout

    wide = run(Path("man"), "--local-file", page, env={"MANWIDTH": 1000, "LC_ALL": "C.UTF-8"}).stdout
    assert len(commands()) > 10
    for command in commands():
        assert squeezed(dunnock("help", command).stdout.removeprefix("Usage: ")) in squeezed(wide)


def test_every_command_and_flag_is_offered():
    def offers(*words):
        return {line.split("\t")[0] for line in dunnock("help", "--complete", *words).stdout.splitlines()}

    assert offers("") == {*commands(), "help"}
    for command in commands():
        rows = re.findall(r"^  (-[-\w]+)(?:, (-[-\w]+))?", dunnock("help", command).stdout, re.MULTILINE)
        assert offers(command, "-") == {"--help", *(name for row in rows for name in row if name)}
    assert offers() == offers("nothing", "") == offers("run", "--nothing=") == offers("run", "--json=") == set()


# In each shell, Ctrl-T writes the line being edited to descriptor $REPORT, and clears it.
SHELLS = {
    "bash": (
        ["bash", "--norc"],
        f"source {shlex.quote(str(COMPLETIONS / 'dunnock.bash'))}; "
        """bind -x '"\\C-t": echo "$READLINE_LINE" >&$REPORT; READLINE_LINE='""",
    ),
    "zsh": (
        ["zsh", "-f"],
        "fpath+=($HOME/.functions); autoload compinit; compinit -u -D; bindkey -e; unsetopt auto_list; "
        "report() { print -r -- $BUFFER >&$REPORT; BUFFER= }; zle -N report; bindkey '^T' report",
    ),
}


@pytest.fixture(scope="module", params=SHELLS)
def press_tab(request, tmp_path_factory):
    """A function that types a line and Tab, and returns what the shell made of it."""
    command, setup = SHELLS[request.param]
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    home = tmp_path_factory.mktemp("home")
    for folder in ("results", ".functions"):
        (home / folder).mkdir()
    for name in ("my model.dnk", "report.txt", "sample.txt", "$(touch ran).txt"):
        (home / name).touch()
    shutil.copy(COMPLETIONS / "dunnock.zsh", home / ".functions/_dunnock")

    keyboard, device = os.openpty()
    reports, report = os.pipe()
    env = {"HOME": home, "PATH": f"{BUILD}:{os.environ['PATH']}", "TERM": "vt100", "INPUTRC": os.devnull}
    shell = subprocess.Popen(
        command,
        stdin=device,
        stdout=device,
        stderr=device,
        cwd=home,
        env={**env, "REPORT": str(report)},
        pass_fds=[report],
        start_new_session=True,
    )
    os.close(report)

    def answer(keys):
        os.write(keyboard, keys.encode())
        while reports not in (ready := select.select([keyboard, reports], [], [], PATIENCE_S)[0]):
            assert ready, "the shell hangs"
            os.read(keyboard, 1 << 16)
        return os.read(reports, 1 << 16).decode().strip()

    assert answer(f"{setup}; echo ready >&$REPORT\n") == "ready"
    yield lambda line: answer(f"{line}\t\x14")
    shell.kill()
    shell.wait()
    for descriptor in (keyboard, device, reports):
        os.close(descriptor)
    assert not (home / "ran").exists()


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("perp", "lexity"),
        ("--v", "ersion"),
        ("help tok", "enize"),
        ("run --temp", "erature"),
        ("run --weights e", "0m4"),
        ("run --weights=e", "0m4"),
        ("run --device r", "eference"),
        ("run --draft lo", "okup"),
        ("cache --json cl", "ear"),
        ("run my", "\\ model.dnk"),
        ("run my\\ m", "odel.dnk"),
        ("run 'my m", "odel.dnk'"),
        ("run ~/rep", "ort.txt"),
        ("run --system 'a b' --raw --top-k=3 my", "\\ model.dnk"),
        ("run --system '$(touch ran)' my", "\\ model.dnk"),
        ("run \\$", "\\(touch\\ ran\\).txt"),
        ("run org/name:Q4_0 --resume rep", "ort.txt"),
        ("convert m --calibration sa", "mple.txt"),
        ("convert m --calibration se", "lf"),
        ("exec graph --input x=rep", "ort.txt"),
        ("export m -o re", "sults/"),
        ("run m rep", ""),  # A prompt is no file,
        ("run --threads rep", ""),  # nor is a number.
        ("run m -- --temp", ""),
        ("tokenize --temper", ""),
    ],
)
def test_tab(press_tab, typed, added):
    assert press_tab(f"dunnock {typed}").rstrip("/") == f"dunnock {typed}{added}".rstrip("/")
