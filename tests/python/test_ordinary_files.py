"""Files, paths and locales as people have them, and files that have been mixed up."""

import codecs
import json
import os
import shutil
from pathlib import Path

import pytest

from harness import driver, dunnock, dunnock_json, foreign_locale, run

AWKWARD = "my %s 模型 é"
SMALL_EXPORT = ("--window", 4, "--context", 64, "--threads", 1)
GREEDY = ("-n", 6, "--temperature", 0, "--device", "cpu", "--threads", 1)
STAND_INS = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\r\noid sha256:" + b"0" * 64 + b"\r\nsize 9\r\n",
    "HTML page": b'\n\n  <!DOCTYPE html>\n<html lang="en"><body>Sign in</body></html>\n',
    "empty": b"",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Path(run(driver("write_model"), env={"TMPDIR": tmp_path_factory.mktemp("model")}).stdout)


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "out"
    dunnock("export", model, "-o", folder, *SMALL_EXPORT)
    return folder


def refusal(*words):
    done = dunnock(*words, check=False)
    assert done.returncode == 1
    return done.stderr


def answer(path, *flags):
    return dunnock_json("run", path, "Hello", *GREEDY, *flags)["tokens"]


# ---- Something else in place of weights ----


@pytest.mark.parametrize("name", ["m.gguf", "m.onnx", "m.dnk", "download", "model.safetensors"])
def test_a_stand_in_or_a_pipe_for_weights_is_named(model, tmp_path, name):
    shutil.copy(model / "config.json", tmp_path)
    for words, content in STAND_INS.items():
        (tmp_path / name).write_bytes(content)
        for command in ("inspect", "bench"):
            message = refusal(command, tmp_path / name).replace(str(tmp_path), "")
            assert name in message and words in message
    (tmp_path / name).unlink()
    os.mkfifo(tmp_path / name)
    assert "not a regular file" in refusal("bench", tmp_path / name)


@pytest.mark.parametrize("words", ["Git LFS pointer", "HTML page"])
def test_a_stand_in_behind_a_descriptor_is_named(tmp_path, words):
    (tmp_path / "asset").write_bytes(b"1234" + STAND_INS[words])
    assert words in run(driver("open_range"), tmp_path / "asset", 4, 2**64 - 1, "cpu", "auto", check=False).stderr


@pytest.mark.parametrize("name", ["weights.bin", "pipeline.json", "window_64.onnx"])
def test_a_stand_in_within_an_export_is_named(export, tmp_path, name):
    folder = shutil.copytree(export, tmp_path / "out")
    for words, content in STAND_INS.items():
        (folder / name).write_bytes(content)
        message = refusal("run", folder, "Hello", *GREEDY)
        assert name in message and words in message


def test_the_weights_of_another_export_are_refused(model, export, tmp_path):
    tuned = shutil.copytree(model, tmp_path / "tuned")
    weights = bytearray((tuned / "model.safetensors").read_bytes())
    for sign in range(len(weights) - 1, len(weights) - 4 * 64 * 96, -4):  # Negates the last matrix.
        weights[sign] ^= 0x80
    (tuned / "model.safetensors").write_bytes(weights)
    dunnock("export", tuned, "-o", tmp_path / "out", *SMALL_EXPORT)
    shutil.copy(export / "weights.bin", tmp_path / "out")
    assert "weights.bin is damaged, or is from another export" in refusal("inspect", tmp_path / "out")

    manifest = json.loads((export / "pipeline.json").read_text())
    del manifest["weights"]["sample_hash"]
    (tmp_path / "out" / "pipeline.json").write_text(json.dumps(manifest))
    dunnock("inspect", tmp_path / "out")


# ---- Editors, paths and locales ----


@pytest.mark.parametrize("source", ["model", "export"])
def test_a_read_only_folder_whose_json_an_editor_saved(source, request, tmp_path):
    original = request.getfixturevalue(source)
    folder = shutil.copytree(original, tmp_path / AWKWARD)
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_bytes()), indent="\t", sort_keys=True, ensure_ascii=False)
        path.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode() + b"\r\n\r\n")
    folder.chmod(0o555)
    before = {path: path.stat().st_mtime_ns for path in (folder, *folder.iterdir())}
    assert answer(folder) == answer(original)
    assert {path: path.stat().st_mtime_ns for path in (folder, *folder.iterdir())} == before
    folder.chmod(0o755)


def test_outputs_and_the_cache_may_have_awkward_paths(model, export, tmp_path, monkeypatch):
    expected = answer(model)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / AWKWARD))
    assert answer(model) == expected and list((tmp_path / AWKWARD).rglob("*.dnk"))
    monkeypatch.chdir(tmp_path / AWKWARD)
    dunnock("convert", model, "-o", f"{AWKWARD}.dnk")
    assert answer(f"{AWKWARD}.dnk", "--save", f"{AWKWARD}.chat") == expected
    assert dunnock_json("run", model, "More", *GREEDY, "--resume", f"{AWKWARD}.chat")["reused_tokens"] > 0
    dunnock("export", f"{AWKWARD}.dnk", "-o", AWKWARD, *SMALL_EXPORT)
    assert len(answer(AWKWARD)) == len(answer(export))


@pytest.fixture(scope="module")
def turkish(tmp_path_factory):
    """It has a decimal comma, its own order of names, and an I whose lower case is not i."""
    return foreign_locale(tmp_path_factory.mktemp("locales"), "tr_TR", "ISO-8859-9")


@pytest.mark.parametrize("job", ["load", "convert", "export", "render", "schema", "forced-call", "save", "predict"])
def test_the_locale_of_the_host_changes_no_result_and_no_file(model, export, turkish, job):
    path = export if job == "predict" else model
    done = run(driver("faults/fail_each"), "locale", job, path, 1, env=turkish, check=False)
    if done.returncode == 77:
        pytest.skip("the driver needs glibc, and no ThreadSanitizer")
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["1", "0"]), done.stderr


# ---- Nothing is lost, or left unsaid ----


def test_a_raw_text_is_not_saved_over_the_chat_that_it_resumes(model, tmp_path):
    chat, text = tmp_path / "chat", tmp_path / "text"
    answer(model, "--save", chat)
    before = chat.read_bytes()
    message = refusal("run", model, "More", "--raw", "--resume", chat, "--save", f"{tmp_path}/./chat")
    assert "--raw would drop" in message and chat.read_bytes() == before
    answer(model, "--raw", "--resume", chat, "--save", text)
    answer(model, "--raw", "--resume", text, "--save", text)


def test_convert_prints_the_notes_that_it_stores(model, tmp_path):
    assert (
        "note" not in dunnock("convert", model, "-o", tmp_path / "a", "--weights", "q8").stderr.split(str(tmp_path))[0]
    )
    told = dunnock("convert", tmp_path / "a", "-o", tmp_path / "b", "--weights", "q4", "--json").stderr
    assert "quantized twice" in told and told in dunnock("run", tmp_path / "b", "Hello", *GREEDY).stderr
