"""JSON values into the Arrow form of a stored field, one by one.

This is the slow way, for what Arrow's parser cannot give: maps, bytes and durations as `corrie
dump` spells them, numbers in quotes, and JSON inside a cell.
"""

from __future__ import annotations

import base64
import json
import re
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Scalar,
    SetOf,
    Shape,
    Struct,
    Wrapper,
)
from corrie.sources.files.values import profiles
from corrie.sources.files.values.parsing import ANY, Kind

_SCALAR_TYPES = {
    FieldType.INT: pa.int64(),
    FieldType.LONG: pa.int64(),
    FieldType.FLOAT: pa.float64(),
    FieldType.DOUBLE: pa.float64(),
    FieldType.BOOLEAN: pa.bool_(),
    FieldType.STRING: pa.string(),
    FieldType.BYTES: pa.binary(),
}
TARGETS = {pa.int64(): profiles.INTEGER, pa.float64(): profiles.FLOAT, pa.bool_(): profiles.BOOLEAN}
_DURATION = re.compile(r"(-?)PT(\d{1,13}(?:\.\d{1,6})?)S")

decode = json.JSONDecoder(parse_float=Decimal).decode
"""A decimal field keeps the digits of `1.10`."""


def arrow_type(shape: Shape) -> pa.DataType:
    """Dates, decimals and the like are text, which the producer reads."""
    match shape:
        case Wrapper():
            return arrow_type(shape.scalar)
        case Scalar():
            return _SCALAR_TYPES[shape.type]
        case Logical(kind=LogicalKind.DURATION):
            return pa.duration("us")
        case Struct():
            return pa.struct([(member.name, arrow_type(member.shape)) for member in shape.members])
        case ListOf() | SetOf():
            return pa.list_(arrow_type(shape.element))
        case MapOf():
            return pa.list_(
                pa.struct({"key": arrow_type(shape.key), "value": arrow_type(shape.value)})
            )
    return pa.string()


def is_text(shape: Shape) -> bool:
    scalar = shape.scalar if isinstance(shape, Wrapper) else shape
    return isinstance(scalar, Scalar) and scalar.type is FieldType.STRING


def fits(kind: pa.DataType, shape: Shape) -> bool:
    """Whether the producer takes, as they are, values that Arrow has parsed as `kind`."""
    if types.is_null(kind):
        return True
    if isinstance(shape, Struct) and types.is_struct(kind):
        members = {member.name: member.shape for member in shape.members}
        return all(fits(it.type, members[it.name]) for it in kind if it.name in members)
    if isinstance(shape, ListOf | SetOf) and types.is_list(kind):
        return fits(kind.value_type, shape.element)
    wanted = arrow_type(shape)
    return bool(kind == wanted or (kind, wanted) == (pa.int64(), pa.float64()))


def from_cell(text: str, shape: Shape, path: str) -> Any:
    if not types.is_nested(arrow_type(shape)):
        return shaped(text, shape, path)
    try:
        return shaped(decode(text or "null"), shape, path)
    except ValueError:
        raise _mismatch(text, path, "JSON") from None


def shaped(value: Any, shape: Shape, path: str) -> Any:
    """The value as `pa.array` takes it for `arrow_type(shape)`."""
    match shape, value:
        case _, None:
            return None
        case Struct() as struct, dict():
            members = {member.name: member.shape for member in struct.members}
            for name in value.keys() - members.keys():
                raise DataError(f"{path} has {name!r}, which is no field of {struct.name}")
            return {name: shaped(it, members[name], f"{path}.{name}") for name, it in value.items()}
        case ((ListOf() | SetOf()) as items, list()):
            return [shaped(it, items.element, path) for it in value]
        case MapOf() as entries, dict() | list():
            return [
                {"key": shaped(key, entries.key, path), "value": shaped(it, entries.value, path)}
                for key, it in _pairs(value, path)
            ]
        case ((Struct() | ListOf() | SetOf() | MapOf()) as container, _):
            raise _mismatch(value, path, f"a {container.name}")
        case Logical(kind=LogicalKind.DECIMAL), int() | Decimal():
            return str(value)
    return _scalar(value, arrow_type(shape), path)


def _pairs(entries: Any, path: str) -> Any:
    if isinstance(entries, dict):
        return entries.items()
    pairs = [(it.get("key"), it.get("value")) if isinstance(it, dict) else it for it in entries]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise _mismatch(entries, path, "an object, or a list of pairs")
    return pairs


def _scalar(value: Any, kind: pa.DataType, path: str) -> Any:
    if target := TARGETS.get(kind):
        readings = target.read(str(value)).readings
        is_unambiguous = len(readings) == 1 or not isinstance(value, str) or "," not in value
        choices = [readings[it] for it in (ANY, ".", ",") if it in readings and is_unambiguous]
        found, plain = choices[0] if choices else (None, "")
        if found is Kind.NULL:
            return None
        if found not in target.kinds:
            raise _mismatch(value, path, target.description)
        if kind == pa.bool_():
            return plain == "true"
        return float(plain) if kind == pa.float64() else int(Decimal(plain))
    if not isinstance(value, str):
        raise _mismatch(value, path, "text, in quotes")
    if kind == pa.binary():
        try:
            return base64.b64decode(value, validate=True)
        except ValueError:
            raise _mismatch(value, path, "base64") from None
    if kind == pa.string():
        return value
    if not (match := _DURATION.fullmatch(value)):
        raise _mismatch(value, path, "a duration such as PT1.5S")
    return timedelta(microseconds=int(Decimal(match[1] + match[2]) * 10**6))


def _mismatch(value: Any, path: str, wanted: str) -> DataError:
    shown = repr(value) if isinstance(value, str) else json.dumps(value, default=float)
    return DataError(f"{path} is {shown:.80}, but the stored field takes {wanted}")
