"""Real chat templates render byte for byte as in transformers, and fail where it fails (R51, R52).

DUNNOCK_TEMPLATES may name a folder of .jinja files to check instead.
"""

import itertools
import json
import os
from pathlib import Path

import pytest

from harness import shared_data
from template_judge import check

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_weather",
            "description": 'Weather <now> & "later" for 東京\'s wards.\nTwo lines.',
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": " The city. "},
                    "unit": {"type": "string", "description": "Scale", "enum": ["°C", "°F"], "default": "°C"},
                    "days": {"type": "array", "description": "Offsets", "items": {"type": "integer"}},
                    "accuracy": {"type": "number", "description": "Error", "minimum": 1e-7, "default": 0.5},
                },
                "required": ["city"],
            },
        },
    },
    {"type": "function", "function": {"name": "now", "description": "Time", "parameters": {"properties": {}}}},
]
NESTED_TOOL = {
    "type": "function",
    "function": {
        "name": "book",
        "description": "Books",
        "parameters": {
            "type": "object",
            "properties": {
                "who": {"type": "object", "properties": {"age": {"type": ["integer", "null"]}}, "required": ["age"]},
                "when": {"oneOf": [{"type": "string"}, {"type": "number", "description": "Epoch"}], "nullable": True},
                "items": {"type": "array", "items": {"type": "object", "properties": {"ok": {"type": "boolean"}}}},
            },
            "additionalProperties": False,
        },
        "return": {"type": "string"},
    },
}
ARGUMENTS = {"city": 'Zürich "Alt"\n', "days": [0, 1], "accuracy": 1e-5, "raw": True, "more": {"a": None}}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calls(arguments, count=1):
    function = {"name": "get_weather", "arguments": arguments}
    return [{"id": f"call0000{i}", "type": "function", "function": function} for i in range(count)]


def result(content, index=0):
    return say("tool", content, name="get_weather", tool_call_id=f"call0000{index}")


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


SYSTEM = say("system", " Be brief. /no_think\n")
ASK = say("user", "\u3000Grüße, 世界 🌍!\r\n<b>'q' & \"Q\" {{ x }} \\ \u00a0")
REPLY = say("assistant", " Hello. ")
AGAIN = say("user", "And now?")
CONVERSATIONS = [
    [],
    [ASK],
    [SYSTEM],
    [SYSTEM, ASK],
    [ASK, REPLY],
    [SYSTEM, ASK, REPLY, AGAIN],
    [say("developer", "Rules"), ASK],
    [ASK, REPLY, SYSTEM, AGAIN],
    [ASK, AGAIN],
    [say("system", ""), say("user", ""), say("assistant", "")],
    [ASK, say("assistant", "<think>\nHm…\n</think>\n\nYes"), AGAIN, say("assistant", "<think>a</think>b")],
    [ASK, say("assistant", "Yes", reasoning_content="\nHm\n", thinking="Hm"), AGAIN],
    [ASK, say("assistant", "Yes", reasoning_content="\nHm\n", thinking="Hm")],
    [SYSTEM, ASK, say("assistant", "", tool_calls=calls(ARGUMENTS)), result('{"t": 2.50}'), REPLY, AGAIN],
    [ASK, say("assistant", None, tool_calls=calls(ARGUMENTS)), result("cold")],
    [ASK, {"role": "assistant", "tool_calls": calls({}), "reasoning_content": "Ask"}, result({"t": [1.0, None]})],
    [ASK, say("assistant", "Wait", tool_calls=calls(json.dumps(ARGUMENTS))), result("cold")],
    [ASK, say("assistant", "Wait", tool_calls=calls(ARGUMENTS, 2)), result("a"), result("b", 1), REPLY],
    [ASK, say("assistant", None), say("user", "<tool_response>x</tool_response>")],
    [say("system", parts("S")), say("user", parts("One ", "two")), say("assistant", parts("R")), AGAIN],
    [say("user", [{"type": "image"}, *parts("What is it?")])],
    [say("user", [{"type": "text", "text": " Hallo ", "source_lang_code": "de_DE", "target_lang_code": "en"}])],
]
SWITCHES = [
    {"add_generation_prompt": False, "functions": json.dumps(TOOLS), "datetime": "1 Jan 2025"},
    {"add_generation_prompt": True},
    {"add_generation_prompt": True, "enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    {"add_generation_prompt": True, "enable_thinking": False, "documents": [{"title": "T", "text": "D", "doc_id": 1}]},
]
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def variable_sets():
    for messages, tools, switches in itertools.product(CONVERSATIONS, [None, TOOLS, [NESTED_TOOL]], SWITCHES):
        yield {"messages": messages, "tools": tools, "documents": None, **SPECIAL_TOKENS, **switches}


def real_templates():
    if "DUNNOCK_TEMPLATES" in os.environ:
        files, configs = list(Path(os.environ["DUNNOCK_TEMPLATES"]).glob("*.jinja")), []
    else:
        data = shared_data()
        files = [*data.glob("templates/*.jinja"), *data.glob("other-terms/templates/*.jinja")]
        configs = list(data.glob("**/tokenizer_config.json"))
    for path in sorted(files):
        yield pytest.param(path.read_bytes().decode(), id=path.stem)
    for path in sorted(configs):
        if source := json.loads(path.read_bytes()).get("chat_template"):
            yield pytest.param(source, id=path.parent.name)


@pytest.mark.parametrize("source", list(real_templates()))
def test_renders_as_transformers_does(source):
    if check([(source, variables) for variables in variable_sets()]) == 0:
        pytest.skip("transformers renders none of these conversations either")
