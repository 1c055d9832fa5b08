"""The kinds of value that a column can hold, and how those become Arrow.

A kind is a name, such as `int64` or `uuid[]`, so that a checkpoint can hold it. A value is what a
record of that kind gives in Python.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any, TypeAlias
from uuid import UUID

import pyarrow as pa

from corrie.producer.inference import DECIMAL_TEXT, TIME_TEXT

Kind: TypeAlias = str

UNKNOWN = "null"
"""That of a column without a schema, for as long as it has no value."""
LIST = "[]"
INTEGERS = ("int32", "int64", "large int64")
VALUE_ERRORS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What reading or storing a value raises, if that is not as its schema says."""

_TEXT = pa.large_string()
_ARROW_TYPES = {
    UNKNOWN: _TEXT,
    "bool": pa.bool_(),
    "bytes": pa.large_binary(),
    "date": pa.date32(),
    "decimal": _TEXT,
    "duration": pa.duration("us"),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "int32": pa.int32(),
    "int64": pa.int64(),
    "json": pa.json_(_TEXT),
    "large int64": pa.int64(),  # It has no schema, and has a value that a float would round.
    "text": _TEXT,
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timetz": _TEXT,
    "uuid": pa.uuid(),
}
_MARKS = {"decimal": DECIMAL_TEXT, "timetz": TIME_TEXT}
_OF_CLASS = {
    type(None): UNKNOWN,
    bool: "bool",
    bytes: "bytes",
    date: "date",
    datetime: "timestamptz",
    Decimal: "decimal",
    float: "float64",
    str: "text",
}
_WIDER: dict[Kind, list[Kind]] = {
    "int32": ["int64", "large int64", "float64", "decimal"],
    "int64": ["large int64", "float64", "decimal"],
    "large int64": ["decimal"],
    "float32": ["float64", "decimal"],
    "float64": ["decimal"],
    "date": ["timestamp", "timestamptz"],
    "timestamp": ["timestamptz"],
}


def kind_of(value: object) -> Kind:
    """For a value without a schema."""
    if type(value) is not int:
        return _OF_CLASS.get(type(value), "json")
    if abs(value) <= 2**53:
        return "int64"
    return "large int64" if -(2**63) <= value < 2**63 else "decimal"


def joined(one: Kind, other: Kind) -> Kind:
    """The narrowest kind that holds the values of both."""
    if one == other or UNKNOWN in (one, other):
        return other if one == UNKNOWN else one
    if one.endswith(LIST) and other.endswith(LIST):
        return joined(one.removesuffix(LIST), other.removesuffix(LIST)) + LIST
    return next(it for it in _widenings(one) if it in _widenings(other))


def field(name: str, kind: Kind) -> pa.Field:
    return pa.field(name, array([], kind).type, metadata=_MARKS.get(kind.replace(LIST, "")))


def array(values: Sequence[Any], kind: Kind) -> pa.Array:
    """The values may be of any kinds that join to this one."""
    if kind.endswith(LIST):
        offsets = pa.array(accumulate((len(it or ()) for it in values), initial=0), pa.int32())
        elements = array([each for it in values for each in it or ()], kind.removesuffix(LIST))
        nulls = pa.array([it is None for it in values], pa.bool_())
        return pa.ListArray.from_arrays(offsets, elements, mask=nulls)
    if convert := _CONVERSIONS.get(kind):
        values = [None if it is None else convert(it) for it in values]
    if isinstance(arrow_type := _ARROW_TYPES[kind], pa.BaseExtensionType):
        return arrow_type.wrap_array(pa.array(values, arrow_type.storage_type))
    return pa.array(values, arrow_type)


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return (
        _encode(value) if isinstance(value, int | float | dict | list) else as_text(_plain(value))
    )


def _widenings(kind: Kind) -> list[Kind]:
    return [kind, *_WIDER.get(kind, ()), "json"]


def _plain(value: Any) -> object:
    """What JSON lacks, as something that it has."""
    match value:
        case bytes():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal() | UUID():
            return str(value)
    return list(value)


def _as_datetime(value: date) -> date:
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _as_json(value: object) -> str:
    """JSON has no NaN or infinity, so those become text, as Kafka Connect writes them."""
    text = _encode(value)
    if "NaN" in text or "Infinity" in text:
        return _encode(json.loads(text, parse_constant=str))
    return text


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode
_CONVERSIONS: dict[Kind, Callable[[Any], object]] = {
    "decimal": str,
    "float64": float,
    "json": _as_json,
    "text": as_text,
    "timestamp": _as_datetime,
    "timestamptz": _as_datetime,
    "timetz": time.isoformat,
    "uuid": lambda it: it.bytes,
}
