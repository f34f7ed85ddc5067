"""The memory check of `serve`, which must allow for the caches of all slots."""

import re
from pathlib import Path

import pytest

from harness import dunnock, dunnock_json, sanitizers
from server_harness import COMPLETIONS, serve
from small_llamas import random_model

EXACT = ("--weights", "f32", "--kv", "f32")
TOKEN_BYTES = 2 * 2 * 64 * 4  # Keys and values, layers, channels, a float.
ROOM = 8192 * TOKEN_BYTES


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("server") / "random")


@pytest.fixture(scope="module")
def limit(model):
    """Enough for the default context of one sequence, and a little more."""
    report = dunnock_json("inspect", model, "--threads", 1, *EXACT)
    assert report["cache_bytes"] == ROOM
    return report["memory_bytes"] + 200_000


def context_of(server):
    return server.ask("/v1/models").json()["data"][0]["max_model_len"]


@pytest.mark.parametrize(("slots", "context"), [(1, 8192), (3, 2688), (4, 2048), (16, 448)])
def test_the_slots_share_the_memory_limit(model, limit, slots, context):
    assert slots * context * TOKEN_BYTES <= ROOM
    with serve(model, "--parallel", slots, "--memory", f"{limit}B", *EXACT) as server:
        assert context_of(server) == context
        assert (f"each slot holds {context} tokens, since --parallel {slots}" in server.notes()) == (slots > 1)


@pytest.mark.parametrize("shift", [False, True])
def test_a_slot_holds_no_more_than_its_share(model, limit, shift):
    with serve(model, "--parallel", 16, "--memory", f"{limit}B", *EXACT, *["--shift"] * shift) as server:
        request = {"prompt": "a" * 440, "max_tokens": 100, "seed": 1}
        reply = server.ask(COMPLETIONS, request).json()
        assert reply["usage"]["completion_tokens"] == (100 if shift else 9)
        assert server.ask(COMPLETIONS, {"prompt": "a" * 449}).status == (200 if shift else 400)
    with serve(model, "--context", 448, *EXACT, *["--shift"] * shift) as server:
        assert server.ask(COMPLETIONS, request).json()["choices"] == reply["choices"]


@pytest.mark.slow
def test_full_slots_stay_within_the_limit(model, limit):
    if sanitizers():
        pytest.skip("sanitizers add memory of their own")
    roomy = limit + 1_000_000
    with serve(model, "--memory", f"{roomy}B", *EXACT) as server:
        context = context_of(server)
        for letter in "abcd":
            assert server.ask(COMPLETIONS, {"prompt": letter * context}).status == 200
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert 4 * context * TOKEN_BYTES < 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1]) < roomy


@pytest.mark.parametrize(("flags", "context"), [(["--context", 8192], 8192), (["--parallel", 256], 64)])
def test_slots_that_cannot_fit_the_limit_are_refused(model, limit, flags, context):
    done = dunnock("serve", model, "--port", 0, "--threads", 1, "--memory", f"{limit}B", *EXACT, *flags, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(rf"--parallel \d+ with a context of {context} tokens needs .* but --memory allows", done.stderr)
