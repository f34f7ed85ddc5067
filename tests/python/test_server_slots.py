"""The server's slots: prefix reuse, concurrent replies, the queue, and clients that leave or lag."""

import contextlib
import json
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from tokenizers import Tokenizer, decoders, models

from harness import dunnock, hub_model, sanitizers
from onnx_decoders import VOCABULARY, Decoder, write_decoder
from server_harness import CHAT, COMPLETIONS, receive, serve, wait_for
from small_llamas import END, random_model, scripted_model

EXACT = ("--weights", "f32", "--kv", "f32")
VAST = ("--context", 1_000_000)
ENDLESS = {"prompt": "a", "max_tokens": 1_000_000}  # Either would take many minutes.
LONG_PROMPT = {"prompt": "a" * 999_000, "max_tokens": 1}
SHORT = {"prompt": "b", "max_tokens": 3}

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # What the client says of /v1/completions.


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("server") / "random")


@pytest.fixture(scope="module")
def single(model):
    with serve(model, "--parallel", 1, "--queue", 2, *VAST, *EXACT) as server:
        yield server


def user(content):
    return {"role": "user", "content": content}


def turn(server, messages, **settings):
    """The reply's message, the prompt's tokens, and how many of those were cached."""
    reply = server.ask(CHAT, {"messages": messages, "max_tokens": 20, "seed": 5, **settings}).json()
    usage = reply["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    assert reply["timings"]["prompt_n"] == usage["prompt_tokens"] - cached
    return reply["choices"][0]["message"], usage["prompt_tokens"], cached


def uncached(server, messages):
    """The reply of a server with one slot, after another text has taken that."""
    server.ask(COMPLETIONS, SHORT)
    message, _, cached = turn(server, messages)
    assert cached == 0
    return message


@pytest.mark.parametrize("chunk", [7, 256])
def test_r59_a_later_turn_evaluates_only_its_new_tokens(model, single, chunk):
    with serve(model, "--chunk", chunk, *EXACT) as server:
        messages, held = [], 0
        for question in ("One?", "And two?", "And what of three?"):
            messages.append(user(question))
            reply, prompt, cached = turn(server, messages)
            assert (reply, cached) == (uncached(single, messages), held)
            messages.append(reply)
            held = prompt + 19  # A reply's last token has not run.
        assert turn(server, messages[:-1]) == (reply, prompt, prompt - 1)


@pytest.mark.slow
@pytest.mark.real_model
def test_a_real_model_remembers_the_first_turn_without_running_it_again():
    with serve(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")) as server:
        messages = [user("My cat is called Pickle.")]
        reply, prompt, _ = turn(server, messages, temperature=0)
        reply, _, cached = turn(server, [*messages, reply, user("What is my cat called?")], temperature=0)
    assert "Pickle" in reply["content"] and cached > prompt


def test_conversations_that_share_a_system_message_keep_their_caches(model):
    with serve(model, "--parallel", 3) as server:
        talks = [[{"role": "system", "content": "Be brief."}, user(name)] for name in ("Ann", "Bo", "Cy")]
        held = [0, 0, 0]
        for index in (0, 1, 2, 2, 0, 1, 1, 0, 2):
            reply, prompt, cached = turn(server, talks[index])
            assert cached == held[index]
            talks[index] += [reply, user("More")]
            held[index] = prompt + 19
        # A fourth takes the slot that has been free the longest.
        turn(server, [user("Di")])
        assert [turn(server, talks[index])[2] for index in (0, 2)] == [held[0], held[2]]


def test_an_edited_last_message_reuses_the_long_text_before_it(model):
    with serve(model) as server:
        turn(server, [user("x" * 500 + "one")])
        assert turn(server, [user("x" * 500 + "two")])[2] == len("_user\n") + 500


def test_with_shift_a_conversation_goes_on_past_the_context(model):
    with serve(model, "--shift", "--context", 64, "--chunk", 16, *EXACT) as server:
        messages, held = [], 0
        for _ in range(4):
            messages.append(user("Tell me more about the birds of the hedge."))
            reply, prompt, cached = turn(server, messages)
            assert (len(reply["content"]), cached) == (20, held)
            messages.append(reply)
            held = prompt + 19
        assert turn(server, messages[:-1])[1] > 4 * 64
        assert len(turn(server, [user("Hi")], max_tokens=None)[0]["content"]) == 64


def test_concurrent_clients_each_get_the_answer_that_they_would_get_alone(model, single):
    requests = [
        {"messages": [user(f"{index}?" * (1 + 20 * index))], "max_tokens": 300 - 20 * index, "seed": index}
        | {"temperature": index / 3, "frequency_penalty": 0.5, "logprobs": True, "stream": index % 2 == 1}
        for index in range(4)
    ]

    def entries(response, request):
        replies = response.events()[:-1] if request["stream"] else [response.json()]
        lists = [reply["choices"][0]["logprobs"] for reply in replies]
        return [entry for found in lists if found for entry in found["content"]]

    alone = [entries(single.ask(CHAT, request), request) for request in requests]
    # The endless reply puts each of their steps in a batch. The pause makes them arrive together.
    with (
        serve(model, "--parallel", 5, "--chunk", 16, *VAST, *EXACT) as server,
        contextlib.closing(server.send(COMPLETIONS, ENDLESS)),
    ):
        server.await_load(1)
        server.process.send_signal(signal.SIGSTOP)
        connections = [server.send(CHAT, request) for request in requests]
        server.process.send_signal(signal.SIGCONT)
        for request, connection, expected in zip(requests, connections, alone, strict=True):
            actual = entries(receive(connection), request)
            assert len(actual) == request["max_tokens"]
            assert [entry["token"] for entry in actual] == [entry["token"] for entry in expected]
            assert [entry["logprob"] for entry in actual] == pytest.approx([e["logprob"] for e in expected], abs=1e-4)
        assert "one at a time" not in server.notes()


def test_concurrent_clients_beyond_the_slots_wait_and_never_mix(model, single):
    def text(server, index):
        request = {"prompt": f"Client {index}", "seed": index, "max_tokens": 30}
        return server.ask(COMPLETIONS, request).json()["choices"][0]["text"]

    with serve(model, "--parallel", 3, *EXACT) as server, ThreadPoolExecutor(20) as pool:
        together = list(pool.map(lambda index: text(server, index), range(60)))
    assert together == [text(single, index) for index in range(60)]


@pytest.mark.slow
def test_static_graphs_serve_concurrent_clients(model, single, tmp_path):
    dunnock("export", model, "-o", tmp_path / "static", "--context", 256, "--window", 16, "--weights", "f32")
    requests = [{"prompt": f"Client {index}", "seed": index, "max_tokens": 200} for index in range(3)]
    with serve(tmp_path / "static", "--device", "cpu") as server:
        server.process.send_signal(signal.SIGSTOP)
        connections = [server.send(COMPLETIONS, request) for request in requests]
        server.process.send_signal(signal.SIGCONT)
        replies = [receive(connection).json()["choices"] for connection in connections]
    assert replies == [single.ask(COMPLETIONS, request).json()["choices"] for request in requests]


def test_a_model_that_cannot_batch_says_so_once_and_serves_concurrent_clients_singly(tmp_path):
    unraised = write_decoder(tmp_path, Decoder(change="first key hidden"))
    letters = Tokenizer(models.BPE({chr(ord("a") - 20 + index): index for index in range(VOCABULARY)}, []))
    letters.decoder = decoders.Fuse()
    letters.save(str(unraised / "tokenizer.json"))
    request = {"prompt": "bad", "max_tokens": 30, "seed": 1}
    with serve(unraised, "--shift", *EXACT) as server:
        alone = server.ask(COMPLETIONS, request).json()["choices"]
        with contextlib.closing(server.send(COMPLETIONS, ENDLESS)):
            server.await_load(1)
            assert server.ask(COMPLETIONS, request).json()["choices"] == alone
        assert server.notes().count("replies are decoded one at a time") == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("work", [ENDLESS, LONG_PROMPT], ids=["decode", "prefill"])
def test_r60_work_stops_for_a_client_that_has_left(single, work, stream):
    expected = uncached(single, [user("Hi")])
    with contextlib.closing(single.send(COMPLETIONS, {**work, "stream": stream})):
        single.await_load(1)
    single.await_load(0)
    assert turn(single, [user("Hi")])[0] == expected


@pytest.mark.parametrize("stream", [False, True])
def test_r60_a_client_that_leaves_the_queue_frees_its_place(single, stream):
    with contextlib.closing(single.send(COMPLETIONS, ENDLESS)):
        single.await_load(1)
        with contextlib.closing(single.send(COMPLETIONS, {**ENDLESS, "stream": stream})):
            single.await_load(1, 1)
            short = single.send(COMPLETIONS, SHORT)
            single.await_load(1, 2)
        single.await_load(1, 1)
    assert receive(short).json()["usage"]["completion_tokens"] == 3


def test_a_long_prompt_does_not_hold_up_a_short_request(model):
    with serve(model, *VAST) as server, contextlib.closing(server.send(COMPLETIONS, LONG_PROMPT)):
        server.await_load(1)
        assert server.ask(COMPLETIONS, SHORT).json()["usage"]["completion_tokens"] == 3
        server.await_load(1)


def test_a_full_queue_gives_429_and_a_waiting_stream_is_kept_alive(single):
    with contextlib.closing(single.send(COMPLETIONS, ENDLESS)):
        single.await_load(1)
        waiting = [single.send(COMPLETIONS, {**SHORT, "stream": True}) for _ in range(2)]
        single.await_load(1, 2)
        with pytest.raises(openai.RateLimitError) as raised:
            single.client().completions.create(model="m", prompt="a", stream=True)
        assert (raised.value.code, raised.value.response.headers["Retry-After"]) == ("queue_full", "1")
        response = waiting[0].getresponse()
        assert response.readline() == b": ping\n"
    assert response.read().endswith(b"data: [DONE]\n\n")
    waiting[0].close()
    assert receive(waiting[1]).events()[-1] == "[DONE]"


def test_a_client_that_never_reads_loses_its_slot_and_is_told_why(tmp_path):
    wordy = scripted_model(tmp_path / "model", ["x" * 1000, "y" * 1000])
    with serve(wordy, "--parallel", 1, *VAST) as server:
        lagging = server.send(COMPLETIONS, {**ENDLESS, "stream": True})
        response = lagging.getresponse()
        assert server.ask(COMPLETIONS, SHORT).status == 200
        *chunks, last = (json.loads(line[6:]) for line in response if line.startswith(b"data: "))
        lagging.close()
    assert last["error"]["code"] == "slow_reader"
    assert "".join(chunk["choices"][0]["text"][0] for chunk in chunks) == ("xy" * len(chunks))[: len(chunks)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_open_requests_with_an_error_and_frees_the_port(model, number):
    with serve(model, "--parallel", 2, *VAST) as server, server.connect() as idle:
        whole = server.send(COMPLETIONS, ENDLESS)
        streams = []
        for load, work in (((2, 0), LONG_PROMPT), ((2, 1), SHORT)):
            streams.append(server.client().completions.create(model="m", stream=True, **work))
            server.await_load(*load)
        server.process.send_signal(number)
        for stream in streams:
            with pytest.raises(openai.APIError, match="shutting down"):
                list(stream)
        response = receive(whole)
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        assert (server.process.wait(), idle.recv(1)) == (0, b"")
    with serve(model, "--port", server.port) as again:
        assert again.ask(COMPLETIONS, SHORT).status == 200


def test_an_idle_server_runs_no_thread(model):
    def activity(server):
        """Each thread's state, and how often it has left a core."""
        texts = [(task / "status").read_text() for task in Path(f"/proc/{server.process.pid}/task").iterdir()]
        return [(re.search(r"State:\s*(\w)", text)[1], re.findall(r"switches:\s*(\d+)", text)) for text in texts]

    def is_still(server):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # The connection's thread has just ended.
            before = activity(server)
            time.sleep(0.05)
            return len(before) > 64 and activity(server) == before and {state for state, _ in before} == {"S"}

    with serve(model, "--threads", 64) as server:
        assert server.ask(COMPLETIONS, SHORT).status == 200
        wait_for(lambda: is_still(server))


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_memory_descriptors_and_threads_stay_flat(tmp_path, count):
    def usage(server):
        process = Path(f"/proc/{server.process.pid}")
        memory = int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1])
        return memory, len(list((process / "fd").iterdir())), len(list((process / "task").iterdir()))

    def load(server, count):
        for index in range(count):
            request = {"messages": [user(f"{index:5}")], "stream": index % 2 == 0, "logprobs": True, "stop": "z"}
            request |= {"padding": "x" * 20_000, "n": 1 + (index % 5 == 0)}
            if index % 7:
                assert server.ask(CHAT, request).status == (200 if index % 5 else 400)
            else:
                server.send(CHAT, request).close()

    with serve(scripted_model(tmp_path / "model", ["Hello", " there", END])) as server:
        _, *idle = usage(server)
        load(server, 100)
        before = usage(server)[0]
        load(server, count)
        wait_for(lambda: list(usage(server)[1:]) == idle)
        growth = usage(server)[0] - before
    if not sanitizers():  # Sanitizers hold freed memory back.
        assert growth < 1500, "KiB"
