"""Arrow columns of times into the fields that store them, one array a field.

Only what Python can read back is accepted: the years 1 to 9999. Nanoseconds are cut to
microseconds, towards the past, with a warning.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.arrow.checks import exactly, refuse, wrong_type

_MILLION = 1_000_000
_DAY_SECONDS = 86_400
_FIRST_SECOND = -62_135_596_800
_LAST_SECOND = 253_402_300_799
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICKS_A_SECOND = {"s": 1, "ms": 1_000, "us": _MILLION, "ns": 1_000_000_000}

_TIME_OF_DAY = r"(?P<clock>[T ][0-9:.]+)"
_ZONE = r"(?P<zone>Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9](?::[0-5][0-9])?)?)$"
_BEYOND_YEARS = "outside the years 1 to 9999"

log = logging.getLogger("corrie.producer")
_cut_fields: ContextVar[set[str]] = ContextVar("cut_fields")


@contextmanager
def warning_once(cut_fields: set[str]) -> Iterator[None]:
    """Within this block, a field whose nanoseconds are cut is warned of only if new to the set."""
    token = _cut_fields.set(cut_fields)
    try:
        yield
    finally:
        _cut_fields.reset(token)


def whole_micros(nanos: pa.Array, where: str) -> pa.Array:
    """Nanoseconds as microseconds, with a warning if any are lost."""
    micros, rest = _floor_divmod(nanos, 1_000)
    if pc.not_equal(rest, 0).true_count:
        _warn_of_cut(where)
    return micros


def _warn_of_cut(where: str) -> None:
    cut_fields = _cut_fields.get(set())
    if where not in cut_fields:
        cut_fields.add(where)
        log.warning("%s has nanoseconds, which are cut to microseconds", where)


def datetimes(column: pa.Array, where: str) -> list[pa.Array]:
    """Microseconds since the epoch, and the offset from UTC in seconds: null if naive."""
    if column.type == pa.large_string():
        return _parse_datetimes(column, where)
    if not types.is_timestamp(column.type):
        raise wrong_type(column, where, "a datetime")
    if column.type.unit == "us" and column.type.tz in (None, "UTC"):
        return _micros_in_utc(column, where)
    seconds, nanos = _split(column)
    _check_years(column, seconds, where)
    micros = pc.add(pc.multiply(seconds, _MILLION), whole_micros(nanos, where))
    if column.type.tz is None:
        return [micros, pa.nulls(len(column), pa.int64())]
    offsets = _offsets(seconds, _zone(column.type.tz, where))
    _check_years(column, pc.add(seconds, offsets), where)
    return [micros, offsets]


def _micros_in_utc(column: pa.Array, where: str) -> list[pa.Array]:
    """The form that databases give. It is stored as it is, which saves twenty calls to Arrow."""
    micros = column.view(pa.int64())
    first, last = _FIRST_SECOND * _MILLION, (_LAST_SECOND + 1) * _MILLION - 1
    _check_range(column, micros, first, last, where, _BEYOND_YEARS)
    if column.type.tz is None:
        return [micros, pa.nulls(len(column), pa.int64())]
    return [micros, pc.multiply(micros, _int64(0))]  # Null stays null.


def java_instants(column: pa.Array, where: str) -> list[pa.Array]:
    seconds, micros = _floor_divmod(_instants(column, where), _MILLION)
    return [seconds, pc.multiply(micros, 1_000)]


def java_dates(column: pa.Array, where: str) -> list[pa.Array]:
    millis, rest = _floor_divmod(_instants(column, where), 1_000)
    refuse(column, pc.not_equal(rest, 0), where, "finer than the milliseconds of Java's Date")
    return [millis]


def durations(column: pa.Array, where: str) -> list[pa.Array]:
    if not types.is_duration(column.type):
        raise wrong_type(column, where, "a timedelta")
    seconds, nanos = _split(column)
    first, last = timedelta.min.days * _DAY_SECONDS, (timedelta.max.days + 1) * _DAY_SECONDS - 1
    _check_range(column, seconds, first, last, where, "too long for a timedelta")
    return [seconds, pc.multiply(whole_micros(nanos, where), 1_000)]


def dates(column: pa.Array, where: str) -> list[pa.Array]:
    if column.type == pa.large_string():
        column = exactly(column, pa.date32(), where, "not a date such as 2024-12-31")
    if types.is_date32(column.type):
        seconds = pc.multiply(column.view(pa.int32()).cast(pa.int64()), _int64(_DAY_SECONDS))
    elif types.is_date64(column.type):
        seconds, _ = _floor_divmod(column.view(pa.int64()), 1_000)
    elif types.is_timestamp(column.type) and column.type.tz is None:  # Dates in JSON and pandas.
        seconds, nanos = _split(column)
        time_of_day = pc.add(_floor_divmod(seconds, _DAY_SECONDS)[1], nanos)
        refuse(column, pc.not_equal(time_of_day, 0), where, "but a date has no time of day")
    else:
        raise wrong_type(column, where, "a date")
    _check_years(column, seconds, where)
    moments = seconds.view(pa.timestamp("s"))
    return [pc.year(moments), pc.month(moments), pc.day(moments)]


def _instants(column: pa.Array, where: str) -> pa.Array:
    micros, offsets = datetimes(column, where)
    naive = pc.and_(column.is_valid(), offsets.is_null())
    refuse(column, naive, where, "with no time zone, but the field holds instants; give it one")
    return micros


def _parse_datetimes(column: pa.Array, where: str) -> list[pa.Array]:
    """From ISO 8601 text. Each value keeps its own offset, which Arrow's parser would drop."""
    zones = pc.extract_regex(column, _TIME_OF_DAY + _ZONE).flatten()[1].dictionary_encode()
    seconds = [_offset_at(_zone(name, where), 0) for name in zones.dictionary.to_pylist()]
    offsets = pa.array(seconds, pa.int64()).take(zones.indices)
    clocks = pc.replace_substring_regex(column, _TIME_OF_DAY + _ZONE, r"\1")
    is_cut = pc.match_substring_regex(clocks, r"\.[0-9]{6}0*[1-9]").true_count
    clocks = pc.replace_substring_regex(clocks, r"(\.[0-9]{6})[0-9]+$", r"\1")
    cause = "not an ISO 8601 datetime, such as 2024-12-31T23:59:59Z"
    wall_micros = exactly(clocks, pa.timestamp("us"), where, cause).view(pa.int64())
    _check_years(column, _floor_divmod(wall_micros, _MILLION)[0], where)
    if is_cut:
        _warn_of_cut(where)
    return [pc.subtract(wall_micros, pc.multiply(offsets.fill_null(0), _MILLION)), offsets]


def _split(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Whole seconds, rounded down, and the nanoseconds left over."""
    ticks_a_second = _TICKS_A_SECOND[column.type.unit]
    seconds, ticks = _floor_divmod(column.view(pa.int64()), ticks_a_second)
    return seconds, pc.multiply(ticks, _TICKS_A_SECOND["ns"] // ticks_a_second)


def _floor_divmod(numbers: pa.Array, divisor: int) -> tuple[pa.Array, pa.Array]:
    by = _int64(divisor)
    quotients = pc.divide(numbers, by)  # Rounds towards zero.
    rests = pc.subtract(numbers, pc.multiply(quotients, by))
    borrow = pc.less(rests, _int64(0)).cast(pa.int64())
    return pc.subtract(quotients, borrow), pc.add(rests, pc.multiply(borrow, by))


@lru_cache(maxsize=64)
def _int64(number: int) -> pa.Scalar:
    """Arrow takes longer to convert an `int` than to compute with a short column."""
    return pa.scalar(number, pa.int64())


def _check_range(
    column: pa.Array, numbers: pa.Array, first: int, last: int, where: str, cause: str
) -> None:
    refuse(
        column,
        pc.or_(pc.less(numbers, _int64(first)), pc.greater(numbers, _int64(last))),
        where,
        cause,
    )


def _check_years(column: pa.Array, seconds: pa.Array, where: str) -> None:
    _check_range(column, seconds, _FIRST_SECOND, _LAST_SECOND, where, _BEYOND_YEARS)


def _zone(name: str, where: str) -> tzinfo:
    if name in ("Z", "UTC"):
        return UTC
    try:
        if fixed := re.fullmatch(r"([+-])(\d\d):?(\d\d)?:?(\d\d)?", name):
            hours, minutes, seconds = (int(part or 0) for part in fixed.groups()[1:])
            offset = timedelta(hours=hours, minutes=minutes, seconds=seconds)
            return timezone(-offset if fixed[1] == "-" else offset)
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise DataError(
            f"{where} is in the time zone {name!r}, which is unknown here; "
            "cast it to UTC, or install tzdata"
        ) from None


def _offsets(
    seconds: pa.Array, zone: tzinfo, spans: tuple[int, ...] = (_DAY_SECONDS, 900, 1)
) -> pa.Array:
    """Asks Python, since Arrow's own tables stop changing the clocks after 2037.

    It asks once for each day in the data, and looks closer only at days when the clocks change.
    """
    if isinstance(zone, timezone):
        return pc.if_else(seconds.is_valid(), _offset_at(zone, 0), pa.scalar(None, pa.int64()))
    periods = _floor_divmod(seconds, spans[0])[0].dictionary_encode()
    steady = [_steady_offset(zone, n * spans[0], spans[0]) for n in periods.dictionary.to_pylist()]
    offsets = pa.array(steady, pa.int64()).take(periods.indices)
    changing = pc.and_(seconds.is_valid(), offsets.is_null())
    if not changing.true_count:
        return offsets
    closer = _offsets(seconds.filter(changing), zone, spans[1:])
    return pc.replace_with_mask(offsets, changing, closer)


@lru_cache(maxsize=1 << 15)
def _steady_offset(zone: tzinfo, start_second: int, span_seconds: int) -> int | None:
    offset = _offset_at(zone, start_second)
    return offset if offset == _offset_at(zone, start_second + span_seconds - 1) else None


def _offset_at(zone: tzinfo, second: int) -> int:
    # On the first and the last day, local time could fall outside the years that Python has.
    second = max(_FIRST_SECOND + _DAY_SECONDS, min(second, _LAST_SECOND - _DAY_SECONDS))
    offset = (_EPOCH + timedelta(seconds=second)).astimezone(zone).utcoffset()
    assert offset is not None
    return offset // timedelta(seconds=1)
