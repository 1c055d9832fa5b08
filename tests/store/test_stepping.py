"""The store's loops, driven one step at a time with no thread and no real clock."""

import json
import math

import pytest

from corrie import Producer
from corrie.runtime import env
from corrie.store import Announcement, MemoryStore, take_lease
from corrie.store.admin.mirror import open_mirror
from corrie.store.admin.retention import Retention
from corrie.store.backends import listening
from corrie.store.backends.sending import AnnouncementSender
from corrie.testing.helpers import Item, put_item


class SteppedEnv(env.Env):
    """It stands for its one loop too. A join runs the steps that are left."""

    now = 1000.0

    def time(self):
        return self.now

    monotonic = time

    def uniform(self, low, high):
        return high

    def start_loop(self, name, step, delay_seconds):
        self.step = step
        return self

    def wake(self):
        pass

    def join(self, timeout_seconds=None):
        assert self.step() is None


@pytest.fixture
def stepped():
    with env.using(stepped := SteppedEnv()):
        yield stepped


def test_a_lease_is_renewed_by_each_step_and_ended_by_the_last(stepped):
    store = MemoryStore()
    lease = take_lease(store, seconds=30)
    stepped.now += 10
    assert stepped.step() == 10
    assert json.loads(store.read("corrie/lease").data)["ends"] == 1040
    lease.release()
    assert json.loads(store.read("corrie/lease").data)["ends"] == 0


def test_only_the_newest_announcement_is_sent_and_closing_sends_the_last(stepped):
    channel, received = MemoryStore(), []
    channel.listen(received.append)
    sender = AnnouncementSender(channel)
    sender.announce(Announcement(1))
    sender.announce(Announcement(2))
    assert stepped.step() == math.inf
    sender.announce(Announcement(3))
    sender.close()
    assert received == [Announcement(2), Announcement(3)]


def test_a_listener_backs_off_until_it_subscribes_and_unsubscribes_when_stopped(stepped):
    refusals, events = [ConnectionError()] * 3, []

    def subscribe():
        if refusals:
            raise refusals.pop()
        try:
            yield None
            yield b"7"
        finally:
            events.append("unsubscribed")

    stop = listening.listen("test://", subscribe, events.append)
    assert [stepped.step() for _ in range(5)] == [0.1, 0.2, 0.4, 0, 0]
    stop()
    assert events == [None, Announcement(7), "unsubscribed"]


def test_a_mirrors_step_reports_only_a_change():
    source = MemoryStore()
    with (
        Producer(source, Item) as producer,
        open_mirror(source, MemoryStore(), None, Retention()) as mirror,
    ):
        for item_id in range(2):
            version = put_item(producer, item_id)
            assert mirror.step().version == version
            assert mirror.step() is None
