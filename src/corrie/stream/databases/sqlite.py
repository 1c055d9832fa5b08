"""The rollup database in a SQLite file.

The sqlite3 module gives up the GIL for each row that it writes or reads, and beside a busy thread
waits milliseconds to have it back. So a statement carries many rows, and a read returns its rows
as one JSON value.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from corrie.stream.databases.bookkeeping import (
    READ_ROWS,
    Bookkeeping,
    as_columns,
    listed,
    make_own_tables,
    not_a_rollup_database,
    quoted,
    time_bounds,
)
from corrie.stream.databases.protocols import (
    STAMP,
    Columns,
    DatabaseError,
    Layout,
    Locked,
    RowFilter,
    Unavailable,
)
from corrie.stream.databases.sqlite_calls import Connection, code_of
from corrie.stream.databases.sqlite_files import FileIdentity, FileUse, check_not_inherited

_BUSY_SECONDS = 1.0
_STATEMENT_ROWS = 1024
_SCANS_BEFORE_INDEX = 3
_ERROR_CLASSES: dict[int, type[DatabaseError]] = {
    sqlite3.SQLITE_BUSY: Locked,
    sqlite3.SQLITE_LOCKED: Locked,
    **{
        getattr(sqlite3, f"SQLITE_{name}"): Unavailable
        for name in ("FULL", "IOERR", "CANTOPEN", "READONLY", "NOMEM", "PROTOCOL")
    },
}
_TYPES = {"integer": "INTEGER", "float": "REAL", "bytes": "BLOB", "boolean": "INTEGER", None: ""}


class SqliteDatabase:
    def __init__(self, path: str, may_create: bool) -> None:
        self.name, self._may_create = path, may_create
        if not may_create and not os.path.isfile(path):
            raise DatabaseError(f"cannot open {path}: there is no such file")
        if not os.path.isdir(folder := os.path.dirname(path) or ".") or os.path.isdir(path):
            raise DatabaseError(f"cannot open {path}: it must be a file, and {folder} a directory")
        check_not_inherited(path)
        with self._error_context():
            self._connection = Connection(path, _BUSY_SECONDS)
            file = self._opened_file() if path.startswith("file:") else path
        self._identity = FileIdentity(file)
        self._use = FileUse(path)
        self._is_set_up = False
        self._scans: Counter[str] = Counter()

    @contextmanager
    def transaction(self) -> Iterator[SqliteTransaction]:
        with self._use.write_lock(), self._begin("BEGIN IMMEDIATE") as transaction:
            yield transaction

    def snapshot(self) -> AbstractContextManager[SqliteTransaction]:
        # Only a leader that publishes other pipelines' saves keeps selecting rows by save number.
        # So the index is made on demand, as it would slow every save of a lone pipeline.
        for table in [it for it, count in self._scans.items() if count >= _SCANS_BEFORE_INDEX]:
            index = quoted(f"corrie_{table}_by_{STAMP}")
            with suppress(Unavailable), self._use.write_lock(), self._error_context():
                self._connection.execute(
                    f"CREATE INDEX IF NOT EXISTS {index} ON {quoted(table)} ({STAMP})"
                )
            del self._scans[table]
        return self._begin("BEGIN")

    def check_in_place(self) -> None:
        self._identity.check()

    def close(self) -> None:
        self._identity.end()
        self._connection.close()
        self._use.end()

    def _opened_file(self) -> str:
        """Many builds of SQLite take a name that starts with `file:` for a URI."""
        file = self._connection.execute("PRAGMA database_list").fetchall()[0][2]
        if not os.path.isfile(file):
            self._connection.close()
            raise DatabaseError(f"cannot open {self.name}: it must be a file, so that saves last")
        return str(file)

    @contextmanager
    def _begin(self, statement: str) -> Iterator[SqliteTransaction]:
        self._identity.check()
        with self._error_context():
            try:
                if not self._is_set_up and self._may_create:
                    self._connection.execute("PRAGMA page_size = 16384")
                    # With a write-ahead log, a dashboard's query never blocks a save.
                    self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                    self._connection.execute("PRAGMA synchronous = FULL")
                    self._connection.execute("PRAGMA cache_size = -16384")
                    self._connection.execute("PRAGMA journal_size_limit = 67108864").fetchall()
                self._connection.execute(statement)
                if not self._is_set_up:
                    self._make_own_tables()
                yield SqliteTransaction(self._connection, self.name, self._scans)
                self._connection.execute("COMMIT")
                if not self._is_set_up:
                    self._identity.include_log()
                self._is_set_up = True
                self._identity.check()
            finally:
                if self._connection.in_transaction:
                    with suppress(sqlite3.Error):
                        self._connection.execute("ROLLBACK")

    def _make_own_tables(self) -> None:
        if not self._connection.execute("PRAGMA table_info(corrie_database)").fetchall():
            if not self._may_create:
                raise not_a_rollup_database(self.name)
            make_own_tables(self._connection.execute, "TEXT")

    @contextmanager
    def _error_context(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            kind = _ERROR_CLASSES.get(code_of(error), DatabaseError)
            raise kind(f"{self.name}: {error}") from error


class SqliteTransaction(Bookkeeping):
    def __init__(self, connection: Connection, name: str, scans: Counter[str]) -> None:
        self._run, self._scans = connection.execute, scans
        self._most_values = connection.most_values
        super().__init__(connection.execute, name)

    def rows(self, table: str, names: Sequence[str], chosen: RowFilter) -> Iterator[Columns]:
        tests, values = [f"{STAMP} > ?"], list[Any]([chosen.after_save])
        if chosen.buckets is not None:
            tests.append("bucket >= ? AND bucket < ?")
            values += chosen.buckets
        for name, allowed in chosen.keys.items():
            tests.append(f"{quoted(name)} IN (SELECT value FROM json_each(?))")
            values.append(json.dumps(allowed))
        self._scans[table] += chosen.after_save > 0
        query = f"SELECT {listed(names)} FROM {quoted(table)} WHERE {' AND '.join(tests)}"
        cursor = self._run(query, values)
        while rows := cursor.fetchmany(READ_ROWS):
            yield as_columns(names, rows)

    def bucket_range(self, table: str) -> tuple[str, str] | None:
        ends = [f"(SELECT {it}(bucket) FROM {quoted(table)})" for it in ("min", "max")]
        first, last = self._run(f"SELECT {', '.join(ends)}").fetchone()
        return None if first is None else (first, last)

    def ensure_table(self, layout: Layout) -> None:
        table = quoted(layout.name)
        wanted = {
            name: f"{quoted(name)} {_TYPES.get(kind, 'TEXT')}".strip()
            for name, kind in layout.columns.items()
        }
        if layout.name not in self.descriptions():
            key = [f"PRIMARY KEY ({listed(layout.key)})"] if layout.key else []
            # Small rows are written faster in the key's own tree, and large ones beside it.
            form = "WITHOUT ROWID" if key and not layout.has_sketches else ""
            self._run(f"CREATE TABLE {table} ({', '.join([*wanted.values(), *key])}) {form}")
        present = [row[1].lower() for row in self._run(f"PRAGMA table_info({table})").fetchall()]
        for name, definition in wanted.items():
            if name.lower() not in present:
                self._run(f"ALTER TABLE {table} ADD COLUMN {definition}")
        if layout.time and not layout.key:
            index = quoted(f"corrie_{layout.name}_by_{layout.time}")
            self._run(f"CREATE INDEX IF NOT EXISTS {index} ON {table} ({quoted(layout.time)})")

    def states(
        self, layout: Layout, names: Sequence[str], keys: Columns
    ) -> Iterator[tuple[Any, ...]]:
        picked = [f"t.{quoted(it)}" for it in layout.key]
        picked += [f"hex(t.{quoted(it)})" for it in names]
        match = " AND ".join(f"t.{quoted(it)} = k.column{i}" for i, it in enumerate(keys, 1))
        front = f"SELECT {', '.join(f'json_group_array({it})' for it in picked)}"
        # A bucket alone may match many rows, which together could be too long for one value.
        most_rows = _STATEMENT_ROWS if len(keys) == len(layout.key) else 1
        for tuples, values in self._in_statements(keys, most_rows):
            query = (
                f"{front} FROM (VALUES {tuples}) k CROSS JOIN {quoted(layout.name)} t ON {match}"
            )
            columns = list(map(json.loads, self._run(query, values).fetchone()))
            states = [map(bytes.fromhex, column) for column in columns[len(layout.key) :]]
            yield from zip(*columns[: len(layout.key)], *states, strict=True)

    def sizes(self, layout: Layout, buckets: Sequence[str]) -> list[int]:
        count = f"SELECT count(*) FROM {quoted(layout.name)} t"
        if layout.time is None:
            return [self._run(count).fetchone()[0]]
        size = f"({count} WHERE t.{quoted(layout.time)} = k.value)"
        query = f"SELECT json_group_object(k.value, {size}) FROM json_each(?) k"
        found = json.loads(self._run(query, [json.dumps(buckets)]).fetchone()[0])
        return [found[bucket] for bucket in buckets]

    def put(self, layout: Layout, rows: Columns) -> None:
        front = f"REPLACE INTO {quoted(layout.name)} ({listed([*rows])}) VALUES"
        for tuples, values in self._in_statements(rows, _STATEMENT_ROWS):
            self._run(f"{front} {tuples}", values)

    def delete(self, layout: Layout, start: int | None = None, end: int | None = None) -> None:
        bounds = time_bounds(start, end)
        tests = " AND ".join(f"{quoted(layout.time or '')} {test} ?" for test in bounds)
        where = f" WHERE {tests}" if tests else ""
        self._run(f"DELETE FROM {quoted(layout.name)}{where}", [*bounds.values()])

    def _in_statements(self, rows: Columns, most_rows: int) -> Iterator[tuple[str, list[Any]]]:
        """Cuts the rows into a few set sizes, so that each statement is compiled only once."""
        width, start = len(rows), 0
        total = len(next(iter(rows.values())))
        while start < total:
            count = min(total - start, most_rows, max(self._most_values // width, 1))
            count = 1 << (count.bit_length() - 1 & ~1)
            values: list[Any] = [None] * (count * width)
            for i, column in enumerate(rows.values()):
                values[i::width] = column[start : start + count]
            yield ",".join([f"({','.join('?' * width)})"] * count), values
            start += count
