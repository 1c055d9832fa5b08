"""What a query asks for, and the steps that find it: the matches, their order, and a slice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from corrie.engine.base.memory import Buffer
from corrie.engine.base.refusal import shown
from corrie.engine.indexes import computed_index, ordered_index
from corrie.engine.indexes.value_terms import NULL
from corrie.engine.queries.candidates import Candidates
from corrie.engine.queries.conditions import Clause, Condition, condition_of, dotted
from corrie.engine.queries.matches import GROWTH, Matches
from corrie.engine.queries.paths import Path, StoredPath, path_of
from corrie.engine.queries.sorting import SortKey, sort
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import ORDINAL_LIMIT, Layouts
from corrie.errors import UsageError
from corrie.schema.shapes import Struct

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
    matches: Matches
    orders: tuple[Order, ...] = ()
    start: int = 0
    stop: int | None = None

    def search(self, limit: int | None) -> Buffer:
        """The first `limit` records or more, unless there are fewer."""
        matches, orders, start, stop = self
        if limit is not None:
            stop = min(start + limit, _or_all(stop))
        if stop is not None and stop <= start:
            return Buffer()
        found = self._first_by_index(stop) if orders and stop is not None else None
        if found is None:
            found = matches.first(None if orders else stop)
        return self._in_order(found, stop)

    def search_among(self, data: Dataset, candidates: Buffer) -> Buffer:
        """`data` has the same layouts."""
        matches = Matches(data, self.matches.root, self.matches.clauses)
        found = matches.new_filter().run(candidates)
        return self._replace(matches=matches)._in_order(found, self.stop)

    def moved_to(self, data: Dataset, root: Struct) -> Selection:
        """The same question of other data. `root` serves if that has other schemas."""
        layouts, old = data.layouts, self.matches
        root = old.root if layouts.schemas == old.data.layouts.schemas else root
        clauses = tuple(
            Clause([condition_of(layouts, root, it.lookup, it.given) for it in conditions], negated)
            for conditions, negated in old.clauses
        )
        orders = tuple(order_of(layouts, root, str(it)) for it in self.orders)
        return Selection(Matches(data, root, clauses), orders, self.start, self.stop)

    def steps(self) -> Iterator[str]:
        candidates = self.matches.candidates(is_binding=False)
        total = f"{self._total:,} records of {self.matches.root.name}"
        path = self._indexed_order()
        if path and self.stop is not None and self._is_shorter(path, candidates, self.stop):
            yield f"try by_range({path.text}) in order, until {self.stop:,} pass; failing that:"
        if candidates is None:
            yield f"scan all {total}"
        else:
            index = candidates.call.format(", ".join(candidates.paths))
            yield f"look up {index}: at most {candidates.size:,} of {total}"
        yield from map("test {}".format, self.matches.clauses)
        if self.orders:
            yield f"sort by {', '.join(map(str, self.orders))}"
        if self.start or self.stop is not None:
            yield f"take [{self.start or ''}:{'' if self.stop is None else self.stop}]"

    @property
    def _total(self) -> int:
        return self.matches.data.by_name[self.matches.root.name].count

    def _in_order(self, found: Buffer, stop: int | None) -> Buffer:
        if self.orders:
            keys = [self._sort_key(it, found) for it in self.orders]
            found = sort(self.matches.data, self.matches.root.name, found, keys, stop)
        return ordinals.between(found, self.start, _or_all(self.stop))

    def _indexed_order(self) -> StoredPath | None:
        """The first path of the order, if it has an index."""
        path, wanted = (
            self.orders[0].path if self.orders else None,
            self.matches.data.indexes.wanted,
        )
        return path if isinstance(path, StoredPath) and path.ordered_index in wanted else None

    def _is_shorter(self, path: StoredPath, candidates: Candidates | None, stop: int) -> bool:
        """Whether reading the path's index is likely to beat testing the candidates."""
        count = self._total if candidates is None else candidates.size
        is_own = candidates is not None and candidates.paths == [path.text]
        expected = stop if is_own else stop * self._total / max(count, 1)
        return expected * _ORDERED_READ_COST <= count

    def _first_by_index(self, stop: int) -> Buffer | None:
        """Records among which are the first `stop`. It gives up if too few pass the filter."""
        if (path := self._indexed_order()) is None:
            return None
        if not self._is_shorter(path, candidates := self.matches.candidates(), stop):
            return None
        data, test = self.matches.data, self.matches.new_filter()
        parts = data.indexes.parts(data, path.ordered_index)
        budget = self._total if candidates is None else candidates.size
        low, high = self._range_of(path)
        limit = stop
        while limit * _ORDERED_READ_COST <= budget:
            read = ordered_index.search(
                *(data, self.matches.root.name, parts, low, high, limit),
                is_descending=self.orders[0].is_descending,
                keeps_ties=True,
                may_repeat=False,
            )
            if ordinals.count(found := test.run(read)) >= stop:
                return found
            limit = GROWTH * max(limit, ordinals.count(read)) // 2
        return None

    def _range_of(self, path: StoredPath) -> tuple[bytes, bytes | None]:
        """The terms outside this range fail a condition."""
        all_bounds = [
            it.bounds
            for clause in self.matches.clauses
            for it in (() if clause.is_negated else clause.conditions)
            if isinstance(it, Condition) and it.path.text == path.text and it.bounds
        ]
        low = max((it[0] for it in all_bounds), default=b"")
        return low, min((it[-1] for it in all_bounds if len(it) % 2 == 0), default=None)

    def _sort_key(self, order: Order, found: Buffer) -> SortKey:
        if isinstance(order.path, StoredPath):
            return SortKey.stored(order.path.operand, order.is_descending)
        terms_of = computed_index.term_reader(self.matches.data, order.path.nodes, 1)
        first = max if order.is_descending else min  # Of a list in JSON.
        terms = (
            first((term for [term] in terms_of(it) if term != NULL), default=NULL)
            for it in ordinals.listed(found)
        )
        return SortKey.computed(terms, order.is_descending)


def _or_all(stop: int | None) -> int:
    return ORDINAL_LIMIT if stop is None else stop
