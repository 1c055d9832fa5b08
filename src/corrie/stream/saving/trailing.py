"""Writes a trailing window, which merges the newest buckets of one width into a row for each key.

While the window spans the same buckets, a save only merges its partials into the window's rows.
When it moves, all rows are merged afresh from the buckets.

If a bucket has overflowed, a key that it lacks may have events in its overflow row. So a key keeps
a row of its own only if every such bucket has it, and all others go to the window's overflow row.
"""

from __future__ import annotations

from corrie.engine.base.memory import Buffer
from corrie.stream.databases.protocols import Columns, Transaction
from corrie.stream.kernels.groups import Groups, overflowed_buckets, select_missing, without
from corrie.stream.model.buckets import END, Width, micros_of
from corrie.stream.model.definitions import TRAILING_PREFIX
from corrie.stream.saving.buckets import BucketWriter
from corrie.stream.saving.catalog import Description
from corrie.stream.saving.tables import RollupTable
from corrie.stream.saving.totals import Totals, with_overflow


class TrailingWriter:
    def __init__(self, label: str, source: BucketWriter) -> None:
        self.source, self.span_micros = source, micros_of(label)
        self.table = RollupTable(source.table.part, TRAILING_PREFIX + label, self.span_micros)

    def open(self, stored: Description | None) -> None:
        """Call it after the source's."""
        self.table.open(stored)
        if self.table.description.last_save != self.source.table.description.last_save:
            self.invalidate()
        self.totals = Totals(self.table, Width("", 0))

    def invalidate(self) -> None:
        self.table.description.window = None

    def save(self, transaction: Transaction, partials: Groups, now: int) -> Columns:
        """Call it after the source has saved the same partials."""
        source, description = self.source, self.table.description
        end = source.width.after(source.watermark(now))
        start = max(end - self.span_micros, source.table.description.horizon_micros)
        window = description.window or {}
        overflowed = {it for it in source.overflowed if start <= it < end}
        place = {"width": source.width.label, "start": start, "end": end}
        if place.items() <= window.items() and overflowed <= set(window["overflowed"]):
            groups = Groups(partials.accumulators)
            groups.merge(partials, 0, start, end)
            # A bucket that has overflowed takes no new key, so then the window takes none.
            max_groups = 0 if window["overflowed"] else END
        else:
            groups, buckets = self._merged(transaction, start, end)
            description.window, max_groups = {**place, "overflowed": buckets}, END
            self.totals.clear(transaction)
        return self.totals.save(transaction, groups, max_groups).rows

    def _merged(self, transaction: Transaction, start: int, end: int) -> tuple[Groups, list[int]]:
        """The window's rows, and those of its buckets that have overflowed."""
        part, overflowed, named = self.table.part, list[int](), None
        merged = Groups(part.measures.accumulators)
        for totals, first in self.source.totals.read(transaction, start, end):
            merged.merge(totals, 0, first, end)
            for bucket in overflowed_buckets(totals, part.max_groups):
                if first <= bucket < end:
                    overflowed.append(bucket)
                    keys = Groups(merged.accumulators)
                    keys.merge(totals, 0, bucket, bucket + 1)
                    named = keys if named is None else without(named, _lacking(keys, named))
        if named is None:
            return merged, []
        return with_overflow(merged, _lacking(named, merged)), overflowed


def _lacking(groups: Groups, others: Groups) -> Buffer:
    """Selects those of `others` whose keys `groups` lacks."""
    return select_missing(groups, others, 0, 0)[0]
