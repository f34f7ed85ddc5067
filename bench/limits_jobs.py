"""Runs the program once, perhaps under a memory cap, and gives its CPU time and peak memory."""

import http.client
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PATIENCE = 900  # Seconds.

Post = Callable[[str, bytes], Any]


@dataclass(frozen=True)
class Job:
    words: Sequence[object]
    stdin: Path | None = None
    client: Callable[[Post], object] | None = None  # For `serve`, which ends when this does.


@dataclass(frozen=True)
class Outcome:
    status: int  # Of the program, or 1 if the server refused a request.
    error: str
    seconds: float
    peak_bytes: int  # Resident, so with the pages of mapped files that were read.


class RefusedError(Exception):
    pass


def _wait(process: subprocess.Popen[bytes]) -> tuple[int, float]:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage.ru_utime + usage.ru_stime


def _run_to_end(command: list[str], job: Job) -> Outcome:
    """A child inherits its parent's peak, so the small `time` stands between."""
    with (
        tempfile.NamedTemporaryFile("r") as peak,
        open(job.stdin or os.devnull, "rb") as stdin,
        subprocess.Popen(
            ["time", "-qf%M", "-o", peak.name, *command], stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process,
    ):
        assert process.stderr
        error = process.stderr.read().decode(errors="replace")
        status, seconds = _wait(process)
        return Outcome(status, error, seconds, 1024 * int(peak.read()))


def _post(port: int, path: str, body: bytes) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("POST", path, body)
        reply = json.loads(connection.getresponse().read())
    if "error" in reply:
        raise RefusedError(reply["error"]["message"])
    return reply


def _serve(command: list[str], client: Callable[[Post], object]) -> Outcome:
    environment = {name: value for name, value in os.environ.items() if name != "DUNNOCK_API_KEY"}
    with subprocess.Popen(
        [*command, "--port", "0"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as process:
        try:
            assert process.stdout
            port = int(process.stdout.readline().rpartition(b":")[2])
            error = ""
            try:
                client(lambda path, body: _post(port, path, body))
            except RefusedError as refusal:
                error = str(refusal)
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
            process.terminate()
            status, seconds = _wait(process)
            return Outcome(status or int(bool(error)), error, seconds, 1024 * int(peak))
        finally:
            process.kill()


def measure(program: Path, job: Job, cap_bytes: int | None = None) -> Outcome:
    """The cap is on all private memory, touched or not."""
    cap = ["prlimit", f"--data={cap_bytes}"] if cap_bytes else []
    command = [*cap, str(program), *map(str, job.words)]
    return _serve(command, job.client) if job.client else _run_to_end(command, job)
