"""The tokenizer in a GGUF file, judged by the ids that llama.cpp publishes for its vocabularies and by `tokenizers`."""

import json
from pathlib import Path

import pytest
from gguf import GGUFWriter, TokenType
from tokenizers import Regex, models, pre_tokenizers

from harness import shared_data
from text_support import (
    ADD_SPECIAL,
    LLAMA3_WORDS,
    PLAIN,
    QWEN_WORDS,
    ask,
    awkward_texts,
    chat_of,
    encoded,
    end_ids,
    refusal,
    train_byte_level,
)

PEERS = Path.home() / ".cache" / "dunnock-peers"


def assert_published_ids(vocabulary: Path, vectors: Path) -> None:
    texts = Path(f"{vectors}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    expected = [[int(word) for word in line.split()] for line in Path(f"{vectors}.out").read_text().split("\n")[:-1]]
    assert len(texts) > 40
    assert encoded(vocabulary, texts, PLAIN) == expected
    assert [answer["text"] for answer in ask(vocabulary, [{"decode": ids} for ids in expected])] == texts


@pytest.mark.parametrize("name", ["gpt-2", "phi-3"])
def test_published_ids(name):
    path = shared_data(f"gguf-vocab/ggml-vocab-{name}.gguf")
    assert_published_ids(path, path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "llama-bpe",
        "qwen2",
        "llama-spm",
        "qwen35",
        "starcoder",
        "refact",
        "command-r",
        "mpt",
        "falcon",
        "deepseek-coder",
    ],
)
def test_published_ids_of_the_vocabularies_in_llama_cpp(name):
    found = sorted(PEERS.glob(f"*/vendor/llama.cpp/models/ggml-vocab-{name}.gguf"))
    if not found:
        pytest.skip("llama.cpp's source is absent; bench/llama_cpp.py fetches it")
    in_shared = name in {"llama-bpe", "qwen2"}
    assert_published_ids(found[-1], shared_data("gguf-vocab") / found[-1].name if in_shared else found[-1])


def write(folder: Path, architecture: str = "llama", name: str = "", template: str = "", **keys) -> Path:
    writer = GGUFWriter(folder / "vocabulary.gguf", architecture)
    writer.add_name(name)
    writer.add_string("tokenizer.chat_template", template)
    adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32, list: writer.add_array}
    for key, value in keys.items():
        if value is not None:
            adders[type(value)](f"tokenizer.ggml.{key}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return folder / "vocabulary.gguf"


@pytest.fixture(scope="module")
def byte_level():
    return train_byte_level()


# As in the tokenizer.json of Phi-4-mini and of Mistral NeMo.
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
ENDING = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
GPT4O_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{ENDING}|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_WORDS = GPT4O_WORDS.replace(ENDING, "").replace("{1,3}", "")


def falcon_cuts(punctuation: str, *digits) -> list:
    return [
        pre_tokenizers.Split(Regex(rf"[\p{{P}}{punctuation}]+"), "isolated"),
        pre_tokenizers.ByteLevel(False),
        *digits,
        pre_tokenizers.Split(Regex("[0-9][0-9][0-9]"), "isolated"),
    ]


@pytest.mark.parametrize(
    ("architecture", "pre", "cuts"),
    [
        ("llama", "smollm", [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(False)]),
        ("llama", "llama-bpe", LLAMA3_WORDS),
        ("chatglm", "chatglm-bpe", LLAMA3_WORDS),
        ("phi3", "gpt-4o", GPT4O_WORDS),
        ("llama", "tekken", TEKKEN_WORDS),
        ("llama", "falcon", falcon_cuts("$+<=>^~|`")),
        ("llama", "default", falcon_cuts("$+<=>^~|", pre_tokenizers.Split(Regex("[0-9]+"), "isolated"))),
        ("qwen2", None, QWEN_WORDS),
        ("phi2", None, [pre_tokenizers.ByteLevel(False)]),
    ],
)
def test_pre_tokenizers(tmp_path, byte_level, architecture, pre, cuts):
    if isinstance(cuts, str):
        cuts = [pre_tokenizers.Split(Regex(cuts), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    byte_level.pre_tokenizer = pre_tokenizers.Sequence(cuts)
    byte_level.model.ignore_merges = pre in ("llama-bpe", "tekken")
    model = json.loads(byte_level.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    types = [3] * 3 + [1] * (len(tokens) - 3)
    merges = [" ".join(merge) for merge in model["merges"]]
    path = write(
        tmp_path, architecture, model="gpt2", pre=pre, tokens=tokens, token_type=types, merges=merges, bos_token_id=1
    )
    texts = awkward_texts(300)
    start = [1] if pre in ("llama-bpe", "tekken") else []
    assert encoded(path, texts, ADD_SPECIAL) == [start + byte_level.encode(text).ids for text in texts]


PIECES = {
    "<unk>": TokenType.UNKNOWN,
    "<s>": TokenType.CONTROL,
    "</s>": TokenType.CONTROL,
    "<0x0A>": TokenType.BYTE,
    "<word>": TokenType.USER_DEFINED,
    "<|end|>": TokenType.NORMAL,
    **dict.fromkeys(["\u2581", "a", "b", "ab", "\u2581a", *"sope"], TokenType.NORMAL),
}
LLAMA = {
    "model": "llama",
    "tokens": list(PIECES),
    "token_type": [int(kind) for kind in PIECES.values()],
    "scores": [-float(i) for i in range(len(PIECES))],
}
WORD, END, SPACE, A, B, AB, SPACE_A = range(4, 11)


def test_token_types_and_flags(tmp_path):
    path = write(tmp_path, **LLAMA)
    assert encoded(path, ["ab\n<word>a<|end|> a?"], ADD_SPECIAL) == [
        [1, SPACE, AB, 3, WORD, SPACE_A, END, SPACE, SPACE_A, 0]
    ]
    plain = encoded(path, ["<word><|end|></s>"], PLAIN)[0]
    assert set(plain) & {WORD, END, 2} == {WORD}
    path = write(tmp_path, **LLAMA, add_space_prefix=False, add_bos_token=False, add_eos_token=True, eos_token_id=END)
    assert encoded(path, ["a"], ADD_SPECIAL) == [[A, END]]


@pytest.mark.parametrize(("architecture", "name"), [("llama", "Phi-3 Mini"), ("phi3", "Phi 3.5 Mini Instruct")])
def test_phi3_tokens_take_the_space_after_them(tmp_path, architecture, name):
    path = write(tmp_path, architecture, name, **LLAMA)
    assert encoded(path, ["<|end|>\n a<s> a"]) == [[END, SPACE_A, 1, SPACE, SPACE_A]]


def with_normal(*spellings: str) -> dict:
    types = LLAMA["token_type"] + [1] * len(spellings)
    return LLAMA | {"tokens": [*PIECES, *spellings], "token_type": types, "scores": None}


def test_gemma_with_untyped_turns_and_no_space_key(tmp_path):
    keys = with_normal("<start_of_turn>", "<end_of_turn>", "<eos>")
    keys["token_type"][2] = int(TokenType.USER_DEFINED)
    start, end, eos = range(len(PIECES), len(PIECES) + 3)
    path = write(tmp_path, "gemma", **keys, eos_token_id=eos)
    assert encoded(path, ["<start_of_turn>a</s><end_of_turn>"]) == [[start, A, 2, end]]
    assert start not in encoded(path, ["<start_of_turn>"], PLAIN)[0]
    assert end_ids(path) == {END, end, eos}


def test_glm_ends_where_another_role_starts(tmp_path):
    keys = with_normal("<|user|>", "<|observation|>")
    assert end_ids(write(tmp_path, "glm4", **keys)) == {2, END, len(PIECES), len(PIECES) + 1}
    assert end_ids(write(tmp_path, "phi3", **keys)) == {2, END}


def test_end_of_turn_ids(tmp_path):
    assert end_ids(write(tmp_path, **LLAMA)) == {2, END}
    assert end_ids(write(tmp_path, **LLAMA, eot_token_id=WORD, eom_token_id=2**32 - 1, eos_token_id=B)) == {
        2,
        END,
        WORD,
        B,
    }
    assert end_ids(write(tmp_path, **GPT2 | {"tokens": ["a", "b", "ab", "<|fim_pad|>", "<|fim_prefix|>"]})) == {3}


def test_the_chat_template_and_its_tokens(tmp_path):
    path = write(tmp_path, **LLAMA, template="{{ bos_token + messages[0].content + eos_token }}", eos_token_id=END)
    assert chat_of(path, user="a") == {"ids": [1, SPACE_A, END], "text": "<s>a<|end|>"}
    assert chat_of(path, user="<|end|>")["ids"].count(END) == 1


@pytest.mark.parametrize(
    ("start", "adds_bos", "ids"),
    [("", True, [1]), ("", False, []), ("<s>", True, [1]), ("{{ bos_token }}", True, [1])],
)
def test_a_chat_starts_with_one_bos_if_texts_do(tmp_path, start, adds_bos, ids):
    path = write(tmp_path, **LLAMA, template=start + "{{ messages[0].content }}", add_bos_token=adds_bos)
    assert chat_of(path, user="a")["ids"] == [*ids, SPACE_A]


def test_chatglm_finds_sop_only_after_gmask(tmp_path):
    specials = ["[MASK]", "[gMASK]", "[sMASK]", "sop", "eop"]
    keys = LLAMA | {"tokens": [*PIECES, *specials], "token_type": LLAMA["token_type"] + [3] * 5, "scores": None}
    path = write(tmp_path, "chatglm", pre="chatglm-spm", **keys)
    prefix = [len(PIECES) + 1, len(PIECES) + 3]
    letters = [list(PIECES).index(letter) for letter in "sopeop"]
    assert encoded(path, ["sopeop"], ADD_SPECIAL) == [[*prefix, SPACE, *letters]]
    answer = chat_of(path, user="a")
    assert answer["ids"][:2] == prefix
    assert answer["text"].startswith("[gMASK]sop[Round 1]")


GPT2 = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}


def test_a_byte_without_a_token_is_dropped_before_merging(tmp_path):
    """As the model's own tokenizer does. llama.cpp merges first, and gives a and b."""
    judge = models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")])
    assert encoded(write(tmp_path, **GPT2), ["acb"]) == [[token.id for token in judge.tokenize("acb")]] == [[2]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "no vocabulary"),
        (LLAMA | {"model": "bert"}, "'bert'"),
        (LLAMA | {"tokens": None}, "tokenizer.ggml.tokens is missing"),
        (LLAMA | {"tokens": [1, 2]}, "list of strings"),
        (LLAMA | {"tokens": [b"a", b"\xff"]}, "item 1 of tokenizer.ggml.tokens"),
        (LLAMA | {"scores": [0.0]}, "tokenizer.ggml.scores"),
        (LLAMA | {"add_bos_token": "yes"}, "tokenizer.ggml.add_bos_token"),
        (GPT2 | {"pre": "chameleon"}, "'chameleon'"),
        (GPT2 | {"pre": None}, "tokenizer.ggml.pre is missing"),
        (GPT2 | {"merges": ["ab"]}, "item 0 of tokenizer.ggml.merges"),
        (GPT2 | {"add_bos_token": True}, "bos_token_id names no token"),
    ],
)
def test_a_damaged_or_unknown_vocabulary_is_refused_by_name(tmp_path, keys, cause):
    assert cause in refusal(write(tmp_path, **keys))
