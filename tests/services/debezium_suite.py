"""Datasets from what Debezium's real connector writes, in each of its usual forms.

A broker is slow to start, so these tests run in `test_replication_kafka`, which has one.
"""

from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID

import pytest
from psycopg.rows import dict_row

from corrie import DataError
from corrie.replication import Replicator
from tests.services.debezium import JSON, Debezium
from tests.services.replicating import fresh_database, wait_until
from tests.services.servers import Absent, LogicalPostgres
from tests.services.topics import PATIENCE, assert_becomes, rows_in

TABLES = """
    CREATE TABLE item (id int PRIMARY KEY, name text, big text, gone int);
    ALTER TABLE item ALTER big SET STORAGE EXTERNAL;
    INSERT INTO item SELECT n, 'item ' || n, repeat(n::text, 3000), n FROM generate_series(1, 9) n;

    CREATE TABLE scratch (id int PRIMARY KEY);
    INSERT INTO scratch SELECT generate_series(1, 20);

    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE TABLE typed (
        id uuid, day date, n int, price numeric(10, 2), free numeric, at timestamp,
        milli timestamp(3), zoned timestamptz, clock time, zoned_clock timetz, span interval,
        doc jsonb, data bytea, ratio float8, small real, yes bool, mood mood, numbers int[],
        words text[], ids uuid[], ends date, last timestamp, PRIMARY KEY (id, day));
    ALTER TABLE typed ALTER doc SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL,
        ALTER numbers SET STORAGE EXTERNAL, ALTER words SET STORAGE EXTERNAL,
        ALTER ids SET STORAGE EXTERNAL;
    INSERT INTO typed SELECT id, '2020-01-02', 0, -12.30, 0.000001, '1969-01-02 03:04:05.678901',
        '2020-01-02 03:04:05.678', '2020-01-02 03:04:05.678901+02', '03:04:05.5', '03:04:05+02',
        '1 day 2 hours', jsonb_build_object('a', repeat('é', 3000)), repeat('x', 3000)::bytea,
        'Infinity', 2.5, true, 'calm', array_fill(1, ARRAY[800]) || NULL::int,
        array_fill('x'::text, ARRAY[800]), array_fill(id, ARRAY[200]), 'infinity', '-infinity'
    FROM CAST('00000000-0000-0000-0000-000000000007' AS uuid) id"""
ID, DAY = UUID(int=7), date(2020, 1, 2)
TYPED = {
    "id": ID,
    "day": DAY,
    "n": 0,
    "price": Decimal("-12.30"),
    "free": Decimal("0.000001"),
    "at": datetime(1969, 1, 2, 3, 4, 5, 678901),
    "milli": datetime(2020, 1, 2, 3, 4, 5, 678000),
    "zoned": datetime(2020, 1, 2, 1, 4, 5, 678901, UTC),
    "clock": time(3, 4, 5, 500000),
    "zoned_clock": time(1, 4, 5, tzinfo=UTC),
    "span": timedelta(days=1, hours=2),
    "doc": {"a": "é" * 3000},
    "data": b"x" * 3000,
    "ratio": float("inf"),
    "small": 2.5,
    "yes": True,
    "mood": "calm",
    "numbers": [1] * 800 + [None],
    "words": ["x"] * 800,
    "ids": [ID] * 200,
    "ends": date.max,
    "last": datetime.min,
}
FLATTENED = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
}
CONNECTORS = {
    "usual": {"skipped.operations": "none"},
    "bare": {
        "skipped.operations": "none",
        "tombstones.on.delete": "false",
        **{f"{it}.converter": JSON for it in ("key", "value")},
        **{f"{it}.converter.schemas.enable": "false" for it in ("key", "value")},
    },
    "flat": FLATTENED | {"time.precision.mode": "isostring", "interval.handling.mode": "string"},
    "rewritten": FLATTENED
    | {
        "transforms.flat.delete.tombstone.handling.mode": "rewrite",
        "value.converter": JSON,
        "value.converter.decimal.format": "NUMERIC",
    },
}


def _is_ready(replicator):
    with suppress(DataError):  # A topic that has just been made may have no leader.
        return not any(it.is_fatal for it in replicator.check())
    return False


class Streamed:
    """A database, and a replicator of one table for each connector."""

    def __init__(self, server, database, folder, stack):
        self.database, self._server, self._folder, self._stack = database, server, folder, stack

    def replicate(self, table, connectors=CONNECTORS):
        self._table, self.stores = table, {it: self._folder / it for it in connectors}
        self._replicators = []
        for prefix, store in self.stores.items():
            url = f"kafka://127.0.0.1:{self._server.port}/{prefix}?{PATIENCE}"
            replicator = Replicator(url, store, f"public.{table}")
            wait_until(partial(_is_ready, replicator))
            self._replicators.append(self._stack.enter_context(replicator))

    def assert_become(self, expected):
        for store in self.stores.values():
            assert_becomes(store, expected, self._table)

    def assert_follow(self, statements):
        with self.database.connect() as connection:
            connection.execute(statements)
            cursor = connection.cursor(row_factory=dict_row)
            found = cursor.execute(f"SELECT * FROM {self._table}").fetchall()
        self.assert_become({it["id"]: it for it in found})

    def assert_verified(self):
        assert [it.verify() for it in self._replicators] == [[]] * len(self.stores)


class ChangeEvents:
    @pytest.fixture(scope="class")
    @staticmethod
    def connected(server):
        try:
            with LogicalPostgres() as postgres, fresh_database(postgres) as database:
                database.execute(TABLES)
                with Debezium(server, database, CONNECTORS):
                    yield database
        except Absent as error:
            pytest.skip(str(error))

    @pytest.fixture
    def streamed(self, server, connected, tmp_path):
        with ExitStack() as stack:
            yield Streamed(server, connected, tmp_path, stack)

    def test_every_change_of_a_table_arrives(self, streamed):
        streamed.replicate("item")
        for statements in (
            "SELECT",
            "INSERT INTO item VALUES (10, 'new', NULL, 0); DELETE FROM item WHERE id = 1",
            "UPDATE item SET name = 'large values are left out' WHERE id < 5",
            "UPDATE item SET id = id + 100 WHERE id < 8",
            "UPDATE item SET big = repeat('y', 3000) WHERE id = 8; UPDATE item SET gone = 0;"
            "UPDATE item SET id = 1 WHERE id = 8; UPDATE item SET id = 8 WHERE id = 9",
            "ALTER TABLE item ADD added bigint; UPDATE item SET added = 2 ^ 40 WHERE id = 1",
            "ALTER TABLE item DROP gone; UPDATE item SET name = NULL WHERE id = 8",
            "ALTER TABLE item ALTER id TYPE bigint; INSERT INTO item (id) VALUES (2 ^ 40)",
        ):
            streamed.assert_follow(statements)
        streamed.assert_verified()

    def test_a_truncate_empties_the_type(self, streamed):
        streamed.replicate("scratch", ["usual", "bare"])
        streamed.assert_follow("SELECT")
        streamed.assert_follow(
            "INSERT INTO scratch SELECT generate_series(21, 40); TRUNCATE scratch;"
            "INSERT INTO scratch SELECT generate_series(35, 50)"
        )
        streamed.assert_follow("TRUNCATE scratch")
        streamed.assert_verified()

    def test_logical_types_become_pythons_and_large_values_stay(self, streamed):
        streamed.replicate("typed", ["usual", "flat", "rewritten"])
        streamed.assert_become({(ID, DAY): TYPED})
        streamed.database.execute("UPDATE typed SET n = 1")
        streamed.assert_become({(ID, DAY): TYPED | {"n": 1}})
        streamed.database.execute(
            "ALTER TABLE typed ALTER n TYPE text; UPDATE typed SET day = day + 1"
        )
        later = DAY + timedelta(1)
        streamed.assert_become({(ID, later): TYPED | {"n": "1", "day": later}})
        for store in streamed.stores.values():
            assert str(rows_in(store, "typed")[ID, later]["price"]) == "-12.30"
        streamed.assert_verified()
