"""Help, wrong calls, exit statuses and the commands that need no model."""

import os
import re
import subprocess

import pytest

from harness import BUILD, ROOT, dunnock, dunnock_json

COMMANDS = [
    "run",
    "tokenize",
    "logits",
    "perplexity",
    "bench",
    "convert",
    "inspect",
    "exec",
    "export",
    "verify",
    "serve",
    "cache",
    "devices",
]
ID = "nobody/nothing"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """With an empty cache and no network, a call that gets as far as fetching ID fails with status 1."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def test_version():
    assert re.fullmatch(r"dunnock \d+\.\d+\.\d+\n", dunnock("--version").stdout)


def test_overview_lists_every_command():
    overview = dunnock("help").stdout
    assert re.findall(r"^  (\w+)", overview, re.MULTILINE) == COMMANDS
    assert dunnock("--help").stdout == overview
    bare = dunnock(check=False)
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", overview)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_in_help_is_in_the_manual(command):
    text = dunnock(command, "--help").stdout
    assert text.startswith(f"Usage: dunnock {command}")
    assert dunnock("help", command).stdout == text
    manual = (ROOT / "docs" / "cli.md").read_text()
    flags = re.findall(r"^  (-[-\w]+)", text, re.MULTILINE)
    assert "--json" in flags
    assert [flag for flag in flags if not re.search(rf"[ `]{flag}[ `]", manual)] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fly"], "unknown command 'fly'"),
        (["help", "fly"], "unknown command 'fly'"),
        (["run"], "MODEL is missing"),
        (["run", ""], "MODEL cannot be empty"),
        (["run", ID, "two", "words"], "unexpected argument 'words'"),
        (["run", ID, "Hi", "--temp", "0"], "unknown flag --temp"),
        (["run", ID, "Hi", "--weights", "q3"], "--weights takes auto|e0m4|q4|q8|f16|f32, not 'q3'"),
        (["run", ID, "Hi", "--weights=q4|q8"], "not 'q4|q8'"),
        (["run", ID, "Hi", "--device", "tpu"], "--device takes"),
        (["run", ID, "Hi", "--kv", "q4"], "--kv takes"),
        (["run", ID, "Hi", "--group", "48"], "--group takes 16|32|64|128|256"),
        (["run", ID, "Hi", "--variant", "avx9"], "--variant 'avx9'"),
        (["run", ID, "Hi", "--threads"], "--threads needs a value"),
        (["run", ID, "Hi", "--json=yes"], "--json takes no value"),
        (["run", ID, "Hi", "--stop", ""], "--stop cannot be empty"),
        (["run", ID, "Hi", *["--stop=x"] * 65], "at most 64 times"),
        (["run", ID, "Hi", "--raw", "--system", "Be brief"], "--system needs the chat template"),
        *[(["run", ID, "Hi", "--threads", n], f"'{n}'") for n in ["0", "-1", "+2", "2x", " 2", "1.5", "4294967297"]],
        *[(["run", ID, "Hi", "--temperature", t], f"'{t}'") for t in ["-1", "nan", "inf", "0,7", "0x1", "1e999", "."]],
        (["run", ID, "Hi", "--top-p", "1.01"], "from 0 to 1"),
        (["run", ID, "Hi", "--seed", str(2**64)], "--seed takes"),
        (["run", ID, "Hi", "-n", "0"], "from 1 to"),
        (["tokenize", ID, "--template", "t.jinja"], "--template needs --messages"),
        (["logits", ID, "--tokens", "1"], "--output is missing"),
        (["logits", ID, "-o", "x.npy"], "--tokens is missing"),
        *[(["logits", ID, "-o", "x.npy", "--tokens", t], "--tokens") for t in ["1,,2", "1;", "-1", "1 2", str(2**31)]],
        (["perplexity", ID], "--text is missing"),
        (["perplexity", ID, "--text", "x", "--context", "2"], "at least 3"),
        (["bench", ID, "-r", "0"], "from 1 to"),
        (["bench", ID, "-p", "8", "-n", "4", "-d", "9", "--context", "16"], "17 tokens, but --context is 16"),
        (["convert", ID], "--output is missing"),
        (["cache"], "ACTION is missing"),
        (["cache", "purge"], "list|clear"),
        (["devices", "cpu"], "unexpected argument"),
    ],
    ids=lambda value: " ".join(value)[:60] if isinstance(value, list) else "",
)
def test_wrong_call_is_one_line_and_status_2(words, cause, tmp_path):
    done = dunnock(*words, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", ID, "Hi", *["--stop=x"] * 64, "--seed", str(2**64 - 1)], ID),
        (["run", "./absent", "--", "--help"], "absent"),
        (["run", "./absent", "- a list item"], "absent"),
        (["run", "./absent"], "standard input is empty"),
        (["tokenize", "./absent", "--messages", "chat.json"], "cannot open chat.json"),
        (["perplexity", "./absent", "--text", "."], "cannot read ."),
        (["perplexity", "./absent", "--text", "/dev/zero"], "input limit of 256 MiB"),
        (["logits", "./absent", "--tokens", "1", "-o", "nowhere/x.npy"], "cannot write nowhere/x.npy"),
        (["logits", "./absent", "--tokens", "1", "-o", "."], "not a regular file"),
    ],
)
def test_failure_is_one_line_and_status_1(words, cause):
    done = dunnock(*words, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1


def test_devices():
    devices = {device["kind"]: device for device in dunnock_json("devices")["devices"]}
    assert devices["cpu"]["available"] and devices["reference"]["available"]
    assert "portable" in devices["cpu"]["variants"]
    table = dunnock("devices").stdout
    assert all(device["description"] and device["description"] in table for device in devices.values())


def test_cache_clear_removes_only_our_files(tmp_path):
    assert dunnock_json("cache", "list")["files"] == []
    folder = tmp_path / "dunnock" / "models"
    folder.mkdir(parents=True)
    ours = ["a-q4-0123456789abcdef.dnk", "模型 1.7B-e0m4-0123456789abcdef.dnk.41-0.tmp"]
    theirs = ["mine.dnk", "mine-q4-final.dnk", "notes.txt", "a-q4-0123456789abcdef.dnk.bak"]
    for name in ours + theirs:
        (folder / name).write_bytes(b"12345")
    (folder / "folder-q4-0123456789abcdef.dnk").mkdir()

    listed = dunnock_json("cache", "list")
    assert listed == {"folder": str(folder), "files": [{"name": name, "bytes": 5} for name in ours], "bytes": 10}
    assert dunnock("cache", "list").stdout.count("\n") == 2
    assert dunnock_json("cache", "clear") == listed
    assert {path.name for path in folder.iterdir()} == {*theirs, "folder-q4-0123456789abcdef.dnk"}


@pytest.mark.parametrize("xdg", ["", "relative"])
def test_cache_defaults_to_the_home_folder(xdg, tmp_path):
    listed = dunnock_json("cache", "list", env={"XDG_CACHE_HOME": xdg, "HOME": tmp_path})
    assert listed["folder"] == f"{tmp_path}/.cache/dunnock/models"


def test_a_full_disk_is_a_failure_and_a_closed_pipe_is_not():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed, open("/dev/full", "wb") as full:
        quiet = subprocess.run([BUILD / "dunnock", "help"], stdout=closed, stderr=subprocess.PIPE)
        failed = subprocess.run([BUILD / "dunnock", "help"], stdout=full, stderr=subprocess.PIPE)
    assert (quiet.returncode, quiet.stderr) == (0, b"")
    assert failed.returncode == 1 and b"No space left" in failed.stderr
