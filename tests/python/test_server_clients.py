"""Clients that are many, slow or silent."""

import contextlib
import http.client
import json
import os
import resource
import select
import time

import pytest

from server_harness import CHAT, receive, serve, wait_for
from small_llamas import END, scripted_model

HI = {"messages": [{"role": "user", "content": "Hi"}]}
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("server") / "model", ["Hello", END])


def descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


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


def test_a_crowd_with_few_descriptors_gets_429_and_health_replies(tmp_path):
    endless = scripted_model(tmp_path / "model", ["on", " and"])
    with serve(endless, "--parallel", 1, "--context", 1_000_000, descriptors=64) as server:
        assert "at most 23 requests may wait" in server.notes()
        with contextlib.closing(server.send(CHAT, HI)):
            server.await_load(1)
            crowd = [server.send(CHAT, {**HI, "max_tokens": 1}) for _ in range(300)]
            wait_for(lambda: len(select.select([client.sock for client in crowd], [], [], 0)[0]) == 300 - 23)
            server.await_load(1, 23)
        statuses = [receive(connection).status for connection in crowd]
    assert (statuses.count(200), statuses.count(429)) == (23, 300 - 23)


def test_past_the_limit_of_connections_a_newcomer_waits_for_one_to_be_closed(model):
    with serve(model, "--queue", 0, "--parallel", 1) as server, contextlib.ExitStack() as stack:
        own = descriptors(server)
        silent = [stack.enter_context(server.connect()) for _ in range(2 * (1 + 128))]
        newcomer = stack.enter_context(server.connect())
        newcomer.sendall(HEALTH)
        while not select.select([newcomer], [], [], 0.01)[0]:
            assert descriptors(server) <= own + len(silent) + 1  # One may be about to close.
        assert answer(newcomer)[0] == 200 and silent[0].recv(1) == b""


@pytest.mark.slow
def test_each_kind_of_slow_client_is_closed_in_its_time(tmp_path):
    wordy = scripted_model(tmp_path / "model", ["x" * 1000, "y" * 1000])
    with serve(wordy, "--context", 1_000_000) as server, contextlib.ExitStack() as stack:
        own, start = descriptors(server), time.monotonic()
        line, headers, body, steady, idle = (stack.enter_context(server.connect()) for _ in range(5))
        post = f"POST {CHAT} HTTP/1.1\r\nContent-Length: %d\r\n\r\n".encode()
        upload = json.dumps({**HI, "max_tokens": 1}).encode().ljust(40 * 4096)
        for connection, text in ((headers, HEALTH[:-2]), (body, post % 1000), (steady, post % len(upload))):
            connection.sendall(text)
        idle.sendall(HEALTH)
        assert answer(idle)[0] == 200
        stack.enter_context(contextlib.closing(server.send(CHAT, {**HI, "stream": True}))).getresponse()

        tricklers = [line, headers, body]
        for at in range(0, len(upload), 4096):
            steady.sendall(upload[at : at + 4096])
            if time.monotonic() < start + 25:  # A byte that crossed the 408 would reset its connection.
                for connection in tricklers:
                    connection.sendall(b"a")
            for connection in select.select(tricklers, [], [], 1)[0]:
                status, reply = answer(connection)
                assert (status, reply["error"]["code"]) == (408, "request_timeout") and time.monotonic() > start + 30
                tricklers.remove(connection)
        assert not tricklers and answer(steady)[0] == 200
        steady.close()

        while descriptors(server) > own + 1:
            time.sleep(1)
        assert time.monotonic() > start + 60 and not select.select([idle], [], [], 0)[0]
        assert idle.recv(1) == b"" and time.monotonic() > start + 120
        assert server.ask(CHAT, {**HI, "max_tokens": 1}).status == 200
