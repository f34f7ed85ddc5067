"""Static exports of published models and of outside exporters' files, on ONNX Runtime's CPU provider."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

import exports
from distances import relative_error
from harness import BUILD, Argument, dunnock, dunnock_json, hub_model, shared_data
from tiny_models import our_logits, reference_logits, seeded_tokens, tiny_model

pytestmark = pytest.mark.slow

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = seeded_tokens(20)
TURNS = [TOKENS[:19], TOKENS[19:]]
SMALL = ("--window", 8, "--context", 32, "--kv", "f32")


@pytest.fixture
def folder(tmp_path: Path) -> Iterator[Path]:
    yield tmp_path / "out"
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("style", exports.STYLES)
@pytest.mark.parametrize("family", ["qwen2", "qwen3"])
def test_every_exporter_s_file_gives_the_same_graphs(family: str, style: str, folder: Path) -> None:
    """Quantized weights stay as they are, so the dynamic model judges those."""
    source = exports.export(style, exports.lasting_copy(tiny_model(family)))
    if style.endswith("-q4"):
        assert dunnock_json("export", source, "-o", folder, *SMALL)["notes"] == []
        expected = our_logits(source, TURNS, "--device", "reference", "--kv", "f32")
    else:
        dunnock("export", source, "-o", folder, "--weights", "f32", *SMALL)
        expected = reference_logits(tiny_model(family), TOKENS)
    assert relative_error(our_logits(folder, TURNS, "--device", "cpu"), expected) < 1e-4


@pytest.mark.real_model
def test_gpt2_equals_transformers(folder: Path) -> None:
    model = "openai-community/gpt2"
    dunnock("export", exports.export("optimum", model), "-o", folder, "--weights", "f32", *SMALL)
    assert (
        relative_error(our_logits(folder, TURNS, "--device", "cpu"), reference_logits(hub_model(model), TOKENS)) < 1e-4
    )


@pytest.mark.real_model
@pytest.mark.parametrize(("weights", "floats", "most"), [("q8", "f32", 1.02), ("q4", "q4", 1.03)])
def test_uint16_activations_keep_the_perplexity(weights: str, floats: str, most: float, folder: Path) -> None:
    text = shared_data("other-terms/text/wiki.test.raw")
    tail = folder.parent / "tail.txt"
    tail.write_bytes(text.read_bytes()[-60_000:].partition(b"\n")[2])

    def perplexity(*flags: Argument) -> float:
        dunnock("export", hub_model(SMOLLM2), "-o", folder, "--context", 512, *flags)
        scoring = ("--device", "cpu", "--text", text, "--context", 512, "--windows", 4)
        return dunnock_json("perplexity", folder, *scoring)["perplexity"]

    integers = perplexity("--weights", weights, "--activations", "uint16", "--calibration", tail)
    same_weights = ("--calibration", tail) if floats == "q4" else ()  # The text calibrates 4-bit weights too.
    assert integers < most * perplexity("--weights", floats, *same_weights)


@pytest.mark.real_model
def test_sixteen_graphs_of_a_large_model_are_one_copy_of_its_weights(folder: Path) -> None:
    model = hub_model("HuggingFaceTB/SmolLM2-1.7B-Instruct")
    report = dunnock_json("export", model, "-o", folder, "--context", "256,512,768,1024,1536,2048,3072,4096")
    assert len(report["graphs"]) == 16
    assert report["bytes"] < 1.1 * dunnock_json("inspect", model)["weight_bytes"]


@pytest.mark.real_model
def test_an_interrupted_export_leaves_nothing(folder: Path) -> None:
    command = [BUILD / "dunnock", "export", hub_model(SMOLLM2), "-o", folder, "--weights", "q4", "--threads", "1"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not os.listdir(folder.parent):
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM and os.listdir(folder.parent) == []
