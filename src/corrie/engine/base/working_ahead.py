"""Making the next items on other threads, while the caller works on the one before."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from corrie.engine.base.resources import current

T = TypeVar("T")
R = TypeVar("R")

_ITEMS_ALONE = 3
"""A short job is done before a thread would pay."""


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, and the same error after them. One thread at a time advances `items`."""
    yield from islice(items, _ITEMS_ALONE if current().thread_count > 1 else None)
    if not (found := list(islice(items, 1))):
        return
    with ThreadPoolExecutor(1, "corrie-read") as thread:
        while found:
            coming = thread.submit(list[T], islice(items, 1))
            yield found.pop()
            found = coming.result()


def map_ahead(function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """Like `map`, with the calls on all cores. Only the caller's thread advances `items`."""
    count = current().thread_count
    yield from map(function, islice(items, _ITEMS_ALONE if count > 1 else None))
    coming: deque[Future[R]] = deque()
    with ThreadPoolExecutor(count, "corrie-worker") as threads:
        while True:
            try:
                coming.append(threads.submit(function, next(items)))
            except Exception as end:
                # What was read before an error still counts.
                while coming:
                    yield coming.popleft().result()
                if isinstance(end, StopIteration):
                    return
                raise
            if len(coming) > count:
                yield coming.popleft().result()
