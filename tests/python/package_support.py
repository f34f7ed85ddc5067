"""The Python package as it lies in the build folder, and tiny models for it that need no PyTorch."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from harness import BUILD, run

CMAKE_CACHE = (BUILD / "CMakeCache.txt").read_text()
if "\nDNK_SANITIZE:STRING=\n" not in CMAKE_CACHE:
    pytest.skip("a sanitized library does not load into an ordinary Python", allow_module_level=True)

PACKAGE_PATH = BUILD / "python"
sys.path.insert(0, str(PACKAGE_PATH))
dunnock = importlib.import_module("dunnock")

BOS, START, END = 0, 1, 2
EXACT = {"device": "cpu", "weights": "f32", "kv": "f32", "threads": 1}

# Qwen 3's conventions for reasoning and calls.
TEMPLATE = """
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


def user(content):
    return [{"role": "user", "content": content}]


def python(code, *args, env=None, check=True):
    """Runs code in a new interpreter that can import the package."""
    return run(Path(sys.executable), "-c", code, *args, env={"PYTHONPATH": PACKAGE_PATH, **(env or {})}, check=check)


def _spell(piece):
    data = piece.encode() if isinstance(piece, str) else piece
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in plain]
    return "".join(chr(byte if byte in plain else 256 + moved.index(byte)) for byte in data)


def _write_tokenizer(folder, pieces=()):
    """Each byte is a token. So is each of `pieces`, though encoding never yields it."""
    special = ["<s>", "<|im_start|>", "<|im_end|>"]
    names = dict.fromkeys([*special, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map(_spell, pieces)])
    tokenizer = Tokenizer(models.BPE({name: index for index, name in enumerate(names)}, []))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", BOS)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": special[END], "chat_template": TEMPLATE}))
    return tokenizer


def write_config(folder, vocabulary, hidden=64, layers=1):
    """Gives the shape of each weight."""
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "intermediate_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": hidden // 32,
        "max_position_embeddings": 1 << 18,
        "tie_word_embeddings": False,
        "eos_token_id": END,
    }
    (folder / "config.json").write_text(json.dumps(config))
    shapes = {"model.embed_tokens": (vocabulary, hidden), "lm_head": (vocabulary, hidden), "model.norm": (hidden,)}
    matrices = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{name}": (hidden, hidden) for name in matrices}
        shapes |= {f"model.layers.{layer}.{name}_layernorm": (hidden,) for name in ("input", "post_attention")}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def seeded_model(folder):
    """A Llama that babbles."""
    shapes = write_config(folder, _write_tokenizer(folder).get_vocab_size(), layers=2)
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(len(shape) == 1, 0.25, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    return folder


def scripted_model(folder, *pieces):
    """A Llama that says `pieces`, no two of them alike, and ends its turn. Its logits follow the last token alone."""
    tokenizer = _write_tokenizer(folder, pieces)
    shapes = write_config(folder, tokenizer.get_vocab_size())
    weights = {name: np.full(shape, len(shape) == 1, np.float32) for name, shape in shapes.items()}
    embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
    embedding[:, 0] = 1
    for step, token in enumerate([*(tokenizer.token_to_id(_spell(piece)) for piece in pieces), END]):
        head[token, step] = 8
        embedding[token] = np.eye(embedding.shape[1])[step + 1]
    save_file(weights, folder / "model.safetensors")
    return folder
