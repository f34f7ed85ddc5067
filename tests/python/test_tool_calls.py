"""A reply comes apart into reasoning, text and calls, however it is cut into tokens, and loses nothing."""

import json
import random

import pytest

from call_support import ASK, CALLS, STOP, TOOLS, answers, parts, prompt, request, split, stand_in


def deepseek(text):
    return text.replace("|", "\uff5c").replace("~", "\u2581")


ARGUMENTS = '{"city": "Z\xfcrich", "scale": 1.50}'
OBJECT = '{"name": "get", "arguments": ' + ARGUMENTS + "}"
TIME = '{"name": "get_time", "arguments": {}}'
GET, GET_TIME = ("get", ARGUMENTS), ("get_time", "{}")
HERMES = stand_in("hermes")

# In each format: a call of get, and what then calls get_time and ends the block.
REPLIES = {
    "hermes": (f"<tool_call>\n{OBJECT}\n</tool_call>", f"\n<tool_call>{TIME}</tool_call>"),
    "coder": (
        "<tool_call>\n<function=get>\n<parameter=city>\nZ\xfcrich\n</parameter>\n<parameter=scale>\n1.50\n</parameter>\n"
        "</function>\n</tool_call>",
        "\n<tool_call>\n<function=get_time>\n</function>\n</tool_call>",
    ),
    "glm45": (
        "<tool_call>get\n<arg_key>city</arg_key>\n<arg_value>Z\xfcrich</arg_value>\n<arg_key>scale</arg_key>"
        "<arg_value>1.50</arg_value></tool_call>",
        "<tool_call>get_time</tool_call>",
    ),
    "mistral": (f"[TOOL_CALLS] [{OBJECT}", f", {TIME}]"),
    "mistral3": (f"[TOOL_CALLS]get[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}", "[TOOL_CALLS]get_time[ARGS]{}"),
    "llama": ('{"name": "get", "parameters": ' + ARGUMENTS + "}", ""),
    "glm4": (f"get\n{ARGUMENTS}", "<|assistant|>get_time\n{}"),
    "phi": (f"<|tool_call|>[{OBJECT}", f",{TIME}]<|/tool_call|>"),
    "deepseek": (
        deepseek(f"<|tool~calls~begin|><|tool~call~begin|>function<|tool~sep|>get\n```json\n{ARGUMENTS}\n```")
        + deepseek("<|tool~call~end|>"),
        deepseek("\n<|tool~call~begin|>function<|tool~sep|>get_time\n```json\n{}\n```<|tool~call~end|>")
        + deepseek("<|tool~calls~end|>"),
    ),
}
each_format = pytest.mark.parametrize("name", REPLIES)


@each_format
def test_calls_are_read_and_numbers_keep_their_spelling(name):
    first, rest = REPLIES[name]
    reply = "<think>\nHm.\n</think>\n\n" + first + rest
    assert split(stand_in(name), reply) == ("Hm.", "", [GET, GET_TIME] if rest else [GET])
    assert split(stand_in(name), reply, single_call=True) == ("Hm.", "", [GET])
    assert split(stand_in(name), reply, tools=None) == ("Hm.", first + rest, [])


@each_format
def test_a_call_cut_off_anywhere_or_of_an_unknown_tool_is_text(name):
    first = REPLIES[name][0]
    replies = [first[:size] for size in range(len(first))] + [first.replace("get", to) for to in ("set", "gets", "ge")]
    results = answers([request(stand_in(name), [reply]) for reply in replies])
    assert [(*parts(result), result["finish"]) for result in results] == [("", reply, [], STOP) for reply in replies]


@each_format
def test_the_result_does_not_depend_on_the_tokens(name):
    rng = random.Random(name)
    first, rest = REPLIES[name]
    fragments = [first, first, rest, first + rest, "<think>", "</think>", "\n", "\n", " ", "a", "\u4f60", '"', "{", "<"]
    requests = []
    for _ in range(150):
        chosen = rng.choices(fragments, k=rng.randint(1, 7))
        reply = "".join(text[: rng.randint(0, len(text))] if rng.random() < 0.2 else text for text in chosen)
        cuts = sorted(rng.choices(range(len(reply) + 1), k=rng.randint(1, 12)))
        tokens = [reply[start:end] for start, end in zip([0, *cuts], [*cuts, len(reply)], strict=True)]
        options = {"stop": rng.choice([None, None, "a\n", "\n\n", "<a"]), "single_call": rng.random() < 0.2}
        requests += [request(stand_in(name), pieces, **options) for pieces in ([reply], reply, tokens)]
    results = answers(requests)
    assert results[::3] == results[1::3] == results[2::3]
    assert sum(result["finish"] == CALLS for result in results[::3]) > 20
    for asked, result in zip(requests[::3], results[::3], strict=True):
        assert all(isinstance(json.loads(arguments), dict) for _, arguments in result["calls"])
        assert (result["finish"] == CALLS) == bool(result["calls"])
        if not result["calls"] and not asked["stop"] and "<think>" not in asked["pieces"][0]:
            assert result["text"] == asked["pieces"][0].lstrip("\n" if name == "glm4" else "")


def test_arguments_are_json_exactly_when_python_says_so():
    def is_json(text):
        try:
            return isinstance(json.loads(text, parse_constant=int), dict)
        except ValueError:
            return False

    rng = random.Random(1)
    valid = '{"a": [1, -0.5e+10, 0, 2E3, true, null, {}, []], "b\\u00e9\\n": {"c": false, "d": "\\"}"}, "e": 10}'
    texts = ['{"a": 123456789012345678901234567890, "b": 1e999, "c": "\\ud800\\u0000"}']
    for _ in range(1500):
        at = rng.randrange(len(valid))
        texts.append(valid[:at] + rng.choice(["", *'{}[]",:\\.-+eE0u1x \n']) + valid[at + rng.randint(0, 2) :])
    replies = ["<tool_call>" + OBJECT.replace(ARGUMENTS, text) + "</tool_call>" for text in texts]
    results = answers([request(HERMES, [reply]) for reply in replies])
    assert 200 < sum(map(is_json, texts)) < 1300
    for text, reply, result in zip(texts, replies, results, strict=True):
        assert parts(result) == (("", "", [("get", text.strip())]) if is_json(text) else ("", reply, []))


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ('{"arguments": {"a": "</tool_call>"}, "name": "g\\u0065t", "id": "1"}', '{"a": "</tool_call>"}'),
        ('{"name": "get", "arguments": "{\\"a\\": 1.0}"}', '{"a": 1.0}'),
        ('{"name": "get"}', "{}"),
        ('{"name": "get", "city": "Bern"}', None),
        ('{"name": "get", "arguments": [1]}', None),
        ('{"name": "get", "arguments": {}, "arguments": {"a": 1}}', None),
        ('{"name": 1, "arguments": {}}', None),
        ('{"arguments": {}}', None),
        ('{"name": "get", "arguments": {"a": ' + "[" * 2000 + "]" * 2000 + "}}", None),
    ],
    ids=range(9),
)
def test_the_object_of_a_call(body, arguments):
    reply = f"<tool_call>{body}</tool_call>"
    assert split(HERMES, reply) == (("", "", [("get", arguments)]) if arguments else ("", reply, []))


def test_a_good_call_after_a_bad_one_counts():
    bad = '<tool_call>{"name": "get", '
    assert split(HERMES, bad + REPLIES["hermes"][0]) == ("", bad, [GET])
    assert split(stand_in("mistral"), REPLIES["mistral"][0] + ", {}]") == ("", ", {}]", [GET])


def test_r57_untagged_json_is_a_call_only_for_llama_and_an_offered_tool():
    llama, call = stand_in("llama"), REPLIES["llama"][0]
    assert split(HERMES, OBJECT) == ("", OBJECT, [])
    for text in [
        '{"name": "get"}',
        '{"name": "Ann", "parameters": {}}',
        "Try " + call,
        json.dumps(TOOLS[0]["function"]),
    ]:
        assert split(llama, text) == ("", text, [])
    assert split(llama, "Wait.<|python_tag|>" + call) == ("", "Wait.", [GET])


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        ("zip", "8001", "8001"),
        ("city", ' "a"\n\\\0 ', ' "a"\n\\\0 '),
        ("city", "", ""),
        ("days", " 3 ", 3),
        ("days", "three", "three"),
        ("metric", "True", True),
        ("hours", '[1, "2"]', [1, "2"]),
        ("place", '{"a": null}', {"a": None}),
        ("place", "1", "1"),
        ("note", "None", None),
        ("note", "5", "5"),
        ("level", "1", "1"),
        ("loop", "1", 1),
        ("unlisted", "false", False),
    ],
)
def test_xml_values_have_the_types_of_the_schema(key, written, value):
    coder = f"<tool_call><function=get><parameter={key}>\n{written}\n</parameter></function></tool_call>"
    glm = f"<tool_call>get<arg_key>{key}</arg_key><arg_value>{written}</arg_value></tool_call>"
    for name, reply in [("coder", coder), ("glm45", glm)]:
        assert split(stand_in(name), reply) == ("", "", [("get", json.dumps({key: value}))])


@pytest.mark.parametrize(
    ("template", "reply", "reasoning", "text"),
    [
        ("Hi", "\n<think>\n a\n\nb \n</think>\n\n  c\n", " a\n\nb ", "  c\n"),
        ("Hi", " \nNo <think>a</think>", "", " \nNo <think>a</think>"),
        ("Hi", "<think>cut </thi", "cut </thi", ""),
        ("Hi", "<thin", "", "<thin"),
        ("<think>\n", "a</think>b</think>", "a", "b</think>"),
        ("<think>\n\n</think>", "\n\n<think>a", "", "<think>a"),
        ("{# [THINK] #}", "[THINK]a[/THINK]b", "a", "b"),
    ],
)
def test_reasoning(template, reply, reasoning, text):
    assert split(template, reply, tools=None) == (reasoning, text, [])


def test_a_call_within_reasoning_is_only_a_thought():
    assert split(HERMES, f"<think>{REPLIES['hermes'][0]}</think>No.") == (REPLIES["hermes"][0], "No.", [])


def test_long_replies_of_unfinished_calls_come_back_whole():
    """Reading each of these again from every marker, or at every token, would take hours."""
    cases = [
        ("coder", ["<tool_call><function=get><parameter=city>"] * 50_000),
        ("hermes", ['<tool_call>{"a": "', *["<tool_call>"] * 200_000]),
        ("hermes", ["<tool_call>", *["\n" * 10] * 200_000]),
    ]
    results = answers([request(stand_in(name), pieces) for name, pieces in cases])
    assert [result["text"] for result in results] == ["".join(pieces) for _, pieces in cases]


def called(*calls, content=None):
    listed = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    return {"role": "assistant", "content": content, "tool_calls": listed}


RESULT = {"role": "tool", "content": "Wet"}
TURNS = "{% for m in messages[1:] %}[{{ m.role }}{{ m.metadata }}:{{ m.content }}]{% endfor %}"


@pytest.mark.parametrize(
    ("expression", "given", "shown"),
    [
        ("arguments | tojson", ARGUMENTS, '{"city": "Z\xfcrich", "scale": 1.5}'),
        ("arguments if arguments is string else arguments | tojson", ARGUMENTS, ARGUMENTS),
        ("'' + arguments", {"a": 0.1}, '{"a": 0.1}'),
        ("arguments | tojson", "{oops", '"{oops"'),
    ],
)
def test_past_arguments_take_the_form_that_the_template_reads(expression, given, shown):
    body = "{{ messages[1].content + '|' }}{% set arguments = messages[1].tool_calls[0].function.arguments %}"
    assert prompt(stand_in("hermes", body + "{{ " + expression + " }}"), [ASK, called(("get", given))]) == "2|" + shown


@pytest.mark.parametrize(
    ("name", "turns"),
    [
        ("hermes", f"[assistant:So\n{REPLIES['hermes'][0]}\n<tool_call>\n{TIME}\n</tool_call>][tool:Wet]"),
        ("phi", f"[assistant:So<|tool_call|>[{OBJECT}, {TIME}]<|/tool_call|>][tool:Wet]"),
        ("glm4", f"[assistant:So][assistantget:{ARGUMENTS}][assistantget_time:{{}}][observation:Wet]"),
    ],
    ids=range(3),
)
def test_past_calls_are_written_out_for_a_template_that_ignores_them(name, turns):
    assert prompt(stand_in(name, TURNS), [ASK, called(GET, ("get_time", {}), content="So"), RESULT]) == "2" + turns


@pytest.mark.parametrize(
    "message",
    [called(GET, content=[{"type": "text", "text": "So"}]), {"role": "assistant", "tool_calls": [{"name": "get"}]}],
)
def test_past_calls_that_cannot_be_written_out_are_refused_and_not_dropped(message):
    [answer] = answers([request(stand_in("hermes", TURNS), None, [ASK, message])])
    assert "tool_calls" in answer["error"]


def test_mistral_gets_ids_of_nine_characters_that_still_pair_up():
    body = "{% for m in messages %}{% for c in m.tool_calls %} {{ c.id }}{% endfor %} {{ m.tool_call_id }}{% endfor %}"
    message = called(GET, GET, GET)
    message["tool_calls"][1]["id"], message["tool_calls"][2]["id"] = "call_0123456789", "a1b2c3d4e"
    results = [RESULT, {**RESULT, "tool_call_id": "call_0123456789"}, {**RESULT, "tool_call_id": "a1b2c3d4e"}]
    ids = prompt(stand_in("mistral", body), [ASK, message, *results]).split()[1:]
    assert ids[:3] == ids[3:]
    assert (len(set(ids)), ids[2]) == (3, "a1b2c3d4e")
    assert all(len(each) == 9 and each.isalnum() for each in ids)


def test_tools_go_into_the_system_message_of_a_template_that_looks_there():
    body = "{% for m in messages %}[{{ m.role }}:{{ m['tools'] | tojson if 'tools' in m }}]{% endfor %}"
    functions = json.dumps([tool["function"] for tool in TOOLS])
    assert prompt("{# <|/tool|> #}" + body, [ASK]) == f"[system:{json.dumps(functions)}][user:]"
    assert prompt(stand_in("glm4", body), [{"role": "system"}, ASK]) == f"2[system:{json.dumps(TOOLS)}][user:]"
    assert split("{# <|/tool|> #}" + body, REPLIES["phi"][0] + "]") == ("", "", [GET])
