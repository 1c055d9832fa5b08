"""Lets sync and async callers share one coroutine, and so the decisions in it.

Such a coroutine takes `is_async`. If that is false, it makes blocking calls and never suspends.
"""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def result_of(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs it on this thread, with no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise AssertionError("a coroutine suspended although is_async was false")
