"""How a union is stored: as an object type with a reference for each of its options.

The name of each field says that it is an option, and how to tell a dict of that type from the
others. So a union is recognised from its schema alone, and a dump can be published again.

| field              | holds                                                        |
|--------------------|--------------------------------------------------------------|
| `as_Long`          | a `Long`                                                     |
| `when_kind_is_and` | the record type whose dicts have "and" under the key "kind"  |
| `Animal_as_Cat`    | a `Cat`, which is a subclass of the option `Animal`          |

A collection cannot refer to nothing, so members that may be `None` are a union with one option.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from corrie.schema.schemas import Field, ObjectSchema, Schema, Schemas, fields_of
from corrie.schema.shapes import (
    Member,
    Reference,
    Shape,
    Struct,
    UnionOf,
    is_mixed,
)
from corrie.schema.wellknown import TUPLE_PREFIX, WELL_KNOWN_NAMES, joined, referenced

TYPE_KEY = "$type"
"""The key that names a dict's type, where options have the same fields and no tag of their own."""

_TAGGED = re.compile(r"when_(\w+?)_is_(\w+)", re.ASCII)
_COMPOUND = ("ListOf", "SetOf", "MapOf", TUPLE_PREFIX)


def union_of(shapes: Iterable[Shape]) -> UnionOf:
    """The order of the options makes no difference to the type."""
    by_name: dict[str, Reference] = {}
    for shape in map(referenced, shapes):
        by_name.setdefault(shape.name, shape)
    names = sorted(by_name)
    name = joined("Or", names if len(names) > 1 else [*names, "Null"])
    if name.startswith(_COMPOUND):
        name = f"Either{name}"  # `ListOfLongOrString` is the name of `list[int | str]`.
    return UnionOf(name, [option(f"as_{it}", by_name[it]) for it in names])


def option(field_name: str, shape: Reference) -> Member:
    return Member(field_name, field_name, shape)


def subclass_option(base: str, subclass: Struct) -> Member:
    return option(f"{base}_as_{subclass.name}", subclass)


def or_null(shape: Shape) -> Reference:
    """`shape` in a form that can store `None` inside a collection."""
    return referenced(shape) if stores_null(shape) else union_of([shape])


def stores_null(shape: Shape) -> bool:
    return is_mixed(shape)


def only_option(shape: Shape) -> Shape:
    """What `or_null` was given."""
    if isinstance(shape, UnionOf) and len(shape.options) == 1:
        return shape.options[0].shape
    return shape


def base_name(field_name: str, type_name: str) -> str | None:
    """The option that this one is a subclass of, if it is one."""
    base = field_name.removesuffix(f"_as_{type_name}")
    return None if base == field_name else base


def name_by_tags(union: UnionOf, tags: list[tuple[str, str] | None]) -> None:
    """Renames the options after the tags that their classes declare, where a name can hold one."""
    for member, tag in zip(union.options, tags, strict=True):
        if tag is not None and tags.count(tag) == 1:
            name = "when_{}_is_{}".format(*tag)
            if tag_in(name) == tag:
                member.name = member.attribute = name


def is_union(schema: Schema | None) -> bool:
    if not isinstance(schema, ObjectSchema) or schema.key or not schema.fields:
        return False
    return all(map(_is_option, schema.fields))


def set_tags(union: UnionOf, schemas: Schemas) -> None:
    """Gives the record types of a stored union their tags, where they have or need one."""
    records = {it.name: it.shape for it in union.options if isinstance(it.shape, Struct)}
    fields = {
        name: frozenset(it.name for it in fields_of(schemas[struct.name]))
        for name, struct in records.items()
    }
    alike = Counter(fields.values())
    for name, struct in records.items():
        if tag := tag_in(name):
            struct.tag = tag
        elif alike[fields[name]] > 1 and struct.tag is None and struct.reads_as is None:
            struct.tag = TYPE_KEY, struct.name


def tag_in(field_name: str) -> tuple[str, str] | None:
    found = _TAGGED.fullmatch(field_name)
    return (found[1], found[2]) if found else None


def _is_option(field: Field) -> bool:
    return field.target is not None and bool(
        field.name == f"as_{field.target}"
        or (tag_in(field.name) and field.target not in WELL_KNOWN_NAMES)
        or base_name(field.name, field.target)
    )
