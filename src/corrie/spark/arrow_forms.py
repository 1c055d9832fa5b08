"""Casts a table's columns to Arrow types that Spark supports, the same for every batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from corrie.engine.tables.table import Table

_WIDE_INTEGER = pa.decimal128(20)


def column_types(table: Table[Any], fields: Sequence[str]) -> list[pa.DataType]:
    """Reads a whole column where needed, as only that shows a decimal's scale or a time's zone."""
    found = []
    for field in fields:
        kind = table.take([], [field]).schema.types[0]
        if any(types.is_decimal(leaf) or types.is_timestamp(leaf) for leaf in _leaves(kind)):
            kind = table.to_arrow([field]).schema.types[0]
        found.append(_for_spark(kind))
    return found


def conformed(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Casts `array`, which must start at offset 0, as every array from a table does."""
    if array.type == kind:
        return array
    if isinstance(array.type, pa.JsonType):
        return array.storage.cast(kind)
    if _is_sent_as_text(array.type):
        return pa.array([None if it is None else str(it) for it in array.to_pylist()], kind)
    if not any(map(_is_sent_as_text, _leaves(array.type))):
        return array.cast(kind)
    if types.is_struct(kind):
        children = [conformed(array.field(i), field.type) for i, field in enumerate(kind)]
        # Older pyarrow aborts the process if a map's entries have a mask, even one that hides none.
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    elements = conformed(array.values, kind.field(0).type)
    return pa.Array.from_buffers(kind, len(array), array.buffers()[:2], children=[elements])


def _is_sent_as_text(kind: pa.DataType) -> bool:
    return kind == pa.uuid() or types.is_time(kind) or isinstance(kind, pa.JsonType)


def _for_spark(kind: pa.DataType) -> pa.DataType:
    if _is_sent_as_text(kind) or kind == pa.large_string():
        return pa.string()
    if kind == pa.uint64():
        return _WIDE_INTEGER
    if kind == pa.large_binary():
        return pa.binary()
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if types.is_struct(kind):
        return pa.struct([(field.name, _for_spark(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_for_spark(kind.key_type), _for_spark(kind.item_type))
    return pa.list_(_for_spark(kind.value_type)) if kind.num_fields else kind


def _leaves(kind: pa.DataType) -> Iterator[pa.DataType]:
    if not kind.num_fields:
        yield kind
    for i in range(kind.num_fields):
        yield from _leaves(kind.field(i).type)
