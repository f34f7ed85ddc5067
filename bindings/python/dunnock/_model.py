"""A loaded model."""

import os
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Literal, SupportsIndex, Unpack

from . import _arguments as arguments
from . import _tokenizer as tokenizer
from ._errors import InvalidArgumentError
from ._loading import ModelInfo, default_cache, describe, locate, log, open_model
from ._native import Owned, usable
from ._options import Messages, PromptOptions, chat_struct, given
from ._sequence import Sequence
from ._slot import Slot
from ._speaker import Speaker
from ._stream import Loan
from ._structs import DNK_ENCODE_ADD_SPECIAL, DNK_ENCODE_PLAIN, dnk_model_options, dnk_sequence_options


def _cache_folder(cache: bool | arguments.Path) -> bytes | None:
    if isinstance(cache, bool):
        return default_cache() if cache else None
    return arguments.path("cache", cache)


class Model(Speaker):
    """A language model. Threads may share it; their steps take turns.

    `source` is a Hugging Face id, a safetensors folder, a GGUF, ONNX or .dnk file, or an exported folder. The options
    are the flags of the `dunnock` command. `cache` is the folder for packed weights, True for the command's, or False
    to pack them in memory. `progress` shows downloads and packing on standard error.

    The model keeps the sequence of its last `chat` or `complete`, for the next. Each call that overlaps another gets a
    sequence of its own.
    """

    _can_draft = True

    def __init__(
        self,
        source: arguments.Path,
        *,
        device: Literal["auto", "cpu", "gpu", "npu", "reference"] | str = "auto",
        weights: Literal["auto", "e0m4", "q4", "q8", "f16", "f32"] | str = "auto",
        kv: Literal["auto", "q8", "f16", "f32"] | str = "auto",
        context: int | None = None,
        threads: int | None = None,
        chunk: int | None = None,
        group: int | None = None,
        memory_limit: int | None = None,
        variant: str | None = None,
        priority: Literal["auto", "low", "normal", "high"] | str = "auto",
        responsiveness: float | None = None,
        soc: int | None = None,
        npu_mode: str | None = None,
        no_mmap: bool = False,
        cache: bool | arguments.Path = True,
        progress: bool = True,
    ) -> None:
        options = dnk_model_options(
            device=arguments.string("device", device),
            weights=arguments.string("weights", weights),
            kv=arguments.string("kv", kv),
            context=arguments.count("context", context),
            threads=arguments.count("threads", threads),
            chunk=arguments.count("chunk", chunk),
            group=arguments.count("group", group),
            memory_limit=arguments.count("memory_limit", memory_limit, arguments.UINT64_MAX),
            variant=arguments.optional_string("variant", variant),
            priority=arguments.string("priority", priority),
            responsiveness=0 if responsiveness is None else arguments.positive("responsiveness", responsiveness),
            soc=arguments.count("soc", soc),
            npu_mode=arguments.optional_string("npu_mode", npu_mode),
            no_mmap=arguments.switch("no_mmap", no_mmap),
            cache_dir=_cache_folder(cache),
        )
        name, progress = arguments.path("the model", source), arguments.switch("progress", progress)
        handle = open_model(locate(name, progress), options, progress)
        self._name = os.fsdecode(name)
        self._info = describe(handle)
        self._handle: Owned | None = handle
        self._slots: set[weakref.ref[Slot]] = set()  # Unlike a WeakSet, it can be copied while a thread adds to it.
        self._idle: deque[Slot] = deque(maxlen=1)
        for note in self._info.notes:
            log.warning("%s", note)

    def __repr__(self) -> str:
        return (
            f"<dunnock.Model {self._name!r}, {self._info.weights}, {self._info.device if self._handle else 'closed'}>"
        )

    @property
    def info(self) -> ModelInfo:
        return self._info

    def encode(self, text: str, *, add_special: bool = False, parse_special: bool = True) -> list[int]:
        """`add_special` adds what the tokenizer puts around a text, such as BOS.

        Without `parse_special`, text that spells a special token stays text.
        """
        flags = DNK_ENCODE_ADD_SPECIAL if arguments.switch("add_special", add_special) else 0
        flags |= 0 if arguments.switch("parse_special", parse_special) else DNK_ENCODE_PLAIN
        return tokenizer.encode(self._model(), text, flags)

    def encode_chat(self, messages: Messages, **options: Unpack[PromptOptions]) -> list[int]:
        """The prompt that `chat` would answer."""
        chosen = given("encode_chat", options, PromptOptions.__optional_keys__)
        return tokenizer.encode_chat(self._model(), chat_struct(messages, chosen))

    def decode(self, tokens: Iterable[SupportsIndex]) -> str:
        """Special tokens are spelled out, and bytes that form no character become U+FFFD."""
        return tokenizer.decode(self._model(), tokens)

    def sequence(self, *, max_tokens: int | None = None, shift: bool = False, keep: int | None = None) -> Sequence:
        """An empty sequence, of the model's context or of `max_tokens`.

        With `shift` it is never full: it keeps its first `keep` tokens, and drops the older half of the rest.
        """
        options = dnk_sequence_options(
            max_tokens=arguments.count("max_tokens", max_tokens),
            shift=arguments.switch("shift", shift),
            keep=arguments.count("keep", keep),
        )
        if options.keep and not options.shift:
            raise InvalidArgumentError("keep needs shift=True")
        return Sequence(self, self._new_slot(options))

    def close(self) -> None:
        """Frees the model and its sequences. Calls that are running on other threads stop, with ClosedError."""
        self._handle = None
        for reference in self._slots.copy():
            if slot := reference():
                slot.close()

    def _model(self) -> Owned:
        return usable(self._handle, "model")

    def _longest_prompt(self) -> int:
        return self._info.context

    def _new_slot(self, options: dnk_sequence_options) -> Slot:
        slot = Slot(self._model(), options)
        self._slots.add(weakref.ref(slot, self._slots.discard))
        self._model()  # Another thread may have closed it, and missed this slot.
        return slot

    def _lend(self) -> Loan:
        self._model()
        try:
            slot = self._idle.pop()
        except IndexError:
            slot = self._new_slot(dnk_sequence_options())
        return Loan(slot, self._idle.append)
