"""The rollup database in MySQL or MariaDB: the connection, and transactions on it.

A writer holds a named lock, which unlike a row's lock outlasts the commit that a change of a table
brings. The server ends the session of a client that is silent for the URL's `lease`, between two
statements or within one, and so frees the lock of a writer that froze.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256

import pymysql
from pymysql.constants import CR, ER

from corrie.errors import UsageError
from corrie.store.backends.mysql_client import code_of, connection_settings, explained
from corrie.store.backends.mysql_session import Session
from corrie.stream.databases.bookkeeping import not_a_rollup_database
from corrie.stream.databases.mysql_tables import MysqlTransaction, make_tables
from corrie.stream.databases.protocols import DatabaseError, Unavailable
from corrie.stream.databases.server import ServerDatabase

_LOCK_SECONDS = 5
_LOCKED = {ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, ER.TABLE_DEF_CHANGED, ER.CHECKREAD}
_DROPPED = {
    CR.CR_SERVER_GONE_ERROR,
    CR.CR_SERVER_LOST,
    1927,  # Killed, in MariaDB.
    4031,  # Idle for too long, in MySQL.
}
_READ_ONLY = {
    ER.OPTION_PREVENTS_STATEMENT,  # read_only
    1792,  # transaction_read_only
    1836,  # innodb_read_only
    1874,  # innodb_read_only, as InnoDB itself reports it
}
_TRANSIENT = {
    *_DROPPED,
    *_READ_ONLY,
    *range(ER.NET_READ_ERROR, ER.NET_WRITE_INTERRUPTED + 1),
    CR.CR_CONN_HOST_ERROR,
    ER.CANT_CREATE_THREAD,
    ER.CON_COUNT_ERROR,
    ER.DISK_FULL,
    ER.ERROR_DURING_COMMIT,
    ER.ERROR_ON_WRITE,
    ER.GET_ERRNO,
    ER.LOCK_TABLE_FULL,
    ER.NET_PACKET_TOO_LARGE,  # A new connection has the limit that the server has by then.
    ER.OUT_OF_RESOURCES,
    ER.QUERY_INTERRUPTED,
    ER.QUERY_TIMEOUT,
    ER.RECORD_FILE_FULL,
    ER.SERVER_SHUTDOWN,
    ER.STATEMENT_TIMEOUT,
    ER.TOO_MANY_USER_CONNECTIONS,
    ER.UNKNOWN_COM_ERROR,  # A node of a Galera cluster is not ready.
    ER.USER_LIMIT_REACHED,
    3032,  # MySQL is in offline_mode.
    3101,  # Group replication has rolled it back.
    3675,  # The disk is too full for a new table.
}


class MysqlDatabase(ServerDatabase):
    def __init__(self, url: str, may_create: bool) -> None:
        super().__init__(url, may_create)
        if self._address.dataset:
            raise UsageError(
                f"{self.name} ends in the name of a store's dataset; in MySQL a rollup database "
                "is a whole database, as in mysql://host/metrics"
            )
        self._settings = connection_settings(self._address)
        self._lock_seconds = math.ceil(min(_LOCK_SECONDS, self._address.timeout_seconds / 2))
        self._lease_seconds = math.ceil(self._address.lease_seconds)
        self._leased = f"SET wait_timeout = {self._lease_seconds}"
        # A lock's name has up to 64 characters, and is shared by all databases of the server.
        digest = sha256(self._settings["database"].lower().encode()).hexdigest()
        self.lock_name = f"corrie_{digest[:32]}"

    @contextmanager
    def transaction(self) -> Iterator[MysqlTransaction]:
        with self._error_context():
            lock = f"SELECT GET_LOCK('{self.lock_name}', {self._lock_seconds})"
            if self._start(f"{self._leased}; BEGIN; {lock}").rows != [(1,)]:
                raise self._locked()
            self._set_up()
            transaction = MysqlTransaction(
                self._connection, self.name, self._without_snapshots, "FOR UPDATE"
            )
            yield transaction
            transaction.send_writes()
            self._connection.execute(
                f"COMMIT; DO RELEASE_LOCK('{self.lock_name}'); SET wait_timeout = DEFAULT"
            )

    @contextmanager
    def snapshot(self) -> Iterator[MysqlTransaction]:
        if self._may_create and not self._is_set_up:
            with self.transaction():
                pass
        with self._error_context():
            try:
                # The first read fixes the moment, once `_without_snapshots` lets it through.
                self._start(
                    f"{self._leased}; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
                    "START TRANSACTION READ ONLY; SELECT 1 FROM corrie_tables LIMIT 1"
                )
            except pymysql.Error as error:
                if code_of(error) != ER.NO_SUCH_TABLE:
                    raise
                raise not_a_rollup_database(self.name) from error
            self._set_up()
            yield MysqlTransaction(self._connection, self.name, self._without_snapshots, "")
            self._connection.execute("COMMIT; SET wait_timeout = DEFAULT")

    def _set_up(self) -> None:
        if not self._is_set_up and not self._has_own_tables():
            if not self._may_create:
                raise not_a_rollup_database(self.name)
            make_tables(self._connection)
            self._connection.execute("BEGIN")
        self._is_set_up = True

    def _has_own_tables(self) -> bool:
        """The row is written last, so it is absent if a crash cut the set-up short."""
        try:
            return bool(self._connection.execute("SELECT 1 FROM corrie_database").rows)
        except pymysql.Error as error:
            if code_of(error) != ER.NO_SUCH_TABLE:
                raise
            return False

    @contextmanager
    def _without_snapshots(self) -> Iterator[None]:
        """A snapshot cannot read a table that was rebuilt after its moment."""
        # A session that locks one table can use no other, so this takes a second session.
        with closing(self._connect()) as session:
            session.execute(f"{self._leased}; LOCK TABLES corrie_tables WRITE")
            yield

    def _connect(self) -> Session:
        session, seconds = Session(self._settings, self._lock_seconds), self._lease_seconds
        session.execute(f"SET net_read_timeout = {seconds}, net_write_timeout = {seconds}")
        return session

    def _is_dropped(self, error: Exception) -> bool:
        return code_of(error) in _DROPPED

    def _translated(self, error: BaseException) -> DatabaseError | None:
        if not isinstance(error, pymysql.Error):
            return None
        if (code := code_of(error)) in _LOCKED:
            return self._locked()
        kind = Unavailable if code in _TRANSIENT else DatabaseError
        return kind(f"{self.name}: {explained(error)}")
