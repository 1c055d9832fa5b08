"""Arrow columns that are staged as Python values: JSON text, and what has no Arrow type."""

from __future__ import annotations

import json
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.arrow.checks import plain
from corrie.schema.arrow.times import whole_micros
from corrie.schema.arrow.types import is_json, is_list, is_text
from corrie.schema.retyping import value_type
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    ListOf,
    LogicalKind,
    MapOf,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    is_kind,
    parts_of,
    shapes_within,
    travels_as_json,
)
from corrie.schema.unions import only_option


def is_read_by_value(kind: pa.DataType, shape: Shape) -> bool:
    """A field of plain text takes a column of JSON as its text."""
    if isinstance(shape, MapOf) and types.is_struct(kind):
        # Each key has a column of its own, and those may differ in type.
        return holds_json_column(shape)
    has_parts = isinstance(only_option(shape), Struct | ListOf | SetOf | MapOf)
    return travels_as_json(shape) or (is_json(kind) and has_parts)


def holds_json_column(shape: Shape) -> bool:
    return any(map(travels_as_json, shapes_within([shape])))


def python_values(column: pa.Array, shape: Shape, where: str) -> list[Any]:
    """Plain text is taken for JSON only where the field could not hold it as a string."""
    column = decoded(column)
    if is_text(column.type) and not _holds_text(shape):
        return _parsed(column, where)
    # Arrow gives every row of a struct every key, which would not suit a union or a map.
    drops_nulls = any(isinstance(it, UnionOf | MapOf) for it in shapes_within([shape]))
    return _values(column, where, drops_nulls)


def decoded(column: pa.Array) -> pa.Array:
    """As `plain`, but JSON stays marked as such."""
    if types.is_dictionary(column.type):
        return decoded(column.dictionary).take(column.indices)
    return column if is_json(column.type) else plain(column)


def _values(column: pa.Array, where: str, drops_nulls: bool) -> list[Any]:
    column = decoded(column)
    kind = column.type
    if is_json(kind):
        return _parsed(column.storage, where)
    if getattr(kind, "unit", None) == "ns":
        column = whole_micros(column.view(pa.int64()), where).view(_in_micros(kind))
    if not types.is_nested(kind) or types.is_union(kind):
        return list(column.to_pylist())
    present = column.is_valid().to_pylist()
    if types.is_struct(kind):
        children = [_values(child, where, drops_nulls) for child in column.flatten()]
        rows = (zip(kind.names, row, strict=True) for row in zip(*children, strict=True))
        found = [{k: v for k, v in row if v is not None or not drops_nulls} for row in rows]
        found = found or [{} for _ in present]
        return [row if is_there else None for row, is_there in zip(found, present, strict=True)]
    lists = column if is_list(kind) else map_as_list(column)
    members = lists.flatten()
    if is_list(kind):
        rest, make = iter(_values(members, where, drops_nulls)), list
    else:
        sides = (_values(side, where, drops_nulls) for side in members.flatten())
        rest, make = zip(*sides, strict=True), _dict_or_pairs  # type: ignore[assignment]
    lengths = lists.value_lengths().to_pylist()
    return [None if length is None else make(islice(rest, length)) for length in lengths]


def map_as_list(column: pa.MapArray) -> pa.ListArray:
    kind = pa.list_(column.values.type)
    return pa.Array.from_buffers(
        kind, len(column), column.buffers()[:2], -1, column.offset, [column.values]
    )


def _dict_or_pairs(entries: Any) -> object:
    pairs = list(entries)
    return pairs if any(isinstance(key, dict | list) for key, _ in pairs) else dict(pairs)


def _in_micros(kind: pa.DataType) -> pa.DataType:
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if types.is_duration(kind) else pa.time64("us")


def _parsed(texts: pa.Array, where: str) -> list[Any]:
    values = []
    for text in texts.to_pylist():
        try:
            values.append(None if text is None else json.loads(text))
        except (ValueError, RecursionError) as error:
            raise DataError(f"{where} is {text!r:.80}, which is not JSON: {error}") from None
    return values


def _holds_text(shape: Shape) -> bool:
    if isinstance(shape, UnionOf):
        return any(map(_holds_text, parts_of(shape)))
    is_any = is_kind(shape, LogicalKind.JSON) and getattr(shape, "cls", None) is None
    return is_any or value_type(shape) == FieldType.STRING.name
