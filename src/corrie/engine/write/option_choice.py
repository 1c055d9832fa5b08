"""Which option of a union a value is stored as.

A value goes to an option of its own type, so that it reads back as it went in. Failing that it goes
to free-form JSON, and failing that to an option that converts it, as `float` does an `int`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from corrie.engine.base.refusal import Refused
from corrie.engine.views.detached import Detached
from corrie.engine.views.records import Record, shape_of_view
from corrie.schema.retyping import value_type
from corrie.schema.shapes import (
    ListOf,
    Logical,
    MapOf,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    parts_of,
    shapes_within,
)
from corrie.schema.unions import TYPE_KEY

_INTEGERS = ("INT", "LONG", "WIDE_INTEGER")
_FLOATS = ("DOUBLE", "FLOAT")
_DATETIMES = ("DATETIME", "JAVA_INSTANT", "JAVA_DATE")

_VALUE_TYPES: dict[type, tuple[str, ...]] = {
    bool: ("BOOLEAN", "JSON"),
    int: (*_INTEGERS, "JSON", *_FLOATS, "DECIMAL"),
    float: (*_FLOATS, "JSON"),
    str: ("STRING", "JSON", "ENUM"),
    bytes: ("BYTES",),
    bytearray: ("BYTES",),
    datetime: _DATETIMES,
    date: ("DATE",),
    time: ("TIME",),
    timedelta: ("DURATION",),
    Decimal: ("DECIMAL",),
    UUID: ("UUID",),
    Enum: ("ENUM",),
}
"""For each class, the value types that can store it, best first."""

_SPELT_AS_TEXT = ("UUID", "DECIMAL", *_DATETIMES, "DATE", "DURATION", "TIME", "ENUM", *_FLOATS)
_IN_JSON = _VALUE_TYPES | {
    str: ("STRING", "JSON", *_SPELT_AS_TEXT, "BYTES"),
    float: (*_FLOATS, "JSON", "DECIMAL"),
}

_MAX_CACHED_CLASSES = 1000


class OptionChooser:
    def __init__(self, union: UnionOf, *, is_json: bool) -> None:
        self._union, self._is_json = union, is_json
        self._shapes = parts_of(union)
        self._classes: dict[type, int] = {}
        for index, shape in enumerate(self._shapes):
            if cls := _class_of(shape):
                self._classes.setdefault(cls, index)
        self.by_class = dict(self._classes)
        """The classes whose every instance goes to one option, which spares the encoder a call."""
        self.converting = {
            index
            for index, shape in enumerate(self._shapes)
            if any(value_type(it) in (*_FLOATS, "DECIMAL") for it in shapes_within([shape]))
        }
        """The options that take an integer but would not give it back, and so are tried last."""
        self._candidates: dict[type, list[int]] = {}

    def candidates(self, value: Any) -> list[int]:
        """The options to try, in order."""
        if isinstance(value, Record):
            return self._named(shape_of_view(value).name) or self._of_class(value.__class__)
        if type(value) is Detached:
            return self._named(value.__corrie_type__)
        if isinstance(value, Mapping):
            return self._for_dict(value)
        cls = type(value)
        if cls.__module__ == "numpy" and not value.ndim:
            cls = type(value.item())
        if cls not in self._candidates:
            if len(self._candidates) == _MAX_CACHED_CLASSES:
                self._candidates.clear()
            self._candidates[cls] = self._of_class(cls)
            if len(self._candidates[cls]) == 1 and cls is type(value):
                self.by_class[cls] = self._candidates[cls][0]
        return self._candidates[cls]

    def more_telling(self, earlier: Refused | None, later: Refused) -> Refused:
        """Of two options' refusals: one that widening would cure, else the one that got further."""
        if earlier is None:
            return later
        return max(earlier, later, key=lambda it: (it.misfit is not None, len(it.path)))

    def refusal(self, value: object) -> Refused:
        names = ", ".join(getattr(shape, "name", "") for shape in self._shapes)
        if isinstance(value, Mapping):
            return Refused(value, f"whose keys and tag fit none of {names}")
        return Refused.wrong_type(value, f"one of {names}")

    def _named(self, name: str) -> list[int]:
        return [
            i for i, it in enumerate(self._shapes) if isinstance(it, Struct) and it.name == name
        ]

    def _of_class(self, cls: type) -> list[int]:
        if declared := [self._classes[base] for base in cls.__mro__ if base in self._classes]:
            return declared[:1]
        if known := next((base for base in cls.__mro__ if base in _VALUE_TYPES), None):
            return self._of_value_types((_IN_JSON if self._is_json else _VALUE_TYPES)[known])
        if issubclass(cls, Collection):
            return self._for_collection(cls)
        # Such as the address that pydantic makes for an IPvAnyAddress.
        return [
            index for index in self._of_value_types(["STRING"]) if _class_of(self._shapes[index])
        ]

    def _of_value_types(self, kinds: Collection[str]) -> list[int]:
        # Plain text comes before a path or a URL, which is stored as text too.
        shapes = sorted(
            enumerate(self._shapes), key=lambda it: getattr(it[1], "name", "") != "String"
        )
        found = (index for kind in kinds for index, it in shapes if value_type(it) == kind)
        return list(dict.fromkeys(found))

    def _for_collection(self, cls: type) -> list[int]:
        own = Set if issubclass(cls, Set) else tuple if issubclass(cls, tuple) else list

        def rank(index: int) -> tuple[int, bool]:
            container = _container_of(self._shapes[index])
            return (
                0 if container is own else 1 if container is None else 2,
                index in self.converting,
            )

        found = [i for i, it in enumerate(self._shapes) if _container_of(it) is not None]
        return sorted(found + self._of_value_types(["JSON"]), key=rank)

    def _for_dict(self, value: Mapping[Any, Any]) -> list[int]:
        records = [
            (misses, index, shape)
            for index, shape in enumerate(self._shapes)
            if isinstance(shape, Struct) and shape.reads_as is not tuple
            if (misses := _misses(shape, value)) is not None
        ]
        records.sort(key=lambda it: it[:2])
        # A dict stays a dict where it can, unless it says or shows that it stands for an object.
        first = [
            index
            for misses, index, shape in records
            if shape.reads_as is dict
            or TYPE_KEY in value
            or (not misses and (self._is_json or shape.model is None))
        ]
        dicts = [i for i, it in enumerate(self._shapes) if isinstance(it, MapOf)]
        dicts += self._of_value_types(["JSON"])
        return list(dict.fromkeys([*first, *dicts, *(index for _, index, _ in records)]))


def _class_of(shape: Shape) -> type | None:
    if isinstance(shape, Struct):
        return shape.model if shape.reads_as is None else None
    if isinstance(shape, Logical) and shape.cls not in (dict, list):
        return shape.enum or shape.cls
    return None


def _container_of(shape: Shape) -> object:
    """What it reads as. A map counts, as a list of pairs may stand for one."""
    if isinstance(shape, ListOf):
        return shape.container
    if isinstance(shape, Struct):
        return tuple if shape.reads_as is tuple else None
    return Set if isinstance(shape, SetOf) else dict if isinstance(shape, MapOf) else None


def _misses(shape: Struct, value: Mapping[Any, Any]) -> int | None:
    """How many of the type's fields the dict lacks, or None if it cannot be of that type."""
    known = set(_keys_of(shape))
    if shape.tag is not None:
        if value.get(shape.tag[0], shape.tag[1]) != shape.tag[1]:
            return None
        known.add(shape.tag[0])
    if not known.issuperset(value):
        return None
    misses = 0
    for member in shape.members:
        key = member.name if member.name in value else member.attribute
        if key not in value:
            if not (member.nullable or member.default or member.omits_null):
                return None
            misses += 1
        elif (
            member.literals
            and value[key] is not None
            and not _is_among(value[key], member.literals)
        ):
            return None
    return misses


def _keys_of(shape: Struct) -> Iterator[str]:
    for member in shape.members:
        yield from (member.name, member.attribute)


def _is_among(value: object, literals: tuple[object, ...]) -> bool:
    return any(value == it or (isinstance(it, Enum) and value == it.name) for it in literals)
