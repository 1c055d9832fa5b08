"""An application's position in PostgreSQL's log, by which it reads its own writes.

Asking the server how far its log has come is not enough. That place may lie in log that is not
flushed, which an idle server does not send for many seconds. And a replicator that published every
place unasked would never rest if its store were in the same database. So a position is that of a
small message, which is flushed whatever `synchronous_commit` says, and which tells the replicator
that somebody waits.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from corrie.errors import UsageError

MESSAGE_PREFIX = "corrie"
LOG_ID = "(SELECT to_hex(system_identifier) FROM pg_control_system())"
LSN_BITS = 64
START_BITS = 48
ERA_HEX = f"""ltrim(left(pg_walfile_name(pg_current_wal_lsn()), 8), '0') || lpad(to_hex(
    (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint), {START_BITS // 4}, '0')"""
"""An offset is the timeline, the time at which the server started, and the LSN.

So it goes on rising when a failover or a restored backup takes the LSN back.
"""

POSITION_QUERY = f"""
    SELECT {LOG_ID} || '-' || {ERA_HEX}
        || lpad(to_hex((lsn - '0/0')::bigint), {LSN_BITS // 4}, '0') AS position
    FROM set_config('synchronous_commit', 'local', true),
        pg_logical_emit_message(true, '{MESSAGE_PREFIX}', '') AS lsn"""

_IDLE = 0


def position(connection: Any) -> str:
    """A position after all that is committed, for `Consumer.wait_for_position`.

    It takes a connection of psycopg to the replicated database, and costs one small transaction.
    """
    _require_idle(connection, is_async=False)
    try:
        with connection.cursor() as cursor:
            cursor.execute(POSITION_QUERY)
            return _only_value(cursor.fetchone())
    finally:
        if not connection.closed:
            connection.commit()  # After an error, this rolls back.


async def position_async(connection: Any) -> str:
    """`position`, for psycopg's `AsyncConnection`."""
    _require_idle(connection, is_async=True)
    try:
        async with connection.cursor() as cursor:
            await cursor.execute(POSITION_QUERY)
            return _only_value(await cursor.fetchone())
    finally:
        if not connection.closed:
            await connection.commit()


def _require_idle(connection: Any, *, is_async: bool) -> None:
    status = getattr(getattr(connection, "info", None), "transaction_status", None)
    if status is None or hasattr(connection, "__aenter__") != is_async:
        raise UsageError(
            "position takes a connection of psycopg, and position_async an AsyncConnection; "
            f"this is a {type(connection).__name__}"
        )
    if status != _IDLE and not connection.closed:
        raise UsageError(
            "the connection is in a transaction, whose writes no position covers yet; commit first"
        )


def _only_value(row: Any) -> str:
    """The connection may have any row factory."""
    (value,) = row.values() if isinstance(row, Mapping) else [row] if isinstance(row, str) else row
    return str(value)
