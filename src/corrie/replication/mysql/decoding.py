"""A table's rows in the binlog, which has neither names, signs, labels nor charsets for them."""

from __future__ import annotations

import codecs
import re
import struct
import zlib
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

import pymysql
from pymysqlreplication.constants import FIELD_TYPE

from corrie.errors import DataError
from corrie.replication.mysql.binary_json import json_text
from corrie.replication.mysql.catalog import Column, Description, Name
from corrie.replication.mysql.encodings import inflated
from corrie.replication.mysql.images import Field, Form, decode
from corrie.replication.mysql.values import has_charset, is_unsigned
from corrie.replication.mysql.wire import Connection, Row, is_passing, quoted

Change: TypeAlias = tuple[Row | None, Row | None]
"""The old row and the new, each with a place for every column of the table."""
_Convert: TypeAlias = Callable[..., bytes]

_FIXED = {
    FIELD_TYPE.TINY: ("tinyint", Form.SIGNED, 1),
    FIELD_TYPE.SHORT: ("smallint", Form.SIGNED, 2),
    FIELD_TYPE.INT24: ("mediumint", Form.SIGNED, 3),
    FIELD_TYPE.LONG: ("int", Form.SIGNED, 4),
    FIELD_TYPE.LONGLONG: ("bigint", Form.SIGNED, 8),
    FIELD_TYPE.FLOAT: ("float", Form.FLOAT, 4),
    FIELD_TYPE.DOUBLE: ("double", Form.FLOAT, 8),
    FIELD_TYPE.YEAR: ("year", Form.YEAR, 1),
    FIELD_TYPE.DATE: ("date", Form.DATE, 3),
    FIELD_TYPE.DATETIME2: ("datetime", Form.DATETIME, 5),
    FIELD_TYPE.TIMESTAMP2: ("timestamp", Form.TIMESTAMP, 4),
    FIELD_TYPE.TIME2: ("time", Form.TIME, 3),
}
_NOT_BYTES = {*(it[0] for it in _FIXED.values()), "decimal", "bit", "enum", "set"}
_ADDRESS_BYTES = {"inet4": 4, "inet6": 16}
_UTF8 = ("utf8", "utf8mb3", "utf8mb4", "ascii")
_WIDE_CODECS = {"ucs2": "utf-16be", "utf16": "utf-16be", "utf16le": "utf-16le", "utf32": "utf-32be"}
_LABEL = re.compile(r"'((?:[^'\\]|''|\\.)*)'", re.DOTALL)
_ESCAPES = {"''": "'", "\\0": "\0", "\\n": "\n", "\\r": "\r", "\\\\": "\\"}


class Rows(NamedTuple):
    """The content of a rows event."""

    table: Name
    layout: list[Any]
    """The library's columns. Events of one table have the same list, until the table is altered."""
    old_columns: bytes | None
    new_columns: bytes | None
    data: bytes
    is_partial: bool
    cascades: bool
    """False if the session had `foreign_key_checks` off."""


class Decoder:
    def __init__(
        self,
        connection: Connection,
        table: Description,
        in_old: Collection[Column],
        in_new: Collection[Column],
    ) -> None:
        """Only the columns that are asked for are read."""
        self._connection, self._table = connection, table
        self._in_old, self._in_new = in_old, in_new
        self._converter = cache(self._new_converter)
        self._layout: list[Any] | None = None
        self._fields: list[Field] = []

    def changes(self, rows: Rows) -> list[Change]:
        """Raises `DataError` if they cannot be had from the log."""
        try:
            if rows.layout is not self._layout:
                self._fields, self._layout = self._fields_of(rows.layout), rows.layout
            return decode(
                self._fields, rows.data, rows.old_columns, rows.new_columns, rows.is_partial
            )
        except (ValueError, LookupError, RecursionError, struct.error, zlib.error) as error:
            raise DataError(f"the binlog does not give its rows: {error}") from None

    def _fields_of(self, layout: Sequence[Any]) -> list[Field]:
        """The layout may end in hidden columns, which some indexes have."""
        columns, fields = self._table.columns, []
        for column, logged in zip(columns, layout[: len(columns)], strict=True):
            data_type, form, size, scale = _form_of(logged)
            if data_type != (column.data_type if column.data_type in _NOT_BYTES else None):
                raise ValueError(f"it has another type for {column.name} than the catalog")
            form = Form.UNSIGNED if form is Form.SIGNED and is_unsigned(column) else form
            wanted = column in self._in_old, column in self._in_new
            convert = self._converter(column, form) if any(wanted) else None
            fields.append(Field(form, size, scale, *wanted, convert))
        hidden = layout[len(columns) :]
        return fields + [Field(*_form_of(it)[1:], False, False, None) for it in hidden]

    def _new_converter(self, column: Column, form: Form) -> _Convert | None:
        if form is Form.JSON:
            return json_text
        if column.data_type in ("enum", "set"):
            return self._labels(column)
        if column.data_type == "uuid":
            return lambda it: str(UUID(bytes=it.ljust(16, b"\0"))).encode()
        if column.data_type in _ADDRESS_BYTES:
            return self._address(column)
        if column.data_type == "binary":
            return lambda it: it.ljust(column.size_bytes, b"\0")
        to_utf8 = self._to_utf8(str(column.charset)) if has_charset(column) else None
        if "COMPRESSED" in column.sql_type:
            return lambda it: (to_utf8 or bytes)(inflated(it))
        return to_utf8

    def _labels(self, column: Column) -> _Convert:
        labels = [
            re.sub(r"''|\\.", lambda it: _ESCAPES.get(it[0], it[0]), label)
            for label in _LABEL.findall(column.sql_type)
        ]

        @lru_cache(maxsize=4096)
        def convert(digits: bytes) -> bytes:
            number = int(digits)
            if column.data_type == "enum":
                text = ["", *labels][number]
            else:
                text = ",".join(it for bit, it in enumerate(labels) if number >> bit & 1)
            # The catalog has a question mark for each character that takes four bytes.
            if "?" in text:
                name = quoted(column.name)
                query = f"SELECT {name} FROM {self._table.id} WHERE {name} + 0 = {number} LIMIT 1"
                return self._answer(query)
            return text.encode()

        return convert

    def _address(self, column: Column) -> _Convert:
        """The server shortens an address in a way of its own."""
        size_bytes = _ADDRESS_BYTES[column.data_type]

        def query(value: bytes) -> str:
            padded = value.ljust(size_bytes, b"\0")
            return f"SELECT CAST(X'{padded.hex()}' AS {column.data_type})"

        return lru_cache(maxsize=4096)(lambda it: self._answer(query(it)))

    def _to_utf8(self, charset: str) -> _Convert | None:
        """Python's codecs differ from the server's in a few characters of most charsets."""
        if charset in _UTF8:
            return None
        if charset in _WIDE_CODECS:
            return lambda it: it.decode(_WIDE_CODECS[charset]).encode()

        def by_server(value: bytes) -> bytes:
            return self._answer(f"SELECT _{charset} X'{value.hex()}'")

        widest = (
            "SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = %s"
        )
        if self._connection.query(widest, charset)[0][0] > 1:
            return lambda it: it if it.isascii() else by_server(it)
        characters: Any = by_server(bytes(range(256))).decode()
        keeps_ascii = characters[:128].isascii()

        def by_table(value: bytes) -> bytes:
            if keeps_ascii and value.isascii():
                return value
            return codecs.charmap_decode(value, "strict", characters)[0].encode()

        return by_table

    def _answer(self, query: str) -> bytes:
        try:
            rows = self._connection.rows(query)
        except pymysql.Error as error:
            if is_passing(error):
                raise
            rows = []
        if not rows:
            raise ValueError("the server can no longer spell one of its values")
        return bytes(rows[0][0])


def _form_of(logged: Any) -> tuple[str | None, Form, int, int]:
    """The catalog's name for its type unless it is a run of bytes, and its `Field`'s form."""
    if logged.type in _FIXED:
        return *_FIXED[logged.type], getattr(logged, "fsp", 0)
    match logged.type:
        case FIELD_TYPE.NEWDECIMAL:
            return "decimal", Form.DECIMAL, logged.precision, logged.decimals
        case FIELD_TYPE.BIT:
            return "bit", Form.BITS, logged.bytes, 0
        case FIELD_TYPE.ENUM | FIELD_TYPE.SET:
            return "set" if logged.type == FIELD_TYPE.SET else "enum", Form.UNSIGNED, logged.size, 0
        case FIELD_TYPE.VARCHAR | FIELD_TYPE.STRING:
            return None, Form.BYTES, 1 if logged.max_length < 256 else 2, 0
        case FIELD_TYPE.BLOB | FIELD_TYPE.GEOMETRY:
            return None, Form.BYTES, logged.length_size, 0
        case FIELD_TYPE.JSON:
            return None, Form.JSON, logged.length_size, 0
    raise ValueError(f"it has a column of the unknown type {logged.type}")
