"""`exec` and `inspect` on plain ONNX graphs."""

import io

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import dunnock, dunnock_json
from onnx_graphs import assert_like_runtime, attempt, constant, execute, graph_of, node, refusal, save, value

INT64 = TensorProto.INT64


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.onnx"


def shapes(report, side="outputs"):
    return {port["name"]: port["shape"] for port in report[side]}


def identity(path, kind=TensorProto.FLOAT, shape=None):
    return save(path, graph_of([node("Identity", ["x"], ["y"])], [value("x", shape, kind)], ["y"]))


# ---- Symbols ----


@pytest.mark.parametrize(
    "starts",
    [
        [-(2**63), -101, -100, -99, -1, 0, 1, 37, 99, 100, 101, 2**63 - 1],
        pytest.param(range(-102, 103), marks=pytest.mark.slow),
    ],
    ids=["edges", "all"],
)
def test_a_slice_from_an_input_is_right_for_every_start(path, starts):
    inputs = [value("data", [1, 1, 1, 100], TensorProto.INT16), value("start", [1], INT64)]
    constants = [constant("end", [2**63 - 1]), constant("axes", [3])]
    save(path, graph_of([node("Slice", ["data", "start", "end", "axes"], ["y"])], inputs, ["y"], constants))
    report = dunnock_json("inspect", path)
    size = shapes(report)["y"][3]
    assert "start" in size
    assert f"y: I16[1, 1, 1, {size}]" in dunnock("inspect", path).stdout
    assert report["memory_bytes"] == 200 + 8 + 16 + 200
    assert shapes(dunnock_json("inspect", path, "--dim", "start=-30"))["y"] == ["1", "1", "1", "30"]

    data = np.arange(-50, 50, dtype=np.int16).reshape(1, 1, 1, 100)
    for start in starts:
        done = attempt(path, {"data": data, "start": np.array([start])})
        assert (done.returncode, done.stderr) == (0, "")
        result = np.load(path.parent / "out/y.npy")
        np.testing.assert_array_equal(result, data[:, :, :, start:], strict=True)
        assert eval(size, {"start": start}) == result.shape[3]


@pytest.mark.parametrize("limit_shape", [[], [1]])
def test_r39_a_causal_mask_keeps_no_symbol_once_its_sizes_are_fixed(path, limit_shape):
    nodes = [
        node("Shape", ["fresh"], ["n"]),
        node("Shape", ["old"], ["p"]),
        node("Add", ["p", "n"], ["t"]),
        node("Squeeze", ["p"], ["first"]),
        node("Reshape", ["t", "limit_shape"], ["limit"]),
        node("Range", ["first", "limit", "one"], ["rows"]),
        node("Range", ["zero", "limit", "one"], ["columns"]),
        node("Unsqueeze", ["rows", "last"], ["down"]),
        node("Concat", ["n", "t"], ["shape"], axis=0),
        node("ConstantOfShape", ["shape"], ["open"], value=constant("v", [1], "f4")),
        node("Expand", ["columns", "shape"], ["across"]),
        node("LessOrEqual", ["across", "down"], ["allowed"]),
        node("Where", ["allowed", "open", "shut"], ["mask"]),
    ]
    constants = [constant("one", 1), constant("zero", 0), constant("last", [1]), constant("shut", 0, "f4")]
    inputs = [value("fresh", ["new"]), value("old", ["past"])]
    save(path, graph_of(nodes, inputs, ["mask"], [*constants, constant("limit_shape", limit_shape)]))
    assert shapes(dunnock_json("inspect", path)) == {"mask": ["new", "new + past"]}
    fixed = dunnock_json("inspect", path, "--dim", "new=3", "--dim", "past=2")
    assert (shapes(fixed), fixed["ops"]["final"]) == ({"mask": ["3", "5"]}, {})
    mask = execute(path, {"fresh": np.zeros(3, "f4"), "old": np.zeros(2, "f4")})["mask"]
    np.testing.assert_array_equal(mask, np.tri(3, 5, 2))


def test_r40_shapes_pass_through_mat_mul_nbits(path):
    rng = np.random.default_rng(0)
    nodes = [
        node("MatMulNBits", ["x", "b", "scales"], ["p"], domain="com.microsoft", K=64, N=96, bits=4, block_size=32),
        node("Reshape", ["p", "shape"], ["y"]),
    ]
    constants = [
        constant("b", rng.integers(0, 256, (96, 2, 16)), "u1"),
        constant("scales", rng.normal(size=192) / 64, "f4"),
        constant("shape", [1, -1, 6, 16]),
    ]
    save(path, graph_of(nodes, [value("x", [1, "S", 64])], [value("y")], constants))
    assert shapes(dunnock_json("inspect", path)) == {"y": ["1", "S", "6", "16"]}
    fixed = dunnock_json("inspect", path, "--dim", "S=8", "--graph")
    assert shapes(fixed) == {"y": ["1", "8", "6", "16"]}
    assert "F32[1, 8, 96] = MatMulNBits" in fixed["graphs"]["final"]
    assert_like_runtime(path, {"x": rng.normal(size=(1, 8, 64)).astype("f4")})


def joining(path, mask_size):
    nodes = [node("Concat", ["old", "fresh"], ["all"], axis=0), node("Mul", ["all", "mask"], ["y"], name="masking")]
    inputs = [value("mask", [mask_size]), value("old", ["past"]), value("fresh", ["new"])]
    return save(path, graph_of(nodes, inputs, [value("y", [1000])]))


def test_names_may_be_expressions_and_declared_outputs_are_not_trusted(path):
    report = dunnock_json("inspect", joining(path, "past + new"))
    assert shapes(report, "inputs")["mask"] == shapes(report)["y"] == ["past + new"]
    assert (report["memory_bytes"], sorted(report["unknown_symbols"])) == (None, ["new", "past"])
    assert "depends on new (fix each with --dim)" in dunnock("inspect", path, "--dim", "past=4").stdout
    fixed = dunnock_json("inspect", path, "--dim", "past=56", "--dim", "new=8")
    assert (shapes(fixed, "inputs")["mask"], fixed["memory_bytes"], fixed["blockers"]) == (["64"], 4 * 64 * 4, [])


def test_an_expression_that_the_inputs_contradict_gets_a_note(path):
    feeds = {"mask": np.ones(5, "f4"), "old": np.ones(2, "f4"), "fresh": np.zeros(3, "f4")}
    done = attempt(joining(path, "past + 1"), feeds)
    assert "is 5, though the file declares past + 1, which is 3" in done.stderr
    np.testing.assert_array_equal(np.load(path.parent / "out/y.npy"), [1, 1, 0, 0, 0])
    assert "node 'masking'" in refusal(path, {**feeds, "mask": np.ones(4, "f4")})


def test_dim_must_name_a_symbol_once(path):
    joining(path, "total")
    assert (
        "no symbol 'tota'; its symbols are: total, past, new"
        in dunnock("inspect", path, "--dim", "tota=1", check=False).stderr
    )
    assert "cannot be negative" in dunnock("inspect", path, "--dim", "new=-1", check=False).stderr
    clash = dunnock("inspect", path, "--dim", "new=8", "--dim", "past=56", "--dim", "total=60", check=False)
    assert (clash.returncode, "64" in clash.stderr, "60" in clash.stderr) == (1, True, True)
    for words in (["new"], ["new=1.5"], ["=1"], ["new=1", "--dim", "new=2"]):
        assert dunnock("inspect", path, "--dim", *words, check=False).returncode == 2


def test_a_shape_that_needs_an_inputs_value_is_imported_again(path):
    save(
        path,
        graph_of([node("ReduceSum", ["x", "axes"], ["y"])], [value("x", ["a", "b"]), value("axes", [1], INT64)], ["y"]),
    )
    feeds = {"x": np.arange(6, dtype="f4").reshape(2, 3), "axes": np.array([1])}
    assert_like_runtime(path, feeds)
    assert "imported again with its small inputs as constants" in attempt(path, feeds).stderr


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("rows", [0, 3])
def test_outputs_may_be_sized_by_data_or_be_inputs_or_each_other(path, device, rows):
    nodes = [
        node("NonZero", ["x"], ["found"]),
        node("Identity", ["found"], ["again"]),
        node("Identity", ["x"], ["same"]),
    ]
    save(path, graph_of(nodes, [value("x", ["n", 4])], ["found", "again", "same"]))
    assert_like_runtime(path, {"x": np.eye(rows, 4, dtype="f4")}, "--device", device)
    assert dunnock_json("inspect", path)["unknown_symbols"] == ["n"]


def test_inspect_counts_what_is_folded(path):
    nodes = [node("Shape", ["x"], ["s"]), node("Expand", ["x", "s"], ["e"]), node("Neg", ["e"], ["y"], name="flip")]
    report = dunnock_json("inspect", save(path, graph_of(nodes, [value("x", ["n", None])], ["y"])))
    assert report["ops"]["read"] == {"Shape": 1, "Expand": 1, "Neg": 1}
    assert (report["folded"], report["unraised"]) == ({"Shape": 1, "Expand": 1}, ["flip"])
    assert shapes(report) == {"y": ["n", "x_axis1"]}
    assert "no input 'input_ids'" in report["not_a_decoder"]


# ---- Inputs ----


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"b": None}, "input 'b': it is not given"),
        ({"c": np.zeros(1)}, "no input 'c'; its inputs are: a, b"),
        ({"a": np.zeros((3, 2))}, "input 'a': it is given as F64, and the graph takes F32"),
        ({"a": np.zeros(3, "f4")}, "given with rank 1, and the graph takes 2"),
        ({"a": np.zeros((3, 5), "f4")}, "its axis 1 is given as 5, and the graph takes 2"),
        ({"a": np.zeros((4, 2), "f4")}, "the size 'n' is 4 in input 'a' and 3 in input 'b'"),
    ],
)
def test_inputs_are_checked_against_their_declarations(path, change, words):
    save(path, graph_of([node("Add", ["a", "b"], ["y"])], [value("a", ["n", 2]), value("b", ["n", 1])], ["y"]))
    feeds = {"a": np.zeros((3, 2), "f4"), "b": np.zeros((3, 1), "f4"), **change}
    assert words in refusal(path, {name: array for name, array in feeds.items() if array is not None})


def test_an_initializer_is_its_inputs_default(path):
    save(path, graph_of([node("Neg", ["x"], ["y"])], [value("x", [2])], ["y"], [constant("x", [1, 2], "f4")]))
    assert_like_runtime(path, {})
    assert_like_runtime(path, {"x": np.array([5, 6], "f4")})


def test_a_graph_may_have_many_inputs(path):
    feeds = {f"x{i}": np.full(1, i, "f4") for i in range(100)}
    save(path, graph_of([node("Concat", list(feeds), ["y"], axis=0)], [value(name, [1]) for name in feeds], ["y"]))
    np.testing.assert_array_equal(execute(path, feeds)["y"], range(100))


@pytest.mark.parametrize(
    "kind", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", ml_dtypes.bfloat16]
)
def test_npy_files_of_every_type_and_layout_come_back(path, kind):
    array = (np.arange(24).reshape(2, 3, 4) % 7).astype(kind)
    identity(path, helper.np_dtype_to_tensor_dtype(array.dtype))
    forms = [array, np.asfortranarray(array), array[:, :0], array[1, 1, 1]]
    if isinstance(kind, str):
        forms.append(np.asfortranarray(array.astype(array.dtype.newbyteorder(">"))))
    for form in forms:
        result = execute(path, {"x": form})["y"]
        result = result if isinstance(kind, str) else result.view(kind)
        np.testing.assert_array_equal(result, np.array(form, kind), strict=True)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), version)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (npy_bytes(np.ones(2, "f4"), (2, 0)), ""),
        (npy_bytes(np.ones(2, "f4"), (3, 0)), ""),
        (npy_bytes(np.ones(2, "f4"))[:-1], "7 bytes of elements, and its shape needs 8"),
        (npy_bytes(np.ones(2, "f4"))[:40], "header is damaged"),
        (npy_bytes(np.ones(2, "f4")).replace(b"(2,)", b"(-2)"), "header is damaged"),
        (npy_bytes(np.ones(2, "c8")), "the NumPy type '<c8' is not supported"),
        (npy_bytes(np.ones(2, "f4,i4")), "records are not supported"),
        (npy_bytes(np.ones([1] * 9, "f4")), "rank is over the limit of 8"),
        (b"1.0, 2.0, 3.0, 4.0\n", "it is not a .npy file"),
    ],
    ids=range(9),
)
def test_other_npy_files_are_read_or_named(path, content, words):
    file = path.parent / "a=b.npy"
    file.write_bytes(content)
    done = dunnock("exec", identity(path), "--input", f"x={file}", "-o", path.parent / "new/out", check=False)
    assert (done.returncode, words in done.stderr) == (int(bool(words)), True)
    assert words or np.load(path.parent / "new/out/y.npy").tolist() == [1, 1]


# ---- Outputs ----


def test_output_names_become_distinct_files_inside_the_folder(path):
    names = ["a/b", "a:b", "a_b", "A_B", "a_b_2", "../up", "present.0.key", "結果", "長" * 200, "長" * 201]
    nodes = [node("Constant", [], [name], value_int=index) for index, name in enumerate(names)]
    results = execute(save(path, graph_of(nodes, [], names)), {})
    assert {name: int(array) for name, array in results.items()} == {name: index for index, name in enumerate(names)}
    files = {file.name for file in (path.parent / "out").iterdir()}
    assert len({name.lower() for name in files}) == len(names)
    for kept in ("a_b", "a_b_2", "present.0.key", "結果"):
        assert np.load(path.parent / f"out/{kept}.npy") == names.index(kept)
    assert {file.name for file in path.parent.iterdir()} == {"graph.onnx", "out"}


def test_a_chip_gets_a_note_where_the_named_device_has_none(path, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    words = ("exec", identity(path, shape=[2]), "--input", f"x={tmp_path}/x.npy", "-o", tmp_path, "--soc", 69)
    assert dunnock(*words).stderr == ""
    assert dunnock(*words, "--device", "cpu").stderr == "note: soc has no effect on device 'cpu'\n"
