"""Who may reach the server, what it makes of bad HTTP, and how it starts."""

import contextlib
import http.client
import json
import resource
import socket
import subprocess
import time

import openai
import pytest

from harness import BUILD, ROOT, dunnock, run
from server_harness import CHAT, COMPLETIONS, receive, serve, wait_for
from small_llamas import END, scripted_model

HI = {"messages": [{"role": "user", "content": "Hi"}]}
FRONT_END = "http://app.example:3000"
MAX_BODY = 32 << 20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("server") / "model", ["Hello", END])


@pytest.fixture(scope="module")
def server(model):
    with serve(model, "--allow-host", "box.example", "--allow-origin", FRONT_END) as server:
        yield server


def outcome(response):
    return response.status, response.json().get("error", {}).get("code")


def raw(server, request):
    with server.connect() as connection:
        connection.sendall(request)
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status, response.read()


def test_health_and_the_page(server):
    assert server.url == f"http://127.0.0.1:{server.port}"
    assert server.ask("/health").json() == {"status": "ok", "slots": 4, "active": 0, "waiting": 0}
    page = server.ask("/")
    assert page.body.lower().startswith(b"<!doctype html>")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert page.headers["X-Content-Type-Options"] == "nosniff"
    assert page.headers["Content-Security-Policy"] == "frame-ancestors 'none'"
    assert server.ask("/health", method="HEAD").status == 200


def test_other_paths_and_methods(server):
    for path in ("/v1/embeddings", "/healthy", "/v1/%ff", "/../README.md"):
        assert outcome(server.ask(path, HI)) == (404, "unknown_url")
    response = server.ask(CHAT)
    assert (*outcome(response), response.headers["Allow"]) == (405, "method_not_allowed", "POST")


def test_host_must_be_an_address_or_a_known_name(server):
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:8080", "192.0.2.1", "box.example:443"):
        assert server.ask(CHAT, HI, {"Host": host}).status == 200, host
    foreign = ["other.example", "localhost.other.example", "127.0.0.1.other.example", "a.box.example", "", "[::1"]
    for host in (*foreign, "localhost:80@other.example", "x" * 300, "caf\xe9"):
        for path in ("/", "/health", CHAT):
            assert outcome(server.ask(path, HI, {"Host": host})) == (403, "host_not_allowed"), host


def test_origin_must_be_our_own_or_a_listed_one(server):
    for origin, shared in ((server.url, None), ("https://box.example", None), (FRONT_END, FRONT_END)):
        response = server.ask(CHAT, HI, {"Origin": origin})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, shared)
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", "http://app.example:3001", f"{server.url}0"):
        for method in ("POST", "OPTIONS"):
            response = server.ask(CHAT, HI, {"Origin": origin}, method)
            assert outcome(response) == (403, "origin_not_allowed"), origin
            assert "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize(
    ("flags", "env"), [(["--api-key", "s3cret"], {"DUNNOCK_API_KEY": "other"}), ([], {"DUNNOCK_API_KEY": "s3cret"})]
)
def test_a_key_guards_the_api(model, flags, env):
    with serve(model, *flags, "--allow-origin", FRONT_END, env=env) as server:
        assert server.client("s3cret").chat.completions.create(model="m", **HI).choices[0].message.content == "Hello"
        for guess in ("other", "s3cre", "s3cres", "s3crets3cret"):
            with pytest.raises(openai.AuthenticationError):
                server.client(guess).models.list()
        for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "s3cret"}):
            for path, body in ((CHAT, HI), (COMPLETIONS, {"prompt": "a"}), ("/v1/models/model", None)):
                assert outcome(server.ask(path, body, headers)) == (401, "invalid_api_key")
        assert (server.ask("/health").status, server.ask("/").status) == (200, 200)

        # A browser's preflight carries no key.
        asked = {"Origin": FRONT_END, "Access-Control-Request-Headers": "authorization, content-type"}
        preflight = server.ask(CHAT, None, asked, "OPTIONS")
        granted = [preflight.headers[f"Access-Control-Allow-{kind}"] for kind in ("Origin", "Methods", "Headers")]
        assert (preflight.status, granted) == (204, [FRONT_END, "POST", "authorization, content-type"])
        assert "s3cret" not in server.notes()


def test_a_body_that_is_no_json_object(server):
    deep = b'{"messages":' + b"[" * 100_000
    for body in (b"", b"{", b"[]", b"1", b'{"a":"\xff"}', b'{"a":"\\ud800"}', b'{"seed":' + b"9" * 30 + b"}", deep):
        assert outcome(server.ask(CHAT, body)) == (400, "invalid_json")
    assert outcome(server.ask(CHAT, HI, {"Content-Encoding": "gzip"})) == (415, "unsupported_encoding")


def test_a_chunked_body_and_several_requests_on_one_connection(server):
    text = json.dumps({**HI, "stream": True}).encode()
    with contextlib.closing(server.send(CHAT, iter([text[:9], text[9:]]))) as connection:
        first = connection.sock
        for path, status in ((CHAT, 200), ("/nowhere", 200), (CHAT, 404), (CHAT, 200)):
            response = connection.getresponse()
            assert response.status == status and (b'"Hello"' in response.read()) == (status == 200)
            connection.request("POST", path, json.dumps(HI))
        assert connection.sock is first


def test_the_limits_of_a_request(server):
    start = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\n".encode()
    for lengths in (b"Content-Length: 2\r\nContent-Length: 3", b"Content-Length: 2\r\nTransfer-Encoding: chunked"):
        status, body = raw(server, start + lengths + b"\r\n\r\n")
        assert (status, json.loads(body)["error"]["code"]) == (400, "invalid_length")
    assert raw(server, start + b"Content-Length: %d\r\n\r\n" % (MAX_BODY + 1))[0] == 413
    assert server.ask(CHAT, HI, {"X-Padding": "x" * 60_000}).status == 200
    assert raw(server, (start + b"X-Padding: ").ljust(64 << 10, b"x"))[0] == 431
    fullest = json.dumps(HI).encode().ljust(MAX_BODY)
    assert server.ask(CHAT, fullest).status == 200
    assert outcome(server.ask(CHAT, iter([fullest, b" "]))) == (413, "body_too_large")


@pytest.mark.slow
def test_open_bodies_share_a_limit(server):
    start = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_BODY}\r\n\r\n".encode()
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(server.connect()).sendall(start + b" " * (MAX_BODY - 1000))
        time.sleep(1)
        assert outcome(server.ask(CHAT, json.dumps(HI).encode().ljust(1 << 20))) == (503, "overloaded")
        assert server.ask("/health").status == 200
        assert server.ask(CHAT, json.dumps(HI).encode().ljust(64 << 10)).status == 200
    wait_for(lambda: server.ask(CHAT, json.dumps(HI).encode().ljust(1 << 20)).status == 200)


def test_a_crowd_gets_answers_or_429(tmp_path):
    endless = scripted_model(tmp_path / "model", ["on", " and"])
    with serve(endless, "--parallel", 1, "--context", 1_000_000) as server:
        with contextlib.closing(server.send(CHAT, HI)):
            server.await_load(1)
            crowd = [server.send(CHAT, {**HI, "max_tokens": 1}) for _ in range(300)]
            server.await_load(1, 128)
        statuses = [receive(connection).status for connection in crowd]
    assert set(statuses) == {200, 429} and statuses.count(200) >= 128


@pytest.mark.slow
def test_clients_that_send_no_request_make_way(model):
    with serve(model, "--queue", 0, "--parallel", 1) as server, contextlib.ExitStack() as stack:
        trickler = stack.enter_context(server.connect())
        trickler.sendall(b"POST /v1/")
        for _ in range(135):
            stack.enter_context(server.connect())
        assert server.ask("/health").status == 200  # So all have been accepted.
        time.sleep(1.1)
        assert server.ask(CHAT, HI).status == 200
        assert trickler.recv(1) == b""


def test_it_recovers_from_running_out_of_descriptors(model):
    with serve(model) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (32, 32))
        crowd = [server.send(CHAT, HI) for _ in range(100)]
        assert {receive(connection).status for connection in crowd} == {200}


def test_a_port_that_is_taken_is_reported_before_the_model_is_read():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        done = dunnock("serve", "./no such model", "--port", port, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"cannot listen on 127.0.0.1, port {port}: Address already in use" in done.stderr


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--port", "65536"], {}, "--port"),
        (["--parallel", "0"], {}, "--parallel"),
        (["--allow-host", "http://box.example"], {}, "--allow-host"),
        (["--allow-origin", "*"], {}, "--allow-origin"),
        (["--allow-origin", f"{FRONT_END}/"], {}, "--allow-origin"),
        (["--api-key", "two words"], {}, "--api-key"),
        ([], {"DUNNOCK_API_KEY": ""}, "DUNNOCK_API_KEY"),
    ],
)
def test_wrong_calls(flags, env, cause):
    done = dunnock("serve", "./no such model", "--port", 0, *flags, env=env, check=False)
    assert done.returncode == 2 and cause in done.stderr


def test_it_serves_on_after_its_output_is_closed_and_its_model_replaced(tmp_path):
    for word in ("Old", "New"):
        dunnock("convert", scripted_model(tmp_path / word, [word, END]), "-o", tmp_path / f"{word}.dnk")
    with serve(tmp_path / "Old.dnk") as server:
        server.process.stdout.close()
        (tmp_path / "New.dnk").rename(tmp_path / "Old.dnk")
        assert server.ask(CHAT, HI).json()["choices"][0]["message"]["content"] == "Old"


def test_with_no_mmap_it_serves_on_after_its_model_is_truncated(model, tmp_path):
    dunnock("convert", model, "-o", tmp_path / "model.dnk")
    with serve(tmp_path / "model.dnk", "--no-mmap") as server:
        (tmp_path / "model.dnk").write_bytes(b"")
        assert server.ask(CHAT, HI).json()["choices"][0]["message"]["content"] == "Hello"
    dunnock("export", model, "-o", tmp_path / "static", "--window", 4, "--context", 16, "--threads", 1)
    for words in (("serve", tmp_path / "static", "--port", 0), ("inspect", model, "--device", "npu")):
        assert "no_mmap cannot apply to static graphs" in dunnock(*words, "--no-mmap", check=False).stderr


def test_json_gives_the_address(model):
    command = [BUILD / "dunnock", "serve", ".", "--port", "0", "--threads", "1", "--json"]
    with subprocess.Popen(command, cwd=model, stdout=subprocess.PIPE) as process:
        ready = json.loads(process.stdout.readline())
        process.terminate()
    assert (process.returncode, ready["model"]) == (0, "model") and ready["url"].startswith("http://127.0.0.1:")


@pytest.mark.slow
def test_without_libmicrohttpd_the_server_says_why(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(probe C)\nfind_package(PkgConfig)\n"
        f'set(PROJECT_SOURCE_DIR "{ROOT}")\nadd_subdirectory("{ROOT}/tools/server" server)\n'
        "add_executable(probe probe.c)\ntarget_link_libraries(probe dunnock_server)\n"
    )
    (tmp_path / "probe.c").write_text(
        '#include <stdio.h>\n#include "server/server.h"\n'
        "int main(void) { dnk_server *server; dnk_error err;\n"
        "if (dnk_server_create(NULL, &server, &err) == DNK_UNSUPPORTED) puts(err.message); }\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", env={"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": ""})
    run("cmake", "--build", tmp_path / "build")
    assert "libmicrohttpd-dev" in run(tmp_path / "build" / "probe").stdout
