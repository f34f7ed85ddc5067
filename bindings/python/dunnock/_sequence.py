"""Tokens and their KV cache."""

import ctypes
from collections.abc import Iterable
from typing import TYPE_CHECKING, SupportsIndex

from . import _arguments as arguments
from ._loading import log
from ._native import Owned, call, library, text_of
from ._slot import Slot
from ._speaker import Speaker
from ._stream import Loan
from ._structs import dnk_saved

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._model import Model


def _new_logits(*shape: int) -> "NDArray[np.float32]":
    import numpy as np  # Late, since it would double the time that the command takes to start.

    return np.empty(shape, np.float32)


def _withdraw_cancel(slot: Slot) -> None:
    slot.cancel_requested = False


class Sequence(Speaker):
    """Tokens and their KV cache, for one thread at a time. `Model.sequence` makes one.

    `chat` and `complete` replace the tokens with their prompt, and then add all of the reply but its last token.
    """

    def __init__(self, model: "Model", slot: Slot) -> None:
        self._owner = model
        self._slot = slot

    def __len__(self) -> int:
        return int(self._slot.use(library.dnk_sequence_length))

    @property
    def tokens(self) -> list[int]:
        """A copy of the ids that it holds."""
        return self._slot.use(lambda held: list(library.dnk_sequence_tokens(held)[: library.dnk_sequence_length(held)]))

    @property
    def dropped(self) -> int:
        """How many tokens of the text shifts have dropped."""
        return int(self._slot.use(library.dnk_sequence_dropped))

    @property
    def logits(self) -> "NDArray[np.float32]":
        """A copy of the last token's logits. After a rewind they cost one step."""
        logits = _new_logits(self._owner.info.vocabulary)

        def copy(sequence: Owned) -> None:
            lent = ctypes.c_void_p()
            call("dnk_sequence_logits", sequence, lent)
            ctypes.memmove(logits.ctypes.data, lent, logits.nbytes)

        self._slot.run(copy)
        return logits

    def append(self, tokens: Iterable[SupportsIndex]) -> None:
        """Runs the model over the tokens. It adds all of them or none."""
        ids = arguments.tokens(tokens)
        self._slot.run(lambda sequence: call("dnk_sequence_append", sequence, ids, len(ids)))

    def score(self, tokens: Iterable[SupportsIndex]) -> "NDArray[np.float32]":
        """Appends the tokens, and gives the logits after each: [tokens, vocabulary]."""
        ids = arguments.tokens(tokens)
        logits = _new_logits(len(ids), self._owner.info.vocabulary)
        self._slot.run(lambda held: call("dnk_sequence_score", held, ids, len(ids), len(ids), logits.ctypes.data))
        return logits

    def assign(self, tokens: Iterable[SupportsIndex]) -> int:
        """Makes it hold these tokens, and gives the length of the prefix that did not have to run."""
        ids, reused = arguments.tokens(tokens), ctypes.c_size_t()
        self._slot.run(lambda sequence: call("dnk_sequence_assign", sequence, ids, len(ids), reused))
        return reused.value

    def rewind(self, length: SupportsIndex) -> None:
        """Keeps the first `length` tokens."""
        kept = arguments.integer("length", length)
        self._slot.use(lambda sequence: call("dnk_sequence_rewind", sequence, kept))
        _withdraw_cancel(self._slot)

    def cancel(self) -> None:
        """From any thread, makes the call that is running the model raise CancelledError, within one chunk.

        If none is, the next one does, unless a rewind or the end of a reply comes first.
        """
        self._slot.cancel_requested = True
        self._slot.nudge()

    def save(self, path: arguments.Path, data: bytes = b"") -> None:
        """Writes the sequence, with `data` of your own, such as a chat's messages."""
        name, extra, report = arguments.path("the path", path), memoryview(data).tobytes(), dnk_saved()
        self._slot.use(lambda sequence: call("dnk_sequence_save", sequence, name, extra, len(extra), report))
        if report.note:
            log.warning("%s", text_of(report.note))

    def restore(self, path: arguments.Path) -> bytes:
        """Makes it hold what was saved from the same model, on any device, and gives the file's `data`."""
        name, data, size, report = arguments.path("the path", path), Owned(), ctypes.c_size_t(), dnk_saved()

        def read(sequence: Owned) -> None:
            call("dnk_saved_data", name, data.out, size)
            call("dnk_sequence_restore", sequence, name, report)

        self._slot.use(read)
        if report.note:
            log.warning("%s", text_of(report.note))
        return data.read(size)

    def close(self) -> None:
        """Frees the cache. A call that is running on another thread stops, with ClosedError."""
        self._slot.close()

    def _model(self) -> Owned:
        return self._slot.handle and self._owner._model()

    def _longest_prompt(self) -> int:
        return 0 if self._slot.shifts else self._owner.info.context

    def _lend(self) -> Loan:
        return Loan(self._slot, _withdraw_cancel)
