import re
from pathlib import Path

import pytest

import corrie
from corrie.store import open_store
from corrie.store.backends import redis
from corrie.testing.helpers import Item, eventually, labels, put, put_item
from tests.services.servers import Redis, new_name
from tests.services.suites import ConnectedAnnouncer, PushingStore

SERVER = Redis


class TestStore(PushingStore):
    denial = "invalid username-password pair"

    @pytest.fixture(autouse=True)
    def small_pages(self, monkeypatch):
        monkeypatch.setattr(redis, "PAGE_NAMES", 10)

    def test_the_keys_are_as_documented_and_none_is_left_over(self, server, store, name):
        put(store, "corrie/staged/a", bytes(3 << 20))
        store.move("corrie/staged/a", "snapshot-1")
        with pytest.raises(ZeroDivisionError), store.create("snapshot-2") as stream:
            stream.write(bytes(3 << 20))
            raise ZeroDivisionError
        client, prefix = server.client(), f"corrie:{{{name}}}:"
        assert sorted(client.keys(f"{prefix}*")) == [
            f"{prefix}file:snapshot-1".encode(),
            f"{prefix}folder:".encode(),
        ]
        assert sorted(client.hkeys(f"{prefix}file:snapshot-1")) == [b"0", b"1", b"2", b"about"]
        assert client.ttl(f"{prefix}file:snapshot-1") == -1
        client.hset(f"{prefix}file:snapshot-1", "about", "2 of some other form")
        with pytest.raises(corrie.StoreError, match="has layout 2, which needs a newer corrie"):
            store.size("snapshot-1")

    def test_an_upload_that_the_server_lost_does_not_appear(self, server, store, name):
        client = server.client()
        with pytest.raises(corrie.StoreError, match="lost a part"), store.create("a") as stream:
            stream.write(bytes(2 << 20))
            [upload] = client.keys(f"corrie:{{{name}}}:upload:*")
            assert client.ttl(upload) > 0
            client.delete(upload)
            stream.write(bytes(2 << 20))
        assert store.size("a") is None

    def test_the_documented_rights_are_enough(self, server, name, caplog):
        manual = (Path(__file__).parents[2] / "docs/stores.md").read_text()
        urls = {}
        for role, rights in re.findall(r"^ACL SETUSER (\w+) on >PASSWORD (.*)$", manual, re.M):
            server.client().execute_command("ACL SETUSER", role, "on", ">pw", *rights.split())
            urls[role] = f"redis://{role}:pw@127.0.0.1:{server.port}/1#{name}"
        with corrie.Producer(urls["producer"], Item, snapshot_every=1) as producer:
            put_item(producer, 1, "x" * (3 << 20))
            with corrie.Consumer(urls["consumer"], poll=3600) as consumer:
                eventually(lambda: server.client().pubsub_channels(f"corrie:{{{name}}}:*"))
                version = put_item(producer, 1, "one")
                eventually(lambda: consumer.version == version)
                assert labels(consumer.state) == {1: "one"}
        with corrie.Producer(urls["producer"], Item) as producer:
            put_item(producer, 2)
        assert corrie.clean(urls["producer"], keep=1).oldest_version >= version
        assert corrie.verify(urls["consumer"]).ok and caplog.text == ""
        with pytest.raises(corrie.StoreError, match="permission"):
            corrie.pin(urls["consumer"], version)

    def test_clean_frees_a_server_that_is_far_over_maxmemory(self, server, location):
        client = server.client()
        with corrie.Producer(location, Item, snapshot_every=1) as producer:
            versions = [put_item(producer, 1, str(n) * 200_000) for n in range(10)]
        client.config_set("maxmemory", 1)
        try:
            with pytest.raises(corrie.StoreError, match="maxmemory"), open_store(location) as store:
                put(store, "a", b"a")
            corrie.pin(location, versions[7])
            assert corrie.clean(location, keep=1).oldest_version in versions[6:8]
        finally:
            client.config_set("maxmemory", 0)
        assert [entry.version for entry in corrie.log(location)][:3] == versions[:6:-1]
        assert len(corrie.log(location)) <= 4 and corrie.verify(location).ok


class TestAnnouncer(ConnectedAnnouncer):
    denial = TestStore.denial


def test_a_url_that_asks_for_decoded_responses_works(server):
    url = server.url(new_name(), "decode_responses=True")
    with corrie.Producer(url) as producer:
        producer.publish([{"id": 1}], type="Row", key="id")
    with corrie.Consumer(url) as consumer:
        assert list(consumer.state["Row"]) == [1]


def test_a_database_that_is_no_number_is_not_taken_for_the_first(server):
    with pytest.raises(corrie.CorrieError, match="database's number"):
        corrie.Consumer(server.url("movies").replace("/0?", "/staging?"))
