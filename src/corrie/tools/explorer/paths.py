"""The paths that a type's page offers, and what a typed text means at the end of one."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from corrie.engine.indexes.path_graph import Leaf, PathGraph
from corrie.engine.tables.table import Table
from corrie.engine.views.records import field_values
from corrie.errors import DataError
from corrie.schema.paths import KeyPart
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    is_kind,
    parts_of,
)
from corrie.tools.explorer.members import fields_of, shown_members
from corrie.tools.keys import key_value

_PATH_DEPTH = 3
_MAX_PATHS = 2_000
_SAMPLED_VALUES = 50
_MAX_JSON_KEYS = 100


def offered_paths(table: Table[Any]) -> list[str]:
    """Inside JSON, these are the outermost keys of a sample of the records."""
    return list(dict.fromkeys(islice(_paths(table, table.reader.shape, (), 1), _MAX_PATHS)))


def leaves_of(table: Table[Any], path: str) -> list[Leaf]:
    return PathGraph(table.reader.shape, [path]).leaves[0]


def values_of(table: Table[Any], path: str, text: str) -> list[Any]:
    """All that a page would show as `text` there. A union may have several such values."""
    values: list[Any] = []
    errors = []
    for leaf in leaves_of(table, path):
        if is_kind(leaf, LogicalKind.JSON):
            values += [*_json_scalar(text), text]
        elif isinstance(leaf, Logical) and leaf.kind is LogicalKind.ENUM:
            names = (field_values(it)["_name"] for it in _records_of(table, leaf.name))
            values += [it for it in names if it and it.casefold() == text.casefold()] or [text]
        else:
            try:
                values.append(key_value(KeyPart(path, leaf, ()), text))
            except DataError as error:
                errors.append(error)
    if not values:
        raise errors[0]
    return values


def _json_scalar(text: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), str | int | float):
            return [value]
    return []


def _records_of(table: Table[Any], name: str) -> Sequence[Any]:
    return Table[Any](table.data, name).records()


def _paths(
    table: Table[Any], holder: Struct | MapOf, outer: tuple[str, ...], depth: int
) -> Iterator[str]:
    for name, inner in _parts(holder):
        names = (*outer, name)
        for shape in _held(inner):
            if not isinstance(shape, Struct | MapOf):
                yield ".".join(names)
            elif depth < _PATH_DEPTH and len(names) < 2 * _PATH_DEPTH:
                yield from _paths(table, shape, names, depth + isinstance(shape, Struct))
            if is_kind(shape, LogicalKind.JSON) and not outer:
                yield from (f"{name}.{key}" for key in _json_keys(table, name))


def _parts(holder: Struct | MapOf) -> list[tuple[str, Shape]]:
    if isinstance(holder, MapOf):
        return [("key", holder.key), ("value", holder.value)]
    if holder.reads_as is tuple:
        return [(str(position), it.shape) for position, it in enumerate(holder.members)]
    return [(it.name, it.shape) for it in shown_members(holder)]


def _held(shape: Shape) -> list[Shape]:
    """What a path that reaches `shape` stands for."""
    found = [shape]
    for part in found:
        if isinstance(part, ListOf | SetOf | UnionOf):
            found += [it for it in parts_of(part) if it not in found]
    return [it for it in found if not isinstance(it, ListOf | SetOf | UnionOf)]


def _json_keys(table: Table[Any], name: str) -> list[str]:
    sample = table.where()[:_SAMPLED_VALUES]
    values = [fields_of(it, table.reader.shape)[name].value for it in sample]
    keys: dict[str, None] = {}
    for value in values:
        if type(value) is dict:
            keys |= dict.fromkeys(islice(value, _MAX_JSON_KEYS))
        elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
            values += islice(value, _SAMPLED_VALUES)
    # A path cannot have a dot in a key, nor a form a line break.
    offered = (key for key in keys if key and key.isprintable() and "." not in key)
    return sorted(islice(offered, _MAX_JSON_KEYS))
