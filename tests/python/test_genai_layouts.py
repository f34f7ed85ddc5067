"""`export --layout genai` and `--layout aihub`, judged by the native layout, stock GenAI and the simulator."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import genai_pipelines as pipelines
import stock_genai
from harness import Argument, driver, dunnock, dunnock_json, hub_model, run

W, C = 8, 48
TEXT = "The dunnock is a small brown and grey bird that creeps along the edge of a hedge, looking for insects. " * 4
PROMPT = "A small grey bird"  # 17 bytes: a short window, then two whole ones.
STEPS = ";".join(",".join(map(str, range(start, end))) for start, end in ((40, 59), (60, 61), (70, 73), (80, 105)))
F32 = ("--weights", "f32", "--kv", "f32")


@pytest.fixture(scope="module")
def root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Has an untied model, a tied one and a calibration text."""
    root = tmp_path_factory.mktemp("layouts")
    pipelines.write_checkpoint(root / "untied")
    tied = pipelines.write_checkpoint(root / "tied")
    save_file({name: w for name, w in pipelines.weights().items() if "lm_head" not in name}, tied / "model.safetensors")
    config = json.loads((tied / "config.json").read_text())
    (tied / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    (root / "text").write_text(TEXT)
    return root


def export(model: Path, out: Path, layout: str, *flags: Argument) -> Path:
    dunnock("export", model, "-o", out, "--layout", layout, "--window", W, "--context", C, "--threads", 1, *flags)
    return out


def calibrated(root: Path) -> tuple[Argument, ...]:
    return "--activations", "uint16", "--calibration", root / "text"


def logits(model: Path, *flags: Argument, steps: str = STEPS) -> np.ndarray:
    out = model.parent / "logits.npy"
    dunnock("logits", model, "--tokens", steps, "-o", out, "--threads", 1, *flags)
    return np.load(out)


def error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def our_greedy(model: Path, text: str, count: int, *flags: Argument) -> tuple[list[int], list[int]]:
    """The prompt's ids, and those that follow."""
    tokens = dunnock_json("run", model, text, "--raw", "-n", count, "--temperature", 0, *flags)["tokens"]
    assert len(tokens) == count
    return dunnock_json("tokenize", model, stdin=text)["ids"], tokens


def decoder_of(folder: Path) -> dict:
    return json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]


@pytest.fixture(scope="module")
def genai(root: Path) -> Path:
    return export(root / "untied", root / "genai", "genai", *F32)


@pytest.fixture(scope="module")
def aihub(root: Path) -> Path:
    return export(root / "untied", root / "aihub", "aihub", *calibrated(root))


def test_the_genai_layout_equals_the_dynamic_model_up_to_a_full_context(genai: Path, root: Path):
    assert error(logits(genai), logits(root / "untied", *F32)) < 1e-5


def test_stock_genai_generates_our_tokens_from_the_genai_layout(genai: Path, root: Path):
    prompt, tokens = our_greedy(root / "untied", PROMPT, 20, *F32)
    assert stock_genai.greedy(genai, prompt, 20) == tokens


def test_stock_genai_generates_our_tokens_from_uint16_activations(root: Path, tmp_path: Path):
    model = export(root / "untied", tmp_path / "model", "genai", *calibrated(root))
    prompt, tokens = our_greedy(model, PROMPT, 12)
    assert stock_genai.greedy(model, prompt, 12) == tokens


@pytest.mark.slow
def test_stock_genai_0_16_generates_our_tokens_from_the_aihub_layout(aihub: Path):
    prompt, tokens = our_greedy(aihub, PROMPT, 20)
    assert stock_genai.greedy_in("0.16.0", aihub, prompt, 20) == tokens


@pytest.mark.parametrize(
    ("model", "layout", "flags"),
    [
        ("tied", "genai", ("--weights", "f16")),
        ("tied", "genai", ("--weights", "q8")),
        ("untied", "genai", ("--weights", "q4")),
        ("tied", "aihub", ()),
    ],
)
def test_a_layout_computes_as_the_native_one_from_the_same_weights_file(model, layout, flags, root, tmp_path):
    flags += calibrated(root) if layout == "aihub" else ()
    theirs, ours = (export(root / model, tmp_path / name, name, *flags) for name in (layout, "native"))
    assert error(logits(theirs), logits(ours)) < 2e-3
    assert (theirs / "weights.bin").read_bytes() == (ours / "weights.bin").read_bytes()
    for path in theirs.glob("*.onnx"):
        assert max(len(tensor.raw_data) for tensor in onnx.load(path, load_external_data=False).graph.initializer) < 600


@pytest.mark.parametrize("layout", ["native", "genai"])
def test_a_row_that_overflowed_is_gone_after_a_rewind(layout: str, root: Path, tmp_path: Path):
    """Token 0 alone has a value beyond f16. No mask hides that, so it may be neither kept nor used as padding."""
    weights = {name: w.copy() for name, w in pipelines.weights().items()}
    weights["model.embed_tokens.weight"][1:, 0] = 0
    weights["model.layers.0.self_attn.v_proj.weight"][:, 0] = 1e7
    model = Path(shutil.copytree(root / "untied", tmp_path / "model"))
    save_file(weights, model / "model.safetensors")
    folder = export(model, tmp_path / "out", layout, "--weights", "f32", "--kv", "f16")
    turns = ("0:0:0:1,2,3", "0:3:0:0", "0:3:0:6")
    lines = run(driver("play_turns"), folder, "cpu", *turns).stdout.splitlines()
    before, spoiled, after = np.loadtxt(lines)
    assert np.isnan(spoiled).all()
    assert error(np.stack([before, after]), logits(model, *F32, steps="1,2,3,6")[2:]) < 2e-3


@pytest.mark.parametrize("layout", ["genai", pytest.param("aihub", marks=pytest.mark.slow)])
def test_a_layout_in_several_parts_gives_the_same_here_and_in_stock_genai(layout: str, root: Path, tmp_path: Path):
    whole, split = tmp_path / "whole", tmp_path / "split"
    for folder, limit in ((whole, 0), (split, 1)):
        run(driver("export_split"), root / "untied", folder, limit, TEXT if layout == "aihub" else "", layout)
    assert len(decoder_of(split)["pipeline"][0]) == len(decoder_of(whole)["pipeline"][0]) + 2 * 5
    steps = STEPS.rpartition(";")[0]
    assert error(logits(split, steps=steps), logits(whole, steps=steps)) < 1e-5
    prompt, tokens = our_greedy(whole, PROMPT, 6)
    if layout == "aihub":
        assert stock_genai.greedy_in("0.16.0", split, prompt, 6) == tokens
    else:
        assert stock_genai.greedy(split, prompt, 6) == tokens


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["native", "genai", "aihub"])
def test_each_part_is_compiled_to_one_binary_and_the_sources_still_run(layout: str, root: Path, tmp_path: Path):
    folder, steps = tmp_path / "split", "40,41,42;43"
    run(driver("export_split"), root / "untied", folder, 60_000, TEXT if layout == "aihub" else "", layout, "compile")
    stages = [stage for stage in dunnock_json("inspect", folder)["pipeline"]["stages"] if stage["npu"]]
    assert all(stage["compiled"] for stage in stages)
    assert len(stages) == 2 * len(list(folder.glob("*_qnn.bin"))) > 2
    on_npu, on_cpu = (logits(folder, "--device", device, steps=steps) for device in ("npu", "cpu"))
    assert 0 < error(on_npu, on_cpu) < 0.05


def test_the_aihub_layout_has_ai_hub_s_stages_and_tensors(aihub: Path):
    stages = decoder_of(aihub)["pipeline"][0]
    prompt, token = f"prompt_ar{W}_cl{C}_1_of_1", f"token_ar1_cl{C}_1_of_1"
    assert [*stages] == ["position-processor", "embedding", "quantizer", prompt, token, "dequantizer"]
    assert stages["position-processor"]["inputs"] == ["attention_mask_before_processor", "position_ids"]
    assert stages["dequantizer"]["outputs"] == ["logits_dequantized"]
    assert decoder_of(aihub)["sliding_window"]["pad_value"] == 128

    for name, s in ((prompt, W), (token, 1)):
        graph = onnx.load(aihub / f"{name}.onnx", load_external_data=False).graph
        ports = {port.name: onnx.helper.printable_type(port.type) for port in (*graph.input, *graph.output)}
        expected = {"attention_mask": f"UINT16, 1x1x{s}x{C}", "position_ids_cos": f"UINT16, 1x1x{s}x8"}
        expected |= {"past_key_1_in": f"UINT8, 2x1x16x{C - s}", "past_value_1_in": f"UINT8, 2x1x{C - s}x16"}
        expected |= {"past_key_1_out": f"UINT8, 2x1x16x{s}", "past_value_1_out": f"UINT8, 2x1x{s}x16"}
        expected |= {"logits": f"UINT16, 1x{s}x{pipelines.VOCABULARY}"}
        assert {key: ports[key] for key in expected} == expected


@pytest.mark.parametrize("layout", ["genai", "aihub"])
def test_the_transformer_s_stages_run_whole_on_the_simulator(layout: str, request: pytest.FixtureRequest):
    model, steps = request.getfixturevalue(layout), "40,41,42,43,44,45,46,47,48,49,50;51"
    on_npu, on_cpu = (logits(model, "--device", device, steps=steps) for device in ("npu", "cpu"))
    assert 0 < error(on_npu, on_cpu) < 0.05


def test_an_export_for_a_chip_names_qnn_for_the_transformer_s_stages_alone(root: Path, tmp_path: Path):
    decoder = decoder_of(export(root / "untied", tmp_path / "model", "genai", "--soc", 57))
    options = {"backend_type": "htp", "soc_model": "57", "htp_performance_mode": "burst"}
    assert decoder["session_options"]["provider_options"] == [{"qnn": options}]
    following = [name for name, stage in decoder["pipeline"][0].items() if "session_options" not in stage]
    assert following == [f"window_{C}", f"token_{C}"]


def test_stock_genai_moves_the_transformer_s_stages_to_the_simulator_and_back(genai: Path):
    pytest.importorskip("onnxruntime_qnn")
    expected = logits(genai, steps=",".join(map(str, range(40, 51))))[-1]
    on_npu, on_cpu = stock_genai.logits_with_and_without_qnn(genai, range(40, 51))
    assert 1e-4 < error(np.array(on_npu), expected) < 0.02
    assert error(np.array(on_cpu), expected) < 1e-5


@pytest.mark.parametrize("layout", ["genai", pytest.param("aihub", marks=pytest.mark.slow)])
def test_compiling_changes_only_the_files_that_the_configuration_names(layout: str, root: Path, tmp_path: Path):
    """The simulator's chip is 69 whether or not it is named."""
    flags = calibrated(root) if layout == "aihub" else ()
    source = export(root / "untied", tmp_path / "source", layout, *flags, "--soc", 69) / "genai_config.json"
    compiled = export(root / "untied", tmp_path / "compiled", layout, *flags, "--compile") / "genai_config.json"
    assert compiled.read_text().count(".SM8750.onnx") == 2
    configs = [json.loads(path.read_text().replace(".SM8750.onnx", ".onnx")) for path in (source, compiled)]
    for config in configs:
        for stage in config["model"]["decoder"]["pipeline"][0].values():
            stage.update(inputs=set(stage["inputs"]), outputs=set(stage["outputs"]))
    assert configs[0] == configs[1]


def test_the_pad_is_no_token_that_chats_are_full_of(genai: Path):
    model = json.loads((genai / "genai_config.json").read_text())["model"]
    assert (model["eos_token_id"], model["pad_token_id"]) == ([256], pipelines.VOCABULARY - 1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--layout", "aihub"), "calibration"),
        (("--layout", "aihub", "--window", 32, "--context", 48, "--calibration", "text"), "at least two windows"),
        (("--layout", "genai", "--window", 1), "a window over 1"),
        (("--layout", "genai", "--window", 32, "--context", 32), "under the context of 32"),
        (("--layout", "genai", "--context", "64,128"), "one context"),
    ],
)
def test_what_genai_could_not_run_is_refused(flags: tuple, words: str, root: Path, tmp_path: Path):
    flags = tuple(root / "text" if flag == "text" else flag for flag in flags)
    done = dunnock("export", root / "untied", "-o", tmp_path / "model", *flags, check=False)
    assert done.returncode != 0
    assert words in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["genai", "aihub"])
def test_stock_genai_generates_our_tokens_from_smollm2(layout: str, tmp_path: Path):
    source, model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), tmp_path / "model"
    text = "<|im_start|>user\nDescribe the capital of France in three sentences.<|im_end|>\n"
    text += "<|im_start|>assistant\n"
    (tmp_path / "text").write_text(f"<|im_start|>user\nDescribe a dunnock.<|im_end|>\n<|im_start|>assistant\n{TEXT}")
    flags = calibrated(tmp_path) if layout == "aihub" else ()
    dunnock("export", source, "-o", model, "--layout", layout, "--window", 16, "--context", 128, *flags)
    prompt, tokens = our_greedy(model, text, 12)
    assert dunnock_json("tokenize", model, stdin=" Paris")["ids"][0] in tokens
    if layout == "aihub":
        assert stock_genai.greedy_in("0.16.0", model, prompt, 12) == tokens
    else:
        assert stock_genai.greedy(model, prompt, 12) == tokens
