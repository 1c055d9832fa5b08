"""Hollow's schemas: the four kinds of type that a dataset is made of."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias


class FieldType(IntEnum):
    """What a field holds. Blobs store the name; the engine switches on the number."""

    INT = 0
    LONG = 1
    FLOAT = 2
    DOUBLE = 3
    BOOLEAN = 4
    REFERENCE = 5
    STRING = 6
    BYTES = 7


@dataclass(frozen=True)
class Field:
    name: str
    type: FieldType
    target: str | None = None
    """The type that a REFERENCE leads to."""


@dataclass(frozen=True)
class ObjectSchema:
    name: str
    fields: tuple[Field, ...]
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class ListSchema:
    name: str
    element: str


@dataclass(frozen=True)
class SetSchema:
    name: str
    element: str
    hash_key: tuple[str, ...] = ()


@dataclass(frozen=True)
class MapSchema:
    name: str
    key: str
    value: str
    hash_key: tuple[str, ...] = ()


Schema: TypeAlias = ObjectSchema | ListSchema | SetSchema | MapSchema
Schemas: TypeAlias = Mapping[str, Schema]
"""A dataset's schemas by type name. One may refer to a type that is absent, as not loaded."""


def fields_of(schema: Schema | None) -> tuple[Field, ...]:
    """A collection has none, and nor has a type that is absent."""
    return schema.fields if isinstance(schema, ObjectSchema) else ()


def targets(schema: Schema) -> tuple[str, ...]:
    """The types that a record of `schema` refers to, in field order."""
    match schema:
        case ObjectSchema():
            return tuple(field.target for field in schema.fields if field.target is not None)
        case MapSchema():
            return schema.key, schema.value
        case _:
            return (schema.element,)
