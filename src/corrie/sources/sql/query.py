"""The one way in for databases: a query on PostgreSQL or SQLite, as an Arrow stream.

Rows come a batch at a time, all from one moment, over a connection that cannot write. Every failure
names the database, and none its password.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from corrie.errors import CorrieError, DataError, SourceError, UsageError
from corrie.extras import needing
from corrie.producer.inference import with_origin
from corrie.runtime.masking import cause_of, unless_secret
from corrie.schema.shapes import Struct
from corrie.sources.files.values.json_text import LostDigits
from corrie.sources.sql.cursor import Column, Cursor
from corrie.store.backends.address import Address

BATCH_ROWS = 10_000
SILENCE_SECONDS = 600.0
"""How long a server may work on a batch, unless the URL has a `timeout`."""


@dataclass(frozen=True)
class Query:
    name: str
    cursor: Cursor

    def read(
        self, shape: Struct | None = None, *, key: Collection[str] = (), alter: bool = False
    ) -> pa.RecordBatchReader:
        """The rows, once. It is called as `FileTable.read` is, but has no types to guess."""
        with _error_context(self.name):
            columns = self.cursor.columns(shape)
        schema = with_origin(pa.schema(it.field for it in columns), is_typed=self.cursor.is_typed)
        return pa.RecordBatchReader.from_batches(schema, self._batches(columns, schema))

    def _batches(self, columns: list[Column], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with _error_context(self.name):
            while rows := self.cursor.fetch(BATCH_ROWS):
                arrays = map(_array, columns, zip(*rows, strict=True))
                yield pa.record_batch(list(arrays), schema=schema)


@contextmanager
def open_query(database: str, query: str) -> Iterator[Query]:
    """`database` is a `postgresql://` URL, or a SQLite file's path or `sqlite:///` URL."""
    name, opening = _opening(database, query)
    with ExitStack() as stack:
        with _error_context(name):
            cursor = stack.enter_context(opening)
        yield Query(name, cursor)


def _opening(database: str, query: str) -> tuple[str, AbstractContextManager[Cursor]]:
    scheme, is_url, _ = database.partition("://")
    if is_url and scheme in ("postgres", "postgresql"):
        with needing("postgres", "postgresql://"):
            from corrie.sources.sql.postgres import postgres_cursor
        address = Address(database, timeout_seconds=SILENCE_SECONDS)
        return address.url, postgres_cursor(address, query)
    if (is_url and scheme != "sqlite") or (not is_url and "password=" in database):
        raise UsageError("a database is a postgresql:// URL, or the path of a SQLite file")
    from corrie.sources.sql.sqlite import sqlite_cursor, sqlite_path

    path = sqlite_path(database)
    return str(path), sqlite_cursor(path, query)


def _array(column: Column, values: Sequence[Any]) -> pa.Array:
    try:
        return column.to_arrow(values, column.field.type)
    except LostDigits as error:
        cause = f"holds {error.number:.80}, which would lose digits as a float"
        raise DataError(f"{column.field.name} {cause}; CAST it to text") from None
    except (pa.ArrowException, ValueError, OverflowError) as error:
        name = column.field.name
        raise DataError(f"{name} does not fit {column.field.type} ({error}); CAST it") from None


@contextmanager
def _error_context(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, CorrieError) and not isinstance(error, DataError):
            raise
        raise SourceError(f"cannot query {name}: {cause_of(error)}") from unless_secret(error)
