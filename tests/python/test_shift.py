"""Context shift on ONNX decoders, against fresh runs of ONNX Runtime; and its cost in perplexity on a real model."""

from dataclasses import replace

import numpy as np
import pytest

import onnx_decoders
import opencl
from harness import dunnock, dunnock_json, hub_model, shared_data
from onnx_decoders import VOCABULARY, Decoder, runtime_logits, write_decoder

CONTEXT, KEEP, STRIDE = 16, 4, 6
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=36).tolist()
TABLED = Decoder(angles="table", rope="halves")


def held_after_each(tokens):
    held = []
    for token in tokens:
        held = [*(held if len(held) < CONTEXT else held[:KEEP] + held[KEEP + STRIDE :]), token]
        yield held


def shift_and_judge(folder, decoder, exported=False, device="cpu", env=None):
    """Returns the notes."""
    write_decoder(folder, decoder)
    steps = [(0, held) for held in held_after_each(TOKENS)]
    expected = runtime_logits(folder, steps)[np.cumsum([len(held) for _, held in steps]) - 1]
    flags = ["--tokens", ",".join(map(str, TOKENS)), "--context", CONTEXT, "--weights", "f32", "-o", folder / "x.npy"]
    model = folder / "static" if exported else folder
    if exported:
        dunnock("export", folder, "--weights", "f32", "--window", 4, "--context", f"12,{CONTEXT}", "-o", model)
    notes = dunnock("logits", model, "--device", device, "--shift", *flags, env=env).stderr
    assert np.abs(np.load(folder / "x.npy") - expected).max() < 2e-5 * np.abs(expected).max()
    return notes


@pytest.mark.parametrize(
    "decoder",
    [
        Decoder(),
        Decoder(pairs=2, gain=1.3),
        Decoder(rope="interleaved", pairs=3),
        Decoder(angles="none"),
        TABLED,
        replace(TABLED, rope="interleaved", pairs=3, gain=0.7),
        replace(TABLED, nudge=0.4),
        Decoder(size=16, pairs=8, angles="table", fused={"rotary_interleaved": 1}),
    ],
    ids=["whole", "partial, scaled", "interleaved", "no RoPE", "table", "scaled table", "uneven table", "fused"],
)
def test_in_one_layer_moved_rows_equal_a_fresh_run(decoder, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_decoders, "LAYERS", 1)
    assert "again" not in shift_and_judge(tmp_path, decoder)


@pytest.mark.parametrize("angles", ["product", "table", "learned"])
def test_static_graphs_shift_alike(angles, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_decoders, "LAYERS", 1)
    notes = shift_and_judge(tmp_path, Decoder(angles=angles, rope="interleaved", pairs=3, gain=1.3), exported=True)
    assert ("again" in notes) == (angles == "learned")


def test_the_gpu_shifts_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_decoders, "LAYERS", 1)
    assert "again" not in shift_and_judge(tmp_path, Decoder(), device="gpu", env=opencl.environment("intel"))


@pytest.mark.parametrize("decoder", [Decoder(angles="learned"), Decoder(change="alibi")], ids=["learned", "alibi"])
def test_a_model_that_reads_positions_otherwise_runs_its_tokens_again(decoder, tmp_path):
    assert "each shift runs the remaining tokens again" in shift_and_judge(tmp_path, decoder)


@pytest.mark.slow
@pytest.mark.parametrize("exported", [False, True], ids=["dynamic", "exported"])
def test_ten_contexts_score_within_five_percent_of_fresh_windows(exported, tmp_path):
    text = tmp_path / "text"
    text.write_text(shared_data("other-terms/text/wiki.test.raw").read_text()[:40_000])
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    if exported:
        dunnock("export", model, "--context", 512, "-o", tmp_path / "static")
        model = tmp_path / "static"
    words = ["perplexity", model, "--device", "cpu", "--text", text, "--context", 512, "--windows", 10]
    fresh, shifted = dunnock_json(*words), dunnock_json(*words, "--shift")
    print(f"fresh windows {fresh['perplexity']:.3f}, shifting {shifted['perplexity']:.3f}, on {shifted['device']}")
    assert fresh["tokens"] == shifted["tokens"] == 10 * 255
    assert fresh["perplexity"] != shifted["perplexity"] == pytest.approx(fresh["perplexity"], rel=0.05)
