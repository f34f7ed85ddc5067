"""Small Llama folders that need no PyTorch: one that follows a script, and two of seeded weights."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors

START, END, BOS = "<|im_start|>", "<|im_end|>", "<s>"
END_ID, BOS_ID = 257, 258  # After the 256 bytes, each of which is its own id, and START.
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# Qwen 3's conventions for reasoning and calls.
CALLING_TEMPLATE = """
{%- if tools %}<|im_start|>system
<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools>
Call one as <tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>

{% endif %}{{ message.content }}
{%- for call in message.tool_calls %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think>

</think>

{% endif %}{% endif %}"""

Shape = tuple[int, ...]


def _spell(data: bytes) -> str:
    """Bytes in the alphabet of byte-level BPE."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    return "".join(chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in data)


def _write_tokenizer(folder: Path, pieces: Sequence[bytes], template: str, bos: bool = False) -> dict[bytes, int]:
    """Text is encoded a byte at a time, but for the special tokens. Longer pieces can only be generated."""
    special = [START, END, *[BOS] * bos]
    tokens = dict.fromkeys([*(bytes([byte]) for byte in range(256)), *map(str.encode, special), *pieces])
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE({_spell(token): index for token, index in ids.items()}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in special])
    if bos:
        tokenizer.post_processor = processors.TemplateProcessing(single=f"{BOS} $A", special_tokens=[(BOS, BOS_ID)])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": END, "chat_template": template}))
    return ids


def write_config(folder: Path, vocabulary: int, hidden: int = 64, layers: int = 1, **settings: Any) -> dict[str, Shape]:
    """`settings` go to config.json as they are. Gives the shape of each weight."""
    config = {
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "intermediate_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": hidden // 32,
        "max_position_embeddings": 1 << 20,
        "tie_word_embeddings": False,
        "eos_token_id": END_ID,
        **settings,
    }
    (folder / "config.json").write_text(json.dumps(config))
    heads = config["num_attention_heads"]
    kv_width = hidden // heads * config.get("num_key_value_heads", heads)
    shapes: dict[str, Shape] = {"model.norm": (hidden,)}
    shapes |= dict.fromkeys(("model.embed_tokens", "lm_head"), (vocabulary, hidden))
    for layer in (f"model.layers.{index}" for index in range(layers)):
        shapes |= {f"{layer}.{name}_layernorm": (hidden,) for name in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{name}_proj": (kv_width if name in "kv" else hidden, hidden) for name in "qkvo"}
        shapes |= {f"{layer}.mlp.{name}_proj": (hidden, hidden) for name in ("gate", "up", "down")}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def write_llama(folder: Path, fill: Callable[[str, Shape], np.ndarray], vocabulary: int, **settings: Any) -> Path:
    """Writes all but the tokenizer. `fill` gets each weight's name, less ".weight". `settings` are `write_config`'s."""
    shapes = write_config(folder, vocabulary, **settings)
    weights = {name: fill(name.removesuffix(".weight"), shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, str(folder / "model.safetensors"))
    return folder


def scripted_model(folder: Path, script: Sequence[str | bytes], template: str = CHATML) -> Path:
    """A model whose every reply is `script`, a token for each piece, at any usual temperature.

    No two pieces are alike. Each leads to the next; the last, and any other token, leads to the first. So a script
    that lacks END goes round for ever.
    """
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in script]
    assert len(set(pieces)) == len(pieces)
    ids = _write_tokenizer(folder, pieces, template)

    def fill(name: str, shape: Shape) -> np.ndarray:
        values = np.full(shape, float(name.endswith("norm")))
        if name == "model.embed_tokens":
            values[:, 0] = 1
            for place, piece in enumerate(pieces[:-1], 1):
                values[ids[piece], [0, place]] = 0, 1
        elif name == "lm_head":
            values[[ids[piece] for piece in pieces], range(len(pieces))] = 8
        return values

    return write_llama(folder, fill, len(ids), hidden=-(-len(pieces) // 64) * 64)


def random_model(folder: Path, template: str = CHATML, seed: int = 0) -> Path:
    """A seeded model whose reply depends on all of its prompt. It writes lower-case letters and never ends its turn, so
    a reply that is sent back has the tokens that it was generated with."""
    ids = _write_tokenizer(folder, [], template)
    rng = np.random.default_rng(seed)

    def fill(name: str, shape: Shape) -> np.ndarray:
        if name.endswith("norm"):
            return np.ones(shape)
        values = rng.standard_normal(shape) * (0.3 if name == "model.embed_tokens" else 1.5 / shape[1] ** 0.5)
        # The first channel is a constant that no layer changes, and the head turns it against all but the letters.
        if name == "model.embed_tokens":
            values[:, 0] = 1
        elif name.endswith(("o_proj", "down_proj")):
            values[0] = 0
        elif name == "lm_head":
            values[:, 0] = -1000
            values[ord("a") : ord("z") + 1, 0] = 0
        return values

    return write_llama(folder, fill, len(ids), layers=2)


def babbling_model(folder: Path) -> Path:
    """A seeded model that may write any token. It has a BOS, and a template with reasoning and calls."""
    ids = _write_tokenizer(folder, [], CALLING_TEMPLATE, bos=True)
    rng = np.random.default_rng(0)
    return write_llama(folder, lambda _, shape: rng.normal(len(shape) == 1, 0.25, shape), len(ids), layers=2)
