"""A tiny model of each family on the GPU back end, judged by transformers."""

import os
from pathlib import Path

import numpy as np
import pytest

import opencl
from distances import mean_divergence, relative_error
from gpu_suite import VARIANTS, edited
from harness import Argument, dunnock
from tiny_families import FAMILIES, family_logits, loud_gemma3, tiny_family
from tiny_models import seeded_tokens

pytestmark = pytest.mark.slow  # test_gpu_models.py has a quick case, where its kernels are compiled already.

TOKENS = seeded_tokens(150)  # With a chunk of 24, a ring has 64 rows, and wraps in a prompt and among single tokens.
TURNS = [TOKENS[:120], *([token] for token in TOKENS[120:132]), TOKENS[132:134], TOKENS[134:]]
F32 = ("--weights", "f32", "--kv", "f32")


def logits(model: Path, *flags: Argument, env=None) -> np.ndarray:
    output = Path(os.environ["XDG_CACHE_HOME"], "family-logits.npy")
    listed = ";".join(",".join(map(str, turn)) for turn in TURNS)
    done = dunnock("logits", model, "--tokens", listed, "-o", output, "--chunk", 24, *flags, env=env)
    assert "switched off" not in done.stderr
    return np.load(output)


def on_gpu(model: Path, *flags: Argument) -> np.ndarray:
    return logits(model, "--device", "gpu", *flags, env=opencl.environment("intel"))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_equals_transformers(family: str) -> None:
    assert relative_error(on_gpu(tiny_family(family), *F32), family_logits(family, TOKENS)) < 1e-4


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("phi", {"hidden_size": 160, "num_attention_heads": 2, "num_key_value_heads": 2, "partial_rotary_factor": 0.4}),
        ("phi3", {"hidden_size": 192, "num_attention_heads": 2, "num_key_value_heads": 2}),
        ("mistral", {"head_dim": 96, "num_attention_heads": 32, "num_key_value_heads": 32}),
        ("gemma2", {"head_dim": 256, "num_attention_heads": 8, "num_key_value_heads": 1}),
        ("glm", {"head_dim": 128, "num_attention_heads": 32, "num_key_value_heads": 2}),
    ],
    ids=["2 of 80", "2 of 96", "32 of 96", "1 of 256", "groups of 16"],
)
def test_the_heads_of_real_models(family: str, shape: dict) -> None:
    model = tiny_family(family, **shape)
    assert relative_error(on_gpu(model, *F32), family_logits(model, TOKENS)) < 1e-4


@pytest.mark.parametrize("variant", VARIANTS["intel"])
@pytest.mark.parametrize("family", ["gemma2", "phi"])
def test_every_variant_stays_near_transformers(family: str, variant: str) -> None:
    actual = on_gpu(tiny_family(family), "--variant", variant, "--weights", "q8")
    assert mean_divergence(family_logits(family, TOKENS), actual) < 0.002


@pytest.mark.parametrize("variant", ["half", "dot"])
def test_residuals_past_the_range_of_half_survive(variant: str, tmp_path: Path) -> None:
    """Intel's optimiser is off, since it may keep a half in a wider register."""
    model = loud_gemma3(tmp_path / "model")
    env = {**edited(options="-cl-opt-disable"), "XDG_CACHE_HOME": tmp_path}
    actual = logits(model, "--device", "gpu", "--variant", variant, "--weights", "q8", env=env)
    assert mean_divergence(family_logits(model, TOKENS), actual) < 0.01


@pytest.mark.parametrize(
    ("find", "replace", "words"),
    [
        ("own - other < v.window", "own - other <= v.window", "Attention"),
        ("row < v.ring ? row : row - v.ring", "min(row, v.ring - 4)", "Attention"),
        ("if (cap > 0)", "if (cap < 0)", "Attention"),
        ("caps ? capped(x[x_offset + at], operand)", "caps ? x[x_offset + at]", "SoftCap"),
        ("x[x_offset + at] * operand", "x[x_offset + at]", "Scale"),
    ],
)
def test_the_self_check_sees_a_fault_in_gemma_s_kernels(find: str, replace: str, words: str, tmp_path: Path) -> None:
    """With the window and the caps of the real model, which seeded rows alone would not reach."""
    settings = {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}
    settings |= {"sliding_window": 4096, "max_position_embeddings": 8192}
    env = {**edited(find, replace), "XDG_CACHE_HOME": tmp_path}
    flags = ("--device", "gpu", "--variant", "basic", "--weights", "f32")
    done = dunnock("run", tiny_family("gemma2", **settings), "Hello", "-n", 1, *flags, env=env, check=False)
    assert done.returncode == 1 and f"failed the self-check: {words}" in done.stderr
