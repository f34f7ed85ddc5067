"""Awkward text, small trained tokenizers, and the driver that answers for Dunnock's tokenizer."""

import json
import random
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from harness import driver, dunnock, run, shared_data

ADD_SPECIAL, PLAIN = 1, 2

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")

FRAGMENTS = [
    *["Hello", "world", "the", "THE", "theThe", "don't", "I'LL", "we're", "'s", "'\u017f", "a_b", "a", "b", "ab"],
    *[" ", " ", " ", "  ", "    ", "\t", "\t\t\t", "\n", "\n\n", "\r\n", " \n ", "\x0b", "\x0c", "\x1c", "\x00"],
    *["\x85", "\xa0", "\xad", "\u180e", "\u2003", "\u2028", "\u200b", "\u200d", "\u3000", "\ufeff", "\ufffd"],
    *["0", "42", "1234567", "3.14", "\xb2", "\xbd", "\u0663", "\u2167", "\u24b6", "\U00011f50", "\x7f", "\u2026"],
    *[".", ",", "...", "!?", "-", "--", "(", ")", "[", "]", "{", "&&", "$", "/", "\\", '"', "<", ">", "<|", "|>"],
    *["\xe9", "e\u0301", "\u0323", "\u0301\u0323", "\u212b", "\ufb01", "\u0130", "\u03a3", "\xdf", "\uff21", "\ufdfa"],
    *["\u4f60\u597d", "\u3002", "\u3053\u3093", "\u30ab\u3099", "\u30fc", "\ud55c", "\uac00", "\u1100\u1161", "\u11a8"],
    *["\u11a7", "\u043f\u0440\u0438", "\u0633\u0644\u0627\u0645", "\u0915\u094d\u0937\u093f", "\u0e19\u0e49\u0e33"],
    *["\U0001f600", "\U0001f468\u200d\U0001f469", "\U0001fae8", "\U00031350", "\U0010ffff", "\ue000", "\u1df6"],
    *["\u2581", "\u2581\u2581", "\u0120", "<0x41>", "<s>", "</s>", "<unk>"],
]  # fmt: skip


def awkward_texts(count: int, extra: list[str] | None = None, seed: int = 1) -> list[str]:
    """Seeded mixtures of FRAGMENTS, in which `extra` ones are frequent."""
    rng = random.Random(seed)

    def fragment() -> str:
        return rng.choice(extra if extra and rng.random() < 0.2 else FRAGMENTS) * rng.choice([1, 1, 1, 1, 2, 5])

    return ["", *FRAGMENTS, *("".join(fragment() for _ in range(rng.randint(2, 14))) for _ in range(count))]


def ask(model: Path, requests: list[dict]) -> list[dict]:
    answers = json.loads(run(driver("tokenize"), model, stdin=json.dumps(requests)).stdout)
    assert len(answers) == len(requests)
    return answers


def encoded(model: Path, texts: list[str], flags: int = 0) -> list[list[int]]:
    return [answer["ids"] for answer in ask(model, [{"encode": text, "flags": flags} for text in texts])]


def chat_of(model: Path, **turns: str) -> dict:
    """The answer for a chat with one message of each role."""
    return ask(model, [{"chat": json.dumps([{"role": role, "content": text} for role, text in turns.items()])}])[0]


def end_ids(model: Path) -> set[int]:
    return set(ask(model, [{"ends": True}])[0]["ids"])


def refusal(model: Path) -> str:
    done = dunnock("tokenize", model, check=False)
    assert done.returncode == 1
    return done.stderr


def write_json(path: Path, value: dict) -> None:
    path.write_text(json.dumps(value))


def train(*, normalizer=None, pre_tokenizer=None, decoder=None, alphabet=(), **model) -> Tokenizer:
    """Trains a small BPE on part of the awkward text, so that other parts are unknown to it."""
    tokenizer = Tokenizer(models.BPE(**model))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, pre_tokenizer, decoder
    trainer = trainers.BpeTrainer(
        vocab_size=700, special_tokens=["<unk>", "<s>", "</s>"], initial_alphabet=list(alphabet), show_progress=False
    )
    unseen = set("\u0e19\u3053\U0001f600\U0010ffff")
    tokenizer.train_from_iterator([text for text in awkward_texts(150, seed=2) if not unseen & set(text)], trainer)
    return tokenizer


def train_byte_level(*splits, normalizer=None, **model) -> Tokenizer:
    """A byte-level BPE whose merges cross every boundary, so that a wrong or missing cut changes the ids."""
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = train(pre_tokenizer=spell, decoder=decoders.ByteLevel(), alphabet=spell.alphabet(), **model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, spell])
    return tokenizer


def save(tokenizer: Tokenizer, folder: Path) -> Path:
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def assemble_qwen(folder: Path) -> Path:
    """Qwen 2.5's tokenizer.json and chat template, from its vocab.json and merges.txt."""
    from transformers import Qwen2Tokenizer

    Qwen2Tokenizer.from_pretrained(shared_data("tokenizers/qwen2.5")).save_pretrained(folder)
    return folder
