"""Waiting for a condition, in a way that a signal cannot break.

A signal handler may raise, or call back in, between any two lines of `threading.Condition`, which
then keeps its lock for good. This holds no lock, and `SimpleQueue` is reentrant.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue


class Wakeups:
    def __init__(self) -> None:
        self._waiters: set[SimpleQueue[None]] = set()

    def notify_all(self) -> None:
        for waiter in self._waiters.copy():
            if waiter.empty():
                waiter.put(None)

    def wait_for(self, is_done: Callable[[], object], timeout: float | None) -> bool:
        """Whoever makes `is_done` true calls `notify_all` afterwards."""
        start = time.monotonic()
        waiter: SimpleQueue[None] = SimpleQueue()
        try:
            self._waiters.add(waiter)
            while not is_done():
                left = threading.TIMEOUT_MAX if timeout is None else timeout
                if (left := left - (time.monotonic() - start)) <= 0:
                    return False
                with suppress(Empty):
                    waiter.get(timeout=min(left, 86_400))
            return True
        finally:
            self._waiters.discard(waiter)
