"""Who may use a producer: one thread at a time, in the process that made it, until it is closed."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import UsageError
from corrie.runtime.process import Process


def require_owner(process: Process) -> None:
    if not process.is_current:
        raise UsageError(
            f"this producer belongs to process {process.pid}, and cannot be used after a fork; "
            "publish from that process, or close it there and open a new one here"
        )


class CycleLock:
    def __init__(self) -> None:
        self.process = Process()
        self.closed = False
        self._lock = threading.RLock()
        self._taken = False

    @contextmanager
    def take(self, *, even_if_closed: bool = False) -> Iterator[None]:
        """Waits for other threads. This thread waiting for itself would never end."""
        require_owner(self.process)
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
