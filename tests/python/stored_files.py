"""Writes a very small file of each stored format, from a seeded model, and records what each gives.

Run this file with a folder under tests/compatibility. It adds the files that the folder lacks, and changes none.
"""

import io
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from harness import Argument, announce_runtimes, dunnock, dunnock_json
from small_llamas import Shape, write_llama

TEXT = "the quick brown bird sings in the hedge and jumps over a very lazy fox"
TOKENS = "5,17,2,30,9,21;12"
TEMPLATE = "{% for m in messages %}{{ m.role[0] }} {{ m.content }}<end>{% endfor %}a "
MESSAGES = [{"role": "system", "content": "be the bird"}, {"role": "user", "content": "sing then"}]
EXACT = ("--threads", 1, "--kv", "f32")
GREEDY = ("--device", "cpu", "--temperature", 0, *EXACT)
SHIFTING = ("--raw", "--shift", "--context", 12)


def _write_merges(folder: Path) -> None:
    pieces = [*"▁abcdefghijklmnopqrstuvwxyz", "th", "the", "in", "▁b", "<end>"]
    merges = [("t", "h"), ("th", "e"), ("i", "n"), ("▁", "b")]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="never")
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def _write_scores(folder: Path) -> None:
    from sentencepiece import SentencePieceTrainer

    settings = {"vocab_size": 32, "bos_id": -1, "eos_id": 31, "eos_piece": "<end>", "minloglevel": 2}
    model, lines = io.BytesIO(), iter([TEXT, *(message["content"] for message in MESSAGES)])
    SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=model, normalization_rule_name="identity", **settings
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())


def write_source(folder: Path, scored: bool = False, **settings: Any) -> Path:
    """A Llama of one layer, with 32 tokens. `settings` go to its config.json."""
    folder.mkdir()
    (_write_scores if scored else _write_merges)(folder)
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<end>", "chat_template": TEMPLATE}))
    rng = np.random.default_rng(0)

    def fill(name: str, shape: Shape) -> np.ndarray:
        values = rng.normal(len(shape) == 1, 0.25, shape)
        if name == "lm_head":
            values[-1] = 0  # So that a greedy reply does not end.
        return values

    settings |= {"num_attention_heads": 2, "num_key_value_heads": 1, "eos_token_id": 31, "max_position_embeddings": 64}
    return write_llama(folder, fill, 32, hidden=32, **settings)


def logits(model: Path, *flags: Argument) -> np.ndarray:
    """Of the last token. A pipeline fixes the format of its cache."""
    exact = ("--threads", 1) if model.is_dir() else EXACT
    with tempfile.TemporaryDirectory() as scratch:
        dunnock("logits", model, "--tokens", TOKENS, "-o", f"{scratch}/logits.npy", *flags, *exact)
        return np.asarray(np.load(f"{scratch}/logits.npy")[-1])


def chat_prompt(model: Path) -> Any:
    result = dunnock_json("tokenize", model, "--messages", "-", stdin=json.dumps(MESSAGES))
    return {key: result[key] for key in ("ids", "text", "decoded")}


def resume(model: Path, file: Path) -> Any:
    words = ("more",) if file.stem == "chat" else ("", *SHIFTING)
    result = dunnock_json("run", model, *words, "--resume", file, "-n", 12, *GREEDY)
    return {key: result[key] for key in ("tokens", "text", "prompt_tokens", "reused_tokens")}


def _commands(folder: Path, scratch: Path) -> dict[str, tuple[Argument, ...]]:
    """What writes each file, given its path as a last word."""
    plain, scored = write_source(scratch / "plain"), write_source(scratch / "scored", scored=True)
    local = write_source(scratch / "local", model_type="mistral", sliding_window=3)
    (scratch / "text").write_text(TEXT * 20)
    calibrated, static = ("--calibration", scratch / "text"), ("--window", 4, "--context", 8)
    commands: dict[str, tuple[Argument, ...]] = {
        f"{name}.dnk": ("convert", plain, "--weights", name, "--group", 32, "-o")
        for name in ("q4", "e0m4", "q8", "f16", "f32")
    }
    return commands | {
        "scored.dnk": ("convert", scored, "--weights", "q4", "--group", 32, "-o"),
        "calibrated.dnk": ("convert", plain, "--weights", "q4", "--group", 32, *calibrated, "-o"),
        "pipeline": ("export", folder / "q8.dnk", *static, "--kv", "f32", "-o"),
        "pipeline-local": ("export", local, *static, "--weights", "q4", "-o"),
        "pipeline-uint16": ("export", plain, *static, "--weights", "q8", "--activations", "uint16", *calibrated, "-o"),
        "text.seq": ("run", folder / "f16.dnk", "the bird sings in", *SHIFTING, "-n", 6, *GREEDY, "--save"),
        "chat.seq": ("run", folder / "f16.dnk", "sing", "--system", "be", "-n", 3, *GREEDY, "--save"),
    }


def _result(path: Path) -> Any:
    if path.suffix == ".seq":
        return resume(path.with_name("f16.dnk"), path)
    return [round(float(x), 5) for x in logits(path, "--device", "cpu" if path.is_dir() else "reference")]


def main(folder: Path) -> None:
    announce_runtimes()
    folder.mkdir(exist_ok=True)
    record = folder / "results.json"
    results = json.loads(record.read_text()) if record.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in _commands(folder, Path(scratch)).items():
            if name not in results:
                dunnock(*words, folder / name)
                results[name] = _result(folder / name)
    results.setdefault("prompt", chat_prompt(folder / "f16.dnk"))
    results.setdefault("scored prompt", chat_prompt(folder / "scored.dnk"))
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in results.items())
    record.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
