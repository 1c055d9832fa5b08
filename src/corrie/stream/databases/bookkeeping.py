"""The `corrie_*` tables, in the SQL that all databases share.

docs/rollup-database.md describes them. Each database class adds the rollups' own tables.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from corrie.runtime import env
from corrie.stream.databases.protocols import FORMAT_VERSION, Columns, DatabaseError
from corrie.stream.kernels.codec import bucket_text
from corrie.stream.model.partials import MAX_REJECTS, IdempotencyKey, PartitionEpoch, Reject

Run: TypeAlias = Callable[[str, Sequence[Any]], Any]
"""Runs a statement whose parameters are question marks, and returns its cursor."""

READ_ROWS = 50_000

_KEPT_WRITERS = 1000
_KEPT_VERSIONS = 100
_STATEMENT_ROWS = 128


def own_tables(key: Callable[[str], str], text: str, time: str) -> dict[str, str]:
    """The columns of each, given how to define a key of text, and the types of text and times."""
    # These names are part of the stored format. A `receipt` is a writer's last sequence number.
    number, quoted_key = "BIGINT NOT NULL", quoted("key")
    return {
        "corrie_database": f"format INTEGER NOT NULL, {key('id')}, last_save {number}",
        "corrie_tables": f"{key('name')}, description {text} NOT NULL",
        "corrie_positions": f"{key('source')}, position {text}, epoch {number}, save {number}",
        "corrie_keys": f"{key(quoted_key)}, expires BIGINT",
        "corrie_receipts": f"{key('writer')}, receipt {number}, save {number}",
        "corrie_versions": f"version BIGINT PRIMARY KEY, save {number}",
        "corrie_rejects": f"id BIGINT PRIMARY KEY, time {time} NOT NULL, reason {text} NOT NULL, "
        f"event {text} NOT NULL, source {text}",
    }


def make_own_tables(run: Run, time_type: str) -> None:
    """For a database that can index any text, and makes tables within a transaction."""
    for name, columns in own_tables("{} TEXT PRIMARY KEY".format, "TEXT", time_type).items():
        run(f"CREATE TABLE {name} ({columns})", ())
    run("CREATE INDEX corrie_keys_by_expiry ON corrie_keys (expires)", ())
    start_database(run)


def start_database(run: Run) -> None:
    run(
        "INSERT INTO corrie_database VALUES (?, ?, 0)", [FORMAT_VERSION, env.random_bytes(16).hex()]
    )


class Bookkeeping:
    """The base of each database's transaction. `protocols.Transaction` documents its methods."""

    def __init__(self, run: Run, name: str, locking: str = "") -> None:
        self._execute = run
        version, *rest = run(f"SELECT * FROM corrie_database {locking}", ()).fetchone()
        if version != FORMAT_VERSION:
            raise DatabaseError(f"{name} is in format {version}; upgrade corrie to use it")
        self.database_id: str = rest[0]
        self.last_save: int = rest[1]

    def descriptions(self) -> dict[str, str]:
        return dict(self._execute("SELECT name, description FROM corrie_tables", ()).fetchall())

    def describe(self, table: str, description: str) -> None:
        self._set("corrie_tables", name=table, description=description)

    def positions(self) -> dict[str, str]:
        query = "SELECT source, position FROM corrie_positions WHERE position IS NOT NULL"
        return dict(self._execute(query, ()).fetchall())

    def raise_epoch(self, source: str) -> tuple[int, str | None]:
        statement = "UPDATE corrie_positions SET epoch = epoch + 1 WHERE source = ?"
        if not self._execute(statement, [source]).rowcount:
            self._append("corrie_positions", [(source, None, 1, 0)])
        query = "SELECT epoch, position FROM corrie_positions WHERE source = ?"
        epoch, position = self._execute(query, [source]).fetchone()
        return epoch, position

    def advance(self, condition: PartitionEpoch) -> bool:
        move = condition.advance
        values = [move.end, self.last_save + 1, move.source, condition.epoch]
        if move.start is None and not condition.epoch:
            if self._number("SELECT count(*) FROM corrie_positions WHERE source = ?", move.source):
                return False
            statement = "INSERT INTO corrie_positions (position, save, source, epoch) "
            statement += "VALUES (?, ?, ?, ?)"
        else:
            statement = "UPDATE corrie_positions SET position = ?, save = ? "
            statement += "WHERE source = ? AND epoch = ? AND coalesce(position, '') = ?"
            values.append(move.start or "")
        return bool(self._execute(statement, values).rowcount)

    def insert_keys(self, keys: Sequence[IdempotencyKey]) -> set[str]:
        now = int(env.time())
        self._execute("DELETE FROM corrie_keys WHERE expires < ?", [now])
        known = set()
        for some in _in_parts(keys):
            query = f'SELECT "key" FROM corrie_keys WHERE "key" IN ({_placeholders(some)})'
            known |= {key for (key,) in self._execute(query, [it.key for it in some]).fetchall()}
        rows = [
            (it.key, None if it.keep_seconds is None else now + int(it.keep_seconds))
            for it in keys
            if it.key not in known
        ]
        self._append("corrie_keys", rows)
        return known

    def add_rejects(self, rejects: Sequence[Reject], time: str) -> None:
        newest = self._number("SELECT max(id) FROM corrie_rejects") or 0
        rows = [(number, time, *it) for number, it in enumerate(rejects, newest + 1)]
        self._append("corrie_rejects", rows)
        self._execute(
            "DELETE FROM corrie_rejects WHERE id <= ?", [newest + len(rows) - MAX_REJECTS]
        )

    def last_sequence(self, writer: str) -> int | None:
        found = self._number("SELECT receipt FROM corrie_receipts WHERE writer = ?", writer)
        if found is not None:
            return found
        kept = self._number("SELECT count(*) FROM corrie_receipts") or 0
        return 0 if kept < _KEPT_WRITERS else None

    def record_save(self, writer: str, sequence: int) -> None:
        save = self.last_save + 1
        self._execute("UPDATE corrie_database SET last_save = ?", [save])
        self._set("corrie_receipts", writer=writer, receipt=sequence, save=save)
        if sequence == 1:
            self._keep_newest("corrie_receipts", "save", _KEPT_WRITERS)

    def published_save(self, version: int) -> int:
        return self._number("SELECT save FROM corrie_versions WHERE version = ?", version) or 0

    def record_published(self, version: int, save: int) -> None:
        self._set("corrie_versions", version=version, save=save)
        self._keep_newest("corrie_versions", "version", _KEPT_VERSIONS)

    def _number(self, query: str, *values: object) -> int | None:
        row = self._execute(query, values).fetchone()
        return None if row is None else row[0]

    def _set(self, table: str, **row: object) -> None:
        """Updates or inserts a whole row, whose first column is the key. Writers are serial."""
        key, *rest = row
        changes = ", ".join(f"{name} = ?" for name in rest)
        values = [row[name] for name in (*rest, key)]
        if not self._execute(f"UPDATE {table} SET {changes} WHERE {key} = ?", values).rowcount:
            self._append(table, [[*row.values()]])

    def _append(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        for some in _in_parts(rows):
            placeholders = ", ".join(f"({_placeholders(row)})" for row in some)
            self._execute(
                f"INSERT INTO {table} VALUES {placeholders}", [it for row in some for it in row]
            )

    def _keep_newest(self, table: str, by: str, count: int) -> None:
        query = f"SELECT {by} FROM {table} ORDER BY {by} DESC LIMIT 1 OFFSET {count - 1}"
        if (oldest := self._number(query)) is not None:
            self._execute(f"DELETE FROM {table} WHERE {by} < ?", [oldest])


def as_columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Columns:
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def time_bounds(start: int | None, end: int | None) -> dict[str, str]:
    """The ends that a range has, by their SQL operators.

    Without a final Z, a second's text sorts before that of every time within it.
    """
    ends = {">=": start, "<": end}
    return {test: bucket_text(it).removesuffix("Z") for test, it in ends.items() if it is not None}


def not_a_rollup_database(name: str) -> DatabaseError:
    return DatabaseError(f"{name} is not a rollup database; give the one that a pipeline saves to")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names))


def _placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _in_parts(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[at : at + _STATEMENT_ROWS] for at in range(0, len(items), _STATEMENT_ROWS))
