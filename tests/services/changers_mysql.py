"""The types and DDL of MySQL and MariaDB, for the random test."""

import json
import re

import pymysql

from tests.services.changers import KEYS, PARTITION_KEYS, Changer, any_text

SCHEMA = """
CREATE TABLE item (id int PRIMARY KEY, body text,
    price decimal(9,2), mood enum('sad','glad'), doc json);
CREATE TABLE stock (id int, shop varchar(9), body text, tags set('a','b'), PRIMARY KEY (shop, id));
CREATE TABLE account (id int PRIMARY KEY, score int, secret text, body text,
    mood enum('sad','glad'));
CREATE TABLE audited (id int PRIMARY KEY, body text, seen timestamp(2) NULL) CHARACTER SET latin1;
CREATE TABLE event (id int PRIMARY KEY, body text, amount int) PARTITION BY LIST (id DIV 10) (
    PARTITION event_0 VALUES IN (0), PARTITION event_1 VALUES IN (1),
    PARTITION event_2 VALUES IN (2));
CREATE TABLE late (id int PRIMARY KEY, body text, amount int);
CREATE TABLE later (id int PRIMARY KEY, score int, body text, mood enum('sad','glad'));
CREATE TABLE note (id serial, body text, PRIMARY KEY (id));
"""
LITERALS = {
    "int": lambda pick: pick.randrange(100),
    "bigint": lambda pick: pick.choice([7, -(2**40), 2**62]),
    "bigint unsigned": lambda pick: pick.choice([7, 2**64 - 1]),
    "decimal(9,2)": lambda pick: pick.randrange(-10_000, 10_000) / 100,
    "double": lambda pick: pick.random(),
    "text": any_text,
    "varchar(9)": lambda pick: pick.choice(["north", "blåbær", ""]),
    "date": lambda pick: f"2024-02-{pick.randint(1, 29)}",
    "time(3)": lambda pick: pick.choice(["-00:00:00.5", "838:59:59", "01:02:03.004"]),
    "timestamp(2)": lambda pick: f"2024-03-31 0{pick.randrange(9)}:30:00.25",
    "set('a','b')": lambda pick: pick.choice(["", "b", "a,b"]),
    "enum('sad','glad')": lambda pick: pick.choice(["sad", "glad"]),
    "enum('glad','sad')": lambda pick: pick.choice(["sad", "glad"]),
    "json": lambda pick: json.dumps({"n": pick.randrange(9), "list": [None, any_text(pick)]}),
    "tinyint(1)": lambda pick: pick.randrange(2),
}
_SYNTAX_ERROR = 1064


class MySQLChanger(Changer):
    SCHEMA = SCHEMA
    INSERT_IF_ABSENT = "INSERT IGNORE INTO {}"
    _is_migrating = False

    def migrate(self, action, table):
        """DDL commits, so each statement leaves a state of its own."""
        self._is_migrating = True
        self._run("COMMIT")
        self._tries(action, table)
        self._is_migrating = False
        self._run("BEGIN")

    def truncate(self, table):
        self._run(f"TRUNCATE {table}")

    def truncate_partition(self, _):
        self._run(f"ALTER TABLE event TRUNCATE PARTITION {self.pick.choice(self._partitions())}")

    def drop_partition(self, _):
        self._run(f"ALTER TABLE event DROP PARTITION {self.pick.choice(self._partitions())}")

    def add_partition(self, _):
        number = self.pick.randrange(KEYS // PARTITION_KEYS)
        self._run(
            f"ALTER TABLE event ADD PARTITION (PARTITION event_{number} VALUES IN ({number}))"
        )

    def exchange_partition(self, _):
        name, partition = self._new_name("outside"), self.pick.choice(self._partitions())
        self._run(f"CREATE TABLE {name} LIKE event")
        self._run(f"ALTER TABLE {name} REMOVE PARTITIONING")
        self._run(f"ALTER TABLE event EXCHANGE PARTITION {partition} WITH TABLE {name}")

    def replace_table(self, _):
        """As tools for online migrations do."""
        name = self._new_name("successor")
        self._run(f"CREATE TABLE {name} LIKE item")
        self.insert(name)
        self._run(f"RENAME TABLE item TO {self._new_name('former')}, {name} TO item")

    def rebuild(self, table):
        self._run(self.pick.choice(["OPTIMIZE TABLE {}", "ALTER TABLE {} FORCE"]).format(table))

    def add_hidden_column(self, table):
        """Each server has an index that adds one. MariaDB corrupts partitions that have it."""
        table = "item" if table == "event" else table
        name, key = self._new_name("hidden"), self._key(table)[0]
        parts = (
            f"UNIQUE {name} ({key}) USING HASH"
            if self.database.is_mariadb
            else f"INDEX {name} (({key} + 1))"
        )
        self._run(f"ALTER TABLE {table} ADD {parts}")

    def add_virtual_column(self, table):
        self._add(table, f"bigint AS ({self._key(table)[0]} + 3) VIRTUAL")

    def move_column(self, table):
        name = self._free_column(table, self._writable)
        self._run(f"ALTER TABLE {table} MODIFY {name} {self._columns(table)[name]} NULL FIRST")

    def retype(self, table):
        name = self._free_column(table, self._writable)
        kind = self.pick.choice([it for it in LITERALS if it != "tinyint(1)"])
        if self.pick.random() < 0.7:
            self._run(f"UPDATE {table} SET {name} = NULL")
        self._run(f"ALTER TABLE {table} MODIFY {name} {kind} NULL")

    def reorder_labels(self, _):
        kind = self.pick.choice(["enum('sad','glad')", "enum('glad','sad')"])
        self._run(f"ALTER TABLE account MODIFY mood {kind}")

    def convert_charset(self, _):
        self._run(
            f"ALTER TABLE late CONVERT TO CHARACTER SET {self.pick.choice(['latin1', 'utf16'])}"
        )

    def alter_parent(self, _):
        self._run("ALTER TABLE shelf ADD passing int FIRST")
        self._run(f"DELETE FROM shelf WHERE id = {self.pick.randrange(6)}")
        self._run("ALTER TABLE shelf DROP passing")

    TABLE_ACTIONS = (
        *Changer.TABLE_ACTIONS,
        *(truncate, truncate_partition, drop_partition, add_partition, exchange_partition),
        *(replace_table, rebuild, add_hidden_column, add_virtual_column, move_column),
        *(retype, retype, reorder_labels, convert_charset, alter_parent),
    )

    def _run(self, statement):
        super()._run(statement)
        if self._is_migrating:
            self._note()

    def _is_refusal(self, error):
        """A random statement may not fit the rows or the columns that there are."""
        code = error.args[0] if isinstance(error, pymysql.DatabaseError) else _SYNTAX_ERROR
        return code != _SYNTAX_ERROR and not 2000 <= code < 3000

    def _kinds(self):
        return list(LITERALS)

    def _with_default(self, kind):
        has_default = kind not in ("text", "json")
        return f"{kind} NULL DEFAULT {self._value(kind) if has_default else 'NULL'}"

    def _value(self, kind):
        if self.pick.random() < 0.1:
            return "NULL"
        return self.connection.escape(str(LITERALS[kind](self.pick)))

    def _columns(self, table, condition="true"):
        query = f"""SELECT COLUMN_NAME, COLUMN_TYPE FROM information_schema.COLUMNS
            WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{table}' AND {condition}
            ORDER BY ORDINAL_POSITION"""
        found = self.connection.execute(query).fetchall()
        spelt = {"longtext": "json", "mediumtext": "text"}
        return {name: spelt.get(it, re.sub(r"int\((11|20)\)", "int", it)) for name, it in found}

    def _writable(self, table):
        return self._columns(table, "EXTRA NOT LIKE '% GENERATED'")

    def _key(self, table):
        """Its first column is a whole number."""
        return list(self._columns(table, "COLUMN_KEY = 'PRI'"))

    def _partitions(self):
        ours = "TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'event'"
        return self._list(
            f"SELECT PARTITION_NAME FROM information_schema.PARTITIONS WHERE {ours} ORDER BY 1"
        )
