"""Kafka Connect's schemas, with Debezium's logical types, as readers of Python values."""

from __future__ import annotations

import base64
import json
import re
from array import array
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple
from uuid import UUID

from corrie.replication.kafka.kinds import LIST, Kind

_EPOCH = datetime(1970, 1, 1)
_DAY_MICROS = 86_400 * 10**6
_ENDLESS_DAYS, _ENDLESS_TICKS = 2 * 10**9, 922 * 10**16
_ENDLESS_TEXT = re.compile(r"-?infinity|[+-]\d{7,}-.*")
"""Debezium writes PostgreSQL's infinities as numbers or years beyond any real date."""
_INTERVAL = re.compile(r"P(\S+)Y(\S+)M(\S+)DT(\S+)H(\S+)M(\S+)S")
_INTERVAL_SECONDS = (365 * 86_400, 30 * 86_400, 86_400, 3600, 60, 1)


class Schema(NamedTuple):
    kind: Kind
    read: Callable[[Any], Any]
    """It is never given `None`."""
    fields: Mapping[str, Schema] = MappingProxyType({})
    """Those of a struct."""
    name: str = ""

    def value_of(self, given: object) -> Any:
        return None if given is None else self.read(given)


def as_given(value: object) -> object:
    return value


def connect_schema(schema: Mapping[str, Any]) -> Schema:
    """From the form that `JsonConverter` writes."""
    name = schema.get("name") or ""
    if (logical := logical_schema(name, schema.get("parameters") or {})) is not None:
        return logical
    match schema["type"]:
        case "struct":
            return struct_of({it["field"]: connect_schema(it) for it in schema["fields"]}, name)
        case "array":
            return list_of(connect_schema(schema["items"]))
        case "map":
            return map_of(connect_schema(schema["keys"]), connect_schema(schema["values"]))
    return PLAIN[schema["type"]]


def logical_schema(name: str, parameters: Mapping[str, Any]) -> Schema | None:
    if name == "org.apache.kafka.connect.data.Decimal":
        return Schema("decimal", partial(_decimal, scale=int(parameters["scale"])))
    return _LOGICAL.get(name)


def struct_of(fields: Mapping[str, Schema], name: str) -> Schema:
    def read(given: Mapping[str, object]) -> object:
        return {field: it.value_of(given.get(field)) for field, it in fields.items()}

    return Schema("json", read, fields, name)


def list_of(elements: Schema) -> Schema:
    return Schema(elements.kind + LIST, lambda it: list(map(elements.value_of, _checked(list, it))))


def map_of(keys: Schema, values: Schema) -> Schema:
    def read(given: Any) -> object:
        if isinstance(given, dict):
            return {key: values.value_of(it) for key, it in given.items()}
        return [[keys.value_of(key), values.value_of(it)] for key, it in given]

    return Schema("json", read)


def _checked(cls: type, value: Any) -> Any:
    if type(value) is not cls:
        raise TypeError(f"expected {cls.__name__}, not {type(value).__name__}")
    return value


def _bytes(value: bytes | str) -> bytes:
    return value if isinstance(value, bytes) else base64.b64decode(value, validate=True)


def _float32(value: Any) -> float:
    """It is rounded now, so that a key equals the one that the dataset has."""
    return array("f", [float(value)])[0]


def _decimal(value: Any, scale: int) -> Decimal:
    if not isinstance(value, bytes | str):  # With decimal.format=NUMERIC.
        return Decimal(str(value))
    return Decimal(f"{int.from_bytes(_bytes(value), signed=True)}e{-scale}")


def _date(days: int) -> date:
    if abs(days) > _ENDLESS_DAYS:
        return date.max if days > 0 else date.min
    return _EPOCH.date() + timedelta(days)


def _timestamp(ticks_per_second: int, ticks: int) -> datetime:
    if abs(ticks) > _ENDLESS_TICKS:
        return datetime.max if ticks > 0 else datetime.min
    return _EPOCH + timedelta(microseconds=ticks * 10**6 // ticks_per_second)


def _time(ticks_per_second: int, ticks: int) -> time:
    if not 0 <= (micros := ticks * 10**6 // ticks_per_second) <= _DAY_MICROS:
        raise ValueError("it is not a time of day")
    return (_EPOCH + timedelta(microseconds=min(micros, _DAY_MICROS - 1))).time()


def _iso_timestamp(text: str) -> datetime:
    if _ENDLESS_TEXT.fullmatch(text):
        return datetime.min if text[0] == "-" else datetime.max
    return datetime.fromisoformat(text.removesuffix("Z"))


def _zoned_timestamp(text: str) -> datetime:
    moment = _iso_timestamp(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _interval(text: str) -> timedelta:
    """A year counts as 365 days and a month as 30."""
    if (parts := _INTERVAL.fullmatch(text)) is None:
        raise ValueError("it is not an interval")
    units = zip(parts.groups(), _INTERVAL_SECONDS, strict=True)
    return timedelta(microseconds=int(sum(Decimal(it) * unit for it, unit in units) * 10**6))


PLAIN = {
    "boolean": Schema("bool", partial(_checked, bool)),
    "bytes": Schema("bytes", _bytes),
    "double": Schema("float64", float),
    "float": Schema("float32", _float32),
    "int64": Schema("int64", partial(_checked, int)),
    "string": Schema("text", partial(_checked, str)),
    **dict.fromkeys(("int8", "int16", "int32"), Schema("int32", partial(_checked, int))),
}
_DEBEZIUM = {
    "data.Json": Schema("json", json.loads),
    "data.Uuid": Schema("uuid", UUID),
    "data.VariableScaleDecimal": Schema("decimal", lambda it: _decimal(it["value"], it["scale"])),
    "time.Date": Schema("date", _date),
    "time.Interval": Schema("duration", _interval),
    "time.IsoDate": Schema("date", lambda it: _iso_timestamp(it).date()),
    "time.IsoTime": Schema("time", lambda it: time.fromisoformat(it.removesuffix("Z"))),
    "time.IsoTimestamp": Schema("timestamp", _iso_timestamp),
    "time.MicroDuration": Schema("duration", lambda it: timedelta(microseconds=it)),
    "time.MicroTime": Schema("time", partial(_time, 10**6)),
    "time.MicroTimestamp": Schema("timestamp", partial(_timestamp, 10**6)),
    "time.NanoTime": Schema("time", partial(_time, 10**9)),
    "time.NanoTimestamp": Schema("timestamp", partial(_timestamp, 10**9)),
    "time.Time": Schema("time", partial(_time, 10**3)),
    "time.Timestamp": Schema("timestamp", partial(_timestamp, 10**3)),
    "time.ZonedTime": Schema("timetz", time.fromisoformat),
    "time.ZonedTimestamp": Schema("timestamptz", _zoned_timestamp),
}
_LOGICAL = {
    **{f"io.debezium.{name}": it for name, it in _DEBEZIUM.items()},
    **{
        f"org.apache.kafka.connect.data.{name}": _DEBEZIUM[f"time.{name}"]
        for name in ("Date", "Time", "Timestamp")
    },
}
