"""A model's tokenizer."""

from collections.abc import Iterable
from ctypes import c_size_t, c_void_p
from typing import SupportsIndex

from . import _arguments as arguments
from ._native import Owned, call
from ._structs import dnk_chat


def _tokenizer(model: Owned) -> c_void_p:
    """Lent for as long as the caller holds `model`."""
    tokenizer = c_void_p()
    call("dnk_model_tokenizer", model, tokenizer)
    return tokenizer


def encode(model: Owned, text: str, flags: int, context: int = 0) -> list[int]:
    data, ids, count = arguments.utf8("the text", text), Owned(), c_size_t()
    call("dnk_tokenizer_encode_within", _tokenizer(model), data, len(data), flags, context, ids.out, count)
    return ids.read_tokens(count)


def encode_chat(model: Owned, chat: dnk_chat) -> list[int]:
    ids, count = Owned(), c_size_t()
    call("dnk_tokenizer_encode_chat", _tokenizer(model), chat, ids.out, count, None, None)
    return ids.read_tokens(count)


def decode(model: Owned, tokens: Iterable[SupportsIndex]) -> str:
    ids, text, size = arguments.tokens(tokens), Owned(), c_size_t()
    call("dnk_tokenizer_decode", _tokenizer(model), ids, len(ids), text.out, size)
    return text.read(size).decode()
