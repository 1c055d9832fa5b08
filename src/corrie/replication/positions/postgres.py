"""In PostgreSQL a position is that of a message, flushed whatever `synchronous_commit` says."""

from __future__ import annotations

from corrie.replication.positions.exchange import Exchange

MESSAGE_PREFIX = "corrie"
LOG_ID = "(SELECT to_hex(system_identifier) FROM pg_control_system())"
LSN_BITS = 64
START_BITS = 48
ERA_HEX = f"""ltrim(left(pg_walfile_name(pg_current_wal_lsn()), 8), '0') || lpad(to_hex(
    (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint), {START_BITS // 4}, '0')"""
"""An offset is the timeline, the time at which the server started, and the LSN.

So it goes on rising when a failover or a restored backup takes the LSN back.
"""

_QUERY = f"""
    SELECT {LOG_ID} || '-' || {ERA_HEX}
        || lpad(to_hex((lsn - '0/0')::bigint), {LSN_BITS // 4}, '0') AS position
    FROM set_config('synchronous_commit', 'local', true),
        pg_logical_emit_message(true, '{MESSAGE_PREFIX}', '') AS lsn"""


def exchange() -> Exchange:
    return str((yield _QUERY))
