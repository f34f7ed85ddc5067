"""Starts `dunnock serve` for a test.

with serve(scripted_model(tmp_path / "model", ["Hello", " there", END])) as server:
    server.client().chat.completions.create(model=server.model, messages=[...])
"""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

import pytest

from harness import BUILD, Argument

if TYPE_CHECKING:
    import openai

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PATIENCE = 900  # Seconds. Only a fault, or a machine that is paused, takes more than a few.


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)

    def events(self) -> list[Any]:
        """The data of a stream's events, parsed but for "[DONE]". Comments are left out."""
        *blocks, rest = self.body.decode().split("\n\n")
        assert rest == "" and all(block.startswith(("data: ", ":")) and "\n" not in block for block in blocks)
        data = [block.removeprefix("data: ") for block in blocks if not block.startswith(":")]
        return [item if item == "[DONE]" else json.loads(item) for item in data]


@dataclass
class Server:
    process: subprocess.Popen[str]
    url: str
    model: str
    log: IO[bytes]

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    def client(self, api_key: str = "none") -> "openai.OpenAI":
        """The official client, with no retries and no proxy."""
        import openai

        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=api_key, max_retries=0, timeout=PATIENCE, http_client=direct
        )

    def send(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None, method: str | None = None
    ) -> http.client.HTTPConnection:
        """Sends a request, and reads nothing yet. A dict goes as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, dict(headers or {}))
        return connection

    def ask(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None, method: str | None = None
    ) -> Response:
        return receive(self.send(path, body, headers, method))

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def await_load(self, active: int, waiting: int = 0) -> None:
        def reached() -> bool:
            health = self.ask("/health").json()
            return (health["active"], health["waiting"]) == (active, waiting)

        wait_for(reached)

    def assert_prompt(self, chat: Mapping[str, Any], expected: str) -> None:
        """A server with one slot shows the tokens of a chat by what it reuses for a completion."""
        count = self.ask(CHAT, {**chat, "max_tokens": 1}).json()["usage"]["prompt_tokens"]
        usage = self.ask(COMPLETIONS, {"prompt": f"{expected}.", "max_tokens": 1}).json()["usage"]
        assert (usage["prompt_tokens"] - 1, usage["prompt_tokens_details"]["cached_tokens"]) == (count, count)

    def notes(self) -> str:
        """What it has written to standard error."""
        return os.pread(self.log.fileno(), 1 << 20, 0).decode(errors="replace")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def receive(connection: http.client.HTTPConnection) -> Response:
    with contextlib.closing(connection):
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())


def wait_for(condition: Callable[[], bool]) -> None:
    """Counts its own pauses rather than the clock, so that a machine that stalls fails no test."""
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("the server never reached the expected state")


@contextlib.contextmanager
def serve(
    model: Argument, *flags: Argument, env: Mapping[str, str] | None = None, descriptors: int = 0
) -> Iterator[Server]:
    """A server on a free port of 127.0.0.1, with one thread, unless `flags` say otherwise.

    At the end it gets SIGTERM, and must exit with 0 unless the test has called `kill`.
    """
    words = [str(word) for word in (BUILD / "dunnock", "serve", model, *flags)]
    for flag, value in (("--port", "0"), ("--threads", "1")):
        words += [] if flag in words else [flag, value]
    if descriptors:
        words = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh", *words]
    environment = {name: value for name, value in os.environ.items() if name != "DUNNOCK_API_KEY"} | dict(env or {})
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process,
    ):
        try:
            assert process.stdout
            name, _, url = process.stdout.readline().strip().removeprefix("Serving ").rpartition(" at ")
            server = Server(process, url, name, log)
            assert url, f"the server did not start:\n{server.notes()}"
            yield server
            was_killed = process.returncode == -signal.SIGKILL
            process.terminate()
            assert process.wait(PATIENCE) == 0 or was_killed, server.notes()
        finally:
            process.kill()
