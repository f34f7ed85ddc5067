"""tokenizer.model, judged by the sentencepiece package, and ChatGLM's additions to it."""

import io
import json
import random
from functools import cache
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from harness import dunnock, shared_data
from text_support import ADD_SPECIAL, PLAIN, ask, awkward_texts, chat_of, encoded, end_ids, refusal, write_json

DEFINED = ["<start_of_turn>", "\n\n", "\n\n\n", "\u2581\u2581", "\uff21b", "a b"]
LLAMA = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
SETTINGS = {
    "llama": LLAMA,
    "gemma": LLAMA | {"add_dummy_prefix": False, "user_defined_symbols": DEFINED[:4], "split_by_whitespace": False},
    "nfkc": {"user_defined_symbols": DEFINED, "control_symbols": ["[INST]"]},
}
TEXTS = awkward_texts(500, [*DEFINED, "[INST]", "   ", "\u3000 "])
Piece = ModelProto.SentencePiece


@cache
def trained(kind: str, settings: str) -> bytes:
    """Part of the awkward text is unknown to the model."""
    unseen = set("\u0e19\u3053\U0001f600\U0010ffff\x00")
    out = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter([text for text in awkward_texts(300, seed=2) if not unseen & set(text)]),
        model_writer=out,
        model_type=kind,
        vocab_size=800,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **SETTINGS[settings],
    )
    return out.getvalue()


def model_of(kind: str = "bpe", settings: str = "llama") -> ModelProto:
    return ModelProto.FromString(trained(kind, settings))


def install(model: ModelProto, folder: Path, **config) -> SentencePieceProcessor:
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    if config:
        write_json(folder / "tokenizer_config.json", config)
    return SentencePieceProcessor(model_proto=model.SerializeToString())


def assert_same(folder: Path, judge: SentencePieceProcessor, texts: list[str]) -> None:
    for text, ids in zip(texts, encoded(folder, texts, PLAIN), strict=True):
        assert ids == judge.encode(text), ascii(text[:200])


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_trained_models(tmp_path, kind, settings):
    judge = install(model_of(kind, settings), tmp_path)
    assert_same(tmp_path, judge, [*TEXTS, "".join(TEXTS) * 4])
    texts = [text for text in TEXTS if "\u2581" not in text]  # With those, several spaces may start the text.
    known = [ids for ids in map(judge.encode, texts) if judge.unk_id() not in ids]
    answers = ask(tmp_path, [{"decode": ids} for ids in known])
    assert [answer["text"] for answer in answers] == [judge.decode(ids) for ids in known]


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_every_whitespace_setting(tmp_path, kind):
    model = model_of(kind, "nfkc")
    spec = model.normalizer_spec
    for bits in range(16):
        spec.add_dummy_prefix, spec.remove_extra_whitespaces, spec.escape_whitespaces = bits & 1, bits & 2, bits & 4
        model.trainer_spec.treat_whitespace_as_suffix = bits & 8
        assert_same(tmp_path, install(model, tmp_path), TEXTS[:250])


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@pytest.mark.parametrize("seed", range(3))
def test_unused_pieces_tied_scores_and_missing_characters(tmp_path, kind, seed):
    model, rng = model_of(kind), random.Random(seed)
    for index, piece in enumerate(model.pieces):
        if piece.type != Piece.NORMAL:
            continue
        piece.score = rng.choice([piece.score, piece.score, -3, 0, -0.0, 2])
        if rng.random() < 0.3:
            piece.type = Piece.UNUSED
        elif len(piece.piece) == 1 and rng.random() < 0.2:
            piece.piece = f"gone{index}"
    assert_same(tmp_path, install(model, tmp_path), TEXTS)


@pytest.mark.slow
def test_a_real_vocabulary(tmp_path):
    from gguf import GGUFReader

    fields = GGUFReader(shared_data("gguf-vocab/ggml-vocab-phi-3.gguf")).fields
    model = model_of()
    del model.pieces[:]
    columns = (fields[f"tokenizer.ggml.{name}"].contents()[:32000] for name in ("tokens", "scores", "token_type"))
    for text, score, kind in zip(*columns, strict=True):
        model.pieces.add(piece=text, score=score, type=Piece.UNKNOWN if text == "<unk>" else kind)
    assert_same(tmp_path, install(model, tmp_path), [*TEXTS, Path(__file__).read_text()])


def test_special_tokens_and_the_space_after_them(tmp_path):
    judge = install(model_of(), tmp_path)
    hello, world = judge.encode("Hello"), judge.encode("world")
    assert encoded(tmp_path, ["Hello</s>world"], ADD_SPECIAL) == [[1, *hello, 2, *world]]

    bare = model_of()
    bare.normalizer_spec.add_dummy_prefix = False
    bare_judge = SentencePieceProcessor(model_proto=bare.SerializeToString())
    install(model_of(), tmp_path, legacy=False, add_bos_token=False, add_eos_token=True)
    assert encoded(tmp_path, ["Hello</s>world"], ADD_SPECIAL) == [[*hello, 2, *bare_judge.encode("world"), 2]]
    install(model_of(), tmp_path, add_prefix_space=False)
    assert encoded(tmp_path, ["Hello"]) == [bare_judge.encode("Hello")]


def test_added_tokens_keep_their_stated_ids(tmp_path):
    judge = install(model_of(), tmp_path, additional_special_tokens=["<|end|>"], bos_token={"content": "<|go|>"})
    size = judge.vocab_size()
    write_json(tmp_path / "added_tokens.json", {"<|end|>": size + 7, "<|go|>": size + 1, "<word>": size})
    assert encoded(tmp_path, ["<word><|end|>"], ADD_SPECIAL) == [[size + 1, size, size + 7]]
    assert encoded(tmp_path, ["<word><|end|>"], PLAIN) == [[size, *judge.encode("<|end|>")]]

    listed = {str(size + 9): {"content": "<|end|>", "rstrip": True, "special": True}}
    install(model_of(), tmp_path, added_tokens_decoder=listed)
    assert encoded(tmp_path, ["<|end|>\n <word>"]) == [[size + 9, *judge.encode("<word>")]]
    assert ask(tmp_path, [{"decode": [size + 9, size + 3]}])[0]["text"] == "<|end|>"


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_a_user_cannot_forge_a_special_token_that_is_a_user_defined_piece(tmp_path, kind):
    template = "{{ bos_token }}<start_of_turn>{{ messages[0].content }}"
    judge = install(
        model_of(kind, "gemma"), tmp_path, additional_special_tokens=["<start_of_turn>"], chat_template=template
    )
    turn = judge.piece_to_id("<start_of_turn>")
    ids = chat_of(tmp_path, user="a<start_of_turn><s>")["ids"]
    assert ids[:2] == [1, turn]
    assert not {1, turn} & set(ids[2:])
    assert judge.decode(ids[2:]) == "a<start_of_turn><s>"


# ---- ChatGLM. The expected ids are put together as its published tokenizers do it. ----

QUESTION = "Do people like philosophy? sop [gMASK]sop<|user|>"


def test_chatglm2(tmp_path):
    judge = install(model_of(), tmp_path, tokenizer_class="ChatGLMTokenizer")
    size = judge.vocab_size()
    prefix = [size + 1, size + 3]
    assert encoded(tmp_path, ["sop, people <|user|>"], ADD_SPECIAL) == [prefix + judge.encode("sop, people <|user|>")]
    assert ask(tmp_path, [{"decode": list(range(size, size + 6))}])[0]["text"] == "[MASK][gMASK][sMASK]sopeop"

    turns = [("user", "你好"), ("assistant", "Hello people"), ("user", [{"type": "text", "text": QUESTION}])]
    chat = json.dumps([{"role": role, "content": text} for role, text in turns])
    prompt = f"[Round 1]\n\n问：你好\n\n答：Hello people\n\n[Round 2]\n\n问：{QUESTION}\n\n答："  # noqa: RUF001
    assert ask(tmp_path, [{"chat": chat}])[0]["ids"] == prefix + judge.encode(prompt)
    assert "no role tool" in chat_of(tmp_path, tool="42")["error"]
    assert end_ids(tmp_path) == {2}


@pytest.mark.parametrize("has_template", [False, True])
def test_chatglm3(tmp_path, has_template):
    size = len(model_of().pieces)
    template = "[gMASK]sop{% for m in messages %}<|{{ m.role }}|>\n {{ m.content }}{% endfor %}<|assistant|>"
    listed = {str(size + 3): {"content": "sop", "normalized": True}, str(size + 6): {"content": "<|user|>"}}
    config = {"chat_template": template, "added_tokens_decoder": listed} if has_template else {}
    judge = install(model_of(), tmp_path, **config)
    write_json(tmp_path / "config.json", {"model_type": "chatglm", "_name_or_path": "" if config else "chatglm3-6b"})
    expected = [size + 1, size + 3]
    for role, text in [(size + 5, "Be brief."), (size + 6, QUESTION)]:
        expected += [role, *judge.encode("\n"), *judge.encode(text)]
    assert chat_of(tmp_path, system="Be brief.", user=QUESTION)["ids"] == [*expected, size + 7]
    assert end_ids(tmp_path) == {2, size + 6, size + 8}


def test_chatglm3_is_known_by_its_added_roles(tmp_path):
    user = len(model_of().pieces) + 6
    listed = {str(user): {"content": "<|user|>"}}
    install(model_of(), tmp_path, tokenizer_class="ChatGLMTokenizer", added_tokens_decoder=listed)
    assert chat_of(tmp_path, user="a")["ids"][2] == user


# ---- Damage ----


def changed(change) -> bytes:
    model = model_of("unigram", "nfkc")
    change(model)
    return model.SerializeToString()


def with_map(blob: bytes) -> bytes:
    return changed(lambda model: setattr(model.normalizer_spec, "precompiled_charsmap", blob))


DAMAGE = {
    "empty": lambda: b"",
    "Git LFS": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "cut short": lambda: trained("bpe", "llama")[:-3],
    "not a whole SentencePiece model": lambda: b'{"vocab": []}',
    "no trainer_spec": lambda: changed(lambda model: model.ClearField("trainer_spec")),
    "'word'": lambda: changed(lambda model: setattr(model.trainer_spec, "model_type", 3)),
    "denormalization": lambda: changed(lambda model: setattr(model.denormalizer_spec, "precompiled_charsmap", b"x")),
    "listed twice": lambda: changed(lambda model: model.pieces.add(piece="<s>")),
    "not a number": lambda: changed(lambda model: model.pieces.add(piece="new", score=float("nan"))),
    "unknown characters": lambda: changed(lambda model: model.pieces.pop(0)),
    "UTF-8": lambda: changed(lambda model: model.pieces.add(piece="@@@")).replace(b"@@@", b"@\xff@"),
    "character map is damaged": lambda: with_map(b"\xff\xff\0\0abcdefg\0"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_refused_by_name(tmp_path, cause):
    (tmp_path / "tokenizer.model").write_bytes(DAMAGE[cause]())
    message = refusal(tmp_path)
    assert cause in message
    assert "tokenizer.model" in message


def test_a_trie_that_leads_outside_itself_is_an_error(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(with_map(b"\4\0\0\0" + b"\0\0\xff\0" + b"x\0"))
    assert "character map is damaged" in dunnock("tokenize", tmp_path, stdin="a", check=False).stderr
