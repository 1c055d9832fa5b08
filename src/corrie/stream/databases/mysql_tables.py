"""The rollups' tables in MySQL and MariaDB.

A table's primary key is its bucket and `_key`, a digest of the other key columns, because an index
entry holds only 3,072 bytes in 16 columns.

Changing a table commits the open transaction, and a save may find halfway that it needs a column
of another type. So a transaction remembers its writes. To change a table it rolls back, makes the
change and writes them again, all under the writer's lock. A crash in between leaves only a column
that is wider than it had to be. A table's writes are held back until it is read or the save ends,
so few are ever sent twice.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from hashlib import blake2b
from typing import Any

from corrie.store.backends.mysql_session import Result, Session
from corrie.stream.databases.bookkeeping import (
    READ_ROWS,
    as_columns,
    listed,
    own_tables,
    quoted,
    start_database,
    time_bounds,
)
from corrie.stream.databases.protocols import (
    STAMP,
    Columns,
    ColumnType,
    Layout,
    RowFilter,
    Unavailable,
)
from corrie.stream.databases.server import Change, TypedTransaction, with_numeric_booleans
from corrie.stream.model.partials import Reject

_STATEMENT_CHARS = 1 << 20
_TYPES: dict[ColumnType | None, str] = {
    "boolean": "tinyint(1)",
    "integer": "bigint",
    "float": "double",
    "decimal": "decimal(38,9)",
    "time": "datetime(6)",
    "text": "longtext",
    "json": "longtext",  # MySQL's own type would rewrite the numbers.
    "bytes": "longblob",
    None: "longtext",
}
_ROW_ID = "_row BIGINT AUTO_INCREMENT INVISIBLE PRIMARY KEY"
"""For a table that has no key that fits an index. Many servers insist on a primary key."""
_OURS = "corrie"
"""The comment on a table, by which one that a crash left undescribed is told from a user's."""


def make_tables(session: Session) -> None:
    def key(column: str) -> str:
        return f"{column} LONGTEXT NOT NULL, {_ROW_ID}, INDEX ({column}(200))"

    for name, columns in own_tables(key, _TYPES["text"], _TYPES["time"]).items():
        index = ", INDEX (expires)" * (name == "corrie_keys")
        session.execute(
            f"CREATE TABLE IF NOT EXISTS {name} ({columns}{index}) {session.table_options}"
        )
    start_database(partial(_run, session))


class MysqlTransaction(TypedTransaction):
    _types = _TYPES

    def __init__(
        self,
        session: Session,
        name: str,
        without_snapshots: Callable[[], AbstractContextManager[None]],
        locking: str,
    ) -> None:
        self._session, self._name, self._without_snapshots = session, name, without_snapshots
        self._sent: list[Callable[[], object]] = []
        self._unsent: dict[str, list[Callable[[], object]]] = defaultdict(list)
        self._puts: dict[str, list[Columns]] = defaultdict(list)
        super().__init__(self._run_remembering, name, locking)

    def send_writes(self, *tables: str) -> None:
        """Sends what was held back for these tables, or for all."""
        for table in tables or list(self._unsent):
            for write in self._unsent.pop(table, ()):
                write()
                self._sent.append(write)

    def rows(self, table: str, names: Sequence[str], chosen: RowFilter) -> Iterator[Columns]:
        self.send_writes(table)
        types, literal = self._lowered_columns(table), self._session.literal
        picked = ", ".join(_as_plain(name, types[name.lower()]) for name in names)
        tests = [f"{STAMP} > {chosen.after_save:d}"] if chosen.after_save else ["TRUE"]
        if chosen.buckets is not None:
            first, end = map(_bucket_literal, chosen.buckets)
            tests.append(f"bucket >= {first} AND bucket < {end}")
        for name, allowed in chosen.keys.items():
            tests.append(f"{quoted(name)} IN ({', '.join(map(literal, allowed)) or 'NULL'})")
        query = f"SELECT {picked} FROM {quoted(table)} WHERE {' AND '.join(tests)}"
        for rows in self._session.stream(query, READ_ROWS):
            yield as_columns(names, rows)

    def bucket_range(self, table: str) -> tuple[str, str] | None:
        ends = ", ".join(_as_plain(it, _TYPES["time"]) for it in ("first", "last"))
        source = f'SELECT min(bucket) AS "first", max(bucket) AS "last" FROM {quoted(table)}'
        first, last = self._read(table, f"SELECT {ends} FROM ({source}) ends")[0]
        return None if first is None else (first, last)

    def ensure_table(self, layout: Layout) -> None:
        is_new = not self._is_ours(layout.name)
        if not is_new and not any(self._changes(layout)):
            return
        self._session.execute("ROLLBACK")
        if is_new:
            self._create(layout)
        else:
            # The rollback may have brought back values that this save had deleted.
            changes = list(self._changes(layout))
            with self._without_snapshots():
                self._alter(layout.name, changes)
        self._begin_again()

    def states(
        self, layout: Layout, names: Sequence[str], keys: Columns
    ) -> Iterator[tuple[Any, ...]]:
        picked = [_as_plain(it, _TYPES[layout.columns[it]]) for it in (*layout.key, *names)]
        front = f"SELECT {', '.join(picked)} FROM {quoted(layout.name)} WHERE "
        if len(keys) < len(layout.key):
            wanted = {"bucket": list(map(_bucket_literal, keys["bucket"]))}
        elif layout.time is None:
            wanted = {"_key": _digests(layout, keys)}
        else:
            wanted = defaultdict(list)
            for bucket, digest in zip(keys["bucket"], _digests(layout, keys), strict=True):
                wanted[f"bucket = {_bucket_literal(bucket)} AND _key"].append(digest)
        for test, values in wanted.items():
            for some in self._joined(values):
                yield from self._read(layout.name, f"{front}{test} IN ({some})")

    def sizes(self, layout: Layout, buckets: Sequence[str]) -> list[int]:
        count = f"SELECT count(*) FROM {quoted(layout.name)}"
        if layout.time is None:
            return [self._read(layout.name, count)[0][0]]
        queries = (f"{count} WHERE bucket = {_bucket_literal(it)}" for it in buckets)
        return [
            size for some in self._joined(queries, ";") for (size,) in self._read(layout.name, some)
        ]

    def put(self, layout: Layout, rows: Columns) -> None:
        self._puts[layout.name].append(rows)
        self._unsent[layout.name].append(partial(self._put, layout, rows))

    def delete(self, layout: Layout, start: int | None = None, end: int | None = None) -> None:
        bounds = time_bounds(start, end).items()
        tests = " AND ".join(f"{quoted(layout.time or '')} {test} '{at}'" for test, at in bounds)
        statement = f"DELETE FROM {quoted(layout.name)} WHERE {tests or 'TRUE'}"
        self._unsent[layout.name].append(partial(self._session.execute, statement))

    def add_rejects(self, rejects: Sequence[Reject], time: str) -> None:
        super().add_rejects(rejects, time.removesuffix("Z"))

    def _run_remembering(self, statement: str, values: Sequence[Any]) -> Result:
        run = partial(_run, self._session, statement, values)
        if not statement.startswith("SELECT"):
            self._sent.append(run)
        return run()

    def _read(self, table: str, query: str) -> list[Any]:
        self.send_writes(table)
        return self._session.execute(query).rows

    def _begin_again(self) -> None:
        found = self._session.execute("BEGIN; SELECT last_save FROM corrie_database FOR UPDATE")
        if found.rows != [(self.last_save,)]:
            # A named lock does not reach the other nodes of a cluster.
            raise Unavailable(f"{self._name}: another node saved while a table was changed")
        for write in self._sent:
            write()

    def _put(self, layout: Layout, rows: Columns) -> None:
        types = self._lowered_columns(layout.name)
        columns = {name: self._literals(it, types[name.lower()]) for name, it in rows.items()}
        if layout.key:
            columns["_key"] = _digests(layout, rows)
        tuples = (f"({','.join(row)})" for row in zip(*columns.values(), strict=True))
        front = f"REPLACE INTO {quoted(layout.name)} ({listed([*columns])}) VALUES "
        for some in self._joined(tuples):
            self._session.execute(front + some)

    def _literals(self, values: Sequence[Any], stored_type: str) -> Iterable[str]:
        values, literal = with_numeric_booleans(values), self._session.literal
        if stored_type == _TYPES["text"]:
            return ("NULL" if it is None else literal(str(it)) for it in values)
        if stored_type == _TYPES["time"]:
            return ("NULL" if it is None else literal(str(it).removesuffix("Z")) for it in values)
        return map(str if set(map(type, values)) == {int} else literal, values)

    def _joined(self, parts: Iterable[str], separator: str = ",") -> Iterator[str]:
        """Joins as many at a time as fit in a statement, even at four bytes a character."""
        most_chars = min(_STATEMENT_CHARS, self._session.packet_bytes // 8)
        some, chars = list[str](), 0
        for part in parts:
            if some and chars + len(part) > most_chars:
                yield separator.join(some)
                some, chars = [], 0
            some.append(part)
            chars += len(part) + 1
        if some:
            yield separator.join(some)

    def _is_ours(self, table: str) -> bool:
        """Whether it is described, or was made by a transaction that ended before it could be."""
        described = self.descriptions()
        if table.lower() in map(str.lower, described):
            return table in described  # Some servers would find a table whose name differs in case.
        query = (
            "SELECT 1 FROM information_schema.tables "
            "WHERE table_schema = DATABASE() AND table_name = %s AND table_comment = %s"
        )
        return bool(self._session.execute(query, [table, _OURS]).rows)

    def _create(self, layout: Layout) -> None:
        parts = [f"{quoted(name)} {_TYPES[kind]}" for name, kind in layout.columns.items()]
        if layout.key:
            key = "bucket, _key" if layout.time else "_key"
            parts += ["_key BINARY(16)", f"PRIMARY KEY ({key})", f"INDEX ({STAMP})"]
        else:
            parts += [_ROW_ID, f"INDEX ({quoted(layout.time)})"] if layout.time else [_ROW_ID]
        self._session.execute(
            f"CREATE TABLE {quoted(layout.name)} ({', '.join(parts)}) "
            f"{self._session.table_options} COMMENT '{_OURS}'"
        )

    def _alter(self, name: str, changes: Sequence[Change]) -> None:
        table, run, clauses = quoted(name), self._session.execute, []
        for old, new, has_values in changes:
            definition = f"{quoted(new.name)} {new.type}"
            if old is None:
                clauses.append(f"ADD COLUMN {definition}")
            elif has_values and old.type in (_TYPES["time"], _TYPES["decimal"]):
                # The server's own conversion to text would give another form than ours.
                if "_converted" not in self._columns_of(name):
                    run(f"ALTER TABLE {table} ADD COLUMN _converted {new.type}")
                run(f"UPDATE {table} SET _converted = {_as_plain(*old)}")
                run(f"ALTER TABLE {table} DROP {quoted(old.name)}, CHANGE _converted {definition}")
            else:
                clauses.append(f"CHANGE {quoted(old.name)} {definition}")
        if clauses:
            run(f"ALTER TABLE {table} {', '.join(clauses)}")

    def _columns_of(self, table: str) -> dict[str, str]:
        rows = self._session.execute(f"SHOW COLUMNS FROM {quoted(table)}").rows
        return {name: kind.replace("bigint(20)", "bigint") for name, kind, *_ in rows}

    def _lowered_columns(self, table: str) -> dict[str, str]:
        return {name.lower(): kind for name, kind in self._columns_of(table).items()}

    def _has_values(self, table: str, column: str) -> bool:
        """Counts those that this save has put, whether or not the server has them now."""
        put = (it for rows in self._puts[table] for it in rows.get(column, ()))
        query = f"SELECT 1 FROM {quoted(table)} WHERE {quoted(column)} IS NOT NULL LIMIT 1"
        return any(it is not None for it in put) or bool(self._session.execute(query).rows)


def _run(session: Session, statement: str, values: Sequence[Any]) -> Result:
    return session.execute(statement.replace("?", "%s"), values)


def _digests(layout: Layout, rows: Columns) -> list[str]:
    """The `_key` of each row, as a literal. How it is computed is part of the stored format."""
    columns = [with_numeric_booleans(rows[name]) for name in layout.key if name != layout.time]
    keys = zip(*columns, strict=True) if columns else [()] * len(rows["bucket"])
    texts = map(json.dumps, keys)
    return [f"X'{blake2b(text.encode(), digest_size=16).hexdigest()}'" for text in texts]


def _bucket_literal(text: str) -> str:
    return f"'{text.removesuffix('Z')}'"


def _as_plain(name: str, stored_type: str) -> str:
    if stored_type == _TYPES["time"]:
        return f"DATE_FORMAT({quoted(name)}, '%Y-%m-%dT%H:%i:%s.%fZ')"
    if stored_type == _TYPES["decimal"]:
        return f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {quoted(name)}))"
    return quoted(name)
