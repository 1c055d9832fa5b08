"""A query's rows from PostgreSQL, by a cursor on the server.

Every value comes as text. JSON and times of day stay so, if their stored field is text.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
from psycopg import Error, postgres
from psycopg.types.string import TextLoader

from corrie.errors import DataError
from corrie.schema.shapes import Shape, Struct
from corrie.schema.text_paths import holds_text
from corrie.sources.files.values.json_values import check_digits
from corrie.sources.sql.cursor import Column, Cursor
from corrie.sources.sql.postgres_values import SETTINGS, TEXT, ValueType
from corrie.store.backends.address import Address
from corrie.store.backends.postgres_client import connect

_MAY_STAY_TEXT = ("json", "jsonb", "time", "timetz")
_BEGIN = "BEGIN READ ONLY; SET LOCAL cursor_tuple_fraction = 1" + "".join(
    f"; SET LOCAL {name} = '{value}'" for name, value in SETTINGS.items()
)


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
        self._cursor.adapters.register_loader(type_id, TextLoader)
        known = postgres.types.get(type_id)  # For an array, its element's type.
        if known is None or known.delimiter != ",":
            kind = ValueType()
        else:
            stays_text = known.name in _MAY_STAY_TEXT and stored and holds_text(stored)
            kind = ValueType("text" if stays_text else known.name, int(type_id == known.array_oid))
        return Column(kind.field(name), partial(_parsed, kind))


def _parsed(kind: ValueType, values: Sequence[Any], _: pa.DataType) -> pa.Array:
    parsed = kind.parse(pa.array(values, TEXT))
    if kind.name in ("json", "jsonb"):
        check_digits((parsed.values if kind.dimensions else parsed).storage, "")
    return parsed
