"""A query: the records of one state that meet some conditions, found only when they are read."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, overload

from corrie.engine.queries.conditions import Clause, condition_of
from corrie.engine.queries.selection import Selection, order_of
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import ORDINAL_LIMIT
from corrie.engine.views.containers import RecordList
from corrie.engine.views.readers import Reader
from corrie.errors import UsageError

Model = TypeVar("Model")


class Query(RecordList[Model]):
    """A sequence of records. Each method gives a new query, and any thread may use one."""

    __slots__ = ("selection",)
    selection: Selection

    def where(self, /, **conditions: Any) -> Query[Model]:
        return self._with_clause(conditions, is_negated=False)

    def exclude(self, /, **conditions: Any) -> Query[Model]:
        """As SQL's `NOT`, so it also leaves out a record for which a null makes that unknown."""
        return self._with_clause(conditions, is_negated=True)

    def order_by(self, *paths: str) -> Query[Model]:
        """In place of any earlier order. `-` before a path reverses it. Nulls come last."""
        data, root, clauses, _, _, _, _ = self._unsliced("order_by")
        orders = tuple([order_of(data.layouts, root, it) for it in paths])
        return _query(self._reader, Selection(data, root, clauses, orders, []))

    def count(self) -> int:  # type: ignore[override]
        return len(_query(self._reader, self.selection._replace(orders=())))

    def first(self) -> Model | None:
        return super().__getitem__(0) if self else None

    def to_arrow(self, columns: Sequence[str] | None = None) -> Any:
        from corrie.engine.arrow.output import to_arrow

        return to_arrow(self._data, self._reader.shape, self.ordinals, columns)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def explain(self) -> str:
        """The steps that it takes, one on each line. The wording may change."""
        return "\n".join(self.selection.steps())

    @overload
    def __getitem__(self, index: int) -> Model: ...
    @overload
    def __getitem__(self, index: slice) -> Query[Model]: ...
    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        if index.step not in (None, 1):
            raise UsageError("a query's slice has no step; reverse it with order_by, or list it")
        start = operator.index(index.start or 0)
        stop = None if index.stop is None else operator.index(index.stop)
        if start < 0 or (stop or 0) < 0:
            start, stop, _ = index.indices(len(self))
        data, root, clauses, orders, choice, offset, end = self.selection
        last = ORDINAL_LIMIT if end is None else end
        end = end if stop is None else min(offset + stop, last)
        start = min(offset + start, last)
        return _query(self._reader, Selection(data, root, clauses, orders, choice, start, end))

    def _with_clause(self, conditions: Mapping[str, Any], *, is_negated: bool) -> Query[Model]:
        if not conditions:
            return _query(self._reader, self.selection)
        data, root, clauses, orders, _, _, _ = self._unsliced("a condition")
        parsed = [condition_of(data.layouts, root, *it) for it in conditions.items()]
        clause = Clause(parsed, is_negated)
        return _query(self._reader, Selection(data, root, (*clauses, clause), orders, []))

    def _unsliced(self, what: str) -> Selection:
        if self.selection.start or self.selection.stop is not None:
            raise UsageError(f"{what} cannot follow a slice; slice the query last")
        return self.selection


def query_of_all(data: Dataset, reader: Reader) -> Query[Any]:
    """It keeps what it finds, like any query. So one that is shared must not itself be read."""
    return _query(reader, Selection(data, reader.shape, (), (), []))


def _query(reader: Reader, selection: Selection) -> Query[Any]:
    query: Query[Any] = Query(selection.data, reader, None, selection.search)
    query.selection = selection
    return query
