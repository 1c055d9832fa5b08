"""Dates, times, decimals, enums, JSON and their kin, to and from the fields that store them.

The fields of each kind are in `schema.shapes.LOGICAL_FIELDS`.
"""

from cpython.datetime cimport (
    PyDate_Check, PyDateTime_Check, PyDelta_Check, date_day, date_month, date_new, date_year,
    import_datetime, timedelta_days, timedelta_microseconds, timedelta_new, timedelta_seconds,
)
from libc.stdint cimport int64_t, uint64_t

from corrie.engine.base.json_text cimport json_text, json_value

import operator
from datetime import UTC, datetime, time, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID

from corrie.engine.base.refusal import Refused, shown
from corrie.errors import DataError
from corrie.schema.shapes import WIDE_INTEGERS
from corrie.schema.value_types import TEXT_ERRORS, is_text_class

import_datetime()


# The numbers are those of `schema.shapes.LogicalKind`.
cdef enum:
    DATETIME, DURATION, DECIMAL, DATE, UUID_KIND, ENUM, JAVA_INSTANT, JAVA_DATE
    TIME, JSON, WIDE_INTEGER, TEXT

cdef int64_t DAY_SECONDS = 86_400
cdef int64_t SECOND_MICROS = 1_000_000

cdef object WALL_EPOCH = datetime(1970, 1, 1)
cdef object UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
cdef dict epochs = {None: WALL_EPOCH, 0: UTC_EPOCH}


cdef tuple split(int kind, object shape, object value):
    """The stored fields of a value. `kind` is that of the `Logical` shape, as a C number."""
    if kind == ENUM:
        return (enum_name(shape.enum, member_for(shape.enum, value) if shape.by_value else value),)
    if kind == DATE:
        if not PyDate_Check(value) or PyDateTime_Check(value):
            raise Refused.wrong_type(value, "date")
        return date_year(value), date_month(value), date_day(value)
    if kind == DURATION:
        if not PyDelta_Check(value):
            raise Refused.wrong_type(value, "timedelta")
        return whole_seconds(value), timedelta_microseconds(value) * 1000 + nanos_of(value)
    if kind == DECIMAL:
        if not isinstance(value, Decimal) and type(value) is not int:
            raise Refused.wrong_type(value, "Decimal")
        return (str(value),)
    if kind == UUID_KIND:
        if not isinstance(value, UUID):
            raise Refused.wrong_type(value, "UUID")
        number = value.int
        return <int64_t><uint64_t>(number >> 64), <int64_t><uint64_t>(number & (2**64 - 1))
    if kind == JSON:
        return (json_text(value, shape.cls),)
    if kind == TIME:
        return split_time(value)
    if kind == WIDE_INTEGER:
        return (wide_digits(value),)
    if kind == TEXT:
        return (text_of(shape.cls, value),)
    return split_datetime(kind, value)


cdef object join(int kind, object shape, tuple fields):
    """The value that the stored fields stand for."""
    try:
        return joined(kind, shape, fields)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise DataError(f"the stored value {shown(fields)} has no Python form: {error}") from None


cdef object joined(int kind, object shape, tuple fields):
    if kind == ENUM:
        return fields[0] if shape.enum is None else enum_as_declared(shape, fields[0])
    if kind == DATETIME:
        return epoch_at(fields[1]) + from_micros(fields[0] + (fields[1] or 0) * SECOND_MICROS)
    if kind == DATE:
        return date_new(fields[0], fields[1], fields[2])
    if kind == DECIMAL:
        return Decimal(fields[0])
    if kind == UUID_KIND:
        return UUID(int=(fields[0] & (2**64 - 1)) << 64 | fields[1] & (2**64 - 1))
    if kind == JSON:
        return json_value(fields[0])
    if kind == TIME:
        return joined(DATETIME, shape, fields).timetz()
    if kind == WIDE_INTEGER:
        return int(fields[0])
    if kind == TEXT:
        return fields[0] if shape.cls is None or fields[0] is None else shape.cls(fields[0])
    if kind == JAVA_DATE:
        return UTC_EPOCH + from_micros(fields[0] * 1000)
    days, seconds = divmod(fields[0], DAY_SECONDS)
    span = timedelta_new(days, seconds, fields[1] // 1000)
    return span if kind == DURATION else UTC_EPOCH + span


cdef tuple split_datetime(int kind, object value):
    if not PyDateTime_Check(value) or value != value:
        raise Refused.wrong_type(value, "datetime")
    offset = value.utcoffset()
    if offset is None and kind != DATETIME:
        raise Refused(value, "which has no time zone, but the stored type is an instant; give one")
    if offset is not None and timedelta_microseconds(offset):
        raise Refused(value, "whose UTC offset is not whole seconds; convert it to UTC")
    span = datetime.__sub__(value, WALL_EPOCH if offset is None else UTC_EPOCH)
    cdef int64_t micros = whole_seconds(span) * SECOND_MICROS + timedelta_microseconds(span)
    if kind == JAVA_INSTANT:
        return whole_seconds(span), timedelta_microseconds(span) * 1000 + nanos_of(value)
    if kind == JAVA_DATE and (nanos_of(value) or micros % 1000):
        raise Refused(value, "which is finer than the stored type; round it first")
    if kind == JAVA_DATE:
        return (micros // 1000,)
    return micros, None if offset is None else whole_seconds(offset)


cdef tuple split_time(object value):
    if not isinstance(value, time):
        raise Refused.wrong_type(value, "time")
    if value.tzinfo is not None and value.utcoffset() is None:
        raise Refused(value, "whose zone has no offset without a date; give it a fixed offset")
    return split_datetime(DATETIME, datetime.combine(WALL_EPOCH, value))


cdef str wide_digits(object value):
    if type(value) is bool or not hasattr(value, "__index__"):
        raise Refused.wrong_type(value, "int")
    number = operator.index(value)
    if number not in WIDE_INTEGERS:
        raise Refused(value, "which needs more than 64 bits; declare the field as Decimal")
    return str(number)


cdef object text_of(object cls, object value):
    """The text must make an instance of `cls`, or no reader could read it."""
    if type(value) is cls:
        return str(value)
    if not isinstance(value, (str, cls)) and not is_text_class(type(value)):
        raise Refused.wrong_type(value, cls.__name__)
    try:
        return str(cls(str(value)))
    except TEXT_ERRORS:
        raise Refused(value, f"which is not a valid {cls.__name__}") from None


cdef int64_t whole_seconds(object span) noexcept:
    return timedelta_days(span) * DAY_SECONDS + timedelta_seconds(span)


cdef int nanos_of(object value) except -1:
    """What pandas keeps beyond the microsecond."""
    return getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)


cdef object from_micros(int64_t micros):
    cdef int64_t seconds = micros // SECOND_MICROS
    return timedelta_new(seconds // DAY_SECONDS, seconds % DAY_SECONDS, micros % SECOND_MICROS)


cdef object epoch_at(object offset_seconds):
    """Midnight of 1970-01-01 on the wall clock of that offset."""
    epoch = epochs.get(offset_seconds)
    if epoch is None:
        zone = timezone(timedelta_new(0, offset_seconds, 0))
        epoch = epochs[offset_seconds] = WALL_EPOCH.replace(tzinfo=zone)
    return epoch


cdef object enum_name(object enum, object value):
    if isinstance(value, Enum if enum is None else enum):
        name = value.name
        # Flags combine, as in "READ|WRITE", and the empty one has no name.
        if name is None and not value.value:
            return ""
        if name is None or (enum is not None and enum_member(enum, name) != value):
            raise Refused(value, "which has no name to be stored by")
        return name
    if not isinstance(value, str) or isinstance(value, Enum):
        raise Refused.wrong_type(value, "str" if enum is None else enum.__name__)
    if enum is None:
        return value
    if value not in enum.__members__:
        raise Refused(value, f"which names none of {', '.join(enum.__members__)}")
    return enum[value].name


cdef object member_for(object enum, object value):
    """The member that has this value. Anything else is passed on, as it may be a name."""
    try:
        return enum(value)
    except (ValueError, TypeError):
        return value


cdef object enum_as_declared(object shape, object name):
    member = enum_member(shape.enum, name)
    # A member of a StrEnum or an IntEnum already is its value.
    if shape.by_value and isinstance(member, Enum) and member != member.value:
        return member.value
    return member


cdef object enum_member(object enum, object name):
    """A member that the class does not know yet reads as its name."""
    members = enum._member_map_
    member = members.get(name)
    if member is not None or name is None or not hasattr(enum, "_flag_mask_"):
        return name if member is None else member
    member = enum(0)
    for part in filter(None, name.split("|")):
        if part not in members:
            return name
        member |= members[part]
    return member
