"""A pipeline's settings, checked."""

from __future__ import annotations

import threading
from dataclasses import dataclass

from corrie.errors import UsageError
from corrie.runtime import durations
from corrie.stream.compiler.expressions import error_context

_LONGEST_SECONDS = 86_400


@dataclass(frozen=True)
class Settings:
    save_rows: int
    save_seconds: float
    publish_seconds: float
    max_bytes: int
    drops: bool
    keep_versions: int | None

    @classmethod
    def of(
        cls,
        save_rows: object,
        save_every: object,
        publish_every: object,
        max_bytes: object,
        on_full: object,
        keep_versions: object,
    ) -> Settings:
        return cls(
            checked_count("save_rows", save_rows),
            checked_seconds("save_every", save_every, 0.001),
            checked_seconds("publish_every", publish_every, 0),
            checked_count("max_bytes", max_bytes),
            drops_when_full(on_full),
            None if keep_versions is None else checked_count("keep_versions", keep_versions),
        )


def checked_count(key: str, given: object) -> int:
    with error_context(key):
        if type(given) is not int or given < 1:
            raise UsageError(f"expected a count from 1 up, not {given!r:.40}")
        return given


def checked_seconds(key: str, given: object, least: float) -> float:
    with error_context(key):
        seconds = durations.seconds_in(given)
        if seconds is None or not least <= seconds <= _LONGEST_SECONDS:
            raise UsageError(
                f'expected seconds, up to a day, or a span such as "5s", not {given!r}'
            )
        return float(seconds)


def checked_timeout(given: durations.Duration | None) -> float | None:
    """None is for ever. What is left until a deadline may be below zero, or infinite."""
    seconds: float | None
    if isinstance(given, int | float) and (given < 0 or given > threading.TIMEOUT_MAX):
        seconds = max(given, 0)
    else:
        seconds = durations.checked_seconds("timeout", given)
    return None if seconds is None or seconds > threading.TIMEOUT_MAX else seconds


def drops_when_full(on_full: object) -> bool:
    with error_context("on_full"):
        if on_full not in ("wait", "drop"):
            raise UsageError(f'expected "wait" or "drop", not {on_full!r:.40}')
        return on_full == "drop"
