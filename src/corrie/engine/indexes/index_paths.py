"""The paths of an index: field names joined by dots, through references and collections.

A list or a set stands for its elements, so `.element` may be left out, as may a wrapper's `.value`.
A map has `.key` and `.value`. By itself it stands for its keys, and before a field for its values.
A union stands for its options, and a tuple's items go by their positions.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from corrie.engine.base.suggestions import nearest
from corrie.errors import FieldError, SchemaError, UsageError
from corrie.schema.derive import field_of
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.paths import KeyPart, Step
from corrie.schema.schemas import Field, FieldType, ObjectSchema, Schemas
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Member,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Unloaded,
    Wrapper,
    is_kind,
    key_fields,
    options_of,
)

Route: TypeAlias = tuple[tuple[str, Field | int], ...]
"""A path by value, so that it outlasts a schema change: each type, and its field or side."""


Names: TypeAlias = tuple[str, ...]


class NeedsComputing(Exception):
    """The stored fields at the end of one route do not give the terms; see `computed_index`."""


class Hop(NamedTuple):
    """One step of a path."""

    through: Field | int
    shape: Shape
    names: Names
    """Those that are left."""


def value_path(schemas: Schemas, root: Struct, path: str) -> tuple[KeyPart, tuple[Route, ...]]:
    """The value that a path ends at, and the routes to its stored fields."""
    shape, route = _follow(root, path, to_value=True)
    routes: tuple[Route, ...]
    if isinstance(shape, Logical):
        routes = tuple((*route, (shape.name, field)) for field in key_fields(shape.kind))
    elif isinstance(shape, Wrapper):
        routes = ((*route, (shape.name, Field("value", shape.scalar.type))),)
        shape = shape.scalar
    elif isinstance(shape, Scalar):
        routes = (route,)
    else:
        raise not_a_value(f"{root.name}.{path}", shape)
    return KeyPart(path, shape, tuple(_steps(schemas, each) for each in routes)), routes


def record_path(root: Struct, path: str) -> tuple[Reference, Route]:
    """The records that a `select` path ends at, and the route to them."""
    shape, route = _follow(root, path, to_value=False)
    if isinstance(shape, Scalar):
        raise not_a_record(f"{root.name}.{path}")
    return shape, route


def reference_path(schemas: Schemas, root: Struct, path: str) -> tuple[KeyPart, Route] | None:
    """The field that a path names, if that refers to a record or a collection, as a number."""
    where, names = f"{root.name}.{path}", names_in(path)
    shape: Shape = root
    route: Route = ()
    while names and len(route) <= MAX_DEPTH and not is_kind(shape, LogicalKind.JSON):
        is_choice = isinstance(shape, UnionOf) and len(shape.options) > 1
        if is_choice or (hop := next_hop(where, shape, names, to_value=False)) is None:
            return None
        assert not isinstance(shape, Scalar)
        route, shape, names = (*route, (shape.name, hop.through)), hop.shape, hop.names
    if names or isinstance(shape, Scalar | Logical | Wrapper) or isinstance(route[-1][1], int):
        return None
    return KeyPart(path, Scalar(FieldType.REFERENCE), (_steps(schemas, route),)), route


def names_in(path: str) -> Names:
    if not isinstance(path, str):
        raise UsageError(f"a path is text such as 'cast.name', not {path!r}")
    return tuple(path.split("."))


def next_hop(where: str, shape: Shape, names: Names, *, to_value: bool) -> Hop | None:
    """None if the path ends at `shape`. With `to_value`, a keyed record stands for its key."""
    if isinstance(shape, Unloaded):
        raise _endless(where)
    if isinstance(shape, ListOf | SetOf):
        is_named = names[:1] == ("element",) and not _has_field(shape.element, "element")
        return Hop(0, shape.element, names[is_named:])
    if isinstance(shape, MapOf):
        is_named = names[:1] in (("key",), ("value",))
        side = int(names[0] == "value" if is_named else bool(names))
        return Hop(side, (shape.key, shape.value)[side], names[is_named:])
    if isinstance(shape, UnionOf):
        [option] = shape.options
        return Hop(field_of(option), option.shape, names)
    if isinstance(shape, Struct) and to_value and not names and len(shape.key) == 1:
        names = names_in(shape.key[0].removesuffix("!"))
    if not names or (isinstance(shape, Wrapper) and names == ("value",)):
        return None
    if isinstance(shape, Struct):
        member, rest = _member(shape, names)
        return Hop(field_of(member), member.shape, rest)
    if isinstance(shape, Logical) and len(names) == 1 and names[0] in _fields(shape):
        field = _fields(shape)[names[0]]
        return Hop(field, Scalar(field.type), ()) if len(key_fields(shape.kind)) > 1 else None
    raise past_a_value(where, names[0])


def not_a_value(where: str, shape: Reference) -> SchemaError:
    return SchemaError(f"{where} is a whole {shape.name}; add one of its fields")


def not_a_record(where: str) -> SchemaError:
    return SchemaError(f"{where} is stored in its record; select that record instead")


def past_a_value(where: str, name: str) -> FieldError:
    return FieldError(f"{where} goes on past a value, to {name!r}")


def _endless(where: str) -> SchemaError:
    return SchemaError(f"{where} leads to a type that is not loaded, or never ends")


def _follow(root: Struct, path: str, *, to_value: bool) -> tuple[Shape, Route]:
    where, names = f"{root.name}.{path}", names_in(path)
    shape: Shape = root
    route: Route = ()
    while len(route) <= MAX_DEPTH:
        is_in_json = is_kind(shape, LogicalKind.JSON) and (to_value or names)
        if is_in_json or (isinstance(shape, UnionOf) and len(shape.options) > 1):
            raise NeedsComputing
        hop = next_hop(where, shape, names, to_value=to_value)
        if hop is None:
            return shape, route
        assert not isinstance(shape, Scalar)
        route, shape, names = (*route, (shape.name, hop.through)), hop.shape, hop.names
    raise _endless(where)


def _member(struct: Struct, names: Names) -> tuple[Member, Names]:
    """With the names that are left. A field's own name may have dots, as a file's column may."""
    stored = {n: m for m in struct.members if m.stored for n in (m.attribute, m.name)}
    if struct.reads_as is tuple:
        stored |= {str(position): member for position, member in enumerate(struct.members)}
    for count in range(len(names), 0, -1):
        if (name := ".".join(names[:count])) in stored:
            return stored[name], names[count:]
    raise FieldError(f"{struct.name} has no stored field {name!r}{nearest(name, stored)}")


def _fields(shape: Logical) -> dict[str, Field]:
    return {field.name: field for field in key_fields(shape.kind)}


def _has_field(shape: Shape, name: str) -> bool:
    options = options_of(shape)
    return any(m.name == name for it in options if isinstance(it, Struct) for m in it.members)


def _steps(schemas: Schemas, route: Route) -> tuple[Step, ...]:
    steps = []
    for type_name, field in route:
        schema = schemas[type_name]
        if isinstance(field, Field):
            assert isinstance(schema, ObjectSchema)
            field = schema.fields.index(field)
        steps.append((type_name, field))
    return tuple(steps)
