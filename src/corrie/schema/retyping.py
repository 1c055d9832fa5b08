"""Fields that change their type between two versions, and which changes are widenings.

A widening has a value of the new type for each of the old, so stored records can be converted. The
exceptions are few and are refused one by one, such as an `int` that no `float` holds exactly.
"""

from __future__ import annotations

from dataclasses import replace

from corrie.errors import SchemaError
from corrie.schema.order import holders_of, leaves_first, reachable, recursive_types
from corrie.schema.schemas import Field, FieldType, ObjectSchema, Schemas, fields_of, targets
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Member,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Unloaded,
    Wrapper,
    is_kind,
    is_tuple,
    options_of,
    parts_of,
    shapes_within,
)
from corrie.schema.wellknown import referenced, same_name

_WIDER_THAN_LONG = (LogicalKind.WIDE_INTEGER, LogicalKind.DECIMAL, FieldType.DOUBLE)
# By name, since the members of two IntEnums compare as their numbers.
_WIDER = {
    old.name: [new.name for new in wider]
    for old, *wider in (
        (FieldType.INT, FieldType.LONG, *_WIDER_THAN_LONG),
        (FieldType.LONG, *_WIDER_THAN_LONG),
        _WIDER_THAN_LONG,
        (FieldType.FLOAT, FieldType.DOUBLE),
    )
}
_JSON_VALUES = {"INT", "LONG", "WIDE_INTEGER", "FLOAT", "DOUBLE", "BOOLEAN", "STRING", "JSON"}


def widens(old: Shape, new: Shape, outer: frozenset[tuple[Shape, Shape]] = frozenset()) -> bool:
    """A record type widens to the one of the same name, whose fields are judged by themselves."""
    if (old, new) in outer or isinstance(old, Unloaded):
        return True
    outer |= {(old, new)}
    if is_same_type(old, new):
        return True
    if isinstance(new, Logical) and new.kind is LogicalKind.JSON:
        return _is_json(old, new.cls)
    if isinstance(new, UnionOf):
        return all(any(widens(it, wide, outer) for wide in parts_of(new)) for it in options_of(old))
    if isinstance(old, ListOf | SetOf | MapOf) or is_tuple(old):
        is_alike = type(old) is type(new) and is_tuple(old) == is_tuple(new)
        before, after = parts_of(old), parts_of(new)
        pairs = zip(before, after, strict=False)
        return is_alike and len(before) == len(after) and all(widens(*it, outer) for it in pairs)
    was, wanted = value_type(old), value_type(new)
    is_plain = was is not None and was != LogicalKind.ENUM.name
    return (is_plain and was == wanted) or wanted in _WIDER.get(was or "", ())


def option_for(old: Shape, union: UnionOf) -> Member:
    """The option that stored values go to: one of their own type before any that converts them."""

    def distance(option: Member) -> tuple[bool, ...]:
        kind = value_type(option.shape)
        is_other = not same_name(old, option.shape)
        return is_other, kind != value_type(old), kind in ("DOUBLE", "DECIMAL")

    options = [it for it in union.options if widens(old, it.shape)]
    if not options:
        raise SchemaError(f"{union.name} has no option for a stored {referenced(old).name}")
    return min(options, key=distance)


def is_same_type(old: Shape, new: Shape) -> bool:
    """Whether two shapes are of one object type, which may have gained or lost fields."""
    objects = (Wrapper, Logical, Struct, UnionOf)
    return isinstance(old, objects) and isinstance(new, objects) and old.name == new.name


def value_type(shape: Shape) -> str | None:
    """The name of a plain value's `FieldType` or `LogicalKind`, however it is stored."""
    if isinstance(shape, Logical):
        return FieldType.STRING.name if shape.kind is LogicalKind.TEXT else shape.kind.name
    scalar = shape.scalar if isinstance(shape, Wrapper) else shape
    return scalar.type.name if isinstance(scalar, Scalar) else None


def redefined_types(before: Schemas, after: Schemas) -> set[str]:
    """The names that stand for another collection in `after`, or for one in only one of the two."""
    collections = [
        name
        for name in before.keys() & after.keys()
        if not (isinstance(before[name], ObjectSchema) and isinstance(after[name], ObjectSchema))
    ]
    found = {name for name in collections if before[name] != after[name]}
    while more := {it for it in collections if found.intersection(targets(after[it]))} - found:
        found |= more
    return found


def retyped_fields(before: Schemas, after: Schemas) -> list[tuple[str, Field, Field]]:
    """Each field that both have in different forms: its type's name, and the two forms."""
    redefined, found = redefined_types(before, after), []
    for name in sorted(before.keys() & after.keys()):
        old = {it.name: it for it in fields_of(before[name])}
        for new in fields_of(after[name]):
            if new.name in old and (old[new.name] != new or new.target in redefined):
                found.append((name, old[new.name], new))
    return found


def without_retyped(before: Schemas, after: Schemas) -> Schemas:
    """`before`, less the types and fields whose bits would mean something else in `after`."""
    redefined = redefined_types(before, after)
    schemas = {name: schema for name, schema in before.items() if name not in redefined}
    for name, field, _ in retyped_fields(before, after):
        schema = schemas[name]
        assert isinstance(schema, ObjectSchema)
        schemas[name] = replace(schema, fields=tuple(it for it in schema.fields if it != field))
    return schemas


def rebuilt_types(before: Schemas, after: Schemas) -> set[str]:
    """The types whose records must all be copied into the new schemas; mostly there are none.

    Fields can come and go in place. That does not work for a field that changes its type, nor for
    any change within a type that contains itself, and then every type that changes is copied,
    with all that hold it.
    """
    if before == after:
        return set()
    changed = redefined_types(before, after) | {it[0] for it in retyped_fields(before, after)}
    altered = {
        name
        for name in before.keys() & after.keys()
        if set(fields_of(before[name])) != set(fields_of(after[name]))
    }
    recursive = recursive_types(leaves_first(after))
    if not changed and not altered & reachable(after, recursive):
        return set()
    return holders_of(after, changed | altered)


def _is_json(shape: Shape, cls: type | None) -> bool:
    """Whether every value of `shape` is a JSON value, and an instance of `cls` if that is given."""
    outermost = (MapOf, Struct) if cls is dict else (ListOf,)
    if cls and not isinstance(shape, outermost) and not is_kind(shape, LogicalKind.JSON):
        return False
    return all(
        value_type(it.key) == FieldType.STRING.name
        if isinstance(it, MapOf)
        else isinstance(it, ListOf | UnionOf | Struct) or value_type(it) in _JSON_VALUES
        for it in shapes_within([shape])
    )
