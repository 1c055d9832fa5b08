"""PostgreSQL's values, from the text that it prints under `SETTINGS` to Arrow, and back.

A column keeps its type where corrie has one, also in an array. Any other stays text: enums, ranges
and so on.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corrie.producer.inference import DECIMAL_TEXT, TIME_TEXT

SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "xmlbinary": "base64",
    "client_encoding": "UTF8",
}
"""What the text of a value depends on must not vary with the role's settings.

Two settings stay, since they say what a value means: the order of day and month in a query's own
literals, and lc_monetary, by which the same stored amount is 1,234 yen or 12.34 dollars.
"""

TEXT = pa.large_string()
PARSE_ERRORS = (pa.ArrowException, ValueError, OverflowError)

_ARROW_TYPES = {
    "bool": pa.bool_(),
    "bytea": pa.large_binary(),
    "date": pa.date32(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "int2": pa.int32(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "interval": pa.duration("us"),
    "json": pa.json_(TEXT),
    "jsonb": pa.json_(TEXT),
    "numeric": TEXT,
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timetz": TEXT,
    "uuid": pa.uuid(),
}
_MARKS = {"numeric": DECIMAL_TEXT, "timetz": TIME_TEXT}
_LAST_TIME = "23:59:59.999999"
_EXTREMES = {
    "date": ("0001-01-01", "9999-12-31"),
    "timestamp": ("0001-01-01", f"9999-12-31 {_LAST_TIME}"),
    "timestamptz": ("0001-01-01 00:00Z", f"9999-12-31 {_LAST_TIME}Z"),
}
"""What -infinity and infinity become."""
_INTERVAL = re.compile(
    r"(?:(\S+) years? ?)?(?:(\S+) mons? ?)?(?:(\S+) days? ?)?"
    r"(?:([+-]?)(\d+):(\d+):(\d+)(?:\.(\d+))?)?"
)
_ENDLESS_MICROS = {"infinity": 2**63 - 1, "-infinity": 1 - 2**63}
_ARRAY_TOKEN = re.compile(r'[{}]|"(?:[^"\\]+|\\.)*+"|[^{},]+', re.DOTALL)
_PRINTERS: dict[str, Callable[[Any], str]] = {
    "bool": lambda it: "t" if it else "f",
    "bytea": lambda it: f"\\x{it.hex()}",
    "interval": lambda it: f"{it.days} days 0:0:{it.seconds}.{it.microseconds:06}",
    "json": json.dumps,
    "jsonb": json.dumps,
}


@dataclass(frozen=True)
class ValueType:
    name: str = "text"
    """That of a built-in type. For an array, that of its elements."""
    dimensions: int = 0

    @property
    def is_text(self) -> bool:
        return self.name not in _ARROW_TYPES

    def field(self, column: str) -> pa.Field:
        kind = _ARROW_TYPES.get(self.name, TEXT)
        for _ in range(self.dimensions):
            kind = pa.list_(kind)
        return pa.field(column, kind, metadata=_MARKS.get(self.name))

    def parse(self, texts: pa.Array) -> pa.Array:
        """Raises one of `PARSE_ERRORS` for a value that has no place in the field."""
        if self.dimensions:
            return self._arrays(texts)
        kind = _ARROW_TYPES.get(self.name, TEXT)
        match self.name:
            case "bool":
                return pc.equal(texts, "t")
            case "bytea" | "uuid":
                return pa.array([it and _from_hex(it) for it in texts.to_pylist()], kind)
            case "json" | "jsonb":
                return kind.wrap_array(texts)
            case "interval":
                return pa.array([it and _micros(it) for it in texts.to_pylist()], kind)
            case "timetz":
                return pc.replace_substring_regex(texts, "^24:00:00", _LAST_TIME)
            case "time":
                clocks = ValueType("timetz").parse(texts)
                moments = pc.utf8_replace_slice(clocks, 0, 0, "1970-01-01 ")
                return moments.cast("timestamp[us]").cast(kind)
            case "date" | "timestamp" | "timestamptz":
                return _moments(texts, kind, *_EXTREMES[self.name])
        return texts if kind is TEXT else texts.cast(kind)

    def text_of(self, value: Any) -> str:
        """Text that `parse` turns into this value of a record again."""
        if not self.dimensions:
            return _PRINTERS.get(self.name, str)(value)
        inner = replace(self, dimensions=self.dimensions - 1)
        if inner.dimensions:
            elements = [inner.text_of(it) for it in value]
        else:
            elements = ["NULL" if it is None else _quoted(inner.text_of(it)) for it in value]
        return f"{{{','.join(elements)}}}"

    def _arrays(self, texts: pa.Array) -> pa.Array:
        nested = TEXT
        for _ in range(self.dimensions):
            nested = pa.list_(nested)
        lists = [it and _elements(it, self.dimensions) for it in texts.to_pylist()]
        return self._parse_elements(pa.array(lists, nested))

    def _parse_elements(self, lists: pa.Array) -> pa.Array:
        if lists.type == TEXT:
            return ValueType(self.name).parse(lists)
        elements = self._parse_elements(lists.values)
        return pa.ListArray.from_arrays(lists.offsets, elements, mask=lists.is_null())


def _from_hex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("\\x").replace("-", ""))


def _moments(texts: pa.Array, kind: pa.DataType, least: str, greatest: str) -> pa.Array:
    try:
        return texts.cast(kind)
    except pa.ArrowInvalid:
        texts = pc.replace_substring(texts, "-infinity", least)
        return pc.replace_substring(texts, "infinity", greatest).cast(kind)


def _micros(interval: str) -> int:
    """A year counts as 365 days and a month as 30, as they do in psycopg."""
    parts = _INTERVAL.fullmatch(interval)
    if parts is None:
        return _ENDLESS_MICROS[interval]
    years, months, days, sign, hours, minutes, seconds, fraction = parts.groups("0")
    all_days = int(years) * 365 + int(months) * 30 + int(days)
    clock = ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 10**6 + int(f"{fraction:0<6}")
    return all_days * 86_400 * 10**6 + (-clock if sign == "-" else clock)


def _elements(array: str, dimensions: int) -> list[Any]:
    """Nested lists of text. Any bounds, as in `[0:1]={a,b}`, are left out."""
    array = array[array.index("{") :]
    if array == "{}":
        return []
    if (depth := len(array) - len(array.lstrip("{"))) != dimensions:
        raise ValueError(f"an array has {depth} dimension(s), but its column declares {dimensions}")
    if dimensions == 1 and '"' not in array and "NULL" not in array:
        return array[1:-1].split(",")
    open_lists: list[list[Any]] = [[]]
    for token in _ARRAY_TOKEN.findall(array):
        if token == "{":
            open_lists.append([])
        elif token == "}":
            closed = open_lists.pop()
            open_lists[-1].append(closed)
        elif token[0] == '"':
            open_lists[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL))
        else:
            open_lists[-1].append(None if token == "NULL" else token)
    return list(open_lists[0][0])


def _quoted(element: str) -> str:
    return '"' + element.replace("\\", "\\\\").replace('"', '\\"') + '"'
