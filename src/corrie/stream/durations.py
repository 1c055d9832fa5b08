"""Spans of time as a rollup spells them, and the buckets that they cut. All in microseconds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from corrie.errors import UsageError

SECOND = 1_000_000
DAY = 86_400 * SECOND
ZONE_STEP = 900 * SECOND
"""Every zone's offset has been a multiple of this for decades."""
BEGINNING = -(2**63)
END = 2**63 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY}
_LONGEST = 36_600 * DAY
_EARLIEST_HORIZON = -700_000 * DAY
"""In the year 53, safely within what a `datetime` holds."""


def micros_of(span: object) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,9})([smhd])", span) if isinstance(span, str) else None
    if match is None or int(match[1]) * _UNITS[match[2]] > _LONGEST:
        raise UsageError(
            f'{span!r:.40} is not a span such as "30s", "5m", "1h" or "7d", of at most 100 years'
        )
    return int(match[1]) * _UNITS[match[2]]


def datetime_of(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=micros)


def zone_of(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise UsageError(f'{name!r:.60} is not a known zone, such as "Europe/Paris"') from None


@dataclass(frozen=True)
class Width:
    label: str
    micros: int
    """0 for a running total."""
    zone: ZoneInfo | None = None
    """For whole days, whose midnights are this zone's."""
    keep_micros: int | None = None

    def bucket_of(self, micros: int) -> int:
        if self.zone is None:
            return micros - micros % self.micros if self.micros else 0
        day = datetime_of(micros).astimezone(self.zone).toordinal()
        days_in = (day - EPOCH.toordinal()) % (self.micros // DAY)
        first = date.fromordinal(max(day - days_in, 2))  # Day 1 of a zone may begin in year 0.
        midnight = datetime(first.year, first.month, first.day, tzinfo=self.zone)
        return (midnight - EPOCH) // timedelta(microseconds=1)

    def horizon(self, watermark: int) -> int:
        """The first bucket that has not expired."""
        if self.keep_micros is None or watermark - self.keep_micros < _EARLIEST_HORIZON:
            return BEGINNING
        return self.bucket_of(watermark - self.keep_micros)
