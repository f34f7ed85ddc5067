"""A reply in the making."""

import threading
from collections.abc import Callable, Iterator
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass
from typing import Self

from ._arguments import Tokens
from ._errors import BusyError, CancelledError
from ._native import Owned, call, library
from ._results import Piece, Reply, copy_piece, join_pieces
from ._slot import Slot
from ._structs import dnk_piece, dnk_reply_options


@dataclass(frozen=True)
class Loan:
    """A slot for the length of one reply."""

    slot: Slot
    give_back: Callable[[Slot], None]


class Stream(Iterator[Piece]):
    """Gives a piece for each token. The model runs only while the next is being asked for.

    As with a generator, an exception ends it, and it may simply be dropped.
    """

    _loans: tuple[Loan, ...] = ()

    def __init__(self, prompt: Tokens, options: dnk_reply_options, loans: tuple[Loan, ...]) -> None:
        """Use `chat` or `complete`. A second loan is the draft's."""
        self._prompt = prompt
        self._options = options
        self._lock = threading.Lock()
        self._reply: Owned | None = None
        self._pieces: list[Piece] = []
        self._cached = c_size_t()
        self._closed = False
        self._loans = loans

    @property
    def reply(self) -> Reply:
        """What has been generated so far."""
        return join_pieces(self._pieces, len(self._prompt), self._cached.value)

    def __next__(self) -> Piece:
        if self._lock.locked():
            raise BusyError("another call is reading this stream")
        try:
            with self._lock:
                return self._advance()
        except CancelledError:
            if self._closed:
                raise StopIteration from None
            self._closed = True
            raise
        except BaseException:
            self._closed = True
            raise
        finally:
            if self._closed:
                self.close()

    def close(self) -> None:
        """Ends the iteration. Any thread may call this, even while the prompt is running."""
        self._closed = True
        if self._lock.locked():  # The reader closes again on its way out.
            for loan in self._loans[:1]:
                loan.slot.nudge()
            return
        with self._lock:
            loans, self._loans, self._reply = self._loans, (), None
        if loans and not loans[0].slot.busy:  # After a second Ctrl-C, a step may still be running.
            for loan in loans:
                loan.give_back(loan.slot)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._loans:
            self.close()

    def _advance(self) -> Piece:
        if self._closed:
            raise StopIteration
        slot, *drafts = (loan.slot for loan in self._loans)
        if self._reply is None:
            self._reply = self._start(slot, drafts[0].handle if drafts else None)
        reply, pieces = self._reply, self._pieces
        with_logprob = self._options.logprobs or self._options.top_logprobs > 0

        def step(_: Owned) -> None:
            lent = dnk_piece()
            call("dnk_reply_next", reply, lent)
            pieces.append(copy_piece(lent, with_logprob))

        # A shift may run the whole context again, and a draft has the prompt still to read.
        slot.run(step, lambda: self._closed, brief=not (slot.shifts or drafts))
        if pieces[-1].finish_reason:
            self._closed = True
        return pieces[-1]

    def _start(self, slot: Slot, draft: Owned | None) -> Owned:
        reply = Owned(library.dnk_reply_destroy)

        def prefill(sequence: Owned) -> None:
            call("dnk_sequence_assign", sequence, self._prompt, len(self._prompt), self._cached)
            call("dnk_sequence_logits", sequence, c_void_p())
            self._options.draft = draft and draft.out
            call("dnk_reply_create", sequence, self._options, reply.out)

        slot.run(prefill, lambda: self._closed)
        return reply
