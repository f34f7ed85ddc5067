"""Small ONNX decoders whose attention can be spelled in many ways, and changed in many."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import TensorProto
from onnx.helper import make_graph, tensor_dtype_to_np_dtype

from onnx_graphs import constant, graph_of, node, save, session, value

VOCABULARY, HIDDEN, LAYERS, CONTEXT = 40, 24, 2, 160
ORIGINAL = 24  # The longest text that gets the first angles of a switch.
LOWEST = float(np.finfo(np.float32).min)
END = 2**62


@dataclass(frozen=True)
class Decoder:
    """The defaults are a Llama as PyTorch traces it."""

    heads: int = 6
    kv_heads: int = 2
    size: int = 8

    # Spellings, which leave it causal attention with RoPE.
    positions: str = "input"  # Or "cumsum" or "range".
    angles: str = "product"  # Or "table", "doubled table", "sliced table", "learned" (and no RoPE) or "none".
    rope: str = "rotate half"  # Or "halves", "interleaved" or "rotate pairs".
    pairs: int = 4
    gain: float = 1  # Of cos and sin.
    repeat: str = "expand"  # Or "tile", "gather" or "broadcast".
    scaled: str = "both"  # Or "queries", "projection", "keys" or "scores".
    scale: float = 0.35
    mask: str = "add"  # Or "select", "trilu", "arithmetic", "scatter" or "stored".
    half: bool = False  # Floats are float16.
    stacked: bool = False  # Keys and values come as one tensor.
    fused: dict | None = None  # The attributes of a GroupQueryAttention that does it all.

    # What some families add.
    switch: str = ""  # What picks the long angles: "positions" or "length", as in LongRoPE, or a near miss.
    embedding_gain: float = 0
    logit_cap: tuple[float, float] | None = None  # logits = second * tanh(logits / first)

    # Changes of meaning, made to the last layer alone.
    shift: int = 0  # A query sees this many keys after its own.
    window: int = 0
    cap: tuple[float, float] | None = None  # As logit_cap, for the scores.
    penalty: float = -np.inf
    nudge: float = 0  # Is added to one of RoPE's frequencies, or one entry of its table.
    change: str = ""


class Builder:
    def __init__(self, decoder: Decoder):
        self.d = decoder
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], ["logits"]
        self.random = np.random.default_rng(7)
        self.tables = {}
        self.real = TensorProto.FLOAT16 if decoder.half else TensorProto.FLOAT

    def op(self, kind, *inputs, results=1, **attributes):
        """Adds a node. An input that is not a name becomes a constant, of the model's floats or int64."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [f"v{len(self.nodes)}.{i}" for i in range(results)]
        self.nodes.append(node(kind, names, outputs, name=f"n{len(self.nodes)}", **attributes))
        return outputs[0] if results == 1 else outputs

    def constant(self, items):
        dtype = tensor_dtype_to_np_dtype(self.real) if np.asarray(items).dtype.kind == "f" else np.int64
        self.constants.append(constant(f"c{len(self.constants)}", items, dtype))
        return self.constants[-1].name

    def output(self, name, source):
        self.nodes.append(node("Identity", [source], [name]))

    def linear(self, x, depth, channels):
        return self.op("MatMul", x, self.random.normal(size=(depth, channels)) / np.sqrt(depth))

    def cut(self, x, start, end, axis=-1, step=1):
        return self.op("Slice", x, [start], [end], [axis], [step])

    def step_rows(self, x, start):
        """x[start:total], along the first axis."""
        return self.op("Slice", x, *(self.op("Unsqueeze", each, [0]) for each in (start, self.total)), [0])

    def swap(self, x):
        return self.op("Transpose", x, perm=[0, 2, 1, 3])

    def begin(self):
        self.inputs += [value(name, ["batch", length], TensorProto.INT64) for name, length in INDEX_INPUTS]
        self.new = self.op("Gather", self.op("Shape", "input_ids"), 1)
        self.total = self.op("Gather", self.op("Shape", "attention_mask"), 1)
        self.past = self.op("Sub", self.total, self.new)
        self.positions = "position_ids"
        if self.d.positions == "range":
            self.positions = self.op("Unsqueeze", self.op("Range", self.past, self.total, 1), [0])
        elif self.d.positions == "cumsum":
            counted = self.op("Sub", self.op("CumSum", "attention_mask", 1), 1)
            self.positions = self.op("Slice", counted, self.op("Unsqueeze", self.past, [0]), [END], [1])

    def table(self, d, function):
        """Returns the name of [positions, pairs], or of each row twice over."""
        key = (function, d.nudge)
        if key not in self.tables:
            rows = function(np.outer(np.arange(CONTEXT - 10), frequencies(d))) * d.gain
            rows = np.tile(rows, 2) if d.angles == "doubled table" else rows
            rows[5, -1] += d.nudge
            self.tables[key] = self.constant(rows)
            if d.switch:
                stretched = function(np.outer(np.arange(CONTEXT - 10), frequencies(d) / 3)) * 1.1
                self.tables[key] = self.choose(d, stretched, rows[: ORIGINAL - (d.switch == "past its table")])
        return self.tables[key]

    def is_long(self, d):
        if d.switch == "positions":
            return self.op("Greater", self.op("Add", self.op("ReduceMax", self.positions, keepdims=0), 1), ORIGINAL)
        if d.switch == "a span":
            return self.op("And", self.op("Greater", self.total, ORIGINAL), self.op("Less", self.total, 62))
        if d.switch == "a gap":
            return self.op("Xor", self.op("Greater", self.total, ORIGINAL), self.op("Equal", self.total, 39))
        return self.op("Greater", {"past": self.past, "step": self.new}.get(d.switch, self.total), ORIGINAL)

    def choose(self, d, long, short):
        """An If between two constants."""
        branches = {}
        for name, rows in (("then_branch", long), ("else_branch", short)):
            result = f"{name}{len(self.nodes)}"
            given = node("Constant", [], [result], value=constant(result, rows, tensor_dtype_to_np_dtype(self.real)))
            branches[name] = make_graph([given], name, [], [value(result, None, self.real)])
        return self.op("If", self.is_long(d), **branches)

    def cos_and_sin(self, d):
        """Each [1, 1, new, pairs], or with 2 * pairs for "rotate half"."""
        positions = self.positions
        if d.change == "positions from 0":
            positions = self.op("Sub", positions, self.past)
        if d.angles == "product":
            rates = frequencies(d) + d.nudge * (np.arange(d.pairs) == 1)
            rows = self.op("Cast", self.op("Unsqueeze", positions, [2]), to=self.real)
            rates = (
                self.op("Where", self.is_long(d), rates[None, :] / 3, rates[None, :]) if d.switch else rates[None, :]
            )
            angles = self.op("MatMul", rows, rates)
            waves = [self.op("Mul", self.op(kind, angles), float(d.gain)) for kind in ("Cos", "Sin")]
        elif d.angles == "sliced table":
            waves = [self.step_rows(self.table(d, function), self.past) for function in (np.cos, np.sin)]
            waves = [self.op("Unsqueeze", wave, [0]) for wave in waves]
        else:
            waves = [self.op("Gather", self.table(d, function), positions) for function in (np.cos, np.sin)]
        if d.rope == "rotate half" and d.angles != "doubled table":
            waves = [self.op("Concat", wave, wave, axis=-1) for wave in waves]
        if d.rope == "rotate pairs":
            waves = [self.each_twice(wave, d.pairs) for wave in waves]
        return [self.op("Unsqueeze", wave, [1]) for wave in waves]

    def each_twice(self, x, count):
        """repeat_interleave along the last of three axes, as PyTorch traces it."""
        copies = self.op("Expand", self.op("Unsqueeze", self.op("Transpose", x), [1]), [1, 2, 1, 1])
        kept = self.op("NonZero", self.op("Less", np.arange(2), np.full((count, 1), 2)))
        return self.op("Transpose", self.op("GatherND", copies, self.op("Transpose", kept)))

    def rotate(self, d, x):
        if d.angles in ("none", "learned"):
            return x
        cos, sin = self.cos_and_sin(d)
        width = 2 * d.pairs
        if d.rope in ("interleaved", "rotate pairs"):
            a, b = self.cut(x, 0, width, step=2), self.cut(x, 1, width, step=2)
        else:
            a, b = self.op("Split", self.cut(x, 0, width), results=2, axis=-1, num_outputs=2)
        if d.rope.startswith("rotate"):
            parts = [b if d.change == "no minus" else self.op("Neg", b), a]
            if d.rope == "rotate pairs":
                parts = [self.op("Unsqueeze", each, [-1]) for each in parts]
            across = self.op("Reshape", self.op("Concat", *parts, axis=-1), [0, 0, 0, width])
            combine = "Sub" if d.change == "turned backward" else "Add"
            turned = self.op(combine, self.op("Mul", self.cut(x, 0, width), cos), self.op("Mul", across, sin))
        else:
            first = self.op("Sub", self.op("Mul", cos, a), self.op("Mul", sin, b))
            second = self.op("Add", self.op("Mul", a, sin), self.op("Mul", b, cos))
            if d.rope == "interleaved":
                first, second = (self.op("Unsqueeze", each, [-1]) for each in (first, second))
            turned = self.op("Reshape", self.op("Concat", first, second, axis=-1), [0, 0, 0, width])
        return turned if width == d.size else self.op("Concat", turned, self.cut(x, width, END), axis=-1)

    def repeat(self, d, x):
        group = d.heads // d.kv_heads
        if d.change == "heads cycle":
            return self.op("Tile", x, [1, group, 1, 1])
        if d.repeat == "gather":
            owners = np.arange(d.heads) // group
            owners[-1] -= d.change == "one head strays"
            return self.op("Gather", x, owners, axis=1)
        x = self.op("Unsqueeze", x, [2])
        if d.repeat == "broadcast":
            return x
        x = self.op({"expand": "Expand", "tile": "Tile"}[d.repeat], x, [1, 1, group, 1, 1])
        return self.op("Reshape", x, [1, d.heads, -1, d.size])

    def near(self, d, queries, keys):
        distances = self.op("Sub", queries, keys)
        width = {
            "one wider in the step": lambda: self.op("Where", self.op("Less", keys, self.past), d.window, d.window + 1),
            "one wider later": lambda: self.op("Where", self.op("Less", keys, 30), d.window, d.window + 1),
            "one wider in a head": lambda: d.window + (np.arange(d.heads) == 3)[:, None, None],
            "blocks": lambda: self.op("Add", self.op("Mod", queries, d.window), 1),
        }.get(d.change, lambda: d.window)()
        near = self.op("Less", distances, width)
        if d.change == "first key kept":
            return self.op("Or", near, self.op("Equal", keys, 0))
        if d.change == "far keys kept":
            return self.op("Or", near, self.op("Greater", distances, 50))
        return self.op("And", near, self.op("Not", self.op("Equal", distances, 3))) if d.change == "hole" else near

    def capped(self, x, cap):
        return self.op("Mul", self.op("Tanh", self.op("Div", x, cap[0])), cap[1]) if cap else x

    def allowed(self, d):
        """BOOL [1, 1, new, total]"""
        queries = self.op("Unsqueeze", self.op("Range", self.past, self.total, 1), [1])
        keys = self.op("Range", 0, self.total, 1)
        if d.mask == "trilu":
            shape = self.op("Shape", self.op("Add", queries, keys))
            lower = self.op("Trilu", self.op("Expand", 1, shape), self.op("Add", self.past, d.shift), upper=0)
            allowed = self.op("Cast", lower, to=TensorProto.BOOL)
        elif d.mask == "stored":
            lower = np.tri(CONTEXT - 10, k=d.shift, dtype=np.int64)
            lower[40, 20] = d.change != "one key hidden"
            columns = self.op("Transpose", self.step_rows(lower, self.past))
            allowed = self.op("Cast", self.op("Transpose", self.step_rows(columns, 0)), to=TensorProto.BOOL)
        else:
            allowed = self.op("Not", self.op("Greater", keys, self.op("Add", queries, d.shift)))
        if d.window:
            allowed = self.op("And", allowed, self.near(d, queries, keys))
        if d.change == "first key hidden":
            allowed = self.op("And", allowed, self.op("Or", self.op("Greater", keys, 0), self.op("Equal", queries, 0)))
        if d.change == "step hidden":
            own = self.op("Equal", keys, queries)
            allowed = self.op("And", allowed, self.op("Or", own, self.op("Less", keys, self.past)))
        unpadded = self.op("Cast", self.op("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
        return self.op("And", allowed, unpadded)

    def hide(self, d, scores):
        allowed = self.allowed(d)
        if d.change == "cap after the mask":
            return self.capped(self.op("Where", allowed, scores, d.penalty), d.cap)
        if d.change == "cap of shifted scores":
            scores = self.op("Add", scores, 0.5)
        scores = self.capped(scores, d.cap)
        if d.change == "alibi":
            keys = self.op("Cast", self.op("Range", 0, self.total, 1), to=self.real)
            scores = self.op("Add", scores, self.op("Mul", keys, np.linspace(0.01, 0.1, d.heads)[:, None, None]))
        if d.mask in ("select", "trilu", "stored"):
            return self.op("Where", allowed, scores, d.penalty)
        if d.mask == "arithmetic":
            shut = self.op("Sub", 1.0, self.op("Cast", allowed, to=self.real))
            return self.op("Max", self.op("Add", scores, self.op("Mul", shut, max(d.penalty, LOWEST))), LOWEST)
        bias = self.op("Where", allowed, 0.0, d.penalty)
        return self.op("Add", self.overwrite(bias) if d.mask == "scatter" else bias, scores)

    def overwrite(self, bias):
        """zeros[:, :, :, :] = bias"""
        shape = self.op("Shape", bias)
        indices = []
        for axis, size in enumerate([1, 1, self.new, self.total]):
            along = self.op("Reshape", self.op("Range", 0, size, 1), [-1] + [1] * (3 - axis))
            indices.append(self.op("Unsqueeze", self.op("Expand", along, shape), [-1]))
        return self.op("ScatterND", self.op("Expand", 0.0, shape), self.op("Concat", *indices, axis=-1), bias)

    def pasts(self, layer):
        d = self.d
        if d.stacked:
            self.inputs.append(value(f"past_{layer}", [2, "batch", d.kv_heads, "past", d.size], self.real))
            return [self.op("Gather", f"past_{layer}", side) for side in (0, 1)]
        names = [f"past_key_values.{layer}.{side}" for side in ("key", "value")]
        self.inputs += [value(name, ["batch", d.kv_heads, "past", d.size], self.real) for name in names]
        return names

    def presents(self, layer, both):
        if self.d.stacked:
            named = {f"present_{layer}": self.op("Concat", *(self.op("Unsqueeze", x, [0]) for x in both), axis=0)}
        else:
            named = {f"present.{layer}.key": both[0], f"present.{layer}.value": both[1]}
        for name, source in named.items():
            self.output(name, source)
            self.outputs.append(name)

    def append(self, d, layer, keys, values):
        pasts = self.pasts(layer)
        both = [self.op("Concat", past, fresh, axis=2) for past, fresh in zip(pasts, (keys, values), strict=True)]
        shown = {
            "second concat": lambda: self.op("Concat", pasts[1], values, axis=-2),
            "present scaled": lambda: self.op("Mul", both[1], 0.5),
            "present reversed": lambda: self.op("Concat", values, pasts[1], axis=2),
            "present trimmed": lambda: self.cut(both[1], -8, END, axis=2),
            "present of the keys": lambda: both[0],
            "past read apart": lambda: self.op("Concat", pasts[1], self.op("Neg", values), axis=2),
        }.get(d.change, lambda: both[1])()
        self.presents(layer, [both[0], shown])
        return both[::-1] if d.change == "keys for values" else both

    def scale(self, d, x, *places):
        if d.scaled not in places:
            return x
        if d.scaled == "scores":
            return self.op("Div", x, 1 / d.scale)
        return self.op("Mul", np.sqrt(d.scale) if d.scaled == "both" else d.scale, x)

    def attend(self, d, layer, q, k, v):
        q = self.scale(d, q, "projection")
        q, k, v = (self.swap(self.op("Reshape", x, [0, 0, -1, d.size])) for x in (q, k, v))
        q = self.scale(d, self.rotate(d, q), "queries", "both")
        k = k if d.change == "keys unturned" else self.rotate(d, k)
        k, v = (self.repeat(d, x) for x in self.append(d, layer, k, v))
        if d.repeat == "broadcast":
            q = self.op("Reshape", q, [1, d.kv_heads, d.heads // d.kv_heads, -1, d.size])
        k = self.op("Transpose", k, perm=[0, 1, 2, 4, 3] if d.repeat == "broadcast" else [0, 1, 3, 2])
        scores = self.scale(d, self.op("MatMul", q, self.scale(d, k, "keys", "both")), "scores")
        weights = self.op("Softmax", self.hide(d, scores), axis=1 if d.change == "softmax over heads" else -1)
        weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        if d.change == "weights halved":
            weights = self.op("Mul", weights, 0.5)
        mixed = self.op("MatMul", weights, v)
        if d.change == "all values read too":
            mixed = self.op("Add", mixed, self.op("ReduceMax", v, [-2]))
        if d.change.startswith("attended "):
            whole = self.op("MatMul", self.op("Softmax", self.hide(replace(d, window=0), scores)), v)
            if d.change == "attended whole before":  # The last MatMul comes again, after the other.
                mixed = self.op("MatMul", weights, v)
            mixed = self.op("Add", mixed, whole)
        mixed = self.op("Reshape", mixed, [1, d.heads, -1, d.size])
        mixed = mixed if d.change == "heads not merged" else self.swap(mixed)
        return self.op("Reshape", mixed, [1, -1, d.heads * d.size])

    def attend_fused(self, d, layer, q, k, v):
        sums = self.op("ReduceSum", "attention_mask", [1], keepdims=0)
        last = self.op("Sub", sums, 1)
        total = self.op("ReduceMax", sums, keepdims=0) if d.positions == "cumsum" else self.total
        lengths = [self.op("Cast", each, to=TensorProto.INT32) for each in (last, total)]
        inputs = [q, k, v, *self.pasts(layer), *lengths, self.table(d, np.cos), self.table(d, np.sin)]
        attributes = {"num_heads": d.heads, "kv_num_heads": d.kv_heads, "do_rotary": 1, **d.fused}
        mixed, *both = self.op("GroupQueryAttention", *inputs, results=3, domain="com.microsoft", **attributes)
        self.presents(layer, both)
        return mixed

    def graph(self):
        self.begin()
        x = self.op("Gather", self.random.normal(size=(VOCABULARY, HIDDEN)), "input_ids")
        if self.d.embedding_gain:
            x = self.op("Mul", self.d.embedding_gain, x)
        if self.d.angles == "learned":
            x = self.op("Add", x, self.op("Gather", self.random.normal(size=(CONTEXT - 10, HIDDEN)), self.positions))
        usual = Decoder(**{key: item for key, item in vars(self.d).items() if key not in CHANGES})
        for layer in range(LAYERS):
            d = self.d if layer == LAYERS - 1 else usual
            parts = [self.linear(x, HIDDEN, heads * d.size) for heads in (d.heads, d.kv_heads, d.kv_heads)]
            mixed = (self.attend if d.fused is None else self.attend_fused)(d, layer, *parts)
            x = self.op("Add", x, self.linear(mixed, d.heads * d.size, HIDDEN))
        self.output("logits", self.capped(self.linear(x, HIDDEN, VOCABULARY), self.d.logit_cap))
        return graph_of(self.nodes, self.inputs, self.outputs, self.constants)


INDEX_INPUTS = [("input_ids", "new"), ("attention_mask", "total"), ("position_ids", "new")]
CHANGES = ("shift", "window", "cap", "penalty", "nudge", "change")


def frequencies(decoder: Decoder) -> np.ndarray:
    return 100.0 ** (-np.arange(decoder.pairs) / decoder.pairs)


def write_decoder(folder: Path, decoder: Decoder) -> Path:
    save(folder / "model.onnx", Builder(decoder).graph())
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": CONTEXT}))
    return folder


def runtime_logits(folder: Path, steps: list[tuple[int, list[int]]], room: int = 0) -> np.ndarray:
    """ONNX Runtime's logits. Each step cuts the cache back to a length, and appends its tokens.

    With `room`, the cache is instead a buffer of that many rows, which the graph manages.
    """
    judge = session(folder / "model.onnx")
    pasts = judge.get_inputs()[len(INDEX_INPUTS) :]
    dtype = np.float16 if "float16" in pasts[0].type else np.float32
    cache = [np.zeros([{"batch": 1, "past": room}.get(size, size) for size in past.shape], dtype) for past in pasts]
    rows = []
    for length, tokens in steps:
        total = length + len(tokens)
        feeds = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(length, total)[None],
        }
        feeds |= {past.name: kept[..., : room or length, :].copy() for past, kept in zip(pasts, cache, strict=True)}
        logits, *cache = judge.run(None, feeds)
        rows.append(logits[0])
    return np.concatenate(rows)
