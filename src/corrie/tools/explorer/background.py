"""Work that a page may stop waiting for, and results that several pages share."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from corrie.runtime import env

T = TypeVar("T")


class SingleTask(Generic[T]):
    """Runs one piece of work at a time. Whoever comes meanwhile gets the one under way."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._future: Future[T] | None = None

    def join(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        with self._lock:
            if self._future is None or self._future.done():
                self._future = future
                env.start_task(self._name, run)
            return self._future


class RecentResults:
    """Unlike `lru_cache`, it keeps a key and not the arguments, which may hold whole states."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._lock = threading.Lock()
        self._results: OrderedDict[Hashable, Any] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                known: T = self._results[key]
                return known
        result = compute()
        with self._lock:
            self._results[key] = result
            if len(self._results) > self._most:
                self._results.popitem(last=False)
        return result
