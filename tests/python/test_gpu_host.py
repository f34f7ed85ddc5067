"""The GPU back end through the program: what it caches and refuses, what a decode step costs, and profiles."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import opencl
from gpu_suite import shim
from harness import driver, dunnock, dunnock_json, hub_model, run
from onnx_decoders import LAYERS, Decoder, runtime_logits, write_decoder

TOKENS = [5, 9, 30, 3, 17, 8, 1]
ON_GPU = ("--device", "gpu", "--variant", "basic", "--weights", "f32", "--chunk", 3)


def entries(folder: Path, kind: str = "*") -> dict[Path, int]:
    """Each entry's inode, which changes when it is written again."""
    return {path: path.stat().st_ino for path in folder.glob(f"dunnock/models/{kind}-*.opencl")}


def check_logits(model: Path, cache: Path) -> None:
    output = cache / "logits.npy"
    env = {**opencl.environment("intel"), "XDG_CACHE_HOME": cache}
    done = dunnock("logits", model, "--tokens", ",".join(map(str, TOKENS)), "-o", output, *ON_GPU, env=env)
    assert "note" not in done.stderr
    np.testing.assert_allclose(np.load(output), runtime_logits(model, [(0, TOKENS)]), atol=1e-3)


@pytest.fixture(scope="module")
def model(tmp_path_factory) -> Path:
    return write_decoder(tmp_path_factory.mktemp("model"), Decoder())


@pytest.fixture(scope="module")
def warm(model, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("warm")
    check_logits(model, folder)
    return folder


@pytest.fixture
def cache(warm, tmp_path) -> Path:
    return shutil.copytree(warm, tmp_path / "a cache")


def test_programs_and_the_verdict_are_made_once(model, cache):
    before = entries(cache)
    assert len(entries(cache, "program")) > 2
    assert len(entries(cache, "verdict")) == 1
    check_logits(model, cache)
    assert entries(cache) == before


def test_damaged_entries_are_rebuilt(model, cache):
    flipped, cut, swapped, *intact = sorted(entries(cache, "program"), key=lambda path: path.stat().st_size)
    (verdict,) = entries(cache, "verdict")
    flipped.write_bytes(flipped.read_bytes()[:-1] + bytes([flipped.read_bytes()[-1] ^ 1]))
    cut.write_bytes(cut.read_bytes()[:5])
    swapped.write_bytes(intact[0].read_bytes())
    verdict.write_bytes(verdict.read_bytes() + b"wrong")
    before = entries(cache)
    check_logits(model, cache)
    assert {path for path, inode in entries(cache).items() if before[path] != inode} == {flipped, cut, swapped, verdict}


def test_the_cache_command_knows_the_entries(cache):
    mine = cache / "dunnock/models/my-notes.opencl"
    ours = {path.name for path in entries(cache)}
    mine.write_text("not an entry")
    listed = dunnock_json("cache", "list", env={"XDG_CACHE_HOME": cache})
    assert {file["name"] for file in listed["files"] if file["name"].endswith(".opencl")} == ours
    dunnock("cache", "clear", env={"XDG_CACHE_HOME": cache})
    assert list(mine.parent.iterdir()) == [mine]


def test_a_machine_without_a_driver_says_so(model, tmp_path):
    env = {**opencl.environment("pocl"), "OCL_ICD_VENDORS": tmp_path}
    (gpu,) = (device for device in dunnock_json("devices", env=env)["devices"] if device["kind"] == "gpu")
    assert not gpu["available"]
    done = dunnock("bench", model, "--device", "gpu", env=env, check=False)
    assert (done.returncode, "no driver" in done.stderr) == (1, True)


def test_unraised_nodes_are_refused_by_name(tmp_path):
    folder = write_decoder(tmp_path, Decoder(penalty=-0.5))
    first = dunnock_json("inspect", folder)["unraised"][0]
    done = dunnock("bench", folder, "-p", 2, "-n", 1, "--device", "gpu", env=opencl.environment("intel"), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"node '{first}' is not raised" in done.stderr


def test_auto_leaves_the_gpu_for_an_unraised_graph_and_says_why(tmp_path):
    folder = write_decoder(tmp_path, Decoder(penalty=-0.5))
    env = {**opencl.environment("pocl"), **shim("opencl_layer"), "LAYER_IS_GPU": 1}
    done = dunnock("bench", folder, "-p", 2, "-n", 1, "-r", 1, "--json", env=env)
    assert json.loads(done.stdout)["device"].startswith("cpu: ")
    reasons = re.findall(r"runs on the CPU, not the GPU: \w+ node '(.*)' is not raised", done.stderr)
    assert reasons == [dunnock_json("inspect", folder)["unraised"][0]]


def kernel_runs(path: Path, device: str) -> list[dict]:
    title, *events = json.loads(path.read_text())["traceEvents"]
    assert title["args"]["name"] == device
    assert all(event["ph"] == "X" and event["dur"] >= 0 and event["args"]["node"] for event in events)
    assert all(one["ts"] + one["dur"] <= other["ts"] + 0.002 for one, other in zip(events, events[1:], strict=False))
    return events


@pytest.mark.parametrize(
    ("flags", "attention"), [(("--device", "cpu"), "Attention"), ((*ON_GPU, "--responsiveness", 60000), "attention")]
)
def test_a_profile_has_every_kernel_of_every_step(model, cache, flags, attention):
    env = {**opencl.environment("intel"), "XDG_CACHE_HOME": cache}
    trace = cache / "trace 一.json"
    result = dunnock_json("bench", model, "-p", 3, "-n", 4, "-r", 1, "--profile", trace, *flags, env=env)
    runs = Counter(
        event["args"]["node"] for event in kernel_runs(trace, result["device"]) if event["name"] == attention
    )
    steps = 2 + 1 + 4  # Each part has a step to warm up.
    assert list(runs.values()) == [steps] * LAYERS


@pytest.mark.parametrize(
    ("device", "name", "words"), [("reference", "trace.json", "no profile"), ("cpu", "absent/trace.json", "absent")]
)
def test_a_profile_that_cannot_be_made_fails(model, tmp_path, device, name, words):
    done = dunnock("bench", model, "-p", 2, "-n", 1, "--device", device, "--profile", tmp_path / name, check=False)
    assert (done.returncode, done.stdout, words in done.stderr) == (1, "", True)
    assert not list(tmp_path.iterdir())


@pytest.mark.real_model
@pytest.mark.parametrize("past", [2, pytest.param(600, marks=pytest.mark.slow)])
def test_a_decode_step_of_smollm2_only_launches_and_reads_once(past):
    """After 600 tokens, attention splits its positions, which takes each layer's seventh launch."""
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    layers = json.loads((folder / "config.json").read_text())["num_hidden_layers"]
    env = {**opencl.environment("intel"), "DUNNOCK_OPENCL_TILES": "untuned"}
    step = json.loads(run(driver("count_decode"), folder, past, env=env).stdout)
    calls = {name: count for name, count in step["calls"].items() if count}

    outside_layers = 5  # The embedding, RoPE's angles, two choices of rows, and the logits with their norm.
    assert 4 * layers < calls.pop("clEnqueueNDRangeKernel") <= 7 * layers + outside_layers
    assert (calls.pop("clEnqueueWriteBuffer"), calls.pop("clEnqueueReadBuffer")) == (1, 1)
    assert step["written_bytes"] < 4096
    assert set(calls) <= {"clFlush", "clFinish", "clGetEventProfilingInfo", "clReleaseEvent"}
    assert step["allocations"] == 0 < step["allocations_before"]

    # The weights are on the device once, though the embedding is also the output matrix, and no longer on the host.
    assert 0.9 < step["copied_bytes"] / step["packed_bytes"] < 1.15
    assert step["resident_bytes"] < 0.05 * step["packed_bytes"]
