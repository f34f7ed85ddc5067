"""Renders templates with our engine and with Jinja2 as transformers sets it up, and compares the two."""

import copy
import json
from collections.abc import Iterable, Mapping
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

from harness import driver, run

Case = tuple[str, Mapping[str, Any]]  # A template and its variables.


def ours(cases: Iterable[Case], env: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
    requests = "".join(json.dumps({"template": source, "variables": given}) + "\n" for source, given in cases)
    return [json.loads(line) for line in run(driver("render_template"), stdin=requests, env=env).stdout.splitlines()]


def reference(source: str, variables: Mapping[str, Any]) -> dict[str, str]:
    if "indent" in source:  # Given a list, that filter appends to it before it fails.
        variables = copy.deepcopy(variables)
    try:
        return {"text": _compile_jinja_template(source).render(**variables)}
    except Exception as error:
        return {"error": str(error), "type": type(error).__name__}


def agree(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> bool:
    """The same text, or a failure of both. A template's own exception must keep its message."""
    if expected.get("type") == "TemplateError":
        return bool(actual.get("error", "")[:400] == expected["error"][:400])
    return expected.get("text") == actual.get("text")


def check(cases: list[Case], allow_refusal: bool = False) -> int:
    """Asserts that every case agrees with the reference, and returns how many of them rendered."""
    faults = []
    rendered = 0
    for (source, variables), actual in zip(cases, ours(cases), strict=True):
        expected = reference(source, variables)
        rendered += "text" in actual
        if not agree(expected, actual) and not (allow_refusal and "not supported" in actual.get("error", "")):
            faults.append(f"{source[:200]!r}\n  Jinja2: {str(expected)[:600]}\n  ours:   {str(actual)[:600]}")
    assert not faults, f"{len(faults)} of {len(cases)} differ:\n" + "\n".join(faults[:25])
    return rendered
