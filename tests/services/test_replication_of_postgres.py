"""What only PostgreSQL has: its types, TOAST, replica identities, roles, slots and publications."""

import math
import random
import re
import shutil
from datetime import UTC, date, datetime, timedelta, timezone
from datetime import time as clock
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import psycopg
import pytest

import corrie
from corrie.replication import Replicator, Table, position
from tests.services.dialects import POSTGRES, database_on
from tests.services.replicating import (
    assert_refused_before_anything_is_made,
    assert_replicated,
    current_state,
    every_state,
    wait_until,
)
from tests.services.servers import (
    LogicalPostgres,
    new_name,
)

SERVER = POSTGRES
LARGE = random.Random(1).randbytes(6000).hex()
"""It does not compress, so it is TOASTed."""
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
    ("time", "01:02:03.5", clock(1, 2, 3, 500_000)),
    ("timetz", "01:02+05:30", clock(1, 2, tzinfo=timezone(timedelta(minutes=330)))),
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
        ("int[]", "{1}", "{1,2}", "{1,2}"),
        ("text", LARGE[:2500], LARGE[1:2501], LARGE[1:2501]),
    ],
    ids=lambda it: str(it)[:12],
)
def test_a_row_is_found_by_an_unusual_key(database, replicating, kind, first, second, key):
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


def test_a_column_that_is_rewritten_as_the_same_type_is_copied(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 2)")
    with replicating("t") as (_, consumer):
        database.execute("ALTER TABLE t ALTER n SET NOT NULL")
        current_state(database, consumer)
    database.execute("ALTER TABLE t ALTER n TYPE int USING n * 10")
    with replicating("t") as (_, consumer):
        assert consumer.state["t"][1].n == 20
    assert database.copies() == 2


def test_a_table_that_leaves_the_list_leaves_the_publication(database, replicating):
    database.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    for tables in ("ab", "b"):
        with replicating(*tables):
            published = database.query("SELECT tablename FROM pg_publication_tables ORDER BY 1")
        assert published == [(it,) for it in tables]


@pytest.mark.parametrize(
    ("statements", "table", "message"),
    [
        (
            "CREATE TABLE t (n int PRIMARY KEY DEFERRABLE)",
            "t",
            "deferrable.*DROP CONSTRAINT t_pkey",
        ),
        ("ALTER TABLE product REPLICA IDENTITY NOTHING", "product", "REPLICA IDENTITY DEFAULT"),
        (
            "CREATE TABLE t (n int PRIMARY KEY) PARTITION BY LIST (n);"
            "CREATE TABLE part PARTITION OF t DEFAULT; ALTER TABLE part REPLICA IDENTITY NOTHING",
            "t",
            "replica identity of public.part lacks its key",
        ),
        ("CREATE UNLOGGED TABLE t (n int PRIMARY KEY)", "t", "SET LOGGED"),
        ("SELECT", Table("product", where="stok > 0"), 'column "stok" does not exist'),
        ("SELECT", Table("product", where="stock > random()"), "IMMUTABLE"),
        ("SELECT", Table("product", where="id IN (SELECT 1)"), "subquery"),
        ("SELECT", Table("product", where="true); DROP TABLE product; SELECT (1"), "multiple"),
    ],
    ids=lambda it: it[:30] if isinstance(it, str) else "table",
)
@pytest.mark.usefixtures("products")
def test_an_unfit_table_is_refused_before_anything_is_made(
    database, store, statements, table, message
):
    assert_refused_before_anything_is_made(database, store, statements, table, message)


@pytest.mark.usefixtures("products")
def test_a_table_that_lost_its_key_meanwhile_is_withdrawn_at_the_start(
    database, store, consumer, run
):
    with Replicator(database.url, store, "product"):
        current_state(database, consumer)
    database.execute("ALTER TABLE product DROP CONSTRAINT product_pkey")
    assert "DROP TABLE public.product;" in run("--table=product", "--check", exit_code=1)
    assert "has no primary key" in run("--table=product", exit_code=1)
    database.execute("UPDATE product SET stock = 0")


@pytest.mark.usefixtures("products")
def test_a_start_does_not_deadlock_a_migration(database, store, consumer):
    database.execute("CREATE TABLE other (id int PRIMARY KEY)")
    with psycopg.connect(database.url) as migration:
        migration.execute("ALTER TABLE other ADD n int")
        with Replicator(database.url, store, ["product", "other"]) as replicator:
            wait_until(lambda: database.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            migration.execute("SET lock_timeout = '500ms'; ALTER TABLE product ADD n int")
            migration.commit()
            assert current_state(database, consumer)["product"][1].n is None
            assert replicator.metrics().failures == 0


@pytest.mark.usefixtures("products")
def test_a_new_name_drops_the_old_slot_unless_the_store_is_a_copy(database, store, tmp_path):
    def replicate(folder, name):
        replicator = Replicator(database.url, folder, "product", name=name)
        with replicator, corrie.Consumer(folder, wait=False) as consumer:
            current_state(database, consumer)

    replicate(store, "one")
    replicate(store, "two")
    assert database.made() == ["two", ("two",)]
    shutil.copytree(store, copy := tmp_path / "copy")
    problems = Replicator(database.url, copy, "product").check()
    assert any(f"was made for the store {store}" in it.message for it in problems)
    replicate(copy, "three")
    assert sorted(database.slots()) == ["three", "two"]
    assert "reading the slot two" in str(Replicator(database.url, copy, "product").check())


@pytest.mark.usefixtures("products")
def test_the_statements_that_check_prints_mend_what_a_role_lacks(server, database, run):
    owner, role = new_name(), new_name()
    database.execute(
        f"CREATE ROLE {owner}; CREATE ROLE {role} LOGIN PASSWORD 'pw';"
        f"ALTER TABLE product OWNER TO {owner}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    )
    url = f"postgresql://{role}:pw@127.0.0.1:{server.port}/{database.name}"
    for lacks in (["may not replicate", "may not create", "only the owner"], ["row security"]):
        lines = run("--table=product", "--check", url=url, exit_code=1).splitlines()
        errors = [number for number, line in enumerate(lines) if line.startswith("error: ")]
        for lack, number in zip(lacks, errors, strict=True):
            assert lack in lines[number]
            database.execute(lines[number + 1])
    output = run("--table=product", "--check", url=url)
    assert "ready to replicate" in output and "warning: nothing bounds the log" in output
    assert database.made() == []


def test_check_says_what_a_server_lacks(store):
    with LogicalPostgres(
        wal_level="replica", max_replication_slots=1, synchronous_standby_names="a, *"
    ) as server:
        problems = Replicator(server.database_url(), store, []).check()
        assert [it.remedy.split(";")[0] for it in problems if it.is_fatal] == [
            "ALTER SYSTEM SET wal_level = logical",
            "ALTER SYSTEM SET max_replication_slots = 2",
            "list only the standbys there, by their own names",
        ]


@pytest.mark.usefixtures("products")
def test_the_slot_of_another_program_is_left_alone(database, run):
    database.execute("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    assert "something else has a slot" in run("--table=product", "--name=theirs", exit_code=1)
    assert "did not make theirs" in run("--drop", "--name=theirs", exit_code=1)
    assert database.slots() == ["theirs"]


def test_a_log_that_the_server_cannot_decode_is_left_behind(server, store, consumer):
    database = database_on(server, new_name())
    with server.client() as connection:
        connection.execute(f"CREATE DATABASE {database.name} ENCODING SQL_ASCII TEMPLATE template0")
    database.url += "?client_encoding=UTF8"
    database.execute(
        "CREATE TABLE product (id int PRIMARY KEY, name text); INSERT INTO product VALUES (1)"
    )
    with Replicator(database.url, store, "product") as replicator:
        with psycopg.connect(database.url) as connection:
            consumer.wait_for_position(position(connection), 20)
            connection.execute("UPDATE product SET name = convert_from('\\xff', 'SQL_ASCII')")
            connection.execute("UPDATE product SET name = 'mended'")
            connection.commit()
            assert (
                consumer.wait_for_position(position(connection), 20)["product"][1].name == "mended"
            )
        assert replicator.metrics().failures == 3
    replicator.drop()


@pytest.mark.parametrize("page", ["README.md", "docs/replication.md"])
@pytest.mark.usefixtures("products")
def test_the_manual_reads_its_own_write(database, tmp_path, monkeypatch, page):
    text = (Path(__file__).parents[2] / page).read_text()
    examples = re.findall(r"^```py\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    [example] = [it for it in examples if "wait_for_position" in it]
    example = example.replace("postgresql://app@db/shop", database.url)
    monkeypatch.chdir(tmp_path)
    with Replicator(database.url, "./shop", "product"), psycopg.connect(database.url) as connection:
        wait_until((tmp_path / "shop/announced.version").exists)
        names = {"connection": connection}
        exec(example.replace("timeout=1)", "timeout=20)"), names)
        names["consumer"].close()


@pytest.mark.usefixtures("products")
def test_lag_grows_while_a_copy_waits_and_close_does_not(database, store, consumer):
    with psycopg.connect(database.url) as blocker:
        with Replicator(database.url, store, "product") as replicator:
            current_state(database, consumer)
            database.execute("CREATE TABLE other (n int)")
            blocker.execute("INSERT INTO other VALUES (1)")
            database.execute("TRUNCATE product")
            wait_until(lambda: replicator.metrics().lag_seconds > 1)
            database.execute("INSERT INTO other SELECT generate_series(1, 20000)")
            wait_until(lambda: replicator.metrics().lag_bytes > 500_000)
            assert replicator.metrics().is_leader
        wait_until(lambda: database.value("SELECT count(*) FROM pg_replication_slots") == 1)
    assert len(consumer.state["product"]) == 9


def test_a_name_must_be_one_for_a_slot(server):
    with pytest.raises(corrie.UsageError, match="not one for a slot"):
        Replicator(server.database_url(), "store", "t", name="My slot")


def test_the_retained_log_is_measured(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with replicating("t") as (replicator, _):
        wait_until(lambda: replicator.metrics().retained_bytes is not None)
