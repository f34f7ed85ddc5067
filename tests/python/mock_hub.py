"""A loopback stand-in for the Hugging Face Hub, whose replies a test can spoil."""

import contextlib
import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Request:
    method: str
    path: str
    revision: str
    name: str
    offset: int
    authorization: str | None


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_at: int | None = None  # Send only this much of the body, then close.
    stall: bool = False  # Before closing, wait for the server's `release`.


def etag(name: str, data: bytes) -> str:
    if name.endswith((".safetensors", ".gguf")):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    server: "MockHub"

    def do_GET(self):
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        if self.path.startswith("/api/models/"):  # The list of files has no name.
            revision = self.path.partition("/revision/")[2]
        offset = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        request = Request(
            self.command, self.path, unquote(revision), unquote(name), offset, self.headers["Authorization"]
        )
        self.server.requests.append(request)
        reply = self.server.fault(request) or self.server.answer(request)
        with contextlib.suppress(ConnectionError):
            if reply.status:
                self.send_response(reply.status)
                for header, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
                    if value is not None:
                        self.send_header(header, value)
                self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body[: reply.cut_at])
        if reply.stall:
            self.server.release.wait()

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


class MockHub(ThreadingHTTPServer):
    """Serves one repository under any name. `fault` sees each request first, and may give the reply itself."""

    request_queue_size = 32

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.requests: list[Request] = []
        self.fault: Callable[[Request], Reply | None] = lambda request: None
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *args):
        self.release.set()
        self.shutdown()
        self.server_close()

    def publish(self, files: dict[str, bytes], branch: str = "main") -> str:
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit] = files
        self.refs[branch] = commit
        return commit

    def answer(self, request: Request) -> Reply:
        commit = self.refs.get(request.revision, request.revision)
        if commit not in self.commits:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        if not request.name:
            siblings = [{"rfilename": name} for name in self.commits[commit]]
            return Reply(200, body=json.dumps({"id": "org/model", "sha": commit, "siblings": siblings}).encode())
        data = self.commits[commit].get(request.name)
        if data is None:
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "ETag": f'W/"{etag(request.name, data)}"'}
        if request.offset:
            headers["Content-Range"] = f"bytes {request.offset}-{len(data) - 1}/{len(data)}"
        return Reply(206 if request.offset else 200, headers, data[request.offset :])

    def spoil(self, method: str, name: str, *faults: Callable[[Request], Reply]) -> None:
        """Gives the next requests of this kind to `faults`, one each."""
        queue = list(faults)
        self.fault = lambda r: queue.pop(0)(r) if queue and (r.method, r.name) == (method, name) else None

    def offsets(self, name: str) -> list[int]:
        """Where each download of a file began."""
        return [r.offset for r in self.requests if (r.method, r.name) == ("GET", name)]
