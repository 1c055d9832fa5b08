"""Merges partials with the stored totals of one table.

Recently saved totals are cached, and the cache has every row of the buckets after `_known_after`.
So a row is read from the database only for a late event, or if an earlier process wrote it. The
cache changes before the commit, so the whole object is discarded after a failed save.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.ordinals import concatenate
from corrie.stream.databases.protocols import Columns, Transaction
from corrie.stream.kernels.codec import bucket_text
from corrie.stream.kernels.groups import (
    Groups,
    add_missing,
    merge_changed,
    overflow_of,
    select_missing,
    split_by_bucket,
    trimmed,
    without,
)
from corrie.stream.model.buckets import BEGINNING, END, Width
from corrie.stream.model.covering import Run
from corrie.stream.saving.tables import RollupTable

CACHE_BYTES = 32 << 20


class Merged(NamedTuple):
    rows: Columns
    row_count: int
    excess: Buffer
    """The partials that went to an overflow row."""
    overflow: Groups | None
    """The same, merged under the overflow keys."""


class Totals:
    def __init__(self, table: RollupTable, width: Width) -> None:
        self.table, self.width = table, width
        self._cache = Groups(table.part.measures.accumulators)
        self._limit_bytes = CACHE_BYTES
        self._sizes: dict[int, int] = {}
        self._known_after = BEGINNING
        if table.description.kinds:
            self._known_after = width.bucket_of(table.description.newest_micros)

    def clear(self, transaction: Transaction) -> None:
        self.table.delete(transaction)
        self._cache.clear()
        self._sizes, self._known_after = {}, BEGINNING

    def save(self, transaction: Transaction, partials: Groups, max_groups: int) -> Merged:
        """The partials must be in buckets of this width. Those that have expired are left out."""
        changed = Buffer()
        excess = self._merge(transaction, partials, max_groups, changed)
        overflow = overflow_of(partials, excess) if excess.size else None
        if overflow is not None:
            self._merge(transaction, overflow, END, changed)
        # In the order of the table's index, rows are written three times as fast.
        changed = concatenate(split_by_bucket(self._cache, changed).values())
        rows = self.table.write(transaction, self._cache, changed)
        return Merged(rows, changed.size // 4, excess, overflow)

    def read(self, transaction: Transaction, start: int, end: int) -> Iterator[tuple[Groups, int]]:
        """Yields these buckets' totals in parts, each with the first bucket to take from it."""
        known = min(max(start, self._known_after + self.width.micros), end)
        for groups in self.table.buckets(transaction, Run(self.width, start, known)):
            yield groups, start
        yield self._cache, known

    def trim(self, last_save: int, recent: int) -> None:
        """Shrinks a large cache to that save's rows and the buckets from `recent`, or further."""
        if self._cache.size_bytes <= self._limit_bytes:
            return
        for bucket, stamp in ((recent, last_save), (recent, END), (END, END)):
            self._cache, newest_left_out = trimmed(self._cache, bucket, stamp)
            self._known_after = max(self._known_after, newest_left_out)
            if self._cache.size_bytes <= 4 * CACHE_BYTES:
                break
        self._limit_bytes = max(CACHE_BYTES, 2 * self._cache.size_bytes)
        self._sizes = {at: size for at, size in self._sizes.items() if at > self._known_after}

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


def with_overflow(groups: Groups, excess: Buffer) -> Groups:
    """A copy in which the selected rows are merged into the overflow rows."""
    rest = without(groups, excess)
    rest.merge(overflow_of(groups, excess))
    return rest
