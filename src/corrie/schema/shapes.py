"""Shapes: how Python values correspond to stored types.

A schema says what is stored. A shape adds what Python makes of it: that `String` reads as a `str`,
which class a record stands for, what an absent field defaults to. The engine compiles its encoders
and readers from shapes, whether they came from a class, from Arrow or from the schemas alone.

Shapes compare by identity, and those made from recursive schemas form cycles.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, TypeAlias

from corrie.schema.schemas import Field, FieldType


class LogicalKind(IntEnum):
    """A Python value that is stored as a small object type."""

    DATETIME = 0
    DURATION = 1
    DECIMAL = 2
    DATE = 3
    UUID = 4
    ENUM = 5
    JAVA_INSTANT = 6
    JAVA_DATE = 7


LOGICAL_FIELDS: dict[LogicalKind, tuple[Field, ...]] = {
    # micros count from the epoch: in UTC, or on the wall clock when the offset is null.
    LogicalKind.DATETIME: (Field("micros", FieldType.LONG), Field("offset_seconds", FieldType.INT)),
    LogicalKind.DURATION: (Field("seconds", FieldType.LONG), Field("nanos", FieldType.INT)),
    LogicalKind.DECIMAL: (Field("value", FieldType.STRING),),
    LogicalKind.DATE: tuple(Field(name, FieldType.INT) for name in ("year", "month", "day")),
    LogicalKind.UUID: (Field("mostSigBits", FieldType.LONG), Field("leastSigBits", FieldType.LONG)),
    LogicalKind.ENUM: (Field("_name", FieldType.STRING),),
    LogicalKind.JAVA_INSTANT: (Field("seconds", FieldType.LONG), Field("nanos", FieldType.INT)),
    LogicalKind.JAVA_DATE: (Field("value", FieldType.LONG),),
}
"""The stored fields of each kind. A Java enum may have more, before `_name`."""


def key_fields(kind: LogicalKind) -> tuple[Field, ...]:
    """The fields that identify a value in a key: datetimes are equal whatever their offsets."""
    return LOGICAL_FIELDS[kind][:1] if kind is LogicalKind.DATETIME else LOGICAL_FIELDS[kind]


@dataclass(frozen=True)
class VectorForm:
    """BYTES that hold `length` little-endian numbers."""

    element: FieldType
    length: int


@dataclass(eq=False)
class Scalar:
    """A value that is stored in its record."""

    type: FieldType
    vector: VectorForm | None = None


@dataclass(eq=False)
class Wrapper:
    """An object type whose one field, `value`, stands for the whole: `String`, `Long`."""

    name: str
    scalar: Scalar


@dataclass(eq=False)
class Logical:
    name: str
    kind: LogicalKind
    enum: type[Enum] | None = None
    """The class of an ENUM. Without one, a member is its name."""
    by_value: bool = False
    """Whether the model holds a member's value in its place, as with pydantic's use_enum_values."""


@dataclass(eq=False)
class Member:
    """A field of a `Struct`."""

    name: str
    """The stored name, which is also its key in a dict and its column in Arrow."""
    attribute: str
    """Its name on an object."""
    shape: Shape
    nullable: bool = True
    default: Callable[[], Any] | None = None
    stored: bool = True
    """False if only the model has the field; it then reads as its default."""
    declared: bool = True
    """False if only the data has the field; it then is an attribute and nothing more."""


@dataclass(eq=False)
class Struct:
    """An object type that reads as a record."""

    name: str
    members: list[Member] = field(default_factory=list)
    key: tuple[str, ...] = ()
    """The primary key's paths, as the schema stores them."""
    model: type | None = None
    build: Callable[[dict[str, Any]], Any] | None = None
    """Makes an instance of `model` from its declared members' values, by attribute."""
    shards: int | None = None


@dataclass(eq=False)
class ListOf:
    name: str
    element: Reference
    container: type = list


@dataclass(eq=False)
class SetOf:
    name: str
    element: Reference
    hash_key: tuple[str, ...] = ()
    container: type = frozenset


@dataclass(eq=False)
class MapOf:
    name: str
    key: Reference
    value: Reference
    hash_key: tuple[str, ...] = ()


@dataclass(eq=False)
class Unloaded:
    """A type that is referred to but absent: an optional part, or one that a filter left out."""

    name: str


Reference: TypeAlias = Wrapper | Logical | Struct | ListOf | SetOf | MapOf | Unloaded
Shape: TypeAlias = Scalar | Reference
