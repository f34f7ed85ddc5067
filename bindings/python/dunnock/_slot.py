"""The library's sequence, made safe to share, cancel and close from any thread."""

import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from ._errors import BusyError, CancelledError
from ._interrupts import interruptible
from ._native import Owned, call, library, usable
from ._structs import dnk_sequence_options

T = TypeVar("T")


class Slot:
    """Whoever wants a call stopped first records why, and then nudges the library.

    A nudge that comes late cancels the next call instead. That call finds no reason to stop, and starts again.
    """

    def __init__(self, model: Owned, options: dnk_sequence_options) -> None:
        handle = Owned(library.dnk_sequence_destroy)
        call("dnk_sequence_create", model, options, handle.out)
        self._handle: Owned | None = handle
        self._lock = threading.Lock()
        self.shifts: bool = options.shift
        self.cancel_requested = False

    @property
    def handle(self) -> Owned:
        return usable(self._handle, "sequence or its model")

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    def nudge(self) -> None:
        if (handle := self._handle) is not None:
            library.dnk_sequence_cancel(handle)

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            library.dnk_sequence_cancel(handle)

    def use(self, work: Callable[[Owned], T]) -> T:
        """For a call that does not run the model."""
        handle = self.handle
        if self.busy:
            raise BusyError("another call is using this sequence; give each thread a sequence of its own")
        with self._lock:  # Unlike acquire(blocking=False), this leaves Ctrl-C no moment to skip the release.
            return work(handle)

    def run(self, work: Callable[[Owned], T], unwanted: Callable[[], bool] = bool, brief: bool = False) -> T:
        """For a call that runs the model, and can start again. A `brief` one is not worth a thread."""
        interrupted = False

        def attempt(handle: Owned) -> T:
            while handle is self.handle and not (self.cancel_requested or interrupted or unwanted()):
                with contextlib.suppress(CancelledError):
                    return work(handle)
            self.cancel_requested = False
            raise CancelledError("cancelled")

        def stop() -> None:
            nonlocal interrupted
            interrupted = True
            self.nudge()

        return self.use(attempt) if brief else interruptible(lambda: self.use(attempt), stop)
