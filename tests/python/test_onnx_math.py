"""ONNX Runtime's own ops through `dunnock exec`, against ONNX Runtime; and the corners of arithmetic."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import dunnock, shared_data
from onnx_graphs import execute, graph_of, refusal, save, session

MICROSOFT = "com.microsoft"
Arrays = list[np.ndarray]


class Node:
    """A model of one node. An operand is an array for a graph input, a TensorProto for a constant, or None.

    `outputs` has a letter for each: y if it is wanted, and - if not. `free` names the symbolic axes of inputs.
    """

    def __init__(self, op, *operands, outputs="y", domain=MICROSOFT, free=None, **attributes):
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
        self.feed = {
            n: np.asarray(x) for n, x in zip(names, operands, strict=True) if isinstance(x, np.ndarray | np.generic)
        }
        constants = []
        for name, operand in zip(names, operands, strict=True):
            if isinstance(operand, TensorProto):
                operand.name = name
                constants.append(operand)
        inputs = []
        for name, x in self.feed.items():
            symbols = (free or {}).get(int(name[1:]), {})
            shape = [symbols.get(axis, size) for axis, size in enumerate(x.shape)]
            inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape))
        results = [f"y{i}" if letter == "y" else "" for i, letter in enumerate(outputs)]
        node = helper.make_node(op, names, results, name="subject", domain=domain, **attributes)
        self.graph = graph_of([node], inputs, filter(None, results), constants)

    def save(self, folder: Path) -> Path:
        return save(folder / "model.onnx", self.graph, opset=23)


def assert_close(actual: Arrays, expected: Arrays) -> None:
    for a, e in zip(actual, expected, strict=True):
        share = {np.dtype(np.float32): 1e-5, np.dtype(np.float16): 4e-3}.get(e.dtype, 0)
        np.testing.assert_allclose(a, e, rtol=0, atol=share * float(np.abs(e).max(initial=0)), strict=True)


@pytest.fixture
def run(tmp_path: Path):
    return lambda node: list(execute(node.save(tmp_path), node.feed).values())


@pytest.fixture
def judge(tmp_path: Path):
    return lambda node: session(node.save(tmp_path)).run(None, node.feed)


@pytest.fixture
def agrees(run, judge):
    return lambda node: assert_close(run(node), judge(node))


@pytest.fixture
def refused(tmp_path: Path):
    def message(node: Node) -> str:
        text = refusal(node.save(tmp_path), node.feed).replace(str(tmp_path), "")
        assert "subject" in text
        return text

    return message


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(7)


@pytest.fixture
def floats(rng):
    return lambda *shape, dtype=np.float32: rng.standard_normal(shape).astype(dtype)


constant = numpy_helper.from_array

# ---- Norms and activations ----


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "op, vectors",
    [
        ("SkipSimplifiedLayerNormalization", 1),
        ("SkipSimplifiedLayerNormalization", 2),
        ("SkipLayerNormalization", 1),
        ("SkipLayerNormalization", 3),
    ],
)
def test_skip_norms(agrees, floats, op, vectors, dtype):
    operands = [floats(*shape, dtype=dtype) for shape in [(2, 3, 8), (2, 3, 8), *[(8,)] * vectors]]
    agrees(Node(op, *operands, outputs="y--y", epsilon=0.25))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(5,), (2, 3), (3, 3, 3), (2, 3, 1, 4, 2)])
def test_batch_norm(agrees, floats, shape, dtype):
    vectors = [abs(floats(shape[1] if len(shape) > 1 else 1, dtype=dtype)) for _ in range(4)]
    agrees(Node("BatchNormalization", floats(*shape, dtype=dtype), *vectors, domain="", epsilon=0.25))


def test_batch_norm_needs_a_number_for_each_channel(refused, floats):
    assert "differ" in refused(Node("BatchNormalization", floats(2, 3), *[floats(1)] * 4, domain=""))


@pytest.mark.parametrize("op, expected", [("ReduceL2", 50000), ("ReduceLogSum", np.log(70000))])
def test_a_reduction_of_halves_may_pass_their_range_on_the_way(run, op, expected):
    assert_close(run(Node(op, np.float16([30000, 40000]), domain="")), [np.float16([expected])])


def test_log_softmax_keeps_small_differences_of_large_scores(run):
    [y] = run(Node("LogSoftmax", np.float32([1e6, 1e6 - 20, -np.inf]), domain=""))
    np.testing.assert_allclose(y, [-np.exp(-20), -20, -np.inf], rtol=1e-6)


def test_a_skip_norm_has_an_epsilon_of_its_own(agrees, floats):
    agrees(Node("SkipSimplifiedLayerNormalization", floats(1, 3, 8) * 1e-5, floats(3, 8) * 1e-5, floats(8)))


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_layer_norm(agrees, floats, axis):
    x = floats(2, 3, 8)
    agrees(Node("SimplifiedLayerNormalization", x, floats(*x.shape[axis:]), domain="", axis=axis, stash_type=1))


@pytest.mark.parametrize(
    "op, biased", [("FastGelu", False), ("FastGelu", True), ("Gelu", False), ("BiasGelu", True), ("QuickGelu", False)]
)
def test_gelus(agrees, floats, op, biased):
    agrees(Node(op, floats(2, 3, 8) * 3, *[floats(8)] * biased))


@pytest.mark.parametrize("full", [False, True])
def test_embed_layer_norm(agrees, floats, rng, full):
    ids, segments, positions = (rng.integers(0, limit, (2, 3), np.int32) for limit in (9, 2, 5))
    mask = np.array([[1, 1, 1], [1, 0, 0]], np.int32)
    operands = [ids, segments, floats(9, 8), floats(5, 8), floats(2, 8), floats(8), floats(8), mask, positions]
    if not full:
        operands[1] = operands[4] = operands[7] = operands[8] = None
    agrees(Node("EmbedLayerNormalization", *operands, outputs="yyy"))


# ---- Rotary embedding and attention ----


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 4, 3, 8)])
@pytest.mark.parametrize("positions", [[5], [[4, 0, 2], [1, 8, 8]]])
@pytest.mark.parametrize("partial", [{}, {"rotary_embedding_dim": 4, "num_heads": 4}])
def test_rotary_embedding(agrees, floats, interleaved, shape, positions, partial):
    tables = [floats(9, 2 if partial else 4) for _ in range(2)]
    agrees(Node("RotaryEmbedding", floats(*shape), np.array(positions), *tables, interleaved=interleaved, **partial))


GQA_INPUTS = [
    "query",
    "key",
    "value",
    "past_key",
    "past_value",
    "last",
    "total",
    "cos",
    "sin",
    "positions",
    "bias",
    "sinks",
    "k_scale",
    "v_scale",
    "q_gain",
    "k_gain",
]


def gqa_operands(floats, batch: int, new: int, past: int, packed: bool = False, pairs: int = 0) -> dict:
    """Four query heads of 32 share two key heads."""
    operands = {
        "query": floats(batch, new, 256 if packed else 128),
        "past_key": floats(batch, 2, past, 32),
        "past_value": floats(batch, 2, past, 32),
        "last": np.full(batch, past + new - 1, np.int32),
        "total": np.int32(past + new),
    }
    if not packed:
        operands |= {"key": floats(batch, new, 64), "value": floats(batch, new, 64)}
    if pairs:
        operands |= {"cos": np.cos(angles := floats(16, pairs) * 3), "sin": np.sin(angles)}
    return operands


def gqa(operands: dict, **attributes) -> Node:
    listed = [operands.get(name) for name in GQA_INPUTS]
    while listed[-1] is None:
        listed.pop()
    free = {i: {0: "batch", 1: "new"} for i in range(3)} | {i: {0: "batch", 2: "past"} for i in (3, 4)}
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "do_rotary": int("cos" in operands)}
    return Node("GroupQueryAttention", *listed, outputs="yyy", free=free, **attributes)


STEPS = pytest.mark.parametrize("batch, new, past", [(2, 5, 0), (2, 1, 6), (1, 3, 4)])


@STEPS
@pytest.mark.parametrize(
    "layout, attributes",
    [
        ({}, {}),
        ({"packed": True, "pairs": 16}, {"scale": 0.3}),
        ({"pairs": 8}, {}),
        ({"pairs": 8}, {"rotary_interleaved": 1}),
        ({}, {"local_window_size": 3}),
        ({}, {"local_window_size": 1}),
        ({}, {"softcap": 0.7}),
        ({}, {"smooth_softmax": 1}),
    ],
)
def test_group_query_attention(agrees, floats, batch, new, past, layout, attributes):
    agrees(gqa(gqa_operands(floats, batch, new, past, **layout), **attributes))


@STEPS
def test_group_query_attention_with_its_rarer_inputs(agrees, floats, rng, batch, new, past):
    operands = gqa_operands(floats, batch, new, past, pairs=16)
    operands |= {"bias": floats(batch, 1, new, past + new), "sinks": floats(4)}
    agrees(gqa(operands | {"positions": rng.integers(0, 10, (batch, new))}, softcap=2.0))


def test_group_query_attention_in_half_precision(agrees, floats):
    agrees(gqa(gqa_operands(lambda *shape: floats(*shape, dtype=np.float16), 1, 3, 4, pairs=16)))


def test_group_query_attention_normalises_heads_before_it_turns_them(run, judge, floats):
    """ONNX Runtime's CPU provider lacks these inputs, so it gets heads that NumPy has normalised."""
    operands = gqa_operands(floats, 1, 3, 4, pairs=16)
    gains = {"q_gain": floats(32), "k_gain": floats(32)}
    actual = run(gqa(operands | gains, qk_norm_epsilon=0.5))
    for name, gain in zip(("query", "key"), gains.values(), strict=True):
        heads = operands[name].reshape(1, 3, -1, 32)
        operands[name] = (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 0.5) * gain).reshape(1, 3, -1)
    assert_close(actual, judge(gqa(operands)))


def test_group_query_attention_takes_a_first_prompt_that_ends_in_padding(run, judge, floats):
    node = gqa(gqa_operands(floats, 2, 5, 0, pairs=16) | {"last": np.array([4, 2], np.int32)})
    actual, expected = run(node)[0], judge(node)[0]
    assert_close([actual[0], actual[1, :3]], [expected[0], expected[1, :3]])


@pytest.mark.parametrize(
    "change, attributes, named",
    [
        ({"last": np.array([6, 4], np.int32)}, {}, "unequal length"),
        ({"last": np.array([3, 3], np.int32), "total": np.int32(4)}, {}, "longer than its contents"),
        ({"k_scale": np.ones(1, np.float32)}, {}, "k_scale"),
        ({}, {"sliding_window_cache": 1}, "sliding_window_cache"),
        ({}, {"causal": 0}, "causal"),
        ({}, {"not_yet_invented": 1}, "not_yet_invented"),
        ({}, {"softcap": 2}, "softcap"),
    ],
)
def test_group_query_attention_refuses_what_it_cannot_honour(refused, floats, change, attributes, named):
    assert named in refused(gqa(gqa_operands(floats, 2, 1, 6) | change, **attributes))


def padding_mask(rng, rank: int, new: int, total: int) -> np.ndarray | None:
    if rank < 2:
        return np.array([total, total - 1], np.int32) if rank else None
    mask = rng.integers(0, 2, (2, total) if rank == 2 else (2, new, total), np.int32)
    mask[..., 0] = 1
    return mask


@pytest.mark.parametrize("mask_rank", range(4))
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(agrees, floats, rng, mask_rank, unidirectional):
    new = [floats(2, 3, 16) for _ in range(3)]
    extra = [floats(48), padding_mask(rng, mask_rank, 3, 7), floats(1, 2, 3, 7), floats(2, 2, 4, 8), floats(2, 2, 4, 8)]
    agrees(Node("MultiHeadAttention", *new, *extra, outputs="yyy", num_heads=2, unidirectional=unidirectional))


@pytest.mark.parametrize("keys, values", [((2, 5, 16), (2, 5, 24)), ((2, 2, 5, 8), (2, 2, 5, 8))])
def test_multi_head_attention_across_sequences(agrees, floats, keys, values):
    agrees(Node("MultiHeadAttention", floats(2, 3, 16), floats(*keys), floats(*values), num_heads=2, scale=0.2))


@pytest.mark.parametrize("mask_rank", range(4))
def test_attention_with_its_projection(agrees, floats, rng, mask_rank):
    operands = [
        floats(2, 3, 12),
        floats(12, 48) / 3,
        floats(48),
        padding_mask(rng, mask_rank, 3, 7),
        floats(2, 2, 2, 4, 8),
    ]
    agrees(Node("Attention", *operands, outputs="yy", num_heads=2, unidirectional=1))


def test_attention_with_wider_values(agrees, floats):
    operands = [floats(2, 3, 12), floats(12, 56) / 3, floats(56), None, None, floats(2, 2, 3, 3)]
    agrees(Node("Attention", *operands, num_heads=2, qkv_hidden_sizes=[16, 16, 24]))


@pytest.mark.parametrize("past", [0, 4])
def test_a_gpt2_that_onnx_runtime_has_fused(floats, tmp_path, past):
    model = Path(shutil.copy(shared_data("onnx/tiny-random-gpt2-fp32/past.onnx"), tmp_path))
    runtime = session(model)
    feed = {
        "input_ids": np.array([[5, 99, 17]], np.int32),
        "position_ids": np.arange(past, past + 3, dtype=np.int32)[None],
        "attention_mask": np.ones((1, past + 3), np.int32),
    }
    feed |= {port.name: floats(2, 1, 4, past, 8) for port in runtime.get_inputs() if port.name.startswith("past")}
    assert_close(list(execute(model, feed).values()), runtime.run(None, feed))


# ---- Quantized weights ----


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("depth, block", [(96, 32), (40, 16), (300, 256)])
@pytest.mark.parametrize("zeros", ["absent", "packed"])
def test_mat_mul_nbits(agrees, floats, rng, bits, depth, block, zeros):
    blocks = -(-depth // block)
    codes = rng.integers(0, 256, (5, blocks, block * bits // 8), np.uint8)
    points = constant(rng.integers(0, 256, (5, -(-blocks * bits // 8)), np.uint8)) if zeros == "packed" else None
    operands = [floats(2, 19, depth), constant(codes), constant(floats(5, blocks)), points, None, constant(floats(5))]
    agrees(Node("MatMulNBits", *operands, K=depth, N=5, bits=bits, block_size=block))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_mat_mul_nbits_with_float_zero_points(agrees, floats, rng, dtype):
    weights = [rng.integers(0, 256, (5, 3, 16), np.uint8), floats(5, 3, dtype=dtype), floats(5, 3, dtype=dtype) + 8]
    agrees(Node("MatMulNBits", floats(3, 96, dtype=dtype), *map(constant, weights), K=96, N=5, bits=4, block_size=32))


def nines_padded_with_fifteens(rows: int, *more) -> Node:
    codes = np.tile(np.array([0x99] * 20 + [0xFF] * 12, np.uint8).reshape(2, 16), (6, 1, 1))
    weights = [constant(codes), constant(np.full(12, 0.5, np.float32))]
    return Node("MatMulNBits", np.ones((rows, 40), np.float32), *weights, *more, K=40, N=6, bits=4, block_size=32)


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_r29_the_padding_of_a_last_block_counts_for_nothing(run, rows):
    np.testing.assert_array_equal(
        run(nines_padded_with_fifteens(rows))[0], np.full((rows, 6), 20, np.float32), strict=True
    )


def test_r40_shapes_are_known_past_mat_mul_nbits(run, judge, floats, rng, tmp_path):
    weights = [constant(rng.integers(0, 256, (96, 2, 16), np.uint8)), constant(floats(96, 2))]
    node = Node("MatMulNBits", floats(1, 8, 64), *weights, free={0: {1: "S"}}, K=64, N=96, bits=4, block_size=32)
    graph = node.graph
    graph.initializer.append(constant(np.array([1, -1, 6, 16]), "shape"))
    graph.node.append(helper.make_node("Reshape", ["y0", "shape"], ["heads"]))
    graph.output[0].name = "heads"
    actual = run(node)
    assert actual[0].shape == (1, 8, 6, 16)
    assert_close(actual, judge(node))
    assert "[1, S, 6, 16]" in dunnock("inspect", tmp_path / "model.onnx").stdout


def test_rare_forms_of_quantized_weights_are_refused_by_name(refused, floats):
    assert "g_idx" in refused(nines_padded_with_fifteens(1, None, constant(np.zeros(40, np.int32))))
    assert "must have 6 elements" in refused(nines_padded_with_fifteens(1, constant(np.zeros(5, np.uint8))))
    assert "MatMulBnb4" in refused(Node("MatMulBnb4", floats(1, 16), np.zeros(8, np.uint8), floats(1), K=16, N=1))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [False, True])
def test_gather_block_quantized_bytes(agrees, floats, rng, bits, zeros):
    data = constant(rng.integers(0, 256, (7, 48 * bits // 8), np.uint8))
    points = [constant(rng.integers(0, 256, (7, -(-3 * bits // 8)), np.uint8))] * zeros
    indices = np.array([[6, 0, -2], [3, 3, 1]])
    agrees(Node("GatherBlockQuantized", data, indices, constant(floats(7, 3)), *points, bits=bits, block_size=16))


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("gather_axis, quantize_axis, blocks", [(0, 1, (21, 3)), (1, 0, (2, 40)), (1, 1, (21, 3))])
def test_gather_block_quantized_nibbles(agrees, floats, rng, kind, zeros, gather_axis, quantize_axis, blocks):
    def nibbles(rows: int, columns: int) -> TensorProto:
        return TensorProto(data_type=kind, dims=(rows, columns), raw_data=rng.bytes((rows * columns + 1) // 2))

    operands = [
        nibbles(21, 40),
        np.array([20, 0, -2], np.int32),
        constant(floats(*blocks)),
        *[nibbles(*blocks)] * zeros,
    ]
    agrees(Node("GatherBlockQuantized", *operands, block_size=16, gather_axis=gather_axis, quantize_axis=quantize_axis))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_mat_mul_integer_with_a_zero_point_for_each_column(run, rng, dtype):
    a, b, a_zero, b_zero = (rng.integers(0, 256, shape).astype(dtype) for shape in [(2, 3, 21), (21, 5), (), (5,)])
    expected = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    assert_close(run(Node("MatMulInteger", a, b, a_zero, b_zero, domain="")), [expected])


# ---- Corners of the standard ops that ONNX's own cases leave out ----

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("known_at_load", [False, True])
@pytest.mark.parametrize(
    "op, a, b, expected",
    [
        ("Div", [7, LOWEST, -7], [0, -1, 2], [0, LOWEST, -3]),
        ("Mod", [7, LOWEST, -7], [0, -1, 2], [0, 0, 1]),
        ("Add", [HIGHEST], [1], [LOWEST]),
        ("Sub", [LOWEST], [1], [HIGHEST]),
        ("Mul", [HIGHEST], [HIGHEST], [1]),
        ("Pow", [3, 2, -1, 0, 2], [39, -1, -3, -1, HIGHEST], [3**39, 0, -1, 0, 0]),
        ("Max", [2**53, LOWEST], [2**53 + 1, 0], [2**53 + 1, 0]),
    ],
)
def test_integer_arithmetic_is_exact_and_defined_everywhere(run, op, a, b, expected, known_at_load):
    operands = [constant(np.array(x)) if known_at_load else np.array(x) for x in (a, b)]
    assert run(Node(op, *operands, domain=""))[0].tolist() == expected


def test_the_upper_half_of_u64_is_not_negative(run):
    big, small = np.array([2**64 - 2], np.uint64), np.array([2], np.uint64)
    assert run(Node("Div", big, small, domain=""))[0].tolist() == [2**63 - 1]
    assert run(Node("Greater", big, small, domain=""))[0].tolist() == [True]
    assert run(Node("Cast", big, domain="", to=TensorProto.DOUBLE))[0].tolist() == [2.0**64]


def test_a_scattered_mean_of_integers_does_not_overflow(run):
    data, updates = np.array([HIGHEST, LOWEST, 4]), np.array([HIGHEST, HIGHEST - 4, LOWEST + 3])
    node = Node("ScatterND", data, np.array([[0], [0], [1]]), updates, domain="", reduction="mean")
    assert run(node)[0].tolist() == [(3 * HIGHEST - 4) // 3, (2 * LOWEST + 3) // 2, 4]


def test_attention_gives_zeros_to_a_query_that_sees_nothing_but_does_not_hide_nan(run, floats):
    queries = floats(1, 1, 3, 4)
    queries[0, 0, 1, 0] = np.nan
    mask = np.array([[False, False], [True, True], [False, True]])
    values = floats(1, 1, 2, 4)
    actual = run(Node("Attention", queries, floats(1, 1, 2, 4), values, mask, domain=""))[0]
    np.testing.assert_array_equal(actual[0, 0], [np.zeros(4), np.full(4, np.nan), values[0, 0, 1]])


def test_floats_out_of_range_cast_to_integers(run):
    x = np.array([np.nan, np.inf, -1e30, -2.9], np.float32)
    assert run(Node("Cast", x, domain="", to=TensorProto.INT64))[0].tolist() == [0, HIGHEST, LOWEST, -2]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize(
    "a, b",
    [((2, 1, 3, 37), (4, 37, 5)), ((37,), (2, 37, 5)), ((2, 3, 37), (37,)), ((3, 0), (0, 5)), ((0, 3, 4), (4, 5))],
)
def test_mat_mul_broadcasts_like_numpy(run, rng, dtype, a, b):
    left, right = (rng.integers(-4, 5, shape).astype(dtype) for shape in (a, b))
    assert_close(run(Node("MatMul", left, right, domain="")), [left @ right])


def test_symbolic_sizes_that_clash_in_a_run_are_refused(refused, floats):
    free = {0: {1: "m"}, 1: {0: "n"}}
    assert "4 and 5" in refused(Node("MatMul", floats(3, 4), floats(5, 2), domain="", free=free))
    assert "broadcast" in refused(Node("Add", floats(3, 4), floats(5), domain="", free=free))
