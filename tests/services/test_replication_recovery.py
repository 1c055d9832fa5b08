"""The replicator after its slot, its server or its process is lost, and beside a quiet server."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

import corrie
from corrie.replication import Replicator, position
from tests.processes import frozen
from tests.rounds import rounds
from tests.services.replicating import (
    LOGGING,
    Database,
    assert_equal_columns,
    assert_replicated,
    current_state,
    every_state,
    fresh_database,
    replicating_process,
    wait_until,
)
from tests.services.servers import LogicalPostgres, StandbyPostgres, postgres_program

SERVER = partial(LogicalPostgres, fsync="off", autovacuum="off", **LOGGING)
TABLES = ["product", "brand"]
PRODUCTS = 1_000


def fill(database):
    database.execute(f"""
        CREATE TABLE brand (id int PRIMARY KEY, name text);
        CREATE TABLE product (id int PRIMARY KEY, name text, stock int);
        CREATE TABLE visit (page text);
        INSERT INTO brand VALUES (1, 'Acme');
        INSERT INTO product SELECT n, 'product ' || n, 0 FROM generate_series(1, {PRODUCTS}) n
    """)
    return database


@pytest.fixture
def shop(database):
    return fill(database)


@pytest.fixture
def own_shop(server):
    """On a server that the test may replace. `server` hides the user's settings."""
    with SERVER() as own:
        yield fill(Database(own, "postgres"))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def consumer(store):
    with following(store) as consumer:
        yield consumer


def following(store):
    return corrie.Consumer(store, wait=False, timeout=600)


def restock(shop, key, stock=1):
    shop.execute("UPDATE product SET stock = %s WHERE id = %s", [stock, key])


def write_elsewhere(database, rows=20_000):
    database.execute("INSERT INTO visit SELECT 'home' FROM generate_series(1, %s)", [rows])


def end_of_log(database):
    return database.value("SELECT pg_current_wal_flush_lsn() - '0/0'")


def replicate_once(shop, store, consumer):
    with Replicator(shop.url, store, TABLES):
        return assert_replicated(shop, consumer, TABLES)


def assert_goes_on(shop, consumer):
    for stock in (101, 102):
        restock(shop, PRODUCTS, stock)
        assert assert_replicated(shop, consumer, TABLES)["product"][PRODUCTS].stock == stock


def assert_recovers(shop, store, consumer, before, changed):
    """`changed` products differ from the state `before`. No version may touch any other record."""
    assert_replicated(shop, consumer, TABLES)
    added = removed = 0
    for entry in corrie.log(store):
        if entry.version > before.version:
            assert not entry.schema_changed
            assert entry.changes.get("brand", (0, 0)) == (0, 0)
            more, fewer = entry.changes.get("product", (0, 0))
            added, removed = added + more, removed + fewer
    assert (added, removed) == (changed, changed)
    assert consumer.metrics().consecutive_failures == 0
    assert_goes_on(shop, consumer)
    assert len(shop.slots()) == 1


class TestLostSlotOrPublication:
    def test_a_slot_dropped_while_the_replicator_is_down(self, shop, store, consumer):
        before = replicate_once(shop, store, consumer)
        restock(shop, 1)
        shop.drop_slots()
        restock(shop, 2)
        with Replicator(shop.url, store, TABLES):
            assert_recovers(shop, store, consumer, before, changed=2)

    def test_a_slot_dropped_while_it_runs(self, shop, store, consumer):
        with Replicator(shop.url, store, TABLES):
            before = current_state(shop, consumer)
            shop.drop_slots()
            restock(shop, 1)
            assert_recovers(shop, store, consumer, before, changed=1)

    def test_a_slot_made_again_under_its_name(self, shop, store, consumer):
        before = replicate_once(shop, store, consumer)
        (name,) = shop.slots()
        shop.drop_slots()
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

    def restore(self, server):
        server.shut_down()
        shutil.rmtree(server.folder / "data")
        (server.folder / "backup").rename(server.folder / "data")
        server.start()

    def copy_cold(self, server):
        """Unlike pg_basebackup, this copies the slot too."""
        server.shut_down()
        server.run("cp", "-a", "data", "backup")
        server.start()

    def test_a_base_backup(self, own_shop, store, consumer):
        shop, server = own_shop, own_shop.server
        with Replicator(shop.url, store, TABLES):
            current_state(shop, consumer)
            server.run(*server.backup_command("backup"))
            restock(shop, 1)
            before = current_state(shop, consumer)
            self.restore(server)
            restock(shop, 2)
            assert_recovers(shop, store, consumer, before, changed=2)

    @pytest.mark.parametrize("rows", [0, 60_000], ids=["behind the dataset", "past the dataset"])
    def test_a_cold_copy_with_the_slot(self, own_shop, store, consumer, rows):
        shop, server = own_shop, own_shop.server
        replicate_once(shop, store, consumer)
        self.copy_cold(server)
        write_elsewhere(shop)
        restock(shop, 1)
        before, reached = replicate_once(shop, store, consumer), end_of_log(shop)

        self.restore(server)
        restock(shop, 2)
        write_elsewhere(shop, rows)
        assert len(shop.slots()) == 1
        assert (end_of_log(shop) > reached) == bool(rows)
        with Replicator(shop.url, store, TABLES):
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
                promoted = Database(standby, shop.name)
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


class TestTakingOver:
    def test_it_waits_for_a_slot_that_a_dead_process_holds(self, shop, store, consumer):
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

    def test_a_standby_takes_over_from_a_killed_process(self, shop, store, consumer):
        with ExitStack() as stack:
            with replicating_process(shop, store, TABLES):
                current_state(shop, consumer)
                holder = shop.slots("active_pid")
                stack.enter_context(Replicator(shop.url, store, TABLES))
                assert_goes_on(shop, consumer)
                assert shop.slots("active_pid") == holder
            assert_goes_on(shop, consumer)
        assert shop.copies() == len(TABLES)

    def test_a_standby_takes_over_from_one_that_is_closed(self, shop, store, consumer):
        with Replicator(shop.url, store, TABLES) as first:
            current_state(shop, consumer)
            with Replicator(shop.url, store, TABLES):
                first.close()
                assert_goes_on(shop, consumer)
        assert shop.copies() == len(TABLES)

    def test_a_frozen_process_is_replaced_and_then_stands_by(self, server, shop):
        shop.execute(f"ALTER DATABASE {shop.name} SET wal_sender_timeout = '2s'")
        store = server.url(shop.name, "lease=1.5")
        with following(store) as consumer, replicating_process(shop, store, TABLES) as process:
            current_state(shop, consumer)
            with Replicator(shop.url, store, TABLES):
                with frozen(process):
                    restock(shop, 1)
                    assert_goes_on(shop, consumer)
                assert_goes_on(shop, consumer)
            assert_goes_on(shop, consumer)
        assert shop.copies() == len(TABLES)


class TestQuietServer:
    def test_positions_come_without_new_versions(self, shop, store, consumer):
        with Replicator(shop.url, store, TABLES):
            version = current_state(shop, consumer).version
            blobs = set(store.glob("*-*"))
            for _ in range(5):
                assert current_state(shop, consumer).version == version
                write_elsewhere(shop, 1)
                assert current_state(shop, consumer).version == version
            assert set(store.glob("*-*")) == blobs

    def test_an_idle_stream_outlasts_the_servers_timeout(self, server, shop, store, consumer):
        shop.execute(f"ALTER DATABASE {shop.name} SET wal_sender_timeout = '1s'")
        with Replicator(shop.url, store, TABLES):
            assert_goes_on(shop, consumer)
            holder = shop.slots("active_pid")
            time.sleep(2)
            assert_goes_on(shop, consumer)
            assert shop.slots("active_pid") == holder

    def test_a_store_in_the_same_database_goes_quiet(self, shop):
        store = f"{shop.url}#shop"

        def transactions():
            return shop.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")

        def is_quiet():
            before = transactions()
            time.sleep(1.2)
            return transactions() == before

        with Replicator(shop.url, store, TABLES), following(store) as consumer:
            assert_goes_on(shop, consumer)
            version = consumer.version
            wait_until(is_quiet, seconds=15)
            assert current_state(shop, consumer).version == version
            assert_goes_on(shop, consumer)

    @pytest.mark.parametrize("is_same_database", [True, False], ids=["same", "another database"])
    def test_the_slot_keeps_up_while_other_tables_are_busy(
        self, server, shop, store, consumer, is_same_database
    ):
        with fresh_database(server) as other, Replicator(shop.url, store, TABLES):
            version = current_state(shop, consumer).version
            busy = shop if is_same_database else fill(other)
            write_elsewhere(busy, 300_000)
            written = end_of_log(shop)

            def has_released_the_log():
                # Only the record that a checkpoint writes lets a slot give up log.
                write_elsewhere(busy, 1)
                shop.execute("CHECKPOINT")
                return shop.slots("restart_lsn - '0/0'")[0] >= written

            wait_until(has_released_the_log)
        assert replicate_once(shop, store, consumer).version == version
        assert shop.copies() == len(TABLES)

    def test_writes_are_read_without_synchronous_commit(self, server, store, consumer):
        """Left alone, this server would flush a commit long after the reader has given up."""
        with SERVER(synchronous_commit="off", wal_writer_delay="10s") as lazy:
            shop = fill(Database(lazy, "postgres"))
            with Replicator(shop.url, store, TABLES), shop.connect() as connection:
                current_state(shop, consumer)
                for stock in range(1, 20):
                    connection.execute("UPDATE product SET stock = %s WHERE id = 1", [stock])
                    state = consumer.wait_for_position(position(connection), timeout=5)
                    assert state["product"][1].stock == stock
                restock(shop, 2)
                lazy.restart("immediate")  # This may lose the last commit.
                assert_goes_on(shop, consumer)


@pytest.mark.parametrize("is_in_database", [False, True], ids=["folder", "same database"])
def test_a_fast_shutdown_does_not_wait_for_the_replicator(server, shop, store, is_in_database):
    """The server waits until all that it sent is acknowledged, and `restart` fails if it hangs."""
    if is_in_database:
        store = f"{shop.url}#shop"
    with Replicator(shop.url, store, TABLES), following(store) as consumer:
        current_state(shop, consumer)
        write_elsewhere(shop)
        shop.execute("UPDATE product SET stock = 5")
        server.restart("fast")
        current_state(shop, consumer, seconds=15)  # Less than its own lease on the store lasts.
        assert_goes_on(shop, consumer)
    assert shop.copies() == len(TABLES)


def test_a_migration_that_is_sent_before_it_is_visible(server, store, consumer):
    """A commit that waits for a synchronous standby is in the log, but not yet in the catalog."""
    migration = """
        SET synchronous_commit = on;
        UPDATE product SET stock = 1 WHERE id = 1;
        ALTER TABLE brand ADD country text DEFAULT 'NO'"""
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with SERVER(synchronous_standby_names="absent", synchronous_commit="local") as primary:
        shop = fill(Database(primary, "postgres"))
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


@pytest.mark.soak
def test_a_huge_transaction_is_one_version(shop, store, consumer):
    rows = rounds(60_000, 3_000_000)
    with Replicator(shop.url, store, TABLES):
        first = current_state(shop, consumer)
        shop.execute(f"""
            INSERT INTO product SELECT n, 'product ' || n, n % 7
                FROM generate_series({PRODUCTS + 1}, {rows}) n;
            UPDATE product SET stock = stock + 1 WHERE id % 2 = 0;
            DELETE FROM product WHERE id % 10 = 0;
            UPDATE brand SET name = 'Apex'
        """)
        state = current_state(shop, consumer, seconds=rounds(60, 1200))
    assert [entry.version for entry in corrie.log(store)] == [state.version, first.version]
    assert_equal_columns(shop, state, {"product": "id", "brand": "id"})
