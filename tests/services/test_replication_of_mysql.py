"""What only MySQL and MariaDB have: their types, ways of logging, rights and settings."""

import json
import os
import re
import struct
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from uuid import UUID

import pymysql
import pytest

import corrie
from corrie.replication import Replicator, Table, position
from tests.services.dialects import MARIADB, MYSQL
from tests.services.mysql_servers import MariaDB
from tests.services.replicating import assert_replicated, current_state, every_state, wait_until
from tests.services.servers import LOGIN, PASSWORD, new_name

SERVERS = {
    "mysql": partial(MYSQL, gtid_mode="OFF", enforce_gtid_consistency="OFF"),
    "mariadb": MARIADB,
}
ODD_TEXT = "\ufeffa,'b'\r\n\\N \0 é😀"
MANY_LABELS = ",".join(f"'l{it}'" for it in range(300))
VALUES = [
    ("bool", "true", True),
    ("tinyint", "-128", -128),
    ("tinyint unsigned", "255", 255),
    ("smallint", "-32768", -32768),
    ("mediumint", "-8388608", -(2**23)),
    ("mediumint unsigned", "16777215", 2**24 - 1),
    ("int", "-2147483648", -(2**31)),
    ("int(5) zerofill", "42", 42),
    ("int unsigned", "4294967295", 2**32 - 1),
    ("bigint", "-9223372036854775808", -(2**63)),
    ("bigint unsigned", "18446744073709551615", 2**64 - 1),
    ("bit(1)", "1", True),
    ("bit(12)", "2049", 2049),
    ("bit(64)", "18446744073709551615", 2**64 - 1),
    ("float", "16777215", 16777215.0),
    ("float(7, 2)", "0.5", 0.5),
    ("double", "-1.7976931348623157e308", -1.7976931348623157e308),
    ("decimal(10, 2)", "-0.05", Decimal("-0.05")),
    ("decimal(9, 9)", "0.000000010", Decimal("0.000000010")),
    ("decimal(18, 0)", "1000000000", Decimal("1000000000")),
    ("decimal(5, 0)", "0", Decimal(0)),
    ("decimal(65, 30)", f"-{'9' * 35}.{'0' * 29}1", Decimal(f"-{'9' * 35}.{'0' * 29}1")),
    ("year", "0", 0),
    ("year", "2155", 2155),
    ("date", "'0099-02-03'", date(99, 2, 3)),
    ("date", "'0000-00-00'", None),
    ("date", "'2024-00-10'", None),
    ("datetime", "'2024-02-31 01:02:03'", None),
    ("datetime(2)", "'9999-12-31 23:59:59.99'", datetime(9999, 12, 31, 23, 59, 59, 990_000)),
    ("datetime(6)", "'2026-01-02 03:04:05.999999'", datetime(2026, 1, 2, 3, 4, 5, 999_999)),
    ("timestamp(3) NULL", "'2026-01-02 03:04:05.5'", datetime(2026, 1, 2, 1, 4, 5, 500_000, UTC)),
    ("timestamp NULL", "'0000-00-00'", None),
    ("time", "'-838:59:59'", -timedelta(hours=838, seconds=3599)),
    ("time(1)", "'-00:00:01.5'", timedelta(seconds=-1.5)),
    ("time(4)", "'-00:00:00.0001'", timedelta(microseconds=-100)),
    ("time(6)", "'25:00:00.000001'", timedelta(hours=25, microseconds=1)),
    ("text", "%(odd)s", ODD_TEXT),
    ("varchar(300)", "''", ""),
    ("char(255)", "'a  '", "a"),
    ("varchar(9) CHARSET latin1", "x'80e5819d'", "€å\x81\x9d"),
    ("varchar(9) CHARSET koi8r", "'мир'", "мир"),
    ("char(9) CHARSET sjis", "'日本'", "日本"),
    ("char(9) CHARSET utf16", "'a😀'", "a😀"),
    ("binary(4)", "'a'", b"a\0\0\0"),
    ("varbinary(4)", "x'ff0000'", b"\xff\0\0"),
    ("longblob", "''", b""),
    ("point", "Point(1, 2)", struct.pack("<IBIdd", 0, 1, 1, 1, 2)),
    (r"enum('a', 'it''s,\\n')", "2", "it's,\\n"),
    ("enum('a')", "'no such label'", ""),
    ("enum('?', '😀')", "'😀'", "😀"),
    ("enum('é') CHARSET latin1", "'é'", "é"),
    (f"enum({MANY_LABELS})", "'l299'", "l299"),
    ("set('a', 'b', 'c')", "'c,a'", "a,c"),
    ("set('a')", "''", ""),
    (
        "json",
        """'{"é": [1, 2.5, null, true, -70000, 1e300], "": {}}'""",
        {"é": [1, 2.5, None, True, -70000, 1e300], "": {}},
    ),
    ("json", "'18446744073709551615'", 2**64 - 1),
    ("json", "JSON_ARRAY(REPEAT('a', 70000), 70000, 1.50)", ["a" * 70_000, 70_000, 1.5]),
]
OF_MYSQL = [
    (
        "json",
        "JSON_ARRAY(DATE '2026-01-02', TIME '-01:02:03', TIMESTAMP '2026-01-02 03:04:05', x'ff')",
        ["2026-01-02", "-01:02:03.000000", "2026-01-02 03:04:05.000000", "base64:type15:/w=="],
    ),
]
VECTOR = ("vector(2)", "TO_VECTOR('[1, 2]')", struct.pack("<ff", 1, 2))
OF_MARIADB = [
    ("uuid", "'123e4567-e89b-12d3-a456-426655440000'", UUID("123e4567e89b12d3a456426655440000")),
    ("inet6", "'2001:db8::'", "2001:db8::"),
    ("text COMPRESSED", "REPEAT('é', 500)", "é" * 500),
    ("varchar(255) CHARSET latin1 COMPRESSED", "'é'", "é"),
]


@contextmanager
def setting(database, name, value):
    before = database.value(f"SELECT @@global.{name}")
    database.execute(f"SET GLOBAL {name} = %s", [value])
    try:
        yield
    finally:
        database.execute(f"SET GLOBAL {name} = %s", [before])


def test_values_are_the_same_from_a_copy_and_from_the_log(database, replicating):
    values = VALUES + (OF_MARIADB if database.is_mariadb else OF_MYSQL)
    values += [VECTOR] * (not database.is_mariadb and database.version >= (9, 0))
    columns = ", ".join(f"c{number} {kind}" for number, (kind, _, _) in enumerate(values))
    database.execute(f"CREATE TABLE t (id int PRIMARY KEY, {columns}, last int DEFAULT 7)")
    insert = f"""SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+02:00';
        INSERT INTO t VALUES (%(id)s, {", ".join(text for _, text, _ in values)}, 7);
        INSERT INTO t (id) VALUES (%(id)s + 1)"""
    database.execute(insert, {"id": 1, "odd": ODD_TEXT})
    every_column = " AND ".join(
        f"c{it} IS NOT NULL" for it, (kind, *_) in enumerate(values) if kind != "vector(2)"
    )
    tested = Table("t", columns="id", where=every_column, type="tested")
    with (
        setting(database, "time_zone", "+09:00"),
        setting(database, "sql_mode", "ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES"),
        setting(database, "binlog_row_metadata", "FULL"),
        replicating("t", tested) as (_, consumer),
    ):
        database.execute(insert, {"id": 3, "odd": ODD_TEXT})
        state = current_state(database, consumer)
    for number, (kind, _, value) in enumerate(values):
        found = [corrie.to_dict(state["t"][key])[f"c{number}"] for key in (1, 3, 2, 4)]
        assert found == [value, value, None, None], kind
        assert repr(found[0]) == repr(found[1]) and isinstance(found[0], type(value)), kind
    assert [it.last for it in state["t"].values()] == [7] * 4 and sorted(state["tested"]) == [1, 3]
    assert database.copies() == 2


def test_a_definition_that_is_not_utf8(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, mask binary(2) DEFAULT x'fffe')")
    with replicating("t") as (_, consumer):
        database.execute("INSERT INTO t (id) VALUES (1)")
        assert current_state(database, consumer)["t"][1].mask == b"\xff\xfe"


def test_a_value_longer_than_a_packet(database, replicating):
    insert = "INSERT INTO t VALUES (%s, REPEAT('ab', 9000000))"
    with setting(database, "max_allowed_packet", 64 << 20):
        database.execute(f"CREATE TABLE t (id int PRIMARY KEY, body longtext); {insert}", [1])
        with replicating("t") as (_, consumer):
            database.execute(insert, [2])
            table = current_state(database, consumer)["t"]
    assert [it.body == "ab" * 9_000_000 for it in table.values()] == [True, True]


def test_a_number_outgrows_its_field_and_nothing_is_lost(database, replicating):
    database.execute(
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY, flag tinyint(1), status tinyint(1));"
        "INSERT INTO t VALUES (1, 1, 5)"
    )
    with replicating("t") as (_, consumer):
        assert repr(consumer.state["t"][1]) == "t(id=1, flag=True, status=5)"
        database.execute(f"INSERT INTO t VALUES ({2**63}, 0, 0)")
        assert current_state(database, consumer)["t"][2**63].flag is False
        database.execute("UPDATE t SET flag = -1 WHERE id = 1")
        assert current_state(database, consumer)["t"][1].flag == -1
    copies = database.copies()
    with replicating("t") as (replicator, _):
        assert database.copies() == copies and replicator.verify() == []


def test_a_key_that_is_no_date_holds_things_up_until_it_is_mended(database, replicating):
    database.execute("CREATE TABLE t (day date PRIMARY KEY)")
    with replicating("t") as (replicator, consumer):
        database.execute("INSERT INTO t VALUES ('0000-00-00')")
        assert "t.day has a value that cannot be" in wait_until(lambda: replicator.metrics().error)
        database.execute("UPDATE t SET day = '2026-01-01'")
        assert_replicated(database, consumer, ["t"])


def test_a_condition_has_the_columns_collation(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, a text, b text COLLATE utf8mb4_bin)")
    with replicating(Table("t", where="a = 'E' AND b <> 'E'")) as (_, consumer):
        database.execute("INSERT INTO t VALUES (1, 'é', 'e'), (2, 'e', 'E'), (3, 'f', 'e')")
        assert list(current_state(database, consumer)["t"]) == [1]


def test_an_invisible_column_is_published_only_if_it_is_named(database, replicating):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, a int INVISIBLE DEFAULT 5, b int, c int AS (a + b))"
    )
    with replicating("t", Table("t", columns="a", type="named")) as (_, consumer):
        database.execute("INSERT INTO t (id, b) VALUES (1, 2)")
        state = current_state(database, consumer)
    assert corrie.to_dict(state["t"][1]) == {"id": 1, "b": 2, "c": 7} and state["named"][1].a == 5
    assert database.copies() == 2


def test_compressed_events_and_partial_updates_of_json(database, replicating):
    document = json.dumps({"long": "x" * 500, "list": [1, 2, 3], "a b": {"c": "text"}, "gone": 1})
    database.execute("CREATE TABLE t (id int PRIMARY KEY, a json, b json)")
    sessions = "SET binlog_transaction_compression = ON, binlog_row_value_options = PARTIAL_JSON"
    if database.is_mariadb:
        sessions = "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
    with replicating("t") as (_, consumer), database.connect() as connection:
        connection.execute(sessions)
        for statement in [
            f"INSERT INTO t VALUES (1, '{document}', '{document}'), (2, NULL, '{document}')",
            """UPDATE t SET b = JSON_SET(b, '$.list[1]', 9, '$."a b".c', 'new')""",
            "UPDATE t SET a = JSON_REMOVE(a, '$.gone', '$.list[0]'), b = JSON_ARRAY(1)",
            "UPDATE t SET a = JSON_REPLACE(a, '$.list[last]', true, '$.long', JSON_OBJECT('k', 1))",
            "DELETE FROM t WHERE id = 2",
        ]:
            connection.execute(statement)
            assert_replicated(database, consumer, ["t"])
        assert database.copies() == 1
        connection.execute(f"TRUNCATE /* {'long ' * 20} */ t")
        assert_replicated(database, consumer, ["t"])
        if database.is_mariadb:
            connection.execute("SET GLOBAL log_bin_compress = OFF")


@pytest.mark.parametrize(
    "statements",
    [
        "SET binlog_format = STATEMENT; UPDATE t SET n = 2",
        "SET binlog_format = STATEMENT; INSERT INTO other VALUES (2)",
        "SET binlog_row_image = MINIMAL; UPDATE t SET n = 2",
        "BEGIN; UPDATE t SET n = 2; SAVEPOINT s; INSERT INTO t VALUES (5, 5, 5);"
        "INSERT INTO plain VALUES (1); ROLLBACK TO s; COMMIT",
        "/* why */ TRUNCATE /*!40000 TABLE */ t; INSERT INTO t VALUES (1, 2, 3)",
        "--\n-- why\n--\nTRUNCATE t; INSERT INTO t VALUES (1, 2, 3)",
        "/* why */ /*M! SET STATEMENT sql_mode = '' FOR */ TRUNCATE t;"
        "INSERT INTO t VALUES (1, 2, 3)",
        "USE app; ALTER TABLE {name}.t DROP m, ADD m int DEFAULT 9; UPDATE {name}.t SET n = 2",
        "SET sql_log_bin = 0; ALTER TABLE t MODIFY m text; SET sql_log_bin = 1; UPDATE t SET n = 2",
    ],
    ids=[
        *("statement", "trigger", "minimal", "myisam", "comments", "empty comment", "settings"),
        *("elsewhere", "unlogged"),
    ],
)
def test_what_the_log_has_no_rows_for_is_copied(database, replicating, store, statements):
    database.execute("""
        CREATE TABLE t (id int PRIMARY KEY, n int, m int);
        INSERT INTO t VALUES (1, 1, 1), (2, 1, 1);
        CREATE TABLE other (n int); CREATE TABLE plain (n int) ENGINE = MyISAM;
        CREATE TRIGGER passing_on AFTER INSERT ON other FOR EACH ROW UPDATE t SET n = NEW.n""")
    with replicating("t") as (_, consumer), database.connect() as connection:
        connection.execute(statements.format(name=database.name))
        state = consumer.wait_for_position(position_in(connection, database), 60)
        assert state["t"][1].n == 2
        assert_replicated(database, consumer, ["t"])
    assert not any(5 in it["t"] for it in every_state(store))


def position_in(connection, database):
    """With the session's own way of logging."""
    connection.select_db(database.name)
    return position(connection)


def test_a_table_of_the_same_name_in_another_database_is_left_alone(database, replicating):
    create = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (%s)"
    database.execute(create, [1])
    with replicating("t") as (_, consumer):
        database.execute(f"USE app; {create}; DROP TABLE t", [2])
        assert list(current_state(database, consumer)["t"]) == [1]
    assert database.copies() == 1


def test_create_table_if_not_exists_copies_only_a_table_that_it_makes(database, replicating):
    create = "CREATE TABLE IF NOT EXISTS {0} (id int PRIMARY KEY); INSERT INTO {0} VALUES ({1});"
    database.execute(create.format("a", 1) + create.format("b", 1))
    with replicating("a", "b") as (_, consumer):
        database.execute("DROP TABLE b")
        assert "b" not in current_state(database, consumer)
        database.execute(create.format("a", 2) + create.format("b", 2))
        assert_replicated(database, consumer, ["a", "b"])
    assert database.copies() == 3


def test_ddl_between_a_snapshot_and_a_tables_copy_does_not_show_early(database, store, consumer):
    database.execute("""
        CREATE TABLE a (id int PRIMARY KEY, n int DEFAULT 1); INSERT INTO a (id) VALUES (1);
        CREATE TABLE b (id int PRIMARY KEY, n int DEFAULT 1); INSERT INTO b (id) VALUES (1);
        CREATE TABLE spare (id int PRIMARY KEY, n int); INSERT INTO spare VALUES (1, 2)""")
    unchanged = [True]

    def swap_once(name, rows, total):
        if rows == total and unchanged and unchanged.pop():
            other = "b" if name == "a" else "a"
            database.execute(
                f"UPDATE {name} SET n = 2; RENAME TABLE {other} TO old, spare TO {other}"
            )

    with Replicator(database.url, store, ["a", "b"], progress=swap_once):
        current_state(database, consumer)
    assert {it[name][1].n for it in every_state(store) for name in "ab"} == {2}


class TestXA:
    def prepare(self, database, name, key):
        connection = database.connect()
        connection.execute(
            f"XA START '{name}'; INSERT INTO t VALUES ({key}); XA END '{name}'; XA PREPARE '{name}'"
        )
        return connection

    def test_rows_show_once_they_are_committed_even_after_a_restart(self, database, replicating):
        database.execute("CREATE TABLE t (id int PRIMARY KEY)")
        with replicating("t") as (_, consumer):
            kept, undone = self.prepare(database, "kept", 1), self.prepare(database, "undone", 2)
            with database.connect() as connection:
                connection.execute(
                    "XA START 'x'; INSERT INTO t VALUES (3); XA END 'x'; XA COMMIT 'x' ONE PHASE"
                )
            assert list(current_state(database, consumer)["t"]) == [3]
        with kept, undone, replicating("t") as (_, consumer):
            kept.execute("XA COMMIT 'kept'")
            undone.execute("XA ROLLBACK 'undone'")
            assert sorted(current_state(database, consumer)["t"]) == [1, 3]
        assert database.copies() == 1

    def test_one_that_was_prepared_before_the_first_copy(self, database, replicating):
        database.execute("CREATE TABLE t (id int PRIMARY KEY)")
        with self.prepare(database, "early", 1) as early, replicating("t") as (_, consumer):
            assert list(consumer.state["t"]) == []
            early.execute("XA COMMIT 'early'")
            assert list(current_state(database, consumer)["t"]) == [1]


def test_cascades_need_no_copy_whether_or_not_the_server_logs_them(database, replicating):
    database.execute("""
        CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2);
        CREATE TABLE b (id int PRIMARY KEY, a int,
            FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE SET NULL);
        INSERT INTO b VALUES (1, 1), (2, 2)""")
    with replicating("b") as (_, consumer):
        database.execute("DELETE FROM a WHERE id = 1; UPDATE a SET id = 3")
        assert repr(list(current_state(database, consumer)["b"].values())) == "[b(id=2, a=None)]"
    assert database.copies() == 1


def test_an_excluded_column_that_vanishes_unseen_holds_things_up(database, replicating, store):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, pin text); INSERT INTO t VALUES (1, 'x')")
    with replicating(Table("t", exclude="pin")) as (replicator, _):
        database.execute("""
            CREATE TABLE ghost (id int PRIMARY KEY, code text) SELECT id, pin AS code FROM t;
            RENAME TABLE t TO old, ghost TO t""")
        assert "no longer has the excluded column pin" in wait_until(
            lambda: replicator.metrics().error
        )
    with replicating(Table("t", exclude="code")):
        assert [corrie.to_dict(it["t"][1]) for it in every_state(store)] == [{"id": 1}]


def test_lag_grows_while_a_copy_waits_and_close_does_not(database, replicating):
    database.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    with database.connect() as blocker, replicating("a") as (replicator, consumer):
        wait_until(lambda: replicator.metrics().lag_bytes == 0)
        blocker.execute("LOCK TABLES b WRITE")
        replicator.add_table("b")
        wait_until(lambda: replicator.metrics().lag_seconds > 1.5)
        assert replicator.metrics().retained_bytes is None and "b" not in consumer.state


def test_a_table_of_positions_that_is_dropped_is_made_again(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with replicating("t") as (_, consumer):
        database.execute("DROP TABLE corrie_positions; INSERT INTO t VALUES (1)")
        assert_replicated(database, consumer, ["t"])
    assert database.copies() == 1


def test_a_position_does_not_come_early_when_the_clock_goes_back(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with replicating("t") as (replicator, consumer), database.connect() as connection:
        replicator.close()
        connection.execute("INSERT INTO t VALUES (1); SET timestamp = 1000000000")
        with pytest.raises(corrie.WaitTimeout):
            consumer.wait_for_position(position(connection), 0.05)


def test_the_statements_that_check_prints_mend_what_a_user_lacks(database, run):
    user = new_name()
    database.execute(f"""
        CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (n int);
        CREATE USER {user}@'127.0.0.1' IDENTIFIED BY 'pa55word';
        GRANT SELECT ON other TO {user}@'127.0.0.1'""")
    url = database.url.replace(LOGIN, f"{user}:pa55word")
    flags = "--table=t", "--where=t=id > 0", "--check"
    for lacks in (["keep positions", "read the binlog", "may not read `"], ["temporary table"]):
        lines = run(*flags, url=url, exit_code=1).splitlines()
        errors = [number for number, line in enumerate(lines) if line.startswith("error: ")]
        for lack, number in zip(lacks, errors, strict=True):
            assert lack in lines[number] and "pa55word" not in lines[number]
            database.execute(lines[number + 1])
    assert "ready to replicate" in run(*flags, url=url) and database.made() == []


def test_a_user_who_may_not_write_a_position_is_told_the_cure(server, database, replicating):
    user = new_name()
    database.execute(f"""
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE USER {user}@'127.0.0.1'; GRANT SELECT ON t TO {user}@'127.0.0.1'""")
    login = server.login(database.name) | {"user": user, "password": ""}
    with replicating("t"), pymysql.connect(**login) as connection:
        with pytest.raises(corrie.UsageError, match="GRANT SELECT, INSERT, UPDATE ON corrie_pos"):
            position(connection)
        database.execute(f"GRANT SELECT, INSERT, UPDATE ON corrie_positions TO {user}@'127.0.0.1'")
        assert position(connection)


@pytest.mark.parametrize(
    ("name", "value", "cure"),
    [
        ("binlog_format", "MIXED", "SET (PERSIST|GLOBAL) binlog_format = ROW;"),
        ("binlog_row_image", "MINIMAL", "SET (PERSIST|GLOBAL) binlog_row_image = FULL;"),
        ("read_only", 1, "give the primary's URL"),
    ],
)
def test_a_wrong_setting_gets_one_line_with_its_cure(database, run, name, value, cure):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with setting(database, name, value):
        (line,) = run("--table=t", exit_code=1).splitlines()
    assert re.search(cure, line) and "s3cr" not in line and database.made() == []


def test_a_primary_that_is_demoted_is_left(database, replicating):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with replicating("t") as (replicator, consumer):
        with setting(database, "read_only", 1):
            assert "read-only" in wait_until(lambda: replicator.metrics().error)
        database.execute("INSERT INTO t VALUES (1)")
        assert_replicated(database, consumer, ["t"])
    assert database.copies() == 1


def test_a_table_that_the_binlog_cannot_keep_current_is_refused(database, run):
    database.execute("CREATE TABLE t (id int PRIMARY KEY) ENGINE = MyISAM")
    assert "`t` ENGINE = InnoDB;" in run("--table=t", exit_code=1)
    if database.is_mariadb:
        database.execute("ALTER TABLE t ENGINE = InnoDB, ADD y year(2)")
        assert "MODIFY `y` YEAR;" in run("--table=t", exit_code=1)
        database.execute("ALTER TABLE t ADD SYSTEM VERSIONING")
        assert "DROP SYSTEM VERSIONING" in run("--table=t", exit_code=1)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({}, "writes no binlog. To mend it: put log_bin"),
        ({"log_bin": "binlog", "binlog_ignore_db": "app"}, "leaves out the database app"),
    ],
    ids=["none", "filtered"],
)
def test_a_binlog_that_lacks_the_database_is_refused(store, settings, text):
    with MariaDB(binlog_format="ROW", **settings) as own:
        problems = Replicator(own.database_url(), store, []).check()
    assert [text in str(it) for it in problems if it.is_fatal] == [True]


def test_django_reads_its_models_and_its_writes(server, database, tmp_path):
    place = {"NAME": database.name, "HOST": "127.0.0.1", "PORT": server.port}
    login = {"ENGINE": "django.db.backends.mysql", "USER": "dummy", "PASSWORD": PASSWORD}
    environ = os.environ | {
        "SITE_DATABASE": json.dumps(place | login),
        "DJANGO_SETTINGS_MODULE": "tests.services.django_site.settings",
    }
    program = [sys.executable, "-m", "tests.services.django_site.live", tmp_path]
    root = Path(__file__).parents[2]
    done = subprocess.run(program, cwd=root, env=environ, capture_output=True, text=True)
    assert done.returncode == 0 and "equals the database" in done.stderr, done.stderr
