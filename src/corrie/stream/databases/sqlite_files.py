"""Which SQLite files this process has open, and whose turn it is to write to each."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import UsageError
from corrie.runtime.process import Process
from corrie.stream.databases.protocols import Queued

_TURN_SECONDS = 0.2

_uses: set[FileUse] = set()
_turns: dict[str, threading.Lock] = {}


class FileUse:
    """One open connection."""

    def __init__(self, path: str) -> None:
        self._name, self.path, self.process = path, os.path.realpath(path), Process()
        self._turn = _turns.setdefault(self.path, threading.Lock())
        _uses.add(self)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Without turns, a long save would look like an outage to the process's other writers."""
        if not self._turn.acquire(timeout=_TURN_SECONDS):
            raise Queued(f"{self._name} is locked by another save of this process")
        try:
            yield
        finally:
            self._turn.release()

    def end(self) -> None:
        _uses.discard(self)


def check_not_inherited(path: str) -> None:
    """A child inherits SQLite's record of its locks on a file, but not the locks.

    So the parent would take itself for the last user, and delete the log with the child's saves.
    """
    real_path = os.path.realpath(path)
    for use in list(_uses):
        if use.path == real_path and not use.process.is_current:
            raise UsageError(
                f"process {use.process.pid} had {path} open when it forked, so SQLite would lose "
                "what this one saves there; fork before opening it, start the child with spawn, "
                "or send events through a Client"
            )
