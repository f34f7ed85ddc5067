"""Tools, a stand-in template for each format of calls, and the driver that splits replies."""

import json

from harness import driver, run

STOP, CALLS = 1, 4

PROPERTIES = {
    "city": {"type": "string"},
    "zip": {"type": "string"},
    "days": {"type": "integer"},
    "scale": {"type": "number"},
    "metric": {"type": "boolean"},
    "hours": {"type": "array"},
    "place": {"$ref": "#/$defs/place"},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "level": {"enum": ["1", "2"]},
    "loop": {"$ref": "#/$defs/loop"},
}
DEFINITIONS = {"place": {"type": "object"}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}] * 2}}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "$defs": DEFINITIONS}
TOOLS = [
    {"type": "function", "function": {"name": "get", "description": "Weather", "parameters": PARAMETERS}},
    {"type": "function", "function": {"name": "get_time", "description": "Now", "parameters": {"type": "object"}}},
]
ASK = {"role": "user", "content": "Is it raining?"}

SIGNS = {
    "hermes": "<tool_call>",
    "coder": "<tool_call><parameter=",
    "glm45": "<tool_call><arg_key>",
    "mistral": "[TOOL_CALLS]",
    "mistral3": "[TOOL_CALLS][ARGS]",
    "llama": '"parameters": dictionary',
    "glm4": "# \u53ef\u7528\u5de5\u5177 metadata",
    "phi": "<|/tool|>",
    "deepseek": "<\uff5ctool\u2581sep\uff5c> ```json",
}


def stand_in(name, body=""):
    return "{{ tools | length if tools }}{# " + SIGNS[name] + " #}" + body


def request(template, pieces=None, messages=(ASK,), tools=TOOLS, variables=None, **options):
    chat = json.dumps({"messages": messages, "tools": tools, **(variables or {})})
    return {"template": template, "chat": chat, **({} if pieces is None else {"pieces": [*pieces, ""]}), **options}


def answers(requests):
    lines = "".join(json.dumps(each) + "\n" for each in requests)
    return [json.loads(line) for line in run(driver("split_reply"), stdin=lines).stdout.splitlines()]


def parts(answer):
    assert "error" not in answer, answer
    return answer["reasoning"], answer["text"], [tuple(call) for call in answer["calls"]]


def split(template, reply, **options):
    """The reasoning, text and calls, which must be the same for the whole reply as for one character at a time."""
    whole, single = answers([request(template, pieces, **options) for pieces in ([reply], reply)])
    assert whole == single
    return parts(whole)


def prompt(template, messages, **options):
    [answer] = answers([request(template, None, messages, **options)])
    assert "error" not in answer, answer
    return answer["prompt"]
