"""Movement ops over symbolic sizes, with seeded random arguments, against ONNX Runtime."""

import random

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import dunnock
from onnx_graphs import assert_like_runtime, constant, graph_of, node, save, value

BOUNDS = [*range(-7, 8), -(2**63), 1 - 2**63, -(2**31), 2**62]


def ints(*values):
    return np.array(values, np.int64)


# Each gives an op, its inputs after x, and its attributes, for an x of that shape.
def a_slice(rng, shape):
    axes = rng.sample(range(-3, 0), rng.randint(1, 3))
    steps = [rng.choice([1, 1, 2, 3, -1, -2, 2**40, -(2**40)]) for _ in axes]
    # ONNX Runtime, unlike the standard, takes INT64_MAX as the far end of a falling slice too.
    ends = [rng.choice(BOUNDS + [2**63 - 1] * 4 * (step > 0)) for step in steps]
    return "Slice", [ints(*rng.choices(BOUNDS, k=len(axes))), ints(*ends), ints(*axes), ints(*steps)], {}


def a_transpose(rng, shape):
    return "Transpose", [], {"perm": rng.sample(range(3), 3)}


def an_expand(rng, shape):
    return "Expand", [ints(2, *(rng.choice([1, 3 if size == 1 else size]) for size in shape))], {}


def a_tile(rng, shape):
    return "Tile", [ints(*rng.choices(range(4), k=3))], {}


def a_trilu(rng, shape):
    return "Trilu", [np.array(rng.randint(-6, 6))], {"upper": rng.randint(0, 1)}


def a_pad(rng, shape):
    mode = rng.choice(["constant", "edge", "reflect", "wrap"]) if all(shape) else "constant"
    return "Pad", [ints(*(rng.randrange(max(size, 1)) for size in shape * 2))], {"mode": mode}


def a_gather(rng, shape):
    axis = rng.choice([axis for axis, size in enumerate(shape) if size])
    return "Gather", [ints(*(rng.randrange(-shape[axis], shape[axis]) for _ in range(4))).reshape(2, 2)], {"axis": axis}


def a_non_zero(rng, shape):
    return "NonZero", [], {}


MAKERS = [a_slice] * 6 + [a_transpose, an_expand, a_tile, a_trilu, a_pad, a_gather, a_non_zero]


@pytest.mark.parametrize("shape", [(3, 4, 5), (1, 6, 1), (2, 0, 3), (5, 1, 2)], ids=str)
def test_results_and_their_shapes_equal_onnx_runtimes(shape, tmp_path):
    rng = random.Random(str(shape))
    nodes, constants, outputs = [], [], []
    for i, maker in enumerate(MAKERS * 12):
        op, arrays, attributes = maker(rng, shape)
        names = [f"c{i}_{k}" for k in range(len(arrays))]
        constants += map(numpy_helper.from_array, arrays, names)
        nodes.append(helper.make_node(op, ["x", *names], [f"{op}{i}"], **attributes))
        nodes.append(helper.make_node("Shape", [f"{op}{i}"], [f"Shape{i}"]))
        outputs += [helper.make_empty_tensor_value_info(name) for name in (f"{op}{i}", f"Shape{i}")]
    declared = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["a", "b", "c"])
    graph = helper.make_graph(nodes, "movement", [declared], outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
    x = (np.arange(np.prod(shape), dtype=np.float32) % 53).reshape(shape)
    (tmp_path / "model.onnx").write_bytes(model)
    np.save(tmp_path / "x.npy", x)

    dunnock("exec", tmp_path / "model.onnx", "--input", f"x={tmp_path / 'x.npy'}", "-o", tmp_path / "out")
    for output, expected in zip(outputs, onnxruntime.InferenceSession(model).run(None, {"x": x}), strict=True):
        np.testing.assert_array_equal(
            np.load(tmp_path / "out" / f"{output.name}.npy"), expected, output.name, strict=True
        )


@pytest.mark.parametrize("outputs", [["y", "size"], ["size"]], ids=["data", "shape-only"])
@pytest.mark.parametrize(
    ("shape", "spelling"),
    [
        ((3, 0, 0), "b a c"),
        ((3, 0, 2), "b rest"),
        ((3, 1, 2), "less rest"),
        ((3, 0, 2), "less a"),
        ((3, 2, 2), "found rest"),
        ((3, 2, 2), "given rest"),
    ],
)
def test_a_computed_zero_in_a_reshape_copies_the_axis(shape, spelling, outputs, tmp_path):
    """`less` is b - 1, and `found` and `given` are 0. Folding drops the Reshape where only its shape is read."""
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Split", ["sizes"], ["a", "b", "c"], num_outputs=3),
        node("Add", ["b", "rest"], ["less"]),
        node("Less", ["x", "zero"], ["negative"]),
        node("NonZero", ["negative"], ["places"]),
        node("Shape", ["places"], ["found"], start=1),
        node("Cast", ["byte"], ["given"], to=TensorProto.INT64),
        node("Concat", spelling.split(), ["shape"], axis=0),
        node("Reshape", ["x", "shape"], ["y"]),
        node("Shape", ["y"], ["size"]),
    ]
    inputs = [value("x", ["a", "b", "c"]), value("byte", [1], TensorProto.UINT8)]
    graph = graph_of(nodes, inputs, outputs, [constant("rest", [-1]), constant("zero", 0, "f4")])
    x = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    feeds = {"x": x, "byte": np.zeros(1, "u1")}
    assert_like_runtime(save(tmp_path / "model.onnx", graph), feeds)
