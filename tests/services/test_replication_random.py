"""Random changes to rows and tables. Every version must be a state that the database had.

One thread commits all transactions, and notes what SELECT * gives after each. The replicator runs
beside it, sometimes far behind. At the end, the versions must be among those notes, in order.
"""

import json
import time
import zlib
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from itertools import count, zip_longest
from random import Random

import psycopg
import pytest
from psycopg import errors

import corrie
from corrie.replication import Replicator, Table
from tests.rounds import rounds
from tests.services.replicating import (
    assert_replicated,
    every_state,
    published_rows,
    selected_rows,
    type_name,
)
from tests.services.servers import LogicalPostgres

SERVER = partial(LogicalPostgres, fsync="off")
SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE item (id int PRIMARY KEY, body text, price numeric(9, 2), mood mood, doc jsonb);
CREATE TABLE stock (id int, shop text, body text, tags text[], PRIMARY KEY (shop, id));
CREATE TABLE account (id int PRIMARY KEY, score int, secret text, body text, mood mood);
CREATE TABLE audited (id int PRIMARY KEY, body text, seen timestamptz);
ALTER TABLE audited REPLICA IDENTITY FULL;
CREATE TABLE event (id int PRIMARY KEY, body text, amount int) PARTITION BY RANGE (id);
CREATE TABLE event_0 PARTITION OF event FOR VALUES FROM (0) TO (10);
CREATE TABLE event_1 PARTITION OF event FOR VALUES FROM (10) TO (20);
CREATE TABLE event_2 PARTITION OF event FOR VALUES FROM (20) TO (30);
CREATE TABLE late (id int PRIMARY KEY, body text, amount int);
CREATE TABLE later (id int PRIMARY KEY, score int, body text, mood mood);
CREATE TABLE note (id serial PRIMARY KEY, body text);
"""
FIRST_TABLES = [
    "item",
    "stock",
    Table("account", exclude=["secret"], where="score >= 50"),
    "audited",
    "event",
    "note",
]
LATE_TABLES = ["late", Table("later", where="score % 2 = 0", type="Later")]
CHANGED_TABLES = ["item", "stock", "account", "audited", "event", "late", "later"]
"""`note` is left to the second connection, which then never waits for a lock."""
NAMED_IN_FILTERS = {"score", "secret"}
KEYS = 30
PARTITION_KEYS = 10

# A random statement may not fit the rows or the columns that there are.
REFUSALS = (
    psycopg.DataError,
    psycopg.IntegrityError,
    errors.CannotCoerce,
    errors.DependentObjectsStillExist,
    errors.FeatureNotSupported,
    errors.UnsafeNewEnumValueUsage,
)


def long_text(pick):
    """It does not compress, so it is stored out of line, and not logged while it is unchanged."""
    return pick.randbytes(2000).hex()


def any_text(pick):
    return pick.choice([long_text(pick), long_text(pick), "", "a\tb\\n\n", "blåbær", "NULL", "17"])


LITERALS = {
    "integer": lambda pick: pick.randrange(100),
    "bigint": lambda pick: pick.choice([7, -(2**40), 2**62]),
    "numeric(9,2)": lambda pick: pick.randrange(10_000) / 100,
    "double precision": lambda pick: pick.random(),
    "boolean": lambda pick: pick.random() < 0.5,
    "text": any_text,
    "text[]": lambda pick: pick.choice(["{}", '{a,NULL,"b,c"}', f"{{{long_text(pick)}}}"]),
    "jsonb": lambda pick: json.dumps({"n": pick.randrange(9), "list": [None, any_text(pick)]}),
    "date": lambda pick: f"2024-02-{pick.randint(1, 29)}",
    "timestamp with time zone": lambda pick: f"2024-03-31 0{pick.randrange(9)}:30:00.25+02",
}
VOLATILE_DEFAULTS = {
    "double precision": "random()",
    "text": "md5(random()::text)",
    "timestamp with time zone": "clock_timestamp()",
}
NEW_VALUES_OF_THE_SAME_TYPE = {"integer": "{} + 1", "text": "upper({})", "boolean": "NOT {}"}


class Changer:
    """Each action makes one random change, or raises IndexError if there is nothing to choose."""

    def __init__(self, connection, pick):
        self.connection, self.pick = connection, pick
        self.done = Counter()
        self._numbers = count()

    def transaction(self):
        with self.connection.transaction() as whole:
            for _ in range(self.pick.randint(1, 5)):
                actions = self.TABLE_ACTIONS if self.pick.random() < 0.12 else self.ROW_ACTIONS
                self.attempt(self.pick.choice(actions), self.pick.choice(CHANGED_TABLES))
            if self.pick.random() < 0.08:
                raise psycopg.Rollback(whole)

    def attempt(self, action, table):
        try:
            with self.connection.transaction():
                action(self, table)
                if self.pick.random() < 0.08:
                    raise psycopg.Rollback
                self.done[action] += 1
        except (IndexError, *REFUSALS):
            pass

    def insert(self, table):
        columns = self._writable(table)
        for key in self.pick.sample(range(KEYS), self.pick.randint(1, 8)):
            self._insert(table, {it: self._value(columns[it]) for it in columns}, key, table)

    def update(self, table):
        columns = self._writable(table)
        name = self.pick.choice([it for it in columns if it not in self._key(table)])
        self._run(f"UPDATE {table} SET {name} = {self._value(columns[name])} {self._some(table)}")

    def delete(self, table):
        self._run(f"DELETE FROM {table} {self._some(table)}")

    def change_key(self, table):
        """In `event`, this also moves rows between partitions."""
        name, *others = self._key(table)
        old, new = self.pick.choice(self._ids(table)), self.pick.randrange(KEYS)
        change = f"{others[0]} = 'west'" if others and new % 2 else f"{name} = {new}"
        self._run(f"UPDATE {table} SET {change} WHERE {name} = {old}")

    def swap_keys(self, table):
        name, ids = self._key(table)[0], self._ids(table)
        one, other = self.pick.choice(ids), self.pick.choice(ids)
        spare = self.pick.choice([it for it in range(KEYS) if it not in ids])
        for old, new in [(one, spare), (other, one), (spare, other)]:
            self._run(f"UPDATE {table} SET {name} = {new} WHERE {name} = {old}")

    def cross_the_filter(self, _):
        table = self.pick.choice(["account", "later"])
        self._run(f"UPDATE {table} SET score = 99 - score {self._some(table)}")

    def truncate(self, table):
        self._run(f"TRUNCATE {', '.join(sorted({table, self.pick.choice(CHANGED_TABLES)}))}")

    def truncate_partition(self, _):
        self._run(f"TRUNCATE {self.pick.choice(self._partitions())}")

    def detach(self, _):
        partition = self.pick.choice(self._partitions())
        self._run(f"ALTER TABLE event DETACH PARTITION {partition}")
        self._run(f"UPDATE {partition} SET {self._key('event')[0]} = -{self._key('event')[0]}")
        self._run(f"ALTER TABLE {partition} RENAME TO {self._new_name('detached')}")

    def drop_partition(self, _):
        self._run(f"DROP TABLE {self.pick.choice(self._partitions())}")

    def attach(self, _):
        number = self.pick.randrange(KEYS // PARTITION_KEYS)
        name, keys = f"event_{number}", range(number * PARTITION_KEYS, KEYS)[:PARTITION_KEYS]
        if name in self._partitions():
            self._run(f"DROP TABLE {name}")
        # The extra column gives the others numbers that are not the parent's.
        self._run(f"CREATE TABLE {name} (extra int, LIKE event INCLUDING GENERATED)")
        self._run(f"ALTER TABLE {name} DROP extra")
        columns = self._writable("event")
        for key in self.pick.sample(keys, 4):
            self._insert(name, {it: self._value(columns[it]) for it in columns}, key, "event")
        bounds = f"FROM ({keys.start}) TO ({keys.stop})"
        self._run(f"ALTER TABLE event ATTACH PARTITION {name} FOR VALUES {bounds}")

    def change_while_detached(self, _):
        name = self.pick.choice(self._partitions())
        query = f"SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE relname = '{name}'"
        (bounds,) = self._list(query)
        self._run(f"ALTER TABLE event DETACH PARTITION {name}")
        self._run(f"DELETE FROM {name} {self._some('event')}")
        self.update(name)
        self._run(f"ALTER TABLE event ATTACH PARTITION {name} {bounds}")

    def change_while_unlogged(self, _):
        name = self.pick.choice(self._partitions())
        self._run(f"ALTER TABLE {name} SET UNLOGGED")
        self.update(name)
        self._run(f"ALTER TABLE {name} SET LOGGED")

    def replace_table(self, _):
        self._run("CREATE TABLE successor (LIKE item INCLUDING ALL)")
        self.insert("successor")
        self._run("DROP TABLE item")
        self._run("ALTER TABLE successor RENAME TO item")

    def cluster(self, _):
        """It writes new files, with the same rows."""
        self._run("CLUSTER stock USING stock_pkey")

    def add_column(self, table):
        kind = self.pick.choice([*LITERALS, "mood"])
        self._add(table, f"{kind} DEFAULT {self._value(kind)}")

    def add_volatile_column(self, table):
        kind, default = self.pick.choice(list(VOLATILE_DEFAULTS.items()))
        self._add(table, f"{kind} DEFAULT {default}")

    def add_generated_column(self, table):
        self._add(table, f"bigint GENERATED ALWAYS AS ({self._key(table)[0]} * 2) STORED")

    def drop_column(self, table):
        self._run(f"ALTER TABLE {table} DROP {self._free_column(table)}")

    def replace_column(self, table):
        """Its name and type stay, so the log shows no change."""
        name = self._free_column(table)
        kind = self._columns(table)[name]
        self._run(f"ALTER TABLE {table} DROP {name}, ADD {name} {kind} DEFAULT {self._value(kind)}")

    def rename_column(self, table):
        name = self.pick.choice([it for it in self._columns(table) if it not in NAMED_IN_FILTERS])
        self._run(f"ALTER TABLE {table} RENAME {name} TO {self._new_name('renamed')}")

    def swap_column_names(self, table):
        one = self._free_column(table)
        other = self._free_column(table, but=one)
        for old, new in [(one, "spare"), (other, one), ("spare", other)]:
            self._run(f"ALTER TABLE {table} RENAME {old} TO {new}")

    def retype(self, table):
        name, kind = self._free_column(table, self._writable), self.pick.choice(list(LITERALS))
        value = self.pick.choice([f"{name}::text::{kind}", self._value(kind)])
        self._retype(table, name, kind, value)

    def retype_to_text(self, table):
        name = self._free_column(table, self._writable)
        self._retype(table, name, "text", f"{name}::text")

    def rewrite_column(self, table):
        columns = self._writable(table)
        name = self._free_column(table, self._writable)
        value = NEW_VALUES_OF_THE_SAME_TYPE.get(columns[name], "NULL").format(name)
        self._retype(table, name, columns[name], value)

    def widen_key(self, _):
        self._run(f"ALTER TABLE stock ALTER {self._key('stock')[0]} TYPE bigint")

    def add_label(self, _):
        self._run(f"ALTER TYPE mood ADD VALUE '{self._new_name('label')}'")

    def rename_label(self, _):
        old, new = self.pick.choice(self._labels()), self._new_name("label")
        self._run(f"ALTER TYPE mood RENAME VALUE '{old}' TO '{new}'")

    def rename_label_and_back(self, _):
        label = self.pick.choice(self._labels())
        self._run(f"ALTER TYPE mood RENAME VALUE '{label}' TO 'passing'")
        self._run("UPDATE account SET score = score")
        self._run(f"ALTER TYPE mood RENAME VALUE 'passing' TO '{label}'")

    # One that is listed several times is chosen more often.
    ROW_ACTIONS = (*[insert, update] * 3, delete, change_key, swap_keys, cross_the_filter)
    TABLE_ACTIONS = (
        *(truncate, truncate_partition, detach, drop_partition, attach, attach),
        *(add_column, add_volatile_column, add_generated_column, drop_column, replace_column),
        *(rename_column, swap_column_names, retype, retype_to_text, rewrite_column, widen_key),
        *(add_label, rename_label, rename_label_and_back),
        *(change_while_detached, change_while_unlogged, replace_table, cluster),
    )

    def _run(self, statement):
        print(f"{statement:.200}")  # pytest shows these if the test fails.
        self.connection.execute(statement)

    def _list(self, query):
        return [it for (it,) in self.connection.execute(query)]

    def _insert(self, table, values, key, parent):
        name, *others = self._key(parent)
        values |= {name: str(key)} | {it: self.pick.choice(["'north'", "'south'"]) for it in others}
        row = f"({', '.join(values)}) VALUES ({', '.join(values.values())})"
        if table != "event" or f"event_{key // PARTITION_KEYS}" in self._partitions():
            self._run(f"INSERT INTO {table} {row} ON CONFLICT DO NOTHING")

    def _add(self, table, definition):
        self._run(f"ALTER TABLE {table} ADD {self._new_name('added')} {definition}")

    def _retype(self, table, name, kind, value):
        changes = f"ALTER {name} DROP DEFAULT, ALTER {name} TYPE {kind} USING {value}"
        self._run(f"ALTER TABLE {table} {changes}")

    def _value(self, kind):
        if self.pick.random() < 0.1:
            return f"NULL::{kind}"
        text = self.pick.choice(self._labels()) if kind == "mood" else LITERALS[kind](self.pick)
        return f"'{text}'::{kind}"

    def _some(self, table):
        divisor = self.pick.choice([2, 5, 11])
        return f"WHERE {self._key(table)[0]} % {divisor} = {self.pick.randrange(divisor)}"

    def _columns(self, table, condition="true"):
        query = f"""SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped
            AND {condition} ORDER BY attnum"""
        return dict(self.connection.execute(query).fetchall())

    def _writable(self, table):
        return self._columns(table, "attgenerated = ''")

    def _key(self, table):
        """Its first column is a whole number."""
        return list(self._columns(table, "attnotnull"))

    def _free_column(self, table, among=None, but=None):
        fixed = {*NAMED_IN_FILTERS, *self._key(table), but}
        return self.pick.choice([it for it in (among or self._columns)(table) if it not in fixed])

    def _ids(self, table):
        return self._list(f"SELECT DISTINCT {self._key(table)[0]} FROM {table} ORDER BY 1")

    def _partitions(self):
        children = "SELECT inhrelid::regclass::text FROM pg_inherits"
        return self._list(f"{children} WHERE inhparent = 'event'::regclass ORDER BY 1")

    def _labels(self):
        return self._list("SELECT enumlabel FROM pg_enum ORDER BY enumsortorder")

    def _new_name(self, stem):
        return f"{stem}_{next(self._numbers)}"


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

    def note(self, connection):
        last = self._states[-1] if self._states else {}
        state = {}
        for table in [*FIRST_TABLES, *LATE_TABLES]:
            name, rows = type_name(table), comparable(selected_rows(connection, table))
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
    database.execute(SCHEMA)
    with ExitStack() as stack:
        changer = Changer(stack.enter_context(closing(database.connect())), pick)
        slow = stack.enter_context(closing(database.connect()))

        def start():
            return stack.enter_context(Replicator(database.url, store, tables, keep=1_000_000))

        def commit():
            changer.transaction()
            history.note(changer.connection)

        def end_slow_transaction():
            """A copy waits for every transaction that was open when it began."""
            if slow.info.transaction_status:
                slow.execute(pick.choice(["COMMIT", "COMMIT", "ROLLBACK"]))
                history.note(changer.connection)

        for table in CHANGED_TABLES * 3:
            changer.attempt(Changer.insert, table)
        history.note(changer.connection)
        replicator = start()
        consumer = stack.enter_context(corrie.Consumer(store, wait=False, timeout=600))

        for _ in range(rounds(120, 250)):
            commit()
            chance = pick.random()
            if chance < 0.15:
                if not slow.info.transaction_status:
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
                    commit()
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
    assert len(changer.done.keys() & set(Changer.TABLE_ACTIONS)) >= 10
