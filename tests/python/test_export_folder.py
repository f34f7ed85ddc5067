"""The export command's options, what it may replace, and the reader of pipeline.json."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import dunnock, dunnock_json
from onnx_decoders import CONTEXT, Decoder, write_decoder

SMALL = ("--window", 4, "--context", "8,16", "--weights", "f32")


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_decoder(tmp_path_factory.mktemp("model"), Decoder())


@pytest.fixture(scope="module")
def original(model: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("original") / "out"
    dunnock("export", model, "-o", folder, *SMALL)
    return folder


@pytest.fixture
def folder(original: Path, tmp_path: Path) -> Path:
    return shutil.copytree(original, tmp_path / "an export 鳥")


def contents(folder: Path) -> dict[str, bytes | None]:
    return {str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def failure(*words: object, status: int = 1) -> str:
    done = dunnock(*words, check=False)
    assert done.returncode == status
    return done.stderr


# ---- Options ----


@pytest.mark.parametrize(
    ("flags", "window", "contexts"),
    [((), 64, [CONTEXT]), (("--context", "32, 8,32"), 8, [8, 32]), (("--chunk", 1, "--context", 1), 1, [1])],
)
def test_defaults_fit_the_model_and_each_other(
    model: Path, tmp_path: Path, flags: tuple, window: int, contexts: list[int]
) -> None:
    report = dunnock_json("export", model, "-o", tmp_path / "new" / "out", *flags)
    assert (report["window"], report["contexts"], report["layout"]) == (window, contexts, "native")
    files = [path for path in (tmp_path / "new" / "out").iterdir() if not path.name.startswith(".")]
    assert report["bytes"] == sum(path.stat().st_size for path in files)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (("--context", "8,,16"), 2, "like 512,2048"),
        (("--context", "8,"), 2, "like 512,2048"),
        (("--context", "0"), 2, "like 512,2048"),
        (("--context", ",".join(map(str, range(1, 18)))), 2, "up to 16"),
        (("--activations", "uint16"), 2, "needs --calibration FILE"),
        (("--calibration", "text", "--weights", "q8"), 2, "makes q4 weights, not q8"),
        (("--dim", "new=1", "--window", 4), 2, "--dim is for plain graphs"),
        (("--window", 4, "--chunk", 5), 2, "mean the same"),
        (("--context", CONTEXT + 1), 1, f"over the model's limit of {CONTEXT}"),
        (("--window", 9, "--context", "8,16"), 1, "a window of 9 tokens is over the context of 8"),
    ],
)
def test_bad_options_are_named(model: Path, tmp_path: Path, flags: tuple, status: int, words: str) -> None:
    assert words in failure("export", model, "-o", tmp_path / "out", *flags, status=status)
    assert os.listdir(tmp_path) == []


def test_the_end_ids_of_a_genai_config_carry_over_without_it(model: Path, tmp_path: Path) -> None:
    source = shutil.copytree(model, tmp_path / "model")
    (source / "genai_config.json").write_text(json.dumps({"model": {"eos_token_id": [1]}}))
    (source / "generation_config.json").write_text(json.dumps({"eos_token_id": 0, "temperature": 0.5}))
    (source / "tokenizer.json").write_text(
        json.dumps({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}})
    )
    dunnock("export", source, "-o", tmp_path / "out", *SMALL)
    assert not (tmp_path / "out" / "genai_config.json").exists()
    config = json.loads((tmp_path / "out" / "generation_config.json").read_text())
    assert (sorted(config["eos_token_id"]), config["temperature"]) == ([0, 1], 0.5)


# ---- The folder ----


def test_the_bytes_do_not_depend_on_the_threads(model: Path, original: Path, tmp_path: Path) -> None:
    dunnock("export", model, "-o", tmp_path, *SMALL, "--threads", 3)
    assert contents(tmp_path) == contents(original)


def test_an_earlier_export_is_replaced_whole_and_through_a_link(model: Path, folder: Path, tmp_path: Path) -> None:
    (tmp_path / "link").symlink_to(folder)
    dunnock("export", model, "-o", f"{tmp_path}/link/", "--context", 32)
    assert sorted(path.name for path in folder.glob("*.onnx")) == ["token_32.onnx", "window_32.onnx"]
    assert sorted(os.listdir(tmp_path)) == [folder.name, "link"] and (tmp_path / "link").is_symlink()


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "config.json", "inner/token_8.onnx"])
def test_a_file_that_was_added_or_edited_stops_the_replacement(model: Path, folder: Path, name: str) -> None:
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(path.read_text().upper() if path.exists() else "mine")
    before = contents(folder.parent)
    assert f"it holds '{Path(name).parts[0]}'" in failure("export", model, "-o", folder)
    assert contents(folder.parent) == before


def test_the_model_and_plain_files_are_never_replaced(model: Path, folder: Path) -> None:
    before = contents(model)
    assert "cannot replace" in failure("export", model, "-o", model)
    assert "is not a folder" in failure("export", model, "-o", model / "model.onnx")
    assert "holds static graphs" in failure("export", folder, "-o", folder)
    assert contents(model) == before


def test_the_working_folder_is_not_replaced(model: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    assert "it is the working folder" in failure("export", model, "-o", ".")
    assert os.path.samefile(".", tmp_path) and os.listdir(".") == []


def test_a_failed_export_leaves_the_earlier_one(folder: Path, tmp_path: Path) -> None:
    (tmp_path / "odd").mkdir()
    write_decoder(tmp_path / "odd", Decoder(change="alibi"))
    before = contents(tmp_path)
    assert "unraised" in failure("export", tmp_path / "odd", "-o", folder)
    assert contents(tmp_path) == before


# ---- pipeline.json ----


def score(folder: Path, *, check: bool = True):
    flags = ("--device", "cpu", "--threads", 1, "--tokens", "1,2,3,4,5;6", "-o", folder.parent / "logits.npy")
    return dunnock("logits", folder, *flags, check=check)


def test_a_manifest_saved_by_an_editor_reads_the_same(folder: Path) -> None:
    score(folder)
    expected = (folder.parent / "logits.npy").read_bytes()
    path = folder / "pipeline.json"
    manifest = json.loads(path.read_text()) | {"a later key": 1}
    path.write_text(json.dumps(manifest, indent=2, sort_keys=True), encoding="utf-8-sig", newline="\r\n")
    score(folder)
    assert (folder.parent / "logits.npy").read_bytes() == expected


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        (["version"], 3, "it has version 3 of the format, and this Dunnock reads up to version 2"),
        (["format"], "other", "'format' must be"),
        (["contexts"], [16, 8], "rising numbers"),
        (["contexts"], [8, 12, 16], "the context 12 has no stage"),
        (["window"], 9, "'window' must be a whole number from 1 to 8"),
        (["vocabulary"], 41, "its table has 40 rows, but 41 are needed"),
        (["masked"], 1, "'masked' must be a negative number"),
        (["weights", "size"], 1, "the copy may be incomplete"),
        (["weights", "file"], "../weights.bin", "not a file name inside"),
        (["bias", "scale"], 0, "bias: 'scale' must be a positive number"),
        (["lookups"], [], "'lookups' must be a list"),
        (["lookups", 0, "table", "layout"], "spiral", "the layout 'spiral' is unknown"),
        (["lookups", 0, "table", "layout"], "nbits", "'bits' must be"),
        (["lookups", 0, "table", "width"], 25, "'data' must have 1600 bytes"),
        (["lookups", 0, "table", "data", "offset"], 2**62, "'offset' must be"),
        (["lookups", 0, "table", "data", "offset"], "last byte", "'data' ends past"),
        (["layers", 1, "rope", "cos"], "by_token_0", "layers[1]: 'cos' must name a lookup by position"),
        (["layers", 0, "heads"], -1, "layers[0]: 'heads' must be"),
        (["stages", 2, "file"], "/window_16.onnx", "stages[2]: '/window_16.onnx' is not a file name inside"),
        (["stages", 0, "file"], "absent.onnx", "absent.onnx"),
        (["stages", 0, "compiled"], "token_8.onnx", "names no chip"),
        (["stages", 0, "step"], "both", "'step' must be"),
    ],
)
def test_a_damaged_manifest_is_refused_by_key(folder: Path, keys: list, value: object, words: str) -> None:
    path = folder / "pipeline.json"
    manifest = parent = json.loads(path.read_text())
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = manifest["weights"]["size"] - 1 if value == "last byte" else value
    path.write_text(json.dumps(manifest))
    done = score(folder, check=False)
    assert done.returncode == 1 and "pipeline.json" in done.stderr and words in done.stderr
