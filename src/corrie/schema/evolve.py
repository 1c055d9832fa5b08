"""The schemas that a producer goes on with, given those of its chain and those of its model.

Fields, types and primary keys may come and go, but a stored field or root type goes only if it is
dropped by name. Whether the stored records can follow a change of type is for
`retyping` to say.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from corrie.errors import SchemaError
from corrie.schema.order import leaves_first
from corrie.schema.paths import check_keys, field_at, key_path
from corrie.schema.schemas import (
    MapSchema,
    ObjectSchema,
    Schema,
    Schemas,
    SetSchema,
    fields_of,
    targets,
)


def evolve(
    stored: Schemas,
    stored_roots: Collection[str],
    given: Schemas,
    given_roots: Collection[str],
    drop: Collection[str] = (),
) -> tuple[dict[str, Schema], frozenset[str]]:
    """The schemas and the roots: what is given, and what is stored and not dropped.

    `drop` names root types, and fields as "Type.field". Dropping what is not there does nothing, so
    a restart can repeat it. The result is complete, and its keys resolve. It equals
    `stored` unless something really changed.
    """
    given_fields = (f"{name}.{it.name}" for name in given for it in fields_of(given[name]))
    if drop and (both := {*given_roots, *given_fields}.intersection(drop)):
        raise SchemaError(f"{min(both)} is both given and in drop=; take it out of one of them")
    stored = without_fields(stored, drop)
    roots = frozenset(given_roots).union(name for name in stored_roots if name not in drop)

    schemas: dict[str, Schema] = {}
    pending = [*given, *sorted(roots)]
    for name in pending:
        if name in schemas:
            continue
        if name in given:
            schemas[name] = _successor(stored, given, name) if name in stored else given[name]
        elif name in stored:
            schemas[name] = stored[name]
        else:
            continue
        pending += targets(schemas[name])
    leaves_first(schemas)
    check_keys(schemas)
    return schemas, roots.intersection(schemas)


def fields_lacking(schemas: Schemas, others: Schemas) -> list[tuple[str, str]]:
    """The type and name of each field in `schemas` that the same type in `others` lacks."""
    lacking = []
    for name in sorted(schemas.keys() & others.keys()):
        present = {field.name for field in fields_of(others[name])}
        lacking += [(name, it.name) for it in fields_of(schemas[name]) if it.name not in present]
    return lacking


def without_fields(schemas: Schemas, names: Collection[str]) -> Schemas:
    """`names` are spelt "Type.field"."""

    def narrowed(schema: Schema) -> Schema:
        if not isinstance(schema, ObjectSchema):
            return schema
        fields = tuple(it for it in schema.fields if f"{schema.name}.{it.name}" not in names)
        return replace(schema, fields=fields)

    return {name: narrowed(schema) for name, schema in schemas.items()} if names else schemas


def _successor(stored: Schemas, given: Schemas, name: str) -> Schema:
    old, new = stored[name], given[name]
    if old == new:
        return old
    if isinstance(old, ObjectSchema) and isinstance(new, ObjectSchema):
        return _with_fields(old, new)
    if type(old) is not type(new) or targets(old) != targets(new):
        return new
    assert isinstance(old, SetSchema | MapSchema) and isinstance(new, SetSchema | MapSchema)
    return old if _hashed_fields(stored, old) == _hashed_fields({**stored, **given}, new) else new


def _with_fields(old: ObjectSchema, new: ObjectSchema) -> ObjectSchema:
    given = {field.name: field for field in new.fields}
    if given.keys() <= {field.name for field in old.fields}:
        return replace(new, fields=tuple(given.get(it.name, it) for it in old.fields))
    return replace(new, fields=(*new.fields, *(it for it in old.fields if it.name not in given)))


def _hashed_fields(schemas: Schemas, schema: SetSchema | MapSchema) -> list[list[str]]:
    """The hash key spelt out, since `name` and `name.value` are the same path."""
    paths = [key_path(schemas, targets(schema)[0], path) for path in schema.hash_key]
    return [[field_at(schemas, step).name for step in path] for path in paths]
