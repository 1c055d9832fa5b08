"""The Arrow forms of dates, times, decimals and their kin, from columns of their fields."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.checks import swap_words
from corrie.errors import DataError
from corrie.schema.shapes import LogicalKind

_MAX_DIGITS = 38
_EPOCH_DAY = 719_469
"""1970-01-01, where 0000-03-01 is day 1."""
_PLAIN_DECIMAL = r"^-?(?P<whole>\d+)\.?(?P<fraction>\d*)$"


def logical_array(kind: LogicalKind, fields: list[Any]) -> Any:
    try:
        match kind:
            case LogicalKind.DATETIME:
                micros, offsets = fields
                is_naive = offsets.null_count == len(offsets) > micros.null_count
                return micros.cast(pa.timestamp("us", None if is_naive else "UTC"))
            case LogicalKind.JAVA_DATE:
                return fields[0].cast(pa.timestamp("ms", "UTC"))
            case LogicalKind.JAVA_INSTANT:
                return _micros(*fields).cast(pa.timestamp("us", "UTC"))
            case LogicalKind.DURATION:
                return _micros(*fields).cast(pa.duration("us"))
            case LogicalKind.DATE:
                return _days(*fields).cast(pa.date32())
            case LogicalKind.UUID:
                return _uuids(*fields)
            case LogicalKind.DECIMAL:
                return _decimals(fields[0])
            case LogicalKind.TIME:
                return _times_of_day(*fields)
            case LogicalKind.WIDE_INTEGER:
                return _wide_integers(fields[0])
            case LogicalKind.JSON:
                return json_array(pc.if_else(pc.equal(fields[0], "null"), None, fields[0]))
            case LogicalKind.ENUM | LogicalKind.TEXT:
                return fields[0]
    except pa.ArrowInvalid as error:
        raise DataError(f"a value does not fit Arrow's type: {error}") from None


def json_array(texts: Any) -> Any:
    return pa.ExtensionArray.from_storage(pa.json_(texts.type), texts)


def _times_of_day(micros: Any, offsets: Any) -> Any:
    """Arrow's times have no zone, so if any has an offset they are all ISO 8601 text."""
    if offsets.null_count == len(offsets):
        return micros.cast(pa.time64("us"))

    def text(count: int, offset: int | None) -> str:
        wall = datetime.min + timedelta(seconds=offset or 0, microseconds=count)
        zone = None if offset is None else timezone(timedelta(seconds=offset))
        return wall.time().replace(tzinfo=zone).isoformat()

    pairs = zip(micros.to_pylist(), offsets.to_pylist(), strict=True)
    return pa.array([None if it[0] is None else text(*it) for it in pairs], pa.string())


def _wide_integers(texts: Any) -> Any:
    for kind in (pa.uint64(), pa.int64()):
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind)
    return texts.cast(pa.decimal128(20))


def _micros(seconds: Any, nanos: Any) -> Any:
    return pc.add_checked(pc.multiply_checked(seconds, 1_000_000), pc.divide(nanos, 1000))


def _days(year: Any, month: Any, day: Any) -> Any:
    """Counts in years that start in March, so that a leap day comes last."""
    is_early = pc.less(month, 3).cast(pa.int64())
    year = pc.subtract(year, is_early)
    month = pc.add(pc.subtract(month, 3), pc.multiply(is_early, 12))
    leap_days = pc.add(pc.subtract(pc.divide(year, 4), pc.divide(year, 100)), pc.divide(year, 400))
    day_of_year = pc.add(pc.divide(pc.add(pc.multiply(month, 153), 2), 5), day)
    days = pc.add(pc.add(pc.multiply(year, 365), leap_days), day_of_year)
    return pc.subtract(days, _EPOCH_DAY).cast(pa.int32())


def _uuids(most: Any, least: Any) -> Any:
    size_bytes = 8 * len(most)
    content = Buffer(2 * size_bytes)
    words = memoryview(content).cast("q")
    for side, half in enumerate((most, least)):
        words[side::2] = memoryview(half.buffers()[1]).cast("B")[:size_bytes].cast("q")
    swap_words(content)
    buffers = [most.buffers()[0], pa.py_buffer(content)]
    storage = pa.Array.from_buffers(pa.binary(16), len(most), buffers)
    return pa.ExtensionArray.from_storage(pa.uuid(), storage)


def _decimals(texts: Any) -> Any:
    """At the least scale that holds every value. If none does, as with a NaN, they stay text."""
    fractions = pc.struct_field(pc.extract_regex(texts, _PLAIN_DECIMAL), "fraction")
    # An exponent, as in 1E-7, asks for more digits than the text shows.
    for scale in range(pc.max(pc.utf8_length(fractions)).as_py() or 0, _MAX_DIGITS + 1):
        try:
            return texts.cast(pa.decimal128(_MAX_DIGITS, scale))
        except pa.ArrowInvalid:
            continue
    return texts
