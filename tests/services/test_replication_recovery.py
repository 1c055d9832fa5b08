"""The replicator after its log, its server or its process is lost, and beside a quiet server."""

import time
from contextlib import ExitStack

import pytest

import corrie
from corrie.replication import Replicator
from tests.processes import frozen
from tests.rounds import rounds
from tests.services.dialects import EVERY_SERVER
from tests.services.replicated_shop import (
    PRODUCTS,
    TABLES,
    assert_goes_on,
    assert_recovers,
    copy_cold,
    following,
    replicate_once,
    restock,
    restore,
    write_elsewhere,
)
from tests.services.replicating import (
    assert_equal_columns,
    current_state,
    replicating_process,
    wait_until,
)

SERVERS = EVERY_SERVER


class TestLostLog:
    def test_while_the_replicator_is_down(self, shop, store, consumer):
        before = replicate_once(shop, store, consumer)
        restock(shop, 1)
        shop.lose_log()
        restock(shop, 2)
        with Replicator(shop.url, store, TABLES):
            assert_recovers(shop, store, consumer, before, changed=2)

    def test_while_it_runs(self, shop, store, consumer):
        with Replicator(shop.url, store, TABLES):
            before = current_state(shop, consumer)
            shop.lose_log()
            restock(shop, 1)
            assert_recovers(shop, store, consumer, before, changed=1)


@pytest.mark.parametrize("rows", [1, 60_000], ids=["behind the dataset", "past the dataset"])
def test_a_server_that_is_restored_from_a_cold_copy(server, shop, store, consumer, rows):
    """The dataset holds a change to product 1, which the server has lost."""
    replicate_once(shop, store, consumer)
    copy_cold(server)
    write_elsewhere(shop)
    restock(shop, 1)
    before, reached = replicate_once(shop, store, consumer), shop.end_of_log()

    restore(server)
    restock(shop, 2)
    write_elsewhere(shop, rows)
    assert (shop.end_of_log() > reached) == (rows > 1)
    with pytest.raises(corrie.WaitTimeout):
        current_state(shop, consumer, seconds=0.05)
    with Replicator(shop.url, store, TABLES):
        assert_recovers(shop, store, consumer, before, changed=2)


class TestTakingOver:
    def test_a_standby_takes_over_from_a_killed_process(self, shop, store, consumer):
        with ExitStack() as stack:
            with replicating_process(shop, store, TABLES):
                current_state(shop, consumer)
                holder = wait_until(lambda: len(found := shop.readers()) == 1 and found)
                stack.enter_context(Replicator(shop.url, store, TABLES))
                assert_goes_on(shop, consumer)
                assert holder[0] in shop.readers()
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
        shop.drop_silent_readers(2)
        store = server.url(shop.name, "lease=1.5")
        with following(store) as consumer, replicating_process(shop, store, TABLES) as process:
            current_state(shop, consumer)
            copies = shop.copies()  # On a busy machine, the first may outlast so short a lease.
            with Replicator(shop.url, store, TABLES):
                with frozen(process):
                    restock(shop, 1)
                    assert_goes_on(shop, consumer)
                assert_goes_on(shop, consumer)
            assert_goes_on(shop, consumer)
        assert shop.copies() == copies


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
        shop.drop_silent_readers(1)
        with Replicator(shop.url, store, TABLES):
            assert_goes_on(shop, consumer)
            holder = wait_until(lambda: len(found := shop.readers()) == 1 and found)
            time.sleep(2)
            assert_goes_on(shop, consumer)
            assert holder[0] in shop.readers()

    def test_a_store_in_the_same_database_goes_quiet(self, shop):
        store = f"{shop.url}#shop"

        def is_quiet():
            before = shop.commits()
            time.sleep(1.2)
            return shop.commits() == before

        with Replicator(shop.url, store, TABLES), following(store) as consumer:
            assert_goes_on(shop, consumer)
            version = consumer.version
            wait_until(is_quiet, seconds=15)
            assert current_state(shop, consumer).version == version
            assert_goes_on(shop, consumer)


@pytest.mark.parametrize("is_in_database", [False, True], ids=["folder", "same database"])
def test_a_fast_shutdown_does_not_wait_for_the_replicator(server, shop, store, is_in_database):
    """PostgreSQL waits until all that it sent is acknowledged. `restart` fails if it hangs."""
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


@pytest.mark.soak
def test_a_huge_transaction_is_one_version(shop, store, consumer):
    rows = rounds(60_000, 3_000_000)
    with Replicator(shop.url, store, TABLES):
        first = current_state(shop, consumer)
        shop.execute(f"""
            INSERT INTO product SELECT n, concat('product ', n), n % 7
                FROM {shop.numbers(PRODUCTS + 1, rows)};
            UPDATE product SET stock = stock + 1 WHERE id % 2 = 0;
            DELETE FROM product WHERE id % 10 = 0;
            UPDATE brand SET name = 'Apex'
        """)
        state = current_state(shop, consumer, seconds=rounds(60, 1200))
    assert [entry.version for entry in corrie.log(store)] == [state.version, first.version]
    assert_equal_columns(shop, state, {"product": "id", "brand": "id"})
