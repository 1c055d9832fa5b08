"""Ways in which following a store goes wrong. Those of a network are in remote.py."""

import corrie
from corrie import Consumer, Producer
from corrie.store import DirectoryStore
from corrie.testing.helpers import Item, put_item


class Watched(DirectoryStore):
    def before_open(self, name):
        pass

    def open(self, name):
        self.before_open(name)
        return super().open(name)


def test_a_consumer_whose_version_is_cleaned_away_as_it_loads_arrives_at_the_next(tmp_path):
    with Producer(tmp_path, Item, snapshot_every=1) as producer:
        first = put_item(producer, 0)

        def overtake(name):
            if name == f"snapshot-{first}" and producer.version == first:
                for item_id in range(1, 4):
                    put_item(producer, item_id)
                assert corrie.clean(tmp_path, keep=1).oldest_version > first

        store = Watched(tmp_path)
        store.before_open = overtake
        assert Consumer(store, follow=False).version == producer.version > first


def test_a_cleanup_leaves_the_blobs_that_are_not_announced_yet(tmp_path):
    class Cleaning(DirectoryStore):
        cleanups = 0

        def swap(self, name, data, expected):
            if self.read("announced.version"):
                corrie.clean(tmp_path, keep=1)
                self.cleanups += 1
            return super().swap(name, data, expected)

    store = Cleaning(tmp_path)
    with Producer(store, Item, snapshot_every=2, heartbeat=None) as producer:
        for item_id in range(8):
            assert put_item(producer, item_id) == Consumer(tmp_path, follow=False).version
    assert store.cleanups >= 14
    assert corrie.verify(tmp_path).problems == []
