"""Whole models on the GPU back end, against the reference back end; and the self-check, against faulty drivers."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest

import exports
import opencl
from distances import mean_divergence, relative_error
from gpu_suite import EVERY_VARIANT, edited
from harness import Argument, dunnock, dunnock_json, hub_model, shared_data
from tiny_families import family_logits, tiny_family
from tiny_models import CORPUS, FAMILIES, seeded_tokens, tiny_model

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def logits(model: Path, tokens: list[int], *flags: Argument, env=None) -> tuple[np.ndarray, str]:
    """Of a prompt, two single tokens and a pair; and what the program said."""
    groups = [tokens[:-4], tokens[-4:-3], tokens[-3:-2], tokens[-2:]]
    output = Path(os.environ["XDG_CACHE_HOME"], "gpu-logits.npy")
    listed = ";".join(",".join(map(str, group)) for group in groups)
    notes = dunnock("logits", model, "--tokens", listed, "-o", output, *flags, env=env).stderr
    return np.load(output), notes


def assert_agrees(model: Path, runtime: str, *flags: Argument) -> None:
    tokens = seeded_tokens(40)
    actual, notes = logits(model, tokens, "--device", "gpu", *flags, env=opencl.environment(runtime))
    assert "switched off" not in notes
    assert relative_error(actual, logits(model, tokens, "--device", "reference", "--kv", "f16", *flags)[0]) < 2e-3


# PoCL spends long on compiling, and the conformance suite has a whole model too.
each_runtime = pytest.mark.parametrize("runtime", ["intel", pytest.param("pocl", marks=pytest.mark.slow)])


@each_runtime
@pytest.mark.parametrize("family", FAMILIES)
def test_a_tiny_model_agrees(family, runtime):
    assert_agrees(tiny_model(family), runtime, "--weights", "e0m4")


@each_runtime
def test_a_tiny_gpt2_agrees(runtime):
    assert_agrees(shared_data("onnx/tiny-random-gpt2-fp32"), runtime, "--weights", "f32")


def test_a_tiny_gemma2_equals_transformers_after_its_ring_has_wrapped():
    tokens, flags = seeded_tokens(90), ("--device", "gpu", "--weights", "f32", "--chunk", 24)
    actual, _ = logits(tiny_family("gemma2"), tokens, *flags, env=opencl.environment("intel"))
    assert relative_error(actual, family_logits("gemma2", tokens)) < 2e-3


# ---- The self-check ----


def test_a_wrong_variant_is_switched_off_and_remembered(tmp_path):
    model, tokens, flags = tiny_model(), seeded_tokens(9), ("--device", "gpu", "--weights", "q4")
    expected, _ = logits(model, tokens, "--device", "reference", "--weights", "q4")
    # Only the best variant has this code, and only for one row of 4-bit weights.
    faulty = {**edited("word & 0x00F000F0U", "word & 0x00F00070U"), "XDG_CACHE_HOME": tmp_path}
    actual, notes = logits(model, tokens, *flags, env=faulty)
    assert "variant 'simd' is switched off: it failed the self-check: SplitLinear in q4 gave" in notes
    assert "on 1 row\n" in notes
    assert notes.count("switched off") == 1
    assert mean_divergence(expected, actual) < 0.01

    # With sound kernels, only the stored verdict can refuse the variant.
    for program in tmp_path.glob("dunnock/models/program-*"):
        program.unlink()
    sound = {**opencl.environment("intel"), "XDG_CACHE_HOME": tmp_path}
    forced = dunnock("run", model, "Hello", *flags, "--variant", "simd", env=sound, check=False)
    assert forced.returncode == 1
    assert "variant 'simd' cannot run" in forced.stderr
    assert "failed the self-check: SplitLinear" in forced.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "find", "replace", "words"),
    [
        ("half", "0x40004000U", "0x40004040U", "Linear in e0m4"),
        ("half", "0x64806480U", "0x64806400U", "Linear in q8"),
        ("basic", "channel & 1 ? two.y : two.x", "two.x", "Embedding"),
        ("basic", "sin(rest) * scale", "rest * scale", "RopeAngles"),
        ("basic", "* factor * gain[gain_offset + i]", "* factor", "RMSNorm"),
        ("basic", "-head[index + apart]", "head[index + apart]", "Attention"),
        ("basic", "sums[i] *= fades[i]", "sums[i] *= 1", "on 33 rows"),
        ("basic", "total += fade * ", "total += ", "on 1 row"),  # In the merge of split positions.
    ],
)
def test_the_self_check_sees_a_fault_in_each_kernel(variant, find, replace, words, tmp_path):
    env = {**edited(find, replace), "XDG_CACHE_HOME": tmp_path}
    flags = ("--device", "gpu", "--variant", variant, "--weights", "e0m4")
    done = dunnock("run", tiny_model("qwen3"), "Hello", *flags, env=env, check=False)
    assert done.returncode == 1
    assert "failed the self-check" in done.stderr
    assert words in done.stderr


# ---- SmolLM2 ----


def smollm2(route: str) -> tuple[Path, tuple[str, ...]]:
    if route == "safetensors":
        return hub_model(SMOLLM2), ()
    return exports.export("optimum", SMOLLM2), ("--weights", "e0m4")


@functools.cache
def judged(route: str) -> tuple[list[int], np.ndarray]:
    model, flags = smollm2(route)
    tokens = dunnock_json("tokenize", model, stdin=CORPUS)["ids"][:64]
    return tokens, logits(model, tokens, "--device", "reference", *flags)[0]


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("runtime", "route"),
    [
        ("intel", "safetensors"),
        pytest.param("intel", "optimum", marks=pytest.mark.slow),
        pytest.param("pocl", "safetensors", marks=pytest.mark.slow),
        pytest.param("pocl", "optimum", marks=pytest.mark.slow),
    ],
)
def test_smollm2_chats(runtime, route):
    model, flags = smollm2(route)
    question = ("What is the capital of France?", "--temperature", 0, "-n", 12)
    reply = dunnock_json("run", model, *question, "--device", "gpu", *flags, env=opencl.environment(runtime))
    assert reply["device"].startswith("gpu: ")
    assert "Paris" in reply["text"]


@pytest.mark.slow
@pytest.mark.real_model
@pytest.mark.parametrize(("runtime", "variant"), EVERY_VARIANT)
@pytest.mark.parametrize("route", ["safetensors", "optimum"])
def test_smollm2_stays_near_the_reference(route, runtime, variant, record_property):
    model, flags = smollm2(route)
    tokens, expected = judged(route)
    actual, _ = logits(model, tokens, "--device", "gpu", "--variant", variant, *flags, env=opencl.environment(runtime))
    record_property("divergence", mean_divergence(expected, actual))
    assert mean_divergence(expected, actual) < 0.01
    assert mean_divergence(expected[-4:], actual[-4:]) < 0.01  # Decode's kernels, which the mean would hide.
