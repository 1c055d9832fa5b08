"""Arrow columns of logical values into stored form, the same form that their objects get.

Each kind is also read from its usual text, since CSV and JSON have nothing else.
"""

from __future__ import annotations

import decimal
import operator
from enum import Enum, Flag
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.arrow import times
from corrie.schema.arrow.checks import exactly, refuse, struct_of, wrong_type
from corrie.schema.shapes import LOGICAL_FIELDS, WIDE_INTEGERS, Logical, LogicalKind
from corrie.schema.value_types import TEXT_ERRORS

_PLAIN_DECIMAL = r"^-?([1-9][0-9]*(\.[0-9]+)?|0(\.[0-9]{1,6})?)$"
"""Text that Python's Decimal prints unchanged."""

_TIME = r"^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?(Z|[+-][0-9:]+)?$"
_DAY_NANOS = 86_400 * 10**9

_UUID = r"^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$"


def conform_logical(column: pa.Array, shape: Logical, where: str) -> pa.Array:
    match shape.kind:
        case LogicalKind.ENUM:
            children = [_enum(column, shape, where)]
        case LogicalKind.DECIMAL:
            children = [_decimal(column, where)]
        case LogicalKind.UUID:
            children = _uuid(column, where)
        case LogicalKind.DATE:
            children = times.dates(column, where)
        case LogicalKind.DURATION:
            children = times.durations(column, where)
        case LogicalKind.DATETIME:
            children = times.datetimes(column, where)
        case LogicalKind.JAVA_INSTANT:
            children = times.java_instants(column, where)
        case LogicalKind.JAVA_DATE:
            children = times.java_dates(column, where)
        case LogicalKind.TIME:
            children = _times_of_day(column, where)
        case LogicalKind.WIDE_INTEGER:
            children = [_wide_integer(column, where)]
        case LogicalKind.TEXT:
            children = [_text(column, shape, where)]
    names = [field.name for field in LOGICAL_FIELDS[shape.kind]]
    return struct_of(dict(zip(names, children, strict=True)), column)


def _times_of_day(column: pa.Array, where: str) -> list[pa.Array]:
    """As datetimes on the first day of the epoch."""
    if column.type == pa.large_string():
        cause = "not a time such as 23:59:59"
        refuse(column, pc.invert(pc.match_substring_regex(column, _TIME)), where, cause)
        return times.datetimes(pc.utf8_replace_slice(column, 0, 0, "1970-01-01T"), where)
    if not types.is_time(column.type):
        raise wrong_type(column, where, "a time")
    nanos = column.cast(pa.time64("ns")).view(pa.int64())
    is_outside = pc.or_(pc.less(nanos, 0), pc.greater_equal(nanos, _DAY_NANOS))
    refuse(nanos, is_outside, where, "in nanoseconds, which is not a time before 24:00")
    return [times.whole_micros(nanos, where), pa.nulls(len(column), pa.int64())]


def _wide_integer(column: pa.Array, where: str) -> pa.Array:
    kind = column.type
    if not (types.is_integer(kind) or types.is_decimal(kind) or kind == pa.large_string()):
        raise wrong_type(column, where, "int")
    cause = "not a whole number that fits 64 bits"
    numbers = exactly(column, pa.decimal128(38), where, cause)
    least, greatest = (pa.scalar(decimal.Decimal(WIDE_INTEGERS[i]), numbers.type) for i in (0, -1))
    refuse(column, pc.or_(pc.less(numbers, least), pc.greater(numbers, greatest)), where, cause)
    return numbers.cast(pa.large_string())


def _text(column: pa.Array, shape: Logical, where: str) -> pa.Array:
    assert shape.cls is not None
    if column.type != pa.large_string():
        raise wrong_type(column, where, f"the text of a {shape.cls.__name__}")
    texts, spelt = column.dictionary_encode(), []
    for text in texts.dictionary.to_pylist():
        try:
            spelt.append(str(shape.cls(text)))
        except TEXT_ERRORS:
            raise DataError(f"{where} is {text!r:.80}, not a valid {shape.cls.__name__}") from None
    return pa.array(spelt, column.type).take(texts.indices)


def _enum(column: pa.Array, shape: Logical, where: str) -> pa.Array:
    if column.type != pa.large_string():
        raise wrong_type(column, where, f"the names of {shape.name}")
    if shape.enum is None:
        return column
    texts = column.dictionary_encode()
    names = [_member_name(shape.enum, text, where) for text in texts.dictionary.to_pylist()]
    return pa.array(names, column.type).take(texts.indices)


def _member_name(enum: type[Enum], text: str, where: str) -> str:
    """An alias gives the name that it stands for. Flags combine, as in `READ|WRITE`."""
    try:
        if issubclass(enum, Flag):
            parts = [enum[part] for part in text.split("|") if part]
            return reduce(operator.or_, parts, enum(0)).name or ""
        return enum[text].name
    except KeyError:
        names = ", ".join(enum.__members__)
        raise DataError(f"{where} is {text!r:.80}, which names none of {names:.200}") from None


def _decimal(column: pa.Array, where: str) -> pa.Array:
    if types.is_decimal(column.type) or types.is_integer(column.type):
        return column.cast(pa.large_string())
    if column.type != pa.large_string():
        raise wrong_type(column, where, "Decimal")
    unusual = pc.invert(pc.match_substring_regex(column, _PLAIN_DECIMAL)).fill_null(False)
    if not unusual.true_count:
        return column
    texts = column.filter(unusual).dictionary_encode()
    respelt = [_respell(text, where) for text in texts.dictionary.to_pylist()]
    return pc.replace_with_mask(column, unusual, pa.array(respelt, column.type).take(texts.indices))


def _respell(text: str, where: str) -> str:
    try:
        return str(decimal.Decimal(text, decimal.Context()))
    except decimal.InvalidOperation:
        raise DataError(f"{where} is {text!r:.80}, not a decimal number") from None


def _uuid(column: pa.Array, where: str) -> list[pa.Array]:
    if column.type == pa.large_string():
        refuse(column, pc.invert(pc.match_substring_regex(column, _UUID)), where, "not a UUID")
        digits = pc.replace_substring(column, "-", "")
        halves = [pc.utf8_slice_codeunits(digits, start, start + 16) for start in (0, 16)]
        return [pc.utf8_replace_slice(half, 0, 0, "0x").cast(pa.int64()) for half in halves]
    if column.type != pa.large_binary():
        raise wrong_type(column, where, "UUID")
    refuse(column, pc.not_equal(pc.binary_length(column), 16), where, "not the 16 bytes of a UUID")
    # Each half is a big-endian number. Nulls are filled so that every value has a fixed place.
    filled = column.fill_null(bytes(16))
    halves = [pc.binary_reverse(pc.binary_slice(filled, start, start + 8)) for start in (0, 8)]
    return [half.cast(pa.binary(8)).view(pa.int64()) for half in halves]
