"""Describes what a build offers to programs, as named facts, and compares them with the committed baseline.

Run this file to add a build's new facts to the baseline. It never removes or changes one.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from binding_facts import Facts, java_facts, python_facts
from harness import BUILD, ROOT, Argument, announce_runtimes, dunnock, run
from server_harness import CHAT, COMPLETIONS, Server, serve
from small_llamas import CALLING_TEMPLATE, END, random_model, scripted_model

BASELINE = ROOT / "tests/compatibility/interface.txt"
HEADER = ROOT / "include/dunnock/dunnock.h"

# ---- The C library ----


def _declared(declaration: str) -> tuple[str, str]:
    """The name and the type in such a text as `const char *name[4]`."""
    parts = re.fullmatch(r"([\w *]+?) ?\b(\w+)((?:\[\d+\])*)", declaration.strip())
    assert parts, f"cannot read the declaration '{declaration}'"
    return parts[2], parts[1] + parts[3]


def _signature(start: str, parameters: str) -> tuple[str, str]:
    name, result = _declared(start)
    types = [part if part == "void" else _declared(part)[1] for part in parameters.split(",")]
    return name, f"{result} ({', '.join(types)})"


def _growth(struct: str, fields: list[str]) -> list[tuple[str, str]]:
    """An old app's struct_size covers its padding, which need not be zero. So no new field may lie there."""
    places = [f"offsetof({struct}, {name})" for name in fields[1:]] + [f"sizeof({struct})"]
    return [
        (f"c struct {struct} after {name}: the next field at %lld", place)
        for name, place in zip(fields, places, strict=True)
        if name == fields[-1] or f"c struct {struct} after {name}" in promised("c")
    ]


def library_facts(folder: Path, header: Path = HEADER) -> Facts:
    """Types are as the header spells them. Offsets, sizes and values are the compiler's."""
    text = " ".join(re.sub(r"/\*.*?\*/|^#[^\n]*", "", header.read_text(), flags=re.S | re.M).split())
    exported = run(Path("nm"), "--dynamic", "--defined-only", BUILD / "libdunnock.so").stdout.split()
    for parts in re.findall(r"DNK_API ([^(;]+)\(([^;]*)\);", text):
        name, signature = _signature(*parts)
        yield f"c function {name}", signature if name in exported else "not exported"
    for parts in re.findall(r"typedef ([\w *]+)\(([^;]*)\);", text):
        name, signature = _signature(*parts)
        yield f"c callback {name}", signature

    numbers = []
    for body in re.findall(r"\benum (?:\w+ )?\{(.*?)\}", text):
        numbers += [(f"c constant {name}: %lld", name) for name in re.findall(r"(?:^|,) (\w+)", body)]
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?); \}", text):
        fields = dict(map(_declared, body.split(";")))
        if "struct_size" in fields:
            numbers += _growth(struct, list(fields))
        else:
            numbers.append((f"c struct {struct}: %lld bytes", f"sizeof({struct})"))
        for name, kind in fields.items():
            numbers.append((f"c field {struct}.{name}: {kind} at %lld", f"offsetof({struct}, {name})"))
    prints = "".join(f'printf("{line}\\n", (long long){number});\n' for line, number in numbers)
    (folder / "layout.c").write_text(f"#include <stdio.h>\nint main(void) {{\n{prints}}}\n")
    run(Path("cc"), "-include", header, folder / "layout.c", "-o", folder / "layout")
    yield from parse(run(folder / "layout").stdout).items()


# ---- The program ----


def flag_facts(folder: Path) -> Facts:
    for command in re.findall(r"^  (\w+)", dunnock("help").stdout, re.M):
        yield f"flags {command}", "command"
        usage, text = dunnock("help", command).stdout.split("\n", 1)
        for action in re.findall(r"(?<=[ |\[])[a-z]+(?=[ |\]])", usage.removeprefix(f"Usage: dunnock {command}")):
            yield f"flags {command} {action}", "action"
        for *names, value, rest in re.findall(r"^  (-[-\w]+)(?:, (-[-\w]+))?(?: (\S+))?\s+(.*)", text, re.M):
            for name in filter(None, names):
                yield f"flags {command} {name}", "takes a value" if value else "switch"
            for choice in re.findall(r"(?<![^|])[a-z0-9_]+(?![^|])", value):
                yield f"flags {command} {names[1] or names[0]}={choice}", "choice"
            for default in re.findall(r"\(default: (\S+)\)$", rest):  # Those of several words are prose.
                yield f"flags {command} {names[1] or names[0]} default", default


JSON_TYPES = {dict: "object", list: "list", str: "string", bool: "boolean", int: "number", float: "number"}
KEYED_BY_DATA = (".ops.read", ".ops.after_folding", ".ops.final", ".folded", ".raised", ".logprobs.top_logprobs[]")


def _keys(source: str, value: Any, path: str = "") -> Facts:
    if path:
        yield f"{source} {path}", JSON_TYPES.get(type(value), "null")
    if isinstance(value, dict) and not path.endswith(KEYED_BY_DATA):
        for key, item in value.items():
            yield from _keys(source, item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _keys(source, item, f"{path}[]")


def _save_graph(path: Path, body: str) -> Path:
    start = '<ir_version: 9, opset_import: ["": 20, "other": 1]> g (float[n, 2] x) => (float[n, 2] y)'
    onnx.save(onnx.parser.parse_model(f"{start} {{ {body} }}"), path)
    return path


def json_facts(folder: Path) -> Facts:
    model = random_model(folder / "model")
    graph, odd = _save_graph(folder / "g.onnx", "y = Relu(x)"), _save_graph(folder / "odd.onnx", "y = other.Odd(x)")
    np.save(folder / "x.npy", np.ones((3, 2), np.float32))
    (folder / "text").write_text("the bird sings " * 4)
    loaded = (model, "--device", "cpu", "--threads", 1)
    calls: dict[str, tuple[Argument, ...]] = {
        "run": (*loaded, "Hi", "-n", 3, "--seed", 1, "--draft", "lookup"),
        "tokenize": (model,),
        "logits": (*loaded, "--tokens", "1,2;3", "-o", folder / "logits.npy"),
        "perplexity": (*loaded, "--text", folder / "text", "--context", 16, "--against", model),
        "bench": (*loaded, "-p", 4, "-n", 2, "-r", 1),
        "convert": (model, "-o", folder / "model.dnk"),
        "export": (model, "-o", folder / "pipeline", "--context", 8, "--window", 4),
        "export(graph)": (graph, "-o", folder / "static", "--dim", "n=3"),
        "inspect": (*loaded, "--graph"),
        "inspect(pipeline)": (folder / "pipeline", "--device", "cpu"),
        "inspect(graph)": (graph, "--graph", "--target", "qnn"),
        "inspect(unsupported)": (odd, "--target", "qnn"),
        "exec": (graph, "--input", f"x={folder}/x.npy", "-o", folder / "results"),
        "verify": loaded,
        "cache": ("list",),
        "devices": (),
    }
    for name, words in calls.items():
        env = {"XDG_CACHE_HOME": folder / "cache"}
        done = dunnock(name.partition("(")[0], *words, "--json", stdin="Hi", env=env, check=False)
        yield f"json {name}", f"exits with {done.returncode}"
        yield from _keys(f"json {name}", json.loads(done.stdout or "{}"))


def compiled_facts(folder: Path) -> Facts:
    """The JSON of `export --compile`, which alone needs Qualcomm's compiler."""
    if not find_spec("onnxruntime_qnn"):
        pytest.skip("QNN is not installed")
    calls: dict[str, tuple[Argument, ...]] = {
        "export": (scripted_model(folder / "model", [END]), "--context", 8, "--window", 4, "--weights", "f16"),
        "export(graph)": (_save_graph(folder / "g.onnx", "y = Relu(x)"), "--dim", "n=3"),
    }
    for name, words in calls.items():
        done = dunnock("export", *words, "-o", folder / name, "--compile", "--soc", 69, "--json")
        yield from _keys(f"compiled {name}", json.loads(done.stdout))


# ---- The server ----

PARAMETERS = """messages stream stream_options max_tokens max_completion_tokens temperature top_p min_p top_k seed stop
presence_penalty frequency_penalty logit_bias logprobs top_logprobs response_format tools tool_choice
parallel_tool_calls reasoning_effort chat_template_kwargs"""


def _response_facts(server: Server, calls: Mapping[str, Any]) -> Facts:
    for route, body in calls.items():
        name = f"server {'POST' if body else 'GET'} {route}"
        response = server.ask(route.partition("(")[0], body)
        kind = response.headers.get_content_type()
        yield name, f"{response.status} {kind}"
        if kind != "text/html":
            for value in response.events() if kind == "text/event-stream" else [response.json()]:
                yield from _keys(name, value)


def _call_facts(folder: Path) -> Facts:
    """Of a reply that has reasoning, text and a tool call."""
    call = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
    script = ["<think>\n", "Hmm.", "\n</think>\n\n", "Wait.", call, END]
    tool = {"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}
    chat = {"messages": [{"role": "user", "content": "Hi"}], "tools": [tool], "seed": 1}
    with serve(scripted_model(folder / "caller", script, CALLING_TEMPLATE), "--no-cache") as server:
        yield from _response_facts(server, {f"{CHAT}(call)": chat, f"{CHAT}(streamed call)": chat | {"stream": True}})


def server_facts(folder: Path) -> Facts:
    model = random_model(folder / "model")
    command = [str(word) for word in (BUILD / "dunnock", "serve", model, "--port", 0, "--json", "--no-cache")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        ready = process.stdout.readline()
        process.terminate()
    yield from _keys("server --json", json.loads(ready))

    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 3, "seed": 1}
    text = {"prompt": "Hi", "max_tokens": 3, "seed": 1}
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    calls = {
        "/": None,
        "/health": None,
        "/v1/models": None,
        "/v1/models/model": None,
        CHAT: chat | {"logprobs": True, "top_logprobs": 1},
        f"{CHAT}(stream)": chat | streamed,
        f"{CHAT}(error)": chat | {"temperature": -1},
        COMPLETIONS: text | {"logprobs": 0},
        f"{COMPLETIONS}(stream)": text | streamed,
    }
    with serve(model, "--no-cache") as server:
        yield from _response_facts(server, calls)
        # An unknown field is passed over, so only the refusal of a wrong value shows that one is read.
        for parameter in PARAMETERS.split():
            error = server.ask(CHAT, chat | {parameter: 2.5e30}).json().get("error", {})
            if parameter in (error.get("param") or ""):
                yield f"server parameter {parameter}", "read"
    yield from _call_facts(folder)


# ---- The baseline ----

PARTS: dict[str, Callable[[Path], Facts]] = {
    "c": library_facts,
    "flags": flag_facts,
    "json": json_facts,
    "compiled": compiled_facts,
    "server": server_facts,
    "python": python_facts,
    "java": java_facts,
}


def collect(facts: Facts) -> dict[str, str]:
    """A key that is null in one item of a list has its type from another."""
    found: dict[str, str] = {}
    for name, value in facts:
        if found.get(name, "null") == "null":
            found[name] = value
    return found


def parse(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition(": ") for line in text.splitlines())}


def promised(part: str) -> dict[str, str]:
    return {name: value for name, value in parse(BASELINE.read_text()).items() if name.startswith(f"{part} ")}


def breaks(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Of a key that was null, only its presence is promised."""
    return [
        f"{name}: was '{value}', is " + (f"'{new[name]}'" if name in new else "gone")
        for name, value in old.items()
        if name not in new or value not in (new[name], "null")
    ]


def main() -> None:
    announce_runtimes()
    old = parse(BASELINE.read_text())
    new: dict[str, str] = {}
    for describe in PARTS.values():
        with tempfile.TemporaryDirectory() as folder:
            new |= collect(describe(Path(folder)))
    if broken := breaks(old, new):
        sys.exit("\n".join(broken))
    BASELINE.write_text("".join(f"{name}: {value}\n" for name, value in sorted((new | old).items())))
    print(f"Added {len(new) - len(old)} lines to {BASELINE}")


if __name__ == "__main__":
    main()
