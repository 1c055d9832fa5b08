"""Decides which objects in JSON are maps, and which values are read as text.

A stored field decides for its own values. For new fields the records are surveyed first, but only
if `--text` is given or the files have so many distinct keys that some object may be a map.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from corrie.errors import DataError
from corrie.schema.shapes import ListOf, MapOf, SetOf, Shape, Struct
from corrie.sources.files.column_request import ColumnRequest
from corrie.sources.files.values import json_values
from corrie.sources.files.values.json_rewriting import COPY, Number, Rewrite

MAP_KEYS = 100
"""With more distinct keys than this, an object is a map if its values have one type."""
MAX_RECORD_KEYS = 1000
"""With more than this, it is a map or an error, since each key would cost memory in each row."""

_KINDS = {
    Number: "numbers",
    str: "text",
    bool: "booleans",
    list: "lists",
    dict: "objects",
    type(None): "nulls",
}


@dataclass
class Survey:
    """What the values at one path are, over all records."""

    kinds: set[type] = field(default_factory=set)
    fields: dict[str, Survey] = field(default_factory=dict)
    elements: Survey | None = None
    map_values: Survey | None = None
    """Takes the place of `fields` once there are too many."""

    def add_record(self, record: dict[str, Any]) -> None:
        for name, value in record.items():
            self._field(name)._add(value)

    def all_values(self) -> Survey:
        """The values under every key, as one path."""
        merged = Survey()
        for values in [self.map_values] if self.map_values else self.fields.values():
            merged._merge(values)
        return merged

    def _field(self, name: str) -> Survey:
        return self.map_values or self.fields.get(name) or self.fields.setdefault(name, Survey())

    def _add(self, value: Any) -> None:
        self.kinds.add(type(value))
        if isinstance(value, dict):
            self.add_record(value)
            if len(self.fields) > MAX_RECORD_KEYS:
                self._forget_keys()
        elif isinstance(value, list):
            self.elements = self.elements or Survey()
            for element in value:
                self.elements._add(element)

    def _merge(self, other: Survey) -> None:
        self.kinds |= other.kinds
        for name, values in other.fields.items():
            self._field(name)._merge(values)
        if other.map_values or len(self.fields) > MAX_RECORD_KEYS:
            self._forget_keys()
        if other.map_values and self.map_values:
            self.map_values._merge(other.map_values)
        if other.elements:
            self.elements = self.elements or Survey()
            self.elements._merge(other.elements)

    def _forget_keys(self) -> None:
        self.map_values, self.fields = self.map_values or self.all_values(), {}


class Plan:
    """How the records of some JSON files are rewritten."""

    def __init__(self, request: ColumnRequest, survey: Survey) -> None:
        self._request, self._text = request, set(request.text)
        self._renamed = lru_cache(256)(lambda names: request.renamed(list(names)))
        self._by_shape: dict[Shape, Rewrite] = {}
        self.paths: set[str] = set()
        """The dotted paths that the surveyed records or the stored type have."""
        self.is_needed = bool(request.text)
        """If not, only a block that cannot be read as it is has to be rewritten."""
        self._columns = {name: self._stored(it, None, name) for name, it in request.stored.items()}
        self.new_maps: list[str] = []
        names = request.renamed(list(survey.fields))
        for name, values in zip(names, survey.fields.values(), strict=True):
            if not request.takes(name):
                self.is_needed = True
            elif name in request.stored:
                self._columns[name] = self._stored(request.stored[name], values, name)
            # `collect` names only the columns that it wants, and reaches into objects by key.
            elif request.only is None:
                self._columns[name] = self._new(values, name)
        self.is_needed |= bool(self.new_maps)

    def column(self, name: str) -> Rewrite:
        return self._columns.get(name, COPY) if self._request.takes(name) else _DROP

    def json_of(self, record: dict[str, Any]) -> bytes:
        columns = map(self.column, self._renamed(tuple(record)))
        text = Rewrite(fields=dict(zip(record, columns, strict=True))).json_of(record)
        # Half a surrogate pair is written as its escape again, which the parser reports.
        return text.encode(errors="backslashreplace") + b"\n"

    def _stored(self, shape: Shape, values: Survey | None, path: str) -> Rewrite:
        """`values` are given for the sake of new fields inside the stored ones."""
        self.paths.add(path)
        if values is None and shape in self._by_shape:
            return self._by_shape[shape]
        rewrite = Rewrite(is_text=json_values.is_text(shape))
        self._by_shape.setdefault(shape, rewrite)  # A stored type may contain itself.
        if isinstance(shape, Struct):
            found = dict(values.fields) if values else {}
            for member in shape.members:
                inner = found.pop(member.name, None), f"{path}.{member.name}"
                rewrite.fields[member.name] = self._stored(member.shape, *inner)
            rewrite.fields |= {name: self._new(it, f"{path}.{name}") for name, it in found.items()}
        elif isinstance(shape, ListOf | SetOf):
            rewrite.elements = self._stored(shape.element, values and values.elements, path)
        elif isinstance(shape, MapOf):
            self.is_needed = True
            rewrite.map_values = self._stored(
                shape.value, values and values.all_values(), f"{path}.*"
            )
        return rewrite

    def _new(self, values: Survey, path: str) -> Rewrite:
        self.paths.add(path)
        if _is_text(values, path, self._text):
            return Rewrite(is_text=True)
        rewrite = Rewrite(elements=self._new(values.elements, path) if values.elements else None)
        if map_values := self._map_values(values, path):
            self.new_maps.append(path)
            rewrite.map_values = self._new(map_values, f"{path}.*")
        else:
            rewrite.fields = {k: self._new(it, f"{path}.{k}") for k, it in values.fields.items()}
        return rewrite

    def _map_values(self, values: Survey, path: str) -> Survey | None:
        """None if the objects at this path are records."""
        is_named = any(f"{it}.".startswith(f"{path}.*.") for it in self._text)
        must_be_map = values.map_values is not None or (is_named and dict in values.kinds)
        if not must_be_map and len(values.fields) <= MAP_KEYS:
            return None
        merged = values.all_values()
        faults = self._faults(merged, f"{path}.*", allows_null=False)
        if list in values.kinds:
            faults = iter([(path, "lists and objects")])
        if (fault := next(faults, None)) is None:
            return merged
        if not must_be_map:
            return None
        where, kinds = fault
        way_out = f"--text '{path if 'nulls' in kinds else where}'"
        raise DataError(
            f"{path} is read as a map, whose values must have one type and not be null, but "
            f"{where} holds {kinds}; give {way_out} to keep it as text"
        )

    def _faults(self, values: Survey, path: str, allows_null: bool) -> Iterator[tuple[str, str]]:
        """Each path at or below this one that has no one type, and what it holds."""
        kinds = values.kinds - {type(None)} if allows_null else values.kinds
        if type(None) not in kinds and _is_text(values, path, self._text):
            return
        if len(kinds) > 1 or type(None) in kinds:
            yield path, " and ".join(name for kind, name in _KINDS.items() if kind in kinds)
        if values.elements:
            yield from self._faults(values.elements, path, allows_null=False)
        if not self._map_values(values, path):
            for name, inner in values.fields.items():
                yield from self._faults(inner, f"{path}.{name}", allows_null=True)


_DROP = Rewrite(is_dropped=True)


def _is_text(values: Survey, path: str, text: Collection[str]) -> bool:
    """Where every value is a list without nulls, it is the elements that become text."""
    elements = values.elements
    is_list = values.kinds <= {list, type(None)} and elements and type(None) not in elements.kinds
    return path in text and not is_list
