"""Versions and callbacks, which producers, consumers and commands all take alike."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable
from typing import Any, TypeVar

from corrie.errors import UsageError

F = TypeVar("F")


def checked_version(version: Any) -> int:
    """Text is fine, as that is how a version travels in JSON. A float has lost its last digits."""
    if isinstance(version, str) and version.isascii() and version.isdigit():
        return int(version)
    if isinstance(version, bool) or not hasattr(version, "__index__"):
        raise UsageError(f"a version is an int, not {version!r}")
    return operator.index(version)


def checked_callback(callback: F, role: str) -> F:
    """Nothing would await a coroutine, and as a validator's verdict it would count as true."""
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
