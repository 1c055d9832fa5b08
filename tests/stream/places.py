"""A database and a store in a folder, and the rows that they hold."""

import json
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import corrie
from corrie.stream import Pipeline

MINUTE = 60_000
T0 = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp()) * 1000


def bucket(minute):
    return datetime.fromtimestamp(T0 / 1000 + 60 * minute, UTC)


class Place:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.database, self.store = folder, folder / "rollups.db", folder / "store"

    def another(self, name):
        return Place(self.folder / name)

    def open(self, *rollups, **settings):
        return Pipeline(rollups, database=self.database, **{"publish": self.store, **settings})

    def run(self, rollup, events, **settings):
        with self.open(rollup, **settings) as pipeline:
            pipeline.add_all(events)
        return pipeline.metrics()

    def query(self, sql):
        with closing(sqlite3.connect(self.database, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql)]

    @contextmanager
    def locked(self, pipeline):
        with closing(sqlite3.connect(self.database, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def full(self, pipeline):
        connection = pipeline._core._database._connection
        connection.execute("PRAGMA max_page_count = 1").fetchall()
        yield
        connection.execute("PRAGMA max_page_count = 1000000").fetchall()

    @contextmanager
    def restored_afterwards(self):
        backup = self.database.read_bytes()
        yield
        self.database.write_bytes(backup)

    def blob(self, digits):
        return f"x'{digits}'"

    def saved(self, table):
        rows = self.query(f'SELECT * FROM "{table}"')
        return _sorted([{k: _read(k, v) for k, v in row.items() if k[0] != "_"} for row in rows])

    def published(self, table):
        rows = map(corrie.to_dict, self.state()[table].records())
        return _sorted([{k: v for k, v in row.items() if k[0] != "_"} for row in rows])

    def rows(self, table):
        """Checks that the dataset and the database agree."""
        rows = self.published(table)
        assert rows == self.saved(table)
        return rows

    def state(self):
        with corrie.Consumer(self.store, follow=False) as consumer:
            return consumer.state

    def column(self, table, name):
        return [row[name] for row in self.rows(table)]

    def reasons(self):
        return [row["reason"] for row in self.query("SELECT reason FROM corrie_rejects")]


def _read(name, value):
    if name == "bucket":
        return datetime.fromisoformat(value)
    return json.loads(value) if isinstance(value, str) and value[:1] == "[" else value


def _sorted(rows):
    return sorted(rows, key=lambda row: (row.get("bucket", 0), *list(row.values())[:2]))
