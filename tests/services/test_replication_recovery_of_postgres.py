"""The replicator after PostgreSQL has lost its slot or its publication, or has been replaced."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import corrie
from corrie.replication import Replicator, position
from tests.services.dialects import POSTGRES, database_on
from tests.services.replicated_shop import (
    TABLES,
    assert_goes_on,
    assert_recovers,
    fill,
    replicate_once,
    restock,
    restore,
    write_elsewhere,
)
from tests.services.replicating import (
    assert_replicated,
    current_state,
    every_state,
    fresh_database,
    replicating_process,
    wait_until,
)
from tests.services.servers import (
    StandbyPostgres,
    postgres_program,
)

SERVER = POSTGRES


@pytest.fixture
def own_shop(server):
    """On a server that the test may replace. `server` hides the user's settings."""
    with SERVER() as own:
        yield fill(database_on(own, "postgres"))


class TestLostSlotOrPublication:
    def test_a_slot_made_again_under_its_name(self, shop, store, consumer):
        before = replicate_once(shop, store, consumer)
        (name,) = shop.slots()
        shop.lose_log()
        restock(shop, 1)
        shop.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [name])
        with Replicator(shop.url, store, TABLES):
            assert_recovers(shop, store, consumer, before, changed=1)

    def test_a_slot_that_held_too_much_log(self, own_shop, store, consumer):
        shop = own_shop
        before = replicate_once(shop, store, consumer)
        shop.execute("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'")
        shop.execute("SELECT pg_reload_conf()")

        def is_invalidated():
            restock(shop, 1)
            shop.execute("SELECT pg_switch_wal()")
            shop.execute("CHECKPOINT")
            return shop.slots("wal_status") == ["lost"]

        wait_until(is_invalidated)
        with Replicator(shop.url, store, TABLES):
            assert_recovers(shop, store, consumer, before, changed=1)

    @pytest.mark.parametrize("is_running", [False, True], ids=["down", "running"])
    @pytest.mark.parametrize(
        "statement", ["DROP PUBLICATION {}", "ALTER PUBLICATION {} DROP TABLE product"]
    )
    def test_a_publication_that_is_lost(self, shop, store, consumer, statement, is_running):
        with ExitStack() as stack:
            replicator = stack.enter_context(Replicator(shop.url, store, TABLES))
            before = current_state(shop, consumer)
            if not is_running:
                replicator.close()
            shop.execute(statement.format(shop.value("SELECT pubname FROM pg_publication")))
            restock(shop, 1)
            if not is_running:
                stack.enter_context(Replicator(shop.url, store, TABLES))
            assert_recovers(shop, store, consumer, before, changed=1)


class TestRestoredServer:
    """The dataset holds a change to product 1, which the server has lost."""

    def test_a_base_backup(self, own_shop, store, consumer):
        shop, server = own_shop, own_shop.server
        with Replicator(shop.url, store, TABLES):
            current_state(shop, consumer)
            server.run(*server.backup_command("backup"))
            restock(shop, 1)
            before = current_state(shop, consumer)
            restore(server)
            restock(shop, 2)
            assert_recovers(shop, store, consumer, before, changed=2)

    def test_a_dump_in_a_new_cluster(self, own_shop, store, consumer):
        shop, server = own_shop, own_shop.server
        with Replicator(shop.url, store, TABLES):
            current_state(shop, consumer)
            server.run(postgres_program("pg_dump"), "-Fc", "-f", "dump", shop.url)
            write_elsewhere(shop)
            restock(shop, 1)
            before = current_state(shop, consumer)
            server.shut_down()
            shutil.rmtree(server.folder / "data")
            server.make_data()
            server.start()
            server.run(postgres_program("pg_restore"), "-1", "-d", shop.url, "dump")
            restock(shop, 2)
            assert_recovers(shop, store, consumer, before, changed=2)

    def test_a_promoted_standby(self, own_shop, store, consumer):
        shop, primary = own_shop, own_shop.server
        with StandbyPostgres(primary) as standby:
            hosts = f"{primary.port},127.0.0.1:{standby.port}"
            url = f"{primary.database_url(port=hosts)}?target_session_attrs=read-write"
            with Replicator(url, store, TABLES):
                current_state(shop, consumer)
                standby.shut_down()
                write_elsewhere(shop)
                restock(shop, 1)
                before = current_state(shop, consumer)
                primary.shut_down("immediate")
                standby.start()
                standby.promote()
                promoted = database_on(standby, shop.name)
                restock(promoted, 2)
                assert_recovers(promoted, store, consumer, before, changed=2)


@contextmanager
def frozen_sender(shop):
    """The server's process that holds the slot, which then does not see its client go."""
    (pid,) = wait_until(lambda: [it for it in shop.slots("active_pid") if it])
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_it_waits_for_a_slot_that_a_dead_process_holds(shop, store, consumer):
    with ExitStack() as second, ExitStack() as sender:
        with replicating_process(shop, store, TABLES):
            current_state(shop, consumer)
            sender.enter_context(frozen_sender(shop))
        restock(shop, 1)
        second.enter_context(replicating_process(shop, store, TABLES))
        with pytest.raises(corrie.WaitTimeout):
            current_state(shop, consumer, seconds=1.5)
        sender.close()
        assert_goes_on(shop, consumer)
    assert shop.copies() == len(TABLES)


@pytest.mark.parametrize("is_same_database", [True, False], ids=["same", "another database"])
def test_the_slot_keeps_up_while_other_tables_are_busy(
    server, shop, store, consumer, is_same_database
):
    with fresh_database(server) as other, Replicator(shop.url, store, TABLES):
        version = current_state(shop, consumer).version
        busy = shop if is_same_database else fill(other)
        write_elsewhere(busy, 300_000)
        written = shop.end_of_log()

        def has_released_the_log():
            # Only the record that a checkpoint writes lets a slot give up log.
            write_elsewhere(busy, 1)
            shop.execute("CHECKPOINT")
            return shop.slots("restart_lsn - '0/0'")[0] >= written

        wait_until(has_released_the_log)
    assert replicate_once(shop, store, consumer).version == version
    assert shop.copies() == len(TABLES)


def test_writes_are_read_without_synchronous_commit(server, store, consumer):
    """Left alone, this server would flush a commit long after the reader has given up."""
    with SERVER(synchronous_commit="off", wal_writer_delay="10s") as lazy:
        shop = fill(database_on(lazy, "postgres"))
        with Replicator(shop.url, store, TABLES), shop.connect() as connection:
            current_state(shop, consumer)
            for stock in range(1, 20):
                connection.execute("UPDATE product SET stock = %s WHERE id = 1", [stock])
                state = consumer.wait_for_position(position(connection), timeout=5)
                assert state["product"][1].stock == stock
            restock(shop, 2)
            lazy.restart("immediate")  # This may lose the last commit.
            assert_goes_on(shop, consumer)


def test_a_migration_that_is_sent_before_it_is_visible(server, store, consumer):
    """A commit that waits for a synchronous standby is in the log, but not yet in the catalog."""
    migration = """
        SET synchronous_commit = on;
        UPDATE product SET stock = 1 WHERE id = 1;
        ALTER TABLE brand ADD country text DEFAULT 'NO'"""
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with SERVER(synchronous_standby_names="absent", synchronous_commit="local") as primary:
        shop = fill(database_on(primary, "postgres"))
        with Replicator(shop.url, store, TABLES), ThreadPoolExecutor() as pool:
            current_state(shop, consumer)
            migrating = pool.submit(shop.execute, migration)
            wait_until(lambda: shop.query(f"SELECT {waiting}"))
            time.sleep(0.5)
            shop.execute(f"SELECT pg_cancel_backend(pid) {waiting}")  # It stays committed.
            migrating.result()
            assert_replicated(shop, consumer, TABLES)
    seen = [
        (it["product"][1].stock, hasattr(it["brand"][1], "country")) for it in every_state(store)
    ]
    assert seen == [(0, False), (1, True)]
