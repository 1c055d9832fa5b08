"""The terms of a computed index, where values of several types may meet.

A term's first byte is its family, and values of two families are never equal. Within a family,
terms sort as their values do. All numbers are one family, so 5, 5.0 and Decimal("5.00") have one
term. A float counts as the decimal that it prints as.
"""

from __future__ import annotations

from decimal import Decimal
from numbers import Integral, Real
from struct import Struct
from typing import Any

from corrie.errors import DataError
from corrie.schema.shapes import LogicalKind

NULL, NAN, UUID, ENUM, BOOLEAN, NUMBER, TEXT, BYTES, DATE, DATETIME, TIME, DURATION = (
    bytes([family]) for family in range(12)
)
FIRST_ORDERED = BOOLEAN
"""The families before this one have no order."""

_FAMILIES = {
    LogicalKind.UUID: UUID,
    LogicalKind.DATE: DATE,
    LogicalKind.DATETIME: DATETIME,
    LogicalKind.TIME: TIME,
    LogicalKind.DURATION: DURATION,
}
_LEAST, _NEGATIVE, _ZERO, _POSITIVE, _GREATEST = (NUMBER + bytes([rank]) for rank in range(5))
_COMPLEMENT = bytes(range(255, -1, -1))
_FLOAT32 = Struct("f")


def plain_term(value: Any) -> bytes | None:
    """Of None, a bool, a number, text or bytes. Anything else has none."""
    if isinstance(value, str):
        return TEXT + value.encode("utf-8", "surrogatepass")
    if value is None:
        return NULL
    if isinstance(value, bool):
        return BOOLEAN + bytes([value])
    if isinstance(value, int | Decimal):
        return _number_term(Decimal(value))
    if isinstance(value, float):
        return _number_term(Decimal(value if value.is_integer() else float.__repr__(value)))
    if isinstance(value, bytes | bytearray | memoryview):
        return BYTES + bytes(value)
    if isinstance(value, Real):
        return plain_term(int(value) if isinstance(value, Integral) else float(value))
    is_numpy_bool = type(value).__module__ == "numpy" and type(value).__name__.startswith("bool")
    return plain_term(bool(value)) if is_numpy_bool else None


def stored_term(kind: LogicalKind | None, fields: list[Any]) -> bytes | None:
    """Of the key fields of a logical value, or without a kind, of a wrapper's one field."""
    if kind is None or kind is LogicalKind.TEXT or None in fields:
        return plain_term(None if None in fields else fields[0])
    if kind is LogicalKind.ENUM:
        return ENUM + str(fields[0]).encode("utf-8", "surrogatepass")
    if kind in (LogicalKind.DECIMAL, LogicalKind.WIDE_INTEGER):
        try:
            return _number_term(Decimal(fields[0]))
        except ArithmeticError:
            raise DataError(f"the stored value {fields[0]!r:.60} is not a number") from None
    if kind is LogicalKind.JAVA_INSTANT:
        return DATETIME + _integer(fields[0] * 1_000_000 + fields[1] // 1000)
    if kind is LogicalKind.JAVA_DATE:
        return DATETIME + _integer(fields[0] * 1000)
    return _FAMILIES[kind] + b"".join(map(_integer, fields))


def text_in(term: bytes) -> str | None:
    return term[1:].decode("utf-8", "surrogatepass") if term[:1] == TEXT else None


def as_float32(value: float) -> float:
    try:
        return float(_FLOAT32.unpack(_FLOAT32.pack(value))[0])
    except OverflowError:
        return value


def _integer(number: int) -> bytes:
    return (number + (1 << 95)).to_bytes(12)


def _number_term(number: Decimal) -> bytes:
    if not number.is_finite():
        return NAN if number.is_nan() else _LEAST if number.is_signed() else _GREATEST
    if not number:
        return _ZERO
    digits = f"{number:e}".partition("e")[0].replace(".", "").lstrip("-").rstrip("0")
    # The last byte puts 1 before 1.1, and with the complement, -1 after -1.1.
    magnitude = (number.adjusted() + (1 << 63)).to_bytes(8) + digits.encode() + b"\0"
    if number.is_signed():
        return _NEGATIVE + magnitude.translate(_COMPLEMENT)
    return _POSITIVE + magnitude
