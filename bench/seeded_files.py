"""Writes tokenizers and Llama checkpoints of any size, with nothing but the standard library."""

import itertools
import json
import math
import random
import string
import struct
from pathlib import Path


def write_tokenizer(folder: Path, size: int) -> None:
    """A BPE whose tokens are all the words of one letter, then of two, and so on."""
    letters = string.ascii_lowercase
    spellings = itertools.chain.from_iterable(itertools.product(letters, repeat=n) for n in itertools.count(1))
    words = ["".join(word) for word in itertools.islice(spellings, size)]
    # As in published tokenizers, a word has several ways to be merged.
    merges = [[word[:cut], word[cut:]] for word in words for cut in range(1, min(len(word), 3))]
    model = {"type": "BPE", "vocab": {word: index for index, word in enumerate(words)}, "merges": merges}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model, "added_tokens": []}))


def llama_config(layers: int, hidden: int, feed_forward: int, vocabulary: int, **more: object) -> dict[str, object]:
    return {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": feed_forward,
        "num_attention_heads": hidden // 64,
        "vocab_size": vocabulary,
        "max_position_embeddings": 131072,
        "eos_token_id": 0,
        **more,
    }


def llama_shapes(layers: int, hidden: int, feed_forward: int, vocabulary: int) -> dict[str, list[int]]:
    layer = {f"self_attn.{part}_proj": [hidden, hidden] for part in "qkvo"}
    layer |= {"input_layernorm": [hidden], "post_attention_layernorm": [hidden]}
    layer |= {"mlp.gate_proj": [feed_forward, hidden], "mlp.up_proj": [feed_forward, hidden]}
    layer |= {"mlp.down_proj": [hidden, feed_forward]}
    shapes = {"model.embed_tokens": [vocabulary, hidden], "model.norm": [hidden], "lm_head": [vocabulary, hidden]}
    return shapes | {f"model.layers.{n}.{name}": shape for n in range(layers) for name, shape in layer.items()}


def write_llama(folder: Path, layers: int, hidden: int, feed_forward: int, vocabulary: int) -> Path:
    """A safetensors folder in F16, with a head of its own. Its matrices are cut from one seeded run of numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(llama_config(layers, hidden, feed_forward, vocabulary)))
    write_tokenizer(folder, vocabulary)
    shapes = llama_shapes(layers, hidden, feed_forward, vocabulary)
    ends = list(itertools.accumulate((2 * math.prod(shape) for shape in shapes.values()), initial=0))
    entries = zip(shapes.items(), itertools.pairwise(ends), strict=True)
    table = {f"{name}.weight": {"dtype": "F16", "shape": shape, "data_offsets": at} for (name, shape), at in entries}
    header = json.dumps(table).encode()
    seeded = random.Random(1)
    run = struct.pack("<10007e", *(seeded.gauss(0, hidden**-0.5) for _ in range(10007)))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for shape in shapes.values():
            size, start = 2 * math.prod(shape), 2 * seeded.randrange(10007)
            values = struct.pack("<e", 1) if len(shape) == 1 else run[start:] + run[:start]
            file.write((values * (size // len(values) + 1))[:size])
    return folder
