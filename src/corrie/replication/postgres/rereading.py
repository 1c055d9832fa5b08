"""Reading rows that the log gave only in part, without the wait for a snapshot.

If the present version of a row was written by a transaction that has just been read, nothing has
changed it since. It is then the row as it was at that place in the log.
"""

from __future__ import annotations

from collections.abc import Collection
from operator import itemgetter
from typing import Any

import psycopg
import pyarrow as pa

from corrie.errors import DataError
from corrie.replication.postgres.changed_rows import ChangedRows
from corrie.replication.postgres.wire import text_rows
from corrie.sources.sql.postgres_values import TEXT


def reread(
    connection: Any, table: ChangedRows, transaction_ids: Collection[int]
) -> pa.RecordBatch | None:
    """Those of the unknown rows that can be had so. They are then unknown no more."""
    plan = table.plan
    try:
        found = text_rows(connection, plan.select(table.unknown, "xmin"))
        rows = [row for *row, writer in found if int(writer) in transaction_ids]
        if not rows:
            return None
        batch = plan.batch([pa.array(it, TEXT) for it in zip(*rows, strict=True)])
    except (psycopg.DataError, psycopg.ProgrammingError, DataError):
        return None  # The table may have been altered since, which the catalog will tell.
    table.unknown -= set(map(itemgetter(*map(plan.stored.index, plan.key)), rows))
    return batch
