"""Plain ONNX graphs: opsets, control flow, external data and what is refused. ONNX Runtime judges the results."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from harness import BUILD, dunnock, dunnock_json
from onnx_graphs import assert_like_runtime, constant, exec_arguments, execute, graph_of, node, refusal, save, value
from watching import opened_in

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
X_IN = [value("x", ["a", 3, "c"])]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "模型 1" / "graph.onnx"


# ---- Opsets and element types ----


@pytest.mark.parametrize(
    ("opset", "op", "attributes"),
    [
        (11, "Softmax", {}),
        (12, "Softmax", {"axis": 0}),
        (11, "Softmax", {"axis": -1}),
        (13, "Softmax", {"axis": 1}),
        (13, "Softmax", {}),
        (11, "LogSoftmax", {}),
        (12, "LogSoftmax", {"axis": 0}),
        (13, "LogSoftmax", {"axis": 1}),
        (17, "ReduceL2", {"axes": [0, -1], "keepdims": 0}),
        (13, "ReduceL1", {}),
        (11, "ReduceSumSquare", {"axes": [1]}),
        (11, "Unsqueeze", {"axes": [-1, 1]}),
        (12, "ReduceSum", {"axes": [0, -1], "keepdims": 0}),
        (17, "ReduceMean", {"axes": [1]}),
        (13, "ReduceMax", {}),
        (9, "Slice", {"starts": [1, -3], "ends": [9, -1], "axes": [1, 2]}),
        (9, "Slice", {"starts": [1], "ends": [2]}),
        (10, "Clip", {"max": 0.25}),
        (10, "Pad", {"pads": [0, 1, 0, 0, 0, 2], "value": 1.5}),
        (7, "Flatten", {}),
        (21, "Cast", {"to": TensorProto.FLOAT16, "saturate": 1}),
    ],
)
def test_an_op_means_what_it_did_in_its_opset(path, opset, op, attributes):
    save(path, graph_of([node(op, ["x"], ["y"], **attributes)], X_IN, ["y"]), opset)
    assert_like_runtime(path, {"x": X})


def test_old_split_and_squeeze_take_attributes(path):
    nodes = [node("Split", ["x"], ["p", "q"], axis=1, split=[1, 2]), node("Squeeze", ["p"], ["y"], axes=[1])]
    assert_like_runtime(save(path, graph_of(nodes, X_IN, ["y", "q"]), 11), {"x": X})


def test_elements_come_from_raw_data_or_typed_fields(path):
    kinds = ["f4", "f2", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
    tensors = []
    for kind in kinds:
        array = np.array([[0, -1, 100], [-128, 7, 1]]).astype(kind)
        number = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensors += [constant(f"raw{number}", array, kind), helper.make_tensor(f"typed{number}", number, [2, 3], array)]
    nodes = [node("Transpose", [tensor.name], [f"{tensor.name}_t"]) for tensor in tensors]
    forms = {"value_int": -3, "value_ints": [1, 2], "value_float": 0.5, "value_floats": [1.5, 2.5]}
    nodes += [node("Constant", [], [key], **{key: item}) for key, item in forms.items()]
    assert_like_runtime(save(path, graph_of(nodes, [], [each.output[0] for each in nodes], tensors)), {})


@pytest.mark.parametrize("shift", range(4))
def test_a_large_weight_may_start_at_any_byte(path, shift):
    weights = np.random.default_rng(1).normal(size=(4, 20000))
    nodes = [node("MatMul", ["x", "w"], ["y"], name="m" * (1 + shift))]
    assert_like_runtime(save(path, graph_of(nodes, X_IN, ["y"], [constant("w", weights, "f4")])), {"x": X})


@pytest.mark.parametrize("kind", [TensorProto.UINT4, TensorProto.INT4])
def test_four_bit_tables_are_gathered(path, kind):
    rng = np.random.default_rng(2)
    tensors = [
        helper.make_tensor("codes", kind, [5, 48], rng.bytes(120), raw=True),
        helper.make_tensor("zeros", kind, [5, 3], rng.bytes(7) + b"\x03", raw=True),
        constant("scales", rng.normal(size=(5, 3)), "f4"),
    ]
    gather = node(
        "GatherBlockQuantized", ["codes", "ids", "scales", "zeros"], ["y"], domain="com.microsoft", block_size=16
    )
    save(path, graph_of([gather], [value("ids", ["n"], TensorProto.INT64)], [value("y")], tensors), 21)
    assert_like_runtime(path, {"ids": np.array([4, 0, 3])})


# ---- Order, branches and functions ----


def test_a_long_chain_may_come_in_reverse(path):
    nodes = [node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(20001))]
    save(path, graph_of(nodes, [value("v0", [2, 3, 4])], ["v20001"]))
    np.testing.assert_array_equal(execute(path, {"v0": X})["v20001"], -X)


def branches(then_nodes, else_nodes):
    return {
        f"{key}_branch": graph_of(nodes, [], [value(nodes[-1].output[0])])
        for key, nodes in (("then", then_nodes), ("else", else_nodes))
    }


def test_a_known_condition_leaves_only_its_branch(path):
    choice = node("If", ["c"], ["y"], **branches([node("Unheard", ["x"], ["t"])], [node("Abs", ["later"], ["e"])]))
    save(path, graph_of([choice, node("Neg", ["x"], ["later"])], X_IN, ["y"], [constant("c", [False], bool)]))
    np.testing.assert_array_equal(execute(path, {"x": X})["y"], abs(X))
    assert dunnock_json("inspect", path)["ops"]["final"] == {"Neg": 1, "Abs": 1}


@pytest.mark.parametrize("condition", [True, False])
def test_branches_may_differ_in_shape_when_an_input_decides(path, condition):
    choice = node("If", ["c"], ["y"], **branches([node("Neg", ["x"], ["t"])], [node("Transpose", ["x"], ["e"])]))
    save(path, graph_of([choice], [*X_IN, value("c", [], TensorProto.BOOL)], [value("y")]))
    assert_like_runtime(path, {"x": X, "c": np.array(condition)})
    assert "F32[a, 3, c] and F32[c, 3, a]" in dunnock("inspect", path, check=False).stderr


@pytest.mark.parametrize("sign", [1, -1])
def test_a_condition_on_large_data_selects_between_both_branches(path, sign):
    nodes = [
        node("ReduceMax", ["x"], ["top"]),
        node("Greater", ["top", "zero"], ["c"]),
        node("If", ["c"], ["y"], **branches([node("Sqrt", ["x"], ["t"])], [node("Neg", ["x"], ["e"])])),
    ]
    save(path, graph_of(nodes, [value("x", ["n"])], [value("y")], [constant("zero", 0, "f4")]))
    assert_like_runtime(path, {"x": sign * np.arange(1, 70000, dtype="f4")})


def function(name, inputs, nodes, **more):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, [nodes[-1].output[0]], nodes, opsets, **more)


def referring(each, name, reference):
    each.attribute.append(AttributeProto(name=name, ref_attr_name=reference, type=AttributeProto.INT))
    return each


def test_functions_are_inlined_with_their_attributes_and_optional_inputs(path):
    inner = function(
        "Inner",
        ["x", "low"],
        [referring(node("Softmax", ["x"], ["s"]), "axis", "along"), node("Clip", ["s", "low"], ["y"])],
        attribute_protos=[helper.make_attribute("along", 0)],
    )
    calls = [
        referring(node("Inner", ["x"], ["s"], domain="local"), "along", "pick"),
        node("Inner", ["s"], ["y"], domain="local"),
    ]
    outer = function("Outer", ["x"], calls, attributes=["pick"])
    nodes = [
        node("Outer", ["x"], ["p"], domain="local", pick=1),
        node("Inner", ["x", "low"], ["q"], domain="local", along=2),
    ]
    graph = graph_of(nodes, X_IN, [value("p"), value("q")], [constant("low", 0.2, "f4")])
    assert_like_runtime(save(path, graph, functions=[inner, outer]), {"x": X})


def call(index, source, result):
    return node(f"F{index}", [source], [result], domain="local")


def test_a_function_cannot_call_itself(path):
    graph = graph_of([call(0, "x", "y")], X_IN, ["y"])
    save(path, graph, functions=[function("F0", ["x"], [call(0, "x", "y")])])
    assert "limit of 100 levels" in refusal(path, {"x": X})


@pytest.mark.slow
def test_functions_cannot_multiply_past_the_limit_of_nodes(path):
    graph = graph_of([call(0, "x", "y")], X_IN, ["y"])
    doubling = [function(f"F{i}", ["x"], [call(i + 1, "x", "h"), call(i + 1, "h", "y")]) for i in range(40)]
    save(path, graph, functions=[*doubling, function("F40", ["x"], [node("Identity", ["x"], ["y"])])])
    assert "limit of 1048576 nodes" in refusal(path, {"x": X})


# ---- Refusals ----

SPARSE = helper.make_sparse_tensor(constant("v", [1], "f4"), constant("i", [0]), [3])
NIBBLES = helper.make_tensor("n", TensorProto.INT4, [2], b"\x21", raw=True)


@pytest.mark.parametrize(
    ("nodes", "opset", "words"),
    [
        ([node("Conv", ["x", "x"], ["y"], name="stem")], 18, "Conv node 'stem': the op Conv is not supported"),
        ([node("MatMulBnb4", ["x"], ["y"], domain="com.microsoft")], 18, "the op com.microsoft.MatMulBnb4 is not"),
        ([node("Linear", ["x", "x"], ["y"])], 18, "the op Linear is not supported"),
        ([node("Add", ["x", "x"], ["y"], domain="other")], 18, "the op other.Add is not supported"),
        ([node("Neg", ["x"], ["y"], name="n", flavour=1)], 18, "node 'n': attribute 'flavour' is not supported"),
        ([node("Concat", ["x", "x"], ["y"], axis=0.5)], 18, "attribute 'axis' must be an integer"),
        ([node("ReduceSum", ["x"], ["y"], keepdims=2)], 18, "attribute 'keepdims' must be 0 or 1, not 2"),
        ([node("Attention", ["x"] * 3, ["y"], is_causal=-1)], 23, "attribute 'is_causal' must be 0 or 1, not -1"),
        ([node("ReduceL2", ["x"], ["y"], axes=[0])], 18, "attribute 'axes' is not supported"),
        ([node("Shape", ["x"], ["s"]), node("ReduceL2", ["s"], ["y"])], 18, "only for floats, not for I64"),
        ([node("BatchNormalization", ["x"] * 5, ["y"], spatial=0)], 7, "spatial = 0 is not supported"),
        ([node("BatchNormalization", ["x"] * 5, ["y"])], 6, "it needs opset 7 or later"),
        ([node("ReduceSum", ["x"], ["y"], axes=[0])], 13, "attribute 'axes' is not supported"),
        ([node("Constant", [], ["y"], sparse_value=SPARSE)], 18, "attribute 'sparse_value' is not supported"),
        ([node("Cast", ["x"], ["y"], to=TensorProto.STRING)], 18, "the element type STRING is not supported"),
        ([node("Constant", [], ["n"], value=NIBBLES), node("Neg", ["n"], ["y"])], 21, "element type INT4 is not"),
        ([node("Neg", ["x"], ["y"])], 30, "opset 30 of ai.onnx is not supported; the newest known is 29"),
        ([node("Add", ["x", "x"], ["y"])], 6, "opset 6 is not supported; this op needs 7 or later"),
        ([node("Add", ["x", "z"], ["y"]), node("Neg", ["y"], ["z"])], 18, "the graph has a cycle"),
        ([node("Neg", ["y"], ["y"])], 18, "its input 'y' depends on its own reader"),
        ([node("Neg", ["ghost"], ["y"], name="n")], 18, "node 'n': its input 'ghost' is not defined"),
        ([node("Neg", ["x"], ["z"])], 18, "output 'y' is not defined"),
        ([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])], 18, "'y' is defined twice"),
        ([node("Neg", ["y"], ["x"])], 18, "'x' is defined twice"),
        ([node("Identity", ["x"], ["z", "y"])], 18, "it has no output 1"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(path, nodes, opset, words):
    assert words in refusal(save(path, graph_of(nodes, X_IN, ["y"]), opset), {"x": X})
    assert not (path.parent / "out").exists()


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, None), "a sequence"),
        (helper.make_sparse_tensor_value_info("x", TensorProto.FLOAT, [1]), "a sparse tensor"),
        (helper.make_value_info("x", helper.make_optional_type_proto(X_IN[0].type)), "an optional value"),
        (value("x", [1], TensorProto.FLOAT8E5M2), "FLOAT8E5M2"),
    ],
)
def test_inputs_of_other_kinds_are_refused_by_name(path, declared, words):
    assert words in refusal(save(path, graph_of([node("Identity", ["x"], ["y"])], [declared], ["y"])), {"x": X})


def test_contradictory_shapes_are_reported_with_both_expressions(path):
    nodes = [node("Concat", ["p", "q"], ["pq"], axis=1), node("Concat", ["pq", "m"], ["y"], axis=0, name="join")]
    inputs = [value("p", [1, "past"]), value("q", [1, "new"]), value("m", [1, "past + new + 1"])]
    message = dunnock("inspect", save(path, graph_of(nodes, inputs, ["y"])), check=False).stderr
    assert "node 'join'" in message
    assert "F32[1, past + new] with F32[1, past + new + 1]" in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>", "an HTML page"),
        (b"Just some text.", "not an ONNX file"),
    ],
)
def test_what_is_not_a_model_is_named(tmp_path, content, words):
    (tmp_path / "m.onnx").write_bytes(content)
    assert words in refusal(tmp_path / "m.onnx", {})


# ---- External data ----


def external(name, shape, location, **entries):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, text in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(text))
    return tensor


def adding(path, *tensors):
    nodes = [node("Sum", ["x", *(tensor.name for tensor in tensors)], ["y"])]
    return save(path, graph_of(nodes, X_IN, ["y"], tensors))


def test_external_data_may_lie_in_several_files_at_any_offset(path):
    adding(
        path,
        external("p", [4], "a.bin", offset=3, length=16),
        external("q", [4], "a.bin", offset=7),
        external("r", [4], "sub/b.bin"),
    )
    numbers = np.arange(5, dtype="f4")
    (path.parent / "sub").mkdir()
    (path.parent / "a.bin").write_bytes(b"pad" + numbers.tobytes())
    (path.parent / "sub/b.bin").write_bytes(numbers[:4].tobytes())
    np.testing.assert_allclose(execute(path, {"x": X})["y"], X + 2 * numbers[:4] + numbers[1:], rtol=1e-6)


@pytest.mark.parametrize(
    ("entries", "content", "words"),
    [
        ({}, None, "tensor 'w': its external data file 'w.bin' is missing"),
        ({}, bytes(15), "16 bytes at offset 0 end past the file's 15"),
        ({"offset": 2**64 - 8}, bytes(16), "end past the file's 16"),
        ({"offset": -1}, bytes(16), "its offset, '-1', is not a count of bytes"),
        ({"length": 12}, bytes(16), "it has 12 bytes, and its shape needs 16"),
        ({"offset": 4096}, b"version https://git-lfs.github.com/spec/v1\n", "'w.bin': this is a Git LFS pointer"),
    ],
)
def test_bad_external_data_is_named(path, entries, content, words):
    adding(path, external("w", [4], "w.bin", **entries))
    if content is not None:
        (path.parent / "w.bin").write_bytes(content)
    assert words in refusal(path, {"x": X})


def test_r41_weights_past_four_gigabytes_are_read_in_place(path):
    """The table fills a sparse file, and only the rows with markers are ever touched."""
    offsets = [2**31 + 64, 2**32 + 64]
    markers = np.arange(1, 33, dtype="f4").reshape(2, 16)
    tensors = [external("table", [2**26 + 2, 16], "big.bin")]
    tensors += [external(f"marker{i}", [16], "big.bin", offset=offset, length=64) for i, offset in enumerate(offsets)]
    nodes = [node("Gather", ["table", "ids"], ["rows"])]
    save(path, graph_of(nodes, [value("ids", ["n"], TensorProto.INT64)], ["rows", "marker0", "marker1"], tensors))
    with (path.parent / "big.bin").open("wb") as file:
        for offset, marker in zip(offsets, markers, strict=True):
            file.seek(offset)
            file.write(marker.tobytes())
    feeds = {"ids": np.array(offsets) // 64}
    results = execute(path, feeds)
    np.testing.assert_array_equal(results["rows"], markers)
    np.testing.assert_array_equal([results["marker0"], results["marker1"]], markers)
    assert dunnock_json("inspect", path, "--dim", "n=2")["memory_bytes"] > 2**32

    # A child starts with its parent's peak, so a small process measures it.
    measure = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    command = [sys.executable, "-c", measure, BUILD / "dunnock", *exec_arguments(path, feeds, path.parent)]
    assert int(subprocess.check_output(command)) < 200 * 1024


@pytest.mark.parametrize("location", ["../outside/w.bin", "absolute", "link.bin"])
def test_external_data_outside_the_folder_is_never_opened(tmp_path, location):
    data = tmp_path / "outside/w.bin"
    inside = adding(data.with_name("model.onnx"), external("w", [4], "w.bin"))
    data.write_bytes(bytes(16))
    model = adding(tmp_path / "model/model.onnx", external("w", [4], data if location == "absolute" else location))
    model.with_name("link.bin").symlink_to(data)
    with opened_in(data.parent) as refused:
        assert "the model's folder" in refusal(model, {"x": X})
    with opened_in(data.parent) as allowed:
        execute(inside, {"x": X})
    assert not refused and "w.bin" in allowed


def test_r43_links_into_the_hub_cache_load_and_others_do_not(tmp_path):
    blobs = tmp_path / "models--org--name/blobs"
    snapshot = tmp_path / "models--org--name/snapshots/commit/onnx"
    adding(blobs / "1", external("w", [4], "model.onnx_data"))
    (blobs / "2").write_bytes(np.ones(4, "f4").tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2")
    np.testing.assert_array_equal(execute(snapshot / "model.onnx", {"x": X})["y"], X + 1)

    (tmp_path / "other.bin").write_bytes(bytes(16))
    for location in ("../other.bin", tmp_path / "other.bin"):
        model = adding(tmp_path / "second/model.onnx", external("w", [4], location))
        assert "is not a file name inside the model's folder" in refusal(model, {"x": X})
    (tmp_path / "second/link.bin").symlink_to("../other.bin")
    assert "leads out of the model's folder" in refusal(adding(model, external("w", [4], "link.bin")), {"x": X})
