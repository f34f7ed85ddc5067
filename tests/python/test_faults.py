"""Fails each allocation and write in turn, and damages each byte. tests/faults/main.c says what every run must do."""

import functools
import json
import shutil
import struct
from pathlib import Path

import gguf
import numpy as np
import onnx
import pytest

import opencl
import plain_exports
import test_sentencepiece
from gguf_files import Type, from_folder, with_types
from harness import driver, dunnock, run
from onnx_decoders import Decoder, write_decoder
from server_harness import CHAT, COMPLETIONS
from small_llamas import END, scripted_model
from test_hub import INDEX, hub
from text_support import write_json
from tiny_models import CHAT_TEMPLATE, tiny_model

__all__ = ["hub"]

SKIPPED = 77
CALL = '\n{"name": "add", "arguments": "{\\"a\\": \\"a text of some length\\"}"}\n'
SCRIPT = ["<think>", "Hm.", "</think>", "Sure.", "<tool_call>", CALL, "</tool_call>"]
SMALL_EXPORT = ("--window", 4, "--context", 16, "--threads", 1)


def folder() -> Path:
    return tiny_model(num_hidden_layers=1)


def write(kind: str, out: Path) -> Path:
    """The model or tokenizer of that kind, in the empty folder `out` unless it is a shared one."""
    if kind == "safetensors":
        return folder()
    if kind == "shards":
        return tiny_model("qwen3", num_hidden_layers=1, sharded=True, tokenizer=False)
    if kind == "gguf":
        model = with_types(from_folder("llama", folder()), Type.Q4_0, Type.Q8_0)
        model.write(out / "m.gguf", split_max_tensors=8)
    elif kind == "onnx":
        path = write_decoder(out, Decoder()) / "model.onnx"
        onnx.save(onnx.load(path), out / "decoder.onnx", save_as_external_data=True, location="weights.data")
        path.unlink()
    elif kind == "dnk":
        dunnock("convert", folder(), "-o", out / "no extension", "--weights", "q4")
        return out / "no extension"
    elif kind in ("native", "genai"):
        dunnock("export", folder(), "-o", out, "--layout", kind, *SMALL_EXPORT)
    elif kind == "caller":
        template = "{{ reasoning_effort }}{{ messages | tojson }}{{ tools | tojson }} Use <tool_call>. {# <think> #}"
        return scripted_model(out / "model", [*SCRIPT, END], template)
    elif kind == "sentencepiece":
        test_sentencepiece.install(test_sentencepiece.model_of("unigram", "nfkc"), out, chat_template=CHAT_TEMPLATE)
    elif kind == "merges":
        bpe = json.loads((folder() / "tokenizer.json").read_text())["model"]
        write_json(out / "vocab.json", bpe["vocab"])
        (out / "merges.txt").write_text("".join(f"{left} {right}\n" for left, right in bpe["merges"]))
        write_json(out / "tokenizer_config.json", {"tokenizer_class": "Qwen2Tokenizer", "chat_template": CHAT_TEMPLATE})
    else:
        return Path(run(driver("write_model"), *(SCRIPT if kind == "scripted" else []), env={"TMPDIR": out}).stdout)
    return out


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return functools.cache(lambda kind: write(kind, tmp_path_factory.mktemp(kind)))


def sweep(fault, job, path, number, *words, env=None):
    """How many runs there were, and how many were refused."""
    program = driver(
        "faults/fail_each_tool" if job.startswith(("program", "serve", "download")) else "faults/fail_each"
    )
    done = run(program, fault, job, path, number, *words, env=env, check=False)
    if done.returncode == SKIPPED:
        pytest.skip("replacing the allocator needs glibc, and no ThreadSanitizer")
    assert done.returncode == 0, done.stderr[:20000]
    runs, refusals, longest_us = map(int, done.stdout.split())
    print(f"{runs} runs, {refusals} refused; the longest took {longest_us / 1000:.0f} ms of CPU time")
    return runs, refusals


def expect_refusals(job, path, stride, *words, env=None):
    runs, refusals = sweep("memory", job, path, stride, *words, env=env)
    assert refusals > runs / 2


slow = pytest.mark.slow
SOME = 101  # A stride. The first call from each place fails too.

JOBS = [
    *[("load", kind) for kind in ("safetensors", "shards", "gguf", "onnx", "dnk")],
    *[(job, "dnk") for job in ("threads", "reference", "no-mmap")],
    *[("predict", kind) for kind in ("native", "genai")],
    *[("tokenize", kind) for kind in ("safetensors", "sentencepiece", "merges")],
    *[(job, "plain") for job in ("cache", "convert", "export", "render", "batch", "speculate", "schema", "save")],
    *[(job, "scripted") for job in ("calls", "forced-call")],
]


@pytest.mark.parametrize("stride", [SOME, pytest.param(1, marks=slow)])
@pytest.mark.parametrize(("job", "kind"), JOBS)
def test_each_allocation_fails(source, job, kind, stride):
    expect_refusals(job, source(kind), stride)


@slow
@pytest.mark.parametrize("kind", ["native", "genai"])
def test_each_allocation_of_the_static_back_end_fails(source, tmp_path, kind):
    dunnock("bench", source(kind), "-p", 1, "-n", 0, "-r", 1)  # Skips in a build without ONNX Runtime.
    expect_refusals("static", shutil.copytree(source(kind), tmp_path / kind, ignore=lambda *_: ["tokenizer.json"]), 1)


@slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("job", ["gpu", "gpu-cold"])
def test_each_allocation_of_the_gpu_back_end_fails(source, job):
    expect_refusals(job, source("dnk"), SOME, env=opencl.environment("pocl"))


@slow
def test_each_allocation_of_a_calibration_fails(source):
    expect_refusals("calibrate", source("safetensors"), SOME, "self")


@slow
def test_each_allocation_of_an_export_with_integer_activations_fails(source, tmp_path):
    (tmp_path / "text").write_text("The dunnock is a small bird of the hedge. " * 3)
    flags = ("--activations", "uint16", "--calibration", tmp_path / "text", "--weights", "q8", *SMALL_EXPORT)
    dunnock("export", source("plain"), "-o", tmp_path / "out", *flags)  # Skips in a build without ONNX Runtime.
    expect_refusals("program-with-runtime", source("plain"), SOME, "export", "-o", "OUTPUT", *flags)


GRAPH = """
    h = MatMul(x, w)  s = Shape(h)  n = Gather(s, [0])  t = Concat<axis=0>(n, [2, 4])  r = Reshape(h, t)
    p = Softmax(r)  c = Concat<axis=1>(p, r)  e = Erf(c)  k = Greater(e, half)  m = Where(k, e, c)
    y = ReduceMean(m, [0])  y2 = Slice(m, [1], [3], [1])
"""
COMMANDS = {
    "run": ["run", "Hello", "--system", "Be brief.", "-n", 3, "--temperature", 0, "--json", "--save", "OUTPUT"],
    "resume": ["run", "Again", "-n", 3, "--temperature", 0, "--resume", "{files}/chat"],
    "tokenize": ["tokenize", "--messages", "{files}/messages.json", "--json"],
    "logits": ["logits", "--tokens", "1,2,3", "-o", "OUTPUT"],
    "perplexity": ["perplexity", "--text", "{files}/messages.json", "--context", 16, "--json"],
    "inspect": ["inspect", "--json"],
    "exec": ["exec", "--input", "x={files}/x.npy", "-o", "OUTPUT", "--json"],
    "export": ["export", "--dim", "n=4", "-o", "OUTPUT", "--json"],
    "graph": ["inspect", "--dim", "n=4", "--json"],
    "verify": ["verify", "--json"],
}


@pytest.fixture(scope="module")
def files(source, tmp_path_factory):
    files = tmp_path_factory.mktemp("files")
    constants = {"w": np.arange(32, dtype="f4").reshape(4, 8) / 32, "half": np.float32(0.5)}
    plain_exports.write(files / "graph.onnx", GRAPH, {"x": "float[n, 4]"}, constants)
    np.save(files / "x.npy", np.ones((3, 4), "f4"))
    write_json(files / "messages.json", [{"role": "user", "content": "Name a bird of the hedge."}])
    dunnock("run", source("dnk"), "Hello", "-n", 2, "--temperature", 0, "--save", files / "chat")
    return files


@slow
@pytest.mark.parametrize("name", COMMANDS)
def test_each_allocation_of_a_command_fails(source, files, name):
    words = [str(word).format(files=files) for word in COMMANDS[name]] + ["--threads", 1] * (
        name not in ("tokenize", "exec")
    )
    is_graph = name in ("exec", "export", "graph")
    expect_refusals("program", files / "graph.onnx" if is_graph else source("dnk"), 1, *words)


ADD = {"name": "add", "parameters": {"type": "object", "properties": {"a": {"type": "string"}}}}
CALLED = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "add", "arguments": '{"a": "b"}'}}]}
PARTS = {"role": "developer", "content": [{"type": "text", "text": "Add."}]}
TOOLS = {
    "messages": [PARTS, CALLED, {"role": "tool", "content": "7"}],
    "tools": [{"type": "function", "function": ADD}],
}
REQUESTS = {
    "whole": (CHAT, TOOLS | {"reasoning_effort": "high", "n": 1, "stop": "never"}),
    "stream": (CHAT, TOOLS | {"stream": True, "stream_options": {"include_usage": True}, "logprobs": True}),
    "completion": (
        COMPLETIONS,
        {
            "prompt": "a",
            "logprobs": 1,
            "logit_bias": {"5": 1},
            "response_format": {"type": "json_schema", "json_schema": {"schema": ADD["parameters"]}},
        },
    ),
}


@pytest.mark.parametrize("stride", [SOME, pytest.param(1, marks=slow)])
@pytest.mark.parametrize("name", REQUESTS)
def test_each_allocation_of_a_request_fails(source, name, stride):
    route, body = REQUESTS[name]
    expect_refusals("serve", source("caller"), stride, route, json.dumps(body | {"seed": 1, "max_tokens": 8}))


@slow
@pytest.mark.parametrize("model", ["org/model", "org/model:Q8_0"])
def test_each_allocation_of_a_download_fails(hub, model):
    index = json.dumps({"weight_map": {"a": "one.safetensors"}}).encode()
    hub.publish({"config.json": b"{}", INDEX: index, "one.safetensors": b"1", "m-Q8_0.gguf": b"2"})
    runs, refusals = sweep("memory", "download", model, 1)
    assert refusals > runs / 4


def header_size(path):
    """Of the part that is parsed. In ONNX's and JSON's files that is all."""
    whole = path.read_bytes()
    if path.suffix == ".gguf":
        return int(gguf.GGUFReader(path).data_offset)
    return len(whole) if path.suffix in (".onnx", ".json") else 8 + struct.unpack_from("<Q", whole)[0]


@pytest.mark.parametrize("stride", [97, pytest.param(1, marks=slow)])
@pytest.mark.parametrize(
    ("job", "kind", "name"),
    [
        ("load", "safetensors", "model.safetensors"),
        ("load", "safetensors", "config.json"),
        ("load", "gguf", "*-00001-of-*.gguf"),
        ("load", "onnx", "decoder.onnx"),
        ("load", "dnk", "no extension"),
        ("predict", "native", "pipeline.json"),
        ("predict", "genai", "genai_config.json"),
    ],
)
def test_each_byte_of_a_header_is_flipped_and_cut_at(source, tmp_path, job, kind, name, stride):
    copy = shutil.copytree(source(kind).parent if kind == "dnk" else source(kind), tmp_path / "copy")
    (path,) = copy.glob(name)
    runs, refusals = sweep("damage", job, path if kind == "dnk" else copy, stride, path, header_size(path))
    assert refusals > runs / 2


@pytest.mark.parametrize("job", ["convert", "export", "save"])
def test_each_write_sync_and_rename_fails(source, job):
    runs, refusals = sweep("disk", job, source("plain"), 1)
    assert refusals > runs / 2


def test_a_cache_that_cannot_be_written_costs_no_load(source):
    runs, refusals = sweep("disk", "cache", source("plain"), 1)
    assert runs > 0 and refusals == 0


@slow
@pytest.mark.parametrize(("job", "kind", "count"), [("threads", "dnk", 1000), ("batch", "plain", 10000)])
def test_repeated_work_holds_on_to_nothing(source, job, kind, count):
    assert sweep("repeat", job, source(kind), count) == (count, 0)
