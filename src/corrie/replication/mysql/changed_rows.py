"""The rows of one table that changed since the last version, as the steps that publish them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from operator import itemgetter
from typing import Any, TypeAlias

import pyarrow as pa

from corrie.engine.tables.table import Table
from corrie.replication.mysql.catalog import Column
from corrie.replication.mysql.conditions import meeting_condition
from corrie.replication.mysql.decoding import Change
from corrie.replication.mysql.plans import Plan
from corrie.replication.mysql.spellings import Spellings
from corrie.replication.mysql.wire import Connection, Row
from corrie.replication.source import Delete, Put, Step

Key: TypeAlias = Any
"""The text of a value, or a tuple of them for several columns."""


class Untraceable(Exception):
    """Says why the rows that a cascade changes cannot be found."""


class ChangedRows:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.published: Table[Any] | None = None
        """The rows before these changes. `None` once steps were given out, as it lacks those."""
        self._key_of = picker(plan.key)
        self._rows: dict[Key, Row | None] = {}
        self._referring: dict[tuple[Column, ...], dict[Key, list[Key]]] = {}
        """For the columns of a foreign key, the changed rows that have had each value."""
        cascading = [it for it in plan.cascades if it.child == plan.description.id]
        columns = {plan.description.column(name) for it in cascading for name in it.columns}
        self._spellings = {it: Spellings(it) for it in columns if it.collation}

    def change(self, changes: Sequence[Change]) -> None:
        rows, key_of = self._rows, self._key_of
        for old, new in changes:
            if old is not None:
                rows[key_of(old)] = None
            if new is not None:
                rows[key_of(new)] = new
        for columns in self._referring:
            self._index(columns, [new for _, new in changes if new])
        for column, spellings in self._spellings.items():
            spellings.note(new[column.place] for _, new in changes if new)

    def steps(self, connection: Connection) -> Iterator[Step]:
        """For the changes since the last call."""
        if not self._rows:
            return
        plan, changed = self.plan, self._rows
        rows = self._take_rows(connection)
        if len(rows) < len(changed):
            gone = changed.keys() - map(self._key_of, rows)
            yield Delete(plan.table.type, plan.values(plan.key, list(gone)))
        if rows:
            yield Put(plan.table.type, plan.batch(rows, [it.place for it in plan.stored]))

    def applied_to(
        self, copy: Iterator[list[Row]], connection: Connection
    ) -> Iterator[pa.RecordBatch]:
        """In place of `steps`: a copy of the stored columns, with these changes made to it."""
        plan = self.plan
        changed = set(plan.values(plan.key, list(self._rows)))
        key_of = itemgetter(*map(plan.stored.index, plan.key))
        for rows in copy:
            if changed:
                keys = plan.values(plan.key, list(map(key_of, rows)))
                rows = [row for row, key in zip(rows, keys, strict=True) if key not in changed]
            yield plan.batch(rows, range(len(plan.stored)))
        if rows := self._take_rows(connection):
            yield plan.batch(rows, [it.place for it in plan.stored])

    def referring(self, columns: tuple[Column, ...], texts: tuple[bytes, ...]) -> list[Row]:
        """The rows in which these stored columns now equal these values, as the server sees it."""
        if (published := self.published) is None:
            raise Untraceable("a cascade came during a copy, or late in a large transaction")
        options = []
        for column, text in zip(columns, texts, strict=True):
            spellings = self._spellings.get(column)
            if not (found := {text} if spellings is None else spellings.of(text, published)):
                raise Untraceable(f"a cascade compared text in {column.name} by its collation")
            options.append(found)
        for other in product(*options):
            if other != texts and self._having(published, columns, other):
                raise Untraceable("a row spells its parent's key in another way")
        return self._having(published, columns, texts)

    def _take_rows(self, connection: Connection) -> list[Row]:
        """The changed ones that the type now has."""
        rows = list(filter(None, self._rows.values()))
        self._rows, self._referring, self.published = {}, {}, None
        return (
            meeting_condition(connection, self.plan, rows)
            if rows and self.plan.table.where
            else rows
        )

    def _having(
        self, published: Table[Any], columns: tuple[Column, ...], texts: tuple[bytes, ...]
    ) -> list[Row]:
        if columns not in self._referring:
            self._referring[columns] = {}
            self._index(columns, filter(None, self._rows.values()))
        pick, wanted = picker(columns), texts if len(texts) > 1 else texts[0]
        changed = map(self._rows.get, dict.fromkeys(self._referring[columns].get(wanted, ())))
        (value,) = self.plan.values(columns, [wanted])
        if None in (value if len(columns) > 1 else [value]):  # The dataset has it as NULL.
            raise Untraceable("a parent's key has a date that the calendar lacks")
        unchanged = map(self._row_of, published.by(*(it.name for it in columns))[value])
        return [
            *(it for it in changed if it and pick(it) == wanted),
            *(it for it in unchanged if self._key_of(it) not in self._rows),
        ]

    def _index(self, columns: tuple[Column, ...], rows: Iterable[Row]) -> None:
        index, pick = self._referring[columns], picker(columns)
        for row in rows:
            index.setdefault(pick(row), []).append(self._key_of(row))

    def _row_of(self, record: Any) -> Row:
        row: list[bytes | None] = [None] * len(self.plan.description.columns)
        for column, kind in self.plan.types.items():
            row[column.place] = kind.text_of(getattr(record, column.name))
        return tuple(row)


def picker(columns: Sequence[Column]) -> Callable[[Row], Key]:
    return itemgetter(*(it.place for it in columns))
