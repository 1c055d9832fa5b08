"""What the replicator's tests share: a database of their own, and its comparison with a dataset."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager

import psycopg
from psycopg.rows import dict_row
from psycopg.sql import Identifier

import corrie
from tests.services.servers import new_name

PATIENCE_SECONDS = 60
LOGGING = {"log_statement": "all", "log_line_prefix": "%d "}


class Database:
    """It connects anew for each call, and so outlasts a restart of its server."""

    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url = server.database_url(name)

    def connect(self):
        """In autocommit mode."""
        return self.server.client(self.name)

    def execute(self, statements, parameters=None):
        """Several statements in one text are one transaction."""
        with self.connect() as connection:
            connection.execute(statements, parameters)

    def query(self, statement, parameters=None):
        with self.connect() as connection:
            return connection.execute(statement, parameters).fetchall()

    def value(self, statement, parameters=None):
        ((found,),) = self.query(statement, parameters)
        return found

    def slots(self, column="slot_name"):
        """Without the temporary ones, which copies use."""
        ours = "database = current_database() AND NOT temporary"
        return [
            it for (it,) in self.query(f"SELECT {column} FROM pg_replication_slots WHERE {ours}")
        ]

    def drop_slots(self):
        """Also those that are in use."""

        def are_gone():
            ours = "FROM pg_replication_slots WHERE database = current_database()"
            self.execute(f"SELECT pg_terminate_backend(active_pid) {ours}")
            try:
                self.execute(f"SELECT pg_drop_replication_slot(slot_name) {ours}")
            except (psycopg.errors.ObjectInUse, psycopg.errors.UndefinedObject):
                return False
            return True

        wait_until(are_gone)

    def copies(self):
        """How often a table has been copied. The server needs the settings `LOGGING`."""
        pattern = rf"^{self.name} LOG: .*: COPY \(SELECT"
        return len(re.findall(pattern, self.server.output(), re.MULTILINE))

    def position(self):
        from corrie.replication import position

        with self.connect() as connection:
            return position(connection)


@contextmanager
def fresh_database(server):
    database = Database(server, new_name())
    with server.client() as connection:
        connection.execute(f"CREATE DATABASE {database.name}")
    try:
        yield database
    finally:
        database.drop_slots()
        with server.client() as connection:
            connection.execute(f"DROP DATABASE {database.name} WITH (FORCE)")


@contextmanager
def replicating_process(database, store, tables):
    """`corrie replicate`, which is ended by SIGKILL."""
    flags = [f"--table={table}" for table in tables]
    command = [sys.executable, "-m", "corrie", "replicate", database.url, str(store), *flags]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
            assert process.poll() is None, "the replicator ended by itself"
        finally:
            process.kill()


def every_state(store):
    """Of all the versions that the store has, the oldest first."""
    versions = [entry.version for entry in reversed(corrie.log(store))]
    with corrie.Consumer(store, version=versions[0]) as consumer:
        for version in versions:
            yield consumer.refresh(to=version)


def wait_until(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{condition.__name__} did not come true"
        time.sleep(0.02)
    return found


def current_state(database, consumer, seconds=PATIENCE_SECONDS):
    """A state with all that is committed now. The store may still be empty."""
    return consumer.wait_for_position(database.position(), timeout=seconds)


def type_name(table):
    """`table` is a name or a `Table`, here and below."""
    if isinstance(table, str):
        return table.rpartition(".")[2]
    return table.type or type_name(table.name)


def selected_rows(connection, table):
    """What SELECT * gives, less the rows and columns that the table leaves out."""
    if isinstance(table, str):
        name, columns, exclude, where = table, None, (), None
    else:
        name, columns, exclude, where = table.name, table.columns, table.exclude, table.where
    quoted = Identifier(*name.split(".")).as_string(connection)
    cursor = connection.cursor(row_factory=dict_row)
    rows = cursor.execute(f"SELECT * FROM {quoted} WHERE {where or 'true'}").fetchall()
    wanted = [it.name for it in cursor.description if it.name in (columns or [it.name])]
    return _in_order({it: row[it] for it in wanted if it not in exclude} for row in rows)


def published_rows(state, table):
    return _in_order(map(corrie.to_dict, state[type_name(table)].values()))


def assert_equal(database, state, tables):
    with database.connect() as connection:
        for table in tables:
            assert published_rows(state, table) == selected_rows(connection, table)


def assert_equal_columns(database, state, keys):
    """It is quicker for large tables. `keys` has the one key column of each."""
    with database.connect() as connection:
        for table, key in keys.items():
            cursor = connection.execute(f"SELECT * FROM {table} ORDER BY {key}")
            published = state[table].to_arrow().sort_by(key)
            assert published.column_names == [it.name for it in cursor.description]
            for column, values in zip(published, zip(*cursor.fetchall(), strict=True), strict=True):
                assert tuple(column.to_pylist()) == values


def assert_replicated(database, consumer, tables):
    """Waits for all that is committed, compares each table with SELECT *, and gives the state."""
    state = current_state(database, consumer)
    assert_equal(database, state, tables)
    return state


def _in_order(rows):
    """By the column `id` if there is one, and then by the other whole numbers and texts."""

    def order(row):
        names = sorted(row, key=lambda name: (name != "id", name))
        return [(str(type(row[it])), row[it]) for it in names if isinstance(row[it], int | str)]

    return sorted(rows, key=order)
