"""Merges partials with the stored totals of one bucket width.

Recently saved totals are cached, and the cache has every row of the buckets after `_known_after`.
So a row is read from the database only for a late event, or if an earlier process wrote it. The
cache changes before the commit, so the whole object is discarded after a failed save.
"""

from __future__ import annotations

from corrie.engine.base.memory import Buffer
from corrie.stream.databases.protocols import Columns, Transaction
from corrie.stream.kernels.codec import bucket_text
from corrie.stream.kernels.groups import (
    Groups,
    add_missing,
    events_before,
    merge_changed,
    overflow_of,
    select_missing,
    trimmed,
)
from corrie.stream.model.buckets import BEGINNING, END, Width
from corrie.stream.reporting import Tally, Warnings
from corrie.stream.saving.tables import RollupTable

CACHE_BYTES = 32 << 20


class Totals:
    def __init__(self, table: RollupTable, width: Width, span_micros: int) -> None:
        """`span_micros` is the length of the longest trailing window that reads these totals."""
        self.table, self.width, self._span_micros = table, width, span_micros
        self._cache = Groups(table.part.measures.accumulators)
        self._limit_bytes = CACHE_BYTES
        self._sizes: dict[int, int] = {}
        self._warnings = Warnings()
        self._known_after = BEGINNING
        if table.description.kinds:
            self._known_after = width.bucket_of(table.description.newest_micros)

    def save(self, transaction: Transaction, partials: Groups, now: int, tally: Tally) -> Columns:
        table, description = self.table, self.table.description
        if self._cache.size_bytes > self._limit_bytes:
            self._trim(transaction.last_save, now)
        description.newest_micros = max(description.newest_micros, partials.newest_micros)
        partials = self._rebucketed(partials)
        if late := events_before(partials, description.horizon_micros):
            tally.late += late
            self._warnings.warn(
                "late",
                f"{table.name}: {late:,} events came too late, for buckets before "
                f"{bucket_text(description.horizon_micros)} that keep has expired",
            )
        horizon = self.width.horizon(min(description.newest_micros, now))
        if horizon > description.horizon_micros:
            description.horizon_micros = horizon
            transaction.delete(table.layout, before=bucket_text(horizon))
        changed = Buffer()
        excess = self._merge(transaction, partials, table.part.max_groups, changed)
        if excess.size:
            self._report_overflow(partials, excess)
            overflow = overflow_of(partials, excess)
            tally.overflowed += events_before(overflow, END)
            self._merge(transaction, overflow, END, changed)
        tally.rows_saved += changed.size // 4
        return table.write(transaction, self._cache, changed)

    def trailing(self, transaction: Transaction, span_micros: int, now: int) -> Groups:
        """The newest buckets, merged into one."""
        step = self.width.micros
        end = self.width.bucket_of(min(self.table.description.newest_micros, now)) + step
        start = end - span_micros
        known = min(max(start, self._known_after + step), end)
        merged, stored = Groups(self._cache.accumulators), Groups(self._cache.accumulators)
        if known > start:
            buckets = list(map(bucket_text, range(start, known, step)))
            self.table.load(transaction, stored, {"bucket": buckets})
            merged.merge(stored, 0)
        merged.merge(self._cache, 0, known, end)
        return merged

    def _rebucketed(self, partials: Groups) -> Groups:
        if self.width.micros == self.table.part.grain_micros:
            return partials
        coarse = Groups(partials.accumulators)
        if self.width.zone is None:
            coarse.merge(partials, self.width.micros)
        else:
            coarse.merge_into_buckets(partials, self.width.bucket_of)
        return coarse

    def _merge(
        self, transaction: Transaction, partials: Groups, max_groups: int, changed: Buffer
    ) -> Buffer:
        """Returns the partials that were left out because their bucket has `max_groups` rows."""
        table, cache, first = self.table, self._cache, self.table.description.horizon_micros
        unknown, buckets = select_missing(cache, partials, first, self._known_after)
        if unknown.size:
            table.load(transaction, cache, table.keys_of(partials, unknown))
        if uncounted := list(buckets - self._sizes.keys()):
            sizes = transaction.sizes(table.layout, list(map(bucket_text, uncounted)))
            self._sizes.update(zip(uncounted, sizes, strict=True))
        excess = add_missing(cache, partials, first, self._sizes, max_groups)
        merge_changed(cache, partials, first, transaction.last_save + 1, changed)
        return excess

    def _trim(self, last_save: int, now: int) -> None:
        """Shrinks the cache to the last save's rows and the newest buckets, or further."""
        newest = self.width.bucket_of(min(self.table.description.newest_micros, now))
        recent = newest - max(self._span_micros, self.width.micros)
        for bucket, stamp in ((recent, last_save), (recent, END), (END, END)):
            self._cache, newest_left_out = trimmed(self._cache, bucket, stamp)
            self._known_after = max(self._known_after, newest_left_out)
            if self._cache.size_bytes <= 4 * CACHE_BYTES:
                break
        self._limit_bytes = max(CACHE_BYTES, 2 * self._cache.size_bytes)
        self._sizes = {at: size for at, size in self._sizes.items() if at > self._known_after}

    def _report_overflow(self, partials: Groups, excess: Buffer) -> None:
        part, keys = self.table.part, self.table.keys_of(partials, excess)
        field = max(part.keys, key=lambda name: len(set(keys[name])))
        self._warnings.warn(
            "overflow",
            f"{self.table.name} has over {part.max_groups:,} groups in a bucket, mostly from "
            f"{field} (such as {keys[field][0]!r:.80}); the rest go to the overflow row. "
            f"Make {field} coarser, as route() does, or raise max_groups",
        )
