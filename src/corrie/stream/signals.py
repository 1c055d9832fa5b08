"""Keeps signal handlers out of a pipeline's own work.

Python runs a handler in the main thread, between any two instructions. One that raises could leave
a batch half merged, or a lock held, and no `try` can cover every such point. So the main thread
hands that work to another thread and only waits. If it is interrupted, the work still finishes.

The main thread touches only a `SimpleQueue` and plain locks, whose calls are atomic.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from corrie.runtime import env

T = TypeVar("T")


class _Call:
    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work
        self._started, self._pending = threading.Lock(), threading.Lock()
        self._pending.acquire()
        self._result: Any = None
        self._errors: list[BaseException] = []

    def run(self, on_done: Callable[[], None] = lambda: None) -> None:
        """Only the first caller does the work."""
        if self._started.acquire(blocking=False):
            try:
                self._result = self._work()
            except BaseException as error:
                self._errors.append(error)
            on_done()
            self._pending.release()

    def result(self) -> Any:
        self._pending.acquire()
        if self._errors:
            raise self._errors.pop()
        return self._result


class SignalGuard:
    def __init__(self) -> None:
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._spare_threads = threading.Semaphore(0)
        self._threads: list[env.Task] = []
        self._is_closed = not env.has_signals()
        if not self._is_closed:
            self._start_thread()

    def call(self, work: Callable[..., T], *arguments: object) -> T:
        """Runs `work` where no signal handler can interrupt it."""
        if self._is_closed or threading.get_ident() != threading.main_thread().ident:
            return work(*arguments)
        self._calls.put(call := _Call(partial(work, *arguments)))
        # Checked after the put, so that a call is never left behind the threads' last one.
        if self._is_closed:
            call.run()
        result: T = call.result()
        return result

    def close(self) -> None:
        """Its threads end after the calls that wait. Later calls run in their own thread."""
        self._is_closed = True
        self._calls.put(None)

    def join(self) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _start_thread(self) -> None:
        self._threads.append(env.start_task("signal-guard", self._serve))

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            # A call that its caller has left may wait for long, so one thread always stays free.
            if not self._spare_threads.acquire(blocking=False):
                # Python may refuse new threads while it exits.
                with suppress(RuntimeError):
                    self._start_thread()
            call.run(self._spare_threads.release)
            del call  # It may hold a large batch.
        self._calls.put(None)


class SignalSafeCondition:
    def __init__(self) -> None:
        self._waiters: set[SimpleQueue[None]] = set()

    def notify_all(self) -> None:
        for waiter in self._waiters.copy():
            if waiter.empty():
                waiter.put(None)

    def wait_for(self, is_done: Callable[[], object], timeout: float | None) -> bool:
        """Whoever makes `is_done` true calls `notify_all` afterwards."""
        start = env.monotonic()
        waiter: SimpleQueue[None] = SimpleQueue()
        try:
            self._waiters.add(waiter)
            while not is_done():
                left = threading.TIMEOUT_MAX if timeout is None else timeout
                if (left := left - (env.monotonic() - start)) <= 0:
                    return False
                with suppress(Empty):
                    waiter.get(timeout=min(left, 86_400))
            return True
        finally:
            self._waiters.discard(waiter)
