"""Kills and signals in mid-write, crowded cores, and prompts at the edges of the context."""

import contextlib
import fcntl
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD, driver, dunnock, dunnock_json, run
from tiny_models import tiny_model

Q4 = ("--weights", "q4", "--threads", 1)
SMALL_EXPORT = ("--window", 4, "--context", 16, "--threads", 1)
needs_counts = pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs /proc/PID/io to see progress")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Each byte is a token, after the BOS, and greedy replies do not end."""
    return run(driver("write_model"), env={"TMPDIR": tmp_path_factory.mktemp("tiny")}).stdout


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A model that takes a moment to pack, and its packed bytes."""
    model = tiny_model(dtype="bfloat16", hidden_size=256, intermediate_size=1024, num_hidden_layers=4)
    packed = tmp_path_factory.mktemp("large") / "whole.dnk"
    dunnock("convert", model, "-o", packed, *Q4)
    return model, packed.read_bytes()


def start(*words):
    def default_signals():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [str(word) for word in (BUILD / "dunnock", *words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, preexec_fn=default_signals)


def signal_when(process, condition, number):
    while process.poll() is None and not condition():
        time.sleep(0.0005)
    process.send_signal(number)
    return process.wait()


def signal_after_bytes(process, count, number=signal.SIGKILL):
    def has_written():
        with contextlib.suppress(PermissionError):  # It has just ended.
            return int(re.search(r"wchar: (\d+)", Path(f"/proc/{process.pid}/io").read_text())[1]) > count

    return signal_when(process, has_written, number)


@needs_counts
@pytest.mark.unsanitized
def test_a_killed_conversion_leaves_the_old_file_or_the_new(large, tmp_path):
    model, whole = large
    output, interrupted = tmp_path / "model.dnk", 0
    for point in random.Random(0).sample(range(len(whole)), 20):
        output.write_bytes(b"old")
        signal_after_bytes(start("convert", model, "-o", output, *Q4), point)
        assert output.read_bytes() in (b"old", whole) and list(tmp_path.glob("*.dnk")) == [output]
        interrupted += output.read_bytes() == b"old"
    dunnock("convert", model, "-o", output, *Q4)
    assert interrupted > 0 and output.read_bytes() == whole


@needs_counts
@pytest.mark.unsanitized
def test_a_killed_or_interrupted_load_leaves_no_half_file_in_the_cache(large, tmp_path, monkeypatch):
    model, whole = large
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    words, interrupted = ("run", model, "Hello", "-n", 4, "--temperature", 0, *Q4), 0
    for index, point in enumerate(random.Random(1).sample(range(len(whole)), 20)):
        for entry in tmp_path.rglob("*.dnk"):
            entry.unlink()
        signal_after_bytes(start(*words), point, signal.SIGKILL if index % 4 else signal.SIGINT)
        entries = [entry.read_bytes() for entry in tmp_path.rglob("*.dnk")]
        assert entries in ([], [whole])
        interrupted += not entries
    assert interrupted > 0 and dunnock(*words).stdout == dunnock(*words, "--no-cache").stdout
    assert [entry.read_bytes() for entry in tmp_path.rglob("*.dnk")] == [whole]


@needs_counts
def test_three_conversions_finish_though_a_fourth_is_killed(large, tmp_path):
    model, whole = large
    victim, *others = (start("convert", model, "-o", tmp_path / "model.dnk", *Q4) for _ in range(4))
    signal_after_bytes(victim, len(whole) // 10)
    assert [process.wait() for process in others] == [0, 0, 0]
    assert [path.read_bytes() for path in tmp_path.glob("*.dnk")] == [whole]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_compilation_leaves_nothing(tiny, tmp_path, number):
    pytest.importorskip("onnxruntime_qnn")
    process = start("export", tiny, "-o", tmp_path / "out", *SMALL_EXPORT, "--compile", "--soc", 69)
    status = signal_when(process, lambda: list(tmp_path.glob("*.tmp/pipeline.json")), number)
    if status == 1:  # Fails with the cause, or skips in a build without ONNX Runtime.
        dunnock(*process.args[1:])
    assert status == -number and not os.listdir(tmp_path)


def test_an_export_removes_only_the_drafts_of_the_dead(tiny, tmp_path):
    with start("--version") as dead:
        pass
    abandoned, locked, whole = (f"out.{dead.pid}-{n}.tmp" for n in range(3))
    kept = {locked, f"out.{os.getpid()}-0.tmp", f"out.{dead.pid}-0.tmp.mine", f"other.{dead.pid}-0.tmp", "out.tmp"}
    for name in (abandoned, whole, *kept):
        (tmp_path / name).mkdir()
        (tmp_path / name / (".dunnock-files" if name == whole else "weights.bin")).write_bytes(b"?")
    lock = os.open(tmp_path / locked, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    for left in ({whole}, set()):  # A whole one may be the only copy, until `out` is there.
        dunnock("export", tiny, "-o", tmp_path / "out", *SMALL_EXPORT)
        assert set(os.listdir(tmp_path)) == {"out", *kept, *left}
    os.close(lock)


def test_64_threads_on_one_core_give_the_same_tokens(tiny):
    words = ("run", tiny, "A prompt of some length", "-n", 20, "--temperature", 0, "--weights", "q4", "--json")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        crowded = dunnock_json(*words, "--threads", 64)
    finally:
        os.sched_setaffinity(0, cores)
    assert len(crowded["tokens"]) == 20 and crowded["tokens"] == dunnock_json(*words, "--threads", 1)["tokens"]


@pytest.mark.parametrize("count", [1, 23, 24, 25, 240])
def test_prompts_around_a_context_of_24(tiny, count):
    done = dunnock("run", tiny, "a" * (count - 1), "--raw", "--context", 24, "--temperature", 0, "--json", check=False)
    if count > 24:
        assert done.returncode == 1 and {str(count), "24"} <= set(re.findall(r"\d+", done.stderr))
        return
    reply = json.loads(done.stdout)
    assert (reply["prompt_tokens"], reply["finish_reason"]) == (count, "length")
    assert len(reply["tokens"]) == 24 - count + 1  # The last token never enters the context.
