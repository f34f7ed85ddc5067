"""Published config.json files are read rightly: at their own sizes, and shrunk to a size that can be judged."""

import json
import math
import shutil
import struct

import pytest
import torch

from distances import relative_error
from harness import dunnock_json, shared_data
from tiny_families import as_chatglm, family_logits, new_model, write_model
from tiny_models import our_logits, seeded_tokens

CONFIGS = {path: json.loads(path.read_bytes()) for path in sorted(shared_data().glob("**/configs/*/*.json"))}
each_model = pytest.mark.parametrize(
    "path", [path for path, config in CONFIGS.items() if "model_type" in config], ids=lambda path: path.stem
)


def write_hollow(path, shapes):
    """A safetensors file of zeros, which take no room on the disk."""
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": list(shape), "data_offsets": [end, end := end + 2 * math.prod(shape)]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)


@each_model
def test_as_published(path, tmp_path):
    """Each tensor that transformers makes of the configuration is taken, at its shape, and no other is wanted."""
    published = CONFIGS[path]
    chatglm = published["model_type"] == "chatglm"
    with torch.device("meta"):
        model = new_model(published)
    tensors = dict(model.named_parameters())
    shapes = {name: tensor.shape for name, tensor in (as_chatglm(tensors) if chatglm else tensors).items()}
    write_hollow(tmp_path / "model.safetensors", shapes)
    shutil.copyfile(path, tmp_path / "config.json")

    decoder, text = dunnock_json("inspect", tmp_path, "--context", 64)["decoder"], model.config.get_text_config()
    assert decoder["architecture"] == published["model_type"]
    assert (decoder["layers"], decoder["context_limit"]) == (text.num_hidden_layers, text.max_position_embeddings)


def shrink(config):
    """All but the sizes stays as published. A head keeps its size, for which LongRoPE lists its factors."""
    if "text_config" in config:
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "image_size": 224}
        return config | {
            "text_config": shrink(config["text_config"]),
            "vision_config": config["vision_config"] | vision,
        }
    if config["model_type"] == "chatglm":
        sizes = {"padded_vocab_size": 384, "hidden_size": 64, "ffn_hidden_size": 96, "num_layers": 2}
        return config | sizes | {"num_attention_heads": 4}
    gemma3 = config["model_type"] == "gemma3_text"
    head = 16 if gemma3 or "head_dim" in config else config["hidden_size"] // config["num_attention_heads"]
    sizes = {
        "vocab_size": 384,
        "hidden_size": 2 * head,
        "intermediate_size": 96,
        "num_hidden_layers": 6 if gemma3 else 2,
    }
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "pad_token_id": 0}
    return config | sizes | ({"sliding_window": 12} if (config.get("sliding_window") or 1e9) <= 4096 else {})


@pytest.mark.slow
@each_model
def test_shrunk_to_a_tiny_model(path):
    config = shrink(CONFIGS[path])
    folder = write_model(config, config["model_type"])
    (folder / "config.json").write_text(json.dumps(config))
    tokens = seeded_tokens(40)
    logits = our_logits(folder, [tokens], "--weights", "f32", "--kv", "f32")
    assert relative_error(logits, family_logits(folder, tokens)) < 1e-4
