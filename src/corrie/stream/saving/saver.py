"""Saves one buffer of the window in one transaction, for all parts of a pipeline.

The partials are only read, so a failed save can be tried again. Everything else held here is a
cache of the database, which is read again after a failure or another pipeline's save.

A commit may succeed although the connection reports an error. So each transaction also stores this
saver's *sequence* number, from which a retry learns whether it has already been applied.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from corrie.errors import UsageError
from corrie.runtime import env
from corrie.stream.databases.protocols import Columns, Database, DatabaseError, Transaction
from corrie.stream.ingest.window import WindowBuffer
from corrie.stream.kernels.codec import bucket_text
from corrie.stream.model.buckets import BEGINNING, END, now_micros
from corrie.stream.model.definitions import RollupPart
from corrie.stream.model.partials import Partials, PartitionEpoch, Replacement
from corrie.stream.model.plan import Plan
from corrie.stream.reporting import Tally, Warnings
from corrie.stream.saving.completeness import read_descriptions
from corrie.stream.saving.writers import RecordsWriter, RollupWriter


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
        self._clocked = [it for it in self._writers if it.part.follows_clock]
        self.due_micros = BEGINNING if self._clocked else END
        """When the clock calls for a save, even one without events."""
        self.tally = Tally()
        self._attempt = Tally()
        self._writer_id = env.random_bytes(16).hex()
        self._sequence = 1
        self._rewinds = 0
        self._refused: dict[Hashable, Exception | None] = {}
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
            sequence, now = None, now_micros()
            if transaction.last_save != expected:
                self._read_catalog(transaction)
                sequence = transaction.last_sequence(self._writer_id)
            if sequence is not None and sequence < self._sequence - 1:
                self._note_rewind()
            if sequence == self._sequence:
                # The last attempt was committed after all.
                number, changes = transaction.last_save, None
            else:
                self._refused = dict.fromkeys(self._check_conditions(transaction, buffer))
                partials = buffer.merged(self._refused) if self._refused else partials
                number = transaction.last_save + 1
                changes = self._write(transaction, buffer, partials, now)
        self._last_save, self.tally = number, self.tally.plus(self._attempt)
        self._sequence += 1
        if changes is not None:
            self.due_micros = min((it.next_move(now) for it in self._clocked), default=END)
        buffer.resolve_receipts(self._refused)
        for saved in (partials, *(it for _, it in buffer.replacements)):
            self._warn_of_unused(saved)
        return Saved(number, self._descriptions, changes, self._rewinds)

    def _warn_of_unused(self, partials: Partials) -> None:
        if partials.rejects:
            self._warnings.warn(
                "rejects",
                f"rejected {partials.rejected:,} of {partials.events:,} events, as the table "
                f"corrie_rejects shows. The first: {partials.rejects[0].reason}",
            )
        if partials.skipped:
            self._warnings.warn(
                "skips",
                f"measures skipped {partials.skipped:,} of their values, whose events count in the "
                f"other measures. The first: {partials.first_skip}",
            )
        if partials.missed:
            self._warnings.warn("misses", f"{partials.missed:,} of the lookups found no record")

    def _note_rewind(self) -> None:
        self._rewinds += 1
        self._warnings.warn(
            "rewind",
            f"{self._database.name} has lost saves, as after a restore or a failover; their "
            "events are missing unless their source can be read again",
        )

    def _check_conditions(self, transaction: Transaction, buffer: WindowBuffer) -> set[Hashable]:
        """Advances the positions and stores the keys. Returns the conditions that failed."""
        self._advance(transaction, buffer.unconditional)
        refused = {epoch.identity for epoch in buffer.epochs if not transaction.advance(epoch)}
        repeated = transaction.insert_keys(keys) if (keys := buffer.keys) else set()
        return refused | repeated

    def _advance(self, transaction: Transaction, partials: Partials) -> None:
        """Moves the positions of sources that nobody acquires, and so are in epoch 0."""
        for advance in partials.advances.values():
            if not transaction.advance(PartitionEpoch(advance, 0)):
                raise DatabaseError(
                    f"another collector has read {advance.source} into {self._database.name}; "
                    "nothing was counted twice, and a new run goes on after it"
                )

    def _write(
        self, transaction: Transaction, buffer: WindowBuffer, partials: Partials, now: int
    ) -> dict[str, Columns] | None:
        """Returns the rows that changed, unless a range was replaced."""
        self._attempt, changes = Tally(), dict[str, Columns]()
        for writer, content in zip(self._writers, partials.contents, strict=True):
            if content.count or writer in self._clocked:
                changes |= writer.save(transaction, content, now, self._attempt)
        self._count(transaction, partials, now)
        for replacement, events in buffer.replacements:
            self._replace(transaction, replacement, events, now)
        self._write_catalog(transaction)
        transaction.record_save(self._writer_id, self._sequence)
        return None if buffer.replacements else changes

    def _replace(
        self, transaction: Transaction, replacement: Replacement, partials: Partials, now: int
    ) -> None:
        pairs = zip(self._writers, partials.contents, strict=True)
        try:
            steps = [
                (writer.prepare(transaction, replacement), content)
                for writer, content in pairs
                if writer.part.name in replacement.parts
            ]
        except UsageError as error:
            self._refused[replacement.identity] = error
            return
        for replace, content in steps:
            replace(content, now, self._attempt)
        self._advance(transaction, partials)
        self._count(transaction, partials, now)

    def _count(self, transaction: Transaction, partials: Partials, now: int) -> None:
        counts = Tally(partials.events, partials.rejected, partials.skipped, partials.missed)
        self._attempt = self._attempt.plus(counts)
        if partials.rejects:
            transaction.add_rejects(partials.rejects, bucket_text(now))

    def _read_catalog(self, transaction: Transaction) -> None:
        self._descriptions = transaction.descriptions()
        stored = read_descriptions(transaction, self._descriptions)
        for writer in self._writers:
            writer.open(stored)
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
