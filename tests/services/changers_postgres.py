"""PostgreSQL's own types and DDL, for the random test."""

import json

import psycopg
from psycopg import errors

from tests.services.changers import (
    CHANGED_TABLES,
    KEYS,
    PARTITION_KEYS,
    Changer,
    any_text,
    long_text,
)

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
# A random statement may not fit the rows or the columns that there are.
REFUSALS = (
    psycopg.DataError,
    psycopg.IntegrityError,
    errors.CannotCoerce,
    errors.DependentObjectsStillExist,
    errors.FeatureNotSupported,
    errors.UnsafeNewEnumValueUsage,
)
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


class PostgresChanger(Changer):
    SCHEMA = SCHEMA
    INSERT_IF_ABSENT = "INSERT INTO {} ON CONFLICT DO NOTHING"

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

    def add_volatile_column(self, table):
        kind, default = self.pick.choice(list(VOLATILE_DEFAULTS.items()))
        self._add(table, f"{kind} DEFAULT {default}")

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

    TABLE_ACTIONS = (
        *Changer.TABLE_ACTIONS,
        *(truncate, truncate_partition, detach, drop_partition, attach, attach),
        *(add_volatile_column, retype, retype_to_text, rewrite_column),
        *(add_label, rename_label, rename_label_and_back),
        *(change_while_detached, change_while_unlogged, replace_table, cluster),
    )

    def _is_refusal(self, error):
        return isinstance(error, REFUSALS)

    def _kinds(self):
        return [*LITERALS, "mood"]

    def _with_default(self, kind):
        return f"{kind} DEFAULT {self._value(kind)}"

    def _value(self, kind):
        if self.pick.random() < 0.1:
            return f"NULL::{kind}"
        text = self.pick.choice(self._labels()) if kind == "mood" else LITERALS[kind](self.pick)
        return f"'{text}'::{kind}"

    def _writable(self, table):
        return self._columns(table, "attgenerated = ''")

    def _key(self, table):
        """Its first column is a whole number."""
        return list(self._columns(table, "attnotnull"))

    def _retype(self, table, name, kind, value):
        changes = f"ALTER {name} DROP DEFAULT, ALTER {name} TYPE {kind} USING {value}"
        self._run(f"ALTER TABLE {table} {changes}")

    def _partitions(self):
        children = "SELECT inhrelid::regclass::text FROM pg_inherits"
        return self._list(f"{children} WHERE inhparent = 'event'::regclass ORDER BY 1")

    def _labels(self):
        return self._list("SELECT enumlabel FROM pg_enum ORDER BY enumsortorder")

    def _columns(self, table, condition="true"):
        query = f"""SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped
            AND {condition} ORDER BY attnum"""
        return dict(self.connection.execute(query).fetchall())
