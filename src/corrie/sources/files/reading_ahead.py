"""Reading a file's next batch on a second thread, while the caller works on the one before."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from corrie.engine.base.resources import current

T = TypeVar("T")

_ITEMS_ALONE = 3
"""A small file is done before a thread would pay."""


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
