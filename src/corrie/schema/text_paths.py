"""The stored fields that dotted paths name, as `--text` gives them. A path passes through lists."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from corrie.schema.retyping import value_type
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import ListOf, SetOf, Shape, Struct, UnionOf, travels_as_json
from corrie.schema.unions import only_option


def stored_at(shape: Shape | None, path: str) -> Shape | None:
    """The stored form of the plain values at a path."""
    for member in shape.members if isinstance(shape, Struct) else ():
        if member.name == path:
            return _in_lists(member.shape)
        inside = path.removeprefix(f"{member.name}.")
        if inside != path and (found := stored_at(_in_lists(member.shape), inside)):
            return found
    return None


def holds_text(shape: Shape) -> bool:
    """Whether it is text, or lists of text."""
    return value_type(_in_lists(shape)) == FieldType.STRING.name


def without_non_text(shape: Shape, paths: Collection[str]) -> Any:
    """A stored type, less the fields at these paths that hold something other than text."""
    if not paths or travels_as_json(shape):
        return shape
    match shape:
        case ListOf() | SetOf():
            return replace(shape, element=without_non_text(shape.element, paths))
        case UnionOf(options=[only]):
            return UnionOf(shape.name, [replace(only, shape=without_non_text(only.shape, paths))])
        case Struct():
            members = [
                replace(it, shape=without_non_text(it.shape, _inside(it.name, paths)))
                for it in shape.members
                if it.name not in paths or holds_text(it.shape)
            ]
            return replace(shape, members=members)
    return shape


def _inside(name: str, paths: Collection[str]) -> list[str]:
    return [it.removeprefix(f"{name}.") for it in paths if it.startswith(f"{name}.")]


def _in_lists(shape: Shape) -> Shape:
    while isinstance(shape, ListOf | SetOf) and not travels_as_json(shape):
        shape = only_option(shape.element)
    return shape
