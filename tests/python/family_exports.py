"""Which exporter takes which tiny family, and the cached exports."""

import functools
from pathlib import Path

import exports
from tiny_families import tiny_family

ORIGINAL, LONGEST = 48, 192  # LongRoPE's two lengths.


def _long_rope(pairs: int) -> dict:
    factors = {"short_factor": [1 + i / 5 for i in range(pairs)], "long_factor": [1.5 + i for i in range(pairs)]}
    return {
        "max_position_embeddings": LONGEST,
        "original_max_position_embeddings": ORIGINAL,
        "rope_parameters": {"rope_type": "longrope", "type": "longrope", **factors},  # The builder reads `type`.
    }


# A model's family and settings, where it is not just a family. The builder turns only multiples of 16 elements.
_VARIANTS = {
    "phi": ("phi", {"num_attention_heads": 2, "num_key_value_heads": 2}),
    "phi3_long": ("phi3", _long_rope(8)),
    "phi4_mini": (
        "phi4_mini",
        _long_rope(24) | {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1},
    ),
}
LONG_ROPE = ("phi3_long", "phi4_mini")
_BUILT = ("gemma", "gemma2", "phi", "phi3", "phi3_long", "phi4_mini", "mistral", "qwen2")
_ALL = (*_BUILT, "gemma3_text", "smollm3", "glm", "glm4", "gpt2")
_MOST_UNLIKE = ("gemma2", "gemma3_text", "glm4", "phi", "phi4_mini", "mistral", "gpt2")  # Dynamo is slow.
MODELS = {
    "optimum": tuple(model for model in _ALL if model != "glm4"),
    "genai-f32": _BUILT,
    "genai-q4": _BUILT,
    exports.WINDOWED: ("gemma2", "qwen2"),
    "dynamo": _MOST_UNLIKE,
    "dynamo-23": _MOST_UNLIKE,
}


@functools.cache
def source_of(model: str) -> Path:
    family, settings = _VARIANTS.get(model, (model, {}))
    return exports.lasting_copy(tiny_family(family, **settings))


@functools.cache
def exports_in(style: str) -> dict[str, Path]:
    return dict(zip(MODELS[style], exports.export_all(style, map(source_of, MODELS[style])), strict=True))
