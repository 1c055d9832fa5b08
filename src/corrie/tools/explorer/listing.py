"""The records that a type's page or its download lists, and their order.

Each step's result is kept as ordinals, so that turning a page repeats neither search nor sort.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes import ordered_index
from corrie.engine.queries.paths import path_of
from corrie.engine.storage import ordinals
from corrie.engine.tables.table import Table
from corrie.errors import SchemaError
from corrie.tools.explorer.filtering import Condition, filtered
from corrie.tools.explorer.holders import holders_of, named_record
from corrie.tools.explorer.request import PageRequest
from corrie.tools.explorer.searching import MISFITS, search

_FIRST_RECORDS = 200
"""The first pages need only these picked out, and not all the records sorted."""
_MOST_WITHOUT_INDEX = 50_000
"""Above this, an order gets an index in the background, which later versions inherit."""


class Listing:
    def __init__(self, request: PageRequest) -> None:
        self._request, self._table, query = request, request.table, request.query
        self._conditions = Condition.all_in(query)
        self._orders = (*filter(None, query.getlist("sort")), *key_order(self._table))
        self._table.order_by(*self._orders)  # A wrong path fails here, and not in mid-download.
        narrowing = ("field", "q", "holding", "key", "ordinal")
        self._name = (
            self._table.schema.name,
            self._conditions,
            *(tuple(query.getlist(it)) for it in narrowing),
        )
        self._is_searched = bool(query.get("q") or query.get("holding"))
        self._is_whole = not (self._conditions or self._is_searched)
        self.total = (
            request.state.data.by_name[self._table.schema.name].count
            if self._is_whole
            else ordinals.count(self._matching())
        )

    def between(self, start: int, stop: int) -> Buffer:
        limit = _FIRST_RECORDS if stop <= _FIRST_RECORDS else None
        first = self._request.remembered(
            (self._name, self._orders, limit), lambda: self._sorted(limit)
        )
        return ordinals.between(first, start, stop)

    def _sorted(self, limit: int | None) -> Buffer:
        table, orders = self._table, self._orders
        if orders and self.total > _MOST_WITHOUT_INDEX:
            path = orders[0].removeprefix("-")
            is_by_key = limit is None and [*orders] == key_order(table) == [path]
            if is_by_key and (found := self._in_index_order(path)) is not None:
                return found
            self._request.explored.indexing.join(partial(table.by_range, path))
        if self._is_searched or (self._conditions and not orders):
            return in_order(table, self._matching(), orders, limit)
        return filtered(table, self._conditions).order_by(*orders)[:limit].ordinals

    def _in_index_order(self, path: str) -> Buffer | None:
        """For a path without ties. None if it has no ordered index, or that leaves out a null."""
        try:
            self._table.by_range(path)
        except SchemaError:
            return None
        data, shape = self._table.data, self._table.reader.shape
        parts = data.indexes.parts(data, path_of(data.layouts, shape, path).ordered_index)
        found = ordered_index.search(data, shape.name, parts, b"", None, None, may_repeat=False)
        found = found if self._is_whole else ordinals.also_in(found, self._matching())
        return found if ordinals.count(found) == self.total else None

    def _matching(self) -> Buffer:
        return self._request.remembered(self._name, self._match)

    def _match(self) -> Buffer:
        request, table = self._request, self._table
        query, candidates = filtered(table, self._conditions), []
        if text := request.query.get("q"):
            candidates.append(search(table, request.query.get("field", ""), text))
        if held := request.query.get("holding"):
            holders = holders_of(request, held, named_record(request, held))
            candidates.append(holders.get(table.schema.name, Buffer()))
        if not candidates:
            return query.ordinals
        return query.selection.search_among(table.data, reduce(ordinals.also_in, candidates))


def key_order(table: Table[Any]) -> list[str]:
    """Nothing for a type without a key, or with one of Java's that ends at a reference."""
    paths = [part.name for part in table.key_parts] if table.schema.key else []
    return paths if all(can_sort(table, it) for it in paths) else []


def can_sort(table: Table[Any], path: str) -> bool:
    with suppress(*MISFITS):
        table.order_by(f"-{path}")
        return not path.startswith("-")
    return False


def in_order(table: Table[Any], picked: Buffer, orders: Sequence[str], limit: int | None) -> Buffer:
    return table.order_by(*orders)[:limit].selection.search_among(table.data, picked)
