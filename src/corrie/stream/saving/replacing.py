"""Replaces the buckets of a range of time.

The range's ends must be ends of the finest buckets. A coarser bucket that reaches beyond it is
merged afresh, from the new events and from the finer buckets outside the range.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter

from corrie.errors import UsageError
from corrie.stream.databases.protocols import Transaction
from corrie.stream.kernels.groups import Groups, overflowed_buckets
from corrie.stream.model.buckets import EARLIEST, END, time_text
from corrie.stream.model.covering import KeptBuckets
from corrie.stream.model.partials import Replacement
from corrie.stream.saving.buckets import BucketWriter
from corrie.stream.saving.completeness import bucket_range, kept_buckets


def kept_remainders(
    transaction: Transaction, writers: Sequence[BucketWriter], replacement: Replacement
) -> dict[BucketWriter, Groups]:
    """For each width, what the buckets at the range's ends hold outside it. It changes nothing."""
    start, end = replacement.start_micros, replacement.end_micros
    kept = kept_buckets([it.table.description for it in writers])
    remainders = {}
    for writer in writers:
        width, groups = writer.width, Groups(writer.table.part.measures.accumulators)
        for low, high in ((width.bucket_of(start), start), (end, width.rounded_up(end))):
            if width.bucket_of(low) >= writer.table.description.horizon_micros:
                _add_remainder(transaction, writers, kept, writer, (low, high), groups)
        remainders[writer] = groups
    return remainders


def delete_range(
    transaction: Transaction, writers: Sequence[BucketWriter], replacement: Replacement
) -> None:
    """Deletes every bucket that the range touches. The oldest and newest times may move with it."""
    start, end = replacement.start_micros, replacement.end_micros
    kept = kept_buckets([it.table.description for it in writers])
    for writer in writers:
        writer.table.delete(
            transaction, writer.width.bucket_of(start), writer.width.rounded_up(end)
        )
    oldest, newest = kept.oldest, kept.newest
    if start <= oldest < end:
        oldest = _oldest_after(transaction, writers[0], kept, end)
    if start <= newest < end:
        newest = _newest_left(transaction, writers, start - 1 if oldest < start else EARLIEST)
    for writer in writers:
        description = writer.table.description
        description.oldest_micros, description.newest_micros = oldest, newest
        writer.forget_rows()


def _oldest_after(
    transaction: Transaction, finest: BucketWriter, kept: KeptBuckets, end: int
) -> int:
    if kept.firsts[finest.table.description.width] > end:
        return end  # Events may have followed that this width lacks.
    return min(bucket_range(transaction, finest.table.name), default=END)


def _newest_left(transaction: Transaction, writers: Sequence[BucketWriter], default: int) -> int:
    """The bucket that starts last holds the newest event, unless all events have expired."""
    buckets = [(at, it.width) for it in writers for at in bucket_range(transaction, it.table.name)]
    if not buckets:
        return default
    last, width = max(buckets, key=itemgetter(0))
    return width.after(last) - 1


def _add_remainder(
    transaction: Transaction,
    writers: Sequence[BucketWriter],
    kept: KeptBuckets,
    coarse: BucketWriter,
    remainder: tuple[int, int],
    into: Groups,
) -> None:
    bucket = coarse.width.bucket_of(remainder[0])

    def refusal(cause: str) -> UsageError:
        return UsageError(
            f"{coarse.table.name} cannot be corrected from {time_text(bucket)} to "
            f"{time_text(coarse.width.after(bucket))}, as {cause}; replace all of that bucket"
        )

    finer = {it: first for it, first in kept.firsts.items() if it.micros < coarse.width.micros}
    runs = KeptBuckets(finer, kept.oldest, kept.newest).cover(*remainder)
    if runs is None:
        raise refusal(f"finer rows do not cover the rest of it ({kept.describe()})")
    tables = {it.width.label: it.table for it in writers}
    for run in runs:
        table = tables[run.width.label]
        for groups in table.buckets(transaction, run):
            if overflowed_buckets(groups, table.part.max_groups):
                raise refusal(f"{table.name} has put some of its keys in an overflow row")
            into.merge_into_buckets(groups, lambda _: bucket)
