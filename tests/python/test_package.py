"""The Python package's models, text and sequences, against the command and `tokenizers`."""

import contextlib
import copy
import gc
import logging
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

import harness
import package_support
from mock_hub import MockHub
from package_support import EXACT, EXACT_FLAGS, dunnock, user
from small_llamas import BOS_ID, END_ID

TOKENS = [5, 200, 17, 99, 42, 7]

folder, model = package_support.folder, package_support.model


@pytest.fixture(scope="module")
def expected(folder, tmp_path_factory):
    """The logits after each of TOKENS."""
    output = tmp_path_factory.mktemp("logits") / "logits.npy"
    harness.dunnock("logits", folder, "--tokens", ",".join(map(str, TOKENS)), "-o", output, *EXACT_FLAGS)
    return np.load(output)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)


def test_options_reach_the_library(folder):
    options = {"weights": "q4", "kv": "f16", "context": 100, "threads": 2, "chunk": 24, "group": 64}
    info = dunnock.Model(folder, variant="portable", **options).info
    assert {name: getattr(info, name) for name in options} == options
    assert (info.architecture, info.vocabulary, info.notes) == ("llama", 259, ())
    assert info.device.startswith("cpu: ") and info.device.endswith("portable")
    assert info.parameters == 2 * 259 * 64 + 14 * 64 * 64 + 5 * 64
    with pytest.raises(MemoryError):
        dunnock.Model(folder, memory_limit=1000)


def test_without_a_mapping_the_cached_file_may_be_emptied(folder, tmp_path):
    with dunnock.Model(folder, cache=tmp_path, no_mmap=True) as model:
        assert list(tmp_path.glob("*.dnk")) and str(tmp_path) not in Path("/proc/self/maps").read_text()
        next(tmp_path.glob("*.dnk")).write_bytes(b"")
        assert len(model.complete("a", max_tokens=2, logit_bias={END_ID: -np.inf}).tokens) == 2


def test_version_and_devices_are_the_commands():
    assert harness.dunnock("--version").stdout == f"dunnock {dunnock.__version__}\n"
    listed = harness.dunnock_json("devices")["devices"]
    assert [(d.kind, d.available) for d in dunnock.devices()] == [(d["kind"], d["available"]) for d in listed]
    assert next(d for d in dunnock.devices() if d.kind == "cpu").variants[-1] == "portable"


def test_packed_weights_are_shared_with_the_command(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    dunnock.Model(folder, cache=False)
    assert not any(tmp_path.iterdir())
    dunnock.Model(folder)
    packed = {path: path.stat().st_ino for path in tmp_path.rglob("*.dnk")}
    harness.dunnock("run", folder, "Hi", "-n", 1)
    assert len(packed) == 1 and packed == {path: path.stat().st_ino for path in tmp_path.rglob("*.dnk")}
    dunnock.Model(folder, cache=tmp_path / "own")
    assert len(list((tmp_path / "own").glob("*.dnk"))) == 1


def test_notes_are_kept_and_logged(folder, tmp_path, caplog):
    (tmp_path / "file").touch()
    (note,) = dunnock.Model(folder, cache=tmp_path / "file" / "cache").info.notes
    assert "packed in memory" in note
    assert caplog.record_tuples == [("dunnock", logging.WARNING, note)]


def test_a_download_is_shared_with_the_command(folder, tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    with MockHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.publish({path.name: path.read_bytes() for path in folder.iterdir()})
        reply = dunnock.Model("org/model", **EXACT).chat("Hi", max_tokens=5, temperature=0)
        assert "Downloading model.safetensors" in capfd.readouterr().err
        dunnock.Model("org/quiet", progress=False)
        assert capfd.readouterr() == ("", "")
        with pytest.raises(FileNotFoundError, match="v9"):
            dunnock.Model("org/model@v9")

        hub.requests.clear()
        answer = harness.dunnock_json("run", "org/model", "Hi", "-n", 5, "--temperature", 0, *EXACT_FLAGS)
        shutil.copytree(folder, tmp_path / "local" / "model")
        monkeypatch.chdir(tmp_path)
        dunnock.Model("local/model")
        assert (answer["tokens"], hub.requests) == (reply.tokens, [])


def test_a_path_need_not_be_utf8(folder, tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9")
    with pytest.raises(FileNotFoundError, match="caf"):
        dunnock.Model(odd)
    shutil.copytree(folder, odd)
    assert dunnock.Model(odd).info == dunnock.Model(os.fsencode(odd)).info


@pytest.mark.parametrize("text", ["", "Café 你好 😀", "a\0b", "\ufeffone\r\ntwo", "x<|im_end|>"])
def test_text_equals_tokenizers(model, folder, text):
    judge = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = judge.encode(text, add_special_tokens=False).ids
    assert model.encode(text) == ids
    assert model.encode(text, add_special=True) == [BOS_ID, *ids]
    assert model.decode(ids) == model.decode(np.array(ids, np.int64)) == model.decode(iter(ids)) == text
    judge.encode_special_tokens = True
    assert model.encode(text, parse_special=False) == judge.encode(text, add_special_tokens=False).ids


def test_a_chat_is_rendered_with_its_options(model):
    def render(messages, **options):
        return model.decode(model.encode_chat(messages, **options))

    assert render("a\0b") == render(iter(user("a\0b"))) == "<|im_start|>user\na\0b<|im_end|>\n<|im_start|>assistant\n"
    assert render("Hi", template_variables={"enable_thinking": False}).endswith("</think>\n\n")
    assert render("Hi", template="[{{ messages[0].content }}]") == "[Hi]"
    assert '"name": "f"' in render("Hi", tools=[{"type": "function", "function": {"name": "f"}}])
    assert model.encode_chat("<|im_end|>").count(END_ID) == 1
    assert model.encode_chat("<|im_end|>", parse_special=True).count(END_ID) == 2


def test_logits_are_the_callers_own(model, expected):
    sequence = model.sequence()
    sequence.append(TOKENS[:4])
    first = sequence.logits
    sequence.logits[:] = 0
    assert_close(sequence.logits, expected[3])
    assert_close(sequence.score(np.array(TOKENS[4:])), expected[4:])
    assert sequence.score([]).shape == (0, 259)
    assert (len(sequence), sequence.tokens) == (6, TOKENS)
    sequence.rewind(1)
    assert (len(sequence), sequence.tokens) == (1, TOKENS[:1])
    assert_close(sequence.logits, expected[0])
    assert sequence.assign(TOKENS[:3]) == 1
    assert_close(sequence.logits, expected[2])
    model.close()
    assert_close(first, expected[3])


def test_a_full_sequence_refuses_or_shifts(model):
    sequence = model.sequence(max_tokens=8)
    sequence.append(TOKENS)
    with pytest.raises(dunnock.ContextFullError):
        sequence.append(TOKENS)
    assert sequence.tokens == TOKENS
    sequence = model.sequence(max_tokens=8, shift=True, keep=2)
    sequence.append(range(20))
    assert sequence.tokens == [0, 1, *range(2 + sequence.dropped, 20)] and sequence.dropped >= 12


def test_a_huge_prompt_is_refused_before_it_is_all_encoded(model, folder):
    for speaker in (model, model.sequence()):
        for speak in (speaker.chat, speaker.complete):
            with pytest.raises(dunnock.ContextFullError, match="at least"):
                speak("x " * (2 << 20))
    short = dunnock.Model(folder, context=16)
    assert short.sequence(shift=True).complete("x " * 20, max_tokens=1).prompt_tokens > 16


@pytest.mark.slow
def test_the_most_data_that_a_saved_sequence_takes(model, tmp_path):
    sequence, data = model.sequence(), bytes(256 << 20)
    sequence.save(tmp_path / "saved", data)
    with pytest.raises(dunnock.LimitError, match="256 MiB"):
        sequence.save(tmp_path / "saved", data + b"a")
    assert sequence.restore(tmp_path / "saved") == data
    (tmp_path / "saved").unlink()


@pytest.mark.parametrize("data", [b"", b"a\0\xff"])
def test_a_saved_sequence_comes_back(model, folder, expected, tmp_path, data):
    with model.sequence() as sequence:
        sequence.append(TOKENS)
        sequence.save(tmp_path / "saved", data)
    other = dunnock.Model(folder, **EXACT).sequence()  # It keeps its model alive.
    assert other.restore(tmp_path / "saved") == data
    assert_close(other.logits, expected[-1])
    with pytest.raises(ValueError, match="config.json"):
        other.restore(folder / "config.json")
    assert other.tokens == TOKENS


def test_failures_are_ours_and_built_in(model, folder, tmp_path):
    damaged = shutil.copytree(folder, tmp_path / "damaged")
    os.truncate(damaged / "model.safetensors", 5000)
    for fail, ours, built_in, cause in [
        (lambda: dunnock.Model(tmp_path / "absent"), dunnock.NotFoundError, FileNotFoundError, "absent"),
        (lambda: dunnock.Model(damaged), dunnock.InvalidModelError, ValueError, "model.safetensors"),
        (lambda: dunnock.Model(folder, weights="q3"), dunnock.InvalidArgumentError, ValueError, "q3"),
        (lambda: dunnock.Model(folder, device="reference", kv="q8"), dunnock.UnsupportedError, RuntimeError, "q8"),
        (lambda: model.chat("Hi", template="{{ raise_exception('No') }}"), dunnock.TemplateError, ValueError, "No"),
        (lambda: model.chat("Hi", top_logprobs=101), dunnock.LimitError, ValueError, "top_logprobs"),
        (lambda: model.chat("x" * 9000), dunnock.ContextFullError, ValueError, "8192"),
    ]:
        with pytest.raises(ours, match=cause) as caught:
            fail()
        assert isinstance(caught.value, dunnock.Error) and isinstance(caught.value, built_in)
        assert type(pickle.loads(pickle.dumps(caught.value))) is ours


WRONG_VALUES = {
    "Model(f'{folder}\\0x')": "NUL",
    "Model('\\ud800')": "file's name",
    "Model(folder, weights='q4\\0x')": "NUL",
    "Model(folder, context=2**32 + 8)": "context",
    "Model(folder, threads=0)": "threads",
    "Model(folder, memory_limit=-1)": "memory_limit",
    "model.encode('a\\udc80')": "U\\+DC80",
    "model.decode([2**32 + 5])": "token id",
    "model.chat('\\ud83d')": "U\\+D83D",
    "model.chat([])": "message",
    "model.chat([{'role': 'user', 'content': float('nan')}])": "JSON",
    "model.chat('Hi', template='a\\0b')": "NUL",
    "model.chat('Hi', template_variables={'messages': []})": "messages",
    "model.chat('Hi', stop='a\\0b')": "NUL",
    "model.chat('Hi', stop='')": "empty",
    "model.chat('Hi', json_schema='{}\\0')": "NUL",
    "model.chat('Hi', tool_choice='weather')": "tool_choice",
    "model.chat('Hi', max_tokens=0)": "max_tokens",
    "model.chat('Hi', max_tokens=2**32 + 1)": "max_tokens",
    "model.chat('Hi', max_tokens=10**5000)": "max_tokens",
    "model.chat('Hi', top_k=-1)": "top_k",
    "model.chat('Hi', seed=2**64)": "seed",
    "model.chat('Hi', top_p=0)": "top_p",
    "model.chat('Hi', top_p=1e-60)": "top_p",
    "model.chat('Hi', temperature=10**400)": "temperature",
    "model.chat('Hi', temperature=float('nan'))": "temperature",
    "model.chat('Hi', logit_bias={2**32: 1})": "logit_bias",
    "model.chat('Hi', logit_bias={259: 1})": "259",
    "model.chat('Hi', draft=sequence)": "draft",
    "model.complete([])": "empty",
    "model.sequence(keep=2)": "shift",
    "sequence.append([1, 2**32 + 1])": "token id",
    "sequence.append(np.array([1, 2**32 + 1]))": "token id",
    "sequence.append([1, -1])": "token id",
    "sequence.append([1, 259])": "259",
    "sequence.rewind(-1)": "length",
    "sequence.rewind(2**64)": "length",
    "sequence.rewind(7)": "holds 6",
    "sequence.save('a\\0b')": "NUL",
    "model.sequence().logits": "empty",
}
WRONG_TYPES = {
    "Model(3)": "int",
    "Model(folder, cache=None)": "cache",
    "model.chat('Hi', template_variables=['ab'])": "template_variables",
    "Model(folder, context=8.0)": "context",
    "model.encode(b'Hi')": "bytes",
    "model.chat({'role': 'user', 'content': 'Hi'})": "messages",
    "model.chat([{'role': 'user', 'content': b'Hi'}])": "bytes",
    "model.chat('Hi', max_new_tokens=None)": "max_new_tokens",
    "model.chat('Hi', logprobs=5)": "logprobs",
    "model.chat('Hi', temperature='0')": "temperature",
    "model.chat('Hi', stream='no')": "stream",
    "model.complete('Hi', tools=[])": "tools",
    "model.complete(b'Hi')": "bytes",
    "sequence.append('Hi')": "str",
    "sequence.append(5)": "int",
    "sequence.append([1.5])": "float",
    "sequence.append(np.ones((2, 2), int))": "integer",
    "sequence.save('a', 5)": "int",
    "copy.copy(model)": "copied",
    "pickle.dumps(sequence)": "pickled",
}


@pytest.mark.parametrize("code", [*WRONG_VALUES, *WRONG_TYPES])
def test_a_wrong_call_is_refused_and_changes_nothing(model, folder, code):
    sequence = model.sequence()
    sequence.append(TOKENS)
    names = {"Model": dunnock.Model, "model": model, "sequence": sequence, "folder": folder}
    kind = dunnock.InvalidArgumentError if code in WRONG_VALUES else TypeError
    with pytest.raises(kind, match=(WRONG_VALUES | WRONG_TYPES)[code]):
        eval(code, {"np": np, "copy": copy, "pickle": pickle, **names})
    assert sequence.tokens == TOKENS


def test_closed_objects_refuse_every_call(model, tmp_path):
    sequence, stream = model.sequence(), model.chat("Hi", stream=True, temperature=0)
    next(stream)
    for _ in range(2):
        model.close()
        sequence.cancel()
    for use in [
        lambda: model.encode("Hi"),
        lambda: model.decode([5]),
        lambda: model.chat("Hi"),
        lambda: model.complete([5]),
        model.sequence,
        model.__enter__,
        lambda: len(sequence),
        lambda: sequence.logits,
        lambda: sequence.append([5]),
        lambda: sequence.complete([5]),
        lambda: sequence.save(tmp_path / "saved"),
        lambda: next(stream),
    ]:
        with pytest.raises(dunnock.ClosedError):
            use()
    assert model.info.weights == "f32" and "closed" in repr(model)


@pytest.mark.parametrize("closes", [True, False])
def test_weights_are_released_without_the_garbage_collector(folder, tmp_path, closes, request):
    def mapped():
        return str(tmp_path) in Path("/proc/self/maps").read_text()

    gc.disable()
    request.addfinalizer(gc.enable)
    model = dunnock.Model(folder, cache=tmp_path)
    sequence = model.sequence()
    sequence.append(TOKENS)
    with contextlib.suppress(ValueError):
        sequence.append([999])
    next(model.chat("Hi", stream=True))
    assert mapped()
    if closes:
        model.close()
    else:
        del model, sequence
    assert not mapped()
