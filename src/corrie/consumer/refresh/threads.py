"""The one place where a consumer's threads and locks are made.

The other parts reach them through the `Runtime` each time and keep none, so that all can be
replaced at once. Threads are daemons: a consumer never keeps its process from ending.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")


class Runtime:
    def __init__(self, *, follows: bool, executor: Executor | None) -> None:
        self.follows = follows
        self.executor = executor
        self._make_locks()

    def after_fork(self) -> None:
        was_closed = self.closed.is_set()
        self.executor = None  # Its threads did not come along.
        self._make_locks()
        if was_closed:
            self.closed.set()

    def _make_locks(self) -> None:
        self.refreshing = threading.RLock()
        """Held for a whole refresh, store calls included."""
        self.lock = threading.RLock()
        """Held for moments, and never over a store call or a user's code."""
        self.closed = threading.Event()
        self._wakeups: SimpleQueue[None] = SimpleQueue()

    def spawn(self, name: str, work: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=work, name=f"corrie-{name}", daemon=True)
        thread.start()
        return thread

    def submit(self, name: str, work: Callable[[], T]) -> Future[T]:
        """Runs `work` on a thread of its own, which the caller need not wait for."""
        future: Future[T] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

        self.spawn(name, run)
        return future

    def execute(self, work: Callable[[], T]) -> T:
        """Runs a background refresh, on the caller's executor if there is one."""
        return work() if self.executor is None else self.executor.submit(work).result()

    def wake(self) -> None:
        """Ends the follower's `doze`. Safe in a finalizer, which may interrupt any code."""
        if self._wakeups.empty():
            self._wakeups.put(None)

    def doze(self, seconds: float) -> None:
        with suppress(Empty):
            self._wakeups.get(timeout=seconds)
