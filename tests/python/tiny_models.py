"""Tiny seeded Llama, Qwen2 and Qwen3 folders, made by transformers, and what transformers computes from them."""

import atexit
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
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from harness import Argument, dunnock

FAMILIES = ("llama", "qwen2", "qwen3")
SPECIAL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")  # Ids 0, 1 and 2.
END_OF_TURN = 2
VOCABULARY = 384

CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

CORPUS = """The dunnock is a small brown and grey bird that creeps along the edge of a hedge, looking for insects.
It sings a thin, fast song from early spring until the end of summer, and it builds its nest low in a bush.
A user asks a question, the system sets the rules, and the assistant gives an answer: one, two, three, 1 2 3.
What is the capital of France? Hello there! Café, naïve, 你好, and a smile 😀 are text too."""

SETTINGS = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "tie_word_embeddings": False,
    "bos_token_id": None,
    "eos_token_id": END_OF_TURN,
    "pad_token_id": END_OF_TURN,
}
FAMILY_SETTINGS = {"qwen3": {"head_dim": 32}}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.set_num_threads(1)


@functools.cache
def _root() -> Path:
    root = Path(tempfile.mkdtemp(prefix="dunnock-tiny-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


@functools.cache
def _tokenizer() -> transformers.PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=list(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=SPECIAL_TOKENS[END_OF_TURN], chat_template=CHAT_TEMPLATE
    )


def _randomize(model: torch.nn.Module, seed: int) -> None:
    """Transformers' own start values make attention flat, gains 1 and biases 0, which would hide most faults."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if name.endswith("norm.weight"):
            parameter.data = 1 + 0.3 * noise
        elif name.endswith(".bias") or "embed_tokens" in name:
            parameter.data = 0.3 * noise
        else:
            parameter.data = 1.3 * noise / parameter.shape[1] ** 0.5


@functools.cache
def _build(recipe: str) -> Path:
    family, dtype, sharded, tokenizer, seed, settings = json.loads(recipe)
    config = transformers.AutoConfig.for_model(family, **{**SETTINGS, **FAMILY_SETTINGS.get(family, {}), **settings})
    model = transformers.AutoModelForCausalLM.from_config(config)
    _randomize(model, seed)
    folder = Path(tempfile.mkdtemp(dir=_root())) / f"tiny-{family}"
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size="100KB" if sharded else "50GB")
    if tokenizer:
        _tokenizer().save_pretrained(folder)
    return folder


def tiny_model(
    family: str = "llama",
    *,
    dtype: str = "float32",
    sharded: bool = False,
    tokenizer: bool = True,
    seed: int = 0,
    **settings: Any,
) -> Path:
    """A model's folder, which every test shares: change only a `copy_model` of it. `settings` go to its config."""
    return _build(json.dumps([family, dtype, sharded, tokenizer, seed, settings], sort_keys=True))


def copy_model(folder: Path, destination: Path, *, without: Sequence[str] = (), **settings: Any) -> Path:
    """Copies a model's folder. In config.json, the keys `without` are dropped and `settings` are written as given."""
    shutil.copytree(folder, destination)
    config = json.loads((folder / "config.json").read_text())
    config = {key: value for key, value in config.items() if key not in without} | settings
    (destination / "config.json").write_text(json.dumps(config, indent=2))
    return destination


def with_bos(folder: Path, destination: Path) -> Path:
    """Copies a model's folder, and makes its tokenizer put id 0 before a text."""
    path = str(copy_model(folder, destination) / "tokenizer.json")
    tokenizer, bos = Tokenizer.from_file(path), SPECIAL_TOKENS[0]
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{bos} $A", special_tokens=[(bos, 0)])
    tokenizer.save(path)
    return destination


def seeded_tokens(count: int, seed: int = 0, vocabulary: int = VOCABULARY) -> list[int]:
    return np.random.default_rng(seed).integers(vocabulary, size=count).tolist()


@functools.lru_cache(maxsize=2)
def reference_model(folder: Path) -> transformers.PreTrainedModel:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


@torch.no_grad()
def reference_logits(folder: Path, tokens: Sequence[int]) -> np.ndarray:
    """Transformers' logits in float32, [tokens, vocabulary]."""
    ids = torch.tensor([list(tokens)])
    return reference_model(folder)(ids, attention_mask=torch.ones_like(ids)).logits[0].numpy()


def reference_chat(folder: Path, messages: Sequence[dict[str, str]], max_tokens: int) -> tuple[list[int], list[int]]:
    """The prompt's ids and those of transformers' greedy reply, with the id that ends the turn if one does."""
    # AutoTokenizer would swap in the family's usual pre-tokenizer, whatever tokenizer.json says.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(list(messages), add_generation_prompt=True, return_dict=True)["input_ids"]
    ids = torch.tensor([prompt])
    output = reference_model(folder).generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=max_tokens, do_sample=False
    )
    return prompt, output[0, len(prompt) :].tolist()


def our_logits(model: Path, groups: Sequence[Sequence[int]], *flags: Argument) -> np.ndarray:
    """What `dunnock logits` gives when each group of tokens is one append."""
    output = _root() / "logits.npy"
    dunnock("logits", model, "--tokens", ";".join(",".join(map(str, group)) for group in groups), "-o", output, *flags)
    return np.load(output)
