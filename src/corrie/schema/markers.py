"""What a model says beyond its types: `@record` on the class, and markers in `Annotated`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar, overload

from corrie.errors import SchemaError
from corrie.schema.hints import local_types
from corrie.schema.limits import MAX_NAME_CHARS
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import VectorForm

T = TypeVar("T")

MAX_SHARDS = 1 << 12


@dataclass(frozen=True)
class Narrow:
    """The marker inside `Int32` and `Float32`."""

    type: FieldType


class InRecord:
    """The marker inside `Inline`."""


Int32: TypeAlias = Annotated[int, Narrow(FieldType.INT)]
"""An `int` from -2**31 to 2**31 - 1: Java's `int`."""

Float32: TypeAlias = Annotated[float, Narrow(FieldType.FLOAT)]
"""A `float` that is stored in 32 bits: Java's `float`."""

Inline: TypeAlias = Annotated[T, InRecord]
"""`Inline[str]` is stored in its record, which suits text that seldom repeats."""

if TYPE_CHECKING:
    # No generic type can take a bare number, so type checkers see a vector as Any.
    Vector: Any
else:

    class Vector:
        """`Vector[Float32, 128]` is that many numbers, stored as bytes and read without a copy."""

        def __class_getitem__(cls, arguments):
            elements = {
                Float32: FieldType.FLOAT,
                float: FieldType.DOUBLE,
                Int32: FieldType.INT,
                int: FieldType.LONG,
            }
            match arguments:
                case (element, int(length)) if element in elements and length > 0:
                    return Annotated[Any, VectorForm(elements[element], length)]
            raise SchemaError(
                "Vector takes Float32, float, Int32 or int, and a length above zero, "
                f"as in Vector[Float32, 128]; it was given {arguments!r}"
            )


@dataclass(frozen=True)
class TypeName:
    """Stores a value as a reference to a type of this name."""

    name: str

    def __post_init__(self) -> None:
        _check_name("TypeName", self.name)


@dataclass(frozen=True)
class FieldName:
    """Stores a field under this name instead of its attribute's."""

    name: str

    def __post_init__(self) -> None:
        if self.name != "":  # A JSON object's key may be empty.
            _check_name("FieldName", self.name)


@dataclass(frozen=True, init=False)
class HashKey:
    """The fields that a set hashes its elements by, or a map its keys. With none, by ordinal."""

    paths: tuple[str, ...]

    def __init__(self, *paths: str) -> None:
        for path in paths:
            _check_name("HashKey", path)
        object.__setattr__(self, "paths", paths)


class Transient:
    """Leaves a field out of the dataset."""


@dataclass(frozen=True)
class Declaration:
    """What `record` was told about a class."""

    key: tuple[str, ...] = ()
    name: str | None = None
    shards: int | None = None
    scope: Mapping[str, object] = field(default_factory=dict)
    """The types beside a class that is defined in a function, which may have returned by now."""


revision = 0
"""Counts the calls of `record`: each may change the shape of every class that holds its class."""


@overload
def record(
    cls: type[T],
    /,
    *,
    key: str | Sequence[str] | None = None,
    name: str | None = None,
    shards: int | None = None,
) -> type[T]: ...
@overload
def record(
    *, key: str | Sequence[str] | None = None, name: str | None = None, shards: int | None = None
) -> Callable[[type[T]], type[T]]: ...
def record(
    cls: type[T] | None = None,
    /,
    *,
    key: str | Sequence[str] | None = None,
    name: str | None = None,
    shards: int | None = None,
) -> type[T] | Callable[[type[T]], type[T]]:
    """Gives a class its primary key, its stored name or a fixed number of shards.

    Returns the class itself. Use it as a decorator, or call it on a class that you do not own:
    `corrie.record(Movie, key="id")`. A subclass inherits the key, but not the name or the shards.
    """
    paths = tuple(key) if isinstance(key, Sequence) and not isinstance(key, str) else (key,)
    key_paths = () if key is None else tuple(_check_name("key=", path) for path in paths)
    if name is not None:
        _check_name("name=", name)
    if shards is not None and not (
        isinstance(shards, int) and 0 < shards <= MAX_SHARDS and shards.bit_count() == 1
    ):
        raise SchemaError(f"shards= is {shards!r}; give a power of two up to {MAX_SHARDS}")

    def declare(model: type[T]) -> type[T]:
        global revision
        if not isinstance(model, type):
            raise SchemaError(f"record() takes a class, not {model!r}; a key goes in key=")
        stated_key = declaration_of(model).key if key is None else key_paths
        # On the class, not in a registry: dataclass(slots=True) replaces a class by a copy.
        declaration = Declaration(stated_key, name, shards, local_types(model))
        model.__corrie_record__ = declaration  # type: ignore[attr-defined]
        revision += 1
        return model

    return declare if cls is None else declare(cls)


def declaration_of(cls: type) -> Declaration:
    nearest: Declaration = getattr(cls, "__corrie_record__", None) or Declaration()
    if "__corrie_record__" in vars(cls):
        return nearest
    return Declaration(key=nearest.key, scope=nearest.scope)


def _check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_CHARS:
        raise SchemaError(
            f"{what} takes a name of 1 to {MAX_NAME_CHARS:,} characters: {name!r:.60}"
        )
    return name
