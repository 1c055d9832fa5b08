"""The finders of indexes whose terms are computed: in JSON, in unions, and of decimals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

from corrie.engine.base.refusal import shown
from corrie.engine.indexes import computed_index, ordered_index
from corrie.engine.indexes.computed_terms import ComputedTerms
from corrie.engine.indexes.index_paths import NeedsComputing
from corrie.engine.indexes.path_graph import PathGraph
from corrie.engine.storage import ordinals
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.tables.finders import HashFinder, PrefixFinder, RangeFinder
from corrie.engine.views.compiling import reader_of
from corrie.engine.views.containers import RecordList, found_by
from corrie.engine.views.key_values import key_if_record
from corrie.errors import UsageError
from corrie.schema.shapes import Struct


def open_finder(method: str, *arguments: Any) -> Any:
    """The finder that this method of a table gives."""
    stored, computed = _FINDERS[method]
    try:
        return stored(*arguments)
    except NeedsComputing:
        pass
    return computed(*arguments)


class _ComputedHashFinder(HashFinder[Any]):
    def _open(self, root: Struct, paths: Sequence[str], select: str | None) -> None:
        graph = PathGraph(root, paths)
        self._selection = None if select is None else PathGraph(root, paths, select)
        self._values = [ComputedTerms(leaves) for leaves in graph.leaves]
        spec = IndexSpec(root.name, computed_index.build_equal, (graph.nodes, len(paths)))
        self._type_name, self._parts = root.name, self._data.indexes.parts(self._data, spec)

    def _matches(self, value: object) -> Sequence[Any]:
        given = value if len(self._values) > 1 else (value,)
        sought = set()
        if isinstance(given, tuple) and len(given) == len(self._values):
            choices = map(ComputedTerms.terms, self._values, map(key_if_record, given))
            sought = set(map(computed_index.joined_term, product(*choices)))
        search = partial(ordered_index.search, self._data, self._type_name, self._parts)
        if self._selection is None and len(sought) == 1:
            [term] = sought
            return found_by(self._data, self._reader, partial(search, term, term + b"\0"))
        found = ordinals.union(search(term, term + b"\0", None) for term in sought)
        if self._selection is None:
            return RecordList(self._data, self._reader, found)
        return self._selected(self._selection, ordinals.listed(found), sought)

    def __contains__(self, value: object) -> bool:
        return bool(self._matches(value))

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
        self._values = ComputedTerms(graph.leaves[0])
        if self._values.types <= {"UUID", "ENUM"}:
            raise self._unordered()
        return IndexSpec(root.name, computed_index.build_ordered, (graph.nodes,))

    def _is_fraction(self, value: Any) -> bool:
        return False

    def _bounds(self, start: Any, stop: Any) -> tuple[bytes, bytes | None]:
        low, high = super()._bounds(start, stop)
        if low and high and low[0] != high[0]:
            raise UsageError(f"the bounds {shown(start)} and {shown(stop)} cannot be compared")
        if high:
            return low or high[:1], high
        return low, bytes([low[0] + 1]) if low else None

    def _term(self, bound: Any) -> bytes:
        return self._values.ordered_term(bound, self._name)


class _ComputedPrefixFinder(PrefixFinder[Any]):
    def _spec(self, root: Struct, path: str) -> IndexSpec:
        graph = PathGraph(root, [path])
        if ComputedTerms(graph.leaves[0]).types.isdisjoint(("STRING", "JSON")):
            raise self._not_text()
        arguments = graph.nodes, self._folds, self._splits
        return IndexSpec(root.name, computed_index.build_text, arguments)


_FINDERS: dict[str, tuple[type, type]] = {
    "by": (HashFinder, _ComputedHashFinder),
    "by_range": (RangeFinder, _ComputedRangeFinder),
    "by_prefix": (PrefixFinder, _ComputedPrefixFinder),
}
