"""Language models as static graphs. Transformers judges them on the CPU provider, and that judges the simulator."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

import npu
from distances import relative_error, rms_error
from harness import Argument, driver, dunnock, dunnock_json, run
from onnx_decoders import LOWEST, Decoder, runtime_logits, write_decoder
from onnx_graphs import graph_of, save, session, value
from tiny_gpt2 import write_gpt2
from tiny_models import CORPUS, FAMILIES, our_logits, reference_logits, seeded_tokens, tiny_model

SLOW = pytest.mark.slow
TOKENS = seeded_tokens(30)
TURNS = [TOKENS[:11], TOKENS[11:12], TOKENS[12:29], TOKENS[29:]]
SMALL = ("--window", 8, "--context", "16,32")
LONG = seeded_tokens(101, seed=1)
WINDOWS = [LONG[:100]]  # A whole window of 64, and a padded one.
WINDOWS_AND_TOKEN = [*WINDOWS, LONG[100:]]


def export(model: Path, folder: Path, *flags: Argument) -> dict:
    return dunnock_json("export", model, "-o", folder, "--threads", 1, *flags)


def on_cpu(folder: Path, turns: list[list[int]] = TURNS) -> np.ndarray:
    return our_logits(folder, turns, "--device", "cpu", "--threads", 1)


def manifest(folder: Path) -> dict:
    return json.loads((folder / "pipeline.json").read_text())


def changed(model: Path, folder: Path, name: str, change) -> Path:
    """A copy in which `change` has been applied to each tensor whose name holds `name`."""
    shutil.copytree(model, folder)
    tensors = load_file(folder / "model.safetensors")
    tensors |= {key: change(tensor).astype("f4") for key, tensor in tensors.items() if name in key}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture(scope="module")
def uint16(tmp_path_factory: pytest.TempPathFactory) -> tuple[Argument, ...]:
    """The flags. The text is of seeded characters, so that it has most of the tokens."""
    text = tmp_path_factory.mktemp("calibration") / "text.txt"
    text.write_text("".join(np.random.default_rng(0).choice(list(CORPUS), 600)) + CORPUS, encoding="utf-8")
    return ("--activations", "uint16", "--calibration", text)


# ---- Graphs ----


@pytest.mark.parametrize("family", FAMILIES)
def test_f32_graphs_equal_transformers(family: str, tmp_path: Path) -> None:
    model = tiny_model(family)
    report = export(model, tmp_path / "out", "--weights", "f32", *SMALL)
    assert report["graphs"] == ["window_16.onnx", "token_16.onnx", "window_32.onnx", "token_32.onnx"]
    assert relative_error(on_cpu(tmp_path / "out"), reference_logits(model, TOKENS)) < 1e-5
    assert manifest(tmp_path / "out")["movable"]
    onnx.checker.check_model(tmp_path / "out" / "window_16.onnx", full_check=True)


def test_gpt2_equals_transformers(tmp_path: Path) -> None:
    export(write_gpt2(tmp_path / "gpt2"), tmp_path / "out", "--weights", "f32", *SMALL)
    assert relative_error(on_cpu(tmp_path / "out"), reference_logits(tmp_path / "gpt2", TOKENS)) < 1e-5
    assert not manifest(tmp_path / "out")["movable"]


@pytest.mark.parametrize(
    "decoder",
    [
        Decoder(rope="interleaved", angles="table"),
        Decoder(rope="interleaved", pairs=3),
        Decoder(pairs=2, gain=1.2, angles="doubled table"),
        Decoder(angles="none"),
        Decoder(fused={}, size=16, pairs=8),
    ],
    ids=["interleaved", "interleaved in part", "halves in part", "no positions", "GroupQueryAttention"],
)
def test_every_kind_of_rope_equals_onnx_runtime(decoder: Decoder, tmp_path: Path) -> None:
    tokens = seeded_tokens(20, vocabulary=40)
    export(write_decoder(tmp_path, decoder), tmp_path / "out", "--weights", "f32", *SMALL)
    actual = on_cpu(tmp_path / "out", [tokens[:19], tokens[19:]])
    assert relative_error(actual, runtime_logits(tmp_path, [(0, tokens)])) < 1e-4


def test_unraised_nodes_are_refused_by_name(tmp_path: Path) -> None:
    model = write_decoder(tmp_path, Decoder(change="alibi"))
    unraised = dunnock_json("inspect", model)["unraised"]
    done = dunnock("export", model, "-o", tmp_path / "out", check=False)
    assert done.returncode == 1 and "unraised nodes cannot go into a static graph" in done.stderr
    assert f"'{unraised[0]}'" in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["config.json", "model.onnx"]


@pytest.mark.parametrize("text", [pytest.param((), id="float"), pytest.param((CORPUS,), id="uint16", marks=SLOW)])
def test_a_model_over_the_size_limit_is_split_and_gives_the_same(text: tuple[str, ...], tmp_path: Path) -> None:
    results = []
    for limit, count in [(0, 1), (130_000 if not text else 65_000, 2), (1, 6)]:
        run(driver("export_split"), tiny_model(), tmp_path / "out", limit, *text)
        stages = [stage for stage in manifest(tmp_path / "out")["stages"] if stage["step"] == "window"]
        assert len(stages) == count
        results.append(on_cpu(tmp_path / "out"))
    assert [stage["head"] for stage in stages] == [False] * 5 + [True]
    assert max(relative_error(result, results[0]) for result in results) < 1e-5


def test_scores_are_scaled_before_they_can_overflow_fp16(tmp_path: Path) -> None:
    model = changed(tiny_model("qwen2"), tmp_path / "model", "_proj.bias", lambda bias: np.full_like(bias, 80))
    export(model, tmp_path / "out", "--weights", "f32", *SMALL)
    graph = onnx.load(tmp_path / "out" / "window_16.onnx")
    products = [node.output[0] for node in graph.graph.node if node.name.startswith("Attention")]
    graph.graph.output.extend(onnx.ValueInfoProto(name=name) for name in products if "MatMul" in name)
    runtime = npu.on_cpu(graph.SerializeToString())
    feed = {spec.name: np.full(spec.shape, "position" in spec.name, "f4") * 0.5**0.5 for spec in runtime.get_inputs()}
    largest = max(np.abs(result).max() for result in npu.outputs(runtime, feed).values())
    assert largest < 65504 < largest * 16**0.5


# ---- Weights ----


@pytest.mark.parametrize(("weights", "slack"), [("f16", 1.5), ("q8", 1.1), ("q4", 1.2)])
def test_weights_lose_no_more_than_on_the_cpu(weights: str, slack: float, tmp_path: Path) -> None:
    model = tiny_model("qwen2", tie_word_embeddings=True)
    flags = ("--weights", weights, "--group", 32)
    report = export(model, tmp_path / "out", *flags, *SMALL)
    assert (report["weights"], report["notes"]) == (weights, [])
    expected = reference_logits(model, TOKENS)
    dynamic = our_logits(model, TURNS, *flags, "--device", "reference", "--kv", "f16")
    assert rms_error(on_cpu(tmp_path / "out"), expected) < slack * rms_error(dynamic, expected)


@pytest.mark.parametrize("weights", ["f32", "q4"])
def test_a_tied_embedding_is_stored_once_and_contexts_add_no_weights(weights: str, tmp_path: Path) -> None:
    def size(tied: bool, contexts: str) -> int:
        export(
            tiny_model("qwen2", **({"tie_word_embeddings": True} if tied else {})),
            tmp_path / "out",
            "--weights",
            weights,
            "--window",
            8,
            "--context",
            contexts,
        )
        return (tmp_path / "out" / "weights.bin").stat().st_size

    assert size(False, "32") - size(True, "32") == 384 * (64 * 4 if weights == "f32" else 64 + 4)
    assert size(True, "8,16,24,32") == size(True, "32")


def test_a_packed_model_keeps_its_values_and_its_tokenizer(tmp_path: Path) -> None:
    """Its groups of 64 do not divide a depth of 160, so each is cut in two."""
    model, packed = tiny_model(), tmp_path / "model.dnk"
    dunnock("convert", model, "-o", packed, "--weights", "q8")
    assert export(packed, tmp_path / "out", "--kv", "f32", *SMALL)["notes"] == []
    expected = our_logits(packed, TURNS, "--device", "reference", "--kv", "f32")
    assert relative_error(on_cpu(tmp_path / "out"), expected) < 1e-5
    chat = tmp_path / "chat.json"
    chat.write_text(json.dumps([{"role": "user", "content": "Hello there! 你好"}]))
    assert dunnock_json("tokenize", tmp_path / "out", "--messages", chat) == dunnock_json(
        "tokenize", model, "--messages", chat
    )


@pytest.mark.parametrize(("bits", "with_zeros"), [(4, True), (4, False), (8, True)])
def test_mat_mul_nbits_weights_stay_as_they_are(bits: int, with_zeros: bool, tmp_path: Path) -> None:
    """With scales that are negative, and that no F16 holds. Three blocks leave half a byte of zero points over."""
    random = np.random.default_rng(0)
    model = onnx.load(write_decoder(tmp_path, Decoder()) / "model.onnx")
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    projections = [
        node for node in model.graph.node if node.op_type == "MatMul" and shapes.get(node.input[1]) == [48, 24]
    ]
    assert len(projections) == 2
    for node in projections:
        parts = {
            "codes": random.integers(256, size=(24, 3, 2 * bits), dtype="u1"),
            "scales": random.normal(0, 0.3 / 2**bits, (24, 3)).astype("f4"),
        }
        if with_zeros:
            parts["zeros"] = random.integers(256, size=(24, 2 if bits == 4 else 3), dtype="u1")
        tensors = [onnx.numpy_helper.from_array(part, f"{node.name}.{kind}") for kind, part in parts.items()]
        model.graph.initializer.extend(tensors)
        inputs = [node.input[0], *(tensor.name for tensor in tensors)]
        sizes = {"K": 48, "N": 24, "bits": bits, "block_size": 16}
        node.CopyFrom(onnx.helper.make_node("MatMulNBits", inputs, node.output, domain="com.microsoft", **sizes))
    onnx.save(model, tmp_path / "model.onnx")
    notes = export(tmp_path, tmp_path / "out", "--weights", f"q{bits}", *SMALL)["notes"]
    assert not any("twice" in note for note in notes)

    def products(path: Path) -> list[np.ndarray]:
        """Of each MatMulNBits with the identity, by ONNX Runtime."""
        whole, found = onnx.load(path), []
        for node in [node for node in whole.graph.node if node.op_type == "MatMulNBits"]:
            graph = graph_of(
                [node], [value(node.input[0], [1, 48, 48])], list(node.output), list(whole.graph.initializer)
            )
            save(tmp_path / "one.onnx", graph)
            found += session(tmp_path / "one.onnx").run(None, {node.input[0]: np.eye(48, dtype="f4")[None]})
        return found

    assert np.array_equal(products(tmp_path / "out" / "token_16.onnx"), products(tmp_path / "model.onnx"))


def test_a_change_of_weights_is_noted(tmp_path: Path) -> None:
    packed = tmp_path / "model.dnk"
    dunnock("convert", tiny_model(), "-o", packed, "--weights", "q4", "--group", 32)
    (note,) = export(packed, tmp_path / "out", *SMALL)["notes"]
    assert "14 matrices arrived as q4 and are quantized twice, because the NPU takes only whole zero points" in note
    (note,) = export(tiny_model(), tmp_path / "out", "--weights", "e0m4", *SMALL)["notes"]
    assert "q4, not e0m4" in note
    assert note in dunnock("logits", tmp_path / "out", "--tokens", "1", "-o", tmp_path / "logits.npy").stderr
    notes = export(write_decoder(tmp_path, Decoder()), tmp_path / "out", "--weights", "q4", *SMALL)["notes"]
    assert any("have f16 weights: no block divides a depth of 24" in note for note in notes)


@pytest.mark.parametrize("weights", ["q4", "q8"])
def test_the_scales_of_tiny_weights_survive_fp16(weights: str, tmp_path: Path) -> None:
    model = changed(tiny_model(), tmp_path / "model", "o_proj", lambda weight: weight * 1e-6)
    export(model, tmp_path / "out", "--weights", weights, *SMALL)
    tensors = onnx.load(tmp_path / "out" / "token_16.onnx").graph.initializer
    scales = np.concatenate([onnx.numpy_helper.to_array(t).ravel() for t in tensors if t.name.startswith("scales_")])
    assert 0 < scales.min() < 1e-6 and (scales.astype("f2") == scales).all()


@pytest.mark.parametrize(("weight", "words"), [(np.nan, "not finite"), (1e6, "too large for q8")])
def test_a_weight_that_cannot_be_stored_is_named(weight: float, words: str, tmp_path: Path) -> None:
    model = changed(tiny_model(), tmp_path / "model", "1.mlp.up_proj", lambda matrix: np.full_like(matrix, weight))
    done = dunnock("export", model, "-o", tmp_path / "out", check=False)
    assert done.returncode == 1 and words in done.stderr and "1.mlp.up_proj" in done.stderr
    assert os.listdir(tmp_path) == ["model"]


# ---- uint16 activations ----


@pytest.mark.parametrize("weights", ["q8", "q4"])
def test_uint16_graphs_have_integer_ports_and_stay_near_float(weights: str, uint16: tuple, tmp_path: Path) -> None:
    model = tiny_model("qwen2", tie_word_embeddings=True)
    same_weights = uint16[2:] if weights == "q4" else ()  # The text calibrates q4 weights too.
    export(model, tmp_path / "float", "--weights", weights, *SMALL, *same_weights)
    export(model, tmp_path / "out", "--weights", weights, *SMALL, *uint16)
    assert rms_error(on_cpu(tmp_path / "out"), on_cpu(tmp_path / "float")) < 0.05
    assert sorted(os.listdir(tmp_path / "out")) == sorted(os.listdir(tmp_path / "float"))
    graph = onnx.load(tmp_path / "out" / "window_32.onnx").graph
    for port in [*graph.input, *graph.output]:
        is_cache = port.name.startswith(("past_", "new_"))
        assert port.type.tensor_type.elem_type == (onnx.TensorProto.UINT8 if is_cache else onnx.TensorProto.UINT16)
    quantized = {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    assert all(node.output[0] in quantized for node in graph.node if not node.op_type.endswith("uantizeLinear"))
    assert any(node.op_type == "MatMulNBits" for node in graph.node) == (weights == "q4")


def test_r46_a_mask_of_the_lowest_float_still_hides_its_scores(uint16: tuple, tmp_path: Path) -> None:
    """In integers too, and where scores are too far apart for a mask of -100."""
    tokens = seeded_tokens(8, vocabulary=40)
    write_decoder(tmp_path, Decoder(penalty=LOWEST, scale=10))
    vocabulary = {letter: i for i, letter in enumerate(sorted(set(CORPUS))[:40])}
    tokenizer = {"model": {"type": "BPE", "vocab": vocabulary, "merges": [], "unk_token": " "}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    for flags in [("--weights", "f16"), uint16]:
        export(tmp_path, tmp_path / "out", *SMALL, *flags)
        assert -65504 < manifest(tmp_path / "out")["masked"] < -200
        first, second = (on_cpu(tmp_path / "out", [tokens[:3] + rest]) for rest in (tokens[3:], tokens[:2:-1]))
        assert np.isfinite(first).all() and (first[:3] == second[:3]).all()
        assert relative_error(first[:1], runtime_logits(tmp_path, [(0, tokens[:1])])) < 0.03


def test_calibration_says_what_it_lacks(uint16: tuple, tmp_path: Path) -> None:
    (tmp_path / "short.txt").write_text("Hello there!")
    for model, flags, words in [
        (tiny_model(), (*uint16[:3], tmp_path / "short.txt"), "under one window of 64"),
        (tiny_model(), (*uint16, "--weights", "f16"), "need q8 or q4 weights"),
        (tiny_model(), (*uint16, "--kv", "f16"), "have a uint8 cache"),
        (write_decoder(tmp_path, Decoder()), uint16, "calibration needs the tokenizer"),
    ]:
        done = dunnock("export", model, "-o", tmp_path / "out", *flags, check=False)
        assert done.returncode == 1 and words in done.stderr


# ---- The simulator, at the real window: some faults of the NPU begin at row 32 ----


def simulated_error(model: Path, folder: Path, *flags: Argument, turns: list[list[int]] = WINDOWS) -> float:
    pytest.importorskip("onnxruntime_qnn")
    export(model, folder, "--window", 64, "--context", 128, *flags)
    return relative_error(our_logits(folder, turns, "--device", "npu", "--no-cache"), on_cpu(folder, turns))


STEPS = [pytest.param(WINDOWS, id="windows"), pytest.param(WINDOWS_AND_TOKEN, id="token", marks=SLOW)]


@pytest.mark.parametrize("turns", STEPS)
@pytest.mark.parametrize(("family", "weights"), [("qwen3", "f32"), ("llama", "q8"), ("qwen2", "q4")])
def test_each_form_of_weights_on_the_simulator(family: str, weights: str, turns: list, tmp_path: Path) -> None:
    """The next two tests have f16."""
    model = tiny_model(family, num_hidden_layers=1)
    assert simulated_error(model, tmp_path / "out", "--weights", weights, turns=turns) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(("heads", "kv_heads", "size"), [(1, 1, 64), (2, 1, 64), (64, 64, 2), (4, 4, 4)])
def test_equal_axes_on_the_simulator(heads: int, kv_heads: int, size: int, tmp_path: Path) -> None:
    """The HTP skips some Transposes of equal axes beside an axis of size 1. The window is 64."""
    shape = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": size}
    model = tiny_model(num_hidden_layers=1, **shape)
    assert simulated_error(model, tmp_path / "out", "--weights", "f16", turns=WINDOWS_AND_TOKEN) < 0.01


def test_r22_rms_norm_does_not_overflow_on_the_simulator(tmp_path: Path) -> None:
    outliers = np.pad([800, -800, 800, -800], (0, 60))
    model = changed(tiny_model(num_hidden_layers=1), tmp_path / "model", "embed_tokens", lambda rows: rows + outliers)
    assert simulated_error(model, tmp_path / "out", "--weights", "f16") < 0.01


@pytest.mark.slow
def test_r22_layer_norm_in_separate_nodes_does_not_overflow_on_the_simulator(tmp_path: Path) -> None:
    model = write_gpt2(tmp_path / "gpt2", outlier=800)
    assert simulated_error(model, tmp_path / "out", "--weights", "f16") < 0.01


@pytest.mark.parametrize("turns", STEPS)
@pytest.mark.parametrize(("family", "weights"), [("qwen3", "q8"), pytest.param("qwen2", "q4", marks=SLOW)])
def test_uint16_on_the_simulator(family: str, weights: str, turns: list, uint16: tuple, tmp_path: Path) -> None:
    model = tiny_model(family, num_hidden_layers=1)
    assert simulated_error(model, tmp_path / "out", "--weights", weights, *uint16, turns=turns) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("integers", [False, True], ids=["float", "uint16"])
def test_gpt2_on_the_simulator(integers: bool, uint16: tuple, tmp_path: Path) -> None:
    assert simulated_error(write_gpt2(tmp_path / "gpt2"), tmp_path / "out", *(uint16 if integers else ())) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "decoder", [Decoder(rope="interleaved", pairs=3), Decoder(pairs=2)], ids=["interleaved", "halves"]
)
def test_partial_rope_on_the_simulator(decoder: Decoder, tmp_path: Path) -> None:
    turns = [[token % 40 for token in turn] for turn in WINDOWS_AND_TOKEN]
    assert simulated_error(write_decoder(tmp_path, decoder), tmp_path / "out", "--weights", "f16", turns=turns) < 0.02
