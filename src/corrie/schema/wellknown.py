"""The type names that corrie and Java's object mapper give to values and collections."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence

from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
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
    Wrapper,
)

WRAPPER_NAMES = {
    FieldType.INT: "Integer",
    FieldType.LONG: "Long",
    FieldType.FLOAT: "Float",
    FieldType.DOUBLE: "Double",
    FieldType.BOOLEAN: "Boolean",
    FieldType.STRING: "String",
    FieldType.BYTES: "Bytes",
}

LOGICAL_NAMES = {
    LogicalKind.DATETIME: "DateTime",
    LogicalKind.DURATION: "Duration",
    LogicalKind.DECIMAL: "Decimal",
    LogicalKind.DATE: "LocalDate",
    LogicalKind.UUID: "UUID",
    LogicalKind.JAVA_INSTANT: "Instant",
    LogicalKind.JAVA_DATE: "Date",
    LogicalKind.TIME: "TimeOfDay",
    LogicalKind.JSON: "JsonValue",
    LogicalKind.WIDE_INTEGER: "WideInteger",
}

WELL_KNOWN_NAMES = frozenset([*WRAPPER_NAMES.values(), *LOGICAL_NAMES.values()])

TUPLE_PREFIX = "TupleOf"

_MAX_JOINED_CHARS = 200


def logical(kind: LogicalKind) -> Logical:
    return Logical(LOGICAL_NAMES[kind], kind)


def referenced(shape: Shape) -> Reference:
    """`shape` as something to refer to, as each member of a collection must be."""
    return Wrapper(WRAPPER_NAMES[shape.type], shape) if isinstance(shape, Scalar) else shape


def same_name(one: Shape, other: Shape) -> bool:
    """Whether both would be referred to as one type, as `long` and `Long` are."""
    return referenced(one).name == referenced(other).name


def list_of(element: Shape, container: type = list) -> ListOf:
    element = referenced(element)
    return ListOf(f"ListOf{element.name}", element, container)


def set_of(element: Shape, container: type = frozenset) -> SetOf:
    element = referenced(element)
    return SetOf(f"SetOf{element.name}", element, default_hash_key(element), container)


def map_of(key: Shape, value: Shape) -> MapOf:
    key, value = referenced(key), referenced(value)
    return MapOf(f"MapOf{key.name}To{value.name}", key, value, default_hash_key(key))


def tuple_of(items: Sequence[tuple[Shape, bool]]) -> Struct:
    """Each item is its shape, and whether it may be `None`."""
    names = tuple_fields(len(items))
    members = [Member(name, name, *item) for name, item in zip(names, items, strict=True)]
    for member in members:
        if isinstance(member.shape, Scalar) and member.shape.type is FieldType.STRING:
            member.shape = referenced(member.shape)  # The name could not tell Inline from str.
    name = joined("And", [referenced(shape).name for shape, _ in items])
    return Struct(TUPLE_PREFIX + name, members, reads_as=tuple)


def joined(word: str, names: Sequence[str]) -> str:
    """One name for several. A checksum ends it if it is cut short, or could be split elsewhere."""
    name = word.join(names)
    if len(name) > _MAX_JOINED_CHARS:
        name = f"{names[0][:_MAX_JOINED_CHARS]}{word}Others"
    elif not any(re.search(f"{word}[A-Z]", it) for it in names):
        return name
    return f"{name}_{zlib.crc32(' '.join(names).encode(errors='replace')):08x}"


def tuple_fields(count: int) -> list[str]:
    return [f"item{index}" for index in range(count)]


def default_hash_key(shape: Reference) -> tuple[str, ...]:
    # A Java producer can go on from our chain only if its classes give the same hash keys.
    match shape:
        case Wrapper():
            return ("value",)
        case Logical(kind=kind) if len(LOGICAL_FIELDS[kind]) == 1:
            return (LOGICAL_FIELDS[kind][0].name,)
        case Struct(key=key) if key:
            return key
        case Struct(members=[member]) if isinstance(member.shape, Scalar):
            return (member.name,)
    return ()
