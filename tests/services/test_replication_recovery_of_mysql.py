"""The replicator where the binlog lacks cascades, and after it is rotated, reset or replaced."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pymysql
import pytest

import corrie
from corrie.replication import Replicator, Table
from corrie.replication.mysql.places import file_number
from corrie.replication.mysql.ticks import place_of
from corrie.store.backends.opening import open_store
from corrie.store.format.head import read_head
from corrie.store.format.position import Checkpoint
from tests.services.dialects import MARIADB, MYSQL_AS_BEFORE_9_6
from tests.services.replicated_shop import (
    TABLES,
    assert_recovers,
    copy_cold,
    replicate_once,
    restock,
    restore,
    write_elsewhere,
)
from tests.services.replicating import assert_replicated, current_state, every_state, wait_until

SERVERS = {"mysql": MYSQL_AS_BEFORE_9_6, "mariadb": MARIADB}


def test_files_are_rotated_and_purged_without_a_copy(shop, store, consumer):
    def checkpoints_file():
        with open_store(store) as opened:
            checkpoint = Checkpoint.in_metadata(read_head(opened).metadata)
        return file_number(place_of(checkpoint.position))

    with Replicator(shop.url, store, TABLES):
        current_state(shop, consumer)
        before = checkpoints_file()
        shop.execute("FLUSH BINARY LOGS")
        wait_until(lambda: checkpoints_file() > before)
    shop.execute(f"PURGE BINARY LOGS TO '{shop.end_of_log()[0]}'")
    restock(shop, 1)
    shop.execute("SET GLOBAL binlog_checksum = NONE")
    restock(shop, 2)
    replicate_once(shop, store, consumer)
    shop.execute("SET GLOBAL binlog_checksum = CRC32")
    restock(shop, 3)
    replicate_once(shop, store, consumer)
    assert shop.copies() == len(TABLES)


@pytest.mark.parametrize("is_running", [False, True], ids=["down", "running"])
@pytest.mark.parametrize("rows", [1, 20_000], ids=["behind the dataset", "past the dataset"])
def test_a_binlog_that_is_reset(shop, store, consumer, is_running, rows):
    def reset():
        if shop.is_mariadb:  # It refuses while anybody reads.
            wait_until(lambda: is_reset("RESET MASTER"))
        else:
            shop.execute("RESET MASTER" if shop.version < (8, 2) else "RESET BINARY LOGS AND GTIDS")

    def is_reset(statement):
        with suppress(pymysql.Error):
            shop.execute("".join(f"KILL {it};" for it in shop.readers()) + statement)
            return True

    reset()
    write_elsewhere(shop, 1000)
    with ExitStack() as stack:
        replicator = stack.enter_context(Replicator(shop.url, store, TABLES))
        before = current_state(shop, consumer)
        if not is_running:
            replicator.close()
        reset()
        restock(shop, 1)
        write_elsewhere(shop, rows)
        written = shop.position()
        if not is_running:
            with pytest.raises(corrie.WaitTimeout):
                consumer.wait_for_position(written, 0.05)
            stack.enter_context(Replicator(shop.url, store, TABLES))
        assert consumer.wait_for_position(written, 60)["product"][1].stock == 1
        assert_recovers(shop, store, consumer, before, changed=1)


def test_a_failover_to_a_server_that_lacks_the_last_change(server, shop, store, consumer):
    with Replicator(shop.url, store, TABLES):
        earlier = shop.position()
        consumer.wait_for_position(earlier, 60)
        copy_cold(server, "immediate")
        server.run("rm", "-f", "backup/auto.cnf")
        restock(shop, 1)
        before = current_state(shop, consumer)
        restore(server)
        shop.execute("SET GLOBAL server_id = 2")
        restock(shop, 2)
        assert_recovers(shop, store, consumer, before, changed=2)
        assert consumer.wait_for_position(earlier, 0)


def test_a_cascade_from_a_zero_date_spares_rows_without_a_parent(database, replicating):
    database.execute("""
        CREATE TABLE a (day date PRIMARY KEY); INSERT INTO a VALUES ('0000-00-00');
        CREATE TABLE b (id int PRIMARY KEY, day date,
            FOREIGN KEY (day) REFERENCES a (day) ON DELETE CASCADE);
        INSERT INTO b VALUES (1, '0000-00-00'), (2, NULL)""")
    with replicating("b") as (_, consumer):
        database.execute("DELETE FROM a")
        assert list(current_state(database, consumer)["b"]) == [2]


class TestCascades:
    @pytest.fixture(autouse=True)
    def family(self, database):
        database.execute("""
            CREATE TABLE a (code varchar(9) PRIMARY KEY);
            CREATE TABLE b (id int PRIMARY KEY, a varchar(9), doc json, at timestamp(3) NULL,
                price decimal(12, 9), span time(1), ratio float, flag bool,
                FOREIGN KEY (a) REFERENCES a (code) ON DELETE CASCADE ON UPDATE CASCADE);
            CREATE TABLE c (id int PRIMARY KEY, b int,
                FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL);
            INSERT INTO a VALUES ('Ab'), ('e');
            INSERT INTO b
                VALUES (1, 'Ab', '{"k": [1]}', '2026-01-02 3:4:5.6', 1e-8, '-0:0:1.5', 0.5, 1);
            INSERT INTO b (id, a) VALUES (2, 'e'); INSERT INTO c VALUES (1, 1), (2, 2)""")

    @pytest.mark.parametrize(
        ("statements", "copies"),
        [
            ("DELETE FROM a WHERE code = 'Ab'", 0),
            ("UPDATE a SET code = 'AB' WHERE code = 'Ab'", 0),
            ("UPDATE b SET a = 'e'; UPDATE a SET code = 'f' WHERE code = 'e'; DELETE FROM a", 0),
            ("REPLACE INTO a VALUES ('e')", 0),
            ("SET foreign_key_checks = 0; DELETE FROM a", 0),
            ("UPDATE b SET a = 'aB' WHERE id = 2; DELETE FROM a WHERE code = 'Ab'", 2),
            ("UPDATE b SET a = 'é' WHERE id = 1; DELETE FROM a WHERE code = 'e'", 2),
            ("SET binlog_row_image = MINIMAL; DELETE FROM a", 0),
        ],
        ids=["delete", "update", "changed", "replace", "unchecked", "case", "accent", "minimal"],
    )
    def test_they_are_applied_or_else_copied(self, database, replicating, statements, copies):
        with replicating("b", "c") as (_, consumer):
            database.execute(statements)
            assert_replicated(database, consumer, ["b", "c"])
        assert database.copies() == 2 + copies

    @pytest.mark.parametrize(
        "tables",
        [
            ["c"],
            ["c", Table("b", where="id > 1")],
            [Table("b", exclude="a")],
            [Table("c", where="b IS NULL")],
        ],
        ids=["absent", "condition", "excluded", "comes to meet"],
    )
    def test_check_warns_of_those_that_need_a_copy(self, database, replicating, tables):
        with replicating(*tables) as (replicator, consumer):
            assert any("copied for each" in it.message for it in replicator.check())
            database.execute("DELETE FROM a WHERE code = 'Ab'")
            assert_replicated(database, consumer, tables)

    def test_no_version_has_an_orphan_while_copies_race_with_them(self, database, store, consumer):
        stop = threading.Event()

        def run(connection, statement):
            with suppress(pymysql.OperationalError):  # DDL and DML may deadlock.
                connection.execute(statement)

        def churn():
            with database.connect() as connection:
                while not stop.wait(0.005):
                    run(connection, "DELETE FROM a WHERE code = 'x'")
                    run(connection, "INSERT IGNORE INTO a VALUES ('x')")
                    run(connection, "INSERT IGNORE INTO b (id, a) VALUES (9, 'x')")

        with ThreadPoolExecutor() as pool, Replicator(database.url, store, ["a", "b"], keep=10**6):
            churning = pool.submit(churn)
            try:
                for number in range(8):
                    run(database, f"ALTER TABLE b ADD n{number} int")
                    current_state(database, consumer)
            finally:
                stop.set()
            churning.result()
            assert_replicated(database, consumer, ["a", "b"])
        assert database.copies() > 2
        for state in every_state(store):
            assert {it.a for it in state["b"].values()} <= set(state["a"])
