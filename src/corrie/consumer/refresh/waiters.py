"""Futures that wait for a state."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TypeAlias

from corrie.consumer.refresh.threads import Threads
from corrie.engine.state import State
from corrie.engine.tables.lookup import Latest

StateTest: TypeAlias = Callable[[State], bool]


class VersionWaiters:
    def __init__(self, threads: Threads, latest: Latest) -> None:
        self._threads = threads
        self._latest = latest
        self._waiting: dict[Future[State], StateTest] = {}
        self._ended: BaseException | None = None

    def when(self, test: StateTest) -> Future[State]:
        """The first state from now on that passes `test`. Cancel the future to stop waiting."""
        future: Future[State] = Future()
        with self._threads.lock:
            state = self._latest.state
            if state is not None and test(state):
                future.set_result(state)
            elif self._ended is not None:
                future.set_exception(self._ended)
            else:
                self._waiting[future] = test
                future.add_done_callback(self._forget)
        return future

    def notify(self, state: State) -> None:
        for future, test in self._current():
            if test(state):
                with suppress(InvalidStateError):
                    future.set_result(state)

    def end(self, error: BaseException) -> None:
        """No more states will come."""
        self._ended = self._ended or error
        for future, _ in self._current():
            with suppress(InvalidStateError):
                future.set_exception(error)

    def _current(self) -> list[tuple[Future[State], StateTest]]:
        with self._threads.lock:
            return list(self._waiting.items())

    def _forget(self, future: Future[State]) -> None:
        with self._threads.lock:
            del self._waiting[future]
