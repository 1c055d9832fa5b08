"""`mysql://host/database#dataset`: a store in MySQL or MariaDB.

The server cannot push, so consumers poll one row. Where a change takes several statements, they are
sent together with their BEGIN and COMMIT, and the server runs them all without waiting for us.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pymysql
from pymysql.constants import ER

from corrie.store.backends.address import Address
from corrie.store.backends.chunks import LAYOUT
from corrie.store.backends.mysql_client import code_of, connection_settings, explained
from corrie.store.backends.mysql_session import Session
from corrie.store.backends.pool import Pool
from corrie.store.backends.sql_store import COLUMNS, THE_FILE, SqlStore, Statements, new_id

_ID = "CHAR(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL"
_MAKE_TABLES = f"""
    CREATE TABLE IF NOT EXISTS corrie_files (
        dataset VARCHAR(200), name VARCHAR(500), layout SMALLINT NOT NULL, id {_ID},
        size_bytes BIGINT NOT NULL, modified DATETIME(6) NOT NULL,
        chunks INTEGER NOT NULL, tail LONGBLOB NOT NULL, PRIMARY KEY (dataset, name)) {{0}};
    CREATE TABLE IF NOT EXISTS corrie_chunks (
        id {_ID}, number INTEGER, content LONGBLOB NOT NULL, PRIMARY KEY (id, number)) {{0}}"""
_INTO = f"INTO corrie_files (dataset, name, {COLUMNS}) VALUES"
_NEW = f"(%(dataset)s, %(name)s, {LAYOUT}, %(id)s, %(size)s, NOW(6), %(chunks)s, %(tail)s)"
_IF_WRITTEN = "SELECT 1 FROM DUAL WHERE ROW_COUNT() > 0"
# A scan would wait for the chunks that other writers have yet to commit.
_CHUNKS = "LEFT JOIN corrie_chunks c FORCE INDEX (PRIMARY) ON c.id = f.id"
_DELETE = f"DELETE f, c FROM corrie_files f {_CHUNKS} WHERE {THE_FILE}"
_PUT = f"{_DELETE}; REPLACE {_INTO} {_NEW}"
_MOVE = f"""
    SELECT %(target)s FROM corrie_files WHERE {THE_FILE} FOR UPDATE;
    DELETE f, c FROM corrie_files s
        STRAIGHT_JOIN corrie_files f ON f.dataset = s.dataset AND f.name = %(target)s {_CHUNKS}
        WHERE s.dataset = %(dataset)s AND s.name = %(name)s AND s.name <> f.name;
    UPDATE corrie_files SET name = %(target)s WHERE {THE_FILE}"""


class MysqlStore(SqlStore):
    _statements = Statements(
        put_chunk="INSERT INTO corrie_chunks (id, number, content) VALUES (%s, %s, %s)",
        # Unlike BEGIN, this joins the transaction that holds the chunks, and does not commit it.
        put=f"SET autocommit = 0; {_PUT}; COMMIT; SET autocommit = 1",
        swap_absent=f"INSERT IGNORE {_INTO} {_NEW}; {_IF_WRITTEN}",
        swap=f"""
            UPDATE corrie_files SET layout = {LAYOUT}, id = %(id)s, size_bytes = %(size)s,
                modified = NOW(6), chunks = %(chunks)s, tail = %(tail)s
            WHERE {THE_FILE} AND id = %(old)s; {_IF_WRITTEN}""",
        delete=_DELETE,
        list="""
            SELECT name, size_bytes, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', modified) / 1e6
            FROM corrie_files WHERE dataset = %(dataset)s AND name >= %(folder)s
            AND LEFT(name, CHAR_LENGTH(%(folder)s)) = %(folder)s
            AND LOCATE('/', name, CHAR_LENGTH(%(folder)s) + 1) = 0""",
    )

    def __init__(self, url: str) -> None:
        super().__init__(address := Address(url))
        lock_seconds = address.timeout_seconds / 2
        self._pool = Pool(partial(Session, connection_settings(address), lock_seconds))

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _connection(self) -> Iterator[Session]:
        try:
            session = self._pool.take()
            try:
                yield session
            except BaseException:
                session.close()
                raise
        except pymysql.Error as error:
            raise OSError(explained(error)) from error
        self._pool.give_back(session)

    def _rows(self, statement: str, values: Mapping[str, object]) -> Sequence[Any] | None:
        with self._connection() as session:
            while True:
                try:
                    return session.execute(statement, values).fetchall()
                except pymysql.Error as error:
                    if code_of(error) == ER.NO_SUCH_TABLE:
                        session.execute("ROLLBACK")
                        return None
                    # The server has rolled back all of a deadlock's loser, and the winner goes on.
                    if code_of(error) != ER.LOCK_DEADLOCK:
                        raise

    def _make_tables(self) -> None:
        if self._rows("SELECT 1 FROM corrie_chunks LIMIT 0", {}) is None:
            with self._connection() as session:
                session.execute(_MAKE_TABLES.format(session.table_options))

    def _put_all(self, contents: Mapping[str, bytes]) -> Sequence[Any]:
        files = [
            {"name": name, "id": new_id(), "size": len(data), "chunks": 0, "tail": data}
            for name, data in contents.items()
        ]
        return self._for_each(f"{_PUT}; SELECT 1", files)

    def _move_all(self, targets: Mapping[str, str]) -> Sequence[Any]:
        return self._for_each(_MOVE, [{"name": it, "target": targets[it]} for it in targets])

    def _for_each(self, statement: str, files: Sequence[Mapping[str, object]]) -> Sequence[Any]:
        """Runs the statement for each file, all in one transaction and one request."""
        statements, values = ["BEGIN"], dict[str, object]()
        for number, file in enumerate(files):
            statements.append(statement.replace("%(", f"%({number}"))
            own = {**file, "dataset": self._dataset}
            values |= {f"{number}{name}": value for name, value in own.items()}
        return self._query("; ".join([*statements, "COMMIT"]), **values)
