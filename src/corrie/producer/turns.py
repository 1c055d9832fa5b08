"""Who may use a producer: one thread at a time, in the process that made it, until it is closed."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import UsageError


class Process:
    """The process that made this object."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    @property
    def is_current(self) -> bool:
        return self._pid == os.getpid()

    def require_same(self) -> None:
        if not self.is_current:
            raise UsageError(
                f"this producer belongs to process {self._pid}, and cannot be used after a fork; "
                "publish from that process, or close it there and open a new one here"
            )


class Turns:
    def __init__(self) -> None:
        self.process = Process()
        self.closed = False
        self._lock = threading.RLock()
        self._taken = False

    @contextmanager
    def take(self, *, even_if_closed: bool = False) -> Iterator[None]:
        """Waits for other threads. This thread waiting for itself would never end."""
        self.process.require_same()
        with self._lock:
            if self._taken:
                raise UsageError(
                    "a cycle of this producer is already under way in this thread; "
                    "let its block end first"
                )
            if self.closed and not even_if_closed:
                raise UsageError("the producer is closed; open a new one")
            try:
                self._taken = True
                yield
            finally:
                self._taken = False
