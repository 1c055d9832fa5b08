"""Futures that wait for a state."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TypeAlias

from corrie.consumer.loaders.held import Held
from corrie.consumer.refresh.threads import Threads
from corrie.engine.state import State
from corrie.store.format.position import Position

StateTest: TypeAlias = Callable[[State, Position | None], bool]
"""It is given a state, and the position that is held with it."""


class VersionWaiters:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._waiting: dict[Future[State], StateTest] = {}
        self._ended: BaseException | None = None

    def when(self, test: StateTest, held: Held) -> Future[State]:
        """The caller holds `Threads.lock`, so that `held` is not replaced meanwhile."""
        future: Future[State] = Future()
        if held.state is not None and test(held.state, held.position):
            future.set_result(held.state)
        elif self._ended is not None:
            future.set_exception(self._ended)
        else:
            self._waiting[future] = test
            future.add_done_callback(self._forget)
        return future

    def notify(self, held: Held) -> None:
        for future, test in self._current():
            if held.state is not None and test(held.state, held.position):
                with suppress(InvalidStateError):
                    future.set_result(held.state)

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
