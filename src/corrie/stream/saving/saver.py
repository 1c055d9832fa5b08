"""Saves one buffer of the window in one transaction, for all parts of a pipeline.

The partials are only read, so a failed save can be tried again. Everything else held here is a
cache of the database, which is read again after a failure or another pipeline's save.

A commit may succeed although the connection reports an error. So each transaction also stores this
saver's *sequence* number, from which a retry learns whether it has already been applied.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from corrie.runtime import env
from corrie.stream.databases.protocols import Columns, Database, DatabaseError, Layout, Transaction
from corrie.stream.ingest.window import WindowBuffer
from corrie.stream.kernels.codec import bucket_text
from corrie.stream.kernels.groups import (
    select_all,
)
from corrie.stream.model.buckets import BEGINNING, SECOND, micros_of, now_micros
from corrie.stream.model.definitions import RecordsPart, RollupPart
from corrie.stream.model.partials import Partials
from corrie.stream.model.plan import Plan
from corrie.stream.reporting import Tally, Warnings
from corrie.stream.saving.catalog import Description, column_type
from corrie.stream.saving.tables import RollupTable
from corrie.stream.saving.totals import Totals

_SECONDS_READ_AS_MILLIS = range(10**12, 4 * 10**12)
"""Times in seconds from 2001 to 2096 land in this part of 1970 if read as milliseconds."""


@dataclass(frozen=True)
class Saved:
    """The result of one save, which is queued for the publisher."""

    number: int
    descriptions: Mapping[str, str]
    rows: Mapping[str, Columns] | None
    """The rows that it wrote, by table. `None` means that only the database has them."""
    rewinds: int = 0
    """How often the database has been found to have lost saves, as after a restore."""


class Saver:
    def __init__(self, plan: Plan, database: Database) -> None:
        self._plan, self._database = plan, database
        self._writers = [
            RollupWriter(part) if isinstance(part, RollupPart) else RecordsWriter(part)
            for part in plan.parts
        ]
        self.specs = [
            table.spec
            for it in self._writers
            if isinstance(it, RollupWriter)
            for table in it.tables
        ]
        self.tally = Tally()
        self._attempt = Tally()
        self._writer_id = env.random_bytes(16).hex()
        self._sequence = 1
        self._rewinds = 0
        self._refused: set[Hashable] = set()
        self._last_save: int | None = None
        self._warnings = Warnings()

    def open(self) -> Saved:
        """Creates or migrates the tables."""
        with self._database.transaction() as transaction:
            self._read_catalog(transaction)
            self.database_id, self.positions = transaction.database_id, transaction.positions()
            for writer in self._writers:
                for table in writer.tables:
                    transaction.ensure_table(table.layout)
            number = transaction.last_save
            if self._write_catalog(transaction):
                transaction.record_save(self._writer_id, 0)
                number += 1
        self._last_save = number
        return Saved(number, self._descriptions, None)

    def save(self, buffer: WindowBuffer) -> Saved:
        # Merging comes before the transaction, which blocks other writers. It assumes that every
        # condition will hold, and is repeated in the rare case that one does not.
        expected, self._last_save, partials = self._last_save, None, buffer.merged()
        with self._database.transaction() as transaction:
            sequence = None
            if transaction.last_save != expected:
                self._read_catalog(transaction)
                sequence = transaction.last_sequence(self._writer_id)
            if sequence is not None and sequence < self._sequence - 1:
                self._note_rewind()
            if sequence == self._sequence:
                # The last attempt was committed after all.
                number, changes = transaction.last_save, None
            else:
                self._refused = self._check_conditions(transaction, buffer)
                partials = buffer.merged(self._refused) if self._refused else partials
                number, changes = transaction.last_save + 1, self._write(transaction, partials)
        self._last_save, self.tally = number, self.tally.plus(self._attempt)
        self._sequence += 1
        buffer.resolve_receipts(self._refused)
        if partials.rejects:
            self._warnings.warn(
                "rejects",
                f"rejected {partials.rejected:,} of {partials.events:,} events, as the table "
                f"corrie_rejects shows. The first: {partials.rejects[0].reason}",
            )
        return Saved(number, self._descriptions, changes, self._rewinds)

    def _note_rewind(self) -> None:
        self._rewinds += 1
        self._warnings.warn(
            "rewind",
            f"{self._database.name} has lost saves, as after a restore or a failover; their "
            "events are missing unless their source can be read again",
        )

    def _check_conditions(self, transaction: Transaction, buffer: WindowBuffer) -> set[Hashable]:
        """Advances the positions and stores the keys. Returns the conditions that failed."""
        for move in buffer.advances:
            if not transaction.advance(move):
                raise DatabaseError(
                    f"another collector has read {move.advance.source} into "
                    f"{self._database.name}; nothing was counted twice, and a new run goes on "
                    "after it"
                )
        refused = {epoch.identity for epoch in buffer.epochs if not transaction.advance(epoch)}
        repeated = transaction.insert_keys(keys) if (keys := buffer.keys) else set()
        return refused | repeated

    def _write(self, transaction: Transaction, partials: Partials) -> dict[str, Columns]:
        now, changes = now_micros(), dict[str, Columns]()
        self._attempt = Tally(partials.events, partials.rejected)
        for writer, content in zip(self._writers, partials.contents, strict=True):
            if content.count:
                changes |= writer.save(transaction, content, now, self._attempt)
        if partials.rejects:
            transaction.add_rejects(partials.rejects, bucket_text(now))
        self._write_catalog(transaction)
        transaction.record_save(self._writer_id, self._sequence)
        return changes

    def _read_catalog(self, transaction: Transaction) -> None:
        self._descriptions = transaction.descriptions()
        for writer in self._writers:
            writer.open(self._descriptions)
            for table in writer.tables:
                self._plan.restore_types(writer.part.name, table.description.settled)

    def _write_catalog(self, transaction: Transaction) -> bool:
        before, self._descriptions = self._descriptions, dict(self._descriptions)
        for writer in self._writers:
            for table in writer.tables:
                table.description.settled |= self._plan.fixed_types(writer.part.name)
                if (text := table.description.text()) != before.get(table.name):
                    transaction.describe(table.name, text)
                    self._descriptions[table.name] = text
        return self._descriptions != before


class RollupWriter:
    """Writes the tables of one `Rollup`: one for each bucket width and trailing window."""

    def __init__(self, part: RollupPart) -> None:
        self.part = part
        self._widths = {
            width: RollupTable(part, width.label, width.micros, width.zone) for width in part.widths
        }
        self._trailing = {
            label: RollupTable(part, f"last_{label}", micros_of(label)) for label in part.trailing
        }
        self.tables = [*self._widths.values(), *self._trailing.values()]
        self._warnings = Warnings()

    def open(self, stored: Mapping[str, str]) -> None:
        """Drops its caches, and continues from these stored descriptions."""
        for table in self.tables:
            table.open(stored.get(table.name))
        self._totals = {}
        for width, table in self._widths.items():
            spans = [micros_of(it) for it, source in self.part.trailing.items() if source == width]
            self._totals[width] = Totals(table, width, max(spans, default=0))

    def save(
        self, transaction: Transaction, partials: Any, now: int, tally: Tally
    ) -> dict[str, Columns]:
        if partials.newest_micros in _SECONDS_READ_AS_MILLIS:
            self._warnings.warn(
                "time_unit",
                f"{self.part.name} has events of {bucket_text(partials.newest_micros)[:10]}; "
                'if their times are in seconds, set time_unit = "s"',
            )
        changes = {
            it.table.name: it.save(transaction, partials, now, tally)
            for it in self._totals.values()
        }
        for label, table in self._trailing.items():
            source = self._totals[self.part.trailing[label]]
            groups = source.trailing(transaction, micros_of(label), now)
            transaction.delete(table.layout)
            changes[table.name] = table.write(transaction, groups, select_all(groups))
        return changes


class RecordsWriter:
    """Appends to the table of one `Records`, and expires its old rows."""

    def __init__(self, part: RecordsPart) -> None:
        self.part, self.name, self.tables = part, part.name, [self]

    def open(self, stored: Mapping[str, str]) -> None:
        text, identity = stored.get(self.name), {"kind": "records"}
        self.description = Description.parse(text) if text else Description(identity)
        self.description.adopt(self.name, identity, {})

    @property
    def layout(self) -> Layout:
        columns = {
            name: column_type(
                node.kinds if node.kinds.bit_count() == 1 else self.description.kinds.get(name, 0)
            )
            for name, node in self.part.columns.items()
        }
        return Layout(self.name, columns, (), self.part.time_column)

    def save(
        self, transaction: Transaction, rows: Any, now: int, tally: Tally
    ) -> dict[str, Columns]:
        description, before, columns = self.description, self.layout, {}
        for position, name in enumerate(self.part.columns):
            columns[name], kinds = rows.column(position)
            description.observe(name, kinds)
        if self.layout != before:
            transaction.ensure_table(self.layout)
        transaction.put(self.layout, columns)
        tally.rows_saved += rows.count
        if self.part.time is not None:
            description.newest_micros = max(description.newest_micros, rows.greatest(0))
            horizon = self.part.width.horizon(min(description.newest_micros, now))
            if horizon != BEGINNING:
                # Without its final Z, the text sorts before every time in that second.
                transaction.delete(self.layout, before=bucket_text(horizon - horizon % SECOND)[:-1])
        return {}
