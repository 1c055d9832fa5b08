"""Keys as people see them: as text on a command line or in a URL, and in order."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from corrie.engine.tables.table import Table
from corrie.engine.views.plain import to_json
from corrie.errors import DataError, UsageError
from corrie.schema.paths import KeyPart
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Logical, LogicalKind, Scalar, Wrapper

_CLOCK = re.compile(r"(?:(-?[0-9]+) days?, )?([0-9]+):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)")
_HEX = re.compile(r"[0-9,]+ bytes: ([0-9a-f ]*)")


def _duration(text: str) -> timedelta:
    """Seconds, bare or as JSON output has them (PT1.5S), or as the explorer does (0:00:01.5)."""
    if clock := _CLOCK.fullmatch(text.strip()):
        days, hours, minutes, seconds = (float(it or 0) for it in clock.groups())
        return timedelta(days, seconds, hours=hours, minutes=minutes)
    exact = Decimal(text.replace("PT", "", 1).removesuffix("S"))
    if abs(exact) > timedelta.max.total_seconds():  # `int` would take a minute over 1e999990.
        raise OverflowError
    return timedelta(microseconds=int(exact * 10**6))


def _bytes(text: str) -> bytes:
    shown = _HEX.fullmatch(text)
    return bytes.fromhex(shown[1]) if shown else base64.b64decode(text, validate=True)


def parse_time(text: str) -> datetime:
    """ISO 8601, or as times of versions are printed: 2024-01-31 12:00:00 UTC."""
    return datetime.fromisoformat(text.strip().replace(" UTC", "Z"))


_PARSERS: dict[str, Callable[[str], Any]] = {
    FieldType.INT.name: int,
    FieldType.LONG.name: int,
    FieldType.FLOAT.name: float,
    FieldType.DOUBLE.name: float,
    FieldType.BOOLEAN.name: lambda text: {"true": True, "false": False}[text.lower()],
    FieldType.BYTES.name: _bytes,
    LogicalKind.DATETIME.name: parse_time,
    LogicalKind.JAVA_INSTANT.name: parse_time,
    LogicalKind.DATE.name: date.fromisoformat,
    LogicalKind.TIME.name: time.fromisoformat,
    LogicalKind.WIDE_INTEGER.name: int,
    LogicalKind.DURATION.name: _duration,
    LogicalKind.DECIMAL.name: Decimal,
    LogicalKind.UUID.name: UUID,
}


def key_parts(table: Table[Any]) -> tuple[KeyPart, ...]:
    if not table.schema.key:
        raise UsageError(f"{table.schema.name} has no key; `corrie dump` prints all its records")
    return table.key_parts


def parse_key(table: Table[Any], texts: Sequence[str]) -> Any:
    parts = key_parts(table)
    if len(texts) != len(parts):
        fields = ", ".join(part.name for part in parts)
        raise UsageError(
            f"the key of {table.schema.name} is ({fields}), but got: {' '.join(texts)}"
        )
    values = tuple(map(key_value, parts, texts))
    return values if len(values) > 1 else values[0]


def key_value(part: KeyPart, text: str) -> Any:
    """The stored type decides, so `00501` keeps its zeros where keys are text."""
    shape = part.shape.scalar if isinstance(part.shape, Wrapper) else part.shape
    if isinstance(shape, Scalar):
        kind = shape.type.name
    else:
        # A path that ends in "!" has the ordinal for its value.
        kind = shape.kind.name if isinstance(shape, Logical) else FieldType.INT.name
    try:
        return _PARSERS.get(kind, str)(text)
    except (ValueError, KeyError, ArithmeticError):
        words = kind.lower().replace("_", " ")
        raise DataError(f"{text!r} is no value of {part.name}, which is a {words}") from None


def key_texts(key: Any) -> list[str]:
    """The inverse of `parse_key`, for a key that holds no null."""
    values = json.loads(to_json(key if isinstance(key, tuple) else (key,)))
    return [value if isinstance(value, str) else json.dumps(value) for value in values]


def sort_key(key: Any) -> Any:
    """A sort key. Nulls come first and NaNs last, and naive times count as UTC."""
    if isinstance(key, tuple):
        return tuple(map(sort_key, key))
    if isinstance(key, datetime | time) and key.tzinfo is None:
        key = key.replace(tzinfo=UTC)
    if isinstance(key, Enum):
        key = key.name
    return (0,) if key is None else (1, key) if key == key else (2,)
