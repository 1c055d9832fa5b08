"""A store in two tables of a database. Each database's subclass supplies its dialect.

All datasets share the tables, which the first write makes. A file's last chunk is in its own row,
so a small one takes one request. Each change to a row that others use is a single request, so a
client that is paused holds no lock that they need.
"""

from __future__ import annotations

import uuid
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, BinaryIO, ClassVar, NamedTuple, cast

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.store.backends.address import Address
from corrie.store.backends.batching import BatchingStore
from corrie.store.backends.chunks import ChunkReader, ChunkWriter, require_layout
from corrie.store.backends.leases import take_lease
from corrie.store.errors import VanishedError
from corrie.store.protocols import Entry, Lease, SmallFile, Stream

CHUNK_BYTES = 1 << 20

COLUMNS = "layout, id, size_bytes, modified, chunks, tail"
THE_FILE = "dataset = %(dataset)s AND name = %(name)s"
_GET = f"SELECT layout, id, chunks, tail FROM corrie_files WHERE {THE_FILE}"
_GET_CHUNK = "SELECT content FROM corrie_chunks WHERE id = %(id)s AND number = %(number)s"
_SIZE = f"SELECT size_bytes FROM corrie_files WHERE {THE_FILE}"
_SEARCH = """
    SELECT name FROM corrie_files
    WHERE dataset = %(dataset)s AND name >= %(start)s AND name < %(end)s"""


class Statements(NamedTuple):
    """Those that differ between databases. A file is its `name`, `id`, `size`, `chunks` and `tail`.

    A swap returns a row if it wrote one.
    """

    put_chunk: str
    put: str
    swap_absent: str
    swap: str
    delete: str
    list: str


class SqlStore(BatchingStore):
    _statements: ClassVar[Statements]

    def __init__(self, address: Address) -> None:
        self._address, self.url = address, address.url
        self._dataset = address.checked_dataset(required=True)
        self._has_tables = False

    def open(self, name: str) -> Stream | None:
        rows = self._query(_GET, name=name)
        return ChunkReader(self._chunks(name, *rows[0])) if rows else None

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        self._need_tables()
        blob_id, statements = new_id(), self._statements
        with self._connection() as connection:

            def send(number: int, chunk: bytes) -> None:
                if number == 0:
                    connection.execute("BEGIN")
                connection.execute(statements.put_chunk, [blob_id, number, chunk])

            writer = ChunkWriter(CHUNK_BYTES, send)
            yield cast(BinaryIO, writer)
            file = {"name": name, "id": blob_id, "size": writer.size_bytes, "chunks": writer.sent}
            connection.execute(
                statements.put, {"dataset": self._dataset, **file, "tail": writer.last}
            )
            if writer.sent:
                connection.execute("COMMIT")

    def create_all(self, contents: Mapping[str, bytes]) -> None:
        self._need_tables()
        if not self._put_all(contents):
            raise StoreError(f"corrie's tables in {self.url} were dropped during a write")

    def size(self, name: str) -> int | None:
        rows = self._query(_SIZE, name=name)
        return int(rows[0][0]) if rows else None

    def move(self, source: str, target: str) -> bool:
        return not self.move_all({source: target})

    def move_all(self, targets: Mapping[str, str]) -> Sequence[str]:
        moved = {row[0] for row in self._move_all(targets)}
        return [source for source, target in targets.items() if target not in moved]

    def delete(self, name: str) -> None:
        self._query(self._statements.delete, name=name)

    def list(self, folder: str) -> Iterator[Entry]:
        return (Entry(*row) for row in self._query(self._statements.list, folder=folder))

    def search(self, starts: Mapping[str, str]) -> Iterator[str]:
        for prefix, start in starts.items():
            yield from (row[0] for row in self._query(_SEARCH, start=start, end=f"{prefix}~"))

    def read(self, name: str) -> SmallFile | None:
        rows = self._query(_GET, name=name)
        return SmallFile(b"".join(self._chunks(name, *rows[0])), rows[0][1]) if rows else None

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        self._need_tables()
        file = {"name": name, "id": new_id(), "size": len(data), "chunks": 0, "tail": data}
        if expected is None:
            return bool(self._query(self._statements.swap_absent, **file))
        return bool(self._query(self._statements.swap, **file, old=expected.token))

    def sync(self, folder: str) -> None:
        """A commit is as durable as the server's settings make it."""

    def lock(self) -> Lease | None:
        return take_lease(self, seconds=self._address.lease_seconds)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _connection(self) -> AbstractContextManager[Any]:
        """Lends one in autocommit mode. A transaction that is left open is rolled back."""

    @abstractmethod
    def _rows(self, statement: str, values: Mapping[str, object]) -> Sequence[Any] | None:
        """Returns `None` if there are no tables."""

    @abstractmethod
    def _make_tables(self) -> None:
        """Looks for them first, so that a user who may not create tables can still write."""

    @abstractmethod
    def _put_all(self, contents: Mapping[str, bytes]) -> Sequence[Any]:
        """Returns a row if it wrote them."""

    @abstractmethod
    def _move_all(self, targets: Mapping[str, str]) -> Sequence[Any]:
        """Returns a row with the target of each source that was there."""

    def _query(self, statement: str, **values: object) -> Sequence[Any]:
        """Returns the rows. Before the first write there are no tables, and so no rows."""
        rows = self._rows(statement, {**values, "dataset": self._dataset})
        if rows is None:
            self._has_tables = False
        return rows or ()

    def _need_tables(self) -> None:
        if not self._has_tables:
            self._make_tables()
            self._has_tables = True

    def _chunks(
        self, name: str, layout: int, blob_id: object, chunks: int, tail: bytes
    ) -> Iterator[bytes]:
        require_layout(layout, name, self.url)
        for number in range(chunks):
            rows = self._query(_GET_CHUNK, id=blob_id, number=number)
            if not rows:
                raise VanishedError.of(name, self.url)
            yield rows[0][0]
        yield tail


def new_id() -> uuid.UUID:
    return uuid.UUID(bytes=env.random_bytes(16), version=4)
