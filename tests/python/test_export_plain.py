"""`dunnock export` of plain graphs: sizes, run-time lengths, fp16's limits, refusals and files."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest

import npu
from harness import dunnock, dunnock_json
from plain_exports import CPU, Export, refusal, trimmed, write

BOTH_CHIPS = (CPU, npu.SM8550, npu.SM8750)
END = 2**63 - 1
LOWEST = np.finfo(np.float32).min


def ints(*items: int) -> np.ndarray:
    return np.array(items, np.int64)


def floats(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def op_types(export: Export) -> set[str]:
    return {node.op_type for node in onnx.load(export.model, load_external_data=False).graph.node}


# ---- Run-time lengths ----


def test_an_int16_slice_with_a_run_time_start_is_exact(tmp_path: Path) -> None:
    data = np.random.default_rng(0).integers(-32768, 32768, (1, 1, 1, 100), np.int16)
    data[..., [3, -2, -1]] = -32768, 32767, -32768
    text = f"[cut] y = Slice(data, start, [{END}], [3])"
    export = Export(write(tmp_path / "g.onnx", text, {"data": data, "start": ints(0)}))
    assert export.report["padded"] == {"y": "y_shape"}
    assert any(each["node"] == "cut" and "Gather" in each["text"] for each in export.report["rewrites"])
    narrow = [*range(-105, 106), -(2**31), 1 - 2**31, 2**31 - 2, 2**31 - 1]
    export.check(({"data": data, "start": ints(start)} for start in narrow), BOTH_CHIPS)
    wide = [sign * 2**bits + step for sign in (1, -1) for bits in (31, 32, 40, 62) for step in (-3, 0, 7)]
    export.check(({"data": data, "start": ints(start)} for start in [*wide, END, -END, -END - 1]), [CPU])


@pytest.mark.parametrize(("shape", "kind"), [((), np.int64), ((), np.int32), ((1,), np.int32)])
def test_the_start_may_be_a_scalar_or_int32_as_torch_writes_them(tmp_path: Path, shape: tuple, kind: type) -> None:
    """Torch leaves the end int64 beside an int32 start, which ONNX Runtime refuses, so NumPy judges."""
    data = np.arange(-30000, 30000, 600, np.int16).reshape(1, 1, 1, 100)
    first = "Identity(start)" if shape else "Unsqueeze(start, [0])"
    text = f"first = {first} y = Slice(data, first, [{END}], [3], [1])"
    session = Export(write(tmp_path / "g.onnx", text, {"data": data, "start": np.zeros(shape, kind)})).open(npu.SM8750)
    for start in (0, 97, 100, -3, -105, 2**31 - 1, -(2**31)):
        actual = npu.outputs(session, {"data": data, "start": np.full(shape, start, kind)})
        assert trimmed(actual, "y").tolist() == data[..., start:].tolist()


def test_the_npu_names_the_slice_of_the_source_once(tmp_path: Path) -> None:
    feed = {"data": np.zeros((1, 1, 1, 100), np.int16), "start": np.array(3)}
    source = write(tmp_path / "g.onnx", f"at = Unsqueeze(start, [0]) [cut] y = Slice(data, at, [{END}], [3])", feed)
    model = onnx.load(source)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT16
    onnx.save(model, source)
    for name, array in feed.items():
        np.save(tmp_path / name, array)
    given = [word for name in feed for word in ("--input", f"{name}={tmp_path / name}.npy")]
    done = dunnock("exec", source, "--device", "npu", "-o", tmp_path / "out", *given, check=False)
    assert "refuses 1 node: Slice 'cut'" in done.stderr


def test_an_input_with_a_default_stays_an_input(tmp_path: Path) -> None:
    x = np.float32([1, 2, 3, 4])
    defaults = {"start": ints(1), "gain": np.array(2, np.float32)}
    source = write(tmp_path / "g.onnx", "p = Slice(x, start, [9]) y = Mul(p, gain)", {"x": x} | defaults, defaults)
    assert "from input 'start'" in dunnock("inspect", source, "--target", "qnn", check=False).stdout
    export = Export(source)
    assert [each["node"] for each in export.report["caveats"] if "default" in each["text"]] == ["start", "gain"]
    npu.on_simulator(export.model, save_as=tmp_path / "compiled.onnx")
    feed = {"x": x, "start": ints(2), "gain": np.array(3, np.float32)}
    for session in (export.open(CPU), npu.on_simulator(tmp_path / "compiled.onnx")):
        np.testing.assert_allclose(npu.outputs(session, feed)["y"], [9, 12, 0, 0], atol=0.01)


def test_weights_that_are_listed_as_inputs_become_constants_with_a_note(tmp_path: Path) -> None:
    feed = {"x": floats(2, 9)}
    weights = {"w": floats(9, 8), "b": floats(8)}
    export = Export(write(tmp_path / "g.onnx", "y = Gemm(x, w, b)", feed | weights, weights))
    assert [each["node"] for each in export.report["caveats"]] == ["w", "b"]
    assert [port.name for port in onnx.load(export.model).graph.input] == ["x"]
    export.check([feed], [CPU])


def test_r35_a_start_is_frozen_only_on_request(tmp_path: Path) -> None:
    data = np.arange(100, dtype=np.float32)
    source = write(tmp_path / "g.onnx", f"y = Slice(data, start, [{END}])", {"data": data, "start": ints(0)})
    session = Export(source).open(CPU)
    for start, expected in [(10, range(10, 100)), (-3, [97, 98, 99]), (100, [])]:
        assert trimmed(npu.outputs(session, {"data": data, "start": ints(start)}), "y").tolist() == list(expected)
    frozen = Export(source, {"start": 10})
    assert frozen.report["padded"] == {} and any("freezes" in note for note in frozen.report["notes"])
    frozen.check([{"data": data, "start": ints(10)}])


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_both_bounds_may_be_any_int64(tmp_path: Path, step: int) -> None:
    x = np.arange(7, dtype=np.int32)
    export = Export(
        write(tmp_path / "g.onnx", f"y = Slice(x, a, b, [0], [{step}])", {"x": x, "a": ints(0), "b": ints(0)})
    )
    session = export.open(CPU)
    bounds = [-END - 1, -END, -(2**32), -7, -3, -1, 0, 2, 6, 7, 2**32 + 1, END]
    for a in bounds:
        for b in bounds:
            first = max(a, -7) if step < 0 else a  # Unlike Python, ONNX starts a falling slice at 0 at the earliest.
            actual = trimmed(npu.outputs(session, {"x": x, "a": ints(a), "b": ints(b)}), "y")
            assert actual.tolist() == x[first:b:step].tolist(), (a, b)
    narrow = [-(2**31), -8, -2, 0, 3, 9, 2**31 - 2]
    export.check(({"x": x, "a": ints(a), "b": ints(b)} for a in narrow for b in narrow), [npu.SM8750])


READERS = """
    y_mean = ReduceMean(part, [1])
    y_weights = Softmax<axis = 1>(part)
    turned = Transpose<perm = [0, 2, 1]>(part)
    y_gram = MatMul(turned, part)
    y_pairs = MatMul(part, turned)
    y_least = ReduceMin(part, [1])
    y_twice = Concat<axis = 1>(part, part)
    y_flat = Reshape(turned, [-1])
"""
CUTS = {
    "Slice": ("part = Slice(x, a, b, [1])", [{"a": ints(a), "b": ints(b)} for a, b in [(1, 9), (-3, -1), (4, 5)]]),
    "Split": (
        "head, part, tail = Split<axis = 1>(x, sizes)",
        [{"sizes": ints(*sizes)} for sizes in [(1, 8, 0), (6, 2, 1), (4, 1, 4)]],
    ),
    "Gather": (
        "some = Slice(at, [0], count) part = Gather<axis = 1>(x, some)",
        [{"at": ints(-1, 3, -8, 2, 0, 77), "count": ints(count)} for count in (1, 3, 4)],
    ),
    "NonZero": (
        "where = NonZero(keep) at = Squeeze(where, [0]) part = Gather<axis = 1>(x, at)",
        [{"keep": np.isin(np.arange(9), kept)} for kept in ([8], [1, 2, 7], range(1, 9))],
    ),
    "ArgMax": (
        f"a = ArgMax(vote) part = Slice(x, a, [{END}], [1])",
        [{"vote": np.eye(9, dtype=np.float32)[at]} for at in (1, 8)],
    ),
}


@pytest.mark.parametrize("cut", CUTS)
def test_padding_never_reaches_a_result(tmp_path: Path, cut: str) -> None:
    text, cases = CUTS[cut]
    x = floats(2, 9, 4) + 3
    x[:, 0] = np.nan  # No case reads it.
    feeds = [{"x": x, **case} for case in cases]
    Export(write(tmp_path / "g.onnx", text + READERS, feeds[0])).check(feeds, BOTH_CHIPS)


def test_a_length_of_one_broadcasts_and_one_of_zero_is_empty(tmp_path: Path) -> None:
    text = (
        "p = Slice(x, [0], a) q = Slice(x, b, [6]) y = Add(p, q) y_sum = ReduceSum(y) y_all = Concat<axis = 0>(p, x, q)"
    )
    feeds = [{"x": floats(6), "a": ints(a), "b": ints(b)} for a, b in [(1, 2), (4, 5), (3, 3), (0, 5), (0, 6)]]
    Export(write(tmp_path / "g.onnx", text, feeds[0])).check(feeds)


def test_the_mean_of_a_few_elements_of_a_long_axis(tmp_path: Path) -> None:
    feeds = [{"x": np.linspace(0.5, 2, 70000, dtype=np.float32), "n": ints(n)} for n in (1, 2, 273, 274, 3000)]
    Export(write(tmp_path / "g.onnx", "p = Slice(x, [0], n) y = ReduceMean(p)", feeds[0])).check(feeds)


# ---- Sizes ----

CACHE = "present = Concat<axis = 1>(cache, rows) keys = Transpose(present) s = MatMul(keys, rows) y = Add(s, mask)"
CACHE_PORTS = {"cache": "float[4, past]", "rows": "float[4, new]", "mask": "float[total, 1]"}


def test_r42_related_sizes_are_derived_and_checked(tmp_path: Path) -> None:
    source = write(tmp_path / "g.onnx", CACHE, CACHE_PORTS)
    export = Export(source, {"new": 8, "total": 64})
    assert export.report["dims"] == {"new": 8, "total": 64, "past": 56}
    export.check([{"cache": floats(4, 56), "rows": floats(4, 8), "mask": floats(64, 1)}])
    empty = Export(source, {"new": 8, "past": 0})
    empty.check([{"cache": floats(4, 0), "rows": floats(4, 8), "mask": floats(8, 1)}])

    message = refusal(source, {"new": 8, "past": 56, "total": 60})
    assert "Add node 'y' needs past + new to equal total, and 56 + 8 is not 60" in message
    assert "past + 8 cannot be 4" in refusal(source, {"new": 8, "total": 4})
    assert refusal(source, {"new": 8}).strip().endswith("follow: past, total")
    assert "no symbol 'nwe'" in refusal(source, {"nwe": 8, "total": 64})


def test_declared_expressions_and_outputs_give_sizes(tmp_path: Path) -> None:
    ports = {"a": "float[past]", "b": "float[new]", "mask": 'float["past + new"]'}
    source = write(tmp_path / "g.onnx", "y = Concat<axis = 0>(a, b) y2 = Neg(mask)", ports)
    model = onnx.load(source)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["total"]))
    onnx.save(model, source)
    assert Export(source, {"new": 2, "total": 7}).report["dims"] == {"new": 2, "total": 7, "past": 5, "past + new": 7}
    assert Export(source, {"past": 2, "past + new": 7}).report["dims"]["new"] == 5


def test_a_size_that_many_values_fit_is_not_guessed(tmp_path: Path) -> None:
    text = "y = Reshape(x, [-1, 4]) cut = Slice(table, [0], [512]) y2 = Add(cut, table)"
    source = write(tmp_path / "g.onnx", text, {"x": "float[n]", "table": "float[m]"})
    assert refusal(source).strip().endswith("follow: n, m")


# ---- The limits of fp16 ----

CENTRE = "mean = ReduceMean(x, [-1]) c = Sub(x, mean)"
NORMS = {
    "fused RMS": "y = RMSNormalization(x, gain)",
    "fused layer": "y = LayerNormalization(x, gain)",
    "with its statistics": "y, y_mean, y_inverse = LayerNormalization(x, gain)",
    "by Pow": "s = Pow(x, two) v = ReduceMean(s, [-1]) e = Add(v, eps) d = Sqrt(e) y = Div(x, d)",
    "by Mul": f"{CENTRE} s = Mul(c, c) v = ReduceMean(s, [-1]) e = Add(eps, v) "
    "d = Sqrt(e) r = Reciprocal(d) y = Mul(r, c)",
    "across rows": "t = Transpose(x) s = Mul(t, t) v = ReduceMean(s, [0]) e = Add(v, eps) d = Sqrt(e) y = Div(t, d)",
    "by ReduceL2": "d = ReduceL2(x, [1]) y = Div(x, d) y2 = ReduceL2<keepdims = 0>(x, [0])",
    "of unit length": "s = Mul(x, x) v = ReduceSum(s, [1]) d = Sqrt(v) y = Div(x, d)",
    "padded": "p = Slice(x, [0], n, [1]) s = Mul(p, p) v = ReduceMean(s, [1]) d = Sqrt(v) y = Div(p, d)",
}


@pytest.mark.parametrize("form", NORMS)
def test_r22_a_norm_does_not_overflow(tmp_path: Path, form: str) -> None:
    x = np.array([[800, -800, 800, -800], [26000, 700, -3, 1], [0.02, -0.01, 0.03, 0]], np.float32)
    constants = {"gain": np.ones(4, np.float32), "two": np.float32(2), "eps": np.float32(1e-5)}
    feed = {"x": x, "n": ints(3)}
    export = Export(write(tmp_path / "g.onnx", NORMS[form], feed, constants))
    export.check([feed])
    assert dunnock_json("inspect", export.model, "--target", "qnn")["blockers"] == []


def test_a_near_miss_is_not_taken_for_a_norm(tmp_path: Path) -> None:
    text = "s = Mul(x, z) v = ReduceMean(s, [1]) d = Sqrt(v) y = Div(x, d) q = Mul(x, x) m = ReduceMean(q, [1])"
    feed = {"x": abs(floats(3, 4)), "z": abs(floats(3, 4, seed=1))}
    export = Export(write(tmp_path / "g.onnx", text + " r = Sqrt(m) y2 = Div(z, r)", feed))
    assert "RMSNormalization" not in op_types(export)
    export.check([feed])


def test_composite_reductions_and_batch_norm_skip_the_padding(tmp_path: Path) -> None:
    text = """p = Slice(x, [0], n, [2]) y = LogSoftmax(p) y2 = ReduceL1(p, [2]) y3 = ReduceL2(p, [0, 2])
              y4 = ReduceSumSquare<keepdims = 0>(p) a = Abs(p) y5 = ReduceLogSum(a, [-1])
              y6 = BatchNormalization(p, scale, bias, mean, variance)"""
    constants = {name: abs(floats(3, seed=seed)) for seed, name in enumerate(["scale", "bias", "mean", "variance"])}
    feeds = [{"x": 10 * floats(2, 3, 6), "n": ints(n)} for n in (1, 4, 6)]
    Export(write(tmp_path / "g.onnx", text, feeds[0], constants)).check(feeds)


def test_r45_attention_is_rewritten(tmp_path: Path) -> None:
    feed = {name: floats(1, 8, 64, seed=seed) for seed, name in enumerate("qkv")}
    text = "y = Attention<is_causal = 1, q_num_heads = 4, kv_num_heads = 4>(q, k, v)"
    export = Export(write(tmp_path / "g.onnx", text, feed))
    assert "Attention" not in op_types(export)
    export.check([feed], BOTH_CHIPS)


@pytest.mark.parametrize("kind", [np.bool_, np.float32])
def test_a_query_that_sees_no_key_gets_zeros(tmp_path: Path, kind: type) -> None:
    seen = np.tri(4, k=-1, dtype=bool)
    mask = seen if kind is np.bool_ else np.where(seen, 0, -np.inf).astype(kind)
    feed = {"mask": mask} | {name: floats(1, 2, 4, 8, seed=seed) for seed, name in enumerate("qkv")}
    export = Export(write(tmp_path / "g.onnx", "y = Attention(q, k, v, mask)", feed))
    y = npu.outputs(export.open(npu.SM8750), feed)["y"]
    assert not y[:, :, 0].any()
    np.testing.assert_allclose(y[:, :, 1], feed["v"][:, :, 0], atol=0.01)


MASKS = {
    "added": "bias = Where(seen, zero, lowest) s = Add(x, bias)",
    "selected": "s = Where(seen, x, lowest)",
    "multiplied": "f = Cast<to = 1>(seen) hidden = Sub(one, f) bias = Mul(hidden, lowest) s = Add(x, bias)",
}


@pytest.mark.parametrize("form", MASKS)
def test_r46_a_mask_of_the_lowest_float_fits_16_bits(tmp_path: Path, form: str) -> None:
    feed = {"x": np.float32([[1, 2, 3], [1, 2, 3]]), "seen": np.array([[1, 1, 0], [0, 0, 0]], bool)}
    constants = {"zero": np.float32(0), "one": np.float32(1), "lowest": LOWEST}
    export = Export(write(tmp_path / "g.onnx", MASKS[form] + " y = Softmax(s)", feed, constants))
    export.check([feed])
    for tensor in onnx.load(export.model).graph.initializer:
        assert np.all(np.abs(onnx.numpy_helper.to_array(tensor) + 0.5) < 32768), tensor.name
    y = npu.outputs(export.open(npu.SM8750), feed)["y"]
    np.testing.assert_allclose(y[0], [0.269, 0.731, 0], atol=2e-3)


def test_a_mild_mask_keeps_hidden_scores_apart(tmp_path: Path) -> None:
    feed = {"x": np.float32([[1, 2, 3], [1, 2, 3]]), "seen": np.array([[1, 1, 0], [0, 0, 0]], bool)}
    constants = {"zero": np.float32(0), "lowest": np.float32(-1e5)}
    export = Export(write(tmp_path / "g.onnx", MASKS["added"] + " y = Softmax(s)", feed, constants))
    export.check([feed], [CPU])
    np.testing.assert_allclose(npu.outputs(export.open(npu.SM8750), feed)["y"][0], [0.269, 0.731, 0], atol=2e-3)


def test_a_huge_constant_that_is_no_mask_keeps_its_value(tmp_path: Path) -> None:
    feed = {"x": floats(3), "seen": np.array([1, 1, 0], bool)}
    export = Export(write(tmp_path / "g.onnx", "y = Where(seen, x, lowest) y2 = Softmax(y)", feed, {"lowest": LOWEST}))
    assert any("past fp16's range" in note for note in export.report["notes"])
    export.check([feed], [CPU])


# ---- Integers ----


def test_int64_is_narrowed_only_where_its_range_allows(tmp_path: Path) -> None:
    text = """y = Mul(x, x) t = Transpose(x) y2 = ReduceSum(t, [0]) y3 = Mod(x, [7]) y4 = Cast<to = 7>(f)
              y5 = Cast<to = 6>(x) y6 = Cast<to = 5>(x) y7 = Less(x, y4)"""
    x = np.random.default_rng(0).integers(-(2**45), 2**45, (9, 8))
    feed = {"x": x, "f": (x / 3).astype(np.float32)}
    export = Export(write(tmp_path / "g.onnx", text, feed))
    assert any("low 32 bits" in note for note in export.report["notes"])
    export.check([feed], [CPU])
    export.check([{"x": x % 4000 - 2000, "f": (x % 999 - 500).astype(np.float32)}])


def test_a_result_that_may_outgrow_32_bits_gets_a_caveat(tmp_path: Path) -> None:
    text = """wide = Cast<to = 7>(x) y_sum = ReduceSum(wide) y_hash = Mul(n, [31]) y_wraps = Mul(x, x)
              y_next = Add(n, [1]) small = Cast<to = 7>(byte) y_fits = Mul(small, small) y_cut = Slice(x, n, [9])"""
    report = Export(write(tmp_path / "g.onnx", text, {"x": "int32[3]", "n": "int64[1]", "byte": "uint8[2]"})).report
    assert [each["node"] for each in report["caveats"] if "past 32" in each["text"]] == ["y_sum", "y_hash", "y_wraps"]


@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_a_sigmoid_may_end_in_five_axes(tmp_path: Path, kind: type) -> None:
    feed = {"x": floats(3, 1, 2, 4, 1).astype(kind)}
    text = "rows = Flatten(x) s = Sigmoid(rows) y = Reshape(s, [3, 1, 2, 4, 1]) y2 = ReduceMin(y, [3])"
    Export(write(tmp_path / "g.onnx", text, feed)).check([feed])


def test_what_the_simulator_miscomputes_as_written(tmp_path: Path) -> None:
    text = """y = Div(n, [4]) y2 = Mod(n, [4]) y3 = Cast<to = 9>(n) y4 = Exp(x) y5 = Softplus(x) y6 = Div(big, big)
              whole = Cast<to = 6>(x) y7 = Cast<to = 1>(whole) y8 = ArgMax(n) y9 = ReduceSum(n) y10 = Pow(x, x0)
              y11, y12 = Split(x, sizes) y13 = Abs(scalar)"""
    feed = {
        "n": ints(-1, -5, 7, 0, 2**24, 2**24 + 1),
        "x": np.float32([-100, -90, 0, 0.75, -1.5, 2]),
        "x0": np.zeros(1, np.float32),
        "big": np.float32([3e4, 5]),
        "sizes": ints(2, 4),
        "scalar": np.array(-32767, np.int16),
    }
    Export(write(tmp_path / "g.onnx", text, feed)).check([feed])


def test_large_angles(tmp_path: Path) -> None:
    feed = {"x": np.linspace(-500, 500, 401, dtype=np.float16).astype(np.float32)}
    Export(write(tmp_path / "g.onnx", "y = Sin(x) y2 = Cos(x)", feed)).check([feed])


@pytest.mark.parametrize("rank", [3, pytest.param(4, marks=pytest.mark.slow)])
def test_every_transpose_of_equal_and_single_axes_before_a_reshape(tmp_path: Path, rank: int) -> None:
    shapes = [shape for shape in itertools.product((1, 2), repeat=rank) if shape.count(2) > 1]
    feed, text = {}, ""
    for i, (shape, perm) in enumerate(itertools.product(shapes, itertools.permutations(range(rank)))):
        feed[f"x{i}"] = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        text += f"t{i} = Transpose<perm = {list(perm)}>(x{i}) y{i} = Reshape(t{i}, [-1]) "
    Export(write(tmp_path / "g.onnx", text, feed)).check([feed])


def test_small_integers_of_five_axes_and_a_scatter_of_int64(tmp_path: Path) -> None:
    text = "y = Transpose(x) y2 = Transpose(z) y3 = Cast<to = 6>(b) s = ScatterND(n, at, new) y4 = Gather(s, at)"
    x = np.int8([-128, 127, 45, -97, 0, 1]).reshape(1, 2, 1, 3, 1)
    feed = {
        "x": x[0],
        "z": x.view(np.uint8),
        "b": x > 0,
        "n": ints(5, 6, 7),
        "at": ints(-1, 0)[:, None],
        "new": ints(8, 9),
    }
    Export(write(tmp_path / "g.onnx", text, feed)).check([feed])


@pytest.mark.parametrize(("depth", "zeros"), [(64, None), (64, np.uint8), (64, np.float32), (40, None)])
def test_packed_weights_stay_packed_where_the_npu_takes_them(tmp_path: Path, depth: int, zeros: type | None) -> None:
    rng = np.random.default_rng(0)
    constants = {"codes": rng.integers(0, 256, (8, 2, 16), np.uint8), "scales": floats(8, 2) / 8}
    if zeros:
        constants["zeros"] = rng.integers(0, 256, (8, 1), zeros) if zeros is np.uint8 else floats(8, 2) + 8
    text = f"y = com.microsoft.MatMulNBits<K = {depth}, N = 8, bits = 4, block_size = 32>(x, {', '.join(constants)})"
    feed = {"x": floats(3, depth)}
    export = Export(write(tmp_path / "g.onnx", text, feed, constants))
    assert ("MatMulNBits" in op_types(export)) == (depth == 64 and zeros is not np.float32)
    export.check([feed])


def test_a_quantized_table_is_unpacked(tmp_path: Path) -> None:
    constants = {"codes": np.random.default_rng(0).integers(0, 256, (5, 16), np.uint8), "scales": floats(5, 2)}
    feed = {"ids": ints(4, -2, 0)}
    text = "y = com.microsoft.GatherBlockQuantized<bits = 4, block_size = 16>(codes, ids, scales)"
    Export(write(tmp_path / "g.onnx", text, feed, constants)).check([feed])


# ---- Refusals and files ----


@pytest.mark.parametrize(
    ("text", "ports", "words"),
    [
        ("[count] y = Range(n, m, one)", {"n": "int64", "m": "int64"}, "Range node 'count': its size"),
        ("[fold] y = ReduceSum(x, axes)", {"x": "float[2, 3]", "axes": "int64[1]"}, "'fold': the result's shape"),
        ("y = Neg(x)", {"x": "double[2]"}, "input 'x': the NPU has no F64"),
        ("y = Neg(x)", {"x": "float[1, 2, 1, 2, 1, 2]"}, "input 'x': it has 6 axes"),
        ("y = Neg(x)", {"x": "int8[1, 2, 1, 3, 1]"}, "at most 4 of I8"),
        ("[far] y = Add(n, [5000000000])", {"n": "int64[2]"}, "Add node 'far': the constant 5000000000"),
        ("[odd] y = Hardmax(x)", {"x": "float[n]"}, "Hardmax is not supported"),
        ("y = NonZero(x) y_shape = Neg(x)", {"x": "float[2]"}, "'y_shape', and that name is taken"),
    ],
)
def test_what_cannot_be_rewritten_is_refused_by_name(tmp_path: Path, text: str, ports: dict, words: str) -> None:
    message = refusal(write(tmp_path / "g.onnx", text, ports, {"one": np.int64(1)}))
    assert words in message and "refusals" not in message


def test_a_bound_or_a_frozen_value_cures_a_refusal(tmp_path: Path) -> None:
    constants = {"zero": np.int64(0), "one": np.int64(1), "most": np.int64(6)}
    text = "m = Min(n, most) y = Range(zero, m, one) y2 = ReduceSum(x, axes)"
    feeds = [{"n": np.array(n), "x": floats(2, 3), "axes": ints(1)} for n in (-2, 4, 99)]
    Export(write(tmp_path / "g.onnx", text, feeds[0], constants), {"axes": 1}).check(feeds)


def test_large_weights_go_to_external_data_once(tmp_path: Path) -> None:
    weights = floats(300, 256) / 16
    feed = {"x": floats(2, 300), "z": floats(2, 256)}
    text = "y = MatMul(x, w) other = Reshape(w, [256, 300]) y2 = MatMul(z, other)"
    export = Export(write(tmp_path / "g.onnx", text, feed, {"w": weights}))
    assert export.model.stat().st_size < 2000
    assert export.model.with_name("model.onnx.data").stat().st_size == weights.nbytes
    onnx.checker.check_model(export.model, full_check=True)
    export.check([feed])


def test_outputs_may_be_inputs_constants_or_each_other(tmp_path: Path) -> None:
    feed = {"x": floats(3), "unused": floats(2)}
    text = "y = Identity(x) y2 = Shape(x) y3 = Neg(x) y4 = Identity(y3) y5 = Slice(x, [2], [1])"
    source = write(tmp_path / "g.onnx", text, feed)
    model = onnx.load(source)
    model.graph.output.append(model.graph.input[0])
    onnx.save(model, source)
    Export(source).check([feed])


def test_the_options_of_language_models_are_refused(tmp_path: Path) -> None:
    source = write(tmp_path / "g.onnx", "y = Neg(x)", {"x": floats(2)})
    done = dunnock("export", source, "-o", tmp_path / "out", "--window", 8, check=False)
    assert done.returncode == 1 and "language model" in done.stderr
