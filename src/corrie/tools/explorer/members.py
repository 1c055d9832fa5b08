"""Stepping into a value of any type: a record, a collection, a tuple or JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from corrie.engine.views.records import Record, field_values, shape_of_view
from corrie.schema.retyping import value_type
from corrie.schema.shapes import Member, Scalar, Shape, Struct, is_mixed, parts_of
from corrie.stream.saving.tables import SKETCH_FIELD
from corrie.tools.explorer.texts import value_text

Trail: TypeAlias = tuple[int, ...]
"""The way to a nested value: at each level, the position of a field or member."""

_MAX_NAME_CHARACTERS = 80


class Style(NamedTuple):
    """What a value does not tell of the field that holds it."""

    is_float32: bool = False
    is_mixed: bool = False
    """The field may hold both 5 and "5"."""


class Value(NamedTuple):
    value: Any
    style: Style = Style()


class Members(NamedTuple):
    kind: str
    total: int
    named: Iterator[tuple[str | None, Value]]


class _Entry(NamedTuple):
    """Of a map whose key is too much for a name."""

    key: Any
    value: Any


def members_of(held: Value) -> Members | None:
    value, style = held
    if isinstance(value, Record):
        shape = shape_of_view(value)
        tag = [(shape.tag[0], Value(shape.tag[1]))] if shape.tag else []
        fields = [*tag, *fields_of(value, shape).items()]
        return Members("fields", len(fields), iter(fields))
    if isinstance(value, _Entry):
        value = value._asdict()
    if isinstance(value, Mapping):
        return Members("fields", len(value), (_entry(*pair, style) for pair in value.items()))
    if hasattr(value, "tolist"):  # A vector.
        value = value.tolist()
    if _is_collection(value):
        return Members("list", len(value), ((None, Value(it, style)) for it in value))
    return None


def fields_of(record: Any, shape: Struct) -> dict[str, Value]:
    values = field_values(record) if isinstance(record, Record) else record
    return {it.name: Value(values.get(it.name), style_of(it.shape)) for it in shown_members(shape)}


def shown_members(shape: Struct) -> list[Member]:
    return [
        it
        for it in shape.members
        if not (SKETCH_FIELD.fullmatch(it.name) and value_type(it.shape) == "BYTES")
    ]


@lru_cache(maxsize=1024)
def style_of(shape: Shape) -> Style:
    """It holds down to the next record, whose fields have styles of their own."""
    parts = [shape]
    for part in parts:
        if not isinstance(part, Struct) or part.reads_as is not None:
            parts += [it for it in parts_of(part) if it not in parts]
    types = {
        it.vector.element.name if isinstance(it, Scalar) and it.vector else value_type(it)
        for it in parts
    }
    return Style("FLOAT" in types and not types & {"DOUBLE", "JSON"}, any(map(is_mixed, parts)))


def _entry(key: Any, value: Any, style: Style) -> tuple[str | None, Value]:
    if not isinstance(key, Record | Mapping) and not _is_collection(key):
        name = value_text(key, is_float32=style.is_float32)
        if len(name) <= _MAX_NAME_CHARACTERS:
            return name, Value(value, style)
    return None, Value(_Entry(key, value), style)


def _is_collection(value: object) -> bool:
    return isinstance(value, Sequence | Set) and not isinstance(value, str | bytes)
