"""What the values at each path of some JSON records are.

A survey takes all of a block's values at one path together, so that its loops run in C. It stays
small whatever the input: it forgets the keys of a map, and does not look below `MAX_TYPED_DEPTH`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, repeat
from types import NoneType
from typing import Any

from corrie.errors import DataError
from corrie.schema.limits import MAP_KEYS, MAX_RECORD_KEYS, MAX_TYPED_DEPTH
from corrie.schema.shapes import ListOf, MapOf, SetOf, Shape, Struct, travels_as_json
from corrie.schema.unions import only_option
from corrie.sources.files.values import json_values
from corrie.sources.files.values.json_text import NOT_FINITE, MinusZero, Numeral

_MAX_PATHS = 100_000
"""Inside one new field. With more, it is JSON."""

_KINDS: dict[type, type] = {MinusZero: int}


@dataclass(eq=False)
class Survey:
    stored: Shape | None = None
    depth: int = 0
    """How many new objects and lists the values are inside of."""
    may_change: bool = False
    """Whether the stored type may change, so that it matters which values do not fit it."""
    keeps_keys: bool = False
    """Whether every object is a record, however wide or deep."""

    kinds: set[type] = field(default_factory=set)
    """The classes of the values, but for null."""
    has_words: bool = False
    """Whether there is text that cannot be a number."""
    least: int = 0
    greatest: int = 0
    """Of the integers."""
    is_misfit: bool = False
    is_opaque: bool = False
    """Whether the objects and lists are too deep or too varied to look into."""
    object_count: int = 0
    member_count: int = 0
    fields: dict[str, Survey] = field(default_factory=dict)
    elements: Survey | None = None
    map_values: Survey | None = None
    """Takes the place of `fields` in a map."""

    def __post_init__(self) -> None:
        members = self.stored.members if isinstance(self.stored, Struct) else []
        self._stored_fields = {member.name: member.shape for member in members}
        self._is_text = self.stored is not None and json_values.is_text(self.stored)
        self._takes_anything = self.stored is not None and travels_as_json(self.stored)

    @property
    def is_sparse(self) -> bool:
        """Whether a field for each key would take far more memory than the values do."""
        cells = self.object_count * len(self.fields)
        return cells > max(20_000_000, 100 * self.member_count)

    def add_records(self, records: list[dict[str, Any]]) -> None:
        """A record is never a map."""
        for name, values in self._by_key(records):
            inner = self._field(name, depth=0)
            inner._add(values)
            if inner.stored is None and not self.keeps_keys and inner._size() > _MAX_PATHS:
                inner.is_opaque = True
                inner.fields, inner.elements, inner.map_values = {}, None, None

    def inside(self) -> Iterator[Survey]:
        return chain(self.fields.values(), filter(None, [self.elements, self.map_values]))

    def make_map(self) -> Survey:
        """Forgets the keys, and returns `map_values`."""
        if self.map_values is None:
            self.map_values = self._inner(None)
            for inner in self.fields.values():
                self.map_values._merge(inner)
            self.fields = {}
        return self.map_values

    def _add(self, values: list[Any]) -> None:
        found = set(map(type, values))
        kinds = {_KINDS.get(it, it) for it in found} - {NoneType}
        self.kinds |= kinds
        if self._is_text:
            self.is_misfit = self.may_change and not self.kinds <= {str}
        if self._is_text or self._takes_anything:
            return

        def all_of(kind: type) -> list[Any]:
            return values if len(found) == 1 else [it for it in values if type(it) is kind]

        if int in kinds and (integers := all_of(int)):
            self.least = min(self.least, min(integers))
            self.greatest = max(self.greatest, max(integers))
        if str in kinds and not self.has_words:
            self.has_words = not NOT_FINITE.issuperset(all_of(str))
        if self.stored and self.may_change and not self.is_misfit:
            self.is_misfit = not json_values.takes(self.stored, values)
        if kinds & {dict, list} and self.depth >= MAX_TYPED_DEPTH and not self.keeps_keys:
            self.is_opaque = True
        if dict in kinds and not self.is_opaque:
            self._add_objects(all_of(dict))
        if list in kinds and not self.is_opaque:
            self._add_lists(all_of(list))

    def _add_lists(self, lists: list[list[Any]]) -> None:
        if isinstance(self.stored, MapOf):
            self.map_values = self.map_values or self._inner(self.stored.value)
            with suppress(DataError):
                entries = chain.from_iterable(json_values.pairs(it, "") for it in lists)
                self.map_values._add([value for _, value in entries])
            return
        stored = self.stored.element if isinstance(self.stored, ListOf | SetOf) else None
        self.elements = self.elements or self._inner(stored)
        self.elements._add(list(chain.from_iterable(lists)))

    def _add_objects(self, objects: list[dict[str, Any]]) -> None:
        values = chain.from_iterable(map(dict.values, objects))
        if isinstance(self.stored, MapOf):
            self.map_values = self.map_values or self._inner(self.stored.value)
        elif self.map_values is None and self._is_map(set().union(self.fields, *objects), objects):
            self.make_map()
        if self.map_values:
            self.map_values._add(list(values))
        else:
            for name, found in self._by_key(objects):
                self._field(name)._add(found)

    def _is_map(self, keys: set[str], more: Iterable[dict[str, Any]]) -> bool:
        if len(keys) <= MAP_KEYS or self.keeps_keys or isinstance(self.stored, Struct):
            return False
        kinds = set(map(type, chain.from_iterable(map(dict.values, more))))
        kinds = kinds.union(*(it.kinds for it in self.fields.values())) - {NoneType}
        is_one_kind = len(kinds) <= 1 or kinds <= {int, MinusZero, Numeral}
        return is_one_kind or len(keys) > MAX_RECORD_KEYS or self.is_sparse

    def _by_key(self, objects: list[dict[str, Any]]) -> Iterable[tuple[str, list[Any]]]:
        count = sum(map(len, objects))
        self.object_count += len(objects)
        self.member_count += count
        names = dict.fromkeys(chain.from_iterable(objects))
        if len(names) * len(objects) <= 4 * count:
            return ((name, list(map(dict.get, objects, repeat(name)))) for name in names)
        by_key = defaultdict(list)
        for name, value in chain.from_iterable(map(dict.items, objects)):
            by_key[name].append(value)
        return by_key.items()

    def _field(self, name: str, depth: int | None = None) -> Survey:
        if name not in self.fields:
            self.fields[name] = self._inner(self._stored_fields.get(name), depth)
        return self.fields[name]

    def _inner(self, stored: Shape | None, depth: int | None = None) -> Survey:
        if depth is None:
            depth = 0 if stored else self.depth + 1
        return Survey(stored and only_option(stored), depth, self.may_change, self.keeps_keys)

    def _merge(self, other: Survey) -> None:
        self.kinds |= other.kinds
        self.has_words |= other.has_words
        self.is_opaque |= other.is_opaque
        self.least, self.greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        self.object_count += other.object_count
        self.member_count += other.member_count
        if other.elements:
            self.elements = self.elements or self._inner(None)
            self.elements._merge(other.elements)
        if other.map_values:
            self.make_map()._merge(other.map_values)
        for name, inner in other.fields.items():
            (self.map_values or self._field(name))._merge(inner)
        if self._is_map(set(self.fields), ()):
            self.make_map()

    def _size(self) -> int:
        return 1 + sum(it._size() for it in self.inside())
