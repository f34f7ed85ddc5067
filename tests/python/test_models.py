"""Logits and greedy replies equal those of transformers."""

import functools
import itertools
import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from distances import relative_error, rms_error
from harness import dunnock, dunnock_json, hub_model
from tiny_models import (
    END_OF_TURN,
    FAMILIES,
    copy_model,
    our_logits,
    reference_chat,
    reference_logits,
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


@functools.cache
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
        ("llama", {"vocab_size": 20001}),  # More than one batch of panels.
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


def unpack_matrix(data, entry):
    """[channels, depth], read as the drawing in src/tensor/panels.h says."""
    panels, group = -(-entry["channels"] // 16), entry["group"]
    if not group:
        values = data.view({"f16": np.float16, "f32": np.float32}[entry["format"]]).reshape(panels, -1, 16)
    else:
        narrow = entry["format"] != "q8"
        blocks = data.reshape(-1, 48 + 8 * group if narrow else 32 + 16 * group)
        scales = blocks[:, None, :32].copy().view(np.float16).astype(np.float32)
        if narrow:
            pairs = blocks[:, 48:].reshape(len(blocks), -1, 16, 4)
            codes = np.concatenate([pairs & 15, pairs >> 4], axis=-1).astype(np.int8) - 8
            zeros = blocks[:, None, 32:48].view(np.int8) / 8
        else:
            codes, zeros = blocks[:, 32:].view(np.int8).reshape(len(blocks), -1, 16, 4), 0
        values = (scales * (codes.transpose(0, 1, 3, 2).reshape(-1, group, 16) - zeros)).reshape(panels, -1, 16)
    return values.transpose(0, 2, 1).reshape(panels * 16, -1)[: entry["channels"], : entry["depth"]].astype(np.float32)


def unpack_matrices(path):
    """Reads a .dnk file as docs/dnk-format.md says, with nothing of ours."""
    with safe_open(path, "np") as file:

        def section(name):
            return file.get_tensor(name)[: int(file.metadata()[name].split()[0])]

        entries = enumerate(json.loads(section("graph").tobytes())["weights"])
        return {e["name"]: unpack_matrix(section(f"weight.{index}"), e) for index, e in entries if "format" in e}


# A format's error on normal weights, and what the CPU may add to the logits by rounding activations.
@pytest.mark.parametrize(
    ("weights", "weight_error", "cpu_error"),
    [("f32", 0, 1e-5), ("f16", 3e-4, 1e-5), ("q8", 0.007, 0.05), ("q4", 0.1, 0.05), ("e0m4", 0.1, 0.05)],
)
@pytest.mark.parametrize("family", FAMILIES)
def test_odd_sizes_in_every_weight_format(family, weights, weight_error, cpu_error, tmp_path):
    """The packed weights are close to the originals, and give the logits that transformers computes from them."""
    base = tiny_model(family, **ODD_SIZES, **({"head_dim": 10} if family == "qwen3" else {}))
    packed = tmp_path / "packed.dnk"
    dunnock("convert", base, "-o", packed, "--weights", weights)
    tensors = load_file(base / "model.safetensors")
    matrices = unpack_matrices(packed)
    assert matrices.keys() == {name for name, tensor in tensors.items() if tensor.ndim == 2}
    for name, matrix in matrices.items():
        assert rms_error(matrix, tensors[name].numpy()) <= weight_error, name
        tensors[name] = torch.from_numpy(np.ascontiguousarray(matrix))
    rounded = copy_model(base, tmp_path / "rounded")
    save_file(tensors, rounded / "model.safetensors")

    expected = reference_logits(rounded, TOKENS)
    exact, *fast = (our_logits(packed, split(TOKENS, [37, 38, 41]), "--kv", "f32", *flags) for flags in targets())
    assert relative_error(exact, expected) < TOLERANCE
    for logits in fast:
        assert rms_error(logits, expected) < cpu_error
