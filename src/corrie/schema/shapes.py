"""Shapes: how Python values correspond to stored types.

A schema says what is stored. A shape adds what Python makes of it: that `String` reads as a `str`,
which class a record stands for, what an absent field defaults to. The engine compiles its encoders
and readers from shapes, whether they came from a class, from Arrow or from the schemas alone.

Shapes compare by identity, and those of types that contain themselves form cycles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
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
    TIME = 8
    JSON = 9
    WIDE_INTEGER = 10
    """An integer of 64 bits, signed or not, for a field with a value that `long` cannot hold."""
    TEXT = 11
    """An object that its text stands for, such as a path. Without its class, it is just text."""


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
    # micros count from midnight, in the same way as a datetime's.
    LogicalKind.TIME: (Field("micros", FieldType.LONG), Field("offset_seconds", FieldType.INT)),
    LogicalKind.JSON: (Field("json", FieldType.STRING),),
    LogicalKind.WIDE_INTEGER: (Field("value", FieldType.STRING),),
    LogicalKind.TEXT: (Field("value", FieldType.STRING),),
}
"""The stored fields of each kind. A Java enum may have more, before `_name`."""


WIDE_INTEGERS = range(-(2**63), 2**64)


def key_fields(kind: LogicalKind) -> tuple[Field, ...]:
    """The fields that identify a value in a key: times are equal whatever their offsets."""
    return tuple(it for it in LOGICAL_FIELDS[kind] if it.name != "offset_seconds")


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
    cls: type | None = None
    """The class of a TEXT. For JSON, `dict` or `list` if the model allows nothing else."""


@dataclass(eq=False)
class Member:
    """A field of a `Struct`, or an option of a `UnionOf`."""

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
    literals: tuple[object, ...] = ()
    """The values of a `Literal`, which tell a dict's type among the options of a union."""
    omits_null: bool = False
    """True for a key that a `TypedDict` may lack. A null then reads as an absent key."""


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
    reads_as: type | None = None
    """`tuple` or `dict`, if it reads as a real one and not as a view."""
    tag: tuple[str, str] | None = None
    """The key and value by which its dict is told from the other options of a union."""


@dataclass(eq=False)
class UnionOf:
    """An object type with a reference for each option. One is set, or none for `None`."""

    name: str
    options: list[Member] = field(default_factory=list)


@dataclass(eq=False)
class ListOf:
    name: str
    element: Reference
    container: type = list
    allows_null: bool = True
    """False if the model says that no member is `None`. Only a union or JSON can store one."""


@dataclass(eq=False)
class SetOf:
    name: str
    element: Reference
    hash_key: tuple[str, ...] = ()
    container: type = frozenset
    allows_null: bool = True


@dataclass(eq=False)
class MapOf:
    name: str
    key: Reference
    value: Reference
    hash_key: tuple[str, ...] = ()
    allows_null: bool = True
    """Of its values."""


@dataclass(eq=False)
class Unloaded:
    """A type that is referred to but absent: an optional part, or one that a filter left out."""

    name: str


Reference: TypeAlias = Wrapper | Logical | Struct | UnionOf | ListOf | SetOf | MapOf | Unloaded
Shape: TypeAlias = Scalar | Reference


def is_kind(shape: object, *kinds: LogicalKind) -> bool:
    return isinstance(shape, Logical) and shape.kind in kinds


def is_tuple(shape: Shape) -> bool:
    return isinstance(shape, Struct) and shape.reads_as is tuple


def is_mixed(shape: Shape) -> bool:
    """Whether it is a union or JSON, whose values need not all be of one type."""
    return isinstance(shape, UnionOf) or is_kind(shape, LogicalKind.JSON)


def options_of(shape: Shape) -> list[Shape]:
    """A union's options, or else the shape itself."""
    return parts_of(shape) if isinstance(shape, UnionOf) else [shape]


def parts_of(shape: Shape) -> list[Shape]:
    """The shapes of a type's stored fields, options or members."""
    match shape:
        case Struct():
            return [member.shape for member in shape.members if member.stored]
        case UnionOf():
            return [option.shape for option in shape.options]
        case ListOf() | SetOf():
            return [shape.element]
        case MapOf():
            return [shape.key, shape.value]
    return []


def shapes_within(shapes: Iterable[Shape]) -> Iterator[Shape]:
    """These shapes and all that they hold, each once."""
    pending, seen = list(shapes), set()
    for shape in pending:
        if shape not in seen:
            seen.add(shape)
            yield shape
            pending += parts_of(shape)


def form_parts(shape: Shape) -> Iterator[Reference]:
    """The types that make up the form of a field: all that it holds, short of record types."""
    pending, seen = [shape], set()
    for part in pending:
        is_record = isinstance(part, Struct) and part.reads_as is not tuple
        if not (is_record or isinstance(part, Scalar | Unloaded) or part in seen):
            seen.add(part)
            yield part
            pending += parts_of(part)


def is_alias(shape: Shape) -> bool:
    """Whether it is a union that holds itself with no record type in between."""
    return isinstance(shape, UnionOf) and any(shape in form_parts(it) for it in parts_of(shape))


def contains_itself(shape: Reference) -> bool:
    # By name, since one stored type may have several shapes.
    inner = shapes_within(parts_of(shape))
    return any(not isinstance(it, Scalar) and it.name == shape.name for it in inner)


def travels_as_json(shape: Shape) -> bool:
    """Whether its values have no Arrow type of their own, so that a column of them is JSON text."""
    if isinstance(shape, Scalar):
        return False
    if isinstance(shape, UnionOf) and len(shape.options) > 1:
        return True
    return is_tuple(shape) or is_kind(shape, LogicalKind.JSON) or contains_itself(shape)
