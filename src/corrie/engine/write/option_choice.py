"""Which option of a union a value is stored as.

A value goes to an option of its own type, so that it reads back as it went in. Failing that it goes
to free-form JSON, and failing that to an option that converts it, as `float` does an `int`.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from corrie.engine.base.refusal import Refused
from corrie.engine.views.containers import ListView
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
    Wrapper,
    is_tuple,
    parts_of,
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

_JSON_CLASSES = (bool, int, float, str, list, dict)
_PLAIN = tuple(_VALUE_TYPES)
_MAX_CACHED_CLASSES = 1000
_MAX_JUDGED_DEPTH = 4
"""How far into a value to look for what tells two options apart. The value may be a cycle."""


class OptionChooser:
    def __init__(self, union: UnionOf, *, is_json: bool) -> None:
        self._union, self._is_json = union, is_json
        self._shapes = parts_of(union)
        self._classes: dict[type, list[int]] = {}
        """A class has several options if it is generic."""
        for index, shape in enumerate(self._shapes):
            if cls := _class_of(shape):
                self._classes.setdefault(cls, []).append(index)
        self.by_class = {cls: found[0] for cls, found in self._classes.items() if len(found) == 1}
        """The classes whose every instance goes to one option, which spares the encoder a call."""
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
        found = self._candidates[cls]
        if type(value) is str and len(found) > 1:
            return sorted(found, key=lambda it: _is_other_address(value, self._shapes[it]))
        return found if isinstance(value, _PLAIN) else self._unchanging_first(found, value)

    def would_convert(self, option: int, value: object) -> bool:
        """Such an option is passed over while widening could make room in an earlier one."""
        return not _is_unchanged(value, self._shapes[option])

    def _unchanging_first(self, options: list[int], value: object) -> list[int]:
        if len(options) < 2:
            return options
        return sorted(options, key=lambda it: self.would_convert(it, value))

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
            return declared[0]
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
        found = [i for i, it in enumerate(self._shapes) if _container_of(it) is not None]
        own = Set if issubclass(cls, Set) else tuple if issubclass(cls, tuple) else list
        ranks = {own: 0, None: 1}
        found += self._of_value_types(["JSON"])
        return sorted(found, key=lambda it: ranks.get(_container_of(self._shapes[it]), 2))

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
        dicts = self._unchanging_first(dicts + self._of_value_types(["JSON"]), value)
        return list(dict.fromkeys([*first, *dicts, *(index for _, index, _ in records)]))


def _is_unchanged(value: Any, shape: Shape, depth: int = 0) -> bool:
    """Whether `value` would read back from `shape` as the type that it is, members and all."""

    def all_are(pairs: Iterable[tuple[object, Shape]]) -> bool:
        return all(_is_unchanged(*pair, depth + 1) for pair in pairs)

    if value is None or depth > _MAX_JUDGED_DEPTH:
        return True
    if isinstance(shape, UnionOf):
        return any(_is_unchanged(value, it, depth + 1) for it in parts_of(shape))
    if cls := _class_of(shape):
        members = getattr(shape, "members", ())
        pairs = ((getattr(value, it.attribute, None), it.shape) for it in members)
        return isinstance(value, cls) and all_are(pairs)
    if isinstance(shape, MapOf):
        return isinstance(value, Mapping) and all_are(
            pair for entry in value.items() for pair in zip(entry, parts_of(shape), strict=True)
        )
    if isinstance(shape, ListOf | SetOf):
        cls = _container_of(shape_of_view(value)) if type(value) is ListView else type(value)
        return issubclass(cls, _container_of(shape)) and all_are(
            (it, shape.element) for it in value
        )
    if is_tuple(shape):
        return type(value) is tuple and all_are(zip(value, parts_of(shape), strict=False))
    if isinstance(shape, Struct):
        return isinstance(value, Mapping | Record)
    kind = value_type(shape)
    if kind == "JSON":
        inside = value.values() if type(value) is dict else value if type(value) is list else ()
        return type(value) in _JSON_CLASSES and all_are((it, shape) for it in inside)
    kinds = _VALUE_TYPES.get(type(value), ())
    return kind in (kinds[: kinds.index("JSON")] if "JSON" in kinds else kinds)


def _is_other_address(text: str, shape: Shape) -> bool:
    """Without classes, only an option's name tells an IPv4 address from an IPv6 one."""
    if not isinstance(shape, Wrapper) or not shape.name.startswith(("IPv4", "IPv6")):
        return False
    try:
        getattr(ipaddress, shape.name, str)(text)
    except ValueError:
        return True
    return False


def _class_of(shape: Shape) -> type | None:
    if isinstance(shape, Struct):
        return shape.model if shape.reads_as is None else None
    if isinstance(shape, Logical) and shape.cls not in (dict, list):
        return shape.enum or shape.cls
    return None


def _container_of(shape: Shape) -> Any:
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
