"""The finders of indexes whose terms are computed: in JSON, in unions, and of decimals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, TypeVar

from corrie.engine.base.refusal import Refused, shown
from corrie.engine.indexes import computed_index, ordered_index, value_terms
from corrie.engine.indexes.index_paths import NeedsComputing
from corrie.engine.indexes.path_graph import Leaf, PathGraph
from corrie.engine.indexes.text_terms import is_text_object
from corrie.engine.indexes.value_terms import FIRST_ORDERED, as_float32, plain_term
from corrie.engine.storage import ordinals
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.tables.finders import HashFinder, PrefixFinder, RangeFinder, key_if_record
from corrie.engine.views.compiling import reader_of
from corrie.engine.views.containers import RecordList
from corrie.errors import UsageError
from corrie.schema.retyping import value_type
from corrie.schema.shapes import Logical, Struct

Finder = TypeVar("Finder")

_NUMBERS = ("INT", "LONG", "FLOAT", "DOUBLE", "DECIMAL", "WIDE_INTEGER")
_PLAIN_FAMILIES = {
    **dict.fromkeys(_NUMBERS, (value_terms.NUMBER, value_terms.NAN)),
    "BOOLEAN": (value_terms.BOOLEAN,),
    "STRING": (value_terms.TEXT,),
    "BYTES": (value_terms.BYTES,),
    "JSON": (value_terms.BOOLEAN, value_terms.NUMBER, value_terms.TEXT),
}
"""By `value_type`, the families of `plain_term` that a field can hold."""


def open_finder(kind: type[Finder], *arguments: Any) -> Finder:
    try:
        return kind(*arguments)
    except NeedsComputing:
        pass
    finder: Finder = _COMPUTED[kind](*arguments)
    return finder


class _Values:
    """What one path can end at, which decides the terms that a value is sought under."""

    def __init__(self, leaves: Iterable[Leaf]) -> None:
        shapes = list(dict.fromkeys(leaves))
        self.types = {value_type(it) or "" for it in shapes}
        self._families = {family for it in self.types for family in _PLAIN_FAMILIES.get(it, ())}
        self._logicals = [
            it
            for it in shapes
            if isinstance(it, Logical) and it.kind.name not in _PLAIN_FAMILIES
            if it.cls or value_type(it) != "STRING"
        ]

    def terms(self, value: Any) -> list[bytes]:
        """The likeliest first. There are none if no record could have the value."""
        if value is None:
            return [value_terms.NULL]
        plain = [str(value) if is_text_object(value) else value]
        if isinstance(value, float) and "FLOAT" in self.types:
            is_alone = self.types.isdisjoint(("DOUBLE", "DECIMAL", "JSON"))
            plain.insert(0 if is_alone else 1, as_float32(value))
        terms = [it for it in map(plain_term, plain) if it and it[:1] in self._families]
        for shape in self._logicals:
            with suppress(Refused):
                terms.append(computed_index.logical_term(shape, value))
        return terms


class _ComputedHashFinder(HashFinder[Any]):
    def _open(self, root: Struct, paths: Sequence[str], select: str | None) -> None:
        graph = PathGraph(root, paths)
        self._selection = None if select is None else PathGraph(root, paths, select)
        self._values = [_Values(leaves) for leaves in graph.leaves]
        spec = IndexSpec(root.name, computed_index.build_equal, (graph.nodes, len(paths)))
        self._type_name, self._parts = root.name, self._data.indexes.parts(self._data, spec)

    def _matches(self, value: object) -> Sequence[Any]:
        given = value if len(self._values) > 1 else (value,)
        sought = set()
        if isinstance(given, tuple) and len(given) == len(self._values):
            choices = map(_Values.terms, self._values, map(key_if_record, given))
            sought = set(map(computed_index.joined_term, product(*choices)))
        found = ordinals.union(
            ordered_index.search(self._data, self._type_name, self._parts, term, term + b"\0")
            for term in sought
        )
        if self._selection is None:
            return RecordList(self._data, self._reader, found)
        return self._selected(self._selection, ordinals.listed(found), sought)

    def _selected(self, graph: PathGraph, records: list[int], sought: set[bytes]) -> Sequence[Any]:
        data = self._data
        found = computed_index.selected_in(data, graph.nodes, records, sought, len(self._values))
        # Two options may lead to one record, by different nodes.
        shapes = {(graph.selected[at].name, ordinal): graph.selected[at] for at, ordinal in found}
        return [
            reader_of(data.layouts, shape).read(data, ordinal)
            for (_, ordinal), shape in shapes.items()
        ]


class _ComputedRangeFinder(RangeFinder[Any]):
    """A bound finds only values of its own family, so `[1:]` has no text in it."""

    def _spec(self, root: Struct, path: str) -> IndexSpec:
        graph = PathGraph(root, [path])
        self._values = _Values(graph.leaves[0])
        if self._values.types <= {"UUID", "ENUM"}:
            raise self._unordered()
        return IndexSpec(root.name, computed_index.build_ordered, (graph.nodes,))

    @property
    def _is_integer(self) -> bool:
        return False

    def _bounds(self, start: Any, stop: Any) -> tuple[bytes, bytes | None]:
        low, high = super()._bounds(start, stop)
        if low and high and low[0] != high[0]:
            raise UsageError(f"the bounds {shown(start)} and {shown(stop)} cannot be compared")
        if high:
            return low or high[:1], high
        return low, bytes([low[0] + 1]) if low else None

    def _term(self, bound: Any) -> bytes:
        for term in self._values.terms(bound):
            if term >= FIRST_ORDERED:
                return term
        raise UsageError(f"{self._name} holds nothing that can be compared with {shown(bound)}")


class _ComputedPrefixFinder(PrefixFinder[Any]):
    def _spec(self, root: Struct, path: str) -> IndexSpec:
        graph = PathGraph(root, [path])
        if _Values(graph.leaves[0]).types.isdisjoint(("STRING", "JSON")):
            raise self._not_text()
        arguments = graph.nodes, self._folds, self._splits
        return IndexSpec(root.name, computed_index.build_text, arguments)


_COMPUTED: dict[type, type] = {
    HashFinder: _ComputedHashFinder,
    RangeFinder: _ComputedRangeFinder,
    PrefixFinder: _ComputedPrefixFinder,
}
