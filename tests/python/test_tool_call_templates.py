"""What Jinja2 renders for an assistant's message is read back as that message, and renders the same again."""

import json

import pytest

from call_support import ASK, TOOLS, answers, prompt, request, split
from harness import shared_data
from template_judge import reference

END = "\0"
VARIABLES = {"bos_token": "<s>", "eos_token": END, "enable_thinking": True}
ENDS = ["<|im_end|>", "<|eot_id|>", "<\uff5cend\u2581of\u2581sentence\uff5c>", "<|end|>", END]
ARGUMENTS = {
    "city": 'S\xe3o "Paulo"\n\u4f60\u597d \U0001f600 <b> }',
    "zip": "8001",
    "days": -3,
    "scale": 0.1,
    "metric": False,
    "hours": [1, "2", {"a": []}],
    "place": {"x": None},
    "note": None,
}
CALLS = [("get", ARGUMENTS), ("get_time", {})]

# Whether the template shows reasoning, and text beside calls, and how many calls it takes.
TEMPLATES = {
    "templates/Qwen-Qwen2.5-7B-Instruct": (False, True, 2),
    "templates/Qwen-Qwen3-0.6B": (True, True, 2),
    "templates/trl-qwen3": (True, True, 2),
    "templates/trl-qwen3_instruct_2507": (False, True, 2),
    "templates/Qwen3-Coder": (False, True, 2),
    "templates/GLM-4.6": (True, True, 2),
    "templates/mistralai-Mistral-Nemo-Instruct-2407": (False, False, 2),
    "templates/Mistral-Small-3.2-24B-Instruct-2506": (False, False, 2),
    "other-terms/templates/meta-llama-Llama-3.1-8B-Instruct": (False, False, 1),
    "other-terms/templates/meta-llama-Llama-3.2-3B-Instruct": (False, False, 1),
}


def source_of(name):
    return shared_data(name + ".jinja").read_text()


def message(reasoning, text, calls):
    listed = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for i, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": text, "reasoning_content": reasoning, "tool_calls": listed}


def rendered(source, messages):
    variables = {"messages": messages, "tools": TOOLS, "add_generation_prompt": len(messages) == 1, **VARIABLES}
    return reference(source, variables)["text"]


def up_to_end(text):
    for end in ENDS:
        text = text.split(end)[0]
    return text


def read(source, reply):
    reasoning, text, calls = split(source, reply, variables=VARIABLES)
    return reasoning, text, calls, [(name, json.loads(arguments)) for name, arguments in calls]


def sent_back(source, reasoning, text, calls):
    """As a binding would send it: null for no text, and arguments as the text that it was given."""
    return prompt(
        source, [ASK, message(reasoning, text or None, calls)], variables={**VARIABLES, "add_generation_prompt": False}
    )


@pytest.mark.parametrize("text", ["", "Let me look.", "Two\n\nlines."])
@pytest.mark.parametrize("name", TEMPLATES)
def test_round_trip(name, text):
    source = source_of(name)
    reasons, has_text, count = TEMPLATES[name]
    given = ("Rain?\n\nAsk." if reasons else "", text if has_text else "", CALLS[:count])
    before, whole = rendered(source, [ASK]), rendered(source, [ASK, message(*given)])
    assert whole.startswith(before)
    reasoning, text, calls, parsed = read(source, up_to_end(whole[len(before) :]))
    assert (reasoning, text, parsed) == given
    assert sent_back(source, reasoning, text, calls) == whole


def test_qwen_gets_back_the_white_space_that_the_model_wrote():
    source = source_of("templates/Qwen-Qwen3-0.6B")
    reply = (
        '<think>\n Hm \n</think>\n\n  So: \n\n<tool_call>\n{"name": "get", "arguments": {"scale":1.50}}\n</tool_call>'
    )
    assert sent_back(source, *read(source, reply)[:3]) == rendered(source, [ASK]) + reply + "<|im_end|>\n"


@pytest.mark.parametrize("name", ["Qwen-QwQ-32B", "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"])
def test_a_prompt_that_opens_or_closes_the_reasoning(name):
    source = source_of("templates/" + name)
    assert split(source, "Hm.\n</think>\n\nNo.", tools=None, variables=VARIABLES) == ("Hm.", "No.", [])
    assert split(source, "\n\nNo.", tools=None, variables={"enable_thinking": False}) == ("", "No.", [])


@pytest.mark.parametrize(("size", "takes_text"), [("Qwen-32B", False), ("Llama-8B", True)])
def test_deepseek_once_its_template_shows_tools(size, takes_text):
    source = "{{ tools if tools }}" + source_of("templates/deepseek-ai-DeepSeek-R1-Distill-" + size)
    given = [(name, json.dumps(value, ensure_ascii=False) if takes_text else value) for name, value in CALLS]
    whole = rendered(source, [ASK, message("", None, given)])
    reply = up_to_end(whole.split("<\uff5cAssistant\uff5c>")[1])
    reasoning, text, calls, parsed = read(source, "Hm.\n</think>\n\n" + reply)
    assert (reasoning, text, parsed) == ("Hm.", "", CALLS)
    assert sent_back(source, reasoning, text, calls) == sent_back(source, reasoning, text, CALLS) == whole


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("smollm3-generation-tags", 'So.\n<tool_call>\n{"name": "get", "arguments": {"days": 1}}\n</tool_call>'),
        ("phi-4-mini", '<|tool_call|>[{"name": "get", "arguments": {"days": 1}}]<|/tool_call|>'),
    ],
    ids=["smollm3", "phi-4-mini"],
)
def test_templates_that_never_render_calls_get_the_reply_back(name, reply):
    source = source_of("templates/" + name)
    reasoning, text, calls, parsed = read(source, reply)
    assert parsed == [("get", {"days": 1})]
    before, after = prompt(source, [ASK], variables=VARIABLES), sent_back(source, reasoning, text, calls)
    assert "get_time" in before
    assert after.startswith(before)
    assert up_to_end(after[len(before) :]) == reply


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("other-terms/templates/trl-gemma3", "does not show tools"),
        ("templates/deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "does not show tools"),
        ("templates/microsoft-Phi-3.5-mini-instruct", "does not show tools"),
        ("templates/ibm-granite-granite-3.3-2B-Instruct", "format that is not supported"),
        ("other-terms/templates/LFM2-8B-A1B", "format that is not supported"),
    ],
)
def test_tools_are_refused_by_cause_though_the_prompt_renders(name, cause):
    replied, prompted = answers([request(source_of(name), pieces, variables=VARIABLES) for pieces in (["Hi"], None)])
    assert cause in replied["error"]
    assert ASK["content"] in prompted["prompt"]
