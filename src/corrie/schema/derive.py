"""From shapes to the schemas that store them. A name may stand for one schema and one class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from corrie.errors import SchemaError
from corrie.schema.limits import MAX_FIELDS
from corrie.schema.schemas import (
    Field,
    FieldType,
    ListSchema,
    MapSchema,
    ObjectSchema,
    Schema,
    SetSchema,
)
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
    ListOf,
    Logical,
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
    form_parts,
    parts_of,
)
from corrie.schema.text import format_briefly
from corrie.schema.wellknown import WRAPPER_NAMES

_WRAPPER_FIELDS = {name: (Field("value", kind),) for kind, name in WRAPPER_NAMES.items()}
_RENAME = "rename one with corrie.record(name=...) or corrie.TypeName"


def schemas_of(shapes: Iterable[Reference]) -> dict[str, Schema]:
    """The schemas of `shapes` and of all that they refer to."""
    schemas: dict[str, Schema] = {}
    places: dict[str, str] = {}
    classes: dict[str, tuple[type, str]] = {}
    for shape, place in _walk(shapes):
        name, schema = shape.name, _schema(shape)
        cls = shape.model if isinstance(shape, Struct) else getattr(shape, "enum", None)
        if cls is not None and classes.setdefault(name, (cls, place))[0] is not cls:
            other, other_place = classes[name]
            raise SchemaError(
                f"two classes would be stored as {name}: {_full_name(other)} (at {other_place}) "
                f"and {_full_name(cls)} (at {place}); {_RENAME}"
            )
        if name in _WRAPPER_FIELDS and getattr(schema, "fields", None) != _WRAPPER_FIELDS[name]:
            raise SchemaError(
                f"{place} would be stored as `{format_briefly(schema)}`, but the name {name} is "
                "kept for plain values; choose another with corrie.record(name=...) or "
                "corrie.TypeName"
            )
        places.setdefault(name, place)
        if schemas.setdefault(name, schema) != schema:
            raise SchemaError(
                f"two types would be stored as {name}: `{format_briefly(schemas[name])}` "
                f"(at {places[name]}) and `{format_briefly(schema)}` (at {place}); {_RENAME}"
            )
    return schemas


def form_schemas(shape: Shape) -> dict[str, Schema]:
    return {part.name: _schema(part) for part in reversed(list(form_parts(shape)))}


def shards_of(shapes: Iterable[Reference]) -> dict[str, int]:
    """The number of shards of each type that fixes its own."""
    return {s.name: s.shards for s, _ in _walk(shapes) if isinstance(s, Struct) and s.shards}


def _walk(roots: Iterable[Reference]) -> Iterator[tuple[Reference, str]]:
    """Each shape once, with the field where it was first met."""
    pending = [(root, root.name) for root in roots]
    seen = set()
    for shape, place in pending:
        if shape in seen or isinstance(shape, Unloaded):
            continue
        seen.add(shape)
        yield shape, place
        match shape:
            case Struct():
                for member in shape.members:
                    if member.stored and not isinstance(member.shape, Scalar):
                        pending.append((member.shape, f"{shape.name}.{member.attribute}"))
            case _:
                pending += [(it, place) for it in parts_of(shape) if not isinstance(it, Scalar)]


def _schema(shape: Reference) -> Schema:
    match shape:
        case Wrapper():
            return ObjectSchema(shape.name, (Field("value", shape.scalar.type),))
        case Logical():
            return ObjectSchema(shape.name, LOGICAL_FIELDS[shape.kind])
        case Struct():
            return ObjectSchema(shape.name, _fields(shape), shape.key)
        case UnionOf():
            return ObjectSchema(shape.name, tuple(map(field_of, shape.options)))
        case ListOf():
            return ListSchema(shape.name, shape.element.name)
        case SetOf():
            return SetSchema(shape.name, shape.element.name, shape.hash_key)
        case MapOf():
            return MapSchema(shape.name, shape.key.name, shape.value.name, shape.hash_key)
    raise AssertionError(shape)


def _fields(struct: Struct) -> tuple[Field, ...]:
    fields = tuple(field_of(member) for member in struct.members if member.stored)
    if len(fields) > MAX_FIELDS:
        raise SchemaError(f"{struct.name} has more than {MAX_FIELDS:,} fields; split it")
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            raise SchemaError(f"{struct.name} has {count} fields named {name!r}; rename one")
    return fields


def field_of(member: Member) -> Field:
    if isinstance(member.shape, Scalar):
        return Field(member.name, member.shape.type)
    return Field(member.name, FieldType.REFERENCE, member.shape.name)


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
