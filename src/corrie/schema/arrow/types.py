"""From an Arrow schema to a shape, for input that has no class.

A column gets the type that the same field of a class would get, so that either can publish to one
chain. A struct has no name of its own, and takes its parent's and its column's: `MovieCast`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import pyarrow as pa
from pyarrow import types

from corrie.errors import SchemaError
from corrie.schema.derive import schemas_of
from corrie.schema.keys import stored_key
from corrie.schema.limits import MAX_DEPTH, MAX_NAME_CHARS
from corrie.schema.order import too_deep
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import LogicalKind, Member, Scalar, Shape, Struct, VectorForm
from corrie.schema.wellknown import (
    WELL_KNOWN_NAMES,
    list_of,
    logical,
    map_of,
    referenced,
)

STORED_AS_THEIR_STORAGE = ("arrow.json", "arrow.fixed_shape_tensor")
"""The extension types whose storage means what it seems to."""

NO_VALUES = referenced(Scalar(FieldType.STRING))
"""The shape of a column of nulls alone, which does not say what it holds. Text is the likeliest."""


def shape_of_arrow(arrow_schema: pa.Schema, name: str, key: str | Sequence[str] = ()) -> Struct:
    struct = _Reader().struct(arrow_schema, name, name, depth=1)
    struct.key = stored_key(struct, [key] if isinstance(key, str) else key)
    schemas_of([struct])  # Refuses repeated columns, and names that are kept for plain values.
    return struct


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_json(kind: pa.DataType) -> bool:
    return extension_of(kind) == "arrow.json"


def is_bytes(kind: pa.DataType) -> bool:
    sized = types.is_fixed_size_binary(kind)
    return sized or kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    views = (pa.ListViewType, pa.LargeListViewType)
    return isinstance(kind, lists + views) and not types.is_map(kind)


def vector_form(kind: pa.DataType) -> VectorForm | None:
    if types.is_fixed_size_list(kind) and types.is_floating(kind.value_type) and kind.list_size:
        return VectorForm(_float_type(kind.value_type), kind.list_size)
    return None


def extension_of(kind: pa.DataType) -> str | None:
    return getattr(kind, "extension_name", None)


class _Reader:
    def __init__(self) -> None:
        self.names = set(WELL_KNOWN_NAMES)

    def struct(self, columns: Iterable[pa.Field], name: str, where: str, depth: int) -> Struct:
        self.names.add(name)
        struct = Struct(name)
        for column in columns:
            if len(column.name) > MAX_NAME_CHARS:
                raise SchemaError(f"{where}.{column.name:.40}... has too long a name; rename it")
            words = re.findall(r"[^\W_]+", column.name)
            nested_name = name + "".join(word[0].upper() + word[1:] for word in words)
            shape = self.shape(column.type, nested_name, f"{where}.{column.name}", depth + 1)
            struct.members.append(Member(column.name, column.name, shape))
        return struct

    def shape(self, kind: pa.DataType, name: str, where: str, depth: int) -> Shape:
        if depth > MAX_DEPTH:
            raise too_deep(where)
        if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
            return self.shape(kind.value_type, name, where, depth)
        if is_json(kind):
            return logical(LogicalKind.JSON)
        if extension_of(kind) in STORED_AS_THEIR_STORAGE:
            return self.shape(kind.storage_type, name, where, depth)
        if value := _value(kind):
            return value
        if types.is_struct(kind):
            struct = self.struct(kind, self.unused(name), where, depth)
            if [member.name for member in struct.members] == ["value"]:
                # With the value inline, the type would be a wrapper and read as the bare value.
                struct.members[0].shape = referenced(struct.members[0].shape)
            return struct
        if types.is_map(kind):
            key = self.shape(kind.key_type, f"{name}Key", where, depth + 1)
            return map_of(key, self.shape(kind.item_type, name, where, depth + 1))
        if is_list(kind):
            return list_of(self.shape(kind.value_type, name, where, depth + 1))
        raise SchemaError(
            f"the column {where} is {kind}, which has no stored form; "
            "cast it to text or a number, or leave it out"
        )

    def unused(self, name: str) -> str:
        candidate, number = name, 1
        while candidate in self.names:
            number += 1
            candidate = f"{name}{number}"
        return candidate


def _value(kind: pa.DataType) -> Shape | None:
    if types.is_null(kind):
        return NO_VALUES
    if is_text(kind):
        return referenced(Scalar(FieldType.STRING))
    if types.is_integer(kind):
        narrow = kind.bit_width < 32 or kind == pa.int32()
        return Scalar(FieldType.INT if narrow else FieldType.LONG)
    if types.is_floating(kind):
        return Scalar(_float_type(kind))
    if types.is_boolean(kind) or extension_of(kind) == "arrow.bool8":
        return Scalar(FieldType.BOOLEAN)
    if is_bytes(kind):
        return Scalar(FieldType.BYTES)
    if vector := vector_form(kind):
        return Scalar(FieldType.BYTES, vector)
    if extension_of(kind) == "arrow.uuid":
        return logical(LogicalKind.UUID)
    for test, logical_kind in (
        (types.is_timestamp, LogicalKind.DATETIME),
        (types.is_duration, LogicalKind.DURATION),
        (types.is_date, LogicalKind.DATE),
        (types.is_time, LogicalKind.TIME),
        (types.is_decimal, LogicalKind.DECIMAL),
    ):
        if test(kind):
            return logical(logical_kind)
    return None


def _float_type(kind: pa.DataType) -> FieldType:
    return FieldType.DOUBLE if kind.bit_width == 64 else FieldType.FLOAT
