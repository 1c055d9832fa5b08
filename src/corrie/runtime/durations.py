"""The one parser for durations, in arguments, flags and config files alike."""

from __future__ import annotations

import math
import re
from datetime import timedelta
from numbers import Real
from typing import TypeAlias

from corrie.errors import UsageError

Duration: TypeAlias = float | str | timedelta
"""Seconds, or text such as `"30s"`."""

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

_DURATION = re.compile(r"([0-9]{1,10}(?:\.[0-9]+)?)([smhdw])")
_TOO_LONG_SECONDS = timedelta.max.total_seconds()


def seconds_in(given: object) -> float | None:
    """`None` unless it is seconds, a timedelta, or text such as `1.5s`, `15m`, `7d` or `2w`."""
    if type(given) is float or type(given) is int:  # The check for `Real` below is slow.
        return given if 0 <= given < math.inf else None
    if isinstance(given, str):
        if (match := _DURATION.fullmatch(given)) is None:
            return None
        seconds = float(match[1]) * UNIT_SECONDS[match[2]]
        return seconds if seconds < _TOO_LONG_SECONDS else None
    if isinstance(given, timedelta):
        given = given.total_seconds()
    if isinstance(given, bool) or not isinstance(given, Real):
        return None
    # An int stays one, so that a message can show it as it was given.
    number = given if isinstance(given, int) else float(given)
    return number if 0 <= number < math.inf else None


def checked_seconds(setting: str, given: Duration | None) -> float | None:
    if given is None:
        return None
    if (seconds := seconds_in(given)) is None:
        raise UsageError(
            f'{setting}= takes seconds, a timedelta or text such as "30s", not {given!r:.60}'
        )
    return seconds
