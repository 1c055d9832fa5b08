"""A writer saves one part of a pipeline, in all of its tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from corrie.stream.databases.protocols import Columns, Layout, Transaction
from corrie.stream.kernels.codec import bucket_text
from corrie.stream.kernels.groups import Groups
from corrie.stream.model.buckets import BEGINNING, END, SECOND
from corrie.stream.model.definitions import RecordsPart, RollupPart
from corrie.stream.model.partials import Replacement
from corrie.stream.reporting import Tally, Warnings
from corrie.stream.saving.buckets import BucketWriter
from corrie.stream.saving.catalog import Description, column_type
from corrie.stream.saving.completeness import mark_gaps
from corrie.stream.saving.replacing import delete_range, kept_remainders
from corrie.stream.saving.trailing import TrailingWriter

Replace: TypeAlias = Callable[[Any, int, Tally], object]
"""Writes a replacement, given its partials, the time and the tally."""

_MISREAD_TIMES = {
    range(10**12, 4 * 10**12): 'if their times are in seconds, set time_unit = "s"',
    range(36_892_000, 59_000_000): (
        "if their times are a spreadsheet's day numbers, format that column as a date"
    ),
}
"""Where in 1970 the times of this century land, if other units are read as milliseconds."""
_EXPIRIES_IN_KEEP = 60
"""By the clock, records expire in about so many steps, and at least once a minute."""


class RollupWriter:
    """Writes the tables of one `Rollup`: one for each bucket width and trailing window."""

    def __init__(self, part: RollupPart) -> None:
        self.part = part
        by_width = {width: BucketWriter(part, width) for width in part.widths}
        self._buckets = list(by_width.values())
        self._windows = [TrailingWriter(label, by_width[it]) for label, it in part.trailing.items()]
        self.tables = [it.table for it in self._buckets] + [it.table for it in self._windows]
        self._warnings = Warnings()

    def open(self, stored: Mapping[str, Description]) -> None:
        """Drops its caches, and continues from these stored descriptions."""
        for writer in self._buckets:
            writer.open(stored.get(writer.table.name))
        if self.part.time is not None:
            siblings = [
                it
                for name, it in stored.items()
                if it.is_of_buckets and it.rollup_name(name) == self.part.name
            ]
            mark_gaps([*siblings, *(it.table.description for it in self._buckets)])
        for window in self._windows:
            window.open(stored.get(window.table.name))

    def next_move(self, now: int) -> int:
        """When the clock next moves a window or expires a bucket."""
        moves = [it.source.width.after(now) for it in self._windows]
        for width in self.part.widths:
            if width.keep_micros is not None and (horizon := width.horizon(now)) != BEGINNING:
                moves.append(width.after(horizon) + width.keep_micros)
        return min(moves, default=END)

    def save(
        self, transaction: Transaction, partials: Any, now: int, tally: Tally
    ) -> dict[str, Columns]:
        for micros, advice in _MISREAD_TIMES.items():
            if partials.newest_micros in micros:
                day = bucket_text(partials.newest_micros)[:10]
                self._warnings.warn("time_unit", f"{self.part.name} has events of {day}; {advice}")
        for writer in self._buckets:
            writer.note_times(partials)
        return self._save(transaction, dict.fromkeys(self._buckets, partials), now, tally)

    def prepare(self, transaction: Transaction, replacement: Replacement) -> Replace:
        """Raises `UsageError` if the result could not be right. It changes nothing."""
        remainders = kept_remainders(transaction, self._buckets, replacement)
        return partial(self._replace, transaction, replacement, remainders)

    def _replace(
        self,
        transaction: Transaction,
        replacement: Replacement,
        remainders: Mapping[BucketWriter, Groups],
        partials: Groups,
        now: int,
        tally: Tally,
    ) -> None:
        delete_range(transaction, self._buckets, replacement)
        for window in self._windows:
            window.invalidate()
        for writer, groups in remainders.items():
            writer.note_times(partials)
            groups.merge(partials)
        self._save(transaction, remainders, now, tally)

    def _save(
        self,
        transaction: Transaction,
        by_writer: Mapping[BucketWriter, Groups],
        now: int,
        tally: Tally,
    ) -> dict[str, Columns]:
        number = transaction.last_save + 1
        changes = {
            writer.table.name: writer.save(transaction, groups, now, tally)
            for writer, groups in by_writer.items()
        }
        for window in self._windows:
            changes[window.table.name] = window.save(transaction, by_writer[window.source], now)
            window.totals.trim(number, END)
        for writer in self._buckets:
            spans = [it.span_micros for it in self._windows if it.source is writer]
            recent = writer.watermark(now) - max(spans, default=0) - writer.width.micros
            writer.totals.trim(number, recent)
        for table in self.tables:
            table.description.last_save = number
        return changes


class RecordsWriter:
    """Appends to the table of one `Records`, and expires its old rows."""

    def __init__(self, part: RecordsPart) -> None:
        self.part, self.name, self.tables = part, part.name, [self]

    def open(self, stored: Mapping[str, Description]) -> None:
        identity = {"kind": "records"}
        self.description = stored.get(self.name) or Description(identity)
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

    def next_move(self, now: int) -> int:
        if (keep := self.part.width.keep_micros) is None:
            return END
        return now + min(max(keep // _EXPIRIES_IN_KEEP, SECOND), 60 * SECOND)

    def save(
        self, transaction: Transaction, rows: Any, now: int, tally: Tally
    ) -> dict[str, Columns]:
        if rows.count:
            self._append(transaction, rows)
            tally.rows_saved += rows.count
        newest = self.description.newest_micros
        horizon = self.part.width.horizon(now if self.part.follows_clock else min(newest, now))
        if horizon != BEGINNING:
            transaction.delete(self.layout, end=horizon - horizon % SECOND)
        return {}

    def prepare(self, transaction: Transaction, replacement: Replacement) -> Replace:
        def replace(rows: Any, now: int, tally: Tally) -> None:
            transaction.delete(self.layout, replacement.start_micros, replacement.end_micros)
            self.save(transaction, rows, now, tally)

        return replace

    def _append(self, transaction: Transaction, rows: Any) -> None:
        description, before, columns = self.description, self.layout, {}
        for position, name in enumerate(self.part.columns):
            columns[name], kinds = rows.column(position)
            description.observe(name, kinds)
        if self.layout != before:
            transaction.ensure_table(self.layout)
        transaction.put(self.layout, columns)
        if self.part.time is not None:
            description.newest_micros = max(description.newest_micros, rows.greatest(0))
