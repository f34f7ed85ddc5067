"""Makes one seeded change to an ONNX graph. A mutation returns what it did, or None if it found nothing to change."""

import random
from collections.abc import Callable

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, helper, numpy_helper

KIN = (
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"),
    ("And", "Or", "Xor"),
    ("Add", "Sub", "Mul", "Div", "Max", "Min"),
    ("Cos", "Sin", "Neg", "Sigmoid", "Tanh", "Sqrt", "Reciprocal", "Abs", "Identity"),
    ("ReduceMean", "ReduceMax", "ReduceSum"),
    ("Not", "Identity"),
)
OPTIONS = {
    "GroupQueryAttention": {"scale": 0.4, "local_window_size": 5, "softcap": 1.5, "rotary_interleaved": 1},
    "Attention": {"scale": 0.4, "softcap": 1.5, "is_causal": 1},
    "RotaryEmbedding": {"interleaved": 1},
    "Softmax": {"axis": -2},
    "Trilu": {"upper": 0},
    "CumSum": {"exclusive": 1, "reverse": 1},
}


def pick(graph: GraphProto, rng: random.Random, wanted: Callable[[NodeProto], object]) -> NodeProto | None:
    """Each op is as likely as another, so that the rare ones are met."""
    nodes = [node for node in graph.node if wanted(node)]
    op = rng.choice(sorted({node.op_type for node in nodes})) if nodes else None
    return rng.choice([node for node in nodes if node.op_type == op]) if nodes else None


def constants_of(graph: GraphProto) -> dict[str, onnx.TensorProto]:
    inline = {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    return {name: t for name, t in inline.items() if t.data_type} | {t.name: t for t in graph.initializer}


def change_constant(graph: GraphProto, rng: random.Random) -> str | None:
    """One element or one row, as one node reads it: an epsilon, a Slice's bound, a row of a RoPE table."""
    constants = constants_of(graph)
    node = pick(graph, rng, lambda node: constants.keys() & node.input)
    index = rng.choice([i for i, name in enumerate(node.input) if name in constants])
    array = numpy_helper.to_array(constants[node.input[index]]).copy()
    if array.size == 0:
        return None
    at = tuple(rng.randrange(min(size, 20)) for size in array.shape[:1])
    old = array[at].copy()
    if array.dtype.kind == "f":
        gain, shift = rng.choice([(1.5, 0), (-1, 0), (0, 0), (1, 0.25), (0, -3), (1, 1)])
        array[at] = np.nan_to_num(old) * gain + shift
    else:
        array[at] = ~old if array.dtype.kind == "b" else old + np.array(rng.choice([-2, -1, 1, 2])).astype(old.dtype)
    graph.initializer.append(numpy_helper.from_array(array, "mutant"))
    node.input[index] = "mutant"
    return f"input {index} of {node.op_type} {node.name} at {at}: {old.flat[0]} becomes {array[at].flat[0]}"


def change_attribute(graph: GraphProto, rng: random.Random) -> str | None:
    kinds = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.INTS)
    node = pick(graph, rng, lambda node: any(each.type in kinds for each in node.attribute))
    attribute = rng.choice([each for each in node.attribute if each.type in kinds])
    if attribute.type == AttributeProto.FLOAT:
        attribute.f = attribute.f * 1.5 + 0.05
    elif attribute.type == AttributeProto.INT:
        attribute.i += rng.choice([-1, 1])
    else:
        attribute.ints[:] = rng.sample(list(attribute.ints), len(attribute.ints))
    return f"{attribute.name} of {node.op_type} {node.name} becomes {helper.get_attribute_value(attribute)}"


def set_option(graph: GraphProto, rng: random.Random) -> str | None:
    node = pick(graph, rng, lambda node: node.op_type in OPTIONS)
    name, setting = rng.choice(list(OPTIONS[node.op_type].items()))
    kept = [each for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, setting)])
    return f"{name} of {node.op_type} {node.name} becomes {setting}"


def change_op(graph: GraphProto, rng: random.Random) -> str | None:
    node = pick(graph, rng, lambda node: any(node.op_type in kin for kin in KIN))
    if not node:
        return None
    old = node.op_type
    node.op_type = rng.choice([op for kin in KIN if old in kin for op in kin if op != old])
    return f"{old} {node.name} becomes {node.op_type}"


def swap_inputs(graph: GraphProto, rng: random.Random) -> str | None:
    node = pick(graph, rng, lambda node: len(set(node.input) - {""}) > 1)
    a, b = rng.sample([i for i, name in enumerate(node.input) if name], 2)
    node.input[a], node.input[b] = node.input[b], node.input[a]
    return f"inputs {a} and {b} of {node.op_type} {node.name} are swapped"


def read_a_twin(graph: GraphProto, rng: random.Random) -> str | None:
    """A node reads what an earlier node of its op reads in that place, such as another layer's keys."""
    node = pick(graph, rng, lambda node: node.input)
    index = rng.randrange(len(node.input))
    earlier = list(graph.node)[: list(graph.node).index(node)]
    names = [each.input[index] for each in earlier if each.op_type == node.op_type and index < len(each.input)]
    if not (names := [name for name in names if name != node.input[index]]):
        return None
    node.input[index] = rng.choice(names)
    return f"input {index} of {node.op_type} {node.name} becomes {node.input[index]}"


def insert_node(graph: GraphProto, rng: random.Random) -> str | None:
    node = pick(graph, rng, lambda node: node.input and node.input[0])
    index = rng.choice([i for i, name in enumerate(node.input) if name])
    source, op = node.input[index], rng.choice(["Neg", "Abs", "Add", "Mul"])
    node.input[index] = "mutant"
    added = helper.make_node(op, [source] * (2 if op in ("Add", "Mul") else 1), ["mutant"], "mutant")
    graph.node.insert(list(graph.node).index(node), added)
    return f"input {index} of {node.op_type} {node.name} passes through {op}"


def skip_node(graph: GraphProto, rng: random.Random) -> str | None:
    node = pick(graph, rng, lambda node: node.input and len(node.output) == 1)
    old, source = node.op_type, rng.choice(node.input)
    node.CopyFrom(helper.make_node("Identity", [source], node.output, node.name))
    return f"{old} {node.name} gives {source}"


def expose_value(graph: GraphProto, rng: random.Random) -> str | None:
    """An inner value becomes an output, and most often its last element is added to the logits too."""
    node = pick(graph, rng, lambda node: node.op_type != "Constant" and "logits" not in node.output)
    name = node.output[0]
    if all(output.name != name for output in graph.output):
        graph.output.append(onnx.ValueInfoProto(name=name))
    if rng.random() < 0.25:
        return f"{name} of {node.op_type} {node.name} is an output"
    last = next(each for each in graph.node if "logits" in each.output)
    last.output[list(last.output).index("logits")] = "mutant.logits"
    graph.initializer.append(numpy_helper.from_array(np.array([-1]), "mutant.end"))
    steps = [
        helper.make_node("Cast", [name], ["mutant.real"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Reshape", ["mutant.real", "mutant.end"], ["mutant.flat"]),
        helper.make_node("Gather", ["mutant.flat", "mutant.end"], ["mutant.last"]),
        helper.make_node("Tanh", ["mutant.last"], ["mutant.term"]),
        helper.make_node("Add", ["mutant.logits", "mutant.term"], ["logits"]),
    ]
    graph.node.extend(steps)
    return f"{name} of {node.op_type} {node.name} is an output, and is added to the logits"


MUTATIONS = (
    *[change_constant] * 3,
    *(change_attribute, set_option, change_op, swap_inputs, read_a_twin, insert_node, skip_node, expose_value),
)


def mutant_of(model: onnx.ModelProto, seed: int) -> tuple[onnx.ModelProto, str | None]:
    mutant = onnx.ModelProto()
    mutant.CopyFrom(model)
    del mutant.graph.value_info[:]  # ONNX Runtime would trust these shapes.
    return mutant, MUTATIONS[seed % len(MUTATIONS)](mutant.graph, random.Random(seed))
