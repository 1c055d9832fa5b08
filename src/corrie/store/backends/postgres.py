"""`postgresql://host/database#dataset`: a store, an announcer, or both at once.

All datasets share two tables, which the first write makes. A file's last chunk is in its own row,
so a small one takes one statement. Each change to a row that others use is a single statement, so
a client that is paused holds no lock that they need.
"""

from __future__ import annotations

import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, BinaryIO, cast

from psycopg import errors, pq, sql

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.store.backends import listening
from corrie.store.backends.address import Address
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.backends.batching import BatchingStore
from corrie.store.backends.chunks import LAYOUT, ChunkReader, ChunkWriter, require_layout
from corrie.store.backends.leases import take_lease
from corrie.store.backends.postgres_client import Pool, connect, is_shared
from corrie.store.errors import VanishedError
from corrie.store.format.announcement import Announcement
from corrie.store.protocols import Entry, Lease, SmallFile, Stream

_log = logging.getLogger("corrie.store")

CHUNK_BYTES = 1 << 20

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
_THE_FILE = "dataset = %(dataset)s AND name = %(name)s"
_COLUMNS = "layout, id, size_bytes, modified, chunks, tail"
_NEW = f"{LAYOUT}, %(id)s, %(size)s, now(), %(chunks)s, %(tail)b"
_INSERT = f"INSERT INTO corrie_files (dataset, name, {_COLUMNS}) SELECT %(dataset)s,"
_REPLACING = f"""ON CONFLICT (dataset, name) DO UPDATE
    SET ({_COLUMNS}) = ({", ".join(f"excluded.{it}" for it in _COLUMNS.split(", "))})"""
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
    {_INSERT} target, {_COLUMNS} FROM moved {_REPLACING} RETURNING name"""
_DELETE = f"""
    WITH gone AS (DELETE FROM corrie_files WHERE {_THE_FILE} RETURNING id)
    DELETE FROM corrie_chunks WHERE id = (SELECT id FROM gone) RETURNING 1"""
_SWAP_ABSENT = f"{_INSERT} %(name)s, {_NEW} ON CONFLICT DO NOTHING RETURNING 1"
_SWAP = f"""
    UPDATE corrie_files SET ({_COLUMNS}) = ({_NEW})
    WHERE {_THE_FILE} AND id = %(old)s RETURNING 1"""
_GET = f"SELECT layout, id, chunks, tail FROM corrie_files WHERE {_THE_FILE}"
_GET_CHUNK = "SELECT content FROM corrie_chunks WHERE id = %(id)s AND number = %(number)s"
_PUT_CHUNK = "INSERT INTO corrie_chunks (id, number, content) VALUES (%s, %s, %b)"
_SIZE = f"SELECT size_bytes FROM corrie_files WHERE {_THE_FILE}"
_LIST = """
    SELECT name, size_bytes, extract(epoch FROM modified)::float8 FROM corrie_files
    WHERE dataset = %(dataset)s AND name >= %(folder)s AND starts_with(name, %(folder)s)
    AND strpos(substr(name, length(%(folder)s) + 1), '/') = 0"""
_SEARCH = """
    SELECT name FROM corrie_files
    WHERE dataset = %(dataset)s AND name >= %(start)s AND name < %(prefix)s || '~'"""


class PostgresAnnouncer:
    def __init__(self, url: str) -> None:
        self._address = address = Address(url)
        self.url = address.url
        # Long names may share a channel, which costs their consumers no more than a poll.
        self._channel = f"corrie:{address.checked_dataset(required=False)}"[:_MAX_CHANNEL_CHARS]
        self._pool = Pool(address)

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


class PostgresStore(PostgresAnnouncer, BatchingStore):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._dataset = self._address.checked_dataset(required=True)
        self._has_tables = False

    def open(self, name: str) -> Stream | None:
        rows = self._query(_GET, name=name)
        return ChunkReader(self._chunks(name, *rows[0])) if rows else None

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        self._make_tables()
        blob_id = _new_id()
        with self._connection() as connection:

            def send(number: int, chunk: bytes) -> None:
                if number == 0:
                    connection.execute("BEGIN")
                connection.execute(_PUT_CHUNK, [blob_id, number, chunk])

            writer = ChunkWriter(CHUNK_BYTES, send)
            yield cast(BinaryIO, writer)
            row = {"id": blob_id, "size": writer.size_bytes, "chunks": writer.sent}
            connection.execute(
                _PUT, {"dataset": self._dataset, "name": name, "tail": writer.last, **row}
            )
            connection.commit()

    def create_all(self, contents: Mapping[str, bytes]) -> None:
        self._make_tables()
        ids = [_new_id() for _ in contents]
        if not self._query(_PUT_ALL, names=[*contents], ids=ids, tails=[*contents.values()]):
            raise StoreError(f"corrie's tables in {self.url} were dropped during a write")

    def size(self, name: str) -> int | None:
        rows = self._query(_SIZE, name=name)
        return int(rows[0][0]) if rows else None

    def move(self, source: str, target: str) -> bool:
        return not self.move_all({source: target})

    def move_all(self, targets: Mapping[str, str]) -> Sequence[str]:
        rows = self._query(_MOVE_ALL, sources=[*targets], targets=[*targets.values()])
        moved = {row[0] for row in rows}
        return [source for source, target in targets.items() if target not in moved]

    def delete(self, name: str) -> None:
        self._query(_DELETE, name=name)

    def list(self, folder: str) -> Iterator[Entry]:
        return (Entry(*row) for row in self._query(_LIST, folder=folder))

    def search(self, starts: Mapping[str, str]) -> Iterator[str]:
        for prefix, start in starts.items():
            yield from (row[0] for row in self._query(_SEARCH, prefix=prefix, start=start))

    def read(self, name: str) -> SmallFile | None:
        rows = self._query(_GET, name=name)
        return SmallFile(b"".join(self._chunks(name, *rows[0])), rows[0][1]) if rows else None

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        self._make_tables()
        row = {"name": name, "id": _new_id(), "size": len(data), "chunks": 0, "tail": data}
        if expected is None:
            return bool(self._query(_SWAP_ABSENT, **row))
        return bool(self._query(_SWAP, **row, old=expected.token))

    def sync(self, folder: str) -> None:
        """A commit is durable, unless the server has `synchronous_commit` off."""

    def lock(self) -> Lease | None:
        return take_lease(self, seconds=self._address.lease_seconds)

    def _query(self, statement: str, **values: object) -> Any:
        """Returns the rows. Before the first write there are no tables, and so no rows."""
        with self._connection() as connection:
            try:
                values["dataset"] = self._dataset
                return connection.execute(statement, values, binary=True).fetchall()
            except errors.UndefinedTable:
                self._has_tables = False
                return []

    def _make_tables(self) -> None:
        if not self._has_tables:
            with self._connection() as connection:
                # Check first, so that a role which may not create tables can still write.
                if connection.execute("SELECT to_regclass('corrie_chunks')").fetchone()[0] is None:
                    connection.execute(_MAKE_TABLES)
            self._has_tables = True

    def _chunks(
        self, name: str, layout: int, blob_id: uuid.UUID, chunks: int, tail: bytes
    ) -> Iterator[bytes]:
        require_layout(layout, name, self.url)
        for number in range(chunks):
            rows = self._query(_GET_CHUNK, id=blob_id, number=number)
            if not rows:
                raise VanishedError.of(name, self.url)
            yield rows[0][0]
        yield tail


def _new_id() -> uuid.UUID:
    return uuid.UUID(bytes=env.random_bytes(16), version=4)
