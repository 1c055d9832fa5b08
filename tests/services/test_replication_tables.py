"""Real tables: their keys, their migrations, and the choice of columns and rows."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import corrie
from corrie.replication import Replicator, Table
from corrie.store.backends.opening import open_store
from corrie.store.format.head import read_head
from corrie.store.format.position import Checkpoint
from tests.services.dialects import EVERY_SERVER
from tests.services.replicating import (
    assert_replicated,
    current_state,
    wait_until,
)

SERVERS = EVERY_SERVER
LARGE = random.Random(1).randbytes(6000).hex()
"""It does not compress, so PostgreSQL stores it out of line."""


@pytest.mark.parametrize(
    ("kind", "first", "second", "key"),
    [
        ("numeric(9, 2)", "1.50", "2.50", Decimal("2.50")),
        ("date", "2026-01-01", "2026-01-02", date(2026, 1, 2)),
        ("{.moment_type}", "2026-01-01", "2026-01-02", datetime(2026, 1, 2, tzinfo=UTC)),
        ("{.bytes_type}", "a", "b", b"b"),
        ("varchar(9)", "blå", "BLÅ", "BLÅ"),
    ],
    ids=["decimal", "date", "moment", "bytes", "case"],
)
def test_a_row_is_found_by_its_key_of_any_type(database, replicating, kind, first, second, key):
    database.execute(
        f"CREATE TABLE t (n int, k {kind.format(database)}, v int, PRIMARY KEY (k, n));"
        f"INSERT INTO t VALUES (1, '{first}', 0), (2, '{first}', 0)"
    )
    with replicating("t") as (_, consumer):
        database.execute(
            f"DELETE FROM t WHERE n = 1; UPDATE t SET k = '{second}'; UPDATE t SET v = 5"
        )
        table = current_state(database, consumer)["t"]
    assert {key: it.v for key, it in table.items()} == {(key, 2): 5}
    assert database.copies() == 1


def test_rows_come_to_meet_the_condition_and_cease_to(database, replicating):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, k text, is_shown bool);"
        "INSERT INTO t VALUES (1, 'it''s', true), (2, 'it', false), (3, NULL, false)"
    )
    table = Table("t", where="t.is_shown AND k LIKE 'it%' -- why not", exclude="is_shown")
    with replicating(table) as (_, consumer):
        assert list(consumer.state["t"]) == [1]
        database.execute("UPDATE t SET is_shown = NOT is_shown")
        assert list(map(corrie.to_dict, current_state(database, consumer)["t"].values())) == [
            {"id": 2, "k": "it"}
        ]
    assert database.copies() == 1


def test_what_a_savepoint_undoes_never_shows(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with replicating("t") as (_, consumer):
        database.execute(
            "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s; INSERT INTO t VALUES (2);"
            "ROLLBACK TO SAVEPOINT s; INSERT INTO t VALUES (3); COMMIT"
        )
        assert sorted(current_state(database, consumer)["t"]) == [1, 3]
    assert database.copies() == 1


def test_foreign_keys_between_replicated_tables_are_in_the_checkpoint(database, replicating, store):
    database.execute("""
        CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE absent (id int PRIMARY KEY);
        CREATE TABLE b (id int PRIMARY KEY, x int, y int,
            FOREIGN KEY (x) REFERENCES a (id), FOREIGN KEY (y) REFERENCES absent (id))""")
    with replicating(Table("a", type="A"), "b"), open_store(store) as opened:
        checkpoint = Checkpoint.in_metadata(read_head(opened).metadata)
    assert checkpoint.foreign_keys == (("b", ("x",), "A", ("id",)),)


def test_a_copy_tells_its_progress(database, store, consumer):
    database.execute(
        f"CREATE TABLE t (id int PRIMARY KEY);INSERT INTO t SELECT n FROM {database.numbers(1, 50)}"
    )
    calls = []
    with Replicator(database.url, store, "t", progress=lambda *call: calls.append(call)):
        current_state(database, consumer)
    assert calls[-1] == ("t", 50, 50) and all(rows != total for _, rows, total in calls[:-1])


def test_the_other_tables_go_on_while_one_is_gone(database, replicating, caplog):
    database.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    with replicating("a", "b") as (_, consumer):
        database.execute("ALTER TABLE b RENAME TO c; INSERT INTO a VALUES (1)")
        assert "b" not in assert_replicated(database, consumer, ["a"])
        database.execute("INSERT INTO c VALUES (5)")
        database.execute("ALTER TABLE c RENAME TO b")
        assert_replicated(database, consumer, ["a", "b"])
    assert caplog.text.count("there is no table b, so the dataset goes on without it") == 1


def test_generated_columns_are_kept_current_without_a_copy(database, replicating):
    database.execute(
        f"""CREATE TABLE t (id int PRIMARY KEY, cents int, body text,
            price numeric(8, 1) GENERATED ALWAYS AS (cents / 100.0) STORED,
            is_long bool GENERATED ALWAYS AS (length(body) > cents) STORED);
        INSERT INTO t (id, cents, body) VALUES (1, 100, '{LARGE}'), (2, 900, NULL)"""
    )
    table = Table("t", exclude="cents", where="price > 2")
    with replicating(table) as (_, consumer):
        database.execute("UPDATE t SET cents = 255, body = body || 'x'")
        assert_replicated(database, consumer, [table])
        database.execute("UPDATE t SET cents = 99999 WHERE id = 1")
        assert assert_replicated(database, consumer, [table])["t"][1].price == Decimal("1000.0")
    assert database.copies() == 1


def test_an_excluded_column_never_reaches_the_store_even_if_renamed(
    database, replicating, tmp_path
):
    database.execute(
        "CREATE TABLE account (id int PRIMARY KEY, name text, password text);"
        "INSERT INTO account VALUES (1, 'visible', 'hunter2')"
    )
    tables = Table("account", exclude="password"), Table("account", columns="name", type="name")
    with replicating(*tables) as (_, consumer):
        for statements, fields in [
            ("UPDATE account SET password = 'hunter2!'", {"name"}),
            ("ALTER TABLE account RENAME COLUMN password TO hash", {"name"}),
            ("ALTER TABLE account RENAME COLUMN name TO title", {"title"}),
            ("ALTER TABLE account DROP hash, ADD password varchar(9) DEFAULT 'hunter2'", {"title"}),
        ]:
            database.execute(statements)
            state = current_state(database, consumer)
            assert [set(corrie.to_dict(state[it.type][1])) for it in tables] == [
                {"id", *fields}
            ] * 2
    stored = b"".join(it.read_bytes() for it in tmp_path.rglob("*") if it.is_file())
    assert b"visible" in stored and b"hunter2" not in stored


def test_a_choice_of_columns_follows_them_across_a_restart(database, replicating):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, a int, b int, hash text);"
        "INSERT INTO t VALUES (1, 2, 3, 'secret')"
    )
    tables = Table("t", exclude="hash"), Table("t", columns=["a", "b"], type="chosen")
    with replicating(*tables) as (_, consumer):
        database.execute("ALTER TABLE t DROP a; ALTER TABLE t RENAME COLUMN b TO c")
        current_state(database, consumer)
    database.execute("ALTER TABLE t RENAME COLUMN hash TO old_hash; ALTER TABLE t ADD hash text")
    with replicating(*tables) as (_, consumer):
        found = [corrie.to_dict(consumer.state[it.type][1]) for it in tables]
    assert found == [{"id": 1, "c": 3}] * 2


def test_names_are_only_names(database, replicating):
    database.execute(
        '''CREATE SCHEMA "My shop";
        CREATE TABLE "My shop"."it's ""100%"""
            ("select" int PRIMARY KEY, "a,b %s $1" text, "é" int)'''
    )
    where = f"{database.quoted('é')} % 2 = 1 AND {database.quoted('a,b %s $1')} > ''"
    table = Table('My shop.it\'s "100%"', where=where, type="odd")
    with replicating(table) as (_, consumer):
        database.execute(
            '''INSERT INTO "My shop"."it's ""100%""" VALUES (1, 'x', 1), (2, 'y', 2)'''
        )
        records = current_state(database, consumer)["odd"].values()
    assert list(map(corrie.to_dict, records)) == [{"select": 1, "a,b %s $1": "x", "é": 1}]


def test_only_the_table_that_changed_its_form_is_copied_again(database, replicating):
    database.execute(
        "CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY, n int);"
        "INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1)"
    )
    with replicating("a", "b") as (_, consumer):
        for harmless in [
            database.rebuilding.format("a"),
            "CREATE INDEX by_n ON a (n)",
            "ALTER TABLE b ALTER n SET DEFAULT 5",
            "CREATE TABLE c (a int, b int, FOREIGN KEY (a) REFERENCES a (id))",
        ]:
            database.execute(harmless)
            current_state(database, consumer)
        assert database.copies() == 2
        database.execute("ALTER TABLE a ADD extra varchar(9) DEFAULT 'x'; UPDATE b SET n = 2")
        wait_until(lambda: consumer.state["b"][1].n == 2)
        assert consumer.state["a"][1].extra == "x"
    database.execute(database.retyping.format("b", "n", "numeric(4, 1)"))
    with replicating("a", "b") as (_, consumer):
        assert repr(consumer.state["b"][1].n) == "Decimal('2.0')"
    assert database.copies() == 4


def test_a_migration_shows_without_any_write_after_it(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    with replicating("t") as (_, consumer):
        database.execute("ALTER TABLE t ADD n int DEFAULT 5")
        wait_until(lambda: corrie.to_dict(consumer.state["t"][1]) == {"id": 1, "n": 5})


def test_tables_join_and_leave_the_list(database, replicating):
    database.execute(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);"
        "CREATE TABLE keyless (n int); INSERT INTO b VALUES (1)"
    )
    with replicating("a") as (replicator, consumer):
        with pytest.raises(corrie.DataError, match=r"keyless`? has no primary key"):
            replicator.add_table("keyless")
        replicator.add_table("b")
        assert_replicated(database, consumer, ["a", "b"])
    with replicating("b") as (_, consumer):
        assert "a" not in consumer.state
    assert database.copies() == 2


def test_a_transaction_larger_than_a_chunk_is_one_version(database, replicating, tmp_path):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text);"
        f"INSERT INTO t VALUES (0, 0, '{LARGE}')"
    )
    with replicating("t") as (_, consumer):
        database.execute(
            "UPDATE t SET body = body || 'x';"
            f"INSERT INTO t (id) SELECT n FROM {database.numbers(1, 60_000)};"
            "DELETE FROM t WHERE id > 100; UPDATE t SET n = 1"
        )
        assert len(assert_replicated(database, consumer, ["t"])["t"]) == 101
    assert len(corrie.log(tmp_path / "store")) == 2
