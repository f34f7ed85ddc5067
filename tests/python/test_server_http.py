"""Who may reach the server, what it makes of bad HTTP, and how it starts."""

import contextlib
import http.client
import json
import socket
import struct
import subprocess
import time

import openai
import pytest

from harness import BUILD, ROOT, dunnock, run
from server_harness import CHAT, COMPLETIONS, serve, wait_for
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


def test_odd_text_in_a_message(server):
    def ask(text):
        return server.ask(CHAT, {"messages": [{"role": "user", "content": text}]})

    assert ask("a\0b").json()["usage"]["prompt_tokens"] == ask("a-b").json()["usage"]["prompt_tokens"]
    assert outcome(ask("a" * 10_000_000)) == outcome(ask(" " * 10_000_000)) == (400, "context_length_exceeded")


def test_a_template_that_loops_or_recurses_fails_only_its_request(tmp_path):
    template = (
        "{% macro f() %}{{ f() }}{% endmacro %}{% set said = messages[0].content %}{{ f() if said == 'recurse' }}"
        "{% for i in range(99999 if said == 'loop' else 0) %}{{ 'x' * 9999 }}{% endfor %}a"
    )
    with serve(scripted_model(tmp_path / "model", ["Hello", END], template)) as server:
        for said, words in (("recurse", "128"), ("loop", "limit")):
            response = server.ask(CHAT, {"messages": [{"role": "user", "content": said}]})
            assert response.status == 400 and words in response.json()["error"]["message"]
        assert server.ask(CHAT, HI).status == 200


def test_weights_of_nan_give_an_error_and_no_token(model, tmp_path):
    dunnock("convert", model, "-o", tmp_path / "m.dnk", "--weights", "f32")
    whole = bytearray((tmp_path / "m.dnk").read_bytes())
    body = 8 + struct.unpack_from("<Q", whole)[0]
    header = json.loads(whole[8:body])
    for name, record in header["__metadata__"].items():
        if name.startswith("weight.") and record.isdigit():  # A matrix, which has no hash.
            start, end = header[name]["data_offsets"]
            whole[body + start : body + end] = b"\xff" * (end - start)
    (tmp_path / "m.dnk").write_bytes(whole)
    done = dunnock("run", tmp_path / "m.dnk", "Hi", "--threads", 1, check=False)
    assert (done.returncode, done.stdout.strip()) == (1, "") and "NaN" in done.stderr
    with serve(tmp_path / "m.dnk") as server:
        for temperature in (0, 2):
            response = server.ask(CHAT, {**HI, "temperature": temperature})
            assert response.status == 500 and "NaN" in response.json()["error"]["message"]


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
    status, body = raw(server, start + b"Content-Length: %d\r\n\r\n" % (MAX_BODY + 1))
    assert (status, json.loads(body)["error"]["code"]) == (413, "body_too_large")
    fullest = json.dumps(HI).encode().ljust(MAX_BODY)
    assert server.ask(CHAT, fullest).status == 200
    assert outcome(server.ask(CHAT, iter([fullest, b" "]))) == (413, "body_too_large")


def test_the_limit_of_the_headers(server):
    def ask(size, end=b"\r\n\r\n"):
        start = b"GET /health HTTP/1.1\r\n" + b"".join(b"X-%d: a\r\n" % i for i in range(100)) + b"X-Padding: "
        return raw(server, start.ljust(size - len(end), b"x") + end)

    assert ask(64 << 10)[0] == 200
    status, body = ask((64 << 10) + 1)
    assert status == 431 and "limit of 64 KiB" in json.loads(body)["error"]["message"]
    with contextlib.suppress(ConnectionError):  # libmicrohttpd answers, and closes, before all is sent.
        assert ask(96 << 10, b"")[0] == 431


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
