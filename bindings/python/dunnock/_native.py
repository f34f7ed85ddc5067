"""Loads the library, and owns what it allocates. ctypes releases the GIL around each call."""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_void_p
from importlib.resources import files
from typing import Any

from . import _structs as c
from ._errors import BY_STATUS, ClosedError, Error

_OUT = POINTER(c_void_p)
_SIZE = POINTER(c_size_t)
_TOKENS = POINTER(c_int32)

# The parameters of the functions that return a status, but for the dnk_error that ends each.
FALLIBLE: dict[str, list[Any]] = {
    "dnk_device_describe": [c_size_t, POINTER(c.dnk_device_info)],
    "dnk_model_open": [c_char_p, POINTER(c.dnk_model_options), _OUT],
    "dnk_model_describe": [c_void_p, POINTER(c.dnk_model_info)],
    "dnk_model_tokenizer": [c_void_p, _OUT],
    "dnk_tokenizer_encode_within": [c_void_p, c_char_p, c_size_t, c_uint32, c_size_t, _OUT, _SIZE],
    "dnk_tokenizer_decode": [c_void_p, _TOKENS, c_size_t, _OUT, _SIZE],
    "dnk_tokenizer_encode_chat": [c_void_p, POINTER(c.dnk_chat), _OUT, _SIZE, _OUT, _SIZE],
    "dnk_sequence_create": [c_void_p, POINTER(c.dnk_sequence_options), _OUT],
    "dnk_sequence_append": [c_void_p, _TOKENS, c_size_t],
    "dnk_sequence_score": [c_void_p, _TOKENS, c_size_t, c_size_t, c_void_p],
    "dnk_sequence_assign": [c_void_p, _TOKENS, c_size_t, _SIZE],
    "dnk_sequence_rewind": [c_void_p, c_size_t],
    "dnk_sequence_logits": [c_void_p, _OUT],
    "dnk_sequence_save": [c_void_p, c_char_p, c_char_p, c_size_t, POINTER(c.dnk_saved)],
    "dnk_sequence_restore": [c_void_p, c_char_p, POINTER(c.dnk_saved)],
    "dnk_saved_data": [c_char_p, _OUT, _SIZE],
    "dnk_reply_create": [c_void_p, POINTER(c.dnk_reply_options), _OUT],
    "dnk_reply_next": [c_void_p, POINTER(c.dnk_piece)],
    "dnk_python_fetch": [c_char_p, c_bool, c_void_p, _OUT],
}

# The result and the parameters of each function.
SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "dnk_version": (c_char_p, []),
    "dnk_free": (None, [c_void_p]),
    "dnk_model_close": (None, [c_void_p]),
    "dnk_sequence_destroy": (None, [c_void_p]),
    "dnk_sequence_length": (c_size_t, [c_void_p]),
    "dnk_sequence_dropped": (c_size_t, [c_void_p]),
    "dnk_sequence_tokens": (_TOKENS, [c_void_p]),
    "dnk_sequence_cancel": (None, [c_void_p]),
    "dnk_reply_destroy": (None, [c_void_p]),
    "dnk_python_flag_create": (c_void_p, []),
    "dnk_python_flag_set": (None, [c_void_p]),
    "dnk_python_is_id": (c_bool, [c_char_p]),
    **{name: (c_int, [*parameters, POINTER(c.dnk_error)]) for name, parameters in FALLIBLE.items()},
}


def packaged_file(name: str) -> str:
    return str(files("dunnock") / name)


def _load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(packaged_file("libdunnock_python.so"))
    except OSError as error:
        raise ImportError(f"Dunnock's library, or a system library that it needs, cannot be loaded: {error}") from None
    for name, (result, parameters) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


library = _load()


def text_of(data: bytes) -> str:
    """A message or a name from the library. It may quote a path that is not UTF-8."""
    return data.decode(errors="backslashreplace")


def call(name: str, *arguments: object) -> None:
    """Calls one of FALLIBLE, and raises its failure."""
    error = c.dnk_error()
    status = getattr(library, name)(*arguments, error)
    if status != 0:
        raise BY_STATUS.get(status, Error)(text_of(error.message))


class Owned:
    """A pointer that is released with the last reference to this object.

    Pass `out` to the function that makes it, and the object itself to those that use it. To close something is to drop
    a reference, and a call holds one, so nothing is freed under another thread.
    """

    def __init__(self, release: Callable[[c_void_p], None] = library.dnk_free) -> None:
        self._release = release
        self._process = os.getpid()
        self.out = self._as_parameter_ = c_void_p()

    @property
    def inherited(self) -> bool:
        """A fork copies a model but not its threads, so the child can neither use nor release it."""
        return self._process != os.getpid()

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting() and hasattr(self, "out") and not self.inherited:
            self._release(self.out)

    def read(self, size: c_size_t) -> bytes:
        return bytes((ctypes.c_char * size.value).from_address(self.out.value or 0))

    def read_tokens(self, count: c_size_t) -> list[int]:
        return (c_int32 * count.value).from_address(self.out.value or 0)[:]


def usable(handle: Owned | None, what: str) -> Owned:
    if handle is None:
        raise ClosedError(f"the {what} is closed")
    if handle.inherited:
        raise ClosedError(f"the {what} was opened before a fork; open the model again in this process")
    return handle
