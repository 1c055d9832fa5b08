"""Real tables: their types, their keys, their large values, and the choice of columns and rows."""

import math
import random
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import corrie
from corrie.replication import Replicator, Table
from tests.services.replicating import (
    LOGGING,
    assert_replicated,
    current_state,
    every_state,
    fresh_database,
    wait_until,
)
from tests.services.servers import LogicalPostgres

LARGE = random.Random(1).randbytes(6000).hex()
"""It does not compress, so it is TOASTed."""


def SERVER():
    return LogicalPostgres(**LOGGING, fsync="off")


@pytest.fixture
def database(server):
    with fresh_database(server) as database:
        yield database


@pytest.fixture
def replicating(database, tmp_path):
    @contextmanager
    def replicating(*tables):
        with (
            Replicator(database.url, tmp_path / "store", tables) as replicator,
            corrie.Consumer(tmp_path / "store", wait=False) as consumer,
        ):
            current_state(database, consumer)
            yield replicator, consumer

    return replicating


ODD_TEXT = '\ufeffa,"b"\r\n\\N \\. {é😀}'
VALUES = [
    ("bool", "true", True),
    ("smallint", "-32768", -32768),
    ("int", "-2147483648", -(2**31)),
    ("bigint", "-9223372036854775808", -(2**63)),
    ("real", "0.5", 0.5),
    ("float8", "0.1", 0.1),
    ("float8", "-Infinity", -math.inf),
    ("numeric", "1.50", Decimal("1.50")),
    ("numeric", "0.00000001", Decimal("1E-8")),
    ("numeric", "9" * 60, Decimal("9" * 60)),
    ("numeric", "Infinity", Decimal("Infinity")),
    ("text", ODD_TEXT, ODD_TEXT),
    ("text", "", ""),
    ("text", "NULL", "NULL"),
    ("char(3)", "a", "a  "),
    ("bytea", "\\x00ff", b"\0\xff"),
    ("bytea", "", b""),
    ("uuid", str(UUID(int=2**128 - 5)), UUID(int=2**128 - 5)),
    ("date", "0099-02-03", date(99, 2, 3)),
    ("date", "infinity", date.max),
    ("time", "01:02:03.5", time(1, 2, 3, 500_000)),
    ("timetz", "01:02+05:30", time(1, 2, tzinfo=timezone(timedelta(minutes=330)))),
    ("timestamp", "2026-01-02 03:04:05.000006", datetime(2026, 1, 2, 3, 4, 5, 6)),
    ("timestamptz", "2026-01-02 03:04+02", datetime(2026, 1, 2, 1, 4, tzinfo=UTC)),
    ("timestamptz", "-infinity", datetime.min.replace(tzinfo=UTC)),
    ("interval", "1 year 2 mons -3 days -100:00:00.25", timedelta(422, -360_000.25)),
    ("interval", "0", timedelta(0)),
    ("json", '{"a": [1, 2.5, null]}', {"a": [1, 2.5, None]}),
    ("jsonb", '"text"', "text"),
    ("inet", "10.0.0.1/8", "10.0.0.1/8"),
    ("int4range", "[1,5)", "[1,5)"),
    ("mood", "glad", "glad"),
    ("price", "2.5", Decimal("2.50")),
    ("pair", '(1,"a b")', '(1,"a b")'),
]
TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE DOMAIN amount AS numeric(10, 2);
    CREATE DOMAIN price AS amount CHECK (VALUE > 0);
    CREATE TYPE pair AS (number int, name text)"""


def test_values_are_the_same_from_a_copy_and_from_the_log(database, replicating):
    forms = {"one": ("", "{}"), "many": ("[]", "ARRAY[{}, NULL]"), "rows": ("[][]", "ARRAY[[{}]]")}
    columns, texts, expected = [], [], {}
    for number, (kind, text, value) in enumerate(VALUES):
        for form, (suffix, pattern) in forms.items():
            columns.append(f"{form}{number} {kind}{suffix}")
            texts.append(pattern.format(f"$${text}$$::{kind}"))
        expected |= {f"one{number}": value, f"many{number}": [value, None]}
        expected[f"rows{number}"] = [[value]]
    database.execute(f"{TYPES}; CREATE TABLE t (id int PRIMARY KEY, {', '.join(columns)})")
    for setting in ("DateStyle = German", "TimeZone = 'Asia/Tokyo'", "bytea_output = escape"):
        database.execute(f"ALTER DATABASE {database.name} SET {setting}")
    insert = f"INSERT INTO t VALUES (%d, {', '.join(texts)}); INSERT INTO t VALUES (%d)"
    database.execute(insert % (1, 2))
    with replicating("t") as (_, consumer):
        database.execute(insert % (3, 4))
        table = current_state(database, consumer)["t"]
    for key in (1, 3):
        assert corrie.to_dict(table[key]) == {"id": key, **expected}
        assert corrie.to_dict(table[key + 1]) == {"id": key + 1, **dict.fromkeys(expected)}
        assert str(table[key].one7) == "1.50"
    assert database.copies() == 1


@pytest.mark.parametrize(
    ("kind", "first", "second", "key"),
    [
        ("uuid", UUID(int=1), UUID(int=2), UUID(int=2)),
        ("numeric", "1.50", "2.50", Decimal("2.50")),
        ("date", "2026-01-01", "2026-01-02", date(2026, 1, 2)),
        ("timestamptz", "2026-01-01Z", "2026-01-02Z", datetime(2026, 1, 2, tzinfo=UTC)),
        ("bytea", "a", "b", b"b"),
        ("int[]", "{1}", "{1,2}", "{1,2}"),
        ("text", LARGE[:2500], LARGE[1:2501], LARGE[1:2501]),
    ],
    ids=lambda it: str(it)[:12],
)
def test_a_row_is_found_by_its_key_of_any_type(database, replicating, kind, first, second, key):
    database.execute(
        f"CREATE TABLE t (n int, k {kind}, v int, PRIMARY KEY (k, n) INCLUDE (v));"
        f"INSERT INTO t VALUES (1, '{first}'), (2, '{first}')"
    )
    with replicating("t") as (_, consumer):
        database.execute(
            f"DELETE FROM t WHERE n = 1; UPDATE t SET k = '{second}'; UPDATE t SET v = 5"
        )
        table = current_state(database, consumer)["t"]
    assert {key: it.v for key, it in table.items()} == {(key, 2): 5}


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_large_values_that_an_update_leaves_alone_are_kept(database, replicating, identity):
    database.execute(
        f"""CREATE TABLE t (id int PRIMARY KEY, n int, a text, b bytea, c jsonb, d text[]);
        ALTER TABLE t REPLICA IDENTITY {identity};
        INSERT INTO t SELECT id, 0, v, v::bytea, jsonb_build_object('v', v),
            ARRAY[v, 'a "b\\', NULL]
        FROM generate_series(1, 3) id, concat(id, '{LARGE}') v"""
    )
    with replicating("t") as (_, consumer):
        for statements in [
            "UPDATE t SET n = 1",
            "UPDATE t SET id = 9 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2;"
            "UPDATE t SET id = 2 WHERE id = 9; UPDATE t SET n = 2",
            "UPDATE t SET a = a || 'x'; UPDATE t SET id = id + 10; UPDATE t SET c = NULL",
        ]:
            database.execute(statements)
            assert_replicated(database, consumer, ["t"])
    assert database.copies() == 1


def test_a_row_that_comes_to_meet_the_condition_brings_its_large_values(database, replicating):
    database.execute(
        "CREATE TABLE t (id int, k text, n int, is_shown bool, body text, PRIMARY KEY (id, k));"
        f"INSERT INTO t SELECT id, 'it''s', 0, id = 1, id || '{LARGE}' "
        "FROM generate_series(1, 3) id"
    )
    table = Table("t", where="t.is_shown AND k LIKE 'it%' -- why not", exclude="is_shown")
    with replicating(table) as (_, consumer):
        database.execute("UPDATE t SET n = 1")
        assert len(assert_replicated(database, consumer, [table])["t"]) == 1
        assert database.copies() == 1
        database.execute("UPDATE t SET is_shown = NOT is_shown")
        assert len(assert_replicated(database, consumer, [table])["t"]) == 2
        assert database.copies() == 1
        database.execute("BEGIN; SAVEPOINT s; UPDATE t SET is_shown = true; COMMIT")
        assert len(assert_replicated(database, consumer, [table])["t"]) == 3


def test_a_condition_may_test_the_whole_row(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, n int)")
    table = Table("t", columns="id", where="t IS NOT NULL")
    with replicating(table) as (_, consumer):
        database.execute("INSERT INTO t VALUES (1, 1), (2, NULL)")
        assert list(current_state(database, consumer)["t"]) == [1]


def test_keys_may_repeat_while_a_migration_renumbers_them(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    with replicating("t") as (_, consumer):
        database.execute(
            "ALTER TABLE t REPLICA IDENTITY FULL, DROP CONSTRAINT t_pkey; UPDATE t SET id = id + 1;"
            "ALTER TABLE t ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT"
        )
        assert sorted(current_state(database, consumer)["t"]) == [2, 3]


def test_the_other_tables_go_on_while_one_is_gone(database, replicating, caplog):
    database.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL)")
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
        INSERT INTO t VALUES (1, 100, '{LARGE}'), (2, 900, NULL)"""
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
            ("ALTER TABLE account RENAME password TO hash", {"name"}),
            ("ALTER TABLE account RENAME name TO title", {"title"}),
            ("ALTER TABLE account DROP hash, ADD password text DEFAULT 'hunter2'", {"title"}),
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
        database.execute("ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO c")
        current_state(database, consumer)
    database.execute("ALTER TABLE t RENAME hash TO old_hash; ALTER TABLE t ADD hash text")
    with replicating(*tables) as (_, consumer):
        found = [corrie.to_dict(consumer.state[it.type][1]) for it in tables]
    assert found == [{"id": 1, "c": 3}] * 2


@pytest.mark.parametrize(
    ("kind", "value", "change", "changed"),
    [
        ("ENUM ('sad')", "sad", "RENAME VALUE 'sad' TO 'low'", "low"),
        ("(x int)", "(1)", "ADD ATTRIBUTE y int", "(1,)"),
    ],
    ids=["enum", "composite"],
)
def test_a_type_that_is_altered_during_a_copy_does_not_show_early(
    database, tmp_path, kind, value, change, changed
):
    database.execute(f"""
        CREATE TYPE own AS {kind};
        CREATE TABLE a (id int PRIMARY KEY, m own); INSERT INTO a VALUES (1, '{value}');
        CREATE TABLE b (id int PRIMARY KEY, m own); INSERT INTO b VALUES (1, '{value}')""")
    changes = [f"ALTER TYPE own {change}"]

    def alter_once(name, rows, total):
        if rows == total and changes:
            database.execute(changes.pop())

    with (
        Replicator(database.url, tmp_path, ["a", "b"], progress=alter_once),
        corrie.Consumer(tmp_path, wait=False) as consumer,
    ):
        current_state(database, consumer)
    assert {it[name][1].m for it in every_state(tmp_path) for name in "ab"} == {changed}


@pytest.mark.parametrize(
    "statements",
    [
        "ALTER TABLE t DETACH PARTITION p; {}; ALTER TABLE t ATTACH PARTITION p DEFAULT",
        "ALTER TABLE p SET UNLOGGED; {}; ALTER TABLE p SET LOGGED",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'x'; {}; ALTER TYPE mood RENAME VALUE 'x' TO 'sad'",
    ],
    ids=["detached", "unlogged", "label"],
)
def test_ddl_that_is_undone_at_once_hides_no_change(database, replicating, statements):
    database.execute(
        f"{TYPES}; CREATE TABLE t (id int PRIMARY KEY, n int, m mood) PARTITION BY LIST (id);"
        "CREATE TABLE p PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 1, 'sad')"
    )
    with replicating("t") as (_, consumer):
        database.execute(statements.format("UPDATE p SET n = 2"))
        assert_replicated(database, consumer, ["t"])


def test_names_are_only_names(database, replicating):
    database.execute(
        '''CREATE SCHEMA "My shop";
        CREATE TABLE "My shop"."it's ""100%"""
            ("select" int PRIMARY KEY, "a,b %s $1" text, "é" int)'''
    )
    table = Table('My shop.it\'s "100%"', where='"é" % 2 = 1 AND "a,b %s $1" > \'\'', type="odd")
    with replicating(table) as (_, consumer):
        database.execute(
            '''INSERT INTO "My shop"."it's ""100%""" VALUES (1, 'x', 1), (2, 'y', 2)'''
        )
        records = current_state(database, consumer)["odd"].values()
    assert list(map(corrie.to_dict, records)) == [{"select": 1, "a,b %s $1": "x", "é": 1}]


def test_only_the_table_that_changed_its_form_is_copied_again(database, replicating):
    database.execute(
        "CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (LIKE a INCLUDING ALL);"
        "INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1)"
    )
    with replicating("a", "b") as (_, consumer):
        for harmless in [
            "VACUUM FULL a",
            "CREATE INDEX ON a (n)",
            "ALTER TABLE b ALTER n SET NOT NULL",
        ]:
            database.execute(harmless)
            current_state(database, consumer)
        assert database.copies() == 2
        database.execute("ALTER TABLE a ADD extra text DEFAULT 'x'; UPDATE b SET n = 2")
        wait_until(lambda: consumer.state["b"][1].n == 2)
        assert consumer.state["a"][1].extra == "x"
    database.execute("ALTER TABLE b ALTER n TYPE int USING n * 10")
    with replicating("a", "b") as (_, consumer):
        assert consumer.state["b"][1].n == 20
    assert database.copies() == 4


def test_a_migration_shows_without_any_write_after_it(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    with replicating("t") as (_, consumer):
        database.execute("ALTER TABLE t ADD n int DEFAULT 5")
        wait_until(lambda: corrie.to_dict(consumer.state["t"][1]) == {"id": 1, "n": 5})


def test_tables_join_and_leave_the_list(database, replicating):
    database.execute(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL);"
        "CREATE TABLE keyless (n int); INSERT INTO b VALUES (1)"
    )
    with replicating("a") as (replicator, consumer):
        with pytest.raises(corrie.DataError, match="keyless has no primary key"):
            replicator.add_table("keyless")
        replicator.add_table("b")
        assert_replicated(database, consumer, ["a", "b"])
    with replicating("b") as (_, consumer):
        assert "a" not in consumer.state
    assert database.query("SELECT tablename FROM pg_publication_tables") == [("b",)]
    assert database.copies() == 2


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        ("date", "0044-03-15 BC", "t.v has a value that cannot be stored"),
        ("int[]", "{{1}}", "an array has 2 dimension(s), but its column declares 1"),
        ("jsonb", "[" * 2000 + "]" * 2000, "t.v"),
    ],
    ids=["date", "array", "json"],
)
def test_a_value_that_cannot_be_stored_holds_things_up_until_it_is_mended(
    database, replicating, kind, value, cause
):
    database.execute(f"CREATE TABLE t (id int PRIMARY KEY, v {kind})")
    with replicating("t") as (replicator, consumer):
        database.execute(f"INSERT INTO t VALUES (1, '{value}'), (2, NULL)")
        assert cause in wait_until(lambda: replicator.metrics().error)
        assert len(consumer.state["t"]) == 0
        database.execute("UPDATE t SET v = NULL")
        assert_replicated(database, consumer, ["t"])
        wait_until(lambda: replicator.metrics().error is None)


def test_being_held_up_behind_a_backlog_never_looks_like_success(database, replicating, caplog):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, secret text); CREATE TABLE other (n int)")
    with replicating(Table("t", exclude="secret", where="secret::int > 0")) as (replicator, _):
        database.execute(
            "INSERT INTO other SELECT generate_series(1, 100000);"
            "INSERT INTO t VALUES (1, 'hunter2')"
        )
        wait_until(lambda: replicator.metrics().consecutive_failures >= 3)
        assert "test its condition" in replicator.metrics().error
    assert "goes on" not in caplog.text and "hunter2" not in caplog.text


def test_a_transaction_larger_than_a_chunk_is_one_version(database, replicating, tmp_path):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text);"
        f"INSERT INTO t VALUES (0, 0, '{LARGE}')"
    )
    with replicating("t") as (_, consumer):
        database.execute(
            "UPDATE t SET body = body || 'x'; INSERT INTO t SELECT generate_series(1, 60000);"
            "DELETE FROM t WHERE id > 100; UPDATE t SET n = 1"
        )
        assert len(assert_replicated(database, consumer, ["t"])["t"]) == 101
    assert len(corrie.log(tmp_path / "store")) == 2
