"""The paths of primary keys and hash keys, resolved as Java resolves them.

A path is field names joined by dots, through object types only. One that stops at a reference goes
on by the target's only field, or else by its primary key if that has one path. A final `!` stops
it there, and the key's value is then the reference itself.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from corrie.errors import SchemaError
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.schemas import Field, ListSchema, MapSchema, ObjectSchema, Schemas, SetSchema
from corrie.schema.shapes import Logical, Scalar, Shape, Struct, Wrapper, key_fields

Step: TypeAlias = tuple[str, int]
"""A type's name and a field's position. A list's or set's element is 0; a map has 0 and 1."""


class KeyPart(NamedTuple):
    """One value of a key as Python sees it. A UUID is one part with two paths."""

    name: str
    """The dotted fields that lead to the value, without a wrapper's `value`."""
    shape: Shape
    paths: tuple[tuple[Step, ...], ...]


def key_path(schemas: Schemas, type_name: str, path: str) -> tuple[Step, ...]:
    def refuse(cause: str) -> SchemaError:
        return SchemaError(f"the key {path!r} of {type_name} does not resolve: {cause}")

    steps: list[Step] = []
    names, extend = _split(path)
    target: str | None = type_name
    while names or (extend and target is not None):
        if target is None:
            raise refuse(f"{field_at(schemas, steps[-1]).name} is a value, and has no fields")
        schema = schemas.get(target)
        if schema is None:
            raise refuse(f"{target} is not loaded")
        if not isinstance(schema, ObjectSchema):
            raise refuse(f"{target} is a collection; choose a field that holds one value")
        if len(steps) == MAX_DEPTH:
            raise refuse(f"it takes more than {MAX_DEPTH} steps")
        field_names = [field.name for field in schema.fields]
        if not names:
            if len(field_names) == 1:
                names = field_names[:]
            elif len(schema.key) == 1:
                names, extend = _split(schema.key[0])
            else:
                raise refuse(f"it stops at {target}; add one of its fields to the path")
        name = names.pop(0)
        if name not in field_names:
            raise refuse(f"{target} has no field {name!r}, only {', '.join(field_names)}")
        position = field_names.index(name)
        steps.append((target, position))
        target = schema.fields[position].target
    return tuple(steps)


def field_at(schemas: Schemas, step: Step) -> Field:
    """The field that a step of a key path takes."""
    schema = schemas[step[0]]
    assert isinstance(schema, ObjectSchema)
    return schema.fields[step[1]]


def key_parts(schemas: Schemas, struct: Struct) -> tuple[KeyPart, ...]:
    paths = [key_path(schemas, struct.name, path) for path in struct.key]
    parts = []
    while paths:
        parts.append(_first_part(schemas, struct, paths))
        del paths[: len(parts[-1].paths)]
    return tuple(parts)


def check_keys(schemas: Schemas) -> None:
    """Raises unless every primary key and hash key resolves."""
    for schema in schemas.values():
        match schema:
            case ObjectSchema(start, _, paths) | SetSchema(_, start, paths):
                pass
            case MapSchema(_, start, _, paths):
                pass
            case ListSchema():
                continue
        for path in paths:
            key_path(schemas, start, path)


def _split(path: str) -> tuple[list[str], bool]:
    return path.removesuffix("!").split("."), not path.endswith("!")


def _first_part(schemas: Schemas, struct: Struct, paths: list[tuple[Step, ...]]) -> KeyPart:
    path = paths[0]
    fields = [field_at(schemas, step) for step in path]
    names = [field.name for field in fields]
    shape: Shape = struct
    depth = 0
    while isinstance(shape, Struct) and depth < len(path):
        shape = next(member.shape for member in shape.members if member.name == names[depth])
        depth += 1
    name = ".".join(names[:depth])
    if depth == len(path):
        return KeyPart(name, shape, (path,))
    if isinstance(shape, Wrapper):
        return KeyPart(name, shape.scalar, (path,))
    if isinstance(shape, Logical):
        wanted = key_fields(shape.kind)
        run = tuple(paths[: len(wanted)])
        ends = tuple(field_at(schemas, other[-1]) for other in run)
        if ends == wanted and all(other[:-1] == path[:-1] for other in run):
            return KeyPart(name, shape, run)
    return KeyPart(".".join(names), Scalar(fields[-1].type), (path,))
