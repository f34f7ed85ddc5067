"""Tiny GenAI decoder-pipelines, written with onnx.helper and owing nothing to Dunnock's exporter.

All hold one seeded Llama, which `write_checkpoint` saves as the dynamic model to judge them by. The flavours:
A is right-aligned and the host slides the cache, B is left-aligned, and C is right-aligned and the graph slides.
"""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

import npu

VOCABULARY, HIDDEN, FEED_FORWARD, LAYERS, HEADS, KV_HEADS, HEAD_SIZE = 272, 64, 96, 2, 4, 2, 16
THETA, EPSILON = 10000.0, 1e-5
CACHE_SCALE, LOGIT_SCALE = 1 / 24, 1 / 2048
QNN = {"provider_options": [{"qnn": {"backend_path": "QnnHtp.dll", "htp_performance_mode": "burst"}}]}


@dataclass(frozen=True)
class Recipe:
    flavour: str
    window: int = 5
    context: int = 23
    cache: int = T.FLOAT
    ids: int = T.INT32
    logits: str = "float"  # Or half, last (one row), uint16, or cast (uint16 codes as floats).
    staged: bool = False  # A stage for each part, as AI Hub and Olive have them. Or else, one for each phase.
    by_mask: bool = False  # B finds its length from the mask.
    pad: int = 0

    def cache_names(self) -> dict[str, str]:
        """A's are AI Hub's. The others have GenAI's defaults."""
        if self.flavour == "A":
            return {f"past_{side}_names": f"past_{side}_%d_in" for side in ("key", "value")} | {
                f"present_{side}_names": f"past_{side}_%d_out" for side in ("key", "value")
            }
        return {f"past_{side}_names": f"past_key_values.%d.{side}" for side in ("key", "value")} | {
            f"present_{side}_names": f"present.%d.{side}" for side in ("key", "value")
        }

    def cache_shapes(self, side: str, size: int) -> tuple[list, list]:
        if self.flavour == "A":
            lengths = (self.context - size, size)
            return tuple([KV_HEADS, 1, *((HEAD_SIZE, n) if side == "key" else (n, HEAD_SIZE))] for n in lengths)
        return ([1, KV_HEADS, "max_length" if self.flavour == "B" and self.staged else self.context, HEAD_SIZE],) * 2


@functools.cache
def weights() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(5)
    shapes = {"self_attn.q_proj": (HIDDEN, HIDDEN), "self_attn.o_proj": (HIDDEN, HIDDEN)}
    shapes |= {f"self_attn.{name}_proj": (KV_HEADS * HEAD_SIZE, HIDDEN) for name in "kv"}
    shapes |= {f"mlp.{name}_proj": (FEED_FORWARD, HIDDEN) for name in ("gate", "up")}
    shapes |= {"mlp.down_proj": (HIDDEN, FEED_FORWARD), "input_layernorm": (HIDDEN,)}
    shapes |= {"post_attention_layernorm": (HIDDEN,)}
    shapes = {f"model.layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in shapes.items()}
    shapes |= {"model.embed_tokens": (VOCABULARY, HIDDEN), "lm_head": (VOCABULARY, HIDDEN), "model.norm": (HIDDEN,)}

    def seeded(shape: tuple[int, ...]) -> np.ndarray:
        noise = rng.standard_normal(shape)
        return (1 + 0.2 * noise if len(shape) == 1 else 1.2 * noise / shape[1] ** 0.5).astype("f4")

    return {f"{name}.weight": seeded(shape) for name, shape in shapes.items()}


def write_tokenizer(folder: Path) -> None:
    """Bytes, then 16 special tokens. The first of those ends a text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<{i}>" for i in range(VOCABULARY - len(alphabet))])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GPT2Tokenizer", "eos_token": "<0>"}))


def write_checkpoint(folder: Path) -> Path:
    folder.mkdir()
    save_file(weights(), folder / "model.safetensors")
    config = {"model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": HIDDEN, "num_hidden_layers": LAYERS}
    config |= {"intermediate_size": FEED_FORWARD, "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS}
    config |= {"max_position_embeddings": 256, "rope_theta": THETA, "rms_norm_eps": EPSILON, "eos_token_id": 256}
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    write_tokenizer(folder)
    return folder


class Graph:
    """Parts name the tensors that they take and give. One that an earlier part of the same graph gave stays inside."""

    def __init__(self) -> None:
        self.nodes, self.constants, self.inputs, self.outputs, self.inner = [], [], {}, {}, set()

    def constant(self, value: Any, dtype: str = "i8") -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: str, results: int = 1, **attributes: Any) -> Any:
        names = [f"t{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(kind, inputs, names, name=f"n{len(self.nodes)}", **attributes))
        return names if results > 1 else names[0]

    def take(self, name: str, kind: int, shape: Sequence) -> str:
        if self.outputs.pop(name, None) or name in self.inner:
            self.inner.add(name)
        else:
            self.inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return name

    def give(self, value: str, name: str, kind: int, shape: Sequence) -> None:
        for node in self.nodes:
            node.input[:] = [name if item == value else item for item in node.input]
            node.output[:] = [name if item == value else item for item in node.output]
        self.outputs[name] = helper.make_tensor_value_info(name, kind, shape)

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape))

    def cut(self, x: str, axis: int, start: int, end: int) -> str:
        return self.op("Slice", x, self.constant([start]), self.constant([end]), self.constant([axis]))

    def linear(self, x: str, name: str) -> str:
        return self.op("MatMul", x, self.constant(weights()[f"{name}.weight"].T, "f4"))

    def norm(self, x: str, name: str) -> str:
        return self.op("RMSNormalization", x, self.constant(weights()[f"{name}.weight"], "f4"), epsilon=EPSILON)

    def recode(self, x: str, kind: int, back: bool = False) -> str:
        """From float to a cache's type, or back."""
        if kind == T.UINT8:
            grid = self.constant(CACHE_SCALE, "f4"), self.constant(128, "u1")
            return self.op("DequantizeLinear" if back else "QuantizeLinear", x, *grid)
        return x if kind == T.FLOAT else self.op("Cast", x, to=T.FLOAT if back else kind)

    def save(self, path: Path) -> dict[str, Any]:
        """Returns the stage's entry for the configuration."""
        graph = helper.make_graph(self.nodes, "g", [*self.inputs.values()], [*self.outputs.values()], self.constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, ir_version=11, opset_imports=opsets), path)
        return {"filename": path.name, "inputs": [*self.inputs], "outputs": [*self.outputs]}


Size = int | str  # Of a step. A stage that serves both phases has a symbol.
Part = Callable[[Graph, Recipe, Size], None]


def _angles(r: Recipe, function: Callable) -> np.ndarray:
    return function(np.outer(np.arange(r.context), THETA ** (-np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)))


def _embed(g: Graph, r: Recipe, size: Size) -> None:
    table = g.constant(weights()["model.embed_tokens.weight"], "f4")
    g.give(g.op("Gather", table, g.take("input_ids", r.ids, [1, size])), "embedded", T.FLOAT, [1, size, HIDDEN])


def _place(g: Graph, r: Recipe, size: Size) -> None:
    """RoPE's rows, and a bias that is as shallow as AI Hub's."""
    positions = g.take("position_ids", r.ids, [1, size])
    for name, function in (("cos", np.cos), ("sin", np.sin)):
        rows = g.op("Gather", g.constant(np.tile(_angles(r, function), 2), "f4"), positions)
        g.give(rows, name, T.FLOAT, [1, size, HEAD_SIZE])
    first = g.op("Neg", g.op("Shape", positions, start=1))
    causal = g.op("Slice", g.constant(np.tri(r.context), "f4"), first, g.constant([r.context]), g.constant([0]))
    seen = g.op("Mul", causal, g.op("Cast", g.take("attention_mask", r.ids, [1, r.context]), to=T.FLOAT))
    bias = g.op("Mul", g.op("Sub", seen, g.constant(1, "f4")), g.constant(50, "f4"))
    g.give(bias, "bias", T.FLOAT, [size, r.context])


def _slide(g: Graph, r: Recipe, size: int, layer: int, side: str, new: str) -> str:
    """[1,H,S,D] -> [1,H,C,D], through the cache of A or C."""
    shape_in, shape_out = r.cache_shapes(side, size)
    past = g.take(r.cache_names()[f"past_{side}_names"] % layer, r.cache, shape_in)
    present = r.cache_names()[f"present_{side}_names"] % layer
    if r.flavour == "C":
        g.give(
            g.op("Concat", g.cut(past, 2, size, r.context), g.recode(new, r.cache), axis=2), present, r.cache, shape_out
        )
        return g.recode(present, r.cache, back=True)
    order = [1, 0, 3, 2] if side == "key" else [1, 0, 2, 3]
    g.give(g.recode(g.op("Transpose", new, perm=order), r.cache), present, r.cache, shape_out)
    whole = g.recode(g.op("Concat", past, present, axis=order.index(2)), r.cache, back=True)
    return g.op("Transpose", whole, perm=order)


def _attend(g: Graph, r: Recipe, size: int, layer: int, q: str, k: str, v: str) -> str:
    cos, sin = (g.take(name, T.FLOAT, [1, size, HEAD_SIZE]) for name in ("cos", "sin"))

    def heads(x: str) -> str:
        return g.op("Transpose", g.reshape(x, 1, size, -1, HEAD_SIZE), perm=[0, 2, 1, 3])

    def turn(x: str) -> str:
        half = HEAD_SIZE // 2
        across = g.op("Concat", g.op("Neg", g.cut(x, 3, half, HEAD_SIZE)), g.cut(x, 3, 0, half), axis=3)
        return g.op("Add", g.op("Mul", x, cos), g.op("Mul", across, sin))

    keys, values = _slide(g, r, size, layer, "key", turn(heads(k))), _slide(g, r, size, layer, "value", heads(v))
    queries = g.op("Mul", g.reshape(turn(heads(q)), 1, KV_HEADS, -1, HEAD_SIZE), g.constant(HEAD_SIZE**-0.5, "f4"))
    scores = g.reshape(g.op("MatMul", queries, g.op("Transpose", keys, perm=[0, 1, 3, 2])), 1, HEADS, size, -1)
    shares = g.op("Softmax", g.op("Add", scores, g.take("bias", T.FLOAT, [size, r.context])))
    mixed = g.reshape(g.op("MatMul", g.reshape(shares, 1, KV_HEADS, -1, r.context), values), 1, HEADS, size, -1)
    return g.reshape(g.op("Transpose", mixed, perm=[0, 2, 1, 3]), 1, size, HIDDEN)


def _attend_in_place(g: Graph, r: Recipe, size: int, layer: int, q: str, k: str, v: str) -> str:
    if r.by_mask:
        ones = g.op("ReduceSum", g.take("attention_mask", r.ids, [1, r.context]), g.constant([1]))
        lengths = g.op("Sub", g.op("Cast", ones, to=T.INT32), g.constant(1, "i4")), g.constant([r.context], "i4")
    else:
        lengths = g.take("past_seq_len", T.INT32, [1, 1]), g.take("total_seq_len", T.INT32, [1])
    shape, names = r.cache_shapes("key", size)[0], r.cache_names()
    past = [g.take(names[f"past_{side}_names"] % layer, r.cache, shape) for side in ("key", "value")]
    tables = [g.constant(_angles(r, function), "f4") for function in (np.cos, np.sin)]
    settings = {"domain": "com.microsoft", "num_heads": HEADS, "kv_num_heads": KV_HEADS, "do_rotary": 1}
    mixed, *present = g.op("GroupQueryAttention", q, k, v, *past, *lengths, *tables, results=3, **settings)
    for side, value in zip(("key", "value"), present, strict=True):
        g.give(value, names[f"present_{side}_names"] % layer, r.cache, shape)
    return mixed


def _transform(g: Graph, r: Recipe, size: int) -> None:
    x = g.take("embedded", T.FLOAT, [1, size, HIDDEN])
    for layer in range(LAYERS):
        at = f"model.layers.{layer}."
        normed = g.norm(x, at + "input_layernorm")
        projected = (g.linear(normed, f"{at}self_attn.{name}_proj") for name in "qkv")
        mixed = (_attend_in_place if r.flavour == "B" else _attend)(g, r, size, layer, *projected)
        x = g.op("Add", x, g.linear(mixed, at + "self_attn.o_proj"))
        normed = g.norm(x, at + "post_attention_layernorm")
        gate = g.linear(normed, at + "mlp.gate_proj")
        inner = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), g.linear(normed, at + "mlp.up_proj"))
        x = g.op("Add", x, g.linear(inner, at + "mlp.down_proj"))
    g.give(g.norm(x, "model.norm"), f"hidden_{size}" if r.staged else "hidden", T.FLOAT, [1, size, HIDDEN])


def _head(g: Graph, r: Recipe, size: Size) -> None:
    x = g.take("hidden", T.FLOAT, [1, size, HIDDEN])
    if r.logits == "last":
        x, size = g.cut(x, 1, -1, r.window), 1
    logits, kind = g.linear(x, "lm_head"), T.FLOAT
    if r.logits == "half":
        logits, kind = g.op("Cast", logits, to=T.FLOAT16), T.FLOAT16
    elif r.logits in ("uint16", "cast"):
        logits, kind = (
            g.op("QuantizeLinear", logits, g.constant(LOGIT_SCALE, "f4"), g.constant(1 << 15, "u2")),
            T.UINT16,
        )
    g.give(logits, "codes" if r.logits == "cast" else "logits", kind, [1, size, VOCABULARY])


def _cast(g: Graph, r: Recipe, size: Size) -> None:
    shape = [1, size, VOCABULARY]
    g.give(g.op("Cast", g.take("codes", T.UINT16, shape), to=T.FLOAT), "logits", T.FLOAT, shape)


def _echo(g: Graph, r: Recipe, size: int) -> None:
    """Every row of logits holds the step's ids, then its positions, then the mask, all plus 1; then zeros."""
    shapes = {"input_ids": size, "position_ids": size, "attention_mask": r.context}
    row = g.op("Cast", g.op("Concat", *(g.take(name, r.ids, [1, n]) for name, n in shapes.items()), axis=1), to=T.FLOAT)
    row = g.op("Pad", g.op("Add", row, g.constant(1, "f4")), g.constant([0, 0, 0, VOCABULARY - sum(shapes.values())]))
    g.give(g.op("Expand", row, g.constant([1, size, VOCABULARY])), "logits", T.FLOAT, [1, size, VOCABULARY])
    for layer in range(LAYERS):
        for side in ("key", "value"):
            _slide(
                g, r, size, layer, side, g.op("Identity", g.constant(np.zeros((1, KV_HEADS, size, HEAD_SIZE)), "f4"))
            )


def _stage(folder: Path, name: str, r: Recipe, size: Size, parts: Sequence[Part], **keys: Any) -> dict[str, Any]:
    g = Graph()
    for part in parts:
        part(g, r, size)
    phase = {} if isinstance(size, str) else {"run_on_prompt": size > 1, "run_on_token_gen": size == 1}
    return {name: g.save(folder / f"{name}.onnx") | phase | keys}


def _phases(r: Recipe) -> tuple[tuple[str, int], ...]:
    return ("prompt", r.window), ("token", 1)


def _configure(folder: Path, r: Recipe, stages: dict[str, Any]) -> Path:
    names = r.cache_names()
    window = {"window_size": r.window} | {
        "A": {"pad_value": 128 if r.cache == T.UINT8 else 0},
        "B": {"alignment": "left", "slide_key_value_cache": False},
        "C": {"slide_key_value_cache": False},
    }[r.flavour]
    lengths = {"past_sequence_length": "past_seq_len", "total_sequence_length": "total_seq_len"}
    decoder = {"head_size": HEAD_SIZE, "num_key_value_heads": KV_HEADS, "num_hidden_layers": LAYERS}
    decoder |= {"inputs": {key: name for key, name in names.items() if key.startswith("past")} | lengths}
    decoder |= {"outputs": {key: name for key, name in names.items() if key.startswith("present")}}
    decoder |= {"sliding_window": window, "pipeline": [stages]}
    model = {"type": "decoder-pipeline", "context_length": r.context, "vocab_size": VOCABULARY, "decoder": decoder}
    config = {"model": model | {"pad_token_id": r.pad, "eos_token_id": 256}}
    (folder / "genai_config.json").write_text(json.dumps(config | {"search": {"past_present_share_buffer": True}}))
    return folder


def write_pipeline(folder: Path, r: Recipe) -> Path:
    """Staged, A and C have five stages and B has four, in an order that sorting their names would break."""
    folder.mkdir()
    place = [] if r.flavour == "B" else [_place]
    stages: dict[str, Any] = {}
    if not r.staged:
        for name, size in _phases(r):
            stages |= _stage(folder, name, r, size, [_embed, *place, _transform, _head])
        return _configure(folder, r, stages)
    if place:
        stages |= _stage(folder, "position-processor", r, "size", place)
    stages |= _stage(folder, "embedding", r, "size", [_embed])
    for name, size in _phases(r):
        stages |= _stage(folder, name, r, size, [_transform], output_names_forwarder={f"hidden_{size}": "hidden"})
    stages |= _stage(folder, "head", r, "size", [_head], is_lm_head=True)
    if r.logits == "cast":
        stages |= _stage(folder, "dequantizer", r, "size", [_cast], is_lm_head=True)
    return _configure(folder, r, stages)


def write_probe(folder: Path, r: Recipe) -> Path:
    """A right-aligned pipeline whose logits echo its inputs."""
    folder.mkdir()
    prompt, token = (_stage(folder, name, r, size, [_echo]) for name, size in _phases(r))
    return _configure(folder, r, prompt | token)


def edit_config(folder: Path, change: Callable[[dict[str, Any], dict[str, Any], dict[str, Any]], object]) -> Path:
    """`change` gets the objects of the model, the decoder and the stages."""
    path = folder / "genai_config.json"
    config = json.loads(path.read_text())
    change(config["model"], config["model"]["decoder"], config["model"]["decoder"]["pipeline"][0])
    path.write_text(json.dumps(config))
    return folder


def compile_stage(folder: Path, name: str) -> None:
    """Replaces a stage by an EPContext model and its binary, compiled for the simulator."""
    source = folder / f"{name}.onnx"
    npu.on_simulator(source, save_as=folder / f"{name}_ctx.onnx")
    source.unlink()
    edit_config(folder, lambda model, decoder, stages: stages[name].update(filename=f"{name}_ctx.onnx"))


def compile_head(folder: Path, name: str) -> None:
    """In a stage that is a whole phase, replaces only the last MatMul by an EPContext node."""
    path, head = folder / f"{name}.onnx", Graph()
    model = onnx.load(path)
    last, rows = model.graph.node.pop(), model.graph.output[-1].type.tensor_type.shape.dim[1].dim_value
    logits = head.linear(head.take(last.input[0], T.FLOAT, [1, rows, HIDDEN]), "lm_head")
    head.give(logits, "logits", T.FLOAT, [1, rows, VOCABULARY])
    head.save(path)
    npu.on_simulator(path, save_as=folder / f"{name}_head.onnx")
    model.graph.node.extend(onnx.load(folder / f"{name}_head.onnx").graph.node)
    onnx.save(model, path)
