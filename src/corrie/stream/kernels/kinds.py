"""The kinds of value, and the flaws that make a value unusable. cells.pxd repeats the numbers."""

from __future__ import annotations

import numbers
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntFlag
from typing import Any
from uuid import UUID


class Kinds(IntFlag):
    """A set of kinds: bit n stands for the kind numbered n."""

    NONE = 1
    BOOL = 2
    INT = 4
    REAL = 8
    TEXT = 16
    TIME = 32
    OTHER = 64
    BAD = 128
    DECIMAL = 256
    """Only a cast gives one, so the compiler knows which nodes do. It is not among `VALUES`."""


NUMBERS = Kinds.BOOL | Kinds.INT | Kinds.REAL
VALUES = NUMBERS | Kinds.TEXT | Kinds.TIME
KIND_OF_TYPE = {bool: Kinds.BOOL, int: Kinds.INT, float: Kinds.REAL, str: Kinds.TEXT}

FLAWS = (
    "meets a value of the wrong type",
    "is infinite",
    "needs more than 64 bits",
    "holds a NUL character, or is not UTF-8",
    "cannot be read as its type",
    "is not an ISO 8601 time or an epoch number in the years 1 to 9999; check time_unit",
    "is more than a day ahead of the clock; check time_unit",
    "raised an exception when it was read",
    "is not a weight, which is a number above 0 and up to 1e9",
)

_WORDS = {
    Kinds.NONE: "null",
    Kinds.BOOL: "a boolean",
    Kinds.INT: "an integer",
    Kinds.REAL: "a float",
    Kinds.TEXT: "text",
    Kinds.TIME: "a time",
    Kinds.DECIMAL: "a decimal",
    Kinds.OTHER: "a list, an object or bytes",
}


def in_words(kinds: int) -> str:
    if kinds & NUMBERS in (NUMBERS, Kinds.INT | Kinds.REAL) and not kinds & Kinds.TEXT:
        return "a number"
    return " or ".join(word for kind, word in _WORDS.items() if kinds & kind)


def plain_value(value: Any) -> object:
    """Converts a subclass or a similar type, such as NumPy's, to the built-in value."""
    if isinstance(value, str):
        return str.__str__(value)
    if type(value).__name__ == "timedelta64":  # NumPy counts it among the integers.
        return float(value / type(value)(1, "ms"))
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    if isinstance(value, datetime):
        if value != value:  # pandas' NaT
            return None
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if isinstance(value, timedelta):
        return value / timedelta(milliseconds=1)
    if isinstance(value, UUID):
        return str(value)
    if type(value).__module__ == "numpy" and not value.shape:
        return (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).item()
    return None if type(value).__name__ == "NAType" else value
