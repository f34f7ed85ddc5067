"""The Python package's `chat` and `complete`."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import harness
import package_support
from package_support import EXACT, EXACT_FLAGS, dunnock, speaker_of, user
from small_llamas import END_ID

GREEDY = {"temperature": 0, "max_tokens": 12, "logit_bias": {END_ID: -math.inf}}
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "北京"]}}, "required": ["city"]}
CITY |= {"additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": CITY}} for name in ("weather", "time")]

folder, model = package_support.folder, package_support.model


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {"seed": 1}, {"seed": 2, "temperature": 1.5, "top_k": 9, "top_p": 0.8, "min_p": 0.3}],
)
def test_a_reply_equals_the_commands(model, folder, options, raw):
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    expected = harness.dunnock_json("run", folder, "Hello", "-n", 30, *EXACT_FLAGS, *flags, *["--raw"] * raw)
    speak, prompt = (model.complete, "Hello") if raw else (model.chat, user("Hello"))
    reply = speak(prompt, max_tokens=30, **options)
    assert reply == expected["text"]
    for name in ("tokens", "prompt_tokens", "finish_reason"):
        assert getattr(reply, name) == expected[name]
    assert list(speak(prompt, max_tokens=30, stream=True, **options)) == list(reply.pieces)


def test_no_seed_gives_variety(model):
    assert len({model.chat("Hi", max_tokens=20, seed=None) for _ in range(4)}) > 1


def test_pieces_are_strings_of_whole_characters(tmp_path):
    model = dunnock.Model(speaker_of(tmp_path, "Hi ", b"\xe4\xbd", b"\xa0", "a\0b", "😀"))
    stream = model.chat("Go", stream=True)
    pieces = list(stream)
    assert pieces == ["Hi ", "", "你", "a\0b", "😀", ""]
    assert [piece.finish_reason for piece in pieces] == [None] * 5 + ["stop"]
    assert (pieces[-1].token, pieces[0].logprob, list(stream)) == (END_ID, None, [])
    reply = pickle.loads(pickle.dumps(stream.reply))
    assert json.loads(json.dumps(reply)) == "Hi 你a\0b😀"
    assert reply.message == {"role": "assistant", "content": "Hi 你a\0b😀"}
    assert reply.tokens == [piece.token for piece in pieces]
    assert model.chat("Go", stop="你a") == model.chat("Go", stop=iter(["😀", "你"])) == "Hi "


def test_a_full_context_ends_the_reply_unless_it_shifts(model):
    reply = model.sequence(max_tokens=8).complete("Hi", **GREEDY)
    assert (reply.finish_reason, len(reply.tokens)) == ("context", 6)
    reply = model.sequence(max_tokens=8, shift=True).complete("Hi", **GREEDY)
    assert (reply.finish_reason, len(reply.tokens)) == ("length", 12)


def test_logprobs_biases_and_penalties_follow_their_formulas(model):
    prompt, bias = model.encode("Hello"), {70: 5.0, END_ID: -math.inf}
    options = {"logit_bias": bias, "presence_penalty": -1.5, "frequency_penalty": 0.5, "top_logprobs": 3}
    reply = model.complete(prompt, temperature=0, max_tokens=40, **options)
    rows = model.sequence().score(prompt + reply.tokens)[len(prompt) - 1 : -1].astype(float)
    uses = np.zeros(model.info.vocabulary)
    for piece, logits in zip(reply.pieces, rows, strict=True):
        logprobs = logits - np.logaddexp.reduce(logits)
        assert piece.logprob == pytest.approx(logprobs[piece.token], abs=1e-3)
        assert list(piece.top_logprobs) == list(np.argsort(-logits)[:3])
        assert list(piece.top_logprobs.values()) == pytest.approx(sorted(logprobs)[:-4:-1], abs=1e-3)
        logits[list(bias)] += list(bias.values())
        assert piece.token == np.argmax(logits + 1.5 * (uses > 0) - 0.5 * uses)
        uses[piece.token] += 1
    assert uses.max() > 1


def test_a_resent_conversation_runs_only_what_is_new(model, folder):
    messages = user("Hello")
    first = model.chat(messages, **GREEDY)
    messages += [first.message, *user("More")]
    second = model.chat(messages, **GREEDY)
    assert first.cached_tokens == 0 and first.prompt_tokens <= second.cached_tokens < second.prompt_tokens
    assert second.tokens == dunnock.Model(folder, **EXACT).chat(messages, **GREEDY).tokens


def test_an_abandoned_stream_gives_its_sequence_back(model):
    whole = model.chat("Hello", **GREEDY)
    for _ in model.chat("Hello", stream=True, **GREEDY):
        break
    model.chat("Never read", stream=True)
    with model.chat("Hello", stream=True, **GREEDY) as closed:
        next(closed)
    assert (list(closed), closed.reply.tokens, closed.reply.finish_reason) == ([], whole.tokens[:1], None)
    again = model.chat("Hello", **GREEDY)
    assert again.tokens == whole.tokens and again.cached_tokens >= whole.prompt_tokens - 1


def test_overlapping_calls_get_what_they_would_alone(model):
    prompts = [f"Question {number}" for number in range(8)]
    alone = [model.chat(prompt, **GREEDY).tokens for prompt in prompts]
    streams = [model.chat(prompt, stream=True, **GREEDY) for prompt in prompts]
    in_turn = [[piece.token for piece in step] for step in zip(*streams, strict=True)]
    assert np.transpose(in_turn).tolist() == alone
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda prompt: model.chat(prompt, **GREEDY).tokens, prompts)) == alone


def test_a_stream_notices_that_its_sequence_changed(model):
    sequence = model.sequence()
    stream = sequence.complete("Hello", stream=True, **GREEDY)
    next(stream)
    sequence.rewind(2)
    with pytest.raises(ValueError, match="changed"):
        next(stream)
    assert len(sequence) == 2


def test_a_draft_changes_no_token(model, folder, tmp_path):
    plain, draft = model.chat("Hello", **GREEDY), dunnock.Model(folder, weights="q4", threads=1)
    for guesser in ("lookup", draft, model):
        assert model.chat("Hello", draft=guesser, **GREEDY).tokens == plain.tokens
    assert draft.chat("Hello", **GREEDY).cached_tokens > 0
    with pytest.raises(ValueError, match="another vocabulary"):
        model.chat("Hello", draft=dunnock.Model(speaker_of(tmp_path, "word")))


@pytest.mark.parametrize("schema", [CITY, json.dumps(CITY)])
def test_a_schema_is_obeyed(model, schema):
    for speak in (partial(model.chat, template_variables={"enable_thinking": False}), model.complete):
        reply = speak("Where?", json_schema=schema, seed=1, max_tokens=500)
        assert json.loads(reply) in ({"city": "Oslo"}, {"city": "北京"})
    with pytest.raises(dunnock.UnsupportedError, match="dynamicRef"):
        model.chat("Where?", json_schema={"$dynamicRef": "#a"})


def test_reasoning_and_calls_leave_the_text(tmp_path):
    calls = [
        f'<tool_call>\n{{"name": "{n}", "arguments": {{"city": "北京"}}}}\n</tool_call>' for n in ("weather", "time")
    ]
    model = dunnock.Model(speaker_of(tmp_path, "<think>\n", "Hmm.", "\n</think>\n\n", "Wait.", *calls))
    messages = user("Is it raining?")
    reply = model.chat(messages, tools=TOOLS)
    assert (reply, reply.reasoning, reply.finish_reason) == ("Wait.", "Hmm.", "tool_calls")
    assert [(c.name, c.arguments) for c in reply.tool_calls] == [(n, {"city": "北京"}) for n in ("weather", "time")]
    assert len({call.id for call in reply.tool_calls}) == 2

    said = model.decode(model.encode_chat(messages, tools=TOOLS) + reply.tokens)
    assert model.decode(model.encode_chat([*messages, reply.message], tools=TOOLS)).startswith(said)
    assert len(model.chat(messages, tools=TOOLS, parallel_tool_calls=False).tool_calls) == 1
    assert model.chat(messages, tools=TOOLS, tool_choice="none").tool_calls == []


def test_tool_choice_forces_a_call(model):
    for choice, names in [("required", {"weather", "time"}), *((tool, {tool["function"]["name"]}) for tool in TOOLS)]:
        (call,) = model.chat("Hi", tools=TOOLS, tool_choice=choice, seed=1, max_tokens=500).tool_calls
        assert call.name in names and call.arguments in ({"city": "Oslo"}, {"city": "北京"})
    with pytest.raises(ValueError, match="tool"):
        model.chat("Hi", tool_choice="required")


@pytest.mark.real_model
def test_the_example_of_the_manual():
    with dunnock.Model("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", threads=1) as model:
        pieces = model.chat(user("What is the capital of France?"), stream=True, temperature=0, max_tokens=12)
        assert "Paris" in "".join(pieces)
