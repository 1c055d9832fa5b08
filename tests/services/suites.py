"""The contracts on a real server, and what only a server can show."""

import io
import json
import logging
import re
import subprocess
import sys
import threading
from random import Random

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.store import open_store
from corrie.testing import AnnouncerContract, StoreContract
from corrie.testing.helpers import (
    NEVER_SECONDS,
    Item,
    eventually,
    get,
    in_child,
    labels,
    put,
    put_item,
)
from tests.services.servers import new_name
from tests.store.relay import Relay
from tests.store.remote import RemoteSuite, assert_keeps_secret

FORKS_AND_EXITS = """
import os, sys
import corrie
from corrie.testing.helpers import Item, put_item

store, announcer, poll = sys.argv[1], sys.argv[2] or None, float(sys.argv[3])
producer = corrie.Producer(store, Item, announcer=announcer)
put_item(producer, 0)
consumer = corrie.Consumer(store, announcer=announcer, poll=poll)
for item_id in (1, 2):
    consumer.wait_for(put_item(producer, item_id), 60)
    if os.fork() == 0:
        sys.exit()
    assert os.wait()[1] == 0
consumer.wait_for(put_item(producer, 3), 60)
"""


def fork_and_exit(store, announcer, poll):
    """A child that ends in the ordinary way runs the finalizers of all that it inherited."""
    line = [sys.executable, "-W", "ignore", "-c", FORKS_AND_EXITS, str(store), announcer, str(poll)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stderr) == (0, "")


def with_wrong_password(url):
    return re.sub(r"(://[^:/]*:)[^@]*@", r"\g<1>czNjcmV0s3cr@", url, count=1)


class OnServer:
    @pytest.fixture
    def name(self):
        return new_name()

    @pytest.fixture
    def outage(self, server):
        return server.outage

    @pytest.fixture
    def relay(self, server):
        with Relay(server.port) as relay:
            yield relay


class ServerStore(OnServer, RemoteSuite, StoreContract):
    denial = None
    """What the server says to a wrong password."""

    @pytest.fixture
    def location(self, server, name):
        return server.url(name)

    @pytest.fixture
    def relayed(self, server, name, relay):
        return lambda timeout=10: server.url(name, f"timeout={timeout}", relay.port)

    def test_a_wrong_password_is_no_empty_store(self, location, caplog):
        caplog.set_level(logging.DEBUG)
        for side in (Producer, Consumer):
            with pytest.raises(corrie.StoreError, match=self.denial) as caught:
                side(with_wrong_password(location))
            assert_keeps_secret(caplog, caught.value)

    def test_a_dataset_is_apart_from_one_whose_name_starts_alike(self, server, name):
        for label in (name, f"{name}2", f"{name}/inner"):
            with Producer(server.url(label), Item) as producer:
                put_item(producer, 1, label)
        assert labels(Consumer(server.url(name), follow=False).state) == {1: name}
        assert len(open_store(server.url(name)).list("")) == 3

    def test_a_child_that_exits_leaves_the_parents_connections(self, location):
        fork_and_exit(location, "", 0.05)
        Producer(location, Item).close()  # The parent's own exit gave up the lease.

    def test_workers_share_one_copy_across_a_fork(self, location, tmp_path):
        with Producer(location, Item) as producer:
            first = put_item(producer, 1)
            with Consumer(location, shared=True, cache_dir=tmp_path, poll=0.05) as consumer:
                with in_child(lambda: consumer.wait_for(first + 1)):
                    second = put_item(producer, 2)
                assert len(consumer.wait_for(second, 60)[Item]) == 2

    def test_the_lease_is_renewed(self, server, name):
        def ends():
            return json.loads(store.read("corrie/lease").data)["ends"]

        with Producer(url := server.url(name, "lease=0.5"), Item), open_store(url) as store:
            first = ends()
            eventually(lambda: ends() > first + 0.5)

    def test_a_snapshot_that_is_cleaned_away_as_it_loads_is_gone_round(self, location):
        random = Random(1)
        items = [
            Item(it, random.randbytes(500).hex()) for it in range(self.large_blob_bytes // 999)
        ]
        with Producer(location, Item) as producer:
            first = producer.publish(items)
        with Producer(location, Item, snapshot_every=1) as producer:
            second = put_item(producer, -1)

        class Overtaken:
            """Hides the newer snapshot until the older one is half read, and then deletes that."""

            def __init__(self, store):
                vars(self).update({it: getattr(store, it) for it in dir(store) if it[0] != "_"})
                self.open, self.size, self.is_cleaned = self._open, self._size, False

            def _size(self, name):
                return store.size(name) if self.is_cleaned else None

            def _open(self, name):
                stream = store.open(name)
                if name == f"snapshot-{first}":
                    # Aside, since MinIO makes a delete wait for those who are reading.
                    cleaner = threading.Thread(target=store.delete, args=[name])
                    cleaner.start()
                    cleaner.join(1)
                    self.is_cleaned = True
                return stream

        with open_store(location) as store:
            overtaken = Overtaken(store)
            state = Consumer(overtaken, follow=False).state
        assert (overtaken.is_cleaned, state.version) == (True, second)
        assert len(state[Item]) == len(items) + 1

    def test_it_is_mirrored_to_and_from(self, location, tmp_path):
        with Producer(tmp_path / "a", Item) as producer:
            for item_id in range(3):
                put_item(producer, item_id, "x")
                corrie.copy(tmp_path / "a", location)
        assert corrie.copy(location, tmp_path / "b").version == producer.version
        assert corrie.verify(tmp_path / "b").problems == []
        assert len(Consumer(tmp_path / "b", follow=False).state[Item]) == 3


class BatchingServerStore(ServerStore):
    def test_a_batch_replaces_blobs_and_names_the_sources_that_were_absent(self, store):
        put(store, "large", bytes(self.large_blob_bytes))
        put(store, "x", b"stays")
        store.create_all({"large": io.BytesIO(b"small"), "corrie/b": io.BytesIO(b"\0\xff")})
        put(store, "z", bytes(self.large_blob_bytes))
        assert store.move_all({"large": "y", "absent": "x", "corrie/b": "z"}) == ["absent"]
        found = {it.name: get(store, it.name) for it in (*store.list(""), *store.list("corrie/"))}
        assert found == {"x": b"stays", "y": b"small", "z": b"\0\xff"}


class PushingStore(BatchingServerStore):
    def test_it_pushes_with_no_more_set_up_also_after_a_restart(self, location, outage):
        with Producer(location, Item, metadata={"long": "x" * 9000}) as producer:
            put_item(producer, 0)
            with Consumer(location, poll=NEVER_SECONDS) as consumer:
                for item_id in range(1, 6):
                    if item_id == 3:
                        with outage():
                            pass
                    put_item(producer, item_id)
                    eventually(lambda: consumer.version == producer.version)


class ServerAnnouncer(OnServer, AnnouncerContract):
    @pytest.fixture
    def announcer(self, server, name):
        return server.url(name)

    def test_a_child_that_exits_leaves_the_parents_connections(self, folder, announcer):
        fork_and_exit(folder, announcer, 1)

    def test_a_silent_broker_holds_up_nobody(self, server, name, folder, relay, caplog):
        caplog.set_level(logging.DEBUG)
        relay.is_silent = True
        url = server.url(name, "timeout=2", relay.port)
        with Producer(folder, Item, announcer=url) as producer:
            put_item(producer, 0)
            with Consumer(folder, announcer=url) as consumer:
                versions = [put_item(producer, item_id) for item_id in range(1, 31)]
                consumer.wait_for(versions[-1], 60)
                # Cycles that waited for the broker would each have seen their push fail.
                assert caplog.text.count("was not pushed") < len(versions)
                eventually(
                    lambda: "was not pushed" in caplog.text and "no announcements" in caplog.text
                )
        assert_keeps_secret(caplog)


class ConnectedAnnouncer(ServerAnnouncer):
    """For brokers whose clients stay on the address that they were given, and so on a relay."""

    def test_a_subscription_that_goes_silent_is_made_again(
        self, server, name, folder, producer, relay, caplog
    ):
        url = server.url(name, "timeout=1", relay.port)
        with Consumer(folder, announcer=url, poll=NEVER_SECONDS) as consumer:
            put_item(producer, 1)
            eventually(lambda: consumer.version == producer.version)
            relay.is_silent = True
            put_item(producer, 2)
            eventually(lambda: "no announcements" in caplog.text)
            relay.is_silent = False
            eventually(lambda: consumer.version == producer.version)

    def test_a_wrong_password_is_logged_without_it(self, announcer, folder, caplog):
        caplog.set_level(logging.DEBUG)
        with Producer(folder, Item, announcer=with_wrong_password(announcer)) as producer:
            put_item(producer, 1)
        assert re.search(f"was not pushed.*{self.denial}", caplog.text)
        assert_keeps_secret(caplog)
