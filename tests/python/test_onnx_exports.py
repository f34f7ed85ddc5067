"""Decoders as outside exporters write them, each judged by ONNX Runtime on the same file."""

import functools
import itertools
from pathlib import Path

import pytest

import exports
from distances import mean_divergence, relative_error
from export_judge import EXACT, check_mutants, in_float32, runtime_logits
from harness import dunnock, dunnock_json, hub_model
from tiny_models import CORPUS, our_logits, reference_chat, seeded_tokens, tiny_model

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
    folder = exported(model, style)
    check_mutants(folder, head_size_of(model), token_groups(model, folder), tmp_path)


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
