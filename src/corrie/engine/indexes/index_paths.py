"""The paths of an index: field names joined by dots, through references and collections.

A list or a set stands for its elements, so `.element` may be left out, as may a wrapper's `.value`.
A map has `.key` and `.value`. By itself it stands for its keys, and before a field for its values.
"""

from __future__ import annotations

from typing import TypeAlias

from corrie.engine.base.suggestions import nearest
from corrie.errors import FieldError, SchemaError, UsageError
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.paths import KeyPart, Step
from corrie.schema.schemas import Field, FieldType, ObjectSchema, Schemas
from corrie.schema.shapes import (
    ListOf,
    Logical,
    MapOf,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    Unloaded,
    Wrapper,
    key_fields,
)

Route: TypeAlias = tuple[tuple[str, Field | int], ...]
"""A path by value, so that it outlasts a schema change: each type, and its field or side."""


def value_path(schemas: Schemas, root: Struct, path: str) -> tuple[KeyPart, tuple[Route, ...]]:
    """The value that a path ends at, and the routes to its stored fields."""
    shape, route = _follow(root, path)
    while isinstance(shape, Struct) and len(shape.key) == 1 and len(route) < MAX_DEPTH:
        shape, more = _follow(shape, shape.key[0].removesuffix("!"))
        route += more
    routes: tuple[Route, ...]
    if isinstance(shape, Logical):
        routes = tuple((*route, (shape.name, field)) for field in key_fields(shape.kind))
    elif isinstance(shape, Wrapper):
        routes = ((*route, (shape.name, Field("value", shape.scalar.type))),)
        shape = shape.scalar
    elif isinstance(shape, Scalar):
        routes = (route,)
    else:
        raise SchemaError(f"{root.name}.{path} is a whole {shape.name}; add one of its fields")
    return KeyPart(path, shape, tuple(_steps(schemas, each) for each in routes)), routes


def record_path(root: Struct, path: str) -> tuple[Reference, Route]:
    """The records that a `select` path ends at, and the route to them."""
    shape, route = _follow(root, path)
    if isinstance(shape, Scalar):
        raise SchemaError(f"{root.name}.{path} is stored in its record; select that record instead")
    return shape, route


def _follow(root: Struct, path: str) -> tuple[Shape, Route]:
    if not isinstance(path, str):
        raise UsageError(f"a path is text such as 'cast.name', not {path!r}")
    names = path.split(".")
    shape: Shape = root
    route: Route = ()
    while names or isinstance(shape, ListOf | SetOf | MapOf):
        if isinstance(shape, Unloaded) or len(route) > MAX_DEPTH:
            break
        if isinstance(shape, ListOf | SetOf):
            if names[:1] == ["element"] and not _has_field(shape.element, "element"):
                del names[0]
            shape, route = shape.element, (*route, (shape.name, 0))
        elif isinstance(shape, MapOf):
            is_named = names[:1] in (["key"], ["value"])
            side = int(names.pop(0) == "value" if is_named else bool(names))
            shape, route = (shape.key, shape.value)[side], (*route, (shape.name, side))
        elif isinstance(shape, Struct):
            owner, name = shape.name, names.pop(0)
            stored = {n: m for m in shape.members if m.stored for n in (m.attribute, m.name)}
            if name not in stored:
                raise FieldError(f"{owner} has no stored field {name!r}{nearest(name, stored)}")
            shape = stored[name].shape
            route = (*route, (owner, _field(stored[name].name, shape)))
        elif isinstance(shape, Wrapper) and names == ["value"]:
            names = []
        elif isinstance(shape, Logical) and len(names) == 1 and names[0] in _fields(shape):
            field = _fields(shape)[names.pop()]
            if len(key_fields(shape.kind)) > 1:
                route = (*route, (shape.name, field))
                shape = Scalar(field.type)
        else:
            raise FieldError(f"{root.name}.{path} goes on past a value, to {names[0]!r}")
    if isinstance(shape, Unloaded) or len(route) > MAX_DEPTH:
        raise SchemaError(f"{root.name}.{path} leads to a type that is not loaded, or never ends")
    return shape, route


def _fields(shape: Logical) -> dict[str, Field]:
    return {field.name: field for field in key_fields(shape.kind)}


def _has_field(shape: Shape, name: str) -> bool:
    return isinstance(shape, Struct) and any(member.name == name for member in shape.members)


def _field(name: str, shape: Shape) -> Field:
    if isinstance(shape, Scalar):
        return Field(name, shape.type)
    return Field(name, FieldType.REFERENCE, shape.name)


def _steps(schemas: Schemas, route: Route) -> tuple[Step, ...]:
    steps = []
    for type_name, field in route:
        schema = schemas[type_name]
        if isinstance(field, Field):
            assert isinstance(schema, ObjectSchema)
            field = schema.fields.index(field)
        steps.append((type_name, field))
    return tuple(steps)
