"""Writes a very small file of each stored format, from a seeded model, and records what each gives.

Run this file with a new folder under tests/compatibility. The files of an earlier one are never made again.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from harness import Argument, dunnock, dunnock_json

FORMATS = ("q4", "e0m4", "q8", "f16")
TOKENS = "5,17,2,30,9,21;12"
TEMPLATE = "{% for m in messages %}{{ m.role[0] }} {{ m.content }}<end>{% endfor %}a "
MESSAGES = [{"role": "system", "content": "be the bird"}, {"role": "user", "content": "sing then"}]
EXACT = ("--threads", 1, "--kv", "f32")
GREEDY = ("--device", "cpu", "--temperature", 0, *EXACT)
SHIFTING = ("--raw", "--shift", "--context", 12)


def write_source(folder: Path) -> Path:
    """A Llama of one layer, with 32 tokens."""
    folder.mkdir()
    pieces = [*"▁abcdefghijklmnopqrstuvwxyz", "th", "the", "in", "▁b", "<end>"]
    merges = [("t", "h"), ("th", "e"), ("i", "n"), ("▁", "b")]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="never")
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<end>", "chat_template": TEMPLATE}))

    rng, layer = np.random.default_rng(0), "model.layers.0"
    rows = {"model.embed_tokens": 32, "lm_head": 32}
    rows |= {f"{layer}.self_attn.{name}_proj": 16 if name in "kv" else 32 for name in "qkvo"}
    rows |= {f"{layer}.mlp.{name}_proj": 32 for name in ("gate", "up", "down")}
    weights = {name: rng.normal(0, 0.25, (count, 32)) for name, count in rows.items()}
    weights["lm_head"][-1] = 0  # So that a greedy reply does not end.
    for name in ("model.norm", f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"):
        weights[name] = rng.normal(1, 0.2, 32)
    save_file({f"{name}.weight": x.astype(np.float32) for name, x in weights.items()}, folder / "model.safetensors")
    config = dict.fromkeys(("vocab_size", "hidden_size", "intermediate_size"), 32)
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "eos_token_id": 31}
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "max_position_embeddings": 64, **config}))
    return folder


def logits(model: Path, *flags: Argument) -> np.ndarray:
    """Of the last token."""
    with tempfile.TemporaryDirectory() as scratch:
        dunnock("logits", model, "--tokens", TOKENS, "-o", f"{scratch}/logits.npy", *flags)
        return np.asarray(np.load(f"{scratch}/logits.npy")[-1])


def chat_prompt(model: Path) -> Any:
    result = dunnock_json("tokenize", model, "--messages", "-", stdin=json.dumps(MESSAGES))
    return {key: result[key] for key in ("ids", "text", "decoded")}


def resume(model: Path, file: Path) -> Any:
    words = ("more",) if file.stem == "chat" else ("", *SHIFTING)
    result = dunnock_json("run", model, *words, "--resume", file, "-n", 12, *GREEDY)
    return {key: result[key] for key in ("tokens", "text", "prompt_tokens", "reused_tokens")}


def main(folder: Path) -> None:
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        source = write_source(Path(scratch, "source"))
        for name in FORMATS:
            dunnock("convert", source, "-o", folder / f"{name}.dnk", "--weights", name, "--group", 32)
    model = folder / "f16.dnk"
    dunnock("export", folder / "q8.dnk", "-o", folder / "pipeline", "--window", 4, "--context", 8, "--kv", "f32")
    dunnock("run", model, "the bird sings in", *SHIFTING, "-n", 6, "--save", folder / "text.seq", *GREEDY)
    dunnock("run", model, "sing", "--system", "be", "-n", 3, "--save", folder / "chat.seq", *GREEDY)

    found = {f"{name}.dnk": logits(folder / f"{name}.dnk", "--device", "reference", *EXACT) for name in FORMATS}
    found["pipeline"] = logits(folder / "pipeline", "--device", "cpu", *EXACT)
    results = {name: [round(float(x), 5) for x in row] for name, row in found.items()}
    results |= {name: resume(model, folder / name) for name in ("text.seq", "chat.seq")}
    results["prompt"] = chat_prompt(model)
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in results.items())
    (folder / "results.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
