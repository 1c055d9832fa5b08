"""Writes a rollup's buckets of one width, or its running total, with expiry and overflow."""

from __future__ import annotations

from corrie.engine.base.memory import Buffer
from corrie.stream.databases.protocols import Columns, Transaction
from corrie.stream.kernels.codec import bucket_text
from corrie.stream.kernels.groups import (
    Groups,
    events_before,
    first_bucket,
    select_all,
    split_by_bucket,
)
from corrie.stream.model.buckets import END, Width
from corrie.stream.model.definitions import RollupPart
from corrie.stream.reporting import Tally, Warnings
from corrie.stream.saving.catalog import Description
from corrie.stream.saving.tables import RollupTable
from corrie.stream.saving.totals import Totals


class BucketWriter:
    def __init__(self, part: RollupPart, width: Width) -> None:
        self.table, self.width = RollupTable(part, width.label, width.micros, width.zone), width
        self.overflowed: set[int] = set()
        """The buckets in which the last save met `max_groups`."""
        self._warnings = Warnings()

    def open(self, stored: Description | None) -> None:
        self.table.open(stored)
        self.forget_rows()

    def forget_rows(self) -> None:
        self.totals = Totals(self.table, self.width)

    def watermark(self, now: int) -> int:
        """The time that `keep` and `last` count back from."""
        newest = self.table.description.newest_micros
        return now if self.table.part.follows_clock else min(newest, now)

    def note_times(self, partials: Groups) -> None:
        description = self.table.description
        description.newest_micros = max(description.newest_micros, partials.newest_micros)
        description.oldest_micros = min(description.oldest_micros, first_bucket(partials))

    def save(self, transaction: Transaction, partials: Groups, now: int, tally: Tally) -> Columns:
        """Call it after `note_times`."""
        table, description = self.table, self.table.description
        partials = self.rebucketed(partials)
        self._expire(transaction, now, partials, tally)
        merged = self.totals.save(transaction, partials, table.part.max_groups)
        self.overflowed = set()
        if (overflow := merged.overflow) is not None:
            self.overflowed = set(split_by_bucket(overflow, select_all(overflow)))
            description.may_have_overflowed = True
            tally.overflowed += events_before(overflow, END)
            self._report_overflow(partials, merged.excess)
        tally.rows_saved += merged.row_count
        return merged.rows

    def rebucketed(self, partials: Groups) -> Groups:
        if self.width.micros == self.table.part.grain_micros:
            return partials
        coarse = Groups(partials.accumulators)
        if self.width.zone is None:
            coarse.merge(partials, self.width.micros)
        else:
            coarse.merge_into_buckets(partials, self.width.bucket_of)
        return coarse

    def _expire(self, transaction: Transaction, now: int, partials: Groups, tally: Tally) -> None:
        table, description = self.table, self.table.description
        horizon = max(self.width.horizon(self.watermark(now)), description.horizon_micros)
        # An event that comes with those which move the horizon past it was not late.
        limit = horizon if table.part.follows_clock else description.horizon_micros
        if late := events_before(partials, limit):
            tally.late += late
            self._warnings.warn(
                "late",
                f"{table.name}: {late:,} events came too late, for buckets before "
                f"{bucket_text(limit)} that keep has expired",
            )
        if horizon > description.horizon_micros:
            description.horizon_micros = horizon
            transaction.delete(table.layout, end=horizon)

    def _report_overflow(self, partials: Groups, excess: Buffer) -> None:
        part, keys = self.table.part, self.table.keys_of(partials, excess)
        field = max(part.keys, key=lambda name: len(set(keys[name])))
        self._warnings.warn(
            "overflow",
            f"{self.table.name} has over {part.max_groups:,} groups in a bucket, mostly from "
            f"{field} (such as {keys[field][0]!r:.80}); the rest go to the overflow row. "
            f"Make {field} coarser, as route() does, or raise max_groups",
        )
