"""Fails each allocation, write, sync and rename in turn. tests/faults/main.c says what every run must then do."""

import functools
import json
from pathlib import Path

import onnx
import pytest

import test_sentencepiece
from gguf_files import Type, from_folder, with_types
from harness import driver, dunnock, run
from onnx_decoders import Decoder, write_decoder
from text_support import write_json
from tiny_models import CHAT_TEMPLATE, tiny_model

SKIPPED = 77
CALL = '\n{"name": "add", "arguments": "{\\"a\\": \\"a text of some length\\"}"}\n'
SCRIPT = ["<think>", "Hm.", "</think>", "Sure.", "<tool_call>", CALL, "</tool_call>"]
SMALL_EXPORT = ("--window", 4, "--context", 16, "--threads", 1)


def folder() -> Path:
    return tiny_model(num_hidden_layers=1)


def write(kind: str, out: Path) -> Path:
    """The model or tokenizer of that kind, in the empty folder `out` unless it is a shared one."""
    if kind == "safetensors":
        return folder()
    if kind == "shards":
        return tiny_model("qwen3", num_hidden_layers=1, sharded=True, tokenizer=False)
    if kind == "gguf":
        model = with_types(from_folder("llama", folder()), Type.Q4_0, Type.Q8_0)
        model.write(out / "m.gguf", split_max_tensors=8)
    elif kind == "onnx":
        path = write_decoder(out, Decoder()) / "model.onnx"
        onnx.save(onnx.load(path), out / "decoder.onnx", save_as_external_data=True, location="weights.data")
        path.unlink()
    elif kind == "dnk":
        dunnock("convert", folder(), "-o", out / "no extension", "--weights", "q4")
        return out / "no extension"
    elif kind in ("native", "genai"):
        dunnock("export", folder(), "-o", out, "--layout", kind, *SMALL_EXPORT)
    elif kind == "sentencepiece":
        test_sentencepiece.install(test_sentencepiece.model_of("unigram", "nfkc"), out, chat_template=CHAT_TEMPLATE)
    elif kind == "merges":
        bpe = json.loads((folder() / "tokenizer.json").read_text())["model"]
        write_json(out / "vocab.json", bpe["vocab"])
        (out / "merges.txt").write_text("".join(f"{left} {right}\n" for left, right in bpe["merges"]))
        write_json(out / "tokenizer_config.json", {"tokenizer_class": "Qwen2Tokenizer", "chat_template": CHAT_TEMPLATE})
    else:
        return Path(run(driver("write_model"), *(SCRIPT if kind == "scripted" else []), env={"TMPDIR": out}).stdout)
    return out


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return functools.cache(lambda kind: write(kind, tmp_path_factory.mktemp(kind)))


def sweep(fault: str, job: str, path: Path, number: int) -> tuple[int, int]:
    """How many runs there were, and how many the library refused."""
    done = run(driver("faults/fail_each"), fault, job, path, number, check=False)
    if done.returncode == SKIPPED:
        pytest.skip("replacing the allocator needs glibc, and no ThreadSanitizer")
    assert done.returncode == 0, done.stderr[:5000]
    runs, refusals = map(int, done.stdout.split())
    return runs, refusals


JOBS = [
    *[("load", kind) for kind in ("safetensors", "shards", "gguf", "onnx", "dnk")],
    *[(job, "dnk") for job in ("threads", "reference")],
    *[("predict", kind) for kind in ("native", "genai")],
    *[("tokenize", kind) for kind in ("safetensors", "sentencepiece", "merges")],
    *[(job, "plain") for job in ("cache", "convert", "export", "render", "batch", "speculate", "schema", "save")],
    *[(job, "scripted") for job in ("calls", "forced-call")],
]


@pytest.mark.parametrize("stride", [101, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("job", "kind"), JOBS)
def test_each_allocation_fails(source, job, kind, stride):
    runs, refusals = sweep("memory", job, source(kind), stride)
    assert refusals > runs / 2


@pytest.mark.parametrize("job", ["convert", "export", "save"])
def test_each_write_sync_and_rename_fails(source, job):
    runs, refusals = sweep("disk", job, source("plain"), 1)
    assert refusals > runs / 2


def test_a_cache_that_cannot_be_written_costs_no_load(source):
    runs, refusals = sweep("disk", "cache", source("plain"), 1)
    assert runs > 0 and refusals == 0


@pytest.mark.slow
@pytest.mark.parametrize(("job", "kind", "count"), [("threads", "dnk", 1000), ("batch", "plain", 10000)])
def test_repeated_work_holds_on_to_nothing(source, job, kind, count):
    assert sweep("repeat", job, source(kind), count) == (count, 0)
