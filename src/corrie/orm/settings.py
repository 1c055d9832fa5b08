"""The settings that both adapters take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from corrie.consumer import Consumer
from corrie.engine.base.suggestions import nearest
from corrie.errors import UsageError
from corrie.runtime.durations import seconds_in

DEFAULTS: Mapping[str, Any] = {
    "store": None,
    "announcer": None,
    "wait": 1,
    "when_behind": "stale",
    "max_silence": None,
    "consumer": {},
    "replicator": {},
}

_NOT_FOR_USERS = {"store", "announcer", "follow", "version", "wait", "timeout"}
_REPLICATOR_OPTIONS = ("database", "name", "compression", "keep", "keep_for")


class Settings(NamedTuple):
    store: Any
    """None means the application's own database."""
    announcer: Any
    wait_seconds: float
    fails_when_behind: bool
    max_silence_seconds: float | None
    consumer: Mapping[str, Any]
    replicator: Mapping[str, Any]


def checked_settings(given: Mapping[str, Any], spelt: Callable[[str], str]) -> Settings:
    """`spelt` gives a setting's name as the user writes it."""

    def seconds(name: str) -> float:
        if (found := seconds_in(given[name])) is None:
            raise UsageError(
                f'{spelt(name)} takes seconds, a timedelta or text such as "2s", '
                f"not {given[name]!r:.60}"
            )
        return found

    def options(name: str, known: set[str]) -> dict[str, Any]:
        if not isinstance(given[name], Mapping):
            raise UsageError(f"{spelt(name)} is a dict of options, not {given[name]!r:.60}")
        for option in given[name].keys() - known:
            raise UsageError(f"{spelt(name)} takes no {option!r}{nearest(str(option), known)}")
        return dict(given[name])

    if given["when_behind"] not in ("stale", "fail"):
        raise UsageError(
            f'{spelt("when_behind")} is "stale" or "fail", not {given["when_behind"]!r:.60}'
        )
    return Settings(
        store=given["store"],
        announcer=given["announcer"],
        wait_seconds=seconds("wait"),
        fails_when_behind=given["when_behind"] == "fail",
        max_silence_seconds=None if given["max_silence"] is None else seconds("max_silence"),
        consumer=options("consumer", set(inspect.signature(Consumer).parameters) - _NOT_FOR_USERS),
        replicator=options("replicator", set(_REPLICATOR_OPTIONS)),
    )
