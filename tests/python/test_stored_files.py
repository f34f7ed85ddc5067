"""What users stored opens, whole: files that each release wrote still give what they gave then."""

import ctypes
import json
import re
import shutil

import numpy as np
import pytest
from safetensors import safe_open

from harness import ROOT, dunnock
from stored_files import chat_prompt, logits, resume

RELEASES = sorted(path.parent for path in ROOT.glob("tests/compatibility/*/results.json"))
MODELS = [f"{name}.dnk" for name in ("q4", "e0m4", "q8", "f16", "f32", "scored", "calibrated")]
assert RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def recorded(folder, name):
    return json.loads((folder / "results.json").read_text())[name]


def error_of(path, *flags):
    expected = np.array(recorded(path.parent, path.name))
    return np.abs(logits(path, *flags) - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("name", MODELS)
def test_a_packed_model(stored, name):
    assert error_of(stored / name, "--device", "reference") < 1e-4
    assert error_of(stored / name, "--device", "cpu") < (1e-4 if name[0] == "f" else 0.05)  # 8-bit activations.
    assert chat_prompt(stored / name) == recorded(stored, "scored prompt" if name == "scored.dnk" else "prompt")


@pytest.mark.parametrize(
    ("name", "version", "bound"), [("pipeline", 1, 1e-3), ("pipeline-local", 2, 0.01), ("pipeline-uint16", 1, 0.03)]
)
def test_a_pipeline(stored, name, version, bound):
    """Another CPU may round a value of an f16 or uint8 cache the other way."""
    assert json.loads((stored / name / "pipeline.json").read_text())["version"] == version
    assert chat_prompt(stored / name) == recorded(stored, "prompt")
    assert error_of(stored / name, "--device", "cpu") < bound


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
        ("pipeline-local/pipeline.json", b'"version": ', b"3", "version 3 of the format"),
        ("text.seq", b"DNKS\r\n\n", b"\x09", "saved sequence has version 9"),
        ("chat.seq", b"DNKS\r\n\n", b"\x09", "saved sequence has version 9"),
    ],
)
def test_a_newer_version_is_refused_by_name(stored, name, before, version, words):
    start, _, rest = (stored / name).read_bytes().partition(before)
    (stored / name).write_bytes(newer := start + before + version + rest[1:])
    saved = ("--resume", stored / name, "--save", stored / name) if name.endswith(".seq") else ()
    model = stored / (name.partition("/")[0] if "/" in name else "f16.dnk")
    done = dunnock("run", model, "a", "--raw", "--device", "cpu", *saved, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr and name in done.stderr
    assert (stored / name).read_bytes() == newer


def section_label(data):
    """Its size and hash, by the xxHash library itself."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, (ctypes.c_char_p, ctypes.c_size_t)
    return f"{len(data)} {xxh3(data, len(data)):016x}".encode()


@pytest.mark.parametrize(
    ("name", "section", "old", "new", "words"),
    [
        ("q4.dnk", "text.vocabulary", b"DNKV\x01", b"DNKV\x03", "tokenizer has version 3"),
        ("scored.dnk", "text.vocabulary", b"DNKV\x02", b"DNKV\x03", "tokenizer has version 3"),
        ("q4.dnk", "text.chat", b'"version":1', b'"version":2', "chat .* version is 2"),
    ],
)
def test_a_newer_section_is_refused_by_name(stored, name, section, old, new, words):
    with safe_open(stored / name, "np") as file:
        label = file.metadata()[section]
        data = file.get_tensor(section)[: int(label.split()[0])].tobytes()
    assert old in data and section_label(data) == label.encode()
    newer = data.replace(old, new, 1)
    whole = (stored / name).read_bytes()
    (stored / name).write_bytes(whole.replace(data, newer).replace(label.encode(), section_label(newer)))
    done = dunnock("run", stored / name, "a", "--device", "cpu", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(words, done.stderr)
