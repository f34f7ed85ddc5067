"""Seeded models, graphs and texts of any size."""

import itertools
import json
import random
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

HIDDEN, HEAD = 32, 16
CONTEXT = 8192
SPECIAL = ("<|im_start|>", "<|im_end|>")
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
EXACTLY = ("--threads", 1, "--device", "cpu", "--no-cache")


def write(path: Path, contents: Any) -> Path:
    """Anything but text or bytes goes as JSON."""
    data = contents if isinstance(contents, str | bytes) else json.dumps(contents)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def prose(size: int) -> str:
    rng = random.Random(0)
    words = ["".join(rng.choices(ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    page = " ".join(rng.choices(words, k=20000))
    return (page * (size // len(page) + 1))[:size]


def write_tokenizer(folder: Path, size: int) -> None:
    """As Qwen's: NFC, a pattern and byte-level BPE. The first two ids are special, and the last are runs of letters."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    runs = ("".join(run) for length in (2, 3, 4) for run in itertools.product(ascii_lowercase, repeat=length))
    merged = list(itertools.islice(runs, size - 258))
    tokens = [*SPECIAL, *map(chr, [*shown, *range(256, 324)]), *merged]
    model = {"type": "BPE", "vocab": dict(zip(tokens, itertools.count())), "merges": [[t[:-1], t[-1]] for t in merged]}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False}
    parts = {"normalizer": {"type": "NFC"}, "pre_tokenizer": byte_level, "decoder": byte_level, "model": model}
    write(folder / "tokenizer.json", {"added_tokens": [{"content": t, "special": True} for t in SPECIAL], **parts})
    write(folder / "tokenizer_config.json", {"eos_token": SPECIAL[1], "chat_template": CHATML})


def llama(folder: Path, vocabulary: int = 258, layers: int = 1) -> Path:
    """Its replies are letters, and do not end."""
    folder = folder / "model"
    folder.mkdir()
    write_tokenizer(folder, vocabulary)
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.3, (vocabulary, HIDDEN)) for name in ("model.embed_tokens", "lm_head")}
    # The first channel is a constant that no layer changes, and the head turns it against all but the letters.
    first_letter = len(SPECIAL) + ord("a") - ord("!")
    weights["model.embed_tokens"][:, 0] = 1
    weights["lm_head"][:, 0] = 0
    weights["lm_head"][[*range(first_letter), *range(first_letter + 26, 258)], 0] = -100
    weights["model.norm"] = np.ones(HIDDEN)
    for layer in (f"model.layers.{index}" for index in range(layers)):
        weights |= {f"{layer}.{name}_layernorm": np.ones(HIDDEN) for name in ("input", "post_attention")}
        for name in (*(f"self_attn.{name}" for name in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"):
            weights[f"{layer}.{name}_proj"] = rng.normal(0, 0.05, (HIDDEN, HIDDEN))
        weights[f"{layer}.self_attn.o_proj"][0] = weights[f"{layer}.mlp.down_proj"][0] = 0
    save_file({f"{name}.weight": x.astype(np.float32) for name, x in weights.items()}, folder / "model.safetensors")
    sizes = {"hidden_size": HIDDEN, "intermediate_size": HIDDEN, "num_attention_heads": HIDDEN // HEAD}
    sizes |= {"vocab_size": vocabulary, "num_hidden_layers": layers, "max_position_embeddings": CONTEXT}
    write(folder / "config.json", {"model_type": "llama", "tie_word_embeddings": False, **sizes})
    return folder


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.functions: list[onnx.FunctionProto] = []

    def input(self, name: str, shape: list[int | str], kind: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, items: Any) -> str:
        array = np.asarray(items)
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array.astype("f4") if array.dtype.kind == "f" else array, name))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def output(self, name: str, source: str) -> None:
        self.nodes.append(helper.make_node("Identity", [source], [name]))
        self.outputs.append(onnx.ValueInfoProto(name=name))

    def save(self, folder: Path) -> Path:
        graph = helper.make_graph(self.nodes, "seeded", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=self.functions)
        return write(folder / "model.onnx", model.SerializeToString())


def plain_graph(folder: Path, nodes: int) -> Path:
    """A U-Net's shape: each value of the way down is kept for the way up. Its input is x, of [n, 8]."""
    g, rng = Graph(), np.random.default_rng(0)
    x, kept = g.input("x", ["n", 8]), []
    for _ in range(nodes // 6):
        flat = g.op("Reshape", g.op("MatMul", x, rng.normal(0, 0.3, (8, 8))), g.op("Shape", x))
        kept.append(x := g.op("Tanh", flat))
    for skip in reversed(kept):
        x = g.op("Tanh", g.op("Add", x, skip))
    g.output("y", x)
    return g.save(folder)


def onnx_decoder(folder: Path, layers: int) -> Path:
    """A Llama as PyTorch traces it, with attention and RoPE spelled out."""
    folder = folder / "model"
    folder.mkdir()
    write_tokenizer(folder, 258)
    write(folder / "config.json", {"max_position_embeddings": 64})
    g, rng, heads = Graph(), np.random.default_rng(0), HIDDEN // HEAD

    def linear(x: str, channels: int = HIDDEN) -> str:
        return g.op("MatMul", x, rng.normal(0, 0.1, (HIDDEN, channels)))

    def norm(x: str) -> str:
        mean = g.op("ReduceMean", g.op("Pow", x, 2.0), [-1])
        return g.op("Mul", g.op("Div", x, g.op("Sqrt", g.op("Add", mean, 1e-5))), np.ones(HIDDEN))

    def split(x: str) -> str:
        return g.op("Transpose", g.op("Reshape", linear(x), [0, 0, heads, HEAD]), perm=[0, 2, 1, 3])

    def turn(x: str) -> str:
        low, high = (g.op("Slice", x, [start], [start + HEAD // 2], [-1]) for start in (0, HEAD // 2))
        return g.op("Add", g.op("Mul", x, cos), g.op("Mul", g.op("Concat", g.op("Neg", high), low, axis=-1), sin))

    def cached(layer: int, name: str, x: str) -> str:
        whole = g.op("Concat", g.input(f"past_key_values.{layer}.{name}", [1, heads, "past", HEAD]), x, axis=2)
        g.output(f"present.{layer}.{name}", whole)
        return whole

    ids, positions = (g.input(name, [1, "new"], TensorProto.INT64) for name in ("input_ids", "position_ids"))
    total = g.op("Gather", g.op("Shape", g.input("attention_mask", [1, "total"], TensorProto.INT64)), 1)
    rows = g.op("Range", g.op("Sub", total, g.op("Gather", g.op("Shape", ids), 1)), total, 1)
    mask = g.op("Where", g.op("LessOrEqual", g.op("Range", 0, total, 1), g.op("Unsqueeze", rows, [1])), 0.0, -np.inf)
    angles = np.tile(np.outer(np.arange(64), 1e4 ** -(np.arange(0, HEAD, 2) / HEAD)), 2)
    cos, sin = (g.op("Unsqueeze", g.op("Gather", table, positions), [1]) for table in (np.cos(angles), np.sin(angles)))
    x = g.op("Gather", rng.normal(0, 1, (258, HIDDEN)), ids)
    for layer in range(layers):
        y = norm(x)
        keys, values = cached(layer, "key", turn(split(y))), cached(layer, "value", split(y))
        scores = g.op("Mul", g.op("MatMul", turn(split(y)), g.op("Transpose", keys, perm=[0, 1, 3, 2])), HEAD**-0.5)
        mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask), axis=-1), values)
        x = g.op("Add", x, linear(g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, HIDDEN])))
        y = norm(x)
        gate = linear(y)
        x = g.op("Add", x, linear(g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), linear(y))))
    g.output("logits", linear(norm(x), 258))
    g.save(folder)
    return folder
