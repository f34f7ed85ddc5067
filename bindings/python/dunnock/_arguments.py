"""Turns Python values into C's. ctypes would wrap an integer around and cut a string at a NUL, without a word."""

import ctypes
import json
import math
import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from typing import SupportsIndex

from ._errors import InvalidArgumentError

INT32_MAX = 2**31 - 1
UINT32_MAX = 2**32 - 1
UINT64_MAX = 2**64 - 1

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Tokens = ctypes.Array[ctypes.c_int32]


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def integer(name: str, value: SupportsIndex, least: int = 0, most: int = UINT32_MAX) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "an integer", value)
    number = operator.index(value)
    if not least <= number <= most:
        shown = number if number.bit_length() < 256 else "too long to show"
        raise InvalidArgumentError(f"{name} is {shown}; it must be from {least} to {most}")
    return number


def count(name: str, value: SupportsIndex | None, most: int = UINT32_MAX) -> int:
    """The library takes 0 for its default, which is None here."""
    return 0 if value is None else integer(name, value, 1, most)


def real(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    try:
        single = ctypes.c_float(float(value)).value
    except OverflowError:
        single = math.inf
    if (math.isinf(single) or single == 0) and single != value:
        raise InvalidArgumentError(f"{name} is out of the range of a 32-bit float")
    return single


def positive(name: str, value: float) -> float:
    """For an option that the library would take as absent at 0."""
    if real(name, value) == 0:
        raise InvalidArgumentError(f"{name} must be above 0")
    return real(name, value)


def switch(name: str, value: bool) -> bool:
    if value not in (True, False):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def utf8(name: str, value: str) -> bytes:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{name} has a lone surrogate, U+{ord(value[error.start]):04X}") from None


def _without_nul(name: str, data: bytes) -> bytes:
    if b"\0" in data:
        raise InvalidArgumentError(f"{name} has a NUL character")
    return data


def string(name: str, value: str) -> bytes:
    return _without_nul(name, utf8(name, value))


def optional_string(name: str, value: str | None) -> bytes | None:
    return None if value is None else string(name, value)


def path(name: str, value: Path) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type(name, "a path", value)
    try:
        return _without_nul(name, os.fsencode(value))
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{name} cannot be a file's name: {error}") from None


def json_text(name: str, value: object) -> bytes:
    def as_dict(item: object) -> dict[object, object]:
        if isinstance(item, Mapping):
            return dict(item)
        raise TypeError(f"{name} has a {type(item).__name__}, which JSON cannot hold")

    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=as_dict)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{name} cannot be written as JSON: {error}") from None
    return utf8(name, text)


def tokens(values: Iterable[SupportsIndex]) -> Tokens:
    if isinstance(values, str | bytes | bytearray) or not isinstance(values, Iterable):
        raise wrong_type("tokens", "a list of token ids", values)
    ids = [integer("a token id", value, 0, INT32_MAX) for value in values]
    return (ctypes.c_int32 * len(ids))(*ids)
