"""The rollups' tables in PostgreSQL.

Rows are written with COPY, after the rows that they replace are deleted. Keys are sent as one JSON
array for each column. A table has no primary key, because an index entry holds only 2,704 bytes and
one long key would stop every save. Instead the index holds the hash of each text, and keys stay
unique because saves are serial.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice
from operator import length_hint
from typing import Any

from corrie.stream.databases.bookkeeping import READ_ROWS, Run, as_columns, quoted, time_bounds
from corrie.stream.databases.protocols import (
    STAMP,
    Columns,
    ColumnType,
    DatabaseError,
    Layout,
    RowFilter,
)
from corrie.stream.databases.server import Change, TypedTransaction, with_numeric_booleans

MAX_NAME_BYTES = 63

_MOST_INDEX_TERMS = 32
_STORED_NAMES = {it: f"_{it}" for it in ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")}
"""Every table has system columns of these names. No user's column starts with an underscore."""
_COPY_BYTES = 1 << 20
"""A COPY is kept small, because one that outlasts the lease looks like a frozen writer."""
_TYPES: dict[ColumnType | None, str] = {
    "boolean": "boolean",
    "integer": "bigint",
    "float": "double precision",
    "decimal": "numeric",
    "time": "timestamp with time zone",
    "text": "text",
    "json": "json",
    "bytes": "bytea",
    None: "text",
}
_TIME_FORMAT = 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'


class PostgresTransaction(TypedTransaction):
    _types = _TYPES

    def __init__(self, connection: Any, run: Run, name: str, locking: str) -> None:
        self._connection, self._run, self._name = connection, connection.execute, name
        super().__init__(run, name, locking)

    def rows(self, table: str, names: Sequence[str], chosen: RowFilter) -> Iterator[Columns]:
        types = {name.lower(): (name, kind) for name, kind in self._columns_of(table).items()}
        picked = ", ".join(_as_plain(*types[name.lower()]) for name in names)
        tests, values = [f"{STAMP} > {chosen.after_save:d}"], list[str](chosen.buckets or ())
        if chosen.buckets is not None:
            tests.append("bucket >= $1::timestamptz AND bucket < $2::timestamptz")
        for name, allowed in chosen.keys.items():
            column, kind = types[name.lower()]
            values.append(json.dumps(allowed))
            members = f"SELECT json_array_elements_text(${len(values)})::{kind}"
            tests.append(f"{_column(column)} = ANY (ARRAY({members}))")
        query = f"SELECT {picked} FROM {quoted(table)} WHERE {' AND '.join(tests)}"
        self._run(f"DECLARE chosen NO SCROLL CURSOR FOR {query}", values)
        while rows := self._run(f"FETCH {READ_ROWS} FROM chosen").fetchall():
            yield as_columns(names, rows)
        self._run("CLOSE chosen")

    def bucket_range(self, table: str) -> tuple[str, str] | None:
        ends = ", ".join(_as_plain(it, _TYPES["time"]) for it in ("first", "last"))
        source = f"SELECT min(bucket) AS first, max(bucket) AS last FROM {quoted(table)}"
        first, last = self._run(f"SELECT {ends} FROM ({source}) ends").fetchone()
        return None if first is None else (first, last)

    def ensure_table(self, layout: Layout) -> None:
        table = quoted(layout.name)
        for name in (layout.name, *layout.columns):
            if len(name.encode()) > MAX_NAME_BYTES:
                raise DatabaseError(
                    f"{self._name} takes names of up to {MAX_NAME_BYTES} bytes; shorten {name}"
                )
        if layout.name not in self.descriptions():
            columns = [f"{_column(name)} {_TYPES[kind]}" for name, kind in layout.columns.items()]
            self._run(f"CREATE TABLE {table} ({', '.join(columns)})")
            # Without a primary key, logical replication would refuse to let rows be deleted.
            self._run(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        if changes := list(self._changes(layout)):
            self._run("LOCK corrie_tables IN ACCESS EXCLUSIVE MODE")
            for change in changes:
                for clause in _clauses(change):
                    self._run(f"ALTER TABLE {table} {clause}")
        if not layout.key and layout.time:
            self._index(layout, "time", [_column(layout.time)])
        elif layout.key and all(layout.columns[name] for name in layout.key):
            self._index(layout, "key", _index_terms(layout, {it: _column(it) for it in layout.key}))
            self._index(layout, "save", [STAMP])

    def states(
        self, layout: Layout, names: Sequence[str], keys: Columns
    ) -> Iterator[tuple[Any, ...]]:
        if all(layout.columns[name] for name in keys):  # Untyped keys mean that it has no rows.
            picked = [_as_plain(it, _TYPES[layout.columns[it]]) for it in (*layout.key, *names)]
            source, match, values = _matching(layout, keys)
            query = f"SELECT {', '.join(picked)} FROM {quoted(layout.name)} t, {source} {match}"
            yield from self._run(query, values, binary=True).fetchall()

    def sizes(self, layout: Layout, buckets: Sequence[str]) -> list[int]:
        count = f"SELECT count(*) FROM {quoted(layout.name)} t"
        if layout.time is None:
            return [self._run(count).fetchone()[0]]
        size = f"({count} WHERE t.{_column(layout.time)} = k.bucket::timestamptz)"
        source = "json_array_elements_text($1) WITH ORDINALITY k (bucket, place)"
        query = f"SELECT {size} FROM {source} ORDER BY k.place"
        return [size for (size,) in self._run(query, [json.dumps(buckets)])]

    def put(self, layout: Layout, rows: Columns) -> None:
        table = quoted(layout.name)
        if not (count := len(next(iter(rows.values())))):
            return
        if layout.key:
            source, match, values = _matching(layout, {name: rows[name] for name in layout.key})
            self._run(f"DELETE FROM {table} t USING {source} {match}", values)
        unsent = zip(*map(with_numeric_booleans, rows.values()), strict=True)
        statement = f"COPY {table} ({', '.join(map(_column, rows))}) FROM STDIN"
        size = sum(8 * count + sum(map(length_hint, column)) for column in rows.values())
        most_rows = max(count * _COPY_BYTES // size, 1)
        for _ in range(0, count, most_rows):
            with self._connection.cursor().copy(statement) as copy:
                for row in islice(unsent, most_rows):
                    copy.write_row(row)

    def delete(self, layout: Layout, start: int | None = None, end: int | None = None) -> None:
        bounds = time_bounds(start, end)
        tests = " AND ".join(
            f"{_column(layout.time or '')} {test} ${number}::timestamp AT TIME ZONE 'UTC'"
            for number, test in enumerate(bounds, 1)
        )
        where = f" WHERE {tests}" if tests else ""
        self._run(f"DELETE FROM {quoted(layout.name)}{where}", [*bounds.values()])

    def _columns_of(self, table: str) -> dict[str, str]:
        query = (
            "SELECT attname::text, atttypid::regtype::text FROM pg_attribute "
            "WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped"
        )
        names = {stored: name for name, stored in _STORED_NAMES.items()}
        return {names.get(it, it): kind for it, kind in self._run(query, [quoted(table)])}

    def _has_values(self, table: str, column: str) -> bool:
        query = f"SELECT FROM {quoted(table)} WHERE {_column(column)} IS NOT NULL LIMIT 1"
        return bool(self._run(query).rowcount)

    def _index(self, layout: Layout, purpose: str, terms: Sequence[str]) -> None:
        # The index is named after a digest, because the table's own name may be too long.
        index = f"corrie_{sha256(layout.name.encode()).hexdigest()[:16]}_by_{purpose}"
        # This checks first, because CREATE INDEX IF NOT EXISTS would lock the table.
        if self._run("SELECT to_regclass($1)", [index]).fetchone()[0] is None:
            self._run(f"CREATE INDEX {index} ON {quoted(layout.name)} ({', '.join(terms)})")


def _clauses(change: Change) -> Iterator[str]:
    old, new, column = change.old, change.new, _column(change.new.name)
    if old is None:
        yield f"ADD COLUMN {column} {new.type}"
        return
    if old.name != new.name:
        yield f"RENAME {_column(old.name)} TO {column}"
    if old.type != new.type:
        value = f"{column}::integer" if old.type == "boolean" else _as_plain(new.name, old.type)
        yield f"ALTER {column} TYPE {new.type} USING {value if change.has_values else 'NULL'}"


def _matching(layout: Layout, keys: Columns) -> tuple[str, str, list[str]]:
    """Returns a FROM item with these keys, the clause that joins `t` to it, and the parameters."""
    arrays = ", ".join(f"json_array_elements_text(${i})" for i in range(1, len(keys) + 1))
    source = f"ROWS FROM ({arrays}) k ({', '.join(f'_key{i}' for i in range(len(keys)))})"
    stored = {name: f"t.{_column(name)}" for name in keys}
    given = {name: f"k._key{i}::{_TYPES[layout.columns[name]]}" for i, name in enumerate(keys)}
    pairs = {stored[name]: given[name] for name in keys}
    pairs |= zip(_index_terms(layout, stored), _index_terms(layout, given), strict=True)
    match = " AND ".join(f"{one} = {other}" for one, other in pairs.items())
    return source, f"WHERE {match}", [json.dumps(column) for column in keys.values()]


def _index_terms(layout: Layout, values: dict[str, str]) -> list[str]:
    """The terms of the key's index, given an expression for each of its columns."""
    names = list(values)
    rest = []
    if len(names) > _MOST_INDEX_TERMS:
        # A time's text form cannot be indexed, so the bucket always keeps its own term.
        rest = [it for it in names if it != layout.time][_MOST_INDEX_TERMS - 2 :]
    terms = [
        f"hashtextextended({value}, 0)" if layout.columns[name] == "text" else value
        for name, value in values.items()
        if name not in rest
    ]
    joined = " || ',' || ".join(f"{values[name]}::text" for name in rest)
    return [*terms, f"hashtextextended({joined}, 0)"] if rest else terms


def _column(name: str) -> str:
    return quoted(_STORED_NAMES.get(name, name))


def _as_plain(name: str, stored_type: str) -> str:
    if stored_type == _TYPES["time"]:
        return f"to_char({_column(name)} AT TIME ZONE 'UTC', '{_TIME_FORMAT}')"
    return _column(name) + "::text" * (stored_type in ("json", "numeric"))
