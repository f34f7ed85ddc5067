"""Sees which files other processes open."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator
from pathlib import Path

IN_CLOSE_NOWRITE, IN_OPEN = 0x10, 0x20


@contextlib.contextmanager
def opened_in(folder: Path) -> Iterator[list[str]]:
    """After the block, the list has a file's name for each time that it was opened."""
    libc, names = ctypes.CDLL(None), list[str]()
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as watcher:
        # Without the closings between them, two openings would merge.
        assert libc.inotify_add_watch(watcher.fileno(), bytes(folder), IN_OPEN | IN_CLOSE_NOWRITE) >= 0
        yield names
        events = watcher.read(1 << 20) or b""
    while events:
        _, mask, _, size = struct.unpack_from("iIII", events)
        if mask & IN_OPEN and size:
            names.append(os.fsdecode(events[16 : 16 + size].rstrip(b"\0")))
        events = events[16 + size :]
