"""The Python package under Ctrl-C, threads, forks and exits. What they stop would otherwise run for minutes."""

import contextlib
import json
import math
import os
import pty
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import package_support
from mock_hub import MockHub
from package_support import EXACT, PACKAGE_PATH, dunnock, python
from small_llamas import END_ID, write_config

LONG = [5] * 200_000
ENDLESS = {"logit_bias": {END_ID: -math.inf}}

folder = package_support.folder


@pytest.fixture
def model(folder):
    with dunnock.Model(folder, context=1 << 18, **EXACT) as model:
        yield model


@contextlib.contextmanager
def when(condition, action):
    """Another thread acts once the condition holds. During a call, it can only if that has released the GIL."""
    over = threading.Event()

    def watch():
        try:
            while not over.wait(0.002) and not condition():
                pass
        finally:  # If the condition raises, the test must still end, to show that.
            if not over.is_set():
                action()

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            over.set()
            watcher.result()


@contextlib.contextmanager
def ctrl_c_when(condition):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt), when(condition, lambda: os.kill(os.getpid(), signal.SIGINT)):
            yield
    finally:
        signal.signal(signal.SIGINT, previous)


def running(sequence):
    return lambda: sequence._slot.busy


@pytest.mark.parametrize("method", ["append", "score", "assign", "complete"])
def test_ctrl_c_stops_a_prefill(model, method):
    sequence = model.sequence()
    sequence.append([5, 5])
    before = sequence.logits
    with ctrl_c_when(running(sequence)):
        getattr(sequence, method)(LONG)
    assert len(sequence) == 2 and sequence.logits == pytest.approx(before, abs=1e-4)
    sequence.append([6])


@pytest.mark.parametrize("shift", [False, True])
def test_ctrl_c_stops_a_reply(model, shift):
    speaker = model.sequence(shift=True) if shift else model
    stream = speaker.chat("Hi", stream=True, seed=1, **ENDLESS)
    with ctrl_c_when(lambda: len(stream.reply.pieces) > 5):
        list(stream)
    again = speaker.chat("Hi", seed=1, max_tokens=5, **ENDLESS)
    assert again.tokens == stream.reply.tokens[:5] and again.cached_tokens > 0
    assert stream.reply.finish_reason is None


def test_a_handler_that_raises_nothing_stops_nothing(model, request):
    sequence, seen = model.sequence(), []

    def handler(*_):
        seen.append(sequence._slot.busy)
        threading.Timer(0.1, lambda: (seen.append(sequence._slot.busy), sequence.cancel())).start()

    previous = signal.signal(signal.SIGUSR1, handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, previous))
    with pytest.raises(dunnock.CancelledError), when(running(sequence), lambda: os.kill(os.getpid(), signal.SIGUSR1)):
        sequence.append(LONG)
    assert seen == [True, True]


def largest_part(cache):
    sizes = [0]
    for path in cache.rglob("*.incomplete"):
        with contextlib.suppress(FileNotFoundError):  # A small file has become whole, and been renamed.
            sizes.append(path.stat().st_size)
    return max(sizes)


def test_ctrl_c_stops_a_download_which_then_resumes(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "3600")
    with MockHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.publish({path.name: path.read_bytes() for path in folder.iterdir()})
        hub.spoil("GET", "model.safetensors", lambda request: replace(hub.answer(request), cut_at=200_000, stall=True))
        with ctrl_c_when(lambda: largest_part(tmp_path) > 100_000):
            dunnock.Model("org/model")
        assert dunnock.Model("org/model").info.vocabulary == 259
        first, second = hub.offsets("model.safetensors")
        assert first == 0 and second > 100_000


def write_hollow_model(folder):
    """400 million zeros, which take no room on the disk."""
    header, size = {}, 0
    for name, shape in write_config(folder, 256, hidden=1024, layers=56).items():
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [size, size := size + 2 * math.prod(shape)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text)
    os.truncate(folder / "model.safetensors", 8 + len(text) + size)


def test_ctrl_c_stops_packing(folder, tmp_path):
    write_hollow_model(tmp_path)
    code = """if True:
        import dunnock, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            dunnock.Model(sys.argv[1], weights="q4", threads=1, context=64, cache=sys.argv[1] + "/cache")
        except KeyboardInterrupt:
            print(dunnock.Model(sys.argv[2], progress=False).chat("Hi", max_tokens=1).prompt_tokens)
    """
    ours, theirs = pty.openpty()
    command, env = [sys.executable, "-c", code, tmp_path, folder], {**os.environ, "PYTHONPATH": str(PACKAGE_PATH)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=theirs) as child:
        os.close(theirs)
        shown = os.read(ours, 4096)
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == b"21\n"
    with contextlib.suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert int(re.findall(rb"Packing weights +(\d+)%", shown)[-1]) < 100 and shown.endswith(b"\r\033[K")
    assert not any((tmp_path / "cache").iterdir())


def test_cancel_stops_one_call(model):
    sequence = model.sequence()
    with pytest.raises(dunnock.CancelledError), when(running(sequence), sequence.cancel):
        sequence.append(LONG)
    sequence.append([5])
    sequence.cancel()
    with pytest.raises(dunnock.CancelledError):
        sequence.chat("Hi")
    sequence.cancel()
    sequence.rewind(1)
    sequence.append([6])
    assert sequence.tokens == [5, 6]


def test_a_second_thread_is_refused(model):
    sequence = model.sequence()
    stream = sequence.complete(LONG, stream=True)
    with ThreadPoolExecutor(1) as pool, stream:
        reader = pool.submit(list, stream)
        while not running(sequence)():
            time.sleep(0.002)
        for use in (lambda: sequence.append([5]), lambda: sequence.rewind(0), lambda: next(stream), sequence.__len__):
            with pytest.raises(dunnock.BusyError):
                use()
    assert reader.result() == []
    sequence.append([5])


@pytest.mark.parametrize("closes_model", [False, True])
def test_closing_stops_another_threads_call(model, closes_model):
    sequence = model.sequence()
    with pytest.raises(dunnock.ClosedError), when(running(sequence), (model if closes_model else sequence).close):
        sequence.append(LONG)


def test_a_forked_child_is_refused_and_may_open_its_own(folder):
    code = """if True:
        import dunnock, os, sys
        model = dunnock.Model(sys.argv[1], threads=2)
        tokens = model.chat("Hi", seed=1, max_tokens=3).tokens
        if os.fork() == 0:
            try:
                model.chat("Hi")
            except dunnock.ClosedError as error:
                print(error)
            model.close()
            model = dunnock.Model(sys.argv[1], threads=2)
        else:
            os.wait()
        print(model.chat("Hi", seed=1, max_tokens=3).tokens == tokens)
    """
    refusal, *agreed = python(code, folder).stdout.splitlines()
    assert "fork" in refusal and agreed == ["True", "True"]


def test_python_exits_cleanly_around_live_objects(folder):
    code = """if True:
        import dunnock, sys, threading, time
        model = dunnock.Model(sys.argv[1], threads=2, context=1 << 18)
        stream, sequence = model.chat("Hi", stream=True), model.sequence()
        next(stream)
        threading.Thread(target=sequence.append, args=([5] * 200_000,), daemon=True).start()
        while not sequence._slot.busy:
            time.sleep(0.002)
    """
    assert python(code, folder).stderr == ""
