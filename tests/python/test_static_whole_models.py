"""Whole models through QNN's compiler and simulator. A simulated window of SmolLM2-135M takes about a minute, so each
test has one small context and as few steps as prove its point."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import exports
from distances import mean_divergence
from harness import dunnock, dunnock_json, hub_model
from tiny_models import CORPUS, our_logits

pytest.importorskip("onnxruntime_qnn")
pytestmark = [pytest.mark.slow, pytest.mark.real_model]

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHAPES = ("--window", 64, "--context", 128)
QWEN2_5_0_5B = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "hidden_act": "silu",
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "vocab_size": 151936,
    "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
}


@pytest.fixture
def scratch(tmp_path: Path) -> Iterator[Path]:
    """Pytest would keep these gigabytes for several runs."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def seeded_qwen(folder: Path) -> Path:
    """Every tensor has values of its own, or the compiler would store one layer for all."""
    config, rng = QWEN2_5_0_5B, np.random.default_rng(0)
    width, inner = config["hidden_size"], config["intermediate_size"]
    kv = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
    for name, rows in {"q": width, "k": kv, "v": kv}.items():
        layer |= {f"self_attn.{name}_proj.weight": (rows, width), f"self_attn.{name}_proj.bias": (rows,)}
    layer |= {"self_attn.o_proj.weight": (width, width), "mlp.down_proj.weight": (width, inner)}
    layer |= {"mlp.gate_proj.weight": (inner, width), "mlp.up_proj.weight": (inner, width)}
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width), "model.norm.weight": (width,)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    tensors = {
        name: (0.06 * rng.random(shape, np.float32) - 0.03 + ("norm" in name)).astype(np.float16)
        for name, shape in shapes.items()
    }
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def assert_compiles_whole(source: Path, folder: Path, *flags: str) -> None:
    """The export forbids CPU fallback, and each graph that it leaves is one node for the NPU."""
    report = dunnock_json("export", source, "-o", folder, *SHAPES, "--compile", "--soc", 69, *flags)
    assert len(report["compiled"]["graphs"]) == 2
    for name in report["compiled"]["graphs"]:
        assert [node.op_type for node in onnx.load(folder / name).graph.node] == ["EPContext"]
    [binary] = folder.glob("*_qnn.bin")
    assert binary.stat().st_size < 1.3 * dunnock_json("inspect", folder)["weight_bytes"], "the weights are not shared"


def test_smollm2_compiles_whole_from_safetensors(scratch: Path) -> None:
    assert_compiles_whole(hub_model(SMOLLM2), scratch / "out")


@pytest.mark.parametrize("style", ["optimum", "genai-q4"])
def test_smollm2_compiles_whole_from_onnx(scratch: Path, style: str) -> None:
    assert_compiles_whole(exports.export(style, SMOLLM2), scratch / "out")


def test_the_shape_of_qwen2_5_compiles_whole(scratch: Path) -> None:
    assert_compiles_whole(seeded_qwen(scratch / "qwen"), scratch / "out", "--weights", "q4")


def test_smollm2_answers_on_the_simulator_and_agrees_with_the_cpu_provider(scratch: Path) -> None:
    """The second run on the simulator finds its window compiled in the cache."""
    folder = scratch / "out"
    dunnock("export", hub_model(SMOLLM2), "-o", folder, *SHAPES, "--weights", "f16")
    question = ("run", folder, "What is the capital of France?", "--temperature", 0, "-n", 3)
    answer = dunnock_json(*question, "--device", "npu")
    assert answer["device"] == "npu: SM8750, simulated"
    assert answer["tokens"] == dunnock_json(*question, "--device", "cpu")["tokens"]
    assert answer["text"].startswith("The capital")

    window = [dunnock_json("tokenize", folder, stdin=CORPUS)["ids"][:64]]
    expected = our_logits(folder, window, "--device", "cpu")
    assert len(expected) == 64
    assert mean_divergence(expected, our_logits(folder, window, "--device", "npu")) < 0.002
