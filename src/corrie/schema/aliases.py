"""Aliases: the names that blobs use for types and fields whose own name is taken.

A running Java consumer matches each delta to the schemas that it first loaded by name alone, and
would read a new form as if it were the old one. So a name that comes back in another form is stored
as `price__2`. Blobs are renamed as they are written and read, and nothing else sees an alias.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from corrie.schema.schemas import (
    Field,
    ListSchema,
    MapSchema,
    ObjectSchema,
    Schema,
    Schemas,
    SetSchema,
    fields_of,
)


@dataclass(frozen=True)
class Aliases:
    """A field's alias stands for the same name in every type, as a delta has only some types."""

    types: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By the name of the type, and then of the field."""

    def __bool__(self) -> bool:
        return bool(self.types or self.fields)

    def of_type(self, name: str) -> str:
        return self.types.get(name, name)

    def of_field(self, type_name: str, name: str) -> str:
        return self.fields.get(type_name, {}).get(name, name)

    def stored(self, schemas: Schemas, name: str) -> Schema:
        """The schema of `name` as blobs hold it."""
        schema = schemas[name]
        if not self:
            return schema

        def paths(start: str, key: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(self._stored_path(schemas, start, path) for path in key)

        alias = self.of_type
        match schema:
            case ObjectSchema(_, fields, key):
                stored = tuple(
                    Field(self.of_field(name, it.name), it.type, it.target and alias(it.target))
                    for it in fields
                )
                return ObjectSchema(alias(name), stored, paths(name, key))
            case ListSchema(_, element):
                return ListSchema(alias(name), alias(element))
            case SetSchema(_, element, hash_key):
                return SetSchema(alias(name), alias(element), paths(element, hash_key))
            case MapSchema(_, keys, values, hash_key):
                return MapSchema(alias(name), alias(keys), alias(values), paths(keys, hash_key))

    def all_stored(self, schemas: Schemas) -> Schemas:
        return {self.of_type(name): self.stored(schemas, name) for name in schemas}

    def restored(self, schema: Schema) -> Schema:
        """A schema from a blob, under the names that its producer declared."""
        if not self:
            return schema
        types, fields = self._type_names, self._field_names

        def named(alias: str) -> str:
            # A delta also empties the type that had this name before the name took an alias.
            return types.get(alias, f"{alias}__1" if alias in self.types else alias)

        def paths(key: tuple[str, ...]) -> tuple[str, ...]:
            steps = (_split(path) for path in key)
            return tuple(".".join(fields.get(it, it) for it in names) + end for names, end in steps)

        match schema:
            case ObjectSchema(name, stored, key):
                declared = tuple(
                    Field(fields.get(it.name, it.name), it.type, it.target and named(it.target))
                    for it in stored
                )
                return ObjectSchema(named(name), declared, paths(key))
            case ListSchema(name, element):
                return ListSchema(named(name), named(element))
            case SetSchema(name, element, hash_key):
                return SetSchema(named(name), named(element), paths(hash_key))
            case MapSchema(name, keys, values, hash_key):
                return MapSchema(named(name), named(keys), named(values), paths(hash_key))

    def all_restored(self, schemas: Schemas) -> dict[str, Schema]:
        return {it.name: it for it in map(self.restored, schemas.values())}

    @cached_property
    def _type_names(self) -> dict[str, str]:
        return {alias: name for name, alias in self.types.items()}

    @cached_property
    def _field_names(self) -> dict[str, str]:
        return {alias: name for fields in self.fields.values() for name, alias in fields.items()}

    def _stored_path(self, schemas: Schemas, type_name: str, path: str) -> str:
        names, end = _split(path)
        stored = []
        for name in names:
            stored.append(self.of_field(type_name, name))
            fields = fields_of(schemas.get(type_name))
            type_name = next((it.target or "" for it in fields if it.name == name), "")
        return ".".join(stored) + end


def _split(path: str) -> tuple[list[str], str]:
    return path.removesuffix("!").split("."), "!" if path.endswith("!") else ""
