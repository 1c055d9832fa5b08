"""Bucket widths and other spans of time. All times and spans are in microseconds."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

from corrie.errors import UsageError
from corrie.runtime import env
from corrie.runtime.durations import UNIT_SECONDS, seconds_in

Moment: TypeAlias = datetime | date | str

SECOND = 1_000_000
DAY = 86_400 * SECOND
ZONE_STEP = 900 * SECOND
"""Every time zone's offset from UTC has been a multiple of this for decades."""
BEGINNING = -(2**63)
END = 2**63 - 1
EARLIEST = -700_000 * DAY
"""This is in the year 53, safely within the range of a `datetime`."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MICROSECOND = timedelta(microseconds=1)
_LONGEST_SECONDS = 36_600 * 86_400


def micros_of(span: object) -> int:
    seconds = seconds_in(span)
    if seconds is None or not 1 / SECOND <= seconds <= _LONGEST_SECONDS:
        raise UsageError(
            f'{span!r:.40} is not a span such as "30s", "5m", "1h" or "7d", of at most 100 years'
        )
    return round(seconds * SECOND)


def label_of(width: object) -> str:
    """The width as it is written in the names of tables and types.

    A whole count of a unit keeps its spelling, because "60s" and "1m" name different tables.
    """
    seconds, rest = divmod(micros_of(width), SECOND)
    if rest:
        raise UsageError(f"{width!r:.40} is not a whole number of seconds, as a width must be")
    if isinstance(width, str) and re.fullmatch(r"[1-9][0-9]*[a-z]", width):
        return str(width)
    unit = next(it for it in "dhms" if seconds % UNIT_SECONDS[it] == 0)
    return f"{seconds // UNIT_SECONDS[unit]}{unit}"


def now_micros() -> int:
    return int(env.time() * SECOND)


def datetime_of(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=micros)


def moment_of(given: object) -> int:
    """The bound of a range. As in an event, a time without a zone is in UTC."""
    with suppress(ValueError):
        given = datetime.fromisoformat(given) if isinstance(given, str) else given
    if not isinstance(given, date) or given != given or not 100 <= given.year <= 9000:
        raise UsageError(
            f'expected a datetime, or text such as "2024-03-01T12:00Z", not {given!r:.60}'
        )
    time = given if isinstance(given, datetime) else datetime(given.year, given.month, given.day)
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - EPOCH) // _MICROSECOND


def time_text(micros: int) -> str:
    """For a message."""
    return datetime_of(micros).isoformat().replace("+00:00", "Z")


def zone_of(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise UsageError(f'{name!r:.60} is not a known zone, such as "Europe/Paris"') from None


@dataclass(frozen=True)
class Width:
    """One of a rollup's bucket widths, which has a table of its own."""

    label: str
    micros: int
    """It is 0 for a running total, which has a single bucket."""
    zone: ZoneInfo | None = None
    """For a width of whole days, the zone at whose midnights the buckets start."""
    keep_micros: int | None = None

    def bucket_of(self, micros: int) -> int:
        if self.zone is None:
            return micros - micros % self.micros if self.micros else 0
        day = datetime_of(micros).astimezone(self.zone).toordinal()
        days_in = (day - EPOCH.toordinal()) % (self.micros // DAY)
        first = date.fromordinal(max(day - days_in, 2))  # Day 1 of a zone may begin in year 0.
        midnight = datetime(first.year, first.month, first.day, tzinfo=self.zone)
        return (midnight - EPOCH) // _MICROSECOND

    def after(self, micros: int) -> int:
        """The start of the next bucket."""
        # Where clocks change, a day may be longer or shorter than 24 hours.
        slack = 0 if self.zone is None else DAY // 2
        return self.bucket_of(self.bucket_of(micros) + self.micros + slack)

    def rounded_up(self, micros: int) -> int:
        return self.after(micros - 1)

    def horizon(self, watermark: int) -> int:
        """The first bucket that has not expired."""
        if self.keep_micros is None or watermark - self.keep_micros < EARLIEST:
            return BEGINNING
        return self.bucket_of(watermark - self.keep_micros)
