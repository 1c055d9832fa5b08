"""A query's rows from PostgreSQL, by a cursor on the server.

A column keeps its type where corrie has one, also in an array. Any other comes as PostgreSQL prints
it: JSON, enums, times of day, ranges and so on.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pyarrow as pa
from psycopg import Error, postgres
from psycopg.adapt import Loader
from psycopg.types.string import TextLoader

from corrie.errors import DataError
from corrie.producer.inference import DECIMAL_TEXT
from corrie.schema.shapes import Struct
from corrie.sources.sql.cursor import Column, Cursor
from corrie.store.backends.address import Address
from corrie.store.backends.postgres_client import connect

_TYPES = {
    "bool": pa.bool_(),
    "bytea": pa.large_binary(),
    "date": pa.date32(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "int2": pa.int32(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "interval": pa.duration("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "uuid": pa.uuid(),
}
# What the text of a value depends on must not vary with the role's settings. Two settings stay,
# since they say what a value means: the order of day and month in the query's own literals, and
# lc_monetary, by which the same stored amount is 1,234 yen or 12.34 dollars.
_BEGIN = """
    BEGIN READ ONLY;
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL xmlbinary = base64;
    SET LOCAL client_encoding = 'UTF8'; SET LOCAL cursor_tuple_fraction = 1"""


@contextmanager
def postgres_cursor(address: Address, query: str) -> Iterator[Cursor]:
    with closing(connect(address)) as connection:
        connection.execute(_BEGIN)
        cursor = connection.cursor("corrie")
        try:
            yield _Cursor(_declared(cursor, query))
        finally:
            with suppress(Error, TimeoutError):
                cursor.close()


def _declared(cursor: Any, query: str) -> Any:
    try:
        return cursor.execute(query)
    except Error as error:
        if not (cause := error.diag.message_primary):
            raise
        # The whole message quotes the DECLARE around the query, which the user never wrote.
        raise DataError("; ".join(filter(None, [cause, error.diag.message_hint]))) from error


class _Cursor:
    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def columns(self, stored: Struct | None) -> list[Column]:
        return [self._column(it.name, it.type_code) for it in self._cursor.description or ()]

    def fetch(self, count: int) -> Any:
        return self._cursor.fetchmany(count)

    def _column(self, name: str, type_id: int) -> Column:
        known = postgres.types.get(type_id)  # For an array, its element's type.
        if known is None:
            return Column(pa.field(name, pa.large_string()))
        if known.name not in _TYPES or known.name == "uuid":
            loader = _UuidBytes if known.name == "uuid" else TextLoader
            self._cursor.adapters.register_loader(known.oid, loader)
        kind = _TYPES.get(known.name, pa.large_string())
        if kind == pa.uuid() and type_id == known.array_oid:
            return Column(pa.field(name, pa.list_(kind)), _uuid_lists)
        kind = pa.list_(kind) if type_id == known.array_oid else kind
        return Column(pa.field(name, kind, True, DECIMAL_TEXT if known.name == "numeric" else None))


class _UuidBytes(Loader):  # type: ignore[misc]
    def load(self, data: Any) -> bytes:
        return uuid.UUID(bytes(data).decode()).bytes


def _uuid_lists(values: Any, kind: pa.DataType) -> pa.Array:
    return pa.array(values, pa.list_(pa.binary(16))).cast(kind)
