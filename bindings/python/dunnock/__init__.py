"""Runs language models on the device. Start from `Model`."""

from . import _native, _runtimes
from ._devices import Device, devices
from ._errors import (
    BusyError,
    CancelledError,
    ClosedError,
    ContextFullError,
    DeviceError,
    Error,
    InputOutputError,
    InvalidArgumentError,
    InvalidModelError,
    LimitError,
    NotFoundError,
    OutOfMemoryError,
    TemplateError,
    UnsupportedError,
)
from ._loading import ModelInfo
from ._model import Model
from ._options import ChatOptions, ReplyOptions
from ._results import Piece, Reply, ToolCall
from ._sequence import Sequence
from ._stream import Stream

__all__ = [
    "BusyError",
    "CancelledError",
    "ChatOptions",
    "ClosedError",
    "ContextFullError",
    "Device",
    "DeviceError",
    "Error",
    "InputOutputError",
    "InvalidArgumentError",
    "InvalidModelError",
    "LimitError",
    "Model",
    "ModelInfo",
    "NotFoundError",
    "OutOfMemoryError",
    "Piece",
    "Reply",
    "ReplyOptions",
    "Sequence",
    "Stream",
    "TemplateError",
    "ToolCall",
    "UnsupportedError",
    "devices",
]

__version__: str = _native.library.dnk_version().decode()

_runtimes.announce()

# Tracebacks then give the public names.
for _error in (*Error.__subclasses__(), Error, ContextFullError):
    _error.__module__ = __name__
