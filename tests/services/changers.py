"""Random changes to rows and tables, in SQL that every server takes."""

from collections import Counter
from itertools import count

FAMILY = """
CREATE TABLE shelf (id int PRIMARY KEY);
CREATE TABLE box (id int PRIMARY KEY, shelf int, beside int,
    FOREIGN KEY (shelf) REFERENCES shelf (id) ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (beside) REFERENCES box (id) ON DELETE SET NULL);
CREATE TABLE part (box int, id int, spare int, PRIMARY KEY (box, id),
    FOREIGN KEY (box) REFERENCES box (id) ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (spare) REFERENCES shelf (id) ON DELETE SET NULL ON UPDATE SET NULL);
CREATE TABLE tag (id int PRIMARY KEY, box int, part int,
    FOREIGN KEY (box, part) REFERENCES part (box, id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE crate (id int PRIMARY KEY, box int,
    FOREIGN KEY (box) REFERENCES box (id) ON DELETE CASCADE);
CREATE TABLE seal (id int PRIMARY KEY, crate int,
    FOREIGN KEY (crate) REFERENCES crate (id) ON DELETE SET NULL ON UPDATE CASCADE);
"""
CHANGED_TABLES = ["item", "stock", "account", "audited", "event", "late", "later"]
"""`note` is left to the second connection, which then never waits for a lock."""
NAMED_IN_FILTERS = {"score", "secret"}
KEYS = 30
PARTITION_KEYS = 10


def long_text(pick):
    """It does not compress, so it is stored out of line, and not logged while it is unchanged."""
    return pick.randbytes(2000).hex()


def any_text(pick):
    return pick.choice([long_text(pick), long_text(pick), "", "a\tb\\n\n", "blåbær", "NULL", "17"])


class Changer:
    """Each action makes one random change, or raises IndexError if there is nothing to choose.

    A subclass has the server's own types and DDL. `note` is called after each commit.
    """

    def __init__(self, database, pick, note):
        self.database, self.pick, self._note = database, pick, note
        self.connection = database.connect()
        self.done = Counter()
        self._numbers = count()

    def transaction(self):
        self.connection.execute("BEGIN")
        for _ in range(self.pick.randint(1, 5)):
            table = self.pick.choice(CHANGED_TABLES)
            if self.pick.random() < 0.12:
                self.migrate(self.pick.choice(self.TABLE_ACTIONS), table)
            else:
                self.attempt(self.pick.choice(self.ROW_ACTIONS), table)
        self._run("ROLLBACK" if self.pick.random() < 0.08 else "COMMIT")
        self._note()

    def attempt(self, action, table):
        self.connection.execute("SAVEPOINT attempt")
        if not self._tries(action, table) or self.pick.random() < 0.08:
            self._run("ROLLBACK TO SAVEPOINT attempt")

    migrate = attempt

    def change_family(self, _):
        """Foreign keys cascade from `shelf`, which is not replicated, and through `crate`."""
        one, other, third = (self.pick.randrange(6) for _ in range(3))
        for table, row in {
            "shelf": f"{one}",
            "box": f"{other}, {one}, (SELECT max(id) FROM (SELECT id FROM box) AS boxes)",
            "crate": f"{third}, {other}",
            "part": f"{other}, {third}, {one}",
            "tag": f"{self.pick.randrange(KEYS)}, {other}, {third}",
            "seal": f"{self.pick.randrange(KEYS)}, {third}",
        }.items():
            self._run(self.INSERT_IF_ABSENT.format(f"{table} VALUES ({row})"))
        table, key = self.pick.choice(["shelf", "box", "box", "crate"]), self.pick.randrange(6)
        if (chance := self.pick.random()) < 0.3:
            self._run(f"DELETE FROM {table} WHERE id IN ({key}, {one + 3})")
        elif chance < 0.6:
            self._run(f"UPDATE {table} SET id = {self.pick.randrange(9)} WHERE id = {key}")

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

    def add_column(self, table):
        kind = self.pick.choice(self._kinds())
        self._add(table, self._with_default(kind))

    def add_generated_column(self, table):
        self._add(table, f"bigint GENERATED ALWAYS AS ({self._key(table)[0]} * 2) STORED")

    def drop_column(self, table):
        self._run(f"ALTER TABLE {table} DROP {self._free_column(table)}")

    def replace_column(self, table):
        """Its name and type stay, so the log shows no change."""
        name = self._free_column(table)
        kind = self._columns(table)[name]
        self._run(f"ALTER TABLE {table} DROP {name}, ADD {name} {self._with_default(kind)}")

    def rename_column(self, table):
        name = self.pick.choice([it for it in self._columns(table) if it not in NAMED_IN_FILTERS])
        self._run(f"ALTER TABLE {table} RENAME COLUMN {name} TO {self._new_name('renamed')}")

    def swap_column_names(self, table):
        one = self._free_column(table)
        other = self._free_column(table, but=one)
        for old, new in [(one, "spare"), (other, one), ("spare", other)]:
            self._run(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")

    def widen_key(self, _):
        self._run(self.database.retyping.format("stock", self._key("stock")[0], "bigint"))

    # One that is listed several times is chosen more often.
    ROW_ACTIONS = (
        *[insert, update, change_family] * 3,
        delete,
        change_key,
        swap_keys,
        cross_the_filter,
    )
    TABLE_ACTIONS = (
        add_column,
        add_generated_column,
        drop_column,
        replace_column,
        rename_column,
        swap_column_names,
        widen_key,
    )

    def _tries(self, action, table):
        try:
            action(self, table)
        except Exception as error:
            if not isinstance(error, IndexError) and not self._is_refusal(error):
                raise
            return False
        self.done[action] += 1
        return True

    def _run(self, statement):
        print(f"{statement:.200}")  # pytest shows these if the test fails.
        self.connection.execute(statement)

    def _insert(self, table, values, key, parent):
        name, *others = self._key(parent)
        values |= {name: str(key)} | {it: self.pick.choice(["'north'", "'south'"]) for it in others}
        row = f"({', '.join(values)}) VALUES ({', '.join(values.values())})"
        if table != "event" or f"event_{key // PARTITION_KEYS}" in self._partitions():
            self._run(self.INSERT_IF_ABSENT.format(f"{table} {row}"))

    def _list(self, query):
        return [it for (it,) in self.connection.execute(query)]

    def _add(self, table, definition):
        self._run(f"ALTER TABLE {table} ADD {self._new_name('added')} {definition}")

    def _some(self, table):
        divisor = self.pick.choice([2, 5, 11])
        return f"WHERE {self._key(table)[0]} % {divisor} = {self.pick.randrange(divisor)}"

    def _free_column(self, table, among=None, but=None):
        fixed = {*NAMED_IN_FILTERS, *self._key(table), but}
        return self.pick.choice([it for it in (among or self._columns)(table) if it not in fixed])

    def _ids(self, table):
        return self._list(f"SELECT DISTINCT {self._key(table)[0]} FROM {table} ORDER BY 1")

    def _new_name(self, stem):
        return f"{stem}_{next(self._numbers)}"
