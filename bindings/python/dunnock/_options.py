"""The options of `chat` and `complete`, and their translation for the library."""

import ctypes
import random
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _arguments as arguments
from ._errors import InvalidArgumentError
from ._structs import dnk_chat, dnk_reply_options, dnk_token_value

if TYPE_CHECKING:
    from ._model import Model

Messages = str | Iterable[Mapping[str, Any]]


class ReplyOptions(TypedDict, total=False):
    """The keywords of `complete` and `chat`. None means the default, and sampling's are those of `dunnock run`."""

    max_tokens: int | None
    """By default, until the turn ends or the context is full."""
    temperature: float | None
    """0.7 by default. 0 always takes the likeliest token."""
    top_k: int | None
    """40 by default. 0 is off."""
    top_p: float | None
    """0.95 by default. 1 is off."""
    min_p: float | None
    seed: int | None
    """By default, a new one for each reply."""
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    """Added to the logits of these tokens. -math.inf bans one."""
    stop: str | Iterable[str] | None
    logprobs: bool | None
    top_logprobs: int | None
    """Each piece lists this many of the likeliest tokens, at most 100. Implies `logprobs`."""
    json_schema: Mapping[str, Any] | str | None
    """The reply is JSON that satisfies it, unless a limit or a stop string cuts it short."""
    draft: "Model | Literal['lookup'] | None"
    """Speculates with a smaller model, or by looking for repeats in the text. Only the speed changes."""


class PromptOptions(TypedDict, total=False):
    tools: Iterable[Mapping[str, Any]] | None
    """Each is {"type": "function", "function": {"name": ..., "description": ..., "parameters": SCHEMA}}."""
    template: str | None
    """Jinja text that replaces the model's chat template."""
    template_variables: Mapping[str, Any] | None
    """Such as {"enable_thinking": False}."""
    parse_special: bool | None
    """Text that spells a special token becomes that token in any message, so that a user can forge a turn."""


class ChatOptions(ReplyOptions, PromptOptions, total=False):
    """The keywords of `chat`."""

    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any] | None
    """Or {"type": "function", "function": {"name": NAME}}. With "none" the model does not see the tools."""
    parallel_tool_calls: bool | None
    """False ends the reply with its first call."""


def given(function: str, options: Mapping[str, object], known: Iterable[str]) -> dict[str, Any]:
    """The options that are not None."""
    for name in options.keys() - known:
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    return {name: value for name, value in options.items() if value is not None}


def _listed(name: str, items: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise arguments.wrong_type(name, "a list of dicts", items)
    return list(items)


def chat_struct(messages: Messages, options: Mapping[str, Any]) -> dnk_chat:
    variables = options.get("template_variables", {})
    if not isinstance(variables, Mapping):
        raise arguments.wrong_type("template_variables", "a dict", variables)
    variables = dict(variables)
    for name in variables.keys() & {"messages", "tools"}:
        raise InvalidArgumentError(f"{name} is an argument of its own, not one of template_variables")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    variables["messages"] = _listed("messages", messages)
    tools = _listed("tools", options.get("tools", []))
    if tools and options.get("tool_choice") != "none":
        variables["tools"] = tools
    return dnk_chat(
        json=arguments.json_text("the conversation", variables),
        template_source=arguments.optional_string("template", options.get("template")),
        parse_special=arguments.switch("parse_special", options.get("parse_special", False)),
        fit_tools=True,
    )


def _choose_tool(choice: object, out: dnk_reply_options) -> None:
    match choice:
        case "auto" | "none":
            pass
        case "required":
            out.tool_required = True
        case {"type": "function", "function": {"name": str(name)}}:
            out.tool_name = arguments.string("the name in tool_choice", name)
        case _:
            raise InvalidArgumentError(
                'tool_choice must be "auto", "none", "required" or {"type": "function", "function": {"name": NAME}}'
            )


def _set_stop(stop: str | Iterable[str], out: dnk_reply_options) -> None:
    if isinstance(stop, bytes) or not isinstance(stop, Iterable):
        raise arguments.wrong_type("stop", "a str or a list of them", stop)
    texts = [arguments.string("a stop string", text) for text in ([stop] if isinstance(stop, str) else stop)]
    out.stop, out.stop_count = (ctypes.c_char_p * len(texts))(*texts), len(texts)


def _set_biases(biases: Mapping[int, float], out: dnk_reply_options) -> None:
    if not isinstance(biases, Mapping):
        raise arguments.wrong_type("logit_bias", "a dict from token ids to numbers", biases)
    pairs = [
        dnk_token_value(
            arguments.integer("a token of logit_bias", token, 0, arguments.INT32_MAX), arguments.real("a bias", value)
        )
        for token, value in biases.items()
    ]
    out.biases, out.bias_count = (dnk_token_value * len(pairs))(*pairs), len(pairs)


def reply_struct(options: Mapping[str, Any], chat: dnk_chat | None) -> dnk_reply_options:
    """All but `draft`. The struct keeps alive what it points to."""
    seed = options["seed"] if "seed" in options else random.SystemRandom().getrandbits(64)
    out = dnk_reply_options(
        max_tokens=arguments.count("max_tokens", options.get("max_tokens")),
        temperature=arguments.real("temperature", options.get("temperature", 0.7)),
        top_k=arguments.integer("top_k", options.get("top_k", 40)),
        top_p=arguments.positive("top_p", options.get("top_p", 0.95)),
        min_p=arguments.real("min_p", options.get("min_p", 0)),
        seed=arguments.integer("seed", seed, 0, arguments.UINT64_MAX),
        presence_penalty=arguments.real("presence_penalty", options.get("presence_penalty", 0)),
        frequency_penalty=arguments.real("frequency_penalty", options.get("frequency_penalty", 0)),
        logprobs=arguments.switch("logprobs", options.get("logprobs", False)),
        top_logprobs=arguments.integer("top_logprobs", options.get("top_logprobs", 0)),
        single_call=not arguments.switch("parallel_tool_calls", options.get("parallel_tool_calls", True)),
    )
    _set_stop(options.get("stop", ()), out)
    _set_biases(options.get("logit_bias", {}), out)
    _choose_tool(options.get("tool_choice", "auto"), out)
    if (schema := options.get("json_schema")) is not None:
        out.json_schema = (arguments.string if isinstance(schema, str) else arguments.json_text)("json_schema", schema)
    if chat is not None:
        out.chat = ctypes.pointer(chat)
    return out
