"""Device npu on Qualcomm's simulator, with tiny models: running, the cache, binaries compiled ahead, and refusals."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import onnx_graphs
from distances import mean_divergence
from harness import dunnock, dunnock_json
from onnx_graphs import constant, value
from tiny_models import our_logits, reference_logits, seeded_tokens, tiny_model

pytest.importorskip("onnxruntime_qnn")

NPU = ("--device", "npu")
SMALL = ("--weights", "f16", "--chunk", 4, "--context", 16)
X = np.arange(32, dtype=np.float32).reshape(1, 4, 8)


@pytest.fixture(scope="module")
def model() -> Path:
    return tiny_model("qwen2", num_hidden_layers=1)


@pytest.fixture(scope="module")
def compiled(model: Path, tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, dict]:
    out = tmp_path_factory.mktemp("npu") / "compiled"
    flags = ("--window", 64, "--context", 128, "--weights", "f16", "--compile", "--soc", 69)
    return out, dunnock_json("export", model, "-o", out, *flags)


def first_token(model: Path, *flags: object, env: dict[str, Path] | None = None) -> tuple[dict, str]:
    """A prompt of one token needs only the token's graph."""
    done = dunnock("run", model, "a", "--raw", "-n", 1, "--temperature", 0, "--json", *NPU, *flags, env=env)
    return json.loads(done.stdout), done.stderr


def doubling(path: Path) -> Path:
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "doubling",
        [value("x", [1, 4, 8])],
        [value("y", [1, 4, 8])],
        [constant("w", 2 * np.eye(8), np.float32)],
    )
    return onnx_graphs.save(path, graph)


def test_the_simulator_agrees_with_the_cpu_provider_at_a_window_of_64(model: Path, compiled: tuple[Path, dict]) -> None:
    tokens = seeded_tokens(70)
    groups = [tokens[:68], tokens[68:69], tokens[69:]]
    expected = our_logits(compiled[0], groups, "--device", "cpu")
    actual = our_logits(compiled[0], groups, *NPU, "--npu-mode", "burst", "--priority", "low", "--no-cache")
    assert mean_divergence(reference_logits(model, tokens), expected) < 0.002
    assert mean_divergence(expected, actual) < 0.002
    assert mean_divergence(expected[68:], actual[68:]) < 0.002
    assert np.abs(actual - expected).max() > 1e-4, "the simulator should round to fp16"


def test_compiled_graphs_share_one_binary_and_the_sources_stay(compiled: tuple[Path, dict]) -> None:
    folder, report = compiled
    stages = json.loads((folder / "pipeline.json").read_text())["stages"]
    assert report["compiled"] == {
        "soc": 69,
        "chip": "SM8750",
        "shared": True,
        "graphs": [s["compiled"] for s in stages],
    }
    binaries = set()
    for stage in stages:
        [node] = onnx.load(folder / stage["compiled"]).graph.node
        assert node.op_type == "EPContext" and (folder / stage["file"]).exists()
        binaries |= {item.s.decode() for item in node.attribute if item.name == "ep_cache_context"}
    assert len(stages) == 2 and len(binaries) == 1 and (folder / binaries.pop()).stat().st_size > 0


def test_binaries_that_cannot_be_used_get_a_note(compiled: tuple[Path, dict]) -> None:
    result, notes = first_token(compiled[0])
    assert result["device"] == "npu: SM8750, simulated"
    assert notes.startswith("note: the simulator cannot load binaries that share their weights")
    result, notes = first_token(compiled[0], "--soc", 43)
    assert result["device"] == "npu: SM8550, simulated"
    assert "the folder's binaries are for SM8750, so the source graphs are compiled for SM8550" in notes


def test_a_model_is_exported_and_compiled_once_into_the_cache(model: Path, tmp_path: Path) -> None:
    env = {"XDG_CACHE_HOME": tmp_path}
    cache = tmp_path / "dunnock" / "models"

    def versions() -> dict[Path, int]:
        return {file: file.stat().st_mtime_ns for file in cache.rglob("*") if file.is_file()}

    expected = dunnock_json("run", model, "a", "--raw", "-n", 1, "--temperature", 0, "--weights", "f16")["tokens"]
    assert first_token(model, *SMALL, env=env)[0]["tokens"] == expected
    before = versions()
    assert first_token(model, *SMALL, "--npu-mode", "power_saver", env=env)[0]["tokens"] == expected
    assert versions() == before
    listed = dunnock_json("cache", "list", env=env)
    assert sorted("-qnn-" in entry["name"] for entry in listed["files"]) == [False, True]
    assert listed["bytes"] == sum(file.stat().st_size for file in before)

    [binary] = cache.glob("*-qnn-*/*.bin")
    whole = binary.stat().st_size
    binary.write_bytes(binary.read_bytes()[: whole // 2])
    assert first_token(model, *SMALL, env=env)[0]["tokens"] == expected
    assert binary.stat().st_size > whole // 2

    (cache / "mine.npu").mkdir()
    dunnock("cache", "clear", env=env)
    assert [entry.name for entry in cache.iterdir()] == ["mine.npu"]


def test_without_a_cache_the_export_is_temporary(model: Path, tmp_path: Path) -> None:
    dunnock("convert", model, "-o", tmp_path / "model.dnk", "--weights", "f16")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = {"TMPDIR": scratch, "XDG_CACHE_HOME": scratch}
    assert len(first_token(tmp_path / "model.dnk", *SMALL, "--no-cache", env=env)[0]["tokens"]) == 1
    assert not any(scratch.iterdir())


def test_a_plain_graph_is_no_model_to_run(tmp_path: Path) -> None:
    done = dunnock("run", doubling(tmp_path / "model.onnx"), "a", *NPU, check=False)
    assert done.returncode == 1 and "it cannot run as a language model" in done.stderr


def test_r47_a_refused_graph_names_its_nodes_and_never_runs_on_the_cpu(tmp_path: Path) -> None:
    graph = helper.make_graph(
        [helper.make_node("Trilu", ["x"], ["y"], "upper")], "refused", [value("x", [1, 4, 8])], [value("y", [1, 4, 8])]
    )
    arguments = onnx_graphs.exec_arguments(onnx_graphs.save(tmp_path / "model.onnx", graph), {"x": X}, tmp_path)
    done = dunnock(*arguments, *NPU, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "the NPU refuses 1 node: Trilu 'upper': " in done.stderr


def test_r47_an_npu_that_does_not_start_is_an_error_with_the_cause(tmp_path: Path) -> None:
    arguments = onnx_graphs.exec_arguments(doubling(tmp_path / "model.onnx"), {"x": X}, tmp_path)
    done = dunnock(*arguments, *NPU, "--soc", 9999, check=False)
    assert done.returncode == 1 and "the NPU did not start" in done.stderr and "INVALID_CONFIG" in done.stderr
    wrong = onnx_graphs.exec_arguments(tmp_path / "model.onnx", {"x": X[0]}, tmp_path)
    assert "'x' is F32 [4,8], but the graph takes F32 [1,4,8]" in dunnock(*wrong, *NPU, check=False).stderr


@pytest.mark.parametrize("name", ["../elsewhere.bin", "{folder}/elsewhere.bin", "link.bin"])
def test_a_binary_outside_its_graph_s_folder_is_refused(compiled: tuple[Path, dict], tmp_path: Path, name: str) -> None:
    folder = Path(shutil.copytree(compiled[0], tmp_path / "model"))
    path = folder / compiled[1]["compiled"]["graphs"][-1]
    graph = onnx.load(path)
    [binary] = [item for item in graph.graph.node[0].attribute if item.name == "ep_cache_context"]
    (folder / "link.bin").symlink_to(shutil.copy(folder / binary.s.decode(), tmp_path / "elsewhere.bin"))
    binary.s = name.format(folder=tmp_path).encode()
    onnx.save(graph, path)
    manifest = json.loads((folder / "pipeline.json").read_text())
    manifest["compiled"]["shared"] = False  # Or the simulator would run the source graphs.
    (folder / "pipeline.json").write_text(json.dumps(manifest))
    for arguments in (("run", folder, "a", "--raw", "-n", 1), ("exec", path, "-o", tmp_path / "out")):
        done = dunnock(*arguments, *NPU, check=False)
        assert done.returncode == 1 and "the model's folder" in done.stderr, done.stderr


def test_a_plain_graph_is_compiled_beside_its_source(tmp_path: Path) -> None:
    out = tmp_path / "exported"
    report = dunnock_json("export", doubling(tmp_path / "model.onnx"), "-o", out, "--compile", "--soc", 43)
    assert report["compiled"] == {"soc": 43, "chip": "SM8550", "shared": False, "graphs": ["model.SM8550.onnx"]}
    moved = Path(shutil.move(out, tmp_path / "moved"))
    for name in ("model.onnx", "model.SM8550.onnx"):
        np.testing.assert_allclose(
            onnx_graphs.execute(moved / name, {"x": X}, *NPU, "--soc", 43)["y"], 2 * X, 1e-3, 1e-6
        )
