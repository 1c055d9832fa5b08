"""The store's contract, tested with real producers and consumers through races and outages."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeAlias, cast

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.store.backends.opening import StoreLike
from corrie.store.format import names
from corrie.store.protocols import BlobStore
from corrie.testing.files import FileContract
from corrie.testing.helpers import (
    POLL_SECONDS,
    TIMEOUT_SECONDS,
    Item,
    eventually,
    in_child,
    labels,
    put_item,
)

Outage: TypeAlias = Callable[[], AbstractContextManager[object]]


class StoreContract(FileContract):
    """Subclass it as `Test...`, with a fixture `location` that gives a new, empty store."""

    @pytest.fixture
    def served(self, location: StoreLike) -> StoreLike:
        """Where consumers find that store, if elsewhere, as with a CDN."""
        return location

    @pytest.fixture
    def outage(self) -> Outage:
        """Makes a context manager within which the server is down."""
        pytest.skip("define a fixture `outage`, whose context manager stops the server")

    def test_a_consumer_follows_producers_that_come_and_go(
        self, location: StoreLike, served: StoreLike
    ) -> None:
        with pytest.raises(corrie.StoreError, match="nothing is published"):
            Consumer(served)
        with Producer(location, Item) as producer:
            first = put_item(producer, 1, "one")
            with pytest.raises(corrie.LockedError):
                Producer(location, Item)
        with Consumer(served, poll=POLL_SECONDS) as consumer, Producer(location, Item) as producer:
            put_item(producer, 2, "two")
            state = consumer.wait_for(put_item(producer, 1, "uno"), TIMEOUT_SECONDS)
            assert labels(state) == {1: "uno", 2: "two"}
            assert labels(consumer.at(first)) == {1: "one"}
            assert consumer.status().condition == "current"
            with pytest.raises(corrie.VersionError):
                consumer.at(first - 1)
        assert corrie.verify(location).problems == []

    def test_racing_producers_lose_no_commit_and_fork_no_chain(
        self, location: StoreLike, served: StoreLike, store: BlobStore
    ) -> None:
        committed: dict[int, str] = {}
        start = threading.Barrier(3)

        def race(racer: int) -> None:
            for item_id in range(racer, 15, 3):
                start.wait(TIMEOUT_SECONDS)
                # A loser may also find that the winner has cleared away what it had staged.
                with suppress(corrie.StoreError), _unlocked_producer(store) as producer:
                    with suppress(corrie.AnnounceError):
                        put_item(producer, item_id, "won")
                    committed[item_id] = "won"

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(race, range(3)))
        Producer(location, Item).close()
        assert len(committed) >= 5
        assert labels(Consumer(served, follow=False).state) == committed
        assert len(corrie.log(location)) == len(committed)
        report = corrie.verify(location)
        assert (report.problems, report.notes, [*store.list(names.STAGED)]) == ([], [], [])

    def test_a_replaced_producer_commits_nothing(
        self, location: StoreLike, served: StoreLike, store: BlobStore
    ) -> None:
        with _unlocked_producer(store) as old:
            put_item(old, 1, "old")
            with pytest.raises(corrie.FencedError), old.update() as update:
                update.put(Item(2, "late"))
                with Producer(location, Item) as new:
                    put_item(new, 3, "new")
        assert labels(Consumer(served, follow=False).state) == {1: "old", 3: "new"}

    def test_a_pin_holds_consumers_while_the_producer_goes_on(
        self, location: StoreLike, served: StoreLike
    ) -> None:
        with Producer(location, Item) as producer:
            good = put_item(producer, 1, "good")
            put_item(producer, 1, "bad")
            with Consumer(served, poll=POLL_SECONDS) as consumer:
                corrie.pin(location, good)
                assert labels(consumer.wait_for(good, TIMEOUT_SECONDS, exact=True)) == {1: "good"}
                fixed = put_item(producer, 1, "fixed")
                assert consumer.refresh().version == good
                assert corrie.unpin(location) == fixed
                assert labels(consumer.wait_for(fixed, TIMEOUT_SECONDS)) == {1: "fixed"}

    def test_retention_leaves_what_old_and_new_consumers_need(
        self, location: StoreLike, served: StoreLike, store: BlobStore
    ) -> None:
        with Producer(location, Item, snapshot_every=3) as producer:
            first = put_item(producer, 0)
            old = Consumer(served, follow=False)
            for item_id in range(1, 11):
                put_item(producer, item_id)
        cleaned = corrie.clean(location, keep=2)
        assert cleaned.oldest_version > first and store.size(f"snapshot-{first}") is None
        assert len(old.refresh()[Item]) == len(Consumer(served, follow=False).state[Item]) == 11
        assert corrie.verify(location).problems == []

    def test_a_wiped_store_is_loaded_afresh(
        self, location: StoreLike, served: StoreLike, store: BlobStore, tmp_path: Any
    ) -> None:
        def publish(*given: str) -> None:
            with Producer(location, Item, minter=lambda last: (last or 0) + 1) as producer:
                for item_id, label in enumerate(given):
                    put_item(producer, item_id, label)

        publish("old")
        with Consumer(served, follow=False, cache_dir=tmp_path / "cache") as consumer:
            for entry in [*store.list(names.TOP), *store.list(names.PRIVATE)]:
                store.delete(entry.name)
            publish("new", "newer")
            with Consumer(served, follow=False, cache_dir=tmp_path / "cache") as restarted:
                assert labels(restarted.state) == {0: "new", 1: "newer"}
            assert labels(consumer.refresh()) == {0: "new", 1: "newer"}

    def test_a_forked_child_follows_and_leaves_its_parent_alone(
        self, location: StoreLike, served: StoreLike
    ) -> None:
        with Producer(location, Item) as producer:
            first = put_item(producer, 1, "before")
            with Consumer(served, poll=POLL_SECONDS) as consumer:

                def child() -> None:
                    assert labels(consumer.wait_for(first + 1))[2] == "after"
                    consumer.close()
                    producer.close()

                with in_child(child):
                    put_item(producer, 2, "after")
                with pytest.raises(corrie.LockedError):
                    Producer(location, Item)
                assert len(consumer.wait_for(put_item(producer, 3), TIMEOUT_SECONDS)[Item]) == 3

    def test_a_killed_producer_is_replaced(self, location: StoreLike, served: StoreLike) -> None:
        def die_with_the_lease() -> None:
            producer = Producer(location, Item)
            put_item(producer, 1, "dead")
            os._exit(0)

        with in_child(die_with_the_lease):
            pass
        with Producer(location, Item, wait=TIMEOUT_SECONDS) as producer:
            put_item(producer, 2, "alive")
        assert labels(Consumer(served, follow=False).state) == {1: "dead", 2: "alive"}

    def test_both_sides_ride_out_an_outage(
        self, location: StoreLike, served: StoreLike, outage: Outage
    ) -> None:
        with Producer(location, Item) as producer:
            put_item(producer, 1, "before")
            with Consumer(served, poll=POLL_SECONDS) as consumer:
                with outage():
                    with pytest.raises(corrie.StoreError):
                        put_item(producer, 2, "lost")
                    with pytest.raises(corrie.StoreError):
                        Producer(location, Item)  # It must not take the store for empty.
                    eventually(lambda: consumer.status().consecutive_failures)
                    assert labels(consumer.state) == {1: "before"}
                eventually(lambda: put_item(producer, 3, "after"))
                eventually(lambda: labels(consumer.state) == {1: "before", 3: "after"})
        assert corrie.verify(location).problems == []


def _unlocked_producer(store: BlobStore) -> Producer:
    """A producer that takes no lease, so that only the swap of the head can stop it."""
    return Producer(cast(BlobStore, _Unlocked(store)), Item, heartbeat=None)


class _Unlocked:
    def __init__(self, store: BlobStore) -> None:
        for name in vars(BlobStore):
            if name[0] != "_" and name != "lock":
                setattr(self, name, getattr(store, name))

    def lock(self) -> _Unlocked:
        return self

    def release(self) -> None:
        pass
