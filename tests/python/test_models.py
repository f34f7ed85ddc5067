"""Logits and greedy replies equal those of transformers."""

import itertools
import json

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from harness import dunnock, dunnock_json, hub_model
from tiny_models import (
    END_OF_TURN,
    FAMILIES,
    copy_model,
    our_logits,
    reference_chat,
    reference_logits,
    relative_error,
    seeded_tokens,
    tiny_model,
)

EXACT = ("--weights", "f32", "--kv", "f32")
TOLERANCE = 1e-4
TOKENS = seeded_tokens(60)
ODD_SIZES = {"hidden_size": 72, "intermediate_size": 101, "vocab_size": 389, "num_attention_heads": 6}


def split(tokens, cuts):
    return [tokens[start:end] for start, end in itertools.pairwise([0, *cuts, len(tokens)])]


def check(folder, tokens=TOKENS):
    """Compares a prefill, two decode steps and a second prefill with transformers, and returns our logits."""
    third = len(tokens) // 3
    logits = our_logits(folder, split(tokens, [third, third + 1, third + 2]), *EXACT)
    assert relative_error(logits, reference_logits(folder, tokens)) < TOLERANCE
    return logits


def targets():
    """The flags for each set of kernels that runs here."""
    cpu = next(device for device in dunnock_json("devices")["devices"] if device["kind"] == "cpu")
    assert cpu["variants"]
    return [("--device", "reference"), *(("--device", "cpu", "--variant", name) for name in cpu["variants"])]


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_match_however_the_tokens_are_split(family):
    folder = tiny_model(family)
    expected = reference_logits(folder, TOKENS)
    scattered = sorted(np.random.default_rng(1).choice(np.arange(1, 60), size=9, replace=False).tolist())
    for target, (cuts, chunk) in itertools.product(targets(), [([], 64), (range(1, 60), 64), (scattered, 7)]):
        logits = our_logits(folder, split(TOKENS, cuts), *EXACT, *target, "--chunk", chunk)
        assert relative_error(logits, expected) < TOLERANCE, (target, cuts)


def check_chat(folder, prompt, max_tokens):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
    prompt_ids, reply_ids = reference_chat(folder, messages, max_tokens)
    reply = dunnock_json("run", folder, prompt, "--system", "Be brief.", "--temperature", 0, "-n", max_tokens, *EXACT)
    assert reply["prompt_tokens"] == len(prompt_ids)
    assert reply["tokens"] == reply_ids


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_chat_matches(family):
    check_chat(tiny_model(family), "What is a dunnock? 你好", 32)


@pytest.mark.real_model
@pytest.mark.parametrize("size", ["135M", pytest.param("360M", marks=pytest.mark.slow)])
def test_smollm2_matches(size):
    folder = hub_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
    text = "<|im_start|>user\nThe dunnock is a small passerine found throughout temperate Europe.<|im_end|>\n" * 2
    check(folder, dunnock_json("tokenize", folder, stdin=text)["ids"])
    check_chat(folder, "Why is the sky blue?", 24)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_sharded_half_precision(family, dtype):
    folder = tiny_model(family, dtype=dtype, sharded=True, tie_word_embeddings=dtype == "bfloat16")
    assert len(list(folder.glob("*.safetensors"))) > 1
    check(folder)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"tie_word_embeddings": True}),
        ("llama", {"attention_bias": True}),
        ("llama", {"mlp_bias": True}),
        ("qwen3", {"attention_bias": True}),
        ("llama", {"num_key_value_heads": 1}),
        ("llama", {"rms_norm_eps": 0.05}),
        ("llama", {"hidden_act": "gelu"}),
        ("qwen2", {"hidden_act": "gelu_pytorch_tanh"}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 2}),
        ("qwen3", {"use_sliding_window": True, "sliding_window": 256, "max_window_layers": 0}),
    ],
    ids=str,
)
def test_settings(family, settings):
    check(tiny_model(family, **settings))


@pytest.mark.parametrize("family", FAMILIES)
def test_r28_head_size_differs_from_hidden_over_heads(family):
    check(tiny_model(family, hidden_size=32, head_dim=16))


@pytest.mark.parametrize("tokens", [[5, END_OF_TURN, 7, END_OF_TURN, 9], [END_OF_TURN, 5, END_OF_TURN]])
def test_r16_padding_id_that_ends_turns_is_not_masked(tokens):
    folder = tiny_model()
    config = json.loads((folder / "config.json").read_text())
    assert config["pad_token_id"] == config["eos_token_id"] == END_OF_TURN
    assert relative_error(our_logits(folder, [tokens], *EXACT), reference_logits(folder, tokens)) < TOLERANCE


def llama3(factor, original=16):
    frequencies = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    return {"rope_type": "llama3", "factor": factor, "original_max_position_embeddings": original, **frequencies}


def yarn(**settings):
    return {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, **settings}


def test_r24_llama3_scale_factor_is_read(tmp_path):
    by_8, by_32 = (
        check(copy_model(tiny_model(), tmp_path / str(factor), rope_parameters=llama3(factor))) for factor in (8, 32)
    )
    assert relative_error(by_8, by_32) > 100 * TOLERANCE


@pytest.mark.parametrize(
    "scaling",
    [
        {"rope_type": "default"},
        {"type": "linear", "factor": 2.5},
        llama3(8.0, original=128),
        yarn(),
        yarn(factor=None, beta_fast=8, beta_slow=2, truncate=False),
        yarn(attention_factor=0.8),
        yarn(mscale=1.0, mscale_all_dim=0.5),
    ],
    ids=str,
)
def test_rope_as_transformers_4_and_5_save_it(scaling, tmp_path):
    base = tiny_model("qwen3")
    new = copy_model(base, tmp_path / "5", rope_parameters={**scaling, "rope_theta": 500.0})
    old = copy_model(
        base, tmp_path / "4", without=["rope_parameters", "layer_types"], rope_theta=500, rope_scaling=scaling
    )
    assert np.array_equal(check(new), check(old))


def test_yarn_extends_the_context(tmp_path):
    folder = copy_model(tiny_model("qwen2"), tmp_path / "m", max_position_embeddings=64, rope_parameters=yarn())
    check(folder, seeded_tokens(256))


@pytest.mark.slow
@pytest.mark.parametrize("scaling", [{}, llama3(32.0, original=2048), yarn(original_max_position_embeddings=2048)])
def test_distant_positions(scaling):
    rope = {"rope_type": "default", "rope_theta": 500000.0, **scaling}
    check(tiny_model(head_dim=64, max_position_embeddings=8192, rope_parameters=rope), seeded_tokens(6000))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"num_key_value_heads": 4}),
        ("qwen2", {"num_attention_heads": 64, "num_key_value_heads": 32, "hidden_size": 128}),
        ("qwen3", {"head_dim": 128, "num_attention_heads": 32, "num_key_value_heads": 32, "num_hidden_layers": 1}),
    ],
    ids=FAMILIES,
)
def test_absent_keys_take_the_defaults_of_the_class(family, settings, tmp_path):
    base = tiny_model(family, **settings)
    sizes = {"vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"}
    optional = json.loads((base / "config.json").read_text()).keys() - sizes - {"model_type"}
    check(copy_model(base, tmp_path / "m", without=optional))


@pytest.mark.parametrize("stored", ["copy", "different", "head only"])
def test_tied_model_that_stores_its_head(stored, tmp_path):
    base = tiny_model(tie_word_embeddings=True)
    folder = copy_model(base, tmp_path / "m")
    tensors = load_file(base / "model.safetensors")
    embedding = tensors["model.embed_tokens.weight"]
    tensors["lm_head.weight"] = embedding.flip(0) if stored == "different" else embedding.clone()
    if stored == "head only":
        del tensors["model.embed_tokens.weight"]
    save_file(tensors, folder / "model.safetensors")
    check(folder)

    ours, tied = (dunnock("bench", model, "-p", 1, "-n", 0, "-r", 1, "--json") for model in (folder, base))
    stored_once = json.loads(ours.stdout)["weight_bytes"] == json.loads(tied.stdout)["weight_bytes"]
    assert stored_once == (stored != "different")
    assert ("tie_word_embeddings" in ours.stderr) == (stored == "different")


def root_mean_square(values):
    return float(np.sqrt(np.mean(np.square(values))))


@pytest.mark.parametrize(
    ("weights", "least", "most"),
    [("f32", 0, 1e-5), ("f16", 1e-5, 0.005), ("q8", 0.002, 0.05), ("q4", 0.05, 0.4), ("e0m4", 0.05, 0.4)],
)
@pytest.mark.parametrize("family", FAMILIES)
def test_odd_sizes_in_every_weight_format(family, weights, least, most):
    """The error against transformers is that of the format, and each CPU variant agrees with the reference."""
    folder = tiny_model(family, **ODD_SIZES, **({"head_dim": 10} if family == "qwen3" else {}))
    expected = reference_logits(folder, TOKENS)
    groups = split(TOKENS, [37, 38, 41])
    exact, *fast = (our_logits(folder, groups, "--weights", weights, "--kv", "f32", *flags) for flags in targets())
    scale = root_mean_square(expected)
    assert least <= root_mean_square(exact - expected) / scale < most
    for logits in fast:
        assert root_mean_square(logits - exact) / scale < min(most, 0.05)
