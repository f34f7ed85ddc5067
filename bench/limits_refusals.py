"""Files, prompts and requests that are past a limit, as full as the limit lets them be where that costs."""

import json
import os
import shutil
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx import helper

from limits_inputs import CONTEXT, EXACTLY, Graph, llama, prose, write
from limits_jobs import CHAT, COMPLETIONS, MIB, Job

Maker = Callable[[Path], Job]
PIPELINE = Path(__file__).resolve().parents[1] / "tests/compatibility/0.1.0/pipeline"
PROMPT_BYTES = 32 * MIB - 100
FULL = f"tokens, but the context holds {CONTEXT}"


@dataclass(frozen=True)
class Refusal:
    name: str
    words: str  # Of the error.
    make: Maker
    cap_mib: int = 32
    is_big: bool = False
    at_limit: Maker | None = None  # Which may fail, but not with those words.


def edge(name: str, words: str, limit: int, make: Callable[[int], Maker], cap_mib: int = 32) -> Refusal:
    return Refusal(name, words, make(limit + 1), cap_mib, at_limit=make(limit))


def members(count: int, value: str = "0") -> str:
    return "{" + ",".join(f'"t{i}":{value}' for i in range(count)) + "}"


def items(count: int, item: str) -> str:
    return "[" + f"{item}," * (count - 1) + item + "]"


# ---- A model's folder ----

# The command that reads each file, the files that would be read in its place, and those that it needs.
VOCAB_FILES = {"tokenizer_config.json": '{"tokenizer_class": "GPT2Tokenizer"}', "vocab.json": "{}", "merges.txt": "a b"}
READERS: dict[str, tuple[str, str, dict[str, str]]] = {
    "config.json": ("inspect", "", {}),
    "model.safetensors": ("inspect", "", {}),
    "model.safetensors.index.json": ("inspect", "model.safetensors", {}),
    "tokenizer.model": ("tokenize", "tokenizer.json", {}),
    **dict.fromkeys(("vocab.json", "merges.txt", "added_tokens.json"), ("tokenize", "tokenizer.json", VOCAB_FILES)),
}


def with_file(name: str, contents: Callable[[], str | bytes], size: int = 0) -> Maker:
    """A `size` adds zeros, which take no room on the disk."""

    def make(folder: Path) -> Job:
        command, rival, needed = READERS.get(name, ("tokenize", "", {}))
        model = llama(folder)
        if rival:
            (model / rival).unlink()
        for other, text in needed.items():
            write(model / other, text)
        write(model / name, contents())
        if size:
            os.truncate(model / name, size)
        return Job((command, model))

    return make


def file_size(name: str, mib: int) -> Refusal:
    words = f"{name} has {mib * MIB + 1} bytes, over the limit of {mib * MIB}"
    return Refusal(f"size of {name}", words, with_file(name, str, mib * MIB + 1))


def setting(key: str, limit: int) -> Refusal:
    def make(folder: Path) -> Job:
        config = llama(folder) / "config.json"
        write(config, json.loads(config.read_text()) | {key: limit + 1})
        return Job(("inspect", config.parent))

    return Refusal(key, f"{key} is {limit + 1}, over the limit of {limit}", make)


def counted(name: str, limit: int, what: str, contents: Callable[[int], str | bytes]) -> Refusal:
    make = with_file(name, lambda: contents(limit + 1))
    return Refusal(f"{what} in {name}", f"limit of {limit} {what}", make, is_big=limit > 1 << 17)


def safetensors(header: str) -> bytes:
    return struct.pack("<Q", len(header)) + header.encode()


def with_tokenizer(text: str = "a", **parts: Any) -> Maker:
    def make(folder: Path) -> Job:
        path = llama(folder) / "tokenizer.json"
        write(path, json.loads(path.read_text()) | parts)
        return Job(("tokenize", path.parent), write(folder / "text", text))

    return make


def replacing(pattern: dict[str, str], content: str, times: int = 1) -> dict[str, Any]:
    return {"type": "Sequence", "normalizers": [{"type": "Replace", "pattern": pattern, "content": content}] * times}


def framing(count: int) -> Maker:
    single = [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}]
    ids = {"s": {"ids": [0] * count}}
    return with_tokenizer(post_processor={"type": "TemplateProcessing", "single": single, "special_tokens": ids})


EMPTY_TENSOR = '{"dtype":"F32","shape":[0],"data_offsets":[0,0]}'
ADDED = '{"content":"<a>","special":true,"normalized":false,"lstrip":false,"rstrip":false}'
FOLDERS = [
    *(file_size(name, 256) for name in ("tokenizer.json", "tokenizer.model", "vocab.json", "merges.txt")),
    *(file_size(name, 64) for name in ("config.json", "tokenizer_config.json", "model.safetensors.index.json")),
    file_size("chat_template.jinja", 1),
    *(setting(key, 1024) for key in ("num_hidden_layers", "num_attention_heads", "head_dim")),
    setting("hidden_size", 1 << 17),
    setting("intermediate_size", 1 << 19),
    setting("vocab_size", 1 << 21),
    setting("max_position_embeddings", 1 << 24),
    Refusal("JSON nesting", "nesting limit of 128", with_file("config.json", lambda: '{"a":' + "[" * MIB)),
    Refusal(
        "safetensors header",
        "limit of 100000000",
        with_file("model.safetensors", lambda: struct.pack("<Qc", 10**8 + 1, b"{"), 10**8 + 9),
    ),
    Refusal(
        "safetensors rank",
        "rank is 9, over the limit of 8",
        with_file("model.safetensors", lambda: safetensors(members(1, EMPTY_TENSOR.replace("[0]", items(9, "0"))))),
    ),
    counted("model.safetensors", 1 << 20, "tensors", lambda n: safetensors(members(n, EMPTY_TENSOR))),
    counted(
        "model.safetensors.index.json",
        1 << 20,
        "tensors",
        lambda n: '{"weight_map":' + members(n, '"a.safetensors"') + "}",
    ),
    counted("tokenizer.json", 1 << 21, "tokens", lambda n: '{"model":{"vocab":' + members(n) + "}}"),
    counted("tokenizer.json", 1 << 23, "merges", lambda n: '{"model":{"merges":' + items(n, '["ab","cd"]') + "}}"),
    counted("tokenizer.json", 1 << 17, "added tokens", lambda n: '{"added_tokens":' + items(n, ADDED) + "}"),
    counted(
        "tokenizer_config.json", 1 << 17, "added tokens", lambda n: '{"added_tokens_decoder":' + members(n, ADDED) + "}"
    ),
    counted("added_tokens.json", 1 << 17, "added tokens", members),
    counted("vocab.json", 1 << 21, "tokens", members),
    Refusal(
        "merges in merges.txt",
        "merges; the limit is 8388608",
        with_file("merges.txt", lambda: "abc def\n" * (2**23 + 1)),
        96,
        True,
    ),
    Refusal(
        "tokens of SentencePiece",
        "tokens; the limit is 2097152",
        with_file("tokenizer.model", lambda: b"\x0a\x06\x0a\x04word" * (2**21 + 1) + b"\x12\x00"),
    ),
    Refusal("bytes in a token", "token or pattern is 65536", with_tokenizer(added_tokens=[{"content": "a" * 65537}])),
    edge(
        "tokenizer's steps",
        "steps; the limit is 64",
        64,
        lambda n: with_tokenizer(normalizer=replacing({"String": "a"}, "b", n), pre_tokenizer=None),
    ),
    edge("tokens around a text", "around a text; the limit is 64", 64, framing),
    Refusal("growth of a text", "growth limit", with_tokenizer(normalizer=replacing({"String": "a"}, "aaaa", 40))),
    Refusal(
        "backtracking",
        "backtracking limit",
        with_tokenizer("a" * 60 + "b", normalizer=replacing({"Regex": "(a|aa)+$"}, "")),
    ),
    edge(
        "end-of-turn ids",
        "256 end-of-turn ids",
        256,
        lambda n: with_file("generation_config.json", lambda: json.dumps({"eos_token_id": [*range(n)]})),
    ),
]

# ---- GGUF, ONNX and pipelines ----


def gguf(tensors: int, keys: int, rest: bytes = b"") -> Maker:
    header = struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys)
    return lambda folder: Job(("inspect", write(folder / "model.gguf", header + rest + bytes(64))))


def field(number: int, contents: bytes) -> bytes:
    """Of a protobuf message. The size is padded to five bytes."""
    size = bytes(len(contents) >> shift & 127 | 128 * (shift < 28) for shift in range(0, 35, 7))
    return bytes([number << 3 | 2]) + size + contents


def onnx_file(graph: Callable[[], bytes], size: int = 0) -> Maker:
    def make(folder: Path) -> Job:
        path = write(folder / "model.onnx", b"\x08\x0a" + field(7, graph()) + field(8, b"\x10\x12"))
        if size:
            os.truncate(path, size)
        return Job(("inspect", path))

    return make


def nested_graphs(depth: int) -> bytes:
    return field(1, field(5, field(6, nested_graphs(depth - 1)))) if depth else b""


def functions(count: int, calls: int) -> Maker:
    """Each calls the next so many times."""

    def make(folder: Path) -> Job:
        g = Graph()
        g.output("y", g.op("F0", g.input("x", [2]), domain="local"))
        for i in range(count + 1):
            kind, domain, times = (f"F{i + 1}", "local", calls) if i < count else ("Tanh", "", 1)
            body = [helper.make_node(kind, [f"v{k}"], [f"v{k + 1}"], domain=domain) for k in range(times)]
            g.functions.append(helper.make_function("local", f"F{i}", ["v0"], [f"v{times}"], body, []))
        return Job(("inspect", g.save(folder)))

    return make


def one_node(kind: str, inputs: int = 1, size: int | str = 2, **attributes: Any) -> Maker:
    def make(folder: Path) -> Job:
        g = Graph()
        g.output("y", g.op(kind, *[g.input("x", [size])] * inputs, **attributes))
        return Job(("inspect", g.save(folder)))

    return make


def external_files(count: int) -> Maker:
    def tensor(folder: Path, name: str) -> bytes:
        """One float, whose data is in the file of its name."""
        write(folder / name, bytes(4))
        return field(5, b"\x10\x01\x70\x01" + field(13, field(1, b"location") + field(2, name.encode())))

    return lambda folder: onnx_file(lambda: b"".join(tensor(folder, f"w{i}") for i in range(count)))(folder)


def contexts(*sizes: int) -> Maker:
    flags = ("--window", 1, "--context", ",".join(map(str, sizes)), "--threads", 1, "--no-cache")
    return lambda folder: Job(("export", llama(folder), "-o", folder / "out", *flags))


def manifest(size: int = 0, stages: int = 1, name: str = "a") -> Maker:
    def make(folder: Path) -> Job:
        path = shutil.copytree(PIPELINE, folder / "pipeline") / "pipeline.json"
        whole = json.loads(path.read_text())
        write(path, json.dumps(whole | {"stages": [whole["stages"][0] | {"name": name}] * stages}).ljust(size))
        return Job(("inspect", path.parent))

    return make


def genai(stages: int, size: int = 0) -> Maker:
    decoder: dict[str, Any] = {"num_hidden_layers": 1, "num_key_value_heads": 1, "head_size": 2}
    decoder |= {"sliding_window": {"window_size": 2}, "pipeline": {i: {"filename": "a.onnx"} for i in range(stages)}}
    config = {"model": {"type": "decoder-pipeline", "context_length": 8, "vocab_size": 2, "decoder": decoder}}
    return lambda folder: Job(("inspect", write(folder / "genai_config.json", json.dumps(config).ljust(size)).parent))


KEY = struct.pack("<Qc", 1, b"k")
RELU = field(1, field(1, b"x") + field(2, b"y") + field(4, b"Relu"))
GRAPHS = [
    Refusal("GGUF keys", "keys are over the limit of 65536", gguf(0, 2**16 + 1)),
    Refusal("GGUF tensors", "tensors are over the limit of 1048576", gguf(2**20 + 1, 0)),
    Refusal("GGUF string", "over the limit of 67108864", gguf(0, 1, KEY + struct.pack("<IQ", 8, 64 * MIB + 1))),
    Refusal("GGUF array", "over the limit of 16777216", gguf(0, 1, KEY + struct.pack("<IIQ", 9, 12, 2**24 + 1))),
    Refusal("GGUF rank", "rank is 5, over the limit of 4", gguf(1, 0, KEY + struct.pack("<I", 5))),
    Refusal("size of an ONNX file", "over the limit of 2147483648", onnx_file(bytes, 2**31 + 1)),
    Refusal("ONNX nodes", "limit of 1048576 nodes", onnx_file(lambda: RELU * (2**20 + 1))),
    Refusal("ONNX tensors", "limit of 1048576 tensors", onnx_file(lambda: field(5, field(8, b"w")) * (2**20 + 1))),
    Refusal(
        "ONNX names", "limit of 8388608 names", onnx_file(lambda: field(1, field(1, b"x") * 1024) * 8192), 256, True
    ),
    Refusal("ONNX nesting", "limit of 100 levels", onnx_file(lambda: nested_graphs(34))),
    Refusal("ONNX rank", "rank of 9 is over the limit of 8", onnx_file(lambda: field(5, b"\x08\x01" * 9))),
    Refusal("nested functions", "limit of 100 levels", functions(101, 1)),
    Refusal("inlined nodes", "limit of 1048576 nodes", functions(40, 2)),
    edge(
        "attributes", "limit of 256 attributes", 256, lambda n: one_node("Relu", 1, 2, **{f"a{i}": 0 for i in range(n)})
    ),
    edge("files of external data", "limit of 4096 files", 4096, external_files),
    edge("symbol's name", "4096 bytes", 4096, lambda n: one_node("Relu", size="n" * n)),
    edge("contexts of an export", "up to 16 whole numbers", 16, lambda n: contexts(*range(2, n + 2))),
    edge("inputs of a Concat", "more than its 4096", 4096, lambda n: one_node("Concat", n, axis=0)),
    Refusal("size of pipeline.json", f"over the limit of {16 * MIB}", manifest(size=16 * MIB + 1)),
    edge("stages in pipeline.json", "1 to 1024 items", 1024, lambda n: manifest(stages=n)),
    edge("string in pipeline.json", "at most 255 bytes", 255, lambda n: manifest(name="a" * n)),
    Refusal("size of genai_config.json", f"over the limit of {4 * MIB}", genai(1, 4 * MIB + 1)),
    Refusal("stages in genai_config.json", "limit of 256 stages", genai(257)),
]

# ---- Chats, templates and schemas ----

HI = '{"role":"user","content":"Hi"}'


def chat(text: Callable[[], str]) -> Maker:
    return lambda folder: Job(("tokenize", llama(folder), "--messages", write(folder / "chat.json", text())))


def template(source: str) -> Maker:
    return lambda folder: Job((*chat(lambda: f"[{HI}]")(folder).words, "--template", write(folder / "t.jinja", source)))


def forever(body: str) -> Maker:
    loops = "{% for i in range(100000) %}{% for j in range(100000) %}"
    return template("{% macro m() %}{% endmacro %}{% set s = 'é' * 9999 %}" + loops + body + "{% endfor %}" * 2)


def schema(value: Any) -> Maker:
    return lambda folder: Job(("run", llama(folder), "Hi", "--json-schema", write(folder / "s.json", value), *EXACTLY))


def prompt(text: Callable[[], str], *flags: str) -> Maker:
    return lambda folder: Job(("run", llama(folder, 1000), *flags, *EXACTLY), write(folder / "prompt", text()))


def unbounded_prompt(folder: Path) -> Job:
    """A token that takes the spaces after it may be of any size, so the text must be normalized and cut into words."""
    model = with_tokenizer(added_tokens=[{"content": "<|im_end|>", "special": True, "rstrip": True}])(folder).words[1]
    return Job(("run", model, *EXACTLY), write(folder / "prompt", "你" * (PROMPT_BYTES // 3)))


def big_file(folder: Path) -> Job:
    os.truncate(write(folder / "text", ""), 256 * MIB + 1)
    return Job(("perplexity", llama(folder), "--text", folder / "text", *EXACTLY))


STEPS = "limit of 50000000 steps"
WORK = "limit of 33554432 steps of work"
TEXTS = [
    Refusal("messages", "limit of 65536 messages", chat(lambda: items(32 * MIB // len(HI), HI)), 96),
    Refusal("tools", "limit of 512 tools", chat(lambda: f'{{"messages":[{HI}],"tools":{items(MIB, "{}")}}}')),
    edge("size of a chat", f"the limit is {64 * MIB}", 64 * MIB, lambda n: chat(lambda: f"[{HI}]".ljust(n)), 160),
    Refusal("nesting of a chat", "nesting limit of 128", chat(lambda: "[" * MIB)),
    Refusal("template's source", "template limit of 1 MiB", template("a" * (MIB + 1))),
    Refusal("template's blocks", "template limit of 64", template("{% if 1 %}" * 65 + "{% endif %}" * 65)),
    Refusal("template's tree", "template limit of 256", template("{{ 1" + "+1" * 100_000 + " }}")),
    Refusal("template's calls", "template limit of 128", template("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}")),
    Refusal("template's range", "template limit of 100000", template("{{ range(100001) }}")),
    Refusal("template's output", "template limit of 64 MiB", forever("{{ s }}"), 128),
    Refusal("template's memory", "template limit of 256 MiB", template("{{ [1] * 99999999 }}"), 320, True),
    Refusal("template's steps in loops", STEPS, forever(""), is_big=True),
    Refusal("template's steps in calls", STEPS, forever("{{ m() }}"), is_big=True),
    Refusal("template's steps in attributes", STEPS, forever("{{ messages[0].role.x }}"), is_big=True),
    Refusal("template's steps in text", STEPS, forever("{% set t = s | upper %}"), is_big=True),
    Refusal("template's steps in JSON", STEPS, forever("{% set t = [messages, 0.1] | tojson %}"), is_big=True),
    Refusal("schema's size", f"limit of {MIB} bytes", schema({"title": "a" * MIB})),
    Refusal("schema's properties", "limit of 4096 properties", schema({"properties": {i: {} for i in range(4097)}})),
    Refusal(
        "schema's alternatives", "limit of 512 alternatives", schema({"anyOf": [{"maxLength": i} for i in range(513)]})
    ),
    Refusal("schema's combinations", "limit of 256 combined", schema({"$ref": "#"})),
    Refusal("pattern's size", "limit of 4096 bytes", schema({"pattern": "a" * 4097})),
    Refusal("pattern's groups", "limit of 64", schema({"pattern": "(" * 65 + ")" * 65})),
    Refusal("pattern's steps", "limit of 16384 steps", schema({"pattern": "((a{99}){99}){99}"})),
    Refusal("pattern's states", "limit of 4096 states", schema({"pattern": "a[ab]{20}$"})),
    Refusal("pattern's ranges", "limit of 131072 character", schema({"pattern": "[" + "a" * 1000 + "]{132}"})),
    Refusal("lookaheads", "limit of 32 patterns", schema({"pattern": "^" + "(?=a)" * 32})),
    Refusal("schema's work in branches", WORK, schema({"allOf": [{"anyOf": [{"const": 1}, {"minimum": 0}]}] * 60})),
    Refusal("schema's work in lengths", WORK, schema({"pattern": "^a*$", "minLength": 10**9})),
    Refusal("stop strings", "at most 64 times", prompt(lambda: "Hi", *["--stop", "x"] * 65)),
    Refusal("a stop string's size", "limit of 1024 bytes", prompt(lambda: "Hi", "--stop", "x" * 1025)),
    Refusal("a file to read", "input limit of 256 MiB", big_file),
    Refusal("a pipe to read", "input limit of 256 MiB", lambda f: Job(("run", llama(f)), Path("/dev/zero")), 288, True),
    Refusal("prompt of ten contexts", f"has {10 * CONTEXT} {FULL}", prompt(lambda: "." * 10 * CONTEXT, "--raw")),
    Refusal("prompt of 32 MiB of words", FULL, prompt(lambda: prose(PROMPT_BYTES)), 320, True),
    Refusal("prompt of 32 MiB of one letter", FULL, prompt(lambda: "a" * PROMPT_BYTES), 320, True),
    Refusal("prompt of 32 MiB of one ideograph", FULL, prompt(lambda: "你" * (PROMPT_BYTES // 3)), 320, True),
    Refusal(
        "prompt of 32 MiB of special tokens",
        FULL,
        prompt(lambda: "<|im_end|>" * (PROMPT_BYTES // 10), "--raw"),
        320,
        True,
    ),
    Refusal("prompt of 32 MiB that its size does not bound", FULL, unbounded_prompt, 320, True),
    Refusal("prompt of the longest word that is merged", FULL, prompt(lambda: "a" * (2 * MIB - 100)), 128, True),
]

# ---- The server ----


def request(name: str, words: str, body: Callable[[], str], path: str = CHAT, cap_mib: int = 128) -> Refusal:
    def make(folder: Path) -> Job:
        return Job(("serve", llama(folder, 1000), *EXACTLY), client=lambda post: post(path, body().encode()))

    return Refusal(f"request's {name}", words, make, cap_mib, cap_mib > 128)


def with_hi(**fields: Any) -> Callable[[], str]:
    return lambda: json.dumps({"messages": [json.loads(HI)], **fields})


REQUESTS = [
    request("messages", "1 to 65536 messages", lambda: '{"messages":' + items(65537, HI) + "}"),
    request("tools", "at most 512 tools", with_hi(tools=[{}] * 513)),
    request("stop strings", "strings; the limit is 64", with_hi(stop=["x"] * 65)),
    request("top_logprobs", "0 to 100", with_hi(logprobs=True, top_logprobs=101)),
    request(
        "values just past", "limit of 1048576 JSON values", lambda: '{"prompt":' + items(2**20, "5") + "}", COMPLETIONS
    ),
    request("values", "limit of 1048576 JSON values", lambda: items(PROMPT_BYTES // 3, "{}"), cap_mib=160),
    request(
        "messages among the most values",
        "1 to 65536 messages",
        lambda: '{"messages":' + items(2**19 - 1, "{}") + "}",
        cap_mib=256,
    ),
    request("ids", FULL, lambda: '{"prompt":' + items(2**20 - 1, "5") + "}", COMPLETIONS, 160),
    request(
        "message of 32 MiB", FULL, lambda: '{"messages":[' + HI.replace("Hi", prose(PROMPT_BYTES)) + "]}", cap_mib=512
    ),
    request(
        "message of 32 MiB of one ideograph",
        FULL,
        lambda: '{"messages":[' + HI.replace("Hi", "你" * (PROMPT_BYTES // 3)) + "]}",
        cap_mib=512,
    ),
    request("prompt of 32 MiB", FULL, lambda: '{"prompt":"' + prose(PROMPT_BYTES) + '"}', COMPLETIONS, 320),
]

REFUSALS = [*FOLDERS, *GRAPHS, *TEXTS, *REQUESTS]
