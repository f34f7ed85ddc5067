"""What users stored opens, whole: files that each release wrote still give what they gave then."""

import json
import shutil

import numpy as np
import pytest

from harness import ROOT, dunnock
from stored_files import EXACT, FORMATS, chat_prompt, logits, resume

RELEASES = sorted(path.parent for path in ROOT.glob("tests/compatibility/*/results.json"))
MODELS = [f"{name}.dnk" for name in FORMATS]
assert RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def recorded(folder, name):
    return json.loads((folder / "results.json").read_text())[name]


def error_of(path, *flags):
    expected = np.array(recorded(path.parent, path.name))
    return np.abs(logits(path, *flags, *EXACT) - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("name", MODELS)
def test_a_packed_model(stored, name):
    assert error_of(stored / name, "--device", "reference") < 1e-4
    assert error_of(stored / name, "--device", "cpu") < (1e-4 if name == "f16.dnk" else 0.05)  # 8-bit activations.
    assert chat_prompt(stored / name) == recorded(stored, "prompt")


def test_a_pipeline(stored):
    assert chat_prompt(stored / "pipeline") == recorded(stored, "prompt")
    assert error_of(stored / "pipeline", "--device", "cpu") < 1e-3


def test_an_export_may_replace_an_earlier_one(stored):
    dunnock("export", stored / "q4.dnk", "-o", stored / "pipeline", "--context", 16)
    assert {path.name for path in stored.glob("pipeline/*.onnx")} == {"window_16.onnx", "token_16.onnx"}


@pytest.mark.parametrize("name", ["text.seq", "chat.seq"])
def test_a_saved_sequence(stored, name):
    """`reused_tokens` shows that the cache came from the file, and was not computed again."""
    assert recorded(stored, name)["reused_tokens"] > 4
    assert resume(stored / "f16.dnk", stored / name) == recorded(stored, name)


@pytest.mark.parametrize(
    ("name", "before", "version", "words"),
    [
        ("f16.dnk", b'"dunnock.version":"', b"9", ".dnk format version 9"),
        ("pipeline/tokenizer.dnk", b'"dunnock.version":"', b"9", ".dnk format version 9"),
        ("pipeline/pipeline.json", b'"version": ', b"9", "version 9 of the format"),
        ("text.seq", b"DNKS\r\n\n", b"\x09", "saved sequence has version 9"),
        ("chat.seq", b"DNKS\r\n\n", b"\x09", "saved sequence has version 9"),
    ],
)
def test_a_newer_version_is_refused_by_name(stored, name, before, version, words):
    start, _, rest = (stored / name).read_bytes().partition(before)
    (stored / name).write_bytes(newer := start + before + version + rest[1:])
    saved = ("--resume", stored / name, "--save", stored / name) if name.endswith(".seq") else ()
    model = stored / ("pipeline" if "/" in name else "f16.dnk")
    done = dunnock("run", model, "a", "--raw", "--device", "cpu", *saved, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr and name in done.stderr
    assert (stored / name).read_bytes() == newer
