"""The shape of a type that has no class, from its input.

Only the shape comes from Arrow's inference. Dicts are then encoded as they are, so a value that
Arrow would bend, such as a datetime in another time zone than the first, is kept or refused.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from corrie.errors import SchemaError
from corrie.schema.arrow.types import shape_of_arrow
from corrie.schema.keys import stored_key
from corrie.schema.shapes import ListOf, MapOf, SetOf, Shape, Struct

DECIMAL_TEXT = {b"corrie.kind": b"decimal"}
"""The metadata of a column of decimals as text, since Arrow's own must all have one scale."""


def columns_of(rows: Sequence[Mapping[str, Any]], name: str) -> pa.Schema:
    """A column for each key that any row has."""
    values: dict[str, list[Any]] = {}
    for row in rows:
        for column, value in row.items():
            values.setdefault(column, []).append(value)
    columns = []
    for column, found in values.items():
        try:
            if not isinstance(column, str):
                raise TypeError("a field's name must be a str")
            columns.append(pa.field(column, pa.infer_type(found)))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise SchemaError(
                f"cannot tell what {name}.{column} holds ({error}); "
                "give Producer a class or schemas= for the type"
            ) from None
    return pa.schema(columns)


def shape_from(
    columns: pa.Schema, name: str, key: Sequence[str] | None, stored: Struct | None
) -> Struct:
    """The type with just these columns. Those that are already stored keep their form."""
    shape = shape_of_arrow(pa.schema(map(_as_meant, columns)), name)
    if stored is not None:
        shape = _merge_struct(stored, shape)
    if key is not None:
        shape = replace(shape, key=stored_key(shape, key))
    return shape


def _as_meant(column: pa.Field) -> pa.Field:
    if not DECIMAL_TEXT.items() <= (column.metadata or {}).items():
        return column
    decimal = pa.decimal128(38)
    return column.with_type(pa.list_(decimal) if pa.types.is_list(column.type) else decimal)


def _merge_struct(stored: Struct, given: Struct) -> Struct:
    before = {member.name: member.shape for member in stored.members}
    members = [
        replace(member, shape=_merge(before[member.name], member.shape))
        if member.name in before
        else member
        for member in given.members
    ]
    return Struct(stored.name, members, stored.key)


def _merge(stored: Shape, given: Shape) -> Any:
    match stored, given:
        case Struct() as old, Struct() as new:
            return _merge_struct(old, new)
        case ((ListOf() | SetOf()) as old_items, ListOf() as items):
            return replace(old_items, element=_merge(old_items.element, items.element))
        case MapOf() as old_entries, MapOf() as entries:
            return replace(old_entries, value=_merge(old_entries.value, entries.value))
    return stored
