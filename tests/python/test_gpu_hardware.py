"""The GPU back end on the machine's own GPU, in every variant that it offers. Without one, every test skips."""

import functools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from distances import mean_divergence, relative_error
from gguf_files import SCALE_FIELDS, WIDE, dequantized_logits, family_folder, from_folder, with_types
from gpu_suite import VARIANTS, assert_conforms
from harness import Argument, driver, dunnock, dunnock_json, run
from test_gpu_families import F32, TOKENS, logits
from test_gpu_host import entries, kernel_runs
from test_gpu_matmuls import check, tile_pairs
from tiny_families import FAMILIES, family_logits, loud_gemma3, tiny_family
from tiny_models import CORPUS

pytestmark = pytest.mark.slow


@functools.cache
def offered() -> list[str]:
    (gpu,) = (device for device in dunnock_json("devices")["devices"] if device["kind"] == "gpu")
    return gpu["variants"] if gpu["available"] and "it is no GPU" not in gpu["description"] else []


@pytest.fixture(autouse=True)
def _needs_a_gpu() -> None:
    if not offered():
        pytest.skip("this machine has no GPU with an OpenCL driver")


@pytest.fixture(params=[name for name in VARIANTS["intel"] if name != "simd"])
def variant(request) -> str:
    if request.param not in offered():
        pytest.skip("the GPU does not offer this variant")
    return request.param


def assert_verified(model: Path, *flags: Argument) -> None:
    done = dunnock("verify", model, "--device", "gpu", "--chunk", 24, "--json", *flags)
    assert json.loads(done.stdout)["ok"] and "switched off" not in done.stderr


@pytest.mark.parametrize("program", ["test_backends", "test_gpu_faults"])
def test_the_suite_passes(program, variant, tmp_path):
    assert_conforms(program, variant, {}, cache=tmp_path)


@pytest.mark.parametrize("decoder", ["", ",convert"], ids=["e0m4", "convert"])
def test_every_candidate(decoder, variant, tmp_path):
    if decoder and variant != "half":
        pytest.skip("one variant in half is enough")
    for tiles in tile_pairs(simd=False):
        check({}, variant, tiles + decoder, tmp_path)


def test_batches_cancels_and_threads():
    assert "[  PASSED  ]" in run(driver("test_opencl_sequences")).stderr


@pytest.mark.parametrize("family", [*FAMILIES, "llama", "qwen3"])
def test_each_family_equals_transformers(family):
    model = tiny_family(family)
    assert relative_error(logits(model, "--device", "gpu", *F32), family_logits(family, TOKENS)) < 1e-4
    assert_verified(model, *F32)
    assert_verified(model, "--weights", "q4")


@pytest.mark.parametrize("weights", ["e0m4", "q4", "q8", "f16", "f32"])
def test_each_format_stays_near_the_reference(weights, variant):
    model, flags = tiny_family("qwen3"), ("--weights", weights, "--kv", "f16")
    actual = logits(model, "--device", "gpu", "--variant", variant, *flags)
    assert mean_divergence(logits(model, "--device", "reference", *flags), actual) < 0.002
    assert_verified(model, "--variant", variant, *flags)


@pytest.mark.parametrize("kind", SCALE_FIELDS, ids=lambda kind: kind.name)
def test_each_gguf_type_stays_near_transformers(kind, variant, tmp_path):
    folder = family_folder("llama", **WIDE)
    model = with_types(from_folder("llama", folder), kind)
    path = model.write(tmp_path / "m.gguf")
    actual = logits(path, "--device", "gpu", "--variant", variant)
    assert mean_divergence(dequantized_logits(folder, "llama", model.tensors, TOKENS), actual) < 0.002
    assert_verified(path, "--variant", variant)


def test_residuals_past_the_range_of_half_survive(variant, tmp_path):
    model = loud_gemma3(tmp_path / "model")
    actual = logits(model, "--device", "gpu", "--variant", variant, "--weights", "q8")
    assert mean_divergence(family_logits(model, TOKENS), actual) < 0.01


def test_no_bound_on_submissions_changes_a_logit():
    model, flags = tiny_family("gemma2"), ("--device", "gpu", "--weights", "q4", "--responsiveness")
    np.testing.assert_array_equal(logits(model, *flags, 0.01), logits(model, *flags, 60000))


def test_auto_takes_the_gpu_and_a_shift_goes_as_on_the_cpu():
    call = ("run", tiny_family("llama"), CORPUS[:60], "--raw", "-n", 80, "--temperature", 0, *F32)
    ours, judged = (dunnock_json(*call, "--context", 48, "--shift", *device) for device in ((), ("--device", "cpu")))
    assert ours["device"].startswith("gpu: ")
    assert ours["prompt_tokens"] + len(ours["tokens"]) > 48
    assert ours["tokens"] == judged["tokens"]


def test_programs_come_from_the_cache_and_a_damaged_one_is_rebuilt(tmp_path):
    def load() -> np.ndarray:
        return logits(tiny_family("llama"), "--device", "gpu", "--weights", "q4", env={"XDG_CACHE_HOME": tmp_path})

    first, before = load(), entries(tmp_path)
    cut, *others = entries(tmp_path, "program")
    assert others and entries(tmp_path, "verdict")
    cut.write_bytes(cut.read_bytes()[:-9])
    np.testing.assert_array_equal(load(), first)
    assert {path for path, inode in entries(tmp_path).items() if before[path] != inode} == {cut}


def test_a_profile_has_every_step_in_order(tmp_path):
    flags = ("-p", 3, "-n", 4, "-r", 1, "--device", "gpu", "--responsiveness", 60000)
    result = dunnock_json("bench", tiny_family("llama"), *flags, "--profile", tmp_path / "trace.json")
    events = kernel_runs(tmp_path / "trace.json", result["device"])
    assert all(event["dur"] > 0 for event in events)
    runs = Counter(event["args"]["node"] for event in events if event["name"] == "attention")
    assert list(runs.values()) == [2 + 1 + 4] * 2  # Each part has a step to warm up, and the model has two layers.
