"""A tiny model of each family gives transformers' logits, under every setting and in every form that it comes in."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from harness import dunnock, dunnock_json, hub_model
from tiny_families import FAMILIES, WINDOW, family_logits, tiny_family
from tiny_models import copy_model, our_logits, relative_error, seeded_tokens

EXACT = ("--weights", "f32", "--kv", "f32")
TOLERANCE = 1e-4
TOKENS = seeded_tokens(40)


def check(folder, like=None, tokens=TOKENS):
    """Compares a prefill, a step and another prefill with what transformers gives for the folder, or for another."""
    logits = our_logits(folder, [tokens[:15], tokens[15:16], tokens[16:]], *EXACT)
    assert relative_error(logits, family_logits(like or folder, tokens)) < TOLERANCE
    return logits


def with_tensors(folder, destination, change):
    path = copy_model(folder, destination) / "model.safetensors"
    save_file(change(load_file(folder / path.name)), path, {"format": "pt"})
    return destination


@pytest.mark.parametrize("family", [*FAMILIES, "gemma3", "qwen3"])
def test_logits_match_by_prefill_and_by_steps(family):
    expected = family_logits(family, TOKENS)
    for device in ("reference", "cpu"):
        for groups, chunk in [([TOKENS], 64), ([[token] for token in TOKENS], 1), ([TOKENS[:9], TOKENS[9:]], 7)]:
            logits = our_logits(tiny_family(family), groups, *EXACT, "--device", device, "--chunk", chunk)
            assert relative_error(logits, expected) < TOLERANCE, (device, chunk)


@pytest.mark.parametrize("length", [WINDOW - 1, WINDOW, WINDOW + 1, 40])
def test_r15_lengths_around_the_window(length, tmp_path):
    folder, tokens = tiny_family("phi3"), TOKENS[:length]
    expected = family_logits(folder, tokens)
    for groups in ([tokens], [[token] for token in tokens]):
        assert relative_error(our_logits(folder, groups, *EXACT, "--chunk", 4), expected) < TOLERANCE
    unbounded = our_logits(copy_model(folder, tmp_path / "m", sliding_window=None), [tokens], *EXACT)
    assert (relative_error(unbounded, expected) < TOLERANCE) == (length <= WINDOW)


LOCAL, GLOBAL = "sliding_attention", "full_attention"
OLD_GEMMA3 = {"rope_theta": 3000, "rope_local_base_freq": 50, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}


@pytest.mark.parametrize(
    ("family", "without", "settings"),
    [
        ("gemma2", ["layer_types"], {"attn_logit_softcapping": None, "final_logit_softcapping": None}),
        ("gemma2", ["attn_logit_softcapping", "final_logit_softcapping", "query_pre_attn_scalar"], {}),
        ("gemma2", [], {"layer_types": [GLOBAL, LOCAL], "hidden_activation": "gelu"}),
        ("gemma3_text", ["rope_parameters", "layer_types"], {"sliding_window_pattern": 3, **OLD_GEMMA3}),
        ("gemma3_text", [], {"final_logit_softcapping": 4.0, "sliding_window": 256}),
        ("glm", ["rope_parameters"], {"partial_rotary_factor": 0.25, "rope_theta": 300}),
        ("phi", ["rope_parameters"], {"partial_rotary_factor": 0.4, "layer_norm_eps": 0.05}),
        ("mistral", [], {"sliding_window": None}),
        ("mistral", [], {"layer_types": [LOCAL, GLOBAL], "head_dim": 16}),
        ("qwen2", ["layer_types"], {"max_window_layers": 0}),
        ("qwen2", ["layer_types"], {"use_sliding_window": False}),
        ("smollm3", ["no_rope_layers"], {"no_rope_layer_interval": 3}),
        ("smollm3", ["layer_types"], {"no_rope_layers": [0, 1, 1], "use_sliding_window": True, "sliding_window": 9}),
        ("gpt2", [], {"scale_attn_by_inverse_layer_idx": True, "layer_norm_epsilon": 0.05}),
        ("gpt2", [], {"scale_attn_weights": False, "activation_function": "gelu"}),
    ],
    ids=str,
)
def test_settings_that_change_the_result(family, without, settings, tmp_path):
    changed = check(copy_model(tiny_family(family), tmp_path / "m", without=without, **settings))
    assert relative_error(changed, our_logits(tiny_family(family), [TOKENS], *EXACT)) > 2 * TOLERANCE


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gemma2", {"attention_bias": True, "tie_word_embeddings": False, "dtype": "bfloat16"}),
        ("glm4", {"attention_bias": False}),
        ("gpt2", {"n_inner": 72, "n_embd": 36, "tie_word_embeddings": False, "dtype": "float16"}),
        ("phi", {"num_key_value_heads": 2, "tie_word_embeddings": True}),
        ("phi3", {"hidden_size": 72, "num_attention_heads": 6, "intermediate_size": 101}),
    ],
    ids=str,
)
def test_settings_that_change_the_tensors(family, settings):
    check(tiny_family(family, **settings))


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ("chatglm", "phi4_mini")])
def test_absent_keys_take_the_defaults_of_the_class(family, tmp_path):
    base = tiny_family(family)
    shapes = {"model_type", "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "head_dim"}
    shapes |= {
        "num_attention_heads",
        "num_key_value_heads",
        "pad_token_id",
        "n_embd",
        "n_layer",
        "n_positions",
        "n_head",
    }
    check(copy_model(base, tmp_path / "m", without=json.loads((base / "config.json").read_text()).keys() - shapes))


def test_the_first_gemma_means_the_approximation_by_gelu(tmp_path):
    base = tiny_family("gemma")
    assert np.array_equal(check(copy_model(base, tmp_path / "m", hidden_act="gelu")), check(base))


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_multimodal_gemma_in_each_naming(prefix, tmp_path):
    def rename(tensors):
        assert "language_model.model.norm.weight" in tensors
        others = "model." if prefix.startswith("model.") else ""
        head = "lm_head.weight" if others else "language_model.lm_head.weight"
        return {head: tensors["language_model.model.embed_tokens.weight"].clone()} | {
            name.replace("language_model.model.", prefix) if "language_model" in name else others + name: tensor
            for name, tensor in tensors.items()
        }

    folder = with_tensors(tiny_family("gemma3"), tmp_path / "m", rename)
    check(folder, like="gemma3")
    outside = sum("language_model" not in name for name in load_file(tiny_family("gemma3") / "model.safetensors"))
    assert f"are left out: {outside}\n" in dunnock("bench", folder, "-p", 1, "-n", 0, "-r", 1).stderr


@pytest.mark.parametrize("mask_type", [torch.float32, torch.uint8, torch.bool])
def test_gpt2_with_bare_names_and_mask_buffers(mask_type, tmp_path):
    def rename(tensors):
        buffers = {f"h.{layer}.attn.bias": torch.ones(1, 1, 256, 256).tril().to(mask_type) for layer in range(2)}
        buffers["h.0.attn.masked_bias"] = torch.tensor(-1e4)
        return buffers | {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}

    folder = with_tensors(tiny_family("gpt2"), tmp_path / "m", rename)
    check(folder, like="gpt2")
    assert "left out" not in dunnock("bench", folder, "-p", 1, "-n", 0, "-r", 1).stderr
    shorter = dunnock("bench", copy_model(folder, tmp_path / "short", n_layer=1), check=False)
    assert "has no place in the 1-layer gpt2 model" in shorter.stderr


@pytest.mark.parametrize(("name", "ratio"), [("chatglm2-6b-32k", 16), ("chatglm3-6b-32k", 50), ("glm-4-9b-chat", 500)])
def test_rope_ratio_of_each_generation(name, ratio, tmp_path):
    folder = tiny_family("chatglm", _name_or_path=f"THUDM/{name}", rope_ratio=ratio)
    nameless = copy_model(folder, tmp_path / "m", without=["_name_or_path"], num_hidden_layers=2)
    assert np.array_equal(check(folder), our_logits(nameless, [TOKENS[:15], TOKENS[15:16], TOKENS[16:]], *EXACT))


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("chatglm", "add_bias_linear", True),
        ("chatglm", "apply_residual_connection_post_layernorm", True),
        ("chatglm", "multi_query_attention", False),
        ("chatglm", "multi_query_group_num", 3),
        ("chatglm", "original_rope", False),
        ("chatglm", "position_encoding_2d", True),
        ("chatglm", "post_layer_norm", False),
        ("chatglm", "pre_seq_len", 8),
        ("chatglm", "quantization_bit", 4),
        ("chatglm", "rmsnorm", False),
        ("chatglm", "rope_ratio", 0),
        ("gemma", "sliding_window", 8),
        ("gemma2", "sliding_window", None),
        ("gemma2", "layer_types", [LOCAL]),
        ("gemma2", "query_pre_attn_scalar", 0),
        ("gemma3_text", "attn_logit_softcapping", 50.0),
        ("gemma3_text", "use_bidirectional_attention", True),
        ("gemma3_text", "rope_parameters", {"rope_type": "linear", "factor": 2.0}),
        ("gemma3", "quantization_config", {"quant_method": "awq"}),
        ("gpt2", "activation_function", "relu"),
        ("gpt2", "add_cross_attention", True),
        ("mistral", "layer_types", [GLOBAL, "chunked_attention"]),
        ("phi", "qk_layernorm", True),
        ("smollm3", "no_rope_layers", [1]),
    ],
    ids=str,
)
def test_refused_by_name(family, key, value, tmp_path):
    done = dunnock("bench", copy_model(tiny_family(family), tmp_path / "m", **{key: value}), check=False)
    assert done.returncode == 1
    assert key in done.stderr.partition("config.json")[2]


def stored_graph(family, path, weights):
    dunnock("convert", tiny_family(family), "-o", path, "--weights", weights)
    with safe_open(path, "np") as file:
        return json.loads(file.get_tensor("graph")[: int(file.metadata()["graph"].split()[0])].tobytes())


@pytest.mark.parametrize("family", FAMILIES)
def test_fusion_and_formats(family, tmp_path):
    graph = stored_graph(family, tmp_path / "m.dnk", "q4")
    ops = [node["op"] for node in graph["nodes"]]
    layers = ops.count("Attention")
    assert ops.count("SplitLinear") == layers
    assert ops.count("GatedLinear") == (0 if family in ("phi", "gpt2") else layers)
    assert "RoPE" not in ops
    # Past the last attention, only the wanted rows are computed.
    tail = ops[len(ops) - ops[::-1].index("Attention") :]
    assert "Linear" not in tail[: tail.index("SelectRows")]

    for entry in graph["weights"]:
        name = entry["name"]
        tokens = any(table in name for table in ("embed", "wte", "lm_head", "output_layer"))
        assert "format" not in entry or entry["format"] == ("f32" if "wpe" in name else "q8" if tokens else "q4"), name


@pytest.mark.slow
@pytest.mark.real_model
def test_the_real_gpt2():
    folder = hub_model("openai-community/gpt2")
    text = "The dunnock is a small passerine found throughout temperate Europe and into Asian Russia. " * 3
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text)["input_ids"]
    assert dunnock_json("tokenize", folder, stdin=text)["ids"] == tokens
    check(folder, tokens=tokens)
