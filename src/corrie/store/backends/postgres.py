"""`postgresql://host/database#dataset`: a store, an announcer, or both at once."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from psycopg import errors, pq, sql

from corrie.runtime import env
from corrie.store.backends import listening
from corrie.store.backends.address import Address
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.backends.chunks import LAYOUT
from corrie.store.backends.pool import Pool
from corrie.store.backends.postgres_client import connect, is_shared
from corrie.store.backends.sql_store import COLUMNS, THE_FILE, SqlStore, Statements, new_id
from corrie.store.format.announcement import Announcement

_log = logging.getLogger("corrie.store")

_MAX_CHANNEL_CHARS = 63

# The advisory lock keeps two clients from both trying to create the tables.
_MAKE_TABLES = """
    SELECT pg_advisory_xact_lock(hashtext('corrie_files'));
    CREATE TABLE IF NOT EXISTS corrie_files (
        dataset text, name text COLLATE "C", layout smallint NOT NULL, id uuid NOT NULL,
        size_bytes bigint NOT NULL, modified timestamptz NOT NULL,
        chunks integer NOT NULL, tail bytea NOT NULL, PRIMARY KEY (dataset, name));
    CREATE TABLE IF NOT EXISTS corrie_chunks (
        id uuid, number integer, content bytea NOT NULL, PRIMARY KEY (id, number))"""
_NEW = f"{LAYOUT}, %(id)s, %(size)s, now(), %(chunks)s, %(tail)b"
_INSERT = f"INSERT INTO corrie_files (dataset, name, {COLUMNS}) SELECT %(dataset)s,"
_REPLACING = f"""ON CONFLICT (dataset, name) DO UPDATE
    SET ({COLUMNS}) = ({", ".join(f"excluded.{it}" for it in COLUMNS.split(", "))})"""
_DROP_CHUNKS = """
    DELETE FROM corrie_chunks WHERE id = ANY(ARRAY(
        SELECT id FROM corrie_files WHERE dataset = %(dataset)s AND name = ANY({})))"""
_PUT = f"""
    WITH old AS ({_DROP_CHUNKS.format("ARRAY[%(name)s]")})
    {_INSERT} %(name)s, {_NEW} {_REPLACING} RETURNING 1"""
_PUT_ALL = f"""
    WITH old AS ({_DROP_CHUNKS.format("%(names)s::text[]")})
    {_INSERT} name, {LAYOUT}, id, length(tail), now(), 0, tail
    FROM unnest(%(names)s::text[], %(ids)s::uuid[], %(tails)b::bytea[]) AS new (name, id, tail)
    {_REPLACING} RETURNING 1"""
_MOVE_ALL = f"""
    WITH moved AS (
        DELETE FROM corrie_files WHERE dataset = %(dataset)s AND name = ANY(%(sources)s::text[])
        RETURNING *, (%(targets)s::text[])[array_position(%(sources)s::text[], name)] AS target),
    old AS ({_DROP_CHUNKS.format("ARRAY(SELECT target FROM moved)")})
    {_INSERT} target, {COLUMNS} FROM moved {_REPLACING} RETURNING name"""
_DELETE = f"""
    WITH gone AS (DELETE FROM corrie_files WHERE {THE_FILE} RETURNING id)
    DELETE FROM corrie_chunks WHERE id = (SELECT id FROM gone) RETURNING 1"""
_SWAP_ABSENT = f"{_INSERT} %(name)s, {_NEW} ON CONFLICT DO NOTHING RETURNING 1"
_SWAP = f"""
    UPDATE corrie_files SET ({COLUMNS}) = ({_NEW})
    WHERE {THE_FILE} AND id = %(old)s RETURNING 1"""
_PUT_CHUNK = "INSERT INTO corrie_chunks (id, number, content) VALUES (%s, %s, %b)"
_LIST = """
    SELECT name, size_bytes, extract(epoch FROM modified)::float8 FROM corrie_files
    WHERE dataset = %(dataset)s AND name >= %(folder)s AND starts_with(name, %(folder)s)
    AND strpos(substr(name, length(%(folder)s) + 1), '/') = 0"""


class PostgresAnnouncer:
    def __init__(self, url: str) -> None:
        self._address = address = Address(url)
        self.url = address.url
        # Long names may share a channel, which costs their consumers no more than a poll.
        self._channel = f"corrie:{address.checked_dataset(required=False)}"[:_MAX_CHANNEL_CHARS]
        self._pool = Pool(partial(connect, address))

    def announce(self, announcement: Announcement) -> None:
        # A payload must be under 8,000 bytes, and metadata can be any size.
        payload = replace(announcement, metadata={}).encode().decode()
        with self._connection() as connection:
            connection.execute("SELECT pg_notify(%s, %s)", [self._channel, payload])

    def listen(self, callback: Callback) -> Stop:
        return listening.listen(self.url, self._messages, callback)

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        connection = self._pool.take()
        try:
            yield connection
        finally:
            if connection.info.transaction_status == pq.TransactionStatus.IDLE:
                self._pool.give_back(connection)
            else:
                connection.close()  # Closing rolls back the open transaction.

    def _messages(self) -> listening.Messages:
        with closing(connect(self._address)) as connection:
            if is_shared(connection, self._address):
                # LISTEN would stay on the server's connection, and its notifications would go to
                # other clients.
                _log.info(
                    "no announcements come through the pooler at %s, so relying on polling",
                    self.url,
                )
                while True:
                    yield None
                    env.sleep(listening.TICK_SECONDS)
            try:
                yield from self._notices(connection)
            finally:
                # A pooler in session mode may hand the connection on without resetting it.
                with suppress(errors.Error, TimeoutError):
                    connection.execute("UNLISTEN *")

    def _notices(self, connection: Any) -> listening.Messages:
        subscribe = sql.SQL("LISTEN {}").format(sql.Identifier(self._channel))
        while True:
            # Repeating LISTEN is harmless, and checks that the server still answers.
            connection.execute(subscribe)
            until = env.monotonic() + self._address.timeout_seconds
            while env.monotonic() < until:
                yield None
                for notice in [*connection.notifies(timeout=listening.TICK_SECONDS, stop_after=1)]:
                    yield notice.payload.encode()


class PostgresStore(PostgresAnnouncer, SqlStore):
    _statements = Statements(_PUT_CHUNK, _PUT, _SWAP_ABSENT, _SWAP, _DELETE, _LIST)

    def __init__(self, url: str) -> None:
        PostgresAnnouncer.__init__(self, url)
        SqlStore.__init__(self, self._address)

    def _rows(self, statement: str, values: Mapping[str, object]) -> Any:
        with self._connection() as connection, suppress(errors.UndefinedTable):
            return connection.execute(statement, values, binary=True).fetchall()
        return None

    def _make_tables(self) -> None:
        with self._connection() as connection:
            if connection.execute("SELECT to_regclass('corrie_chunks')").fetchone()[0] is None:
                connection.execute(_MAKE_TABLES)

    def _put_all(self, contents: Mapping[str, bytes]) -> Sequence[Any]:
        ids = [new_id() for _ in contents]
        return self._query(_PUT_ALL, names=[*contents], ids=ids, tails=[*contents.values()])

    def _move_all(self, targets: Mapping[str, str]) -> Sequence[Any]:
        return self._query(_MOVE_ALL, sources=[*targets], targets=[*targets.values()])
