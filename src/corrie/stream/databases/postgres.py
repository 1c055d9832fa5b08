"""The rollup database in PostgreSQL: the connection, and transactions on it.

A transaction starts by locking the row of the save number, so a frozen writer would block all
others. If it froze between two statements, the server ends its session after the URL's `lease`. No
server timeout covers a client that freezes in the middle of a statement, so a waiting writer ends
that session: after the lease for a COPY, which is kept small, and otherwise after `timeout`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg

from corrie.errors import UsageError
from corrie.runtime.masking import masked
from corrie.store.backends.postgres_client import connect
from corrie.stream.databases.bookkeeping import make_own_tables, not_a_rollup_database, quoted
from corrie.stream.databases.postgres_tables import MAX_NAME_BYTES, PostgresTransaction
from corrie.stream.databases.protocols import DatabaseError, Unavailable
from corrie.stream.databases.server import ServerDatabase

_LEAST_VERSION = 12
"""This is the first version that has `tcp_user_timeout`."""
_LOCK_MILLISECONDS = 5000
_LOCK_NOT_AVAILABLE = "55P03"
_TRANSIENT = ("08", "25", "40", "53", "57", "58")
"""SQLSTATE classes: connection, read-only or timed out, rolled back, full, stopped, I/O."""
# The lock's mode is that of FOR UPDATE, which no reader or backup takes.
_END_FROZEN_WRITERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE datname = current_database() AND relation = to_regclass('corrie_database')
    AND mode = 'RowShareLock' AND state = 'active' AND wait_event_type = 'Client'
    AND now() - query_start > current_setting(CASE WHEN starts_with(query, 'COPY')
        THEN 'idle_in_transaction_session_timeout' ELSE 'statement_timeout' END)::interval
"""


class PostgresDatabase(ServerDatabase):
    def __init__(self, url: str, may_create: bool) -> None:
        super().__init__(url, may_create)
        address = self._address
        self._schema = address.checked_dataset(required=False)
        if len(self._schema) > MAX_NAME_BYTES:
            raise UsageError(f"the schema in {self.name} has over {MAX_NAME_BYTES} characters")
        lease_ms = round(1000 * address.lease_seconds)
        timeout_ms = round(1000 * address.timeout_seconds)
        settings = {
            "lock_timeout": min(_LOCK_MILLISECONDS, timeout_ms // 2),
            "idle_in_transaction_session_timeout": lease_ms,
            "tcp_user_timeout": lease_ms,
            "statement_timeout": timeout_ms,
            "extra_float_digits": 3,
            "client_encoding": "UTF8",
            "jit": "off",
            # Until a table is analysed, the planner would read all of it for a few rows.
            "enable_seqscan": "off",
            **({"search_path": quoted(self._schema)} if self._schema else {}),
        }
        # These are set for each transaction, so that they also work through a connection pooler.
        self._settings = "".join(f"; SET LOCAL {name} = {it}" for name, it in settings.items())

    def transaction(self) -> AbstractContextManager[PostgresTransaction]:
        durable = (
            "SELECT set_config('synchronous_commit', 'on', true) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
        return self._begin("READ COMMITTED", durable, "FOR UPDATE")

    def snapshot(self) -> AbstractContextManager[PostgresTransaction]:
        # A table that is rewritten during the snapshot would look empty. This lock makes
        # `ensure_table` wait.
        lock = "LOCK corrie_tables IN ACCESS SHARE MODE"
        return self._begin("REPEATABLE READ READ ONLY", lock, "")

    @contextmanager
    def _begin(self, mode: str, first: str, locking: str) -> Iterator[PostgresTransaction]:
        with self._error_context():
            if not self._is_set_up:
                self._set_up()
            self._start(f"BEGIN ISOLATION LEVEL {mode}{self._settings}; {first}")
            try:
                transaction = PostgresTransaction(self._connection, self._run, self.name, locking)
            except psycopg.errors.LockNotAvailable:
                # This role may lack the right to end another role's session.
                with suppress(psycopg.errors.InsufficientPrivilege):
                    self._start(f"ROLLBACK; BEGIN{self._settings}; {_END_FROZEN_WRITERS}")
                raise
            yield transaction
            self._connection.execute("COMMIT")

    def _connect(self) -> Any:
        connection = connect(self._address)
        if connection.info.server_version < _LEAST_VERSION * 10_000:
            version = connection.info.parameter_status("server_version")
            connection.close()
            raise DatabaseError(
                f"{self.name} runs PostgreSQL {version}, and a rollup database needs "
                f"{_LEAST_VERSION} or later; upgrade the server"
            )
        connection.cursor_factory = psycopg.RawCursor
        return connection

    def _set_up(self) -> None:
        # Even CREATE IF NOT EXISTS fails when two sessions run it at once.
        lock = "SELECT pg_advisory_xact_lock(hashtext('corrie_database'))"
        self._start(f"BEGIN ISOLATION LEVEL READ COMMITTED{self._settings}; {lock}")
        if (encoding := self._connection.info.parameter_status("server_encoding")) != "UTF8":
            raise DatabaseError(
                f"{self.name} has the encoding {encoding}, in which one event's text could stop "
                "every save; use a database made with ENCODING 'UTF8'"
            )
        query = "SELECT FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        if not self._run(query, ["corrie_database"]).rowcount:
            if not self._may_create:
                raise not_a_rollup_database(self.name)
            query = "SELECT FROM pg_namespace WHERE nspname = ?"
            if self._schema and not self._run(query, [self._schema]).rowcount:
                self._run(f"CREATE SCHEMA {quoted(self._schema)}", ())
            make_own_tables(self._run, "timestamptz")
        self._connection.execute("COMMIT")
        self._is_set_up = True

    def _run(self, statement: str, values: Sequence[Any]) -> Any:
        first, *rest = statement.split("?") if values else [statement]
        numbered = first + "".join(f"${i}{part}" for i, part in enumerate(rest, 1))
        return self._connection.execute(numbered, values or None)

    def _is_dropped(self, error: Exception) -> bool:
        return isinstance(error, psycopg.OperationalError)

    def _translated(self, error: BaseException) -> DatabaseError | None:
        if not isinstance(error, psycopg.Error | TimeoutError):
            return None
        code = getattr(error, "sqlstate", None) or ""
        if code == _LOCK_NOT_AVAILABLE:
            return self._locked()
        is_lost = not code and isinstance(error, psycopg.OperationalError | TimeoutError)
        kind = Unavailable if is_lost or code.startswith(_TRANSIENT) else DatabaseError
        return kind(f"{self.name}: {_cause(error, code)}")


def _cause(error: Any, code: str) -> str:
    cause = error.diag.message_primary if code else None
    cause = masked(" ".join((cause or str(error)).split()))
    if code in ("42501", "3F000"):
        cause += "; the role needs a schema, named as in #metrics, with USAGE and CREATE on it, "
        cause += "and must own the tables there"
    return cause
