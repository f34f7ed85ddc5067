"""A tiny model of each family as static graphs, judged by transformers: on the CPU provider, and on the simulator."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import opencl
import stock_genai
from distances import mean_divergence, relative_error
from gguf_files import SCALE_FIELDS, WIDE, Type, dequantized_logits, family_folder, from_folder, with_types
from harness import Argument, driver, dunnock, dunnock_json, run
from tiny_families import FAMILIES, WINDOW, family_logits, loud_gemma3, tiny_family
from tiny_models import CORPUS, our_logits, seeded_tokens

SLOW = pytest.mark.slow
STEP, SMALL, LARGE = 8, 16, 96  # A ring of WINDOW + STEP rows lies between the first two contexts.
LADDER = ("--window", STEP, "--context", f"{SMALL},32,{LARGE}")
ONE_CONTEXT = ("--window", STEP, "--context", LARGE)
TOKENS = seeded_tokens(80)
TURNS = [TOKENS[:35], *([token] for token in TOKENS[35:60]), TOKENS[60:63], TOKENS[63:]]
F32 = ("--weights", "f32", "--kv", "f32")
EXACT = 1e-4


def export(model: Path, folder: Path, *flags: Argument) -> Path:
    dunnock("export", model, "-o", folder, "--threads", 1, *flags)
    return folder


def on_cpu(folder: Path, turns: list[list[int]] = TURNS, *flags: Argument) -> np.ndarray:
    return our_logits(folder, turns, "--device", "cpu", "--threads", 1, *flags)


def manifest(folder: Path) -> dict:
    return json.loads((folder / "pipeline.json").read_text())


@pytest.fixture(scope="module")
def gemma(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Its first layer is local, and its second is not."""
    return export(tiny_family("gemma2"), tmp_path_factory.mktemp("gemma") / "native", *F32, *LADDER)


@pytest.fixture(scope="module")
def uint16(tmp_path_factory: pytest.TempPathFactory) -> tuple[Argument, ...]:
    """The flags. The text is of seeded characters, so that it has most of the tokens."""
    text = tmp_path_factory.mktemp("calibration") / "text.txt"
    text.write_text("".join(np.random.default_rng(0).choice(list(CORPUS), 600)) + CORPUS, encoding="utf-8")
    return ("--weights", "q8", "--activations", "uint16", "--calibration", text)


# ---- On the CPU provider ----


@SLOW
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_equals_transformers(family: str, tmp_path: Path) -> None:
    model, expected = tiny_family(family), family_logits(family, TOKENS)
    assert relative_error(on_cpu(export(model, tmp_path / "native", *F32, *LADDER)), expected) < EXACT
    genai = export(model, tmp_path / "genai", *F32, *ONE_CONTEXT, "--layout", "genai")
    assert relative_error(on_cpu(genai), expected) < EXACT

    # Stock GenAI pads this prompt, and ends a text at token 2.
    reply = stock_genai.greedy(genai, TOKENS[:21], 8)
    assert reply and reply == family_logits(family, TOKENS[:21] + reply)[20:-1].argmax(axis=1).tolist()


@SLOW
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_in_uint16(family: str, uint16: tuple, tmp_path: Path) -> None:
    """The families' logits differ in sharpness, so the measure is what q8 weights alone cost each."""
    model, expected = tiny_family(family), family_logits(family, TOKENS)
    floats = mean_divergence(expected, on_cpu(model, TURNS, "--weights", "q8"))
    for layout in ("native", "genai", "aihub"):
        folder = export(model, tmp_path / layout, *uint16, *ONE_CONTEXT, "--layout", layout)
        assert mean_divergence(expected, on_cpu(folder)) < 10 * floats, layout


def test_a_local_layer_s_past_is_a_ring(gemma: Path) -> None:
    assert relative_error(on_cpu(gemma), family_logits("gemma2", TOKENS)) < EXACT
    for context, ring in [(SMALL, SMALL), (LARGE, WINDOW + STEP)]:
        inputs = onnx.load(gemma / f"token_{context}.onnx", load_external_data=False).graph.input
        widths = {port.name: port.type.tensor_type.shape.dim[-1].dim_value for port in inputs}
        assert (widths["past_keys_0"], widths[f"attention_bias_last_{WINDOW}"]) == (ring, ring + 1)
        assert (widths["past_keys_1"], widths["attention_bias"]) == (context, context + 1)
    assert manifest(gemma)["version"] == 2
    assert dunnock_json("inspect", gemma)["cache_bytes"] == 2 * (WINDOW + STEP + LARGE) * 2 * 32 * 4


def test_rewinds_on_both_sides_of_a_ring_s_edge(gemma: Path) -> None:
    """Also back into smaller contexts, with two sequences that share the graphs' biases."""
    turns = [(0, 0, 50), (1, 0, 22), (0, 50 - STEP - 1, 3), (1, 15, 1), (0, 40, 10), (1, 14, 30), (0, 50 - STEP - 2, 5)]
    turns += [(0, 45, 1), (1, 5, 1), (0, 20, 40), (1, 6, 20)]
    texts = [seeded_tokens(count, seed=seed) for seed, (_, _, count) in enumerate(turns)]
    words = [f"{i}:{at}:{count}:{','.join(map(str, ids))}" for (i, at, count), ids in zip(turns, texts, strict=True)]
    lines = run(driver("play_turns"), gemma, "cpu", *words).stdout.splitlines()
    held: list[list[int]] = [[], []]
    for (i, at, count), ids, line in zip(turns, texts, lines, strict=True):
        held[i] = held[i][:at] + ids
        expected = family_logits("gemma2", held[i])[-count:]
        assert relative_error(np.array(line.split(), np.float32).reshape(count, -1), expected) < EXACT, (i, at)


@SLOW
@pytest.mark.parametrize("family", ["gemma3_text", "mistral", "glm", "smollm3", "gpt2"])
def test_a_shift_gives_what_it_gives_on_the_cpu(family: str, tmp_path: Path) -> None:
    model, tokens = tiny_family(family), seeded_tokens(3 * LARGE, seed=1)
    turns = [tokens[at : at + 6] for at in range(0, len(tokens), 6)]
    expected = on_cpu(model, turns, "--shift", "--context", LARGE, "--chunk", STEP, *F32)
    assert relative_error(on_cpu(export(model, tmp_path / "out", *F32, *LADDER), turns, "--shift"), expected) < EXACT


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m.pop("local_biases"), "layers[0]: no bias is for its 'span'"),
        (lambda m: m.pop("bias"), "layers[1]: no bias is for its 'span'"),
        (lambda m: m["local_biases"].append(m["local_biases"][0]), "an earlier bias has this 'span'"),
        (lambda m: m["layers"][0].update(span=0), "'span' must be a whole number from 1"),
        (lambda m: m["layers"][1].update(span=WINDOW), "'past_keys_1' is F32 [1,2,32,32]"),
    ],
)
def test_spans_that_do_not_agree_are_refused(gemma: Path, change, words: str, tmp_path: Path) -> None:
    folder, content = Path(shutil.copytree(gemma, tmp_path / "out")), manifest(gemma)
    change(content)
    (folder / "pipeline.json").write_text(json.dumps(content))
    done = dunnock("logits", folder, "--tokens", "1", "-o", tmp_path / "logits.npy", check=False)
    assert done.returncode == 1 and words in done.stderr


@SLOW
@pytest.mark.parametrize("family", ["gemma2", "phi"])
def test_a_model_in_the_smallest_parts_ends_in_its_whole_head(family: str, tmp_path: Path) -> None:
    run(driver("export_split"), tiny_family(family), tmp_path / "out", 1)
    stages = [stage for stage in manifest(tmp_path / "out")["stages"] if stage["step"] == "token"]
    last = onnx.load(tmp_path / "out" / stages[-1]["file"], load_external_data=False).graph
    assert len(stages) > 2 and stages[-1]["head"] and any(node.op_type == "MatMul" for node in last.node)
    actual = on_cpu(tmp_path / "out", [TOKENS[:29], TOKENS[29:30]])
    assert relative_error(actual, family_logits(family, TOKENS[:30])) < EXACT


@SLOW
def test_a_vocabulary_of_262144(tmp_path: Path) -> None:
    model, tokens = tiny_family("gemma2", vocab_size=262144, num_hidden_layers=1), [262143, 70000, 5, 200000]
    for layout in ("native", "genai"):
        folder = export(model, tmp_path / layout, "--weights", "q8", *ONE_CONTEXT, "--layout", layout)
        assert mean_divergence(family_logits(model, tokens), on_cpu(folder, [tokens[:3], tokens[3:]])) < 0.002


@SLOW
@pytest.mark.parametrize("kind", SCALE_FIELDS, ids=lambda kind: kind.name)
def test_a_gguf_keeps_its_values_or_says_that_it_does_not(kind: Type, tmp_path: Path) -> None:
    source = family_folder("llama", **WIDE)
    model = with_types(from_folder("llama", source), kind)
    path = model.write(tmp_path / "model.gguf")
    notes = dunnock_json("export", path, "-o", tmp_path / "out", "--kv", "f32", *ONE_CONTEXT)["notes"]
    expected = dequantized_logits(source, "llama", model.tensors, TOKENS[:9])
    actual = on_cpu(tmp_path / "out", [TOKENS[:8], TOKENS[8:9]])
    if kind.name in ("Q4_1", "Q5_1", "Q2_K", "Q4_K", "Q5_K"):
        assert any(f"arrived as {kind.name} and are quantized twice" in note for note in notes)
        assert np.linalg.norm(actual - expected) < 0.4 * np.linalg.norm(expected)
    else:
        assert notes == [] and relative_error(actual, expected) < EXACT


# ---- A cache that moves between back ends ----


def assert_hands_over(source: Path, target: Path, cut: int, devices: tuple[str, str] = ("cpu", "cpu")) -> None:
    env = opencl.environment("intel") if "gpu" in devices else {}
    lines = run(driver("hand_over"), source, devices[0], target, devices[1], cut, *TOKENS, env=env).stdout.splitlines()
    assert relative_error(np.loadtxt(lines, np.float32), family_logits("gemma2", TOKENS)[cut:]) < EXACT


@pytest.mark.parametrize("cut", [pytest.param(5, marks=SLOW), 43])
def test_a_cache_moves_to_the_cpu_and_back(gemma: Path, cut: int) -> None:
    assert_hands_over(gemma, tiny_family("gemma2"), cut)
    assert_hands_over(tiny_family("gemma2"), gemma, cut)


@SLOW
def test_a_cache_moves_between_layouts_and_to_the_gpu(gemma: Path, tmp_path: Path) -> None:
    model = tiny_family("gemma2")
    genai = export(model, tmp_path / "genai", *F32, *ONE_CONTEXT, "--layout", "genai")
    assert_hands_over(gemma, genai, 43)
    assert_hands_over(genai, gemma, 43)
    assert_hands_over(gemma, model, 70, ("cpu", "gpu"))
    assert_hands_over(model, gemma, 70, ("gpu", "cpu"))


# ---- The simulator, at the real window: some faults of the NPU begin at row 32 ----

LONG = seeded_tokens(102, seed=1)
LONG_TURNS = [LONG[:100], LONG[100:101], LONG[101:]]


def simulate(model: Path, folder: Path, *flags: Argument) -> np.ndarray:
    pytest.importorskip("onnxruntime_qnn")
    export(model, folder, "--window", 64, "--context", 128, *flags)
    return our_logits(folder, LONG_TURNS, "--device", "npu", "--no-cache")


def assert_near(expected: np.ndarray, actual: np.ndarray) -> None:
    """The token's graph is judged apart, since the mean would hide it."""
    assert mean_divergence(expected, actual) < 0.002
    assert mean_divergence(expected[-2:], actual[-2:]) < 0.002


@SLOW
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_on_the_simulator(family: str, tmp_path: Path) -> None:
    assert_near(family_logits(family, LONG), simulate(tiny_family(family), tmp_path / "out", "--weights", "f16"))


@SLOW
@pytest.mark.parametrize(
    ("family", "layout", "integers"),
    [
        ("gemma2", "native", True),
        ("glm", "native", True),
        ("phi", "native", True),
        ("gemma3_text", "genai", False),
        ("gemma2", "genai", True),
        ("gemma2", "aihub", True),
    ],
)
def test_other_forms_on_the_simulator(family: str, layout: str, integers: bool, uint16: tuple, tmp_path: Path) -> None:
    flags = ("--layout", layout, *(uint16 if integers else ("--weights", "f16")))
    actual = simulate(tiny_family(family), tmp_path / "out", *flags)
    assert_near(on_cpu(tmp_path / "out", LONG_TURNS), actual)


@SLOW
def test_the_real_gemma_s_caps_and_heads_on_the_simulator(tmp_path: Path) -> None:
    """A cap multiplies the error of its Tanh."""
    caps = {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}
    model = tiny_family("gemma2", head_dim=256, query_pre_attn_scalar=256, num_key_value_heads=1, **caps)
    assert_near(family_logits(model, LONG), simulate(model, tmp_path / "out", "--weights", "f16"))


@SLOW
def test_residuals_past_the_range_of_half_on_the_simulator(tmp_path: Path) -> None:
    model = loud_gemma3(tmp_path / "model")
    expected = family_logits(model, LONG)
    assert_near(expected, simulate(model, tmp_path / "half", "--weights", "f16"))
    assert (
        relative_error(on_cpu(export(model, tmp_path / "exact", "--context", 128, *F32), LONG_TURNS), expected) < EXACT
    )
