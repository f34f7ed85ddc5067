"""Decoders as outside exporters write them, each judged by ONNX Runtime on the same file."""

import functools
import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

import exports
from harness import dunnock, dunnock_json, hub_model
from onnx_mutants import MUTATIONS, mutant_of
from tiny_models import CORPUS, mean_divergence, our_logits, reference_chat, relative_error, seeded_tokens, tiny_model

pytestmark = pytest.mark.slow

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
STYLES = {
    "qwen2": exports.STYLES,
    "qwen3": exports.STYLES,
    SMOLLM2: ("optimum", "optimum-q4", "genai-f32", "genai-q4", "dynamo"),
    GPT2: ("optimum",),
}
GROUPS = (7, 1, 12, 1, 1, 2)  # Then the rest at once: over so few tokens, a mean divergence would be noisy.
EXACT = ("--weights", "f32", "--kv", "f32")


def each_export(keep=lambda model, style: True):
    cases = [
        pytest.param(model, style, id=f"{Path(model).name}-{style}", marks=[pytest.mark.real_model] * ("/" in model))
        for model, styles in STYLES.items()
        for style in styles
        if keep(model, style)
    ]
    return pytest.mark.parametrize(("model", "style"), cases)


def is_coded(_: str, style: str) -> bool:
    return style.endswith("-q4")


@functools.cache
def exported(model: str, style: str) -> Path:
    return exports.export(style, model if "/" in model else exports.lasting_copy(tiny_model(model)))


@functools.cache
def inspection(model: str, style: str) -> dict:
    return dunnock_json("inspect", exported(model, style))


def source_of(model: str) -> Path:
    return hub_model(model) if "/" in model else tiny_model(model)


def token_groups(model: str, folder: Path) -> list[list[int]]:
    """Real text for a real model, whose answers to noise would be too flat to tell anything."""
    ids = dunnock_json("tokenize", folder, stdin=CORPUS)["ids"] if "/" in model else seeded_tokens(100)
    assert len(ids) > sum(GROUPS)
    return [ids[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(GROUPS), len(ids)])]


def runtime_logits(graph: Path | bytes, head_size: int, groups: list[list[int]], fuse: bool = True) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not fuse:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    shapes = {port.name: port.shape for port in session.get_inputs()}
    pasts = [name for name in shapes if name.startswith("past_key_values.")]
    cache = {name: np.zeros((1, shapes[name][1], 0, head_size), np.float32) for name in pasts}
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in pasts)]
    rows, length = [], 0
    for group in groups:
        length += len(group)
        step = {"input_ids": group, "attention_mask": [1] * length, "position_ids": range(length - len(group), length)}
        feed = {name: np.array([values], np.int64) for name, values in step.items() if name in shapes}
        logits, *presents = session.run(wanted, feed | cache)
        cache = dict(zip(pasts, presents, strict=True))
        rows.append(logits[0])
    return np.concatenate(rows)


def in_float32(folder: Path) -> onnx.ModelProto:
    graph = onnx.load(folder / "model.onnx")
    for attribute in (attribute for node in graph.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1  # ONNX Runtime then multiplies in float32 too.
    return graph


def head_size_of(model: str) -> int:
    """Some exporters leave it symbolic in the file."""
    return {"qwen2": 16, "qwen3": 32}.get(model, 64)


@each_export()
def test_nothing_is_unraised(model, style):
    assert inspection(model, style)["unraised"] == []


@each_export(lambda model, style: model != GPT2)
def test_layers_fuse_as_those_from_safetensors_do(model, style):
    """RoPE's angles may come from the file's own tables."""
    ours, theirs = (
        {op: count for op, count in report["ops"]["final"].items() if op not in ("Embedding", "RopeAngles")}
        for report in (inspection(model, style), dunnock_json("inspect", source_of(model)))
    )
    assert ours == theirs


@each_export(lambda model, style: not is_coded(model, style))
def test_float_logits(model, style):
    folder = exported(model, style)
    groups = token_groups(model, folder)
    expected = runtime_logits(folder / "model.onnx", head_size_of(model), groups)
    assert relative_error(our_logits(folder, groups, *EXACT), expected) < 1e-4


@each_export(is_coded)
def test_four_bit_logits(model, style):
    folder = exported(model, style)
    groups = token_groups(model, folder)
    expected = runtime_logits(folder / "model.onnx", head_size_of(model), groups)
    assert mean_divergence(expected, our_logits(folder, groups)) < 0.01


@each_export(is_coded)
def test_four_bit_weights_widen_exactly(model, style):
    folder = exported(model, style)
    groups = token_groups(model, folder)
    graph = in_float32(folder)
    expected = runtime_logits(graph.SerializeToString(), head_size_of(model), groups)
    assert relative_error(our_logits(folder, groups, *EXACT), expected) < 1e-4


@each_export(lambda model, style: "/" not in model)
def test_a_mutant_agrees_or_is_refused_by_name(model, style, tmp_path):
    folder = shutil.copytree(exported(model, style), tmp_path / "model", ignore=shutil.ignore_patterns("model.onnx*"))
    graph, groups = in_float32(exported(model, style)), token_groups(model, folder)
    usual = runtime_logits(graph.SerializeToString(), head_size_of(model), groups)
    tokens = ";".join(",".join(map(str, group)) for group in groups)
    honoured = 0
    for seed in range(4 * len(MUTATIONS)):
        mutant, change = mutant_of(graph, seed)
        onnx.save(mutant, folder / "model.onnx")
        done = dunnock("logits", folder, "--tokens", tokens, "-o", folder / "y.npy", *EXACT, "--no-cache", check=False)
        if done.returncode != 0:
            assert re.search(r"'[^']+'|the context holds", done.stderr.splitlines()[-1]), (seed, change, done.stderr)
            continue
        for guard in (node for node in mutant.graph.node if node.op_type == "IsNaN"):
            guard.op_type = "IsInf"  # Raised attention does not hide a NaN, so the judge must not either.
        try:
            expected = runtime_logits(mutant.SerializeToString(), head_size_of(model), groups, fuse=False)
        except (Fail, InvalidArgument, InvalidGraph):
            continue
        if np.isfinite(expected).all():
            assert relative_error(np.load(folder / "y.npy"), expected) < 1e-4, (seed, change)
            honoured += relative_error(usual, expected) > 1e-3
    assert honoured >= len(MUTATIONS)  # Changes that the comparison would have caught, had they been lost.


@each_export(lambda model, style: model == "qwen2" and is_coded(model, style))
def test_only_requantizing_gets_a_note(model, style):
    command = ("bench", exported(model, style), "-p", 1, "-n", 0, "-r", 1)
    assert "made from" not in dunnock(*command).stderr
    assert "quantized twice" in dunnock(*command, "--weights", "e0m4").stderr


@each_export(lambda model, style: model == SMOLLM2 and style != "optimum-q4")
def test_the_tied_table_is_stored_once(model, style):
    """Optimum's 4-bit file quantizes the head and not the embedding, so they are no longer equal."""
    expected = dunnock_json("inspect", source_of(model))["weight_bytes"]
    if is_coded(model, style):
        expected *= (4 + 40 / 32) / (8 + 16 / 64)  # Bits for a weight, with F32 scales at most, against q8's.
    assert inspection(model, style)["weight_bytes"] < 1.03 * expected  # The table is a fifth of it all.


@each_export(lambda model, style: model == SMOLLM2 and style == "optimum-q4")
def test_a_float_embedding_among_coded_layers_is_not_quantized(model, style):
    table = 49152 * 576
    coded = inspection(model, "genai-q4")["weight_bytes"]  # Its one table is the head.
    assert inspection(model, style)["weight_bytes"] - coded > 1.8 * table


@each_export(lambda model, style: model == SMOLLM2)
def test_chat(model, style):
    question = "What is the capital of France?"
    flags = () if is_coded(model, style) else EXACT
    reply = dunnock_json("run", exported(model, style), question, "--temperature", 0, "-n", 16, *flags)
    assert "Paris" in reply["text"]
    if not is_coded(model, style):
        prompt, tokens = reference_chat(source_of(model), [{"role": "user", "content": question}], 16)
        assert reply["prompt_tokens"] == len(prompt)
        assert reply["tokens"] == tokens
