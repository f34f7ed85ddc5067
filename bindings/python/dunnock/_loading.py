"""From a path or a Hugging Face id to an open model."""

import contextlib
import ctypes
import logging
import os
import threading
from dataclasses import dataclass, fields
from typing import Any

from ._errors import OutOfMemoryError
from ._interrupts import interruptible
from ._native import Owned, call, library, text_of
from ._structs import dnk_model_info, dnk_model_options, dnk_progress_fn

log = logging.getLogger("dunnock")

# Reading a graph, a driver's compiler and a name lookup heed no request to stop. They are left to end by themselves.
_PATIENCE_SECONDS = 1.5
_STDERR = 2


@dataclass(frozen=True)
class ModelInfo:
    """What was loaded, with every "auto" resolved."""

    architecture: str
    parameters: int
    vocabulary: int
    """Logits per token."""
    context: int
    device: str
    """The kind, then what really runs: "cpu: AMD EPYC, avx2"."""
    weights: str
    weight_bytes: int
    group: int
    """Weights per scale; 0 for float weights."""
    kv: str
    chunk: int
    threads: int
    shifts_in_place: bool
    notes: tuple[str, ...]
    """What a user should know, such as why something runs slowly. They are also logged as warnings."""


def locate(source: bytes, progress: bool) -> bytes:
    """As for the command, a file wins over an id of the same spelling."""
    if os.path.exists(source) or not library.dnk_python_is_id(source):
        return source
    cancel, path = Owned(), Owned()
    cancel.out.value = library.dnk_python_flag_create()
    if not cancel.out:
        raise OutOfMemoryError("out of memory")
    interruptible(
        lambda: call("dnk_python_fetch", source, progress, cancel, path.out),
        lambda: library.dnk_python_flag_set(cancel),
        _PATIENCE_SECONDS,
    )
    return ctypes.string_at(path.out)


def default_cache() -> bytes | None:
    """The command's folder of packed models."""
    root = os.environb.get(b"XDG_CACHE_HOME", b"")
    if os.path.isabs(root):  # The XDG specification says to ignore a relative path.
        return root + b"/dunnock/models"
    if home := os.environb.get(b"HOME"):
        return home + b"/.cache/dunnock/models"
    log.warning("the weights are packed in memory: no cache folder: set XDG_CACHE_HOME or HOME")
    return None


class _Meter:
    """Shows the packing of weights on a terminal."""

    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted and os.isatty(_STDERR)
        self._line = ""

    def show(self, line: str) -> None:
        if self._wanted and line != self._line:
            self._line = line
            with contextlib.suppress(OSError):
                os.write(_STDERR, f"\r\033[K{line}".encode())


def open_model(path: bytes, options: dnk_model_options, progress: bool) -> Owned:
    model, meter, stopped = Owned(library.dnk_model_close), _Meter(progress), threading.Event()

    def report(_: object, done: int, total: int) -> bool:
        meter.show(f"Packing weights {100 * done // max(total, 1):3}%")
        return not stopped.is_set()

    def work() -> None:
        options.progress = dnk_progress_fn(report)
        try:
            call("dnk_model_open", path, options, model.out)
        finally:
            meter.show("")

    interruptible(work, stopped.set, _PATIENCE_SECONDS)
    return model


def describe(model: Owned) -> ModelInfo:
    info = dnk_model_info()
    call("dnk_model_describe", model, info)
    raw = {field.name: getattr(info, field.name) for field in fields(ModelInfo)}
    values: dict[str, Any] = {
        name: text_of(value) if isinstance(value, bytes) else value for name, value in raw.items()
    }
    values["notes"] = tuple((values["notes"] or "").splitlines())
    return ModelInfo(**values)
