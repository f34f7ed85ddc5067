"""The exports of each family raise fully, and give what ONNX Runtime gives on the same file."""

import itertools
import re

import numpy as np
import pytest
from transformers import AutoConfig

import opencl
from distances import mean_divergence, relative_error
from export_judge import EXACT, check_mutants, in_float32, runtime_logits
from family_exports import LONG_ROPE, LONGEST, MODELS, ORIGINAL, exports_in, source_of
from harness import dunnock, dunnock_json
from tiny_families import WINDOW
from tiny_models import our_logits, seeded_tokens

pytestmark = pytest.mark.slow

CHUNK = ("--chunk", 16)  # So that a local layer's ring goes round.
SIZES = (7, 1, 14, *[1] * 20, 5)  # Up to LongRoPE's original length.
LONG_SIZES = (ORIGINAL + 1, *[1] * 20, 40, 1, 1)  # The file then has the long frequencies from its first step.

# Each layer's window. The builder gives Mistral and Phi-3 none.
WINDOWS = {"gemma2": [WINDOW, 0], "gemma3_text": [WINDOW, 0, WINDOW], "qwen2": [0, WINDOW]}
EVERY_LAYER_LOCAL = ("mistral", "phi3", "phi3_long")


def each_export(keep=lambda model, style: True):
    cases = [(model, style) for style, models in MODELS.items() for model in models if keep(model, style)]
    return pytest.mark.parametrize(("model", "style"), cases)


def groups_of(sizes):
    tokens = seeded_tokens(sum(sizes))
    return [tokens[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(sizes)])]


def head_size_of(model):
    config = AutoConfig.from_pretrained(source_of(model))
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def expected_logits(model, graph, groups):
    return runtime_logits(graph, head_size_of(model), groups, room=64)


def texts_of(model):
    """Each text's groups, and the context to load the model with."""
    if model in LONG_ROPE:
        return [(groups_of(SIZES), ORIGINAL), (groups_of(LONG_SIZES), LONGEST)]
    return [(groups_of((*SIZES, 40, 1, 1)), LONGEST)]


@each_export()
def test_nothing_is_unraised(model, style):
    assert dunnock_json("inspect", exports_in(style)[model])["unraised"] == []


@each_export()
def test_local_layers_have_their_windows(model, style):
    listing = dunnock("inspect", exports_in(style)[model], "--graph").stdout
    windows = [int(size or 0) for size in re.findall(r"^slot \d+: \d+ heads of \d+(?:, window (\d+))?$", listing, re.M)]
    local = model in EVERY_LAYER_LOCAL and not style.startswith("genai")
    assert windows == WINDOWS.get(model, [WINDOW * local] * (3 if model == "smollm3" else 2))


@each_export()
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_float_logits(model, style, device):
    folder = exports_in(style)[model]
    graph = in_float32(folder).SerializeToString()
    for groups, context in texts_of(model):
        ours = our_logits(folder, groups, *EXACT, *CHUNK, "--context", context, "--device", device)
        assert relative_error(ours, expected_logits(model, graph, groups)) < 1e-4, context


def test_gemma_2_on_the_gpu(tmp_path):
    folder, groups = exports_in("optimum")["gemma2"], groups_of((*SIZES, 40, 1, 1))
    listed = ";".join(",".join(map(str, group)) for group in groups)
    flags = ("--tokens", listed, "-o", tmp_path / "y.npy", "--device", "gpu", *EXACT, *CHUNK)
    dunnock("logits", folder, *flags, env=opencl.environment("intel"))
    expected = expected_logits("gemma2", in_float32(folder).SerializeToString(), groups)
    assert relative_error(np.load(tmp_path / "y.npy"), expected) < 1e-4


@each_export(lambda model, style: style.endswith("-q4"))
def test_four_bit_logits(model, style):
    """The cache is f16, so that the bound is the weights'. A seeded model with a tied head magnifies q8's rounding."""
    folder = exports_in(style)[model]
    for groups, context in texts_of(model):
        ours = our_logits(folder, groups, *CHUNK, "--context", context, "--kv", "f16")
        assert mean_divergence(expected_logits(model, folder / "model.onnx", groups), ours) < 0.01, context


@pytest.mark.parametrize(
    ("model", "style"), [("gemma2", "dynamo"), ("mistral", "dynamo-23"), ("glm", "optimum"), ("phi4_mini", "dynamo")]
)
def test_a_mutant_agrees_or_is_refused_by_name(model, style, tmp_path):
    check_mutants(exports_in(style)[model], head_size_of(model), groups_of((7, 1, 26, 1, 1, 5)), tmp_path)
