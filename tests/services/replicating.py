"""What the replicator's tests share: a database of their own, and its comparison with a dataset."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

import corrie
from corrie.replication import Replicator
from tests.services.dialects import PATIENCE_SECONDS, database_on, wait_until
from tests.services.servers import new_name

__all__ = ["PATIENCE_SECONDS", "wait_until"]


@contextmanager
def fresh_database(server):
    database = database_on(server, new_name())
    database.create()
    try:
        yield database
    finally:
        database.drop()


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


def current_state(database, consumer, seconds=PATIENCE_SECONDS):
    """A state with all that is committed now. The store may still be empty."""
    return consumer.wait_for_position(database.position(), timeout=seconds)


def type_name(table):
    """`table` is a name or a `Table`, here and below."""
    if isinstance(table, str):
        return table.rpartition(".")[2]
    return table.type or type_name(table.name)


def selected_rows(database, connection, table):
    """What SELECT * gives, less the rows and columns that the table leaves out."""
    if isinstance(table, str):
        name, columns, exclude, where = table, None, (), None
    else:
        name, columns, exclude, where = table.name, table.columns, table.exclude, table.where
    names, rows = database.select_all(connection, name, where or "true")
    wanted = {*(columns or names)} - {*exclude}
    return _in_order({k: v for k, v in zip(names, row, strict=True) if k in wanted} for row in rows)


def published_rows(state, table):
    return _in_order(map(corrie.to_dict, state[type_name(table)].values()))


def assert_equal(database, state, tables):
    with database.connect() as connection:
        for table in tables:
            assert published_rows(state, table) == selected_rows(database, connection, table)


def assert_equal_columns(database, state, keys):
    """It is quicker for large tables. `keys` has the one key column of each."""
    with database.connect() as connection:
        for table, key in keys.items():
            cursor = connection.execute(f"SELECT * FROM {table} ORDER BY {key}")
            published = state[table].to_arrow().sort_by(key)
            assert published.column_names == [it[0] for it in cursor.description]
            for column, values in zip(published, zip(*cursor.fetchall(), strict=True), strict=True):
                assert tuple(column.to_pylist()) == values


def assert_replicated(database, consumer, tables):
    """Waits for all that is committed, compares each table with SELECT *, and gives the state."""
    state = current_state(database, consumer)
    assert_equal(database, state, tables)
    return state


def assert_refused_before_anything_is_made(database, store, statements, table, message):
    """`table` is asked for beside a fit one, in a database that has the nine products."""
    database.execute(f"CREATE TABLE good (id int PRIMARY KEY); {statements}")
    with pytest.raises(corrie.DataError, match=message):
        Replicator(database.url, store, ["good", table]).run()
    assert database.made() == [] and not store.exists()
    assert database.value("SELECT count(*) FROM product") == 9


def _in_order(rows):
    """By the column `id` if there is one, and then by the other whole numbers and texts."""

    def order(row):
        names = sorted(row, key=lambda name: (name != "id", name))
        return [(str(type(row[it])), row[it]) for it in names if isinstance(row[it], int | str)]

    return sorted(rows, key=order)
