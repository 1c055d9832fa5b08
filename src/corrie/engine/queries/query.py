"""A query: the records of one state that meet some conditions, found only when they are read."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

from corrie.engine.queries.conditions import clause_of
from corrie.engine.queries.matches import Matches
from corrie.engine.queries.selection import Selection, order_of
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import ORDINAL_LIMIT
from corrie.engine.views.containers import RecordList
from corrie.engine.views.readers import Reader
from corrie.errors import UsageError

Model = TypeVar("Model")

_STEPS = (1, 64, 4096, 262_144, None)
"""How many records a loop asks for, so that one which ends early does not pay for the rest."""
_ORDERED_STEPS = (64, None)
"""Each step puts all the matches in order anew."""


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
        return _ordered(self._reader, self._unsliced("order_by").matches, paths)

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
        matches, orders, offset, end = self.selection
        last = ORDINAL_LIMIT if end is None else end
        end = end if stop is None else min(offset + stop, last)
        return _query(self._reader, Selection(matches, orders, min(offset + start, last), end))

    def __iter__(self) -> Iterator[Model]:
        return self._in_steps(_ORDERED_STEPS if self.selection.orders else _STEPS)

    def _with_clause(self, conditions: Mapping[str, Any], *, is_negated: bool) -> Query[Model]:
        if not conditions:
            return _query(self._reader, self.selection)
        matches, orders, _, _ = self._unsliced("a condition")
        data, root = matches.data, matches.root
        clauses = (*matches.clauses, clause_of(data.layouts, root, conditions, is_negated))
        return _query(self._reader, Selection(Matches(data, root, clauses), orders))

    def _unsliced(self, what: str) -> Selection:
        if self.selection.start or self.selection.stop is not None:
            raise UsageError(f"{what} cannot follow a slice; slice the query last")
        return self.selection


class QueryStart:
    """Makes a table's queries."""

    def __init__(self, data: Dataset, reader: Reader) -> None:
        self._data, self._reader, self._root = data, reader, reader.shape

    def with_clause(self, conditions: Mapping[str, Any], *, is_negated: bool) -> Query[Any]:
        data, root = self._data, self._root
        clauses = (clause_of(data.layouts, root, conditions, is_negated),) if conditions else ()
        return _query(self._reader, Selection(Matches(data, root, clauses)))

    def ordered_by(self, paths: Sequence[str]) -> Query[Any]:
        return _ordered(self._reader, Matches(self._data, self._root, ()), paths)


def _ordered(reader: Reader, matches: Matches, paths: Sequence[str]) -> Query[Any]:
    layouts, root = matches.data.layouts, matches.root
    return _query(reader, Selection(matches, tuple([order_of(layouts, root, it) for it in paths])))


def _query(reader: Reader, selection: Selection) -> Query[Any]:
    query: Query[Any] = Query(selection.matches.data, reader, None, selection.search)
    query.selection = selection
    return query
