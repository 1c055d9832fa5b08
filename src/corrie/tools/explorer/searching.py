"""The search box of a type's page: the paths that it offers, and the records that a text finds."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from corrie.engine.arrow.taking import find_each
from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.path_graph import Leaf, PathGraph
from corrie.engine.storage import ordinals
from corrie.engine.tables.table import Table
from corrie.engine.views.records import field_values
from corrie.errors import DataError
from corrie.schema.paths import KeyPart
from corrie.schema.retyping import value_type
from corrie.schema.shapes import (
    ListOf,
    LogicalKind,
    MapOf,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    is_kind,
    parts_of,
)
from corrie.tools.keys import key_value, parse_key

_PATH_DEPTH = 3
_SAMPLED_VALUES = 50
_MAX_JSON_KEYS = 100


def search(table: Table[Any], path: str, text: str) -> Sequence[Any]:
    """Text matches by the starts of words, and anything else exactly. No path means the key."""
    if not path:
        count = len(table.key_parts)
        key = parse_key(table, [text] if count == 1 else [t.strip() for t in text.split(",")])
        found = find_each(table.key_index(), table.key_codec(), [key])
        return table.at(found if key in table else Buffer())
    leaves = {value_type(it): it for it in PathGraph(table.reader.shape, [path]).leaves[0]}
    results: list[Any] = []
    if leaves.keys() & {"STRING", "JSON"}:
        has_words = any(character.isalnum() for character in text)
        results.append(table.by_prefix(path, words=has_words)[text])
    for kind, leaf in leaves.items():
        with suppress(*([DataError] if len(leaves) > 1 else [])):
            results += (table.by(path)[it] for it in _values(path, kind, leaf, text))
    if len(results) == 1:
        return table.at(results[0].ordinals)
    return table.at(ordinals.union(it.ordinals for it in results))


def search_paths(table: Table[Any]) -> Iterator[str]:
    """Inside JSON, it offers the outermost keys of a sample of the records."""
    return _paths(table, table.reader.shape, ())


def _values(path: str, kind: str | None, leaf: Leaf, text: str) -> list[Any]:
    if kind == "JSON":
        with suppress(ValueError, RecursionError):
            return [json.loads(text)]
    return [] if kind in ("STRING", "JSON") else [key_value(KeyPart(path, leaf, ()), text)]


def _paths(table: Table[Any], holder: Struct | MapOf, outer: tuple[str, ...]) -> Iterator[str]:
    for name, inner in _parts(holder):
        names = (*outer, name)
        for shape in _held(inner) if "." not in name else ():
            if not isinstance(shape, Struct | MapOf):
                yield ".".join(names)
            elif len(names) < _PATH_DEPTH:
                yield from _paths(table, shape, names)
            if is_kind(shape, LogicalKind.JSON) and not outer:
                yield from (f"{name}.{key}" for key in _json_keys(table, name))


def _parts(holder: Struct | MapOf) -> list[tuple[str, Shape]]:
    if isinstance(holder, MapOf):
        return [("key", holder.key), ("value", holder.value)]
    if holder.reads_as is tuple:
        return [(str(position), it.shape) for position, it in enumerate(holder.members)]
    return [(it.name, it.shape) for it in holder.members]


def _held(shape: Shape) -> list[Shape]:
    """What a path that reaches `shape` stands for."""
    found = [shape]
    for part in found:
        if isinstance(part, ListOf | SetOf | UnionOf):
            found += [it for it in parts_of(part) if it not in found]
    return [it for it in found if not isinstance(it, ListOf | SetOf | UnionOf)]


def _json_keys(table: Table[Any], name: str) -> list[str]:
    values = [field_values(it)[name] for it in table.records()[:_SAMPLED_VALUES]]
    keys: dict[str, None] = {}
    for value in values:
        if type(value) is dict:
            keys |= dict.fromkeys(islice(value, _MAX_JSON_KEYS))
        elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
            values += islice(value, _SAMPLED_VALUES)
    return sorted(key for key in islice(keys, _MAX_JSON_KEYS) if "." not in key)
