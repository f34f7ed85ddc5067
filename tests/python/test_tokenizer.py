"""Ids and decoded text equal those of `tokenizers`."""

import json
import random
import unicodedata

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from harness import driver, run, shared_data
from text_support import (
    ADD_SPECIAL,
    LLAMA3_WORDS,
    PLAIN,
    ask,
    assemble_qwen,
    awkward_texts,
    save,
    train,
    train_byte_level,
)

MARK = "\u2581"
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def load(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def assert_same_ids(folder, texts, flags=0):
    reference = load(folder)
    reference.encode_special_tokens = bool(flags & PLAIN)
    expected = [reference.encode(text, add_special_tokens=bool(flags & ADD_SPECIAL)).ids for text in texts]
    answers = ask(folder, [{"encode": text, "flags": flags} for text in texts])
    wrong = [text for text, ids, answer in zip(texts, expected, answers, strict=True) if answer.get("ids") != ids]
    assert not wrong, f"{len(wrong)} texts differ; the shortest: {min(wrong, key=len)[:300]!a}"
    return expected


def assert_same(folder, count=300):
    """Compares encoding under each flag, and decoding of the results and of arbitrary ids."""
    reference = load(folder)
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    texts = awkward_texts(count, added)
    assert_same_ids(folder, texts, ADD_SPECIAL | PLAIN)
    lists = assert_same_ids(folder, texts)
    rng = random.Random(3)
    for top in (300, reference.get_vocab_size() + 5):
        lists += [[rng.randrange(top) for _ in range(rng.randint(1, 8))] for _ in range(count)]
    for ids, answer in zip(lists, ask(folder, [{"decode": ids} for ids in lists]), strict=True):
        assert answer["text"] == reference.decode(ids, skip_special_tokens=False), ids


def edit(folder, change):
    path = folder / "tokenizer.json"
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
    return folder


# ---- Published tokenizers ----


@pytest.fixture(
    scope="module",
    params=["tokenizers/smollm", "tokenizers/phi-2", "tokenizers/phi-3-mini", "onnx/tiny-graph-capture-gqa", "qwen"],
)
def published(request, tmp_path_factory):
    return assemble_qwen(tmp_path_factory.mktemp("qwen")) if request.param == "qwen" else shared_data(request.param)


def wikitext():
    return shared_data("other-terms/text/wiki.test.raw").read_text()


def test_published_on_awkward_text(published):
    assert_same(published)


def test_published_on_prose_and_runs(published):
    runs = [unit * 3000 + end for unit in ["a", " ", "\n", "7", "\u4f60", "\u0301\u0323", " \n"] for end in ["", "x"]]
    assert_same_ids(published, [wikitext()[:50_000], *runs])


@pytest.mark.slow
def test_published_on_all_of_wikitext(published):
    assert_same_ids(published, [wikitext(), *awkward_texts(20_000, seed=4)])


@pytest.mark.slow
def test_published_on_ten_megabytes_of_one_character(published):
    """Runs this long exhaust PCRE2's default limits, and Oniguruma's too, so they are checked by decoding."""
    texts = ["a" * 10_000_000, " " * 10_000_000 + "x"]
    encoded = ask(published, [{"encode": text} for text in texts])
    if load(published).decoder is None:
        assert [len(answer["ids"]) for answer in encoded] == [len(text) for text in texts]
    else:
        decoded = ask(published, [{"decode": answer["ids"]} for answer in encoded])
        assert [answer["text"] == text for answer, text in zip(decoded, texts, strict=True)] == [True, True]


# ---- Each component ----

NORMALIZERS = {
    "nfc": norm.NFC(),
    "nfd": norm.NFD(),
    "nfkc": norm.NFKC(),
    "nfkd": norm.NFKD(),
    "lowercase": norm.Lowercase(),
    "strip": norm.Strip(),
    "strip_left": norm.Strip(right=False),
    "strip_right": norm.Strip(left=False),
    "replace_regex": norm.Replace(Regex(" {2,}"), " "),
    "replace_with_nothing": norm.Replace("the", ""),
    "byte_level": norm.ByteLevel(),
    "sequence": norm.Sequence([norm.NFKC(), norm.Sequence([norm.Prepend("_"), norm.Lowercase()])]),
}


@pytest.mark.parametrize("name", NORMALIZERS)
def test_normalizer(tmp_path, name):
    assert_same(save(train_byte_level(normalizer=NORMALIZERS[name]), tmp_path))


PRE_TOKENIZERS = {
    "byte_level": pre.ByteLevel(add_prefix_space=False),
    "byte_level_with_space": pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True)]),
    "digits": pre.Digits(individual_digits=False),
    "single_digits": pre.Digits(individual_digits=True),
    "whitespace": pre.Whitespace(),
    "whitespace_split": pre.WhitespaceSplit(),
    "delimiter": pre.CharDelimiterSplit("."),
    "punctuation": pre.Punctuation("contiguous"),
    "literal": pre.Split("(", "merged_with_previous"),
}


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_pre_tokenizer(tmp_path, name):
    tokenizer = train_byte_level(PRE_TOKENIZERS[name])
    if name.startswith("byte_level"):
        tokenizer.pre_tokenizer = PRE_TOKENIZERS[name]
    assert_same(save(tokenizer, tmp_path))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("pattern", [r"\s|\d", r"[a-z]*"])
def test_split(tmp_path, pattern, behavior, invert):
    assert_same_ids(save(train_byte_level(pre.Split(Regex(pattern), behavior, invert)), tmp_path), awkward_texts(200))


PATTERNS = [
    LLAMA3_WORDS,
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t)?",
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+| ?[\\p{P}\\p{S}]+[\r\n]*|[\u4e00-\u9fa5\u3040-\u309f]+",
    " ?[^(\\s|[.,!?\u2026\u3002])]+",
    r"\s+$|^\w",
    r"\w+\b|\W\B",
    r"[\w-]{,3}a|\D\d",
    r"[^\S\n]+|\v|[]{]|a{",
    r"\p{Hangul}+|\p{Katakana}|\p{^L}\P{N}",
    r"\u4f60|\x{597D}|\x2e\.|\A.|.\z",
    r"(?i)the|(a|b)+?b|(?<=0)(?>\d+)",
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_pattern_means_what_it_does_in_oniguruma(tmp_path, pattern):
    tokenizer = train_byte_level(normalizer=norm.Replace(Regex(pattern), "#"))
    assert_same_ids(save(tokenizer, tmp_path), awkward_texts(400))


def test_repeated_group_outgrows_the_jit_stack(tmp_path):
    tokenizer = train_byte_level(pre.Split(Regex("(?:ab|b)+"), "removed"))
    assert_same_ids(save(tokenizer, tmp_path), ["x" + "abb" * 30_000 + "y"])


def test_ignore_merges(tmp_path):
    def drop_merges(content):
        del content["model"]["merges"][20:]

    texts = awkward_texts(200)
    results = [
        assert_same_ids(
            edit(
                save(train_byte_level(pre.Split(Regex(LLAMA3_WORDS), "isolated"), ignore_merges=ignore), tmp_path),
                drop_merges,
            ),
            texts,
        )
        for ignore in (False, True)
    ]
    assert results[0] != results[1]


def test_merges_as_strings_in_any_order_and_repeated(tmp_path):
    def respell(content):
        merges = [" ".join(pair) for pair in content["model"]["merges"]]
        random.Random(5).shuffle(merges)
        content["model"]["merges"] = ["#version: 0.2", *merges, *merges[:80]]

    assert_same(edit(save(train_byte_level(), tmp_path), respell))


def with_bytes(folder, bytes_):
    def add(content):
        vocab = content["model"]["vocab"]
        for byte in bytes_:
            vocab.setdefault(f"<0x{byte:02X}>", len(vocab))

    return edit(folder, add)


@pytest.mark.parametrize("fuse_unk", [False, True])
@pytest.mark.parametrize("bytes_", [256, 0xF0, 0])
def test_sentencepiece_style(tmp_path, bytes_, fuse_unk):
    tokenizer = train(
        normalizer=norm.Sequence([norm.Prepend(MARK), norm.Replace(" ", MARK)]),
        decoder=decoders.Sequence(
            [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        ),
        unk_token="<unk>",
        fuse_unk=fuse_unk,
        byte_fallback=True,
    )
    tokenizer.add_tokens([AddedToken("don't", normalized=True)])
    tokenizer.post_processor = processors.Sequence(
        [
            processors.ByteLevel(),
            processors.TemplateProcessing("<s> $A </s> </s>", special_tokens=[("<s>", 1), ("</s>", 2)]),
        ]
    )
    assert_same(with_bytes(save(tokenizer, tmp_path), range(bytes_)))


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("normalizer", [None, norm.Strip()], ids=["bare", "stripped"])
def test_metaspace(tmp_path, normalizer, scheme, split):
    tokenizer = train(pre_tokenizer=pre.Metaspace(split=False), decoder=decoders.Metaspace(prepend_scheme=scheme))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.Sequence([pre.Digits(), pre.Metaspace(prepend_scheme=scheme, split=split)])
    assert_same(save(tokenizer, tmp_path))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("option", ["lstrip", "rstrip", "single_word"])
def test_added_tokens(tmp_path, option, normalized):
    tokenizer = train_byte_level(normalizer=norm.Sequence([norm.NFKC(), norm.Lowercase()]))
    settings = {option: True, "normalized": normalized}
    tokenizer.add_special_tokens([AddedToken(text, special=True, **settings) for text in ["<|A|>", "<|A|>b", "\u4f60"]])
    tokenizer.add_tokens([AddedToken(text, **settings) for text in ["THE", "<|", "\ufb01x", "two words"]])
    tokenizer.add_tokens([AddedToken("\t\t", normalized=normalized)])
    assert_same(save(tokenizer, tmp_path), count=800)


def test_no_decoder_joins_with_spaces(tmp_path):
    assert_same(save(train(pre_tokenizer=pre.Whitespace(), unk_token="<unk>"), tmp_path))


# ---- Every character ----


def bytes_only(normalizer=None, pre_tokenizer=None):
    """One token for each byte, and a mark before each piece, so that the ids show all that the steps did."""
    spell = pre.ByteLevel(add_prefix_space=True, use_regex=False)
    tokenizer = Tokenizer(models.BPE({character: i for i, character in enumerate(sorted(spell.alphabet()))}, []))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.Sequence([pre_tokenizer, spell]) if pre_tokenizer else spell
    return tokenizer


SWEEPS = {
    **{name: (NORMALIZERS[name], None, "{0}\u0334\u0345{0}\uac00{0} ") for name in ["nfc", "nfd", "nfkc", "nfkd"]},
    **{name: (None, PRE_TOKENIZERS[name], "a{0}") for name in ["byte_level", "single_digits", "punctuation"]},
    "whitespace": (None, pre.Whitespace(), "a{0}"),
    **{
        pattern: (norm.Replace(Regex(pattern), ""), None, "{0}")
        for pattern in [
            r"\s",
            r"\w",
            r"\d",
            *(rf"\p{{{name}}}" for name in ["L", "Lu", "Ll", "Lm", "Lo", "M", "N", "P", "S"]),
        ]
    },
}


def in_chunks(items):
    return ["".join(items[start : start + 64]) for start in range(0, len(items), 64)]


CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS)
def test_every_code_point(tmp_path, name):
    normalizer, pre_tokenizer, context = SWEEPS[name]
    texts = in_chunks([context.format(character) for character in CHARACTERS])
    assert_same_ids(save(bytes_only(normalizer, pre_tokenizer), tmp_path), texts)


def test_every_composition(tmp_path):
    pairs = [
        unicodedata.normalize("NFD", c) + " " for c in CHARACTERS[:0x20000] if not unicodedata.is_normalized("NFD", c)
    ]
    assert_same_ids(save(bytes_only(norm.NFC()), tmp_path), in_chunks(pairs))


# ---- Refusals ----


def split_on(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("model", {"type": "Unigram"}, "'Unigram' is not supported"),
        ("model", {"type": "BPE", "dropout": 0.1}, "dropout"),
        ("model", {"type": "BPE", "end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("normalizer", {"type": "Precompiled"}, "normalizer 'Precompiled' is not supported"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "pre_tokenizer 'UnicodeScripts' is not supported"),
        ("post_processor", {"type": "BertProcessing"}, "post_processor 'BertProcessing' is not supported"),
        ("decoder", {"type": "WordPiece"}, "decoder 'WordPiece' is not supported"),
        ("decoder", {"type": "Strip", "content": " ", "start": 1, "stop": 0}, "decoder 'Strip'"),
        ("pre_tokenizer", split_on(r"[\p{L}&&[^a]]"), "&& in a class"),
        ("pre_tokenizer", split_on(r"[[:alpha:]]"), "POSIX bracket"),
        ("pre_tokenizer", split_on(r"\d{1,3}+"), "repeat right after an interval"),
        ("pre_tokenizer", split_on(r"\h"), r"\h"),
        ("pre_tokenizer", split_on(r"(?m:.)"), "kind of group"),
        ("pre_tokenizer", split_on(r"(a"), "parenthesis"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, key, value, words):
    edit(save(bytes_only(), tmp_path), lambda content: content.update({key: value}))
    done = run(driver("tokenize"), tmp_path, stdin="[]", check=False)
    assert done.returncode == 1
    assert words in done.stderr
    assert "tokenizer.json" in done.stderr
