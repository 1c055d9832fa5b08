"""The rows of one table that changed since the last version, as the steps that publish them.

The log does not always have a whole row. An update leaves out the TOASTed values that it did not
change, and those are taken from the dataset. A row that cannot be completed so, such as one that
has just come to meet the table's condition, is *unknown*: it is read from the table before the
version is published.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from corrie.engine.state import State
from corrie.replication.postgres.evaluating import evaluate
from corrie.replication.postgres.pgoutput import UNCHANGED
from corrie.replication.postgres.plans import Plan
from corrie.replication.source import Delete, Put, Step
from corrie.sources.sql.postgres_values import TEXT

Row: TypeAlias = tuple[Any, ...]
"""The values of `Plan.streamed`, as text."""
Change: TypeAlias = tuple[Row | None, Row | None]
"""The old row has at least the key. An update that keeps the key need not have one."""
Key: TypeAlias = Any
"""Text, or a tuple of texts."""


class _AsBefore(NamedTuple):
    """Stands for the value that the row with this key had before these changes."""

    key: Key


class ChangedRows:
    def __init__(self, plan: Plan, state: State | None) -> None:
        self.plan = plan
        self.unknown: set[Key] = set()
        self._state = state
        """`None` once steps have been given out, since it lacks what they changed."""
        self._key_of = itemgetter(*map(plan.streamed.index, plan.key))
        self._rows: dict[Key, Row | None] = {}
        self._partial: set[Key] = set()
        """The rows that may hold an `_AsBefore`."""

    def change(self, changes: list[Change], pick: Callable[[Row], Row]) -> None:
        """`pick` takes the plan's columns from a row as it was sent."""
        rows, key_of = self._rows, self._key_of
        for sent_old, sent_new in changes:
            old, new = sent_old and pick(sent_old), sent_new and pick(sent_new)
            if new is not None and UNCHANGED in new:
                new = self._completed(old, new)
                self._partial.add(key_of(new))
            if old is not None:
                rows[key_of(old)] = None
            if new is not None:
                rows[key_of(new)] = new

    def steps(self, connection: Any) -> Iterator[Step]:
        """For the changes since the last call."""
        if not self._rows:
            return
        plan, changed = self.plan, self._rows
        self.unknown.difference_update(changed)
        rows = {key: row for key, row in changed.items() if row is not None}
        partial = self._partial & rows.keys()
        self._take_from_dataset(rows, partial)
        self._set_aside(rows, partial, [plan.streamed.index(it) for it in plan.inputs])
        if rows and (plan.computed or plan.table.where):
            rows = evaluate(connection, plan, rows)
        columns = [*plan.streamed, *plan.computed]
        places = [columns.index(it) for it in plan.stored]
        self._set_aside(rows, partial, places)
        self._rows, self._partial, self._state = {}, set(), None
        if len(rows) < len(changed):
            yield Delete(plan.table.type, plan.keys([key for key in changed if key not in rows]))
        if rows:
            texts = pa.array(list(rows.values()), pa.struct((it.name, TEXT) for it in columns))
            yield Put(plan.table.type, plan.batch([texts.field(it) for it in places]))

    def _completed(self, old: Row | None, new: Row) -> Row:
        """An unchanged value is never NULL, so a NULL in `old` is one that was not sent."""
        key = self._key_of(old or new)
        earlier = self._rows.get(key) or (_AsBefore(key),) * len(new)
        if old is not None:
            earlier = tuple(
                kept if sent is None or sent is UNCHANGED else sent
                for sent, kept in zip(old, earlier, strict=True)
            )
        return tuple(kept if it is UNCHANGED else it for it, kept in zip(new, earlier, strict=True))

    def _take_from_dataset(self, rows: dict[Key, Row], partial: set[Key]) -> None:
        plan = self.plan
        wanted = list({it.key for key in partial for it in rows[key] if type(it) is _AsBefore})
        if self._state is None or not wanted:
            return
        found = self._state[plan.table.type].get_many(plan.keys(wanted))
        records = dict(zip(wanted, found, strict=True))
        for place, column in enumerate(plan.streamed):
            kind = plan.value_type(column)
            # The server must be given an input exactly as it printed it.
            is_exact = kind.is_text and not kind.dimensions
            if column not in plan.stored or (column in plan.inputs and not is_exact):
                continue
            for key in partial:
                row = rows[key]
                if type(row[place]) is _AsBefore and records[row[place].key] is not None:
                    text = kind.text_of(getattr(records[row[place].key], column.name))
                    rows[key] = (*row[:place], text, *row[place + 1 :])

    def _set_aside(self, rows: dict[Key, Row], partial: set[Key], places: list[int]) -> None:
        """Makes those rows unknown that still lack a value at one of these places."""
        for key in partial & rows.keys():
            if any(type(rows[key][place]) is _AsBefore for place in places):
                self.unknown.add(key)
                del rows[key]
