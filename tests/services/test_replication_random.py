"""Random changes to rows and tables. Every version must be a state that the database had.

One thread commits all transactions, and notes what SELECT * gives after each. The replicator runs
beside it, sometimes far behind. At the end, the versions must be among those notes, in order.
"""

import json
import time
import zlib
from contextlib import ExitStack, closing
from itertools import zip_longest
from random import Random

import pytest

import corrie
from corrie.replication import Replicator, Table
from tests.rounds import rounds
from tests.services.changers import CHANGED_TABLES, FAMILY, Changer
from tests.services.changers_mysql import MySQLChanger
from tests.services.changers_postgres import PostgresChanger
from tests.services.dialects import EVERY_SERVER, MySQLDatabase, PostgresDatabase
from tests.services.replicating import (
    assert_replicated,
    every_state,
    published_rows,
    selected_rows,
    type_name,
)

SERVERS = EVERY_SERVER
CHANGERS = {PostgresDatabase: PostgresChanger, MySQLDatabase: MySQLChanger}
FIRST_TABLES = [
    "item",
    "stock",
    Table("account", exclude=["secret"], where="score >= 50"),
    "audited",
    "event",
    "note",
    "box",
    "part",
    "tag",
    "seal",
]
LATE_TABLES = ["late", Table("later", where="score % 2 = 0", type="Later")]


def comparable(rows):
    """With types, as Python would take 1, 1.0, True and Decimal(1) for one value."""
    return [{name: (type(it).__name__, shortened(it)) for name, it in row.items()} for row in rows]


def shortened(value):
    text = json.dumps(value, sort_keys=True) if isinstance(value, dict | list | str) else ""
    return f"{text[:20]}... {zlib.crc32(text.encode())}" if len(text) > 60 else value


class History:
    """The states that the database has had."""

    def __init__(self):
        self._states = []

    def note(self, database, connection):
        last = self._states[-1] if self._states else {}
        state = {}
        for table in [*FIRST_TABLES, *LATE_TABLES]:
            name, rows = type_name(table), comparable(selected_rows(database, connection, table))
            state[name] = last[name] if rows == last.get(name) else rows  # To save memory.
        print(f"-- state {len(self._states)}")
        self._states.append(state)

    def assert_has_in_order(self, states):
        start, required = 0, set(map(type_name, FIRST_TABLES))
        for state in states:
            required |= {it for it in map(type_name, LATE_TABLES) if it in state}
            published = {name: comparable(published_rows(state, name)) for name in required}
            wrong = []
            for number in range(start, len(self._states)):
                names = [it for it in required if published[it] != self._states[number][it]]
                wrong.append((len(names), number, names))
                if not names:
                    break
            _, start, names = min(wrong)
            for name in names:
                place = f"{name} in version {state.version}, beside the nearest state, {start}"
                for ours, theirs in zip_longest(published[name], self._states[start][name]):
                    assert ours == theirs, place


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(rounds(1, 60)))
def test_every_version_is_a_state_that_the_database_had(server, database, tmp_path, seed):
    pick, history, store = Random(seed), History(), tmp_path / "store"
    tables, late = list(FIRST_TABLES), list(LATE_TABLES)
    with ExitStack() as stack:

        def note():
            history.note(database, changer.connection)

        changer = CHANGERS[type(database)](database, pick, note)
        stack.enter_context(closing(changer.connection))
        database.execute(changer.SCHEMA + FAMILY.strip())
        is_slow_open = False
        slow = stack.enter_context(closing(database.connect()))

        def start():
            return stack.enter_context(Replicator(database.url, store, tables, keep=1_000_000))

        def end_slow_transaction():
            """In PostgreSQL, a copy waits for every transaction that was open when it began."""
            nonlocal is_slow_open
            if is_slow_open:
                is_slow_open = False
                slow.execute(pick.choice(["COMMIT", "COMMIT", "ROLLBACK"]))
                note()

        for table in CHANGED_TABLES * 3:
            changer.insert(table)
        note()
        replicator = start()
        consumer = stack.enter_context(corrie.Consumer(store, wait=False, timeout=600))

        for _ in range(rounds(120, 250)):
            changer.transaction()
            chance = pick.random()
            if chance < 0.15:
                if not is_slow_open:
                    is_slow_open = True
                    slow.execute("BEGIN")
                slow.execute("INSERT INTO note (body) VALUES ('begun before others')")
            elif chance < 0.40:
                end_slow_transaction()
                time.sleep(pick.uniform(0, 0.03))
            elif chance < 0.55:
                end_slow_transaction()
                assert_replicated(database, consumer, tables)
            elif chance < 0.57 and late:
                end_slow_transaction()
                print("-- add_table")
                tables.append(late.pop())
                replicator.add_table(tables[-1])
            elif chance < 0.60:
                end_slow_transaction()
                print("-- the replicator stops")
                replicator.close()
                for _ in range(pick.randrange(6)):
                    changer.transaction()
                print("-- the replicator starts")
                replicator = start()
            elif chance < 0.605:
                end_slow_transaction()
                print("-- the server restarts")
                server.restart(pick.choice(["fast", "immediate"]))
                changer.connection = stack.enter_context(closing(database.connect()))
                slow = stack.enter_context(closing(database.connect()))

        end_slow_transaction()
        assert_replicated(database, consumer, tables)
        assert replicator.verify() == []
    history.assert_has_in_order(every_state(store))
    assert changer.done.keys() >= set(Changer.ROW_ACTIONS)
    assert len(changer.done.keys() & set(changer.TABLE_ACTIONS)) >= 10
