"""Published config.json files: those of supported families are read rightly, and the others are refused by name."""

import json
import shutil

import pytest

from harness import dunnock, shared_data
from tiny_models import (
    FAMILIES,
    SETTINGS,
    copy_model,
    our_logits,
    reference_logits,
    relative_error,
    seeded_tokens,
    tiny_model,
)

CONFIGS = {path: json.loads(path.read_bytes()) for path in sorted(shared_data().glob("**/configs/*/*.json"))}
MODELS = [path for path, config in CONFIGS.items() if "model_type" in config]
SUPPORTED = [path for path in MODELS if CONFIGS[path]["model_type"] in FAMILIES]
SIZES = ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"]
HEADS = ["num_attention_heads", "num_key_value_heads"]


def stem(path):
    return path.stem


@pytest.mark.parametrize("path", MODELS, ids=stem)
def test_as_published(path, tmp_path):
    """Beside a tiny model's weights, a supported configuration gets as far as the shape of the first tensor."""
    folder = copy_model(tiny_model(), tmp_path / "model")
    shutil.copyfile(path, folder / "config.json")
    done = dunnock("bench", folder, check=False)
    config = CONFIGS[path]
    assert done.returncode == 1
    if path in SUPPORTED:
        assert f"calls for [{config['vocab_size']}, {config['hidden_size']}]" in done.stderr
    else:
        assert f"{config['architectures'][0]} ({config['model_type']}) is not supported" in done.stderr


@pytest.mark.parametrize("path", SUPPORTED, ids=stem)
def test_shrunk_to_a_tiny_model(path, tmp_path):
    """All but the sizes stays as published."""
    config = CONFIGS[path] | {key: SETTINGS[key] for key in [*SIZES, *HEADS, "pad_token_id"]}
    kept = {key: config[key] for key in ("tie_word_embeddings", "head_dim") if key in config}
    folder = copy_model(tiny_model(config["model_type"], **kept), tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(config))
    tokens = seeded_tokens(60)
    logits = our_logits(folder, [tokens], "--weights", "f32", "--kv", "f32")
    assert relative_error(logits, reference_logits(folder, tokens)) < 1e-4
