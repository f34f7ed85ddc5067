"""deploy/nginx.conf, with only its ports changed, in front of two replicas."""

import contextlib
import http.client
import json
import os
import select
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT
from server_harness import CHAT, PATIENCE, Server, receive, serve, wait_for
from small_llamas import random_model

NGINX = shutil.which("nginx") or shutil.which("nginx", path=os.environ["DUNNOCK_NGINX_PATH"])
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not NGINX, reason="nginx is not installed")]

FLAGS = ["--weights", "f32", "--kv", "f32", "--allow-host", "llm.example"]
GREEDY = {"temperature": 0, "max_tokens": 16}


@dataclass
class Proxy:
    front: Server
    access_log: Path

    def port_of_request(self, index):
        """The port of the replica that nginx says answered."""
        wait_for(lambda: self.access_log.read_text().count("\n") > index)
        return int(self.access_log.read_text().splitlines()[index].rpartition(":")[2])

    def port_of(self, body, headers=None):
        index = self.access_log.read_text().count("\n")
        self.front.ask(CHAT, body, headers)
        return self.port_of_request(index)


@contextlib.contextmanager
def nginx(folder, ports):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    text = (ROOT / "deploy/nginx.conf").read_text()
    for shipped, ours in zip((8080, 8081, 8082), (port, *ports), strict=True):
        assert text.count(f"127.0.0.1:{shipped};") == 1
        text = text.replace(f"127.0.0.1:{shipped};", f"127.0.0.1:{ours};")
    (folder / "nginx.conf").write_text(text)
    # Root's workers would otherwise become nobody, who may not enter a test's folder.
    settings = "daemon off;" + " user root;" * (os.geteuid() == 0)
    command = [NGINX, "-p", folder, "-c", folder / "nginx.conf", "-g", settings]
    with (folder / "errors").open("w+b") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            front = Server(process, f"http://127.0.0.1:{port}", "model", log)
            wait_for(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None, front.notes()
            yield Proxy(front, folder / "access.log")
            assert "[alert]" not in front.notes()
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("replicas") / "model")


@pytest.fixture
def replicas(model):
    with serve(model, *FLAGS) as first, serve(model, *FLAGS) as second:
        yield {first.port: first, second.port: second}


@pytest.fixture
def proxy(tmp_path, replicas):
    with nginx(tmp_path, replicas) as running:
        yield running


def user(content):
    return {"role": "user", "content": content}


def request(*messages, **fields):
    return {"model": "model", "messages": list(messages), "max_tokens": 1, **fields}


def streamed(server, messages):
    """The reply and its usage, through the official client."""
    with server.client() as client:
        options = {"stream": True, "stream_options": {"include_usage": True}, **GREEDY}
        *chunks, last = client.chat.completions.create(model="model", messages=messages, **options)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks), last.usage


def test_a_conversation_survives_the_loss_of_its_replica(proxy, replicas):
    messages = [user("Tell me of the dunnock.")]
    text, first = streamed(proxy.front, messages)
    home = replicas[proxy.port_of_request(0)]
    messages += [{"role": "assistant", "content": text}, user("And its song?")]
    text, second = streamed(proxy.front, messages)
    assert second.prompt_tokens_details.cached_tokens >= first.total_tokens - 1

    messages += [{"role": "assistant", "content": text}, user("And its nest?")]
    expected, _ = streamed(home, messages)
    assert len(expected) == 16 and expected != text
    home.kill()
    text, third = streamed(proxy.front, messages)
    assert (text, third.prompt_tokens_details.cached_tokens) == (expected, 0)

    messages += [{"role": "assistant", "content": text}, user("Thanks.")]
    assert streamed(proxy.front, messages)[1].prompt_tokens_details.cached_tokens >= third.total_tokens - 1


@pytest.mark.parametrize(
    ("wrap", "style"),
    [
        (str, {"separators": (",", ":"), "ensure_ascii": False}),
        (str, {"indent": 2, "sort_keys": True}),
        (lambda text: [{"type": "text", "text": text}], {}),
    ],
    ids=["compact", "content first", "parts"],
)
def test_one_client_s_conversations_spread_and_stay(proxy, replicas, wrap, style):
    system = {"role": "system", "content": 'Say {"role": "user"} or \\'}
    homes = set()
    for number in range(32):
        opening = [system, user(wrap(f'你好 "}}]\\ {number}'))]
        later = [*opening, {"role": "assistant", "content": "Yes"}, user(wrap("Go on"))]
        bodies = [request(*opening), {"seed": number, **request(*later)}]
        (home,) = {proxy.port_of(json.dumps(body, **style).encode()) for body in bodies}
        homes.add(home)
    assert homes == set(replicas)


def test_the_header_outranks_the_opening(proxy, replicas):
    homes = set()
    for number in range(32):
        (home,) = {proxy.port_of(request(user(text)), {"X-Conversation-Id": str(number)}) for text in "abc"}
        homes.add(home)
    assert homes == set(replicas)


def test_bodies_with_no_opening_go_by_address(proxy):
    bodies = [b"", b"{", b'"messages":[' * 150_000, *(request(user(letter * 3_000_000)) for letter in "abcd")]
    assert len({proxy.port_of(body) for body in bodies}) == 1
    assert proxy.front.ask(CHAT, bodies[-1]).json()["error"]["code"] == "context_length_exceeded"


def test_host_and_origin_are_still_checked(proxy):
    def status(**headers):
        return proxy.front.ask(CHAT, request(user("Hi")), headers).status

    assert b"<title>Dunnock</title>" in proxy.front.ask("/").body
    assert status(Origin=proxy.front.url) == 200
    assert status(Host="llm.example", Origin="https://llm.example") == 200
    assert status(Host="other.example") == 403
    assert status(Origin="http://other.example") == 403


def test_with_no_replica_the_error_is_openai_s(proxy, replicas):
    for replica in replicas.values():
        replica.kill()
    response = proxy.front.ask(CHAT, request(user("Hi")))
    assert (response.status, response.json()["error"]["message"]) == (503, "no replica answered")


def test_a_stream_arrives_early_and_ends_when_its_client_leaves(tmp_path, model):
    flags = ["--context", 1 << 19]
    with serve(model, *flags) as one, serve(model, *flags) as two, nginx(tmp_path, [one.port, two.port]) as proxy:
        with contextlib.closing(proxy.front.send(CHAT, request(user("Hi"), stream=True, max_tokens=None))) as client:
            assert client.getresponse().readline().startswith(b"data: ")
            (busy,) = (replica for replica in (one, two) if replica.ask("/health").json()["active"])
        busy.await_load(0)


# ---- In front of replicas that a test plays by hand, a step at a time ----

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
BODY = json.dumps(request(user("Hi"))).encode()


@pytest.fixture
def played(tmp_path):
    """The proxy, and a function that takes its next request, giving the connection and the replica's port."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
        nginx(tmp_path, [each.getsockname()[1] for each in (one, two)]) as proxy,
    ):

        def take_request():
            (listener,) = select.select([one, two], [], [], PATIENCE)[0]
            connection, received = listener.accept()[0], b""
            while not received.endswith(BODY):
                more = connection.recv(1 << 16)
                assert more
                received += more
            assert received.startswith(f"POST {CHAT} HTTP/1.1\r\n".encode())
            return connection, listener.getsockname()[1]

        yield proxy.front, take_request


def test_one_small_event_is_not_held_back(played):
    """The stream has no chunks, since nginx passes a whole chunk on even when it buffers."""
    front, take_request = played
    with contextlib.closing(front.send(CHAT, BODY)) as client, take_request()[0] as replica:
        replica.sendall(b"HTTP/1.1 200 OK\r\n\r\ndata: 1\n\n")
        assert client.getresponse().readline() == b"data: 1\n"


def test_a_cut_stream_does_not_look_whole(played):
    front, take_request = played
    with contextlib.closing(front.send(CHAT, BODY)) as client:
        with take_request()[0] as replica:
            replica.sendall(STREAM_HEAD + b"9\r\ndata: 1\n\n\r\n")
            response = client.getresponse()
            assert response.readline() == b"data: 1\n"
        with pytest.raises(http.client.IncompleteRead):
            response.read()


@pytest.mark.parametrize("last_words", [b"", b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"])
def test_a_post_that_a_dying_replica_took_goes_to_another(played, last_words):
    front, take_request = played
    client = front.send(CHAT, BODY)
    dying, first_port = take_request()
    with dying:
        dying.sendall(last_words)
    other, second_port = take_request()
    with other:
        other.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    assert receive(client).body == b"ok" and first_port != second_port
