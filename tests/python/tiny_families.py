"""A tiny seeded folder of each family, as users have it, and what transformers computes from it.

Every trait of a family is on, and is strong enough that leaving it out changes the logits. Matrices are whole groups of
32 deep. Settings go to config.json under the family's own names, as transformers 5 takes them.
"""

import copy
import functools
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file

from tiny_models import END_OF_TURN, SETTINGS, VOCABULARY, _root, _tokenizer

WINDOW = 12

_IDS = {"bos_token_id": None, "eos_token_id": END_OF_TURN, "pad_token_id": END_OF_TURN}
_SIZES = SETTINGS | {"intermediate_size": 128}
_GEMMA = _SIZES | {"head_dim": 32, "tie_word_embeddings": True}
_GEMMA3 = _GEMMA | {
    "num_hidden_layers": 3,
    "query_pre_attn_scalar": 24,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 5000.0},
    },
}
_GLM = _SIZES | {"head_dim": 32}

# A name's model_type and settings.
_RECIPES: dict[str, tuple[str, dict[str, Any]]] = {
    "gemma": ("gemma", _GEMMA | {"num_key_value_heads": 1}),
    "gemma2": (
        "gemma2",
        _GEMMA
        | {
            "query_pre_attn_scalar": 24,
            "sliding_window": WINDOW,
            "attn_logit_softcapping": 3.0,
            "final_logit_softcapping": 5.0,
        },
    ),
    "gemma3_text": ("gemma3_text", _GEMMA3),
    "chatglm": (
        "chatglm",
        {
            "architectures": ["ChatGLMModel"],
            "add_bias_linear": False,
            "add_qkv_bias": True,
            "apply_query_key_layer_scaling": True,
            "apply_residual_connection_post_layernorm": False,
            "ffn_hidden_size": 128,
            "hidden_size": 64,
            "kv_channels": 32,
            "layernorm_epsilon": 1e-5,
            "multi_query_attention": True,
            "multi_query_group_num": 2,
            "num_attention_heads": 4,
            "num_layers": 2,
            "original_rope": True,
            "padded_vocab_size": VOCABULARY,
            "post_layer_norm": True,
            "rmsnorm": True,
            "seq_length": 256,
            "tie_word_embeddings": False,
            **_IDS,
        },
    ),
    "glm": ("glm", _GLM),
    "glm4": ("glm4", _GLM),
    "phi": ("phi", _SIZES | {"num_key_value_heads": 4}),
    "phi3": ("phi3", _SIZES | {"sliding_window": WINDOW, "original_max_position_embeddings": 256}),
    "phi4_mini": (
        "phi3",
        _SIZES
        | {
            "tie_word_embeddings": True,
            "max_position_embeddings": 1024,
            "original_max_position_embeddings": 256,
            "partial_rotary_factor": 0.75,
            "rope_parameters": {
                "rope_type": "longrope",
                "short_factor": [1.0, 1.1, 1.3, 1.5, 1.8, 2.0],
                "long_factor": [1.5, 2.0, 3.0, 5.0, 8.0, 13.0],
            },
        },
    ),
    "mistral": ("mistral", _SIZES | {"sliding_window": WINDOW}),
    "qwen2": ("qwen2", _SIZES | {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1}),
    "smollm3": ("smollm3", _SIZES | {"num_hidden_layers": 3, "no_rope_layer_interval": 2, "tie_word_embeddings": True}),
    "gpt2": ("gpt2", {"vocab_size": VOCABULARY, "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 256, **_IDS}),
}
FAMILIES = tuple(_RECIPES)

# `tiny_family` makes these too. The first is multimodal, and its settings go to text_config.
_RECIPES["gemma3"] = ("gemma3", _GEMMA3)
_RECIPES["llama"] = ("llama", _SIZES)
_RECIPES["qwen3"] = ("qwen3", _RECIPES["qwen2"][1] | {"head_dim": 32})


def _randomize(model: torch.nn.Module, seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    gemma = model.config.model_type.startswith("gemma")
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if name.endswith(".bias") or any(table in name for table in ("embed_tokens", "wte", "wpe")):
            parameter.data = 0.3 * noise
        elif parameter.ndim == 1:
            parameter.data = 0.3 * noise + (not gemma)  # Gemma adds the 1 itself.
        else:
            parameter.data = 1.3 * noise / parameter.shape[0 if ".c_" in name else 1] ** 0.5


def glm_settings(chatglm: dict[str, Any]) -> dict[str, Any]:
    """ChatGLM2-32k divides positions by rope_ratio; its successors multiply the base by it."""
    ratio = float(chatglm.get("rope_ratio", 1))
    second = "chatglm2" in chatglm.get("_name_or_path", "")
    return _IDS | {
        "vocab_size": chatglm["padded_vocab_size"],
        "hidden_size": chatglm["hidden_size"],
        "intermediate_size": chatglm["ffn_hidden_size"],
        "num_hidden_layers": chatglm["num_layers"],
        "num_attention_heads": chatglm["num_attention_heads"],
        "num_key_value_heads": chatglm["multi_query_group_num"],
        "head_dim": chatglm["kv_channels"],
        "rms_norm_eps": chatglm["layernorm_epsilon"],
        "attention_bias": chatglm["add_qkv_bias"],
        "max_position_embeddings": chatglm["seq_length"],
        "rope_parameters": {"rope_type": "linear", "factor": ratio} if second else {"rope_theta": 10000 * ratio},
    }


def as_chatglm(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The tensors of a `glm` model, as ChatGLM stores them."""
    names = {
        "model.embed_tokens": "transformer.embedding.word_embeddings",
        "model.layers": "transformer.encoder.layers",
        "model.norm": "transformer.encoder.final_layernorm",
        "lm_head": "transformer.output_layer",
        "self_attn.q_proj": "self_attention.query_key_value",
        "self_attn.o_proj": "self_attention.dense",
        "gate_up_proj": "dense_h_to_4h",
        "down_proj": "dense_4h_to_h",
    }
    stored = {"transformer.rotary_pos_emb.inv_freq": torch.ones(8)}
    for name, tensor in tensors.items():
        if "k_proj" not in name and "v_proj" not in name:
            parts = [tensors[name.replace("q_proj", f"{x}_proj")] for x in "qkv"] if "q_proj" in name else [tensor]
            stored[functools.reduce(lambda text, old: text.replace(old, names[old]), names, name)] = torch.cat(parts)
    return stored


def new_model(config: dict[str, Any]) -> transformers.PreTrainedModel:
    """Transformers' model for the contents of a config.json; for ChatGLM, the `glm` that stands in for it."""
    settings = {"model_type": "glm", **glm_settings(config)} if config["model_type"] == "chatglm" else config
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**copy.deepcopy(settings)))


def write_model(config: dict[str, Any], name: str, dtype: str = "float32", seed: int = 0) -> Path:
    """A new folder with seeded weights for the contents of a config.json, and no tokenizer."""
    folder = Path(tempfile.mkdtemp(dir=_root())) / f"tiny-{name}"
    model = new_model(config).float()
    _randomize(model, seed)
    model.to(getattr(torch, dtype)).save_pretrained(transformers_folder(folder))
    if name == "chatglm":
        folder.mkdir()
        save_file(as_chatglm(model.state_dict()), folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(config, indent=2))
    return folder


@functools.cache
def _build(recipe: str) -> Path:
    name, dtype, seed, changes = json.loads(recipe)
    model_type, settings = _RECIPES[name]
    settings = settings | changes
    if model_type == "gemma3":
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        vision |= {"image_size": 8, "patch_size": 4}
        settings = {"text_config": settings, "vision_config": vision, "mm_tokens_per_image": 4}
    folder = write_model({"model_type": model_type, **settings}, name, dtype, seed)
    for each in {folder, transformers_folder(folder)}:
        _tokenizer().save_pretrained(each)
    return folder


def tiny_family(name: str, *, dtype: str = "float32", seed: int = 0, **settings: Any) -> Path:
    """A model's folder, which every test shares: change only a `copy_model` of it."""
    return _build(json.dumps([name, dtype, seed, settings], sort_keys=True))


def transformers_folder(folder: Path) -> Path:
    """The folder itself or, for ChatGLM, which transformers cannot load, the same weights saved as `glm`."""
    return folder.with_name("tiny-chatglm-as-glm") if folder.name == "tiny-chatglm" else folder


@torch.no_grad()
def family_logits(model: str | Path, tokens: Sequence[int]) -> np.ndarray:
    """Transformers' logits in float32, [tokens, vocabulary], for a family's name or a folder."""
    folder = transformers_folder(tiny_family(model) if isinstance(model, str) else model)
    # SDPA drops soft caps. The model is loaded anew, as dynamic RoPE remembers the longest text that it has seen.
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    ids = torch.tensor([list(tokens)])
    return loaded.eval()(ids, attention_mask=torch.ones_like(ids)).logits[0].numpy()


def loud_gemma3(destination: Path) -> Path:
    """A Gemma 3 whose residuals, like the real one's, reach several times the largest half."""
    tensors = load_file(shutil.copytree(tiny_family("gemma3_text"), destination) / "model.safetensors")
    tensors |= {name: (gain + 1) * 4e4 - 1 for name, gain in tensors.items() if ".post_" in name}
    save_file(tensors, destination / "model.safetensors", {"format": "pt"})
    return destination
