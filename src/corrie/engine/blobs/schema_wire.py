"""Schemas as blobs hold them."""

from __future__ import annotations

import io
import struct
from functools import lru_cache

from corrie.engine.blobs.wire import Source, text, var
from corrie.errors import BlobError
from corrie.schema.schemas import (
    Field,
    FieldType,
    ListSchema,
    MapSchema,
    ObjectSchema,
    Schema,
    Schemas,
    SetSchema,
)

_OBJECT, _SET, _LIST, _MAP, _KEYED_SET, _KEYED_MAP, _KEYED_OBJECT = range(7)


@lru_cache(maxsize=32)
def schemas_in(data: bytes) -> Schemas:
    """One delta after another has the same."""
    return read_schemas(Source(io.BytesIO(data).readinto))


def read_schemas(source: Source) -> dict[str, Schema]:
    schemas: dict[str, Schema] = {}
    for _ in range(source.var()):
        schema = read_schema(source)
        if schemas.setdefault(schema.name, schema) is not schema:
            raise BlobError(f"it has two schemas for {schema.name}")
    return schemas


def read_schema(source: Source) -> Schema:
    kind = source.integer(1, is_signed=False)
    if kind > _KEYED_OBJECT:
        raise BlobError(f"a schema is of the unknown kind {kind}")
    name = source.text()

    def paths() -> tuple[str, ...]:
        return tuple(source.text() for _ in range(source.var())) if kind >= _KEYED_SET else ()

    if kind == _LIST:
        return ListSchema(name, source.text())
    if kind in (_SET, _KEYED_SET):
        return SetSchema(name, source.text(), paths())
    if kind in (_MAP, _KEYED_MAP):
        return MapSchema(name, source.text(), source.text(), paths())
    key = paths()
    fields = tuple(_read_field(source) for _ in range(source.integer(2, is_signed=False)))
    if len({field.name for field in fields}) < len(fields):
        raise BlobError(f"{name} has two fields of one name")
    return ObjectSchema(name, fields, key)


def _read_field(source: Source) -> Field:
    name, word = source.text(), source.text()
    field_type = FieldType.__members__.get(word)
    if field_type is None:
        raise BlobError(f"field {name!r} is of the unknown type {word!r}")
    return Field(name, field_type, source.text() if field_type is FieldType.REFERENCE else None)


def schemas_bytes(schemas: Schemas) -> bytes:
    return var(len(schemas)) + b"".join(map(schema_bytes, schemas.values()))


@lru_cache(maxsize=1024)
def schema_bytes(schema: Schema) -> bytes:
    match schema:
        case ListSchema(_, element):
            kind, rest = _LIST, text(element)
        case SetSchema(_, element, paths):
            kind, rest = _KEYED_SET if paths else _SET, text(element) + _paths(paths)
        case MapSchema(_, key, value, paths):
            kind, rest = _KEYED_MAP if paths else _MAP, text(key) + text(value) + _paths(paths)
        case ObjectSchema(_, fields, paths):
            kind = _KEYED_OBJECT if paths else _OBJECT
            rest = _paths(paths) + struct.pack(">h", len(fields)) + b"".join(map(_field, fields))
    return bytes([kind]) + text(schema.name) + rest


def _paths(paths: tuple[str, ...]) -> bytes:
    return var(len(paths)) + b"".join(map(text, paths)) if paths else b""


def _field(field: Field) -> bytes:
    target = b"" if field.target is None else text(field.target)
    return text(field.name) + text(field.type.name) + target
