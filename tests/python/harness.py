"""Finds and runs the built programs, and finds the models and data that tests read."""

import json
import os
import re
import runpy
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DUNNOCK_BUILD", ROOT / "build")).resolve()

# Sanitizers exit with 1 by default, which a test of an error message would take for the expected failure.
SANITIZER_EXIT = 97

NO_ORT = "this build was made without ONNX Runtime's header"

Argument = str | os.PathLike[str] | int | float


def cmake_cache() -> dict[str, str]:
    """The build's settings."""
    return dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))


def sanitizers() -> list[str]:
    """Those of the build, as -fsanitize names them."""
    return re.findall(r"[^,]+", cmake_cache()["DNK_SANITIZE"])


def announce_runtimes() -> None:
    """Points every program at this environment's ONNX Runtime and QNN, as the Python package does."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runpy.run_path(str(ROOT / "bindings/python/dunnock/_runtimes.py"))["announce"]()


def run(
    program: Path,
    *args: Argument,
    stdin: str | bytes | None = None,
    env: Mapping[str, Argument] | None = None,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end. `env` adds to the environment. Output is strict UTF-8, with newlines untouched.

    A sanitizer report or a fatal signal fails the test, whatever `check` says. A build that lacks ONNX Runtime's header
    skips a test that needs it, unless DUNNOCK_REQUIRE_ORT is set.
    """
    command = [str(word) for word in (program, *args)]
    done = subprocess.run(
        command,
        input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        check=False,
        timeout=1800,
    )
    if done.returncode == 1 and NO_ORT.encode() in done.stderr and "DUNNOCK_REQUIRE_ORT" not in os.environ:
        pytest.skip(NO_ORT)
    if done.returncode < 0 or done.returncode == SANITIZER_EXIT or (check and done.returncode != 0):
        pytest.fail(f"{command} ended with status {done.returncode}:\n{done.stderr.decode(errors='replace')}")
    return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())


def dunnock(
    *args: Argument, stdin: str | bytes | None = None, env: Mapping[str, Argument] | None = None, check: bool = True
) -> subprocess.CompletedProcess[str]:
    return run(BUILD / "dunnock", *args, stdin=stdin, env=env, check=check)


def dunnock_json(*args: Argument, stdin: str | bytes | None = None, env: Mapping[str, Argument] | None = None) -> Any:
    """Runs the program with --json and parses what it prints."""
    flag = () if "--json" in args else ("--json",)
    return json.loads(dunnock(*args, *flag, stdin=stdin, env=env).stdout)


def driver(name: str) -> Path:
    """A test program, to be given to `run`."""
    return BUILD / "tests" / name


def foreign_locale(folder: Path, name: str, charset: str) -> dict[str, str]:
    """Builds a locale in the folder, and gives the `env` that selects it. Skips the test where it cannot."""
    words = ("-i", name, "-f", charset, folder / name)
    if not shutil.which("localedef") or run(Path("localedef"), *words, check=False).returncode != 0:
        pytest.skip(f"cannot build the locale {name}")
    return {"LOCPATH": str(folder), "LC_ALL": name}


def shared_data(relative: str = "") -> Path:
    """A file or folder of the optional test data beside the checkout. Skips the test where it is absent."""
    path = ROOT.parent / "shared" / "data" / relative
    if not path.exists():
        pytest.skip(f"optional test data is absent: {path}", allow_module_level=True)
    return path


def hub_model(model_id: str) -> Path:
    """The snapshot folder of a Hugging Face model, which is downloaded if the cache lacks it."""
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.safetensors", "*.txt", "*.jinja"]
    return Path(snapshot_download(model_id, allow_patterns=patterns, ignore_patterns=["*/*"]))
