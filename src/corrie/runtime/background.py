"""A thread that works beside a store until it is stopped."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from corrie.runtime.process import Process


class Background:
    """Stopping takes no lock, as a finalizer may do it; in a forked child it does nothing."""

    def __init__(self, name: str, work: Callable[[Background], None]) -> None:
        self.is_stopped = False
        self._process = Process()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._thread = threading.Thread(
            target=work, args=(self,), name=f"corrie-{name}", daemon=True
        )
        self._thread.start()

    def pause(self, seconds: float | None) -> bool:
        """Sleeps until the time is up or it is woken, and says whether to go on."""
        if not self.is_stopped:
            with suppress(Empty):
                self._wakeups.get(timeout=seconds)
        return not self.is_stopped

    def wake(self) -> None:
        if self._wakeups.empty():
            self._wakeups.put(None)

    def stop(self, wait_seconds: float) -> None:
        if self._process.is_current and not self.is_stopped:
            self.is_stopped = True
            self.wake()
            if self._thread is not threading.current_thread():
                self._thread.join(wait_seconds)
