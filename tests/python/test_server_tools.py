"""Tool calls and reasoning through the server, with the official client."""

import json
from typing import Literal

import jinja2
import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from harness import shared_data
from server_harness import CHAT, serve
from small_llamas import END, END_ID, START, random_model, scripted_model

TEMPLATE = """\
{% for tool in tools or [] %}You may answer <tool_call> for {{ tool.function | tojson }}
{% endfor %}
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.tool_call_id %}[{{ message.tool_call_id }}] {% endif %}{{ message.content }}
{%- for call in message.tool_calls %}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
"""
TEMPLATES = {"own": None, "qwen2.5": "Qwen-Qwen2.5-7B-Instruct.jinja", "qwen3": "Qwen-Qwen3-0.6B.jinja"}

PARAMETERS = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Zürich"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "Tells it.", "parameters": PARAMETERS}},
    {"type": "function", "function": {"name": "time", "description": "Tells it.", "parameters": PARAMETERS}},
]
ASK = [{"role": "user", "content": "How is it in Zürich?"}]
CALL = ["<tool_call>", '\n{"name": "wea', b'ther", "arguments": {"city": "Z\xc3', b'\xbcrich"}}\n', "</tool_call>"]
SECOND_CALL = ["\n<tool_", 'call>\n{"name": "time", "arguments": {"city": "Oslo"}}\n</tool', "_call>"]


def join(chunks):
    """The calls of a stream's raw chunks, which must follow the protocol's rules for fragments."""
    calls = []
    for fragment in (fragment for chunk in chunks for fragment in chunk.choices[0].delta.tool_calls or []):
        if fragment.index == len(calls):
            assert (fragment.type, fragment.function.arguments) == ("function", "")
            function = {"name": fragment.function.name, "arguments": ""}
            calls.append({"id": fragment.id, "type": "function", "function": function})
        else:
            assert (fragment.index, fragment.id, fragment.function.name) == (len(calls) - 1, None, None)
            calls[-1]["function"]["arguments"] += fragment.function.arguments
    return calls


def called(message):
    return [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]


def render(template, messages):
    """The prompt by Jinja itself, with transformers' settings."""
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(template).render(messages=messages, tools=TOOLS, add_generation_prompt=True)


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    script = ["Let me look.", "\n\n", *CALL, *SECOND_CALL, END]
    with serve(scripted_model(tmp_path_factory.mktemp("server") / "caller", script, TEMPLATE)) as server:
        yield server


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_streamed_tool_round_trip(tmp_path, name):
    template = shared_data(f"templates/{TEMPLATES[name]}").read_text() if TEMPLATES[name] else TEMPLATE
    with serve(
        scripted_model(tmp_path / "model", [*CALL, END, "It rains.", " Take a coat."], template), "--parallel", 1
    ) as server:
        client = server.client()
        chunks = list(client.chat.completions.create(model="m", messages=ASK, tools=TOOLS, stream=True))
        (call,) = join(chunks)
        assert chunks[-1].choices[0].finish_reason == "tool_calls"
        assert not any(chunk.choices[0].delta.content for chunk in chunks)
        arguments = json.loads(call["function"]["arguments"])
        assert (call["function"]["name"], arguments) == ("weather", {"city": "Zürich"})

        # The script sees only the last token, so biases steer it from the call to the answer.
        result = {"role": "tool", "tool_call_id": call["id"], "content": "rain"}
        messages = [*ASK, {"role": "assistant", "content": None, "tool_calls": [call]}, result]
        steer = {"logit_bias": {str(END_ID + 1): -100, str(END_ID + 1 + len(CALL)): 30}, "stop": " Take"}
        request = {"model": "m", "messages": messages, "tools": TOOLS, "stream_options": {"include_usage": True}}
        *chunks, last = client.chat.completions.create(**request, **steer, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "It rains."
        assert (join(chunks), chunks[-1].choices[0].finish_reason) == ([], "stop")

        # The first prompt was reused, and the template got the call and its result in the shape that it expects.
        first = render(template, ASK).replace(START, "_").replace(END, "_")
        assert last.usage.prompt_tokens_details.cached_tokens == len(first.encode())
        call = {**call, "function": {"name": "weather", "arguments": arguments}}
        expected = render(template, [*ASK, {"role": "assistant", "content": "", "tool_calls": [call]}, result])
        server.assert_prompt({"messages": messages, "tools": TOOLS}, expected)


@pytest.mark.parametrize(("script", "content"), [(CALL, None), ([], ""), (["Hm.", *CALL], "Hm.")])
def test_the_client_joins_a_stream_to_the_content_of_the_whole_reply(tmp_path, script, content):
    with serve(scripted_model(tmp_path / "model", [*script, END], TEMPLATE)) as server:
        create, state = server.client().chat.completions.create, ChatCompletionStreamState()
        for chunk in create(model="m", messages=ASK, tools=TOOLS, stream=True):
            state.handle_chunk(chunk)
        for reply in (state.get_final_completion(), create(model="m", messages=ASK, tools=TOOLS)):
            assert reply.choices[0].message.content == content


def test_r56_a_reply_with_null_content_can_be_sent_back_unchanged(tmp_path):
    with serve(scripted_model(tmp_path / "model", [*CALL, END], TEMPLATE)) as server:
        message = server.ask(CHAT, {"messages": ASK, "tools": TOOLS}).json()["choices"][0]["message"]
        assert message["content"] is None
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "rain"}
        assert server.ask(CHAT, {"messages": [*ASK, message, result], "tools": TOOLS}).status == 200

        # So can the client's own object, with all its nulls.
        create = server.client().chat.completions.create
        theirs = create(model="m", messages=ASK, tools=TOOLS).choices[0].message.model_dump()
        assert create(model="m", messages=[*ASK, theirs, result], tools=TOOLS).choices[0].finish_reason == "tool_calls"


@pytest.mark.parametrize("value", ["9" * 30, "1e999", '"\\ud800"'])
def test_r56_so_can_a_call_whose_json_is_past_the_usual_range(tmp_path, value):
    arguments = f'{{"a":{value}}}'
    script = [CALL[0], f'\n{{"name": "time", "arguments": {arguments}}}\n', CALL[-1], END]
    template = TEMPLATE.replace("call.function | tojson", "call.function.arguments")
    with serve(scripted_model(tmp_path / "model", script, template), "--parallel", 1) as server:
        message = server.ask(CHAT, {"messages": ASK, "tools": TOOLS}).json()["choices"][0]["message"]
        assert message["tool_calls"][0]["function"]["arguments"] == arguments
        expected = render(template, [*ASK, {**message, "content": ""}])
        server.assert_prompt({"messages": [*ASK, message], "tools": TOOLS}, expected)


def test_r57_a_tagged_call_has_an_id_and_its_arguments_as_text(caller):
    choice = caller.ask(CHAT, {"messages": ASK, "tools": TOOLS}).json()["choices"][0]
    calls = choice["message"]["tool_calls"]
    assert choice["finish_reason"] == "tool_calls"
    assert [json.loads(call["function"]["arguments"]) for call in calls] == [{"city": "Zürich"}, {"city": "Oslo"}]
    assert len({call["id"] for call in calls}) == 2
    assert all(call["type"] == "function" and len(call["id"]) == 9 and call["id"].isalnum() for call in calls)


def test_r57_the_same_json_untagged_is_content(tmp_path):
    with serve(scripted_model(tmp_path / "model", [*CALL[1:-1], END], TEMPLATE)) as server:
        choice = server.client().chat.completions.create(model="m", messages=ASK, tools=TOOLS).choices[0]
    assert (choice.finish_reason, choice.message.tool_calls) == ("stop", None)
    assert json.loads(choice.message.content) == {"name": "weather", "arguments": {"city": "Zürich"}}


@pytest.mark.parametrize(("parallel", "count"), [(True, 2), (False, 1)])
def test_joined_calls_equal_the_unstreamed_ones(caller, parallel, count):
    request = {"model": "m", "messages": ASK, "tools": TOOLS, "parallel_tool_calls": parallel}
    client = caller.client()
    whole = client.chat.completions.create(**request).choices[0]
    state = ChatCompletionStreamState()
    chunks = list(client.chat.completions.create(**request, stream=True))
    for chunk in chunks:
        state.handle_chunk(chunk)
    joined = state.get_final_completion().choices[0]
    expected = [("weather", {"city": "Zürich"}), ("time", {"city": "Oslo"})][:count]
    assert called(joined.message) == called(whole.message) == expected
    assert len(join(chunks)) == count
    assert joined.message.content == whole.message.content and whole.message.content.strip() == "Let me look."
    assert joined.finish_reason == whole.finish_reason == "tool_calls"


def test_tool_choice_none_shows_the_model_no_tools(caller):
    replies = [
        caller.ask(CHAT, {"messages": ASK, **more}).json() for more in ({}, {"tools": TOOLS, "tool_choice": "none"})
    ]
    assert replies[0]["choices"] == replies[1]["choices"] and "tool_calls" not in replies[1]["choices"][0]["message"]
    assert replies[0]["usage"]["prompt_tokens"] == replies[1]["usage"]["prompt_tokens"]


def test_a_forced_call_satisfies_its_parameters(tmp_path):
    strict = [{**tool, "function": {**tool["function"], "strict": True}} for tool in TOOLS]
    named = {"type": "function", "function": {"name": "time"}}
    with serve(random_model(tmp_path / "model", TEMPLATE)) as server:
        create = server.client().chat.completions.create
        for choice, names in (("required", ("weather", "time")), (named, ("time",))):
            for seed in range(3):
                reply = create(model="m", messages=ASK, tools=strict, tool_choice=choice, seed=seed, max_tokens=300)
                ((name, arguments),) = called(reply.choices[0].message)
                assert name in names and arguments in ({"city": "Oslo"}, {"city": "Zürich"})
                assert reply.choices[0].finish_reason == "tool_calls"


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Zürich"]


class Trip(pydantic.BaseModel):
    days: int = pydantic.Field(ge=1, le=9)
    to: Place | None = None


@pytest.mark.parametrize("streams", [False, True])
def test_the_clients_helpers_parse_pydantic_models(tmp_path, streams):
    with serve(random_model(tmp_path / "model", TEMPLATE)) as server:
        completions = server.client().chat.completions

        def message(**request):
            request |= {"model": "m", "messages": ASK, "seed": 1, "max_tokens": 500}
            if not streams:
                return completions.parse(**request).choices[0].message
            with completions.stream(**request) as stream:
                return stream.get_final_completion().choices[0].message

        assert isinstance(message(response_format=Trip).parsed, Trip)
        tools = [openai.pydantic_function_tool(Trip)]
        for more in ({}, {"response_format": Place}):
            (call,) = message(tools=tools, tool_choice="required", **more).tool_calls
            assert isinstance(call.function.parsed_arguments, Trip)

        # Each way out that the refusal names works.
        with pytest.raises(openai.BadRequestError, match=r'tool_choice="required".*response_format.*strict to false'):
            message(tools=tools)
        either = message(tools=tools, response_format=Place)
        assert either.parsed or either.tool_calls[0].function.parsed_arguments
        tools[0]["function"]["strict"] = False
        assert completions.create(model="m", messages=ASK, tools=tools, max_tokens=3).choices[0].message.content


def test_what_cannot_be_enforced_is_refused_before_the_stream(caller):
    odd = {"type": "object", "properties": {"a": {"type": "array", "contains": {}}}}
    odd_tool = {"type": "function", "function": {"name": "f", "parameters": odd}}
    strict_tool = {"type": "function", "function": {"name": "f", "strict": True}}
    odd_format = {"type": "json_schema", "json_schema": {"name": "n", "schema": odd}}
    for param, words, request in (
        ("tools", "contains", {"tools": [odd_tool], "tool_choice": "required"}),
        ("response_format", "contains", {"tools": TOOLS, "response_format": odd_format}),
        ("tools[2].function.strict", "tool_choice", {"tools": [*TOOLS, strict_tool]}),
        ("tools", "two tools", {"tools": TOOLS * 2}),
        ("tool_choice", "'f'", {"tools": TOOLS, "tool_choice": odd_tool}),
    ):
        with pytest.raises(openai.BadRequestError, match=words) as raised:
            caller.client().chat.completions.create(model="m", messages=ASK, stream=True, **request)
        assert raised.value.param == param


def test_a_tool_cannot_forge_a_special_token(caller):
    def count(description):
        tools = [{"type": "function", "function": {"name": "f", "description": description}}]
        return caller.ask(CHAT, {"messages": ASK, "tools": tools}).json()["usage"]["prompt_tokens"]

    assert count(END) == count("x" * len(END))


def test_reasoning_has_a_field_of_its_own(tmp_path):
    script = ["<think>", "\nA small", " bird.", "\n</think>", "\n\n", "A wren.", END]
    with serve(scripted_model(tmp_path / "model", script)) as server:
        message = server.ask(CHAT, {"messages": ASK}).json()["choices"][0]["message"]
        deltas = [
            chunk["choices"][0]["delta"] for chunk in server.ask(CHAT, {"messages": ASK, "stream": True}).events()[:-1]
        ]
    assert (message["reasoning_content"].strip(), message["content"]) == ("A small bird.", "A wren.")
    for field in ("reasoning_content", "content"):
        assert "".join(delta.get(field, "") for delta in deltas) == message[field]
