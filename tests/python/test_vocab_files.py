"""vocab.json with merges.txt, and tiktoken's ranks, judged by `tokenizers`."""

import base64
import json
from functools import cache
from pathlib import Path

import pytest
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from harness import shared_data
from text_support import (
    ADD_SPECIAL,
    LLAMA3_WORDS,
    PLAIN,
    QWEN_WORDS,
    ask,
    assemble_qwen,
    awkward_texts,
    encoded,
    refusal,
    train_byte_level,
    write_json,
)

END = "<|endoftext|>"
TEXTS = awkward_texts(400, [END, "<|im_end|>"])


@cache
def trained() -> str:
    return train_byte_level().to_str()


def judge_with(words: str | None = None, add_prefix_space: bool = False) -> Tokenizer:
    judge = Tokenizer.from_str(trained())
    spell = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=words is None)
    cuts = [pre_tokenizers.Split(Regex(words), "isolated")] if words else []
    judge.pre_tokenizer = pre_tokenizers.Sequence([*cuts, spell])
    judge.add_special_tokens([END])
    return judge


def install(folder: Path, **config) -> None:
    Tokenizer.from_str(trained()).model.save(str(folder))
    write_json(folder / "tokenizer_config.json", {"additional_special_tokens": ["<unk>", "<s>", "</s>"], **config})


def assert_same(folder: Path, judge: Tokenizer, texts: list[str] = TEXTS) -> None:
    expected = [judge.encode(text).ids for text in texts]
    for text, ids, wanted in zip(texts, encoded(folder, texts), expected, strict=True):
        assert ids == wanted, ascii(text)
    answers = ask(folder, [{"decode": ids} for ids in expected])
    assert [answer["text"] for answer in answers] == judge.decode_batch(expected, skip_special_tokens=False)


@pytest.mark.parametrize("add_prefix_space", [False, True])
@pytest.mark.parametrize("name", ["GPT2Tokenizer", "CodeGenTokenizerFast"])
def test_gpt2_classes(tmp_path, name, add_prefix_space):
    install(tmp_path, tokenizer_class=name, add_prefix_space=add_prefix_space, add_bos_token=add_prefix_space)
    judge = judge_with(add_prefix_space=add_prefix_space)
    assert_same(tmp_path, judge)
    assert encoded(tmp_path, [""], ADD_SPECIAL) == [[judge.token_to_id(END)] * add_prefix_space]


def test_the_model_type_stands_in_for_the_class(tmp_path):
    install(tmp_path)
    write_json(tmp_path / "config.json", {"model_type": "qwen2"})
    judge = judge_with(QWEN_WORDS)
    judge.normalizer = normalizers.NFC()
    judge.add_tokens(["<|im_end|>"])
    write_json(tmp_path / "added_tokens.json", {name: judge.token_to_id(name) for name in ["<|im_end|>", END]})
    assert_same(tmp_path, judge)


@pytest.mark.parametrize("end", [b"\r\n", b"\r", b" \t\n"])
def test_files_as_editors_save_them(tmp_path, end):
    install(tmp_path, tokenizer_class="GPT2Tokenizer")
    for path in tmp_path.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", end) + end)
    assert_same(tmp_path, judge_with())


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("tokenizer_config.json", b'{"tokenizer_class": "RobertaTokenizer"}', "tokenizer_class 'RobertaTokenizer'"),
        ("tokenizer_config.json", b"{}", "no tokenizer_class"),
        ("merges.txt", None, "merges.txt"),
        ("merges.txt", b"#version: 0.2\n\na b c\n", "merges.txt: line 3"),
        ("merges.txt", b"#version: 0.2\r\n\r\na b c\r\n", "merges.txt: line 3"),
        ("merges.txt", "a b".encode("utf-16"), "UTF-8"),
        ("merges.txt", b"a nothing\n", "'nothing'"),
        ("vocab.json", b'{"a": "1"}', "vocab.json: token 'a'"),
        ("added_tokens.json", b'{"<a>": -1}', "'<a>' in added_tokens.json"),
        ("added_tokens.json", b'{"<a>": 2000000000}', "the limit is"),
        ("tokenizer.model", b"IQ== 0\nI?== 1\n", "line 2 is not a token in Base64"),
    ],
)
def test_a_damaged_or_unknown_file_is_refused_by_name(tmp_path, name, contents, cause):
    install(tmp_path, tokenizer_class="GPT2Tokenizer")
    (tmp_path / name).unlink(missing_ok=True)
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    assert cause in refusal(tmp_path)


def test_glm4_ranks(tmp_path):
    """tiktoken merges the pair that spells the lowest rank, which is BPE with every cut of each token as a merge."""
    state = json.loads(judge_with(LLAMA3_WORDS).to_str())
    ranks = state["model"]["vocab"]
    cuts = [[word[:at], word[at:]] for word in sorted(ranks, key=ranks.get) for at in range(1, len(word))]
    state["model"] |= {"merges": [cut for cut in cuts if cut[0] in ranks and cut[1] in ranks], "ignore_merges": True}
    judge = Tokenizer.from_str(json.dumps(state))
    judge.encode_special_tokens = True

    printable = [byte for byte in range(256) if chr(byte) in pre_tokenizers.ByteLevel.alphabet()]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}
    lines = [b"%s %d\r\n" % (base64.b64encode(bytes(map(byte_of.get, word))), rank) for word, rank in ranks.items()]
    (tmp_path / "tokenizer.model").write_bytes(b"".join(lines))
    size = len(ranks)
    listed = {str(size + i): {"content": name, "special": True} for i, name in enumerate([END, "[gMASK]", "<sop>"])}
    config = {"tokenizer_class": "ChatGLM4Tokenizer", "added_tokens_decoder": listed}
    write_json(tmp_path / "tokenizer_config.json", config)
    for text, ids in zip(TEXTS, encoded(tmp_path, TEXTS, PLAIN | ADD_SPECIAL), strict=True):
        assert ids == [size + 1, size + 2, *judge.encode(text).ids], ascii(text)


@pytest.mark.slow
def test_qwen(tmp_path):
    judge = Tokenizer.from_file(str(assemble_qwen(tmp_path) / "tokenizer.json"))
    assert_same(shared_data("tokenizers/qwen2.5"), judge)
