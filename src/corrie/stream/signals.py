"""Two tools that keep a signal handler from corrupting a pipeline or a client.

Python runs a handler in the main thread, between any two instructions. A handler that raises could
leave a batch half merged or a lock held, and no `try` can cover every such point. So the main
thread touches only a `SimpleQueue` and plain locks here, whose calls are atomic.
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
        """Does the work, unless another thread has already started it."""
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
    """Runs the main thread's work on another thread, where no signal handler runs.

    The main thread only waits. If a handler interrupts that wait, the work still finishes.
    """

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
        # If it was closed just before the put, no thread may be left to take the call.
        if self._is_closed:
            call.run()
        result: T = call.result()
        return result

    def close(self) -> None:
        """Lets the threads end once the queued calls are done. Later calls run directly."""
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
            # An interrupted call may block for a long time, so one thread is always kept free.
            if not self._spare_threads.acquire(blocking=False):
                # Python may refuse new threads while it exits.
                with suppress(RuntimeError):
                    self._start_thread()
            call.run(self._spare_threads.release)
            del call  # It may hold a large batch.
        self._calls.put(None)


class SignalSafeCondition:
    """A condition variable without a lock.

    A handler that raises inside `threading.Condition` can leave its lock held for ever.
    """

    def __init__(self) -> None:
        self._waiters: set[SimpleQueue[None]] = set()

    def notify_all(self) -> None:
        for waiter in self._waiters.copy():
            if waiter.empty():
                waiter.put(None)

    def wait_for(self, is_done: Callable[[], object], timeout: float | None) -> bool:
        """The thread that makes `is_done` true must call `notify_all` afterwards."""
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
