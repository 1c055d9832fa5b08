"""A query's rows from PostgreSQL, by a cursor on the server.

A column keeps its type where corrie has one, also in an array. Any other comes as PostgreSQL prints
it: enums, ranges and so on. So do JSON and times of day, if their stored field is text.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from psycopg import Error, postgres
from psycopg.types.string import TextLoader

from corrie.errors import DataError
from corrie.producer.inference import DECIMAL_TEXT, TIME_TEXT
from corrie.schema.shapes import Shape, Struct
from corrie.schema.text_paths import holds_text
from corrie.sources.files.values.json_values import check_digits
from corrie.sources.sql.cursor import Column, Cursor
from corrie.store.backends.address import Address
from corrie.store.backends.postgres_client import connect

_TYPES = {
    "bool": pa.bool_(),
    "bytea": pa.large_binary(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "int2": pa.int32(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "interval": pa.duration("us"),
}
_PARSED_TYPES = {
    "date": pa.date32(),
    "json": pa.json_(),
    "jsonb": pa.json_(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timetz": pa.string(),
    "uuid": pa.uuid(),
}
"""Those that are made from their text, since psycopg refuses some values or would decode JSON."""
_MAY_STAY_TEXT = ("json", "jsonb", "time", "timetz")
_MARKS = {"numeric": DECIMAL_TEXT, "timetz": TIME_TEXT}
_LAST_TIME = "23:59:59.999999"
_EXTREMES = {
    pa.date32(): ("0001-01-01", "9999-12-31"),
    pa.timestamp("us"): ("0001-01-01", f"9999-12-31 {_LAST_TIME}"),
    pa.timestamp("us", "UTC"): ("0001-01-01 00:00Z", f"9999-12-31 {_LAST_TIME}Z"),
}
"""What -infinity and infinity become."""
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
    is_typed = True

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def columns(self, stored: Struct | None) -> list[Column]:
        shapes = {member.name: member.shape for member in stored.members} if stored else {}
        described = self._cursor.description or ()
        return [self._column(it.name, it.type_code, shapes.get(it.name)) for it in described]

    def fetch(self, count: int) -> Any:
        return self._cursor.fetchmany(count)

    def _column(self, name: str, type_id: int, stored: Shape | None) -> Column:
        known = postgres.types.get(type_id)  # For an array, its element's type.
        if known is None:
            return Column(pa.field(name, pa.large_string()))
        if known.name not in _TYPES:
            self._cursor.adapters.register_loader(known.oid, TextLoader)
        stays_text = known.name in _MAY_STAY_TEXT and stored and holds_text(stored)
        parsed = None if stays_text else _PARSED_TYPES.get(known.name)
        kind = parsed or _TYPES.get(known.name, pa.large_string())
        kind = pa.list_(kind) if type_id == known.array_oid else kind
        field = pa.field(name, kind, True, None if stays_text else _MARKS.get(known.name))
        return Column(field, _parsed) if parsed else Column(field)


def _parsed(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_list(kind):
        lists = pa.array(values, pa.list_(pa.string()))
        elements = _parsed(lists.values.to_pylist(), kind.value_type)
        return pa.ListArray.from_arrays(lists.offsets, elements, mask=lists.is_null())
    if kind == pa.uuid():
        return pa.array([it and uuid.UUID(it).bytes for it in values], kind)
    texts = pa.array(values, pa.string())
    if kind == pa.json_():
        check_digits(texts, "")
        return kind.wrap_array(texts)
    if kind not in _EXTREMES:
        clocks = pc.replace_substring_regex(texts, "^24:00:00", _LAST_TIME)
        if kind == pa.string():
            return clocks
        return pc.utf8_replace_slice(clocks, 0, 0, "1970-01-01 ").cast("timestamp[us]").cast(kind)
    least, greatest = _EXTREMES[kind]
    return _replaced(_replaced(texts, "-infinity", least), "infinity", greatest).cast(kind)


def _replaced(texts: pa.Array, old: str, new: str) -> pa.Array:
    return pc.if_else(pc.equal(texts, old), new, texts)
