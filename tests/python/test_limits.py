"""The limits of docs/limits.md that no reader's own tests cover, each at its value and one past it."""

import json
import os
import shutil
import struct

import onnx
import pytest

from harness import ROOT, dunnock
from onnx_graphs import graph_of, node, save, value
from server_harness import CHAT, serve
from small_llamas import END, scripted_model
from stored_files import write_source

MIB = 1 << 20
slow = pytest.mark.slow


@pytest.fixture
def model(tmp_path):
    return write_source(tmp_path / "model")


@pytest.fixture
def pipeline(tmp_path):
    return shutil.copytree(ROOT / "tests/compatibility/0.1.0/pipeline", tmp_path / "pipeline")


def outcome(command, path):
    """The error, or nothing."""
    done = dunnock(command, path, check=False)
    assert done.returncode in (0, 1)
    return done.stderr if done.returncode else ""


def write_safetensors(path, header):
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode())


def shard(model):
    """Makes the weights the one shard of an index."""
    (model / "model.safetensors").rename(model / "a.safetensors")
    (model / "model.safetensors.index.json").write_text('{"weight_map": {"lm_head.weight": "a.safetensors"}}')


def use_vocab_files(model):
    (model / "tokenizer.json").unlink()
    (model / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    (model / "vocab.json").write_text('{"a": 0, "b": 1, "ab": 2, "<|endoftext|>": 3}')
    (model / "merges.txt").write_text("a b\n")


def use_tiktoken(model):
    use_vocab_files(model)
    (model / "tokenizer.model").write_text("YQ== 0\n")


def use_onnx(model):
    (model / "model.safetensors").unlink()
    shutil.copytree(ROOT / "tests/compatibility/0.1.0/pipeline", model / "graphs")
    for name in ("token_8.onnx", "weights.bin"):
        (model / "graphs" / name).rename(model / name.replace("token_8", "model"))
    shutil.rmtree(model / "graphs")
    (model / "genai_config.json").write_text("{}")


def add_template(model):
    (model / "chat_template.jinja").write_text("a")


FILES = {
    "tokenizer.json": (256 * MIB, "tokenize", None),
    "tokenizer.model": (256 * MIB, "tokenize", use_tiktoken),
    "vocab.json": (256 * MIB, "tokenize", use_vocab_files),
    "merges.txt": (256 * MIB, "tokenize", use_vocab_files),
    "tokenizer_config.json": (64 * MIB, "tokenize", None),
    "config.json": (64 * MIB, "inspect", None),
    "model.safetensors.index.json": (64 * MIB, "inspect", shard),
    "genai_config.json": (4 * MIB, "verify", use_onnx),
    "chat_template.jinja": (MIB, "tokenize", add_template),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_its_size(model, name):
    limit, command, prepare = FILES[name]
    if prepare:
        prepare(model)
    os.truncate(model / name, limit + 1)
    assert f"{name} has {limit + 1} bytes, over the limit of {limit}" in outcome(command, model)


@pytest.mark.parametrize("name", [pytest.param(name, marks=slow if FILES[name][0] > 4 * MIB else ()) for name in FILES])
def test_a_file_at_its_size(model, name):
    limit, command, prepare = FILES[name]
    if prepare:
        prepare(model)
    before = outcome(command, model)
    assert not before or prepare is use_onnx  # Its graph is no decoder, which is found after the settings are read.
    (model / name).write_bytes((model / name).read_bytes().ljust(limit))
    assert outcome(command, model) == before
    (model / name).unlink()


def test_the_size_of_a_manifest(pipeline):
    manifest = pipeline / "pipeline.json"
    manifest.write_bytes(manifest.read_bytes().ljust(16 * MIB))
    assert not outcome("tokenize", pipeline) and not outcome("inspect", pipeline)
    os.truncate(manifest, 16 * MIB + 1)
    assert f"pipeline.json has {16 * MIB + 1} bytes, over the limit of {16 * MIB}" in outcome("inspect", pipeline)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"])
def test_json_nesting(model, name):
    whole = (model / name).read_bytes()

    def nested(depth):
        """Brackets in strings do not count, whatever is escaped before them."""
        more = b'"a": "\\\\", "b": "\\"' + b"[" * 200 + b'", "c": '
        if name != "model.safetensors":
            (model / name).write_bytes(b"{" + more + b"[" * (depth - 1) + b"]" * (depth - 1) + b"," + whole[1:])
            return outcome("inspect" if name == "config.json" else "tokenize", model)
        more += b"[" * (depth - 2) + b"]" * (depth - 2) + b","
        size = struct.pack("<Q", struct.unpack_from("<Q", whole)[0] + len(more))
        (model / name).write_bytes(size + whole[8:].replace(b'"dtype"', more + b'"dtype"', 1))
        return outcome("inspect", model)

    assert not nested(128)
    for depth in (129, 100_000):
        message = nested(depth)
        assert name in message and "over the JSON nesting limit of 128" in message


@pytest.mark.parametrize("excess", [pytest.param(0, marks=slow), 1])
def test_merges(model, excess):
    use_vocab_files(model)
    (model / "merges.txt").write_bytes(b"a b\n" * (2**23 + excess))
    message = outcome("tokenize", model)
    assert "8388609 merges; the limit is 8388608" in message if excess else not message


@slow
@pytest.mark.parametrize("name", ["model.safetensors", "model.safetensors.index.json"])
def test_tensors(model, name):
    """The count is checked before the entries, so these need not be valid."""
    if name.endswith(".json"):
        shard(model)
    for count, words in ((2**20, "no dtype|other than a file name"), (2**20 + 1, "over the limit of 1048576")):
        entries = "{" + ",".join(f'"{i}":0' for i in range(count)) + "}"
        if name.endswith(".json"):
            (model / name).write_text(f'{{"weight_map": {entries}}}')
        else:
            write_safetensors(model / name, entries)
        message = outcome("inspect", model)
        assert any(part in message for part in words.split("|")), message


def test_rank(model, tmp_path):
    def safetensors(rank):
        entry = {"dtype": "F32", "shape": [0] * rank, "data_offsets": [0, 0]}
        write_safetensors(model / "model.safetensors", json.dumps({"t": entry}))
        return outcome("inspect", model)

    def gguf(rank):
        entry = struct.pack(f"<Q1sI{rank}QIQ", 1, b"t", rank, *[1] * rank, 0, 0)
        (tmp_path / "m.gguf").write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, 1, 0) + entry + bytes(64))
        return outcome("inspect", tmp_path / "m.gguf")

    assert "model.embed_tokens.weight" in safetensors(8) and "rank is 9, over the limit of 8" in safetensors(9)
    assert "general.architecture" in gguf(4) and "rank is 5, over the limit of 4" in gguf(5)


def test_layers_of_an_onnx_decoder(tmp_path):
    def refusal(count):
        layers = [f"{layer}.{half}" for layer in range(count) for half in ("key", "value")]
        nodes = [node("Identity", [f"past_key_values.{name}"], [f"present.{name}"]) for name in layers]
        nodes.append(node("Cast", ["input_ids"], ["logits"], to=onnx.TensorProto.FLOAT))
        inputs = [value(f"past_key_values.{name}", [1, 1, "past", 2]) for name in layers]
        inputs.append(value("input_ids", [1, "new"], onnx.TensorProto.INT64))
        outputs = ["logits", *(f"present.{name}" for name in layers)]
        return outcome("verify", save(tmp_path / "model.onnx", graph_of(nodes, inputs, outputs)))

    assert refusal(1024) == refusal(1)  # The graph has no attention, which is found later.
    assert "over the limit of 1024 layers" in refusal(1025)


def test_stages_and_forwarded_names(tmp_path):
    def stages(count, names=0):
        stage = {"filename": "absent.onnx", "output_names_forwarder": {f"a{i}": "b" for i in range(names)}}
        decoder = {"num_hidden_layers": 1, "num_key_value_heads": 1, "head_size": 2}
        decoder |= {"sliding_window": {"window_size": 2}, "pipeline": {f"s{i}": stage for i in range(count)}}
        config = {"type": "decoder-pipeline", "context_length": 8, "vocab_size": 2, "decoder": decoder}
        (tmp_path / "genai_config.json").write_text(json.dumps({"model": config}))
        return outcome("inspect", tmp_path)

    assert "absent.onnx" in stages(256) and "the limit of 256 stages" in stages(257)
    assert "absent.onnx" in stages(1, 4096) and "4097 names; the limit is 4096" in stages(1, 4097)


def test_inputs_of_a_stage(pipeline):
    def inputs(count):
        model = onnx.load(pipeline / "window_8.onnx", load_external_data=False)
        more = range(len(model.graph.input), count)
        model.graph.input.extend(onnx.helper.make_tensor_value_info(f"extra{i}", 1, [1]) for i in more)
        (pipeline / "window_8.onnx").write_bytes(model.SerializeToString())
        flags = ("--device", "cpu", "--tokens", "1,2,3", "-o", pipeline / "logits.npy")
        return dunnock("logits", pipeline, *flags, check=False).stderr

    assert "'extra" in inputs(4096)
    assert "window_8.onnx: 4097 inputs are over the limit of 4096" in inputs(4097)


def test_the_window(model, tmp_path):
    def export(window):
        return dunnock("export", model, "-o", tmp_path / "out", "--context", 8, "--window", window, check=False)

    assert [export(window).returncode for window in (0, 1, 8)] == [2, 0, 0]
    assert "a window of 9 tokens is over the context of 8" in export(9).stderr


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    template = "{{ tools[0] | tojson if tools }} <tool_call>{{ messages[0].content }}"
    with serve(scripted_model(tmp_path_factory.mktemp("server") / "model", ["Hello", END], template)) as server:
        yield server


HI = {"role": "user", "content": "Hi"}


@pytest.mark.parametrize(
    ("name", "limit", "make"),
    [
        ("messages", 65536, lambda count: [HI] * count),
        ("tools", 512, lambda count: [{"type": "function", "function": {"name": f"f{i}"}} for i in range(count)]),
        ("stop", 64, lambda count: ["x"] * count),
        ("top_logprobs", 100, int),
    ],
)
def test_a_request(server, name, limit, make):
    body = {"messages": [HI], "logprobs": True}
    assert server.ask(CHAT, body | {name: make(limit)}).json()["choices"][0]["message"]["content"] == "Hello"
    error = server.ask(CHAT, body | {name: make(limit + 1)}).json()["error"]
    assert error["param"] == name and str(limit) in error["message"]
