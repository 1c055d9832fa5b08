"""What a query asks for, and the steps that find it: candidates, the filter, and the order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from corrie.engine.base.memory import Buffer
from corrie.engine.base.refusal import shown
from corrie.engine.indexes import computed_index, ordered_index
from corrie.engine.indexes.value_terms import NULL
from corrie.engine.queries.candidates import Candidates, Search, best_candidates
from corrie.engine.queries.conditions import Clause, Condition, condition_of, dotted
from corrie.engine.queries.filtering import Filter
from corrie.engine.queries.filters import filter_of
from corrie.engine.queries.paths import Path, StoredPath, path_of
from corrie.engine.queries.sorting import SortKey, sort
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import ORDINAL_LIMIT, Layouts
from corrie.errors import UsageError
from corrie.schema.shapes import Struct

_GROWTH = 8
_ORDERED_READ_COST = 4
"""Of a record that is read in an index's order, against one that is read in the stored order."""


class Order(NamedTuple):
    path: Path
    is_descending: bool

    def __str__(self) -> str:
        return f"{'-' * self.is_descending}{self.path.text}"


def order_of(layouts: Layouts, root: Struct, text: str) -> Order:
    if not isinstance(text, str):
        raise UsageError(f"order_by takes paths such as 'price' or '-id', not {shown(text)}")
    key = Order, root.name, root.model, text
    order: Order | None = layouts.compiled.get(key)
    if order is None:
        path = path_of(layouts, root, dotted(root, text.removeprefix("-")))
        if path.has_many:
            raise UsageError(f"{path.name} has many values in a record, so it gives no order")
        order = Order(path, text.startswith("-"))
        if isinstance(path, StoredPath):
            layouts.compiled[key] = order
    return order


class Selection(NamedTuple):
    data: Dataset
    root: Struct
    clauses: tuple[Clause, ...]
    orders: tuple[Order, ...]
    choice: list[Candidates | None]
    """The first search's candidates. Slices share them, as a newer index gives another order."""
    start: int = 0
    stop: int | None = None

    def search(self, limit: int | None) -> Buffer:
        """The first `limit` records or more, unless there are fewer."""
        stop = self.stop if limit is None else min(self.start + limit, _or_all(self.stop))
        if stop is not None and stop <= self.start:
            return Buffer()
        if not self.choice:
            self.choice.append(self._candidates())
        candidates = self.choice[0]
        test = filter_of(self.data, self.root, self.clauses)
        if not self.orders:
            found = _passing(test, candidates and candidates.search, stop)
        else:
            first = self._first_by_index(test, candidates, stop)
            found = (
                _passing(test, candidates and candidates.search, None) if first is None else first
            )
        return self._in_order(found, stop)

    def search_among(self, candidates: Buffer) -> Buffer:
        found = filter_of(self.data, self.root, self.clauses).run(candidates, None)
        return self._in_order(found, self.stop)

    def unordered(self) -> Selection:
        """Of all that meets the conditions."""
        return Selection(self.data, self.root, self.clauses, (), [])

    def moved_to(self, data: Dataset, root: Struct) -> Selection:
        """The same question of other data. `root` serves if that has other schemas."""
        layouts = data.layouts
        root = self.root if layouts.schemas == self.data.layouts.schemas else root
        clauses = tuple(
            Clause([condition_of(layouts, root, it.lookup, it.given) for it in conditions], negated)
            for conditions, negated in self.clauses
        )
        orders = tuple(order_of(layouts, root, str(it)) for it in self.orders)
        return Selection(data, root, clauses, orders, [], self.start, self.stop)

    def steps(self) -> Iterator[str]:
        candidates = self._candidates()
        total = f"{self.data.by_name[self.root.name].count:,} records of {self.root.name}"
        if (path := self._indexed_order(candidates, self.stop)) is not None:
            yield f"try by_range({path.text}) in order, until {self.stop:,} pass; failing that:"
        if candidates is None:
            yield f"scan all {total}"
        else:
            index = candidates.call.format(", ".join(candidates.paths))
            yield f"look up {index}: at most {candidates.size:,} of {total}"
        yield from map("test {}".format, self.clauses)
        if self.orders:
            yield f"sort by {', '.join(map(str, self.orders))}"
        if self.start or self.stop is not None:
            yield f"take [{self.start or ''}:{'' if self.stop is None else self.stop}]"

    def _candidates(self) -> Candidates | None:
        if self.choice:
            return self.choice[0]
        return best_candidates(self.data, self.root, self.clauses)

    def _in_order(self, found: Buffer, stop: int | None) -> Buffer:
        if self.orders:
            keys = [self._sort_key(it, found) for it in self.orders]
            found = sort(self.data, self.root.name, found, keys, stop)
        return ordinals.between(found, self.start, _or_all(self.stop))

    def _indexed_order(self, candidates: Candidates | None, stop: int | None) -> StoredPath | None:
        """The first path of the order, if reading its index is likely to be the shorter way."""
        path = self.orders[0].path if self.orders else None
        if stop is None or not isinstance(path, StoredPath):
            return None
        total = self.data.by_name[self.root.name].count
        count = total if candidates is None else candidates.size
        is_own = candidates is not None and candidates.paths == [path.text]
        expected = stop if is_own else stop * total / max(count, 1)
        is_shorter = expected * _ORDERED_READ_COST <= count
        return path if is_shorter and path.ordered_index in self.data.indexes.wanted else None

    def _first_by_index(
        self, test: Filter, candidates: Candidates | None, stop: int | None
    ) -> Buffer | None:
        """Records among which are the first `stop`. It gives up if too few pass the filter."""
        if (path := self._indexed_order(candidates, stop)) is None or stop is None:
            return None
        data, name = self.data, self.root.name
        parts = data.indexes.parts(data, path.ordered_index)
        budget = data.by_name[name].count if candidates is None else candidates.size
        low, high = self._range_of(path)
        limit = stop
        while limit * _ORDERED_READ_COST <= budget:
            read = ordered_index.search(
                *(data, name, parts, low, high, limit),
                is_descending=self.orders[0].is_descending,
                keeps_ties=True,
                may_repeat=False,
            )
            if ordinals.count(found := test.run(read, None)) >= stop:
                return found
            limit = _GROWTH * max(limit, ordinals.count(read)) // 2
        return None

    def _range_of(self, path: StoredPath) -> tuple[bytes, bytes | None]:
        """The terms outside this range fail a condition."""
        all_bounds = [
            it.bounds
            for clause in self.clauses
            for it in (() if clause.is_negated else clause.conditions)
            if isinstance(it, Condition) and it.path.text == path.text and it.bounds
        ]
        low = max((it[0] for it in all_bounds), default=b"")
        return low, min((it[-1] for it in all_bounds if len(it) % 2 == 0), default=None)

    def _sort_key(self, order: Order, found: Buffer) -> SortKey:
        if isinstance(order.path, StoredPath):
            return SortKey.stored(order.path.operand, order.is_descending)
        terms_of = computed_index.term_reader(self.data, order.path.nodes, 1)
        first = max if order.is_descending else min  # Of a list in JSON.
        terms = (
            first((term for [term] in terms_of(it) if term != NULL), default=NULL)
            for it in ordinals.listed(found)
        )
        return SortKey.computed(terms, order.is_descending)


def _passing(test: Filter, search: Search | None, limit: int | None) -> Buffer:
    if search is None or limit is None:
        return test.run(search(None) if search else None, limit)
    asked = limit
    while True:
        candidates = search(asked)
        found = test.run(candidates, limit)
        if ordinals.count(found) >= limit or ordinals.count(candidates) != asked:
            return found
        asked *= _GROWTH


def _or_all(stop: int | None) -> int:
    return ORDINAL_LIMIT if stop is None else stop
