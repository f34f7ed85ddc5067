"""GGUF files written with the `gguf` package, and what transformers computes from a GGUF's own weights."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from gguf import GGMLQuantizationType as Type

from tiny_families import WINDOW, tiny_family, transformers_folder

# Where a block keeps its F16 scale, and its F16 offset if it has one.
SCALE_FIELDS = {
    Type.Q4_0: (0,),
    Type.Q4_1: (0, 2),
    Type.Q5_0: (0,),
    Type.Q5_1: (0, 2),
    Type.Q8_0: (0,),
    Type.Q2_K: (80, 82),
    Type.Q3_K: (108,),
    Type.Q4_K: (0, 2),
    Type.Q5_K: (0, 2),
    Type.Q6_K: (208,),
    Type.IQ4_NL: (0,),
    Type.IQ4_XS: (0,),
}

# Rows of 256 hold any type's blocks.
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}

# A tiny family's GGUF architecture, and the settings that bring it within what that can express.
_GEMMA3_LAYERS = {"num_hidden_layers": 7, "layer_types": None}
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", {}),
    "mistral": ("llama", {"sliding_window": None}),
    "qwen2": ("qwen2", {"use_sliding_window": False}),
    "qwen3": ("qwen3", {"use_sliding_window": False}),
    "gemma": ("gemma", {}),
    "gemma2": ("gemma2", {"query_pre_attn_scalar": 32}),
    "gemma3_text": ("gemma3", {"query_pre_attn_scalar": 32, **_GEMMA3_LAYERS}),
    "phi": ("phi2", {"intermediate_size": 256}),
    "phi3": ("phi3", {}),
    "phi4_mini": ("phi3", {}),
    "glm": ("chatglm", {"head_dim": 16, "rms_norm_eps": 1e-5}),
    "glm4": ("glm4", {}),
    "smollm3": ("smollm3", {"num_hidden_layers": 5, "no_rope_layer_interval": 4}),
    "gpt2": ("gpt2", {"n_ctx": 256}),
}


@dataclass(frozen=True)
class Model:
    architecture: str
    keys: dict[str, Any]  # The architecture's own lack its name. Those that start with a dot lose only that.
    tensors: dict[str, tuple[Type, np.ndarray]]

    def changed(self, keys: dict[str, Any] | None = None, tensors: dict[str, Any] | None = None) -> "Model":
        """None removes a key or a tensor."""
        merged = (self.keys | (keys or {}), self.tensors | (tensors or {}))
        keys, tensors = ({name: value for name, value in part.items() if value is not None} for part in merged)
        return replace(self, keys=keys, tensors=tensors)

    def write(self, path: Path, *, alignment: int = 0, **options: Any) -> Path:
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        if alignment:
            writer.add_custom_alignment(alignment)
        for key, value in self.keys.items():
            name = key[1:] if key.startswith(".") else f"{self.architecture}.{key}"
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
        for name, (kind, data) in self.tensors.items():
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def family_folder(name: str, **settings: Any) -> Path:
    return tiny_family(name, **FAMILIES[name][1] | settings)


def _load(folder: Path) -> transformers.PreTrainedModel:
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    return transformers.AutoModelForCausalLM.from_pretrained(transformers_folder(folder), **options).eval()


def _names(architecture: str, model: transformers.PreTrainedModel) -> dict[str, torch.Tensor]:
    known = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, model.config.num_hidden_layers)
    return {names.get_name(name, (".weight", ".bias")): tensor.data for name, tensor in model.named_parameters()}


def _row_order(architecture: str, name: str, rows: int, head_size: int) -> np.ndarray:
    """Which row of transformers' tensor each row of the GGUF's is."""
    order = np.arange(rows)
    if architecture in ("llama", "smollm3") and (".attn_q." in name or ".attn_k." in name):
        return order.reshape(-1, 2, head_size // 2).swapaxes(1, 2).ravel()
    return order


def _head_size(config: Any) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def _rope_keys(config: Any) -> dict[str, Any]:
    rope = getattr(config, "rope_parameters", None)
    if not rope:
        return {}
    local = rope.get("sliding_attention", {})
    rope = rope.get("full_attention", rope)
    return {
        "rope.freq_base": float(rope["rope_theta"]),
        "rope.freq_base_swa": local.get("rope_theta"),
        "rope.dimension_count": int(_head_size(config) * rope.get("partial_rotary_factor", 1)),
        "rope.scaling.type": rope["rope_type"] if rope["rope_type"] in ("linear", "yarn") else None,
        "rope.scaling.factor": rope["factor"] if rope["rope_type"] in ("linear", "yarn") else None,
        "rope.scaling.original_context_length": rope.get("original_max_position_embeddings"),
    }


def _text_keys(folder: Path) -> dict[str, Any]:
    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    tokens = sorted(bpe["vocab"], key=bpe["vocab"].get)
    return {
        ".tokenizer.ggml.model": "gpt2",
        ".tokenizer.ggml.pre": "gpt-2",
        ".tokenizer.ggml.tokens": tokens,
        ".tokenizer.ggml.token_type": [3 if token.startswith("<|") else 1 for token in tokens],
        ".tokenizer.ggml.merges": [" ".join(pair) for pair in bpe["merges"]],
        ".tokenizer.ggml.eos_token_id": 2,
        ".tokenizer.chat_template": (folder / "chat_template.jinja").read_text(),
    }


def from_folder(architecture: str, folder: Path) -> Model:
    """The folder in F32, laid out as llama.cpp's converter would."""
    model = _load(folder)
    config = model.config
    tensors = {}
    for name, tensor in _names(architecture, model).items():
        data = tensor.numpy()
        if architecture == "gpt2" and name.startswith("blk."):
            data = data.T
        if architecture.startswith("gemma") and name.endswith("norm.weight"):
            data = data + 1
        tensors[name] = (Type.F32, data[_row_order(architecture, name, len(data), _head_size(config))])
    keys = {
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": tensors["blk.0.ffn_down.weight"][1].shape[1],
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": getattr(config, "num_key_value_heads", None),
        "attention.key_length": getattr(config, "head_dim", None),
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": getattr(config, "rms_norm_eps", None),
        "attention.sliding_window": WINDOW if getattr(config, "sliding_window", None) else None,
        "attn_logit_softcapping": getattr(config, "attn_logit_softcapping", None),
        "final_logit_softcapping": getattr(config, "final_logit_softcapping", None),
    }
    return Model(architecture, {}, tensors).changed(keys | _rope_keys(config) | _text_keys(folder))


def seeded_blocks(kind: Type, shape: tuple[int, ...], deviation: float, seed: int) -> np.ndarray:
    """Random bytes in every field, but for scales and offsets that centre the weights and give them a deviation."""
    random = np.random.default_rng(seed)
    size, size_in_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (shape[0] * shape[1] // size, size_in_bytes), dtype=np.uint8)

    def weights(*values: Any) -> np.ndarray:
        for start, value in zip(SCALE_FIELDS[kind], values, strict=False):
            blocks[:, start : start + 2] = np.full((len(blocks), 1), value, np.float16).view(np.uint8)
        return gguf.dequantize(blocks, kind)

    offset = -weights(1, 0).mean() / weights(0, 1).mean() if len(SCALE_FIELDS[kind]) == 2 else 0
    scales = deviation / weights(1, offset).std() * random.uniform(0.5, 1.5, (len(blocks), 1))
    weights(scales * (1 if offset else random.choice([-1, 1], scales.shape)), scales * offset)
    return blocks.reshape(shape[0], -1)


def with_types(model: Model, *kinds: Type) -> Model:
    """Gives the matrices these types in turn. Quantized ones get new, seeded values."""
    tensors = dict(model.tensors)
    for index, name in enumerate(name for name, (_, data) in model.tensors.items() if data.ndim == 2):
        kind, data = kinds[index % len(kinds)], tensors[name][1]
        quantized = kind in SCALE_FIELDS
        stored = seeded_blocks(kind, data.shape, float(data.std()), index) if quantized else gguf.quantize(data, kind)
        tensors[name] = (kind, stored)
    return replace(model, tensors=tensors)


def read_tensors(path: Path) -> dict[str, tuple[Type, np.ndarray]]:
    return {tensor.name: (tensor.tensor_type, tensor.data) for tensor in gguf.GGUFReader(path).tensors}


@torch.no_grad()
def dequantized_logits(
    folder: Path, architecture: str, tensors: dict[str, tuple[Type, np.ndarray]], tokens: list[int]
) -> np.ndarray:
    """Of the folder's model, with every matrix replaced by the GGUF's."""
    model = _load(folder)
    for name, tensor in _names(architecture, model).items():
        if tensor.ndim == 2:
            kind, data = tensors[name]
            order = _row_order(architecture, name, len(tensor), _head_size(model.config))
            tensor[order] = torch.tensor(gguf.dequantize(data, kind))
    return model(torch.tensor([tokens])).logits[0].numpy()
