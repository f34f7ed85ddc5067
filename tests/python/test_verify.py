"""`dunnock verify` on static graphs that are sound, and on ones that have been spoiled."""

import json
import shutil

import onnx
import pytest
from gguf import GGMLQuantizationType as Type

import gguf_files
from harness import dunnock, dunnock_json
from onnx_decoders import Decoder, write_decoder
from tiny_families import tiny_family
from tiny_models import tiny_model


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    source = write_decoder(folder / "source", Decoder())
    dunnock("export", source, "--weights", "f32", "--window", 8, "--context", "16,32", "-o", folder / "static")
    return folder / "static"


@pytest.mark.parametrize(("device", "tolerance"), [("cpu", 0.001), ("npu", 0.1)])
def test_sound_graphs_pass(exported, device, tolerance):
    result = dunnock_json("verify", exported, "--device", device)
    assert (result["ok"], result["layer"], result["tolerance"]) == (True, None, pytest.approx(tolerance))
    assert result["device"].startswith(device) and result["judge"].startswith("cpu")
    assert 0 <= result["max_error"] < tolerance / 5 and 0 <= result["cache_error"] < tolerance / 5


def test_r02_a_fault_in_the_larger_context_fails_and_its_layer_is_named(exported, tmp_path):
    spoiled = shutil.copytree(exported, tmp_path / "spoiled")
    stages = json.loads((spoiled / "pipeline.json").read_text())["stages"]
    [path] = [spoiled / stage["file"] for stage in stages if stage["context"] == 32 and stage["step"] == "window"]
    graph = onnx.load(path, load_external_data=False)
    next(node for node in graph.graph.node if node.op_type == "Softmax").op_type = "LogSoftmax"
    onnx.save(graph, path)

    done = dunnock("verify", spoiled, "--device", "cpu", "--json", check=False)
    result = json.loads(done.stdout)
    assert (done.returncode, result["ok"], result["layer"]) == (1, False, 1)
    assert result["max_error"] > result["tolerance"]
    assert "of layer 1 differ, first at position 16" in done.stderr
    assert "ok" not in dunnock("verify", spoiled, "--device", "cpu", check=False).stdout.split()


def test_the_cpu_does_not_judge_through_its_q8_cache() -> None:
    words = ("verify", tiny_model(), "--device", "reference", "--weights", "q8")
    kv = dunnock_json("inspect", *words[1:])["decoder"]["kv"]
    assert kv != "q8" and dunnock_json(*words) == dunnock_json(*words, "--kv", kv)


def test_a_mix_that_is_mostly_floats_is_judged_as_quantized(tmp_path) -> None:
    source = gguf_files.from_folder("llama", tiny_family("llama"))
    file = gguf_files.with_types(source, Type.F16, Type.F16, Type.F16, Type.Q4_0).write(tmp_path / "model.gguf")
    assert dunnock_json("inspect", file)["decoder"]["weights"].startswith("f16+")
    assert dunnock_json("verify", file, "--device", "cpu", "--kv", "f16")["tolerance"] == pytest.approx(0.35)
