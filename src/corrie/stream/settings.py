"""A pipeline's settings, and the checks that rollups, clients and sources use for theirs."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from corrie.engine.base.suggestions import closest
from corrie.errors import UsageError
from corrie.runtime import durations

TOO_DEEP = "the expression is nested too deeply"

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


@contextmanager
def error_context(key: str) -> Iterator[None]:
    """Puts the setting's name in front of the message of any `UsageError` in the block."""
    try:
        yield
    except (UsageError, RecursionError) as error:
        cause = error if isinstance(error, UsageError) else UsageError(TOO_DEEP)
        joint = "." if hasattr(error, "has_key") else ": "
        blamed = type(cause)(f"{key}{joint}{cause}")
        blamed.has_key = True  # type: ignore[attr-defined]
        raise blamed from None


def suggestion(name: str, known: Iterable[str]) -> str:
    known = list(known)
    meant = closest(name, known)
    return f"did you mean {meant}?" if meant else f"choose from {', '.join(known)}"


def checked_count(key: str, given: object) -> int:
    with error_context(key):
        if type(given) is not int or given < 1:
            raise UsageError(f"expected a count from 1 up, not {given!r:.40}")
        return given


def checked_names(key: str, given: object) -> list[str]:
    """One name is accepted in place of a list."""
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    with error_context(key):
        if not all(isinstance(name, str) for name in names):
            raise UsageError(f"expected a list of names, not {given!r:.60}")
    return list(dict.fromkeys(map(str, names)))


def checked_seconds(key: str, given: object, least: float) -> float:
    with error_context(key):
        seconds = durations.seconds_in(given)
        if seconds is None or not least <= seconds <= _LONGEST_SECONDS:
            raise UsageError(
                f'expected seconds, up to a day, or a span such as "5s", not {given!r}'
            )
        return float(seconds)


def checked_timeout(given: durations.Duration | None) -> float | None:
    """Returns `None` for no limit. What is left until a deadline may be negative or infinite."""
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


def checked_token(token: object) -> str:
    if not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
        raise UsageError("a token is printable ASCII with no spaces, and is not empty")
    return token
