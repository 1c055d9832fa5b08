"""The clock, sleeping, threads and randomness, behind one object that a simulator can replace.

Producers, consumers and pipelines call the functions here, and never `time`, `random` or
`threading.Thread`; ruff checks that. Work that repeats is written as a step function, which does
one round and returns how long to wait before the next. The real `Env` runs each such loop on a
thread. A simulator can instead call the steps one at a time, in any order.
"""

from __future__ import annotations

import os
import random
import threading
import time as clock
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Protocol, TypeAlias

from corrie.runtime.process import Process

Step: TypeAlias = Callable[[], float | None]
"""Returns the seconds until its next call, `math.inf` to wait for a wake-up, or `None` to end."""


class Loop(Protocol):
    """`wake` and `stop` take no lock, so a finalizer or a signal handler may call them."""

    def wake(self) -> None:
        """Brings the next step forward. During a step, it ends the wait that follows."""

    def stop(self) -> None:
        """No more steps begin."""

    def join(self, timeout_seconds: float | None = None) -> None:
        """Waits for the loop to end. A step that calls this does not wait for itself."""


class Task(Protocol):
    def is_alive(self) -> bool: ...
    def join(self, timeout: float | None = None) -> None: ...


class Env:
    # Not the global generator: workers that all seed that one would all pick the same delays.
    _random = random.SystemRandom()

    def time(self) -> float:
        return clock.time()

    def monotonic(self) -> float:
        return clock.perf_counter()

    def sleep(self, seconds: float) -> None:
        clock.sleep(seconds)

    def uniform(self, low: float, high: float) -> float:
        return self._random.uniform(low, high)

    def random_bytes(self, count: int) -> bytes:
        return os.urandom(count)

    def has_signals(self) -> bool:
        return True

    def start_task(self, name: str, work: Callable[[], object], is_daemon: bool) -> Task:
        thread = threading.Thread(target=work, name=f"corrie-{name}", daemon=is_daemon)
        thread.start()
        return thread

    def start_loop(self, name: str, step: Step, delay_seconds: float) -> Loop:
        return _ThreadLoop(name, step, delay_seconds)


_current = Env()


@contextmanager
def using(replacement: Env) -> Iterator[None]:
    """Replaces the environment of the whole process."""
    global _current
    previous, _current = _current, replacement
    try:
        yield
    finally:
        _current = previous


def is_replaced() -> bool:
    return type(_current) is not Env


def time() -> float:
    """Seconds since the epoch. It may jump."""
    return _current.time()


def monotonic() -> float:
    """Seconds, for deadlines and for timing."""
    return _current.monotonic()


def sleep(seconds: float) -> None:
    _current.sleep(seconds)


def uniform(low: float, high: float) -> float:
    return _current.uniform(low, high)


def random_bytes(count: int) -> bytes:
    return _current.random_bytes(count)


def has_signals() -> bool:
    """Whether a signal handler may interrupt the main thread. Under a simulator, none does."""
    return _current.has_signals()


def start_task(name: str, work: Callable[[], object], *, is_daemon: bool = True) -> Task:
    """Runs `work` once, beside the caller. Only a daemon does not hold up the exit."""
    return _current.start_task(name, work, is_daemon)


def start_loop(name: str, step: Step, delay_seconds: float = 0) -> Loop:
    """Calls `step` after the delay, and again while it asks. It never holds up the exit."""
    return _current.start_loop(name, step, delay_seconds)


class _ThreadLoop:
    def __init__(self, name: str, step: Step, delay_seconds: float) -> None:
        self._is_stopped = False
        self._process = Process()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._thread = threading.Thread(
            target=self._run, args=(step, delay_seconds), name=f"corrie-{name}", daemon=True
        )
        self._thread.start()

    def wake(self) -> None:
        # A forked child has no such thread, and its parent's may have held the queue's lock.
        if self._process.is_current and self._wakeups.empty():
            self._wakeups.put(None)

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def join(self, timeout_seconds: float | None = None) -> None:
        if self._process.is_current and self._thread is not threading.current_thread():
            self._thread.join(timeout_seconds)

    def _run(self, step: Step, seconds: float | None) -> None:
        while seconds is not None and not self._is_stopped:
            if seconds > 0:
                with suppress(Empty):
                    is_endless = seconds > threading.TIMEOUT_MAX
                    self._wakeups.get(timeout=None if is_endless else seconds)
            if not self._is_stopped:
                seconds = step()
