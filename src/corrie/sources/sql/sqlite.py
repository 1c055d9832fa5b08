"""A query's rows from SQLite.

There a value has a type and a column has none, so the query runs twice in one transaction: first to
see which types each column holds, and then for the rows.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from corrie.errors import DataError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Scalar, Shape, Struct, Wrapper
from corrie.sources.sql.cursor import Column, Cursor

_BUSY_SECONDS = 30
_TYPES = {
    ("blob",): pa.large_binary(),
    ("integer",): pa.int64(),
    ("integer", "real"): pa.float64(),
    ("real",): pa.float64(),
    ("text",): pa.large_string(),
    (): pa.null(),
}


def sqlite_path(database: str) -> Path:
    """After `sqlite:///` comes a relative path, as in SQLAlchemy; failing that, one from `/`."""
    if not database.startswith("sqlite://"):
        return Path(database)
    path = Path(database.removeprefix("sqlite://").removeprefix("/"))
    return path if path.exists() or not ("/" / path).exists() else "/" / path


@contextmanager
def sqlite_cursor(path: Path, query: str) -> Iterator[Cursor]:
    if not path.is_file():
        raise DataError("there is no such file")
    read_only = f"{path.absolute().as_uri()}?mode=ro"
    with closing(sqlite3.connect(read_only, timeout=_BUSY_SECONDS, uri=True)) as connection:
        connection.execute("BEGIN")
        yield _Cursor(connection, query)


class _Cursor:
    is_typed = False

    def __init__(self, connection: sqlite3.Connection, query: str) -> None:
        self._connection = connection
        self._query = _without_ending(query)
        self._rows = connection.execute(query)
        if self._rows.description is None:
            raise DataError("the statement gives no rows; it must be a SELECT")

    def columns(self, stored: Struct | None) -> list[Column]:
        names = [column[0] for column in self._rows.description]
        aliases = [f"c{number}" for number in range(len(names))]
        census = ", ".join(f"group_concat(DISTINCT typeof({alias}))" for alias in aliases)
        # The query may end in a comment, so the bracket is on a line of its own.
        rows = f"WITH corrie_rows({', '.join(aliases)}) AS ({self._query}\n)"
        found = self._connection.execute(f"{rows} SELECT {census} FROM corrie_rows").fetchone()
        shapes = {member.name: member.shape for member in stored.members} if stored else {}
        return [_column(*it, shapes.get(it[0])) for it in zip(names, found, strict=True)]

    def fetch(self, count: int) -> list[Any]:
        return self._rows.fetchmany(count)


def _without_ending(query: str) -> str:
    """A subquery cannot hold the closing semicolon, which a comment may follow."""
    for end, character in enumerate(query):
        if character == ";" and sqlite3.complete_statement(query[: end + 1]):
            return query[:end]
    return query


def _column(name: str, found: str | None, stored: Shape | None) -> Column:
    held = tuple(sorted(set((found or "null").split(",")) - {"null"}))
    if held not in _TYPES:
        raise DataError(f"{name} holds both {' and '.join(held)} values; CAST it to one type")
    scalar = stored.scalar if isinstance(stored, Wrapper) else stored
    if held == ("integer",) and isinstance(scalar, Scalar) and scalar.type is FieldType.BOOLEAN:
        return Column(pa.field(name, pa.bool_()), _booleans)
    return Column(pa.field(name, _TYPES[held]))


def _booleans(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if others := set(values) - {0, 1, None}:
        raise ValueError(f"{min(others)} is neither 0 nor 1")
    return pa.array(values, pa.int8()).cast(kind)
