"""Merges stored rows into groups of fewer keys and wider buckets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, repeat
from typing import Any

from corrie.stream.compiler.measures import Measures
from corrie.stream.databases.protocols import Columns, DatabaseError, RowFilter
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
        self._overflow = {
            name: _OVERFLOW[it] for name, it in self._kinds.items() if it in _OVERFLOW
        }
        self.has_met_overflow = False
        """Whether some events may be missing from the groups that they belong to."""

    def merge(
        self,
        into: Groups,
        table: str,
        run: Run | None = None,
        step: Width | None = None,
    ) -> None:
        """Merges the table's rows, or those of a run of its buckets, into buckets of `step`."""
        description = self._rollup.tables[table]
        if not description.kinds:
            return
        known = len(description.states)
        ids = state_columns(
            self._measures.specs, replace(description, states=[*description.states])
        )
        # A state that the table never had has no column, and reads as incomplete.
        stored = [name for name, it in ids.items() if min(it.values()) < known]
        names = [*self._by, *self._filter.fields]
        if not self._overflow.keys().isdisjoint(names):
            names += self._overflow
        names = list(dict.fromkeys([*names, *stored, *["bucket"] * (run is not None)]))
        columns = [codec.StateColumn(it) for it in ids.values()]
        booleans = [self._kinds[name] == Kinds.BOOL for name in self._by]
        for batch in self._source.rows(table, names, self._row_filter(run)) if names else ():
            self._look_for_overflow(batch)
            rows: Any = zip(
                _steps_of(batch["bucket"], step) if step else [0] * len(batch[names[0]]),
                *(batch[name] for name in self._by),
                *(batch.get(name, repeat(None)) for name in ids),
                strict=False,
            )
            if self._filter.is_selective:
                keys = list(zip(*(batch[it] for it in self._filter.fields), strict=True))
                keys = keys or [()] * len(batch[names[0]])
                rows = compress(rows, map(self._filter.chosen(keys).__contains__, keys))
            try:
                codec.load(into, rows, True, booleans, columns)
            except ValueError as error:
                raise DatabaseError(f"cannot read the table {table}: {error}") from error

    def _row_filter(self, run: Run | None) -> RowFilter:
        """It lets overflow rows through, so that they are noticed."""
        keys = {
            name: [*values, self._overflow[name]] if name in self._overflow else values
            for name, values in self._filter.allowed.items()
        }
        buckets = run and (codec.bucket_text(run.start), codec.bucket_text(run.end))
        return RowFilter(buckets=buckets, keys=keys)

    def _look_for_overflow(self, batch: Columns) -> None:
        if self._overflow and self._overflow.keys() <= batch.keys():
            keys = zip(*(batch[name] for name in self._overflow), strict=True)
            self.has_met_overflow |= tuple(self._overflow.values()) in keys


def _steps_of(buckets: Sequence[int | str], step: Width) -> Iterator[int]:
    known = {
        it: step.bucket_of(it if isinstance(it, int) else moment_of(it)) for it in set(buckets)
    }
    return map(known.__getitem__, buckets)
