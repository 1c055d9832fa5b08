"""Merges stored rows into groups of fewer keys and wider buckets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, repeat
from typing import Any

from corrie.stream.compiler.measures import Measures
from corrie.stream.databases.protocols import DatabaseError, RowFilter
from corrie.stream.kernels import codec
from corrie.stream.kernels.groups import OVERFLOW_INTEGER, OVERFLOW_TEXT, Groups
from corrie.stream.kernels.kinds import Kinds
from corrie.stream.model.buckets import Width, moment_of
from corrie.stream.model.covering import Run
from corrie.stream.reading.key_filter import KeyFilter, Where
from corrie.stream.reading.sources import Source
from corrie.stream.reading.stored import StoredRollup
from corrie.stream.saving.tables import state_columns

_OVERFLOW: dict[int, object] = {Kinds.TEXT: OVERFLOW_TEXT, Kinds.INT: OVERFLOW_INTEGER}


class Regrouper:
    def __init__(
        self,
        source: Source,
        rollup: StoredRollup,
        measures: Measures,
        by: Sequence[str],
        where: Where,
    ) -> None:
        self._source, self._rollup, self._measures, self._by = source, rollup, measures, by
        self.types = rollup.types()
        self._kinds = {name: self.types.kinds.get(name, 0) for name in rollup.keys}
        self._filter = KeyFilter(where, self._kinds)
        self.has_met_overflow = False
        """Whether some events may be missing from the groups that they belong to."""

    def merge(
        self, into: Groups, table: str, run: Run | None = None, step: Width | None = None
    ) -> None:
        """Merges the table's rows, or those of a run of its buckets, into buckets of `step`."""
        description, tested = self._rollup.tables[table], self._filter.tested
        if not description.kinds:
            return
        buckets = run and (codec.bucket_text(run.start), codec.bucket_text(run.end))
        if description.may_have_overflowed:
            self._look_for_overflow(table, buckets)
        ids = state_columns(
            self._measures.specs, replace(description, states=[*description.states])
        )
        # A state that the table never had has no column, and reads as incomplete.
        stored = [name for name, it in ids.items() if min(it.values()) < len(description.states)]
        names = list(dict.fromkeys([*self._by, *tested, *["bucket"] * bool(step), *stored]))
        names = names or self._rollup.keys or ["bucket" if run else "key"]
        columns = [codec.StateColumn(it) for it in ids.values()]
        booleans = [self._kinds[name] == Kinds.BOOL for name in self._by]
        for batch in self._source.rows(table, names, RowFilter(0, buckets, self._filter.allowed)):
            count = len(batch[names[0]])
            rows: Iterator[tuple[Any, ...]] = zip(
                _steps_of(batch["bucket"], step) if step else repeat(0, count),
                *(batch[name] for name in self._by),
                *(batch.get(name, repeat(None, count)) for name in ids),
                strict=True,
            )
            chosen = compress(rows, self._filter.verdicts(batch, count))
            try:
                codec.load(into, chosen, True, booleans, columns)
            except ValueError as error:
                raise DatabaseError(f"cannot read the table {table}: {error}") from error

    def _look_for_overflow(self, table: str, buckets: tuple[str, str] | None) -> None:
        """It matters only if groups are told apart by a field that an overflow row loses."""
        keys = {name: [_OVERFLOW[it]] for name, it in self._kinds.items() if it in _OVERFLOW}
        if keys.keys() & {*self._by, *self._filter.tested, *self._filter.allowed}:
            found = self._source.rows(table, list(keys), RowFilter(0, buckets, keys))
            self.has_met_overflow |= bool(list(found))


def _steps_of(buckets: Sequence[int | str], step: Width) -> Iterator[int]:
    known = {
        it: step.bucket_of(it if isinstance(it, int) else moment_of(it)) for it in set(buckets)
    }
    return map(known.__getitem__, buckets)
