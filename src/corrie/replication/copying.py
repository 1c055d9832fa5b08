"""Copies of whole tables, as steps."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from corrie.replication.source import Progress, Replace
from corrie.replication.tables import Table

_log = logging.getLogger("corrie.replication")


class Copy(NamedTuple):
    table: Table
    schema: pa.Schema
    key: Sequence[str]
    estimated_rows: int
    """Of the whole table, whatever its condition."""
    batches: Iterator[pa.RecordBatch]
    """It reads nothing until it is asked."""


def replacements(copies: Sequence[Copy], progress: Progress | None) -> Iterator[Replace]:
    # A producer that knows all the fields beforehand need not go over a table again for the next.
    for it in copies if len(copies) > 1 else ():
        yield Replace(it.table.type, pa.RecordBatchReader.from_batches(it.schema, []), it.key)
    # The smallest go first, as those are the tables that get truncated and filled again.
    for it in sorted(copies, key=lambda it: it.estimated_rows):
        rows = pa.RecordBatchReader.from_batches(it.schema, _counted(it, progress))
        yield Replace(it.table.type, rows, it.key)


def _counted(copy: Copy, progress: Progress | None) -> Iterator[pa.RecordBatch]:
    count, estimate = 0, 0 if copy.table.where else copy.estimated_rows
    for batch in copy.batches:
        count += len(batch)
        if progress is not None:
            progress(copy.table.type, count, estimate if count < estimate else None)
        yield batch
    if progress is not None:
        progress(copy.table.type, count, count)
    _log.info("copied %s: %s row(s)", copy.table.name, f"{count:,}")
