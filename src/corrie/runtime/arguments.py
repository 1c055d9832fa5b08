"""Checks of the version and callback arguments that producers, consumers and commands share."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable
from typing import Any, TypeVar

from corrie.errors import UsageError

F = TypeVar("F")


def checked_version(version: Any) -> int:
    """Accepts text, as versions are strings in JSON, but no float, which has lost digits."""
    if isinstance(version, str) and version.isascii() and version.isdigit():
        return int(version)
    if isinstance(version, bool) or not hasattr(version, "__index__"):
        raise UsageError(f"a version is an int, not {version!r}")
    return operator.index(version)


def checked_callback(callback: F, role: str) -> F:
    """Refuses a coroutine function: it is never awaited, so as a validator it would not run."""
    if not callable(callback):
        raise UsageError(f"a {role} is a function, not {callback!r:.60}")
    if any(map(inspect.iscoroutinefunction, (callback, type(callback).__call__))):
        hint = ", or use `async for ... in consumer.changes()`" if role == "subscriber" else ""
        raise UsageError(f"a {role} is never awaited; make it a plain function{hint}")
    return callback


def checked_callbacks(callbacks: Iterable[F], role: str) -> tuple[F, ...]:
    if not isinstance(callbacks, Iterable):
        raise UsageError(f"{role}s= takes a list of functions")
    return tuple(checked_callback(callback, role) for callback in callbacks)
