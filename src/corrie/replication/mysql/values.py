"""MySQL's values, from the text that it prints to Arrow, and back.

A column keeps its type where corrie has one. Any other stays text, or bytes if it has no charset.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from corrie.producer.inference import DECIMAL_TEXT
from corrie.replication.mysql.catalog import Column
from corrie.replication.mysql.wire import quoted
from corrie.sources.sql.postgres_values import TEXT

RAW = pa.large_binary()

_CLOCK = re.compile(r"(-?)(\d+):(\d+):(\d+)\.?(\d*)")


class NotBoolean(ValueError):
    """A `tinyint(1)` holds something other than 0 and 1."""


class ValueType(NamedTuple):
    arrow: pa.DataType
    from_text: Callable[[pa.Array, pa.DataType], pa.Array] = pc.cast
    to_text: Callable[[Any], str] = str
    metadata: dict[bytes, bytes] | None = None

    def parse(self, texts: pa.Array) -> pa.Array:
        """Raises one of `PARSE_ERRORS` for a value that has no place in the field."""
        return texts if self.arrow == RAW else self.from_text(texts.cast(TEXT), self.arrow)

    def values(self, texts: pa.Array) -> list[Any]:
        """As a record has them."""
        parsed: list[Any] = self.parse(texts).to_pylist()
        return list(map(Decimal, parsed)) if self.metadata is DECIMAL_TEXT else parsed

    def text_of(self, value: Any) -> bytes | None:
        """A record's value, spelt as `images` spells it."""
        return value if value is None or self.arrow == RAW else self.to_text(value).encode()


def _booleans(texts: pa.Array, _: pa.DataType) -> pa.Array:
    numbers = texts.cast(pa.int8())
    if not {it.as_py() for it in pc.min_max(numbers).values()} <= {0, 1, None}:
        raise NotBoolean
    return numbers.cast(pa.bool_())


def _moments(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """A date that the calendar lacks, such as 0000-00-00 or 2024-02-31, is null."""
    texts = pc.if_else(pc.starts_with(texts, "0000"), None, texts)
    naive = kind if kind == pa.date32() else pa.timestamp("us")
    try:
        return texts.cast(naive).cast(kind)
    except pa.ArrowInvalid:
        return pa.array(map(_if_valid, texts.to_pylist()), TEXT).cast(naive).cast(kind)


def _if_valid(text: str | None) -> str | None:
    try:
        date.fromisoformat((text or "")[:10])
    except ValueError:
        return None
    return text


def _micros(clock: str) -> int:
    sign, hours, minutes, seconds, fraction = _CLOCK.findall(clock)[0]
    micros = ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 10**6 + int(f"{fraction:0<6}")
    return -micros if sign else micros


def _clock(length: timedelta) -> str:
    minutes, seconds = divmod(abs(length) // timedelta(seconds=1), 60)
    sign, micros = "-" * (length < timedelta(0)), abs(length).microseconds
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}.{micros:06}"


def _moment(value: datetime) -> str:
    return value.replace(tzinfo=None).isoformat(" ", "microseconds")


def _each(parse: Callable[[str], Any]) -> Callable[[pa.Array, pa.DataType], pa.Array]:
    return lambda texts, kind: pa.array([it and parse(it) for it in texts.to_pylist()], kind)


_BOOLEAN = ValueType(pa.bool_(), _booleans, "{:d}".format)
_INT32, _INT64, _UINT64 = map(ValueType, (pa.int32(), pa.int64(), pa.uint64()))
_TYPES = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "year"), _INT32),
    "bigint": _INT64,
    "bit": _UINT64,
    "float": ValueType(pa.float32()),
    "double": ValueType(pa.float64()),
    "decimal": ValueType(TEXT, to_text="{:f}".format, metadata=DECIMAL_TEXT),
    "date": ValueType(pa.date32(), _moments),
    "datetime": ValueType(pa.timestamp("us"), _moments, _moment),
    "timestamp": ValueType(pa.timestamp("us", "UTC"), _moments, _moment),
    "time": ValueType(pa.duration("us"), _each(_micros), _clock),
    "json": ValueType(pa.json_(TEXT), lambda texts, kind: kind.wrap_array(texts), json.dumps),
    "uuid": ValueType(pa.uuid(), _each(lambda it: UUID(it).bytes)),
    **dict.fromkeys(("enum", "set", "inet4", "inet6"), ValueType(TEXT)),
}
_UNSIGNED = {"int": _INT64, "bigint": _UINT64}


def value_type(column: Column, *, is_number: bool = False) -> ValueType:
    """`is_number` is for a `tinyint(1)` that has turned out not to be a boolean."""
    if column.sql_type in ("tinyint(1)", "bit(1)") and not is_number:
        return _BOOLEAN
    if is_unsigned(column) and column.data_type in _UNSIGNED:
        return _UNSIGNED[column.data_type]
    return _TYPES.get(column.data_type) or ValueType(TEXT if has_charset(column) else RAW)


def is_unsigned(column: Column) -> bool:
    return " unsigned" in column.sql_type


def has_charset(column: Column) -> bool:
    return column.charset not in (None, "binary")


def selected(column: Column) -> str:
    """The server would print bits as bytes, and a float with only six digits."""
    suffix = {"bit": " + 0", "float": " + 0e0", "double": " + 0e0"}.get(column.data_type, "")
    return quoted(column.name) + suffix


def literal_of(column: Column) -> Callable[[bytes], str]:
    """From its text to SQL for the same value."""
    if column.data_type in ("bit", "year"):
        return bytes.decode
    introducer = "" if value_type(column).arrow == RAW else "_utf8mb4"
    return lambda text: f"{introducer} X'{text.hex()}'"
