"""Versions, times and callbacks, which producers, consumers and commands all take alike."""

from __future__ import annotations

import inspect
import math
import operator
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

from corrie.errors import UsageError

Duration: TypeAlias = float | str | timedelta
"""Seconds, or text such as `"30s"`."""

F = TypeVar("F")

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([0-9]{1,8}(?:\.[0-9]+)?)([smhdw])")


def checked_version(version: Any) -> int:
    """Text is fine, as that is how a version travels in JSON. A float has lost its last digits."""
    if isinstance(version, str) and version.isascii() and version.isdigit():
        return int(version)
    if isinstance(version, bool) or not hasattr(version, "__index__"):
        raise UsageError(f"a version is an int, not {version!r}")
    return operator.index(version)


def seconds_in(text: str) -> float | None:
    """`None` unless the text is a duration such as `30s`, `15m`, `12h`, `7d` or `2w`."""
    match = _DURATION.fullmatch(text)
    return None if match is None else float(match[1]) * _UNIT_SECONDS[match[2]]


def checked_seconds(setting: str, given: Duration | None) -> float | None:
    if given is None:
        return None
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    found = seconds_in(seconds) if isinstance(seconds, str) else seconds
    if isinstance(found, bool) or not isinstance(found, int | float) or not 0 <= found < math.inf:
        raise UsageError(
            f'{setting}= takes seconds, a timedelta or text such as "30s", not {given!r:.60}'
        )
    return found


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
