"""Lets Ctrl-C through during a long call.

Python runs a signal's handler on the main thread, and only between calls into C. So the main thread gives such a call
to another thread, and waits where it can be interrupted.
"""

import _thread
import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.05  # A signal that the system gives to another thread does not end a wait.


class _Job(Generic[T]):
    """Made of bare locks and flags: an exception at the wrong moment can leave a threading.Event locked for good."""

    result: T

    def __init__(self, work: Callable[[], T]) -> None:
        self.work = work
        self.errors: list[BaseException] = []
        self.began = self.ended = self.unwanted = False
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> None:
        self.began = True
        try:
            if not self.unwanted:
                self.result = self.work()
        except BaseException as error:
            if not self.unwanted:
                self.errors.append(error)
        del self.work
        self.ended = True
        self.running.release()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.ended and time.monotonic() < deadline:
            self.running.acquire(timeout=_POLL_SECONDS)


def interruptible(work: Callable[[], T], stop: Callable[[], None], patience: float = math.inf) -> T:
    """Runs `work`. If a signal's handler raises meanwhile, calls `stop` and waits `patience` seconds for it to end.

    A second interruption ends that wait too. So `work` must hold whatever it uses.
    """
    if threading.get_ident() != threading.main_thread().ident:
        return work()
    job = _Job(work)
    try:
        _thread.start_new_thread(job.run, ())
        job.wait(math.inf)
    except BaseException:
        job.unwanted = True
        stop()
        if job.began:
            job.wait(patience)
        raise
    if job.errors:
        raise job.errors.pop()  # Popped, or the error and the job would keep each other alive.
    return job.result
