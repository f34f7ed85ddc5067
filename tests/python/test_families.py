"""A tiny model of each family gives transformers' logits, under every setting and in every form that it comes in."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from sentencepiece import SentencePieceTrainer
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

import opencl
from distances import mean_divergence, relative_error
from harness import dunnock, dunnock_json, hub_model
from tiny_families import FAMILIES, WINDOW, family_logits, tiny_family
from tiny_models import copy_model, our_logits, seeded_tokens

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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_first_gemma_means_the_approximation_by_gelu(tmp_path):
    base = tiny_family("gemma")
    assert np.array_equal(check(copy_model(base, tmp_path / "m", hidden_act="gelu")), check(base))


@pytest.mark.slow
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


@pytest.mark.parametrize("mask_type", [torch.float32, torch.bool])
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


def test_chatglm_of_unknown_generation_gets_a_note(tmp_path):
    folder = copy_model(tiny_family("chatglm"), tmp_path / "m")
    for path in [*folder.glob("tokenizer*"), *folder.glob("chat_template*"), *folder.glob("special_tokens*")]:
        path.unlink()
    with (folder / "tokenizer.model").open("wb") as file:
        SentencePieceTrainer.train(sentence_iterator=iter(["ab ab"]), model_writer=file, vocab_size=6, minloglevel=2)
    flags = ("-p", 1, "-n", 0, "-r", 1)
    for name in ("chatglm2", "chatglm3"):
        named = copy_model(folder, tmp_path / name, _name_or_path=f"THUDM/{name}-6b")
        assert "ChatGLM" not in dunnock("bench", named, *flags).stderr
    dunnock("convert", folder, "-o", tmp_path / "m.dnk")
    for model in (folder, tmp_path / "m.dnk"):
        assert "whether this is ChatGLM2 or ChatGLM3" in dunnock("bench", model, *flags).stderr


@pytest.mark.parametrize(("name", "ratio"), [("chatglm2-6b-32k", 16), ("chatglm3-6b-32k", 50), ("glm-4-9b-chat", 500)])
def test_rope_ratio_of_each_generation(name, ratio, tmp_path):
    folder = tiny_family("chatglm", _name_or_path=f"THUDM/{name}", rope_ratio=ratio)
    nameless = copy_model(folder, tmp_path / "m", without=["_name_or_path"], num_hidden_layers=2)
    assert np.array_equal(check(folder), check(nameless, like=folder))
    for model, doubt in [(folder, False), (nameless, True)]:
        assert ("rope_ratio is ambiguous" in dunnock("bench", model, "-p", 1, "-n", 0, "-r", 1).stderr) == doubt
    scaled = copy_model(folder, tmp_path / "scaled", rope_scaling={"type": "linear", "factor": 2.0})
    assert "rope_ratio with rope_scaling" in dunnock("inspect", scaled, check=False).stderr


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
@pytest.mark.parametrize("family", ["gemma2", "chatglm", "phi", "gpt2"])
def test_the_default_formats_stay_close(family):
    assert mean_divergence(family_logits(family, TOKENS), our_logits(tiny_family(family), [TOKENS])) < 0.005


@pytest.mark.slow
@pytest.mark.real_model
def test_the_real_gpt2():
    folder = hub_model("openai-community/gpt2")
    text = "The dunnock is a small passerine found throughout temperate Europe and into Asian Russia. " * 3
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text)["input_ids"]
    assert dunnock_json("tokenize", folder, stdin=text)["ids"] == tokens
    exact = check(folder, tokens=tokens)
    assert mean_divergence(exact, our_logits(folder, [tokens], "--no-cache")) < 0.05


# ---- RoPE that depends on the length, or that turns part of a head ----

ORIGINAL = 32

FACTORS = {"short_factor": [1.0, 1.1, 1.3, 1.5, 1.8, 2.0], "long_factor": [1.5, 2.0, 3.0, 5.0, 8.0, 13.0]}
SCALINGS = {
    "linear": {"factor": 2.5},
    "dynamic": {"factor": 3.0},
    "yarn": {"factor": 4.0},
    "llama3": {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    "longrope": {"factor": 4.0, "original_max_position_embeddings": 16, **FACTORS},
    "proportional": {"factor": 2.0},
}


def longrope(**settings):
    rope = {"rope_type": "longrope", **FACTORS, **settings}
    return tiny_family("phi4_mini", original_max_position_embeddings=ORIGINAL, rope_parameters=rope)


def dynamic():
    rope = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 500.0}
    return tiny_family("llama", max_position_embeddings=ORIGINAL, rope_parameters=rope)


@pytest.mark.parametrize("kind", ROPE_INIT_FUNCTIONS)
def test_every_scaling_of_transformers_on_part_of_a_head(kind, tmp_path):
    rope = {"rope_type": kind, "rope_theta": 500.0, "partial_rotary_factor": 0.375, **SCALINGS[kind]}
    limit = ORIGINAL if kind == "dynamic" else 64
    folder = copy_model(tiny_family("glm"), tmp_path / "m", max_position_embeddings=limit, rope_parameters=rope)
    logits = our_logits(folder, [TOKENS], *EXACT, "--context", len(TOKENS))
    assert relative_error(logits, family_logits(folder, TOKENS)) < TOLERANCE


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("make", [longrope, dynamic])
def test_r26_the_context_fixes_the_frequencies_on_both_sides_of_the_original_length(make, device, tmp_path):
    """One packed file gives, for each context, what transformers gives for a text that fills it."""
    packed = tmp_path / "m.dnk"
    dunnock("convert", make(), "-o", packed, "--weights", "f32")
    prompts = {}
    for context in (ORIGINAL - 1, ORIGINAL, ORIGINAL + 1, 40):
        groups = [TOKENS[:28], *([token] for token in TOKENS[28:context])]
        logits = our_logits(packed, groups, "--device", device, "--context", context)
        assert relative_error(logits, family_logits(make(), TOKENS[:context])) < TOLERANCE, context
        prompts[context] = logits[:28]
    assert relative_error(prompts[ORIGINAL - 1], prompts[ORIGINAL]) < TOLERANCE
    assert relative_error(prompts[ORIGINAL + 1], prompts[ORIGINAL]) > 10 * TOLERANCE


@pytest.mark.parametrize(("make", "limit"), [(longrope, 1024), (dynamic, 4 * ORIGINAL)])
def test_the_default_context_is_the_original_length(make, limit, tmp_path):
    decoder = dunnock_json("inspect", make())["decoder"]
    assert (decoder["context"], decoder["context_limit"]) == (ORIGINAL, limit)
    within = TOKENS[:ORIGINAL]
    assert relative_error(our_logits(make(), [within], *EXACT), family_logits(make(), within)) < TOLERANCE

    output = tmp_path / "logits.npy"

    def run(count, *flags):
        return dunnock("logits", make(), "--tokens", ",".join(["5"] * count), "-o", output, *flags, check=False)

    assert f"RoPE changes past {ORIGINAL} tokens" in run(1).stderr
    assert "RoPE" not in run(1, "--context", ORIGINAL).stderr
    assert "RoPE for long texts, at every position" in run(1, "--context", limit).stderr
    assert run(ORIGINAL + 1).returncode == 1
    assert f"limit of {limit}" in run(1, "--context", limit + 1).stderr


def test_the_gpu_predicts_memory_before_rope_is_fixed():
    report = dunnock_json("inspect", longrope(), "--device", "gpu", env=opencl.environment("intel"))
    assert report["decoder"]["context"] == ORIGINAL


@pytest.mark.parametrize(("flags", "length"), [((), ORIGINAL), (("--context", "16,40"), 40)])
def test_the_largest_context_of_an_export_fixes_its_frequencies(flags, length, tmp_path):
    report = dunnock_json("export", longrope(), "-o", tmp_path / "e", "--window", 8, "--weights", "f32", *flags)
    assert report["contexts"][-1] == length
    logits = our_logits(tmp_path / "e", [TOKENS[:8], TOKENS[8:length]], "--device", "cpu")
    assert relative_error(logits, family_logits(longrope(), TOKENS[:length])) < TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"attention_factor": 0.7}, {"factor": 1.0}], ids=str)
def test_longrope_gain(settings):
    folder = longrope(**settings)
    assert (
        relative_error(our_logits(folder, [TOKENS], *EXACT, "--context", 64), family_logits(folder, TOKENS)) < TOLERANCE
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["longrope", "su", "yarn"])
def test_longrope_as_phi3_has_spelled_it(name, tmp_path):
    settings = {"rope_scaling": {"type": name, **FACTORS}, "rope_theta": 10000.0, "partial_rotary_factor": 0.75}
    old = copy_model(longrope(), tmp_path / "m", without=["rope_parameters"], **settings)
    assert np.array_equal(*(our_logits(folder, [TOKENS], *EXACT, "--context", 64) for folder in (old, longrope())))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"long_factor": [1.0] * 5}, "long_factor must list 6 positive numbers"),
        ({"long_factor": [1e-44] * 6}, "not finite"),
        ({"short_factor": [1, 1, 1, 1, 1, "1"]}, "short_factor must list"),
        ({"short_factor": None}, "short_factor must list"),
        ({"partial_rotary_factor": 0.2}, "partial_rotary_factor is 0.2"),
        ({"partial_rotary_factor": 0}, "partial_rotary_factor is 0"),
        ({"partial_rotary_factor": 2}, "partial_rotary_factor is 2"),
        ({"rope_type": "dynamic"}, "needs a positive factor"),
        ({"rope_type": "mrope"}, "'mrope' is not supported"),
    ],
    ids=str,
)
def test_rope_refused_by_name(change, words, tmp_path):
    rope = json.loads((longrope() / "config.json").read_text())["rope_parameters"] | change
    done = dunnock("inspect", copy_model(longrope(), tmp_path / "m", rope_parameters=rope), check=False)
    assert done.returncode == 1
    assert words in done.stderr
