"""Connections to the source, and what their errors mean for the replicator."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg import pq

from corrie.errors import SourceError
from corrie.replication.source import Context, Unavailable
from corrie.runtime.masking import cause_of, unless_secret
from corrie.sources.sql.postgres_values import SETTINGS
from corrie.store.backends.address import Address
from corrie.store.backends.postgres_client import connect

_TIME_LIMITS = ("statement", "lock", "transaction", "idle_in_transaction_session", "idle_session")
_SESSION = {
    **SETTINGS,
    **{f"{it}_timeout": "0" for it in _TIME_LIMITS},
    "row_security": "off",  # The log ignores policies, so a copy must not obey them.
    "jit": "off",
}
# It goes by pg_settings, because older servers lack some. The second statement sees to it that a
# frozen replicator cannot hold its slot for ever.
_SET_UP = f"""
    SELECT set_config(name, value, false)
    FROM pg_settings JOIN (VALUES {", ".join(map(str, _SESSION.items()))}) AS s(name, value)
    USING (name);
    SELECT set_config('wal_sender_timeout', '60s', false)
    WHERE current_setting('wal_sender_timeout') = '0'"""
_NOTICE_DEAD_PEERS = {
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
_CANCEL_SECONDS = 1.0


class Server:
    def __init__(self, address: Address, context: Context) -> None:
        self.url = address.url
        self._address = address
        self._context = context

    @contextmanager
    def connect(self, *, is_patient: bool = False, **options: object) -> Iterator[Any]:
        """A patient connection has no time limit, for work that waits for others' transactions."""
        with closing(connect(self._address, **_NOTICE_DEAD_PEERS, **options)) as connection:
            connection.while_waiting = self._context.require_running
            connection.prepare_threshold = math.inf  # Only where a call asks for it.
            connection.execute(_SET_UP)
            if is_patient:
                connection.timeout_seconds = math.inf
            try:
                yield connection
            finally:
                # A server that waits for a lock would not notice that the connection has closed.
                if connection.info.transaction_status == pq.TransactionStatus.ACTIVE:
                    with suppress(psycopg.Error):
                        connection.cancel_safe(timeout=_CANCEL_SECONDS)

    @contextmanager
    def error_context(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, TimeoutError) as error:
            is_passing = isinstance(error, psycopg.OperationalError | TimeoutError)
            kind = Unavailable if is_passing else SourceError
            raise kind(f"{self.url}: {server_message(error)}") from unless_secret(error)


def server_message(error: Exception) -> str:
    """Without the statement that failed, which the user never wrote."""
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        return "; ".join(filter(None, [error.diag.message_primary, error.diag.message_detail]))
    return cause_of(error)


def lsn_of(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def quoted(*names: str) -> str:
    """An identifier, or several with dots between."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
