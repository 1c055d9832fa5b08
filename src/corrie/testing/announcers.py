"""The announcer's contract. Its consumers poll once an hour, so only a push can refresh them."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.store.backends.memory import MemoryStore
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_announcers, open_store
from corrie.store.format.announcement import Announcement
from corrie.testing.helpers import (
    NEVER_SECONDS,
    POLL_SECONDS,
    Item,
    eventually,
    in_child,
    labels,
    put_item,
)
from corrie.testing.stores import Outage


class AnnouncerContract:
    """Subclass it as `Test...`, with a fixture `announcer` that gives an unused channel."""

    @pytest.fixture
    def outage(self) -> Outage:
        """Makes a context manager within which the broker is down."""
        pytest.skip("define a fixture `outage`, whose context manager stops the broker")

    @pytest.fixture
    def folder(self, tmp_path: Path) -> StoreLike:
        """A store that has no push of its own."""
        return tmp_path / "store"

    @pytest.fixture
    def producer(self, folder: StoreLike, announcer: AnnouncerLike) -> Iterator[Producer]:
        with Producer(folder, Item, announcer=announcer) as producer:
            put_item(producer, 0)
            yield producer

    @pytest.fixture
    def consumer(
        self, folder: StoreLike, announcer: AnnouncerLike, producer: Producer
    ) -> Iterator[Consumer]:
        with Consumer(folder, announcer=announcer, poll=NEVER_SECONDS) as consumer:
            yield consumer

    def test_a_late_starter_has_the_current_version_and_hears_of_each_next(
        self, producer: Producer, consumer: Consumer
    ) -> None:
        assert consumer.version == producer.version
        for item_id in range(1, 6):
            put_item(producer, item_id)
            eventually(lambda: consumer.version == producer.version)

    def test_every_listener_gets_the_announcement_until_it_stops(
        self, announcer: AnnouncerLike
    ) -> None:
        with ExitStack() as stack:
            channel = open_announcers(open_store(MemoryStore()), announcer)[-1]
            stack.callback(channel.close)
            early: list[Announcement | None] = []
            late: list[Announcement | None] = []
            stop_early = channel.listen(early.append)
            stack.callback(stop_early)
            stack.callback(channel.listen(late.append))

            def is_received(sent: Announcement, *listeners: list[Announcement | None]) -> bool:
                channel.announce(sent)
                return all(sent in received for received in listeners)

            eventually(lambda: is_received(Announcement(7, "chain", 1, newest=8), early, late))
            stop_early()
            eventually(lambda: is_received(Announcement(8, "chain", 2), late))
            assert Announcement(8, "chain", 2) not in early

    def test_a_late_message_moves_nobody_back_but_a_pin_does(
        self, folder: StoreLike, announcer: AnnouncerLike, producer: Producer, consumer: Consumer
    ) -> None:
        first, seen = producer.version, []
        assert first is not None
        consumer.subscribe(lambda _, new: seen.append(new.version))
        second = put_item(producer, 1)
        eventually(lambda: seen == [second])
        channel = open_announcers(open_store(folder), announcer)[-1]
        channel.announce(Announcement(first))
        channel.close()
        third = put_item(producer, 2)
        eventually(lambda: seen == [second, third])
        corrie.pin(folder, first, announcer=announcer)
        eventually(lambda: seen == [second, third, first])

    def test_a_poll_makes_good_a_lost_message(
        self, folder: StoreLike, announcer: AnnouncerLike
    ) -> None:
        with Producer(folder, Item) as silent:
            put_item(silent, 0)
            with Consumer(folder, announcer=announcer, poll=POLL_SECONDS) as consumer:
                for item_id in (1, 2):
                    put_item(silent, item_id)
                    eventually(lambda: consumer.version == silent.version)

    def test_a_forked_child_and_its_parent_both_hear(
        self, producer: Producer, consumer: Consumer
    ) -> None:
        put_item(producer, 1)
        eventually(lambda: consumer.version == producer.version)
        read_end, write_end = os.pipe()

        def child() -> None:
            os.write(write_end, b".")
            eventually(lambda: 2 in consumer.state[Item])
            os.write(write_end, b".")
            eventually(lambda: 3 in consumer.state[Item])
            consumer.close()

        with in_child(child), open(read_end, "rb", buffering=0) as pipe:
            os.close(write_end)
            for item_id in (2, 3):
                pipe.read(1)
                put_item(producer, item_id)
        put_item(producer, 4)
        eventually(lambda: len(consumer.state[Item]) == 5)

    def test_publishing_goes_on_through_an_outage_and_pushing_resumes(
        self, producer: Producer, consumer: Consumer, outage: Outage
    ) -> None:
        put_item(producer, 1, "before")
        eventually(lambda: consumer.version == producer.version)
        with outage():
            put_item(producer, 1, "during")
        for label in ("after", "again"):
            # Only a new version is pushed, and the first may come before the broker is ready.
            def is_received(label: str = label) -> bool:
                put_item(producer, 1, f"{label} {os.urandom(4).hex()}")
                time.sleep(10 * POLL_SECONDS)
                return labels(consumer.state)[1].startswith(label)

            eventually(is_received)
