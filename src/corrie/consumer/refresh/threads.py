"""The locks and background threads of one consumer.

The other parts reach them through `Threads` each time and keep none, so that all can be replaced at
once after a fork. Every thread is a daemon: a consumer never keeps its process from ending.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import TypeVar

from corrie.runtime import env

T = TypeVar("T")

_JOIN_SECONDS = 1.0


class Threads:
    def __init__(self, executor: Executor | None) -> None:
        self._executor = executor
        self._follower: env.Loop | None = None
        self._was_woken = self._was_nudged = False
        self._make_locks()

    def after_fork(self) -> None:
        was_closed = self.closed.is_set()
        self._executor = self._follower = None  # Their threads did not come along.
        self._make_locks()
        if was_closed:
            self.closed.set()

    def start_follower(self, step: env.Step, delay_seconds: float) -> None:
        self._follower = env.start_loop("follower", step, delay_seconds)
        if self._was_woken or self._was_nudged:
            self._follower.wake()

    def wake(self) -> None:
        """Brings the follower's next poll forward. Safe in a finalizer."""
        self._was_woken = True
        if self._follower is not None:
            self._follower.wake()

    def nudge(self) -> None:
        """Has the follower work out anew when its next poll is due."""
        self._was_nudged = True
        if self._follower is not None:
            self._follower.wake()

    def was_only_nudged(self) -> bool:
        """Since the last call. The follower asks before it polls, so no wake-up is lost."""
        # A flag is cleared only if it was seen set, as another thread may be setting it.
        if was_nudged := self._was_nudged:
            self._was_nudged = False
        if was_woken := self._was_woken:
            self._was_woken = False
        return was_nudged and not was_woken

    def stop(self) -> None:
        self.closed.set()
        self.wake()

    def join(self) -> None:
        """Does not wait out a store call that hangs; the follower ends when that returns."""
        if self._follower is not None:
            self._follower.join(_JOIN_SECONDS)

    def submit(self, name: str, work: Callable[[], T]) -> Future[T]:
        """Runs `work` on a thread of its own, which the caller need not wait for."""
        future: Future[T] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

        env.start_task(name, run)
        return future

    def execute(self, work: Callable[[], T]) -> T:
        """Runs a background refresh, on the caller's executor if there is one."""
        return work() if self._executor is None else self._executor.submit(work).result()

    def _make_locks(self) -> None:
        self.refreshing = threading.RLock()
        """Held for a whole refresh, store calls included."""
        self.lock = threading.RLock()
        """Held for moments, and never over a store call or a user's code."""
        self.closed = threading.Event()
