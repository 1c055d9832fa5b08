"""What must not grow with the number of versions, and the warning when they are many."""

import shutil
import threading
from collections import Counter
from contextlib import closing

import pytest

import corrie
from corrie import Producer
from corrie.store import MemoryStore
from corrie.store.admin import retention
from corrie.store.admin.mirror import open_mirror
from corrie.store.admin.retention import Retention
from corrie.testing.helpers import Item, put_item
from tests.producer.chains import Inline
from tests.producer.movies import fresh
from tests.store.test_takeover import VECTORS

pytestmark = pytest.mark.slow

SETTINGS = {"minter": lambda prior: (prior or 99) + 1, "snapshot_executor": Inline()}


class Counted:
    """Counts the calls to a store, and the entries of its listings."""

    def __init__(self, store):
        self.store, self.url, self.counts = store, store.url, Counter()
        self._lock = threading.Lock()

    def _counting(method):
        def call(self, *arguments):
            with self._lock:
                self.counts[method] += 1
            return getattr(self.store, method)(*arguments)

        return call

    open, create, size, move = map(_counting, ["open", "create", "size", "move"])
    delete, read, swap, sync = map(_counting, ["delete", "read", "swap", "sync"])
    search, lock, close = map(_counting, ["search", "lock", "close"])

    def list(self, folder):
        entries = [*self.store.list(folder)]
        self.counts.update(list=1, entries=len(entries))
        return entries


def grow(store, versions, **settings):
    with Producer(store, Item, **{"snapshot_every": 5, **SETTINGS, **settings}) as producer:
        for _ in range(versions):
            put_item(producer, 0, str(producer.version))
    return store


def publish_one(store):
    grow(store, 1)


@pytest.mark.parametrize(
    "action",
    [lambda store: corrie.log(store, limit=7), lambda store: corrie.pin(store, 108), publish_one],
    ids=["log", "pin", "producer"],
)
def test_the_work_is_the_same_for_few_versions_and_for_many(action):
    few, many = (Counted(grow(MemoryStore(), versions)) for versions in (13, 83))
    action(few)
    action(many)
    assert few.counts == many.counts
    assert many.counts["entries"] == 0


@pytest.mark.parametrize("lost", ["nothing", "header-108", "delta-107-108", "snapshot-110"])
@pytest.mark.parametrize("keep", [None, 6])
def test_a_limited_log_is_the_start_of_the_whole_one(lost, keep):
    store = grow(MemoryStore(), 13, parts={"text": ["String"]})
    corrie.clean(store, keep=keep)
    store.delete(lost)
    whole = corrie.log(store)
    assert len(whole) == (8 if keep else 13)
    for limit in (0, 1, 5, 8, 13, 14, 2**70):
        assert corrie.log(store, limit=limit) == whole[:limit]


def test_javas_chain_can_be_logged_and_pinned_before_and_after_corrie_goes_on(tmp_path):
    store = shutil.copytree(VECTORS / "01-scalars/store", tmp_path / "store")
    for _ in range(2):
        whole = corrie.log(store)
        assert corrie.log(store, limit=2) == whole[:2]
        corrie.pin(store, whole[-1].version)
        assert fresh(store).version == whole[-1].version
        corrie.unpin(store)
        with Producer(store, Item) as producer:
            put_item(producer, len(whole))


@pytest.mark.parametrize("lost", ["snapshot-100", "delta-100-101", "delta-101-102"])
def test_a_version_that_has_lost_a_blob_cannot_be_pinned(lost):
    store = grow(MemoryStore(), 7)
    store.delete(lost)
    with pytest.raises(corrie.StoreError, match="has no version 102"):
        corrie.pin(store, 102)


def test_restarts_keep_the_rhythm_of_snapshots():
    store = MemoryStore()
    for versions in (1, 69, 1, 69, 1, 1):
        grow(store, versions, snapshot_every=70)
    assert [it.version for it in corrie.log(store) if it.snapshot_bytes] == [240, 170, 100]


@pytest.mark.parametrize("left", ["delta-102-150", "snapshot-150", "snapshot-1000"])
def test_what_a_failed_java_cycle_left_is_still_found(tmp_path, left):
    grow(tmp_path, 3)
    for name in (left, "header-150"):
        (tmp_path / name).write_bytes(b"unannounced")
    grow(tmp_path, 0)
    assert not (tmp_path / left).exists() and not (tmp_path / "header-150").exists()


class TestWarning:
    @pytest.fixture(autouse=True)
    def warnings(self, monkeypatch, caplog):
        monkeypatch.setattr(retention, "MANY_VERSIONS", 10)
        return lambda: caplog.text.count("holds more than 10 versions")

    def test_a_producer_warns_once_as_the_store_passes_the_limit(self, warnings):
        store = grow(MemoryStore(), 10)
        assert warnings() == 0
        grow(store, 5)
        assert warnings() == 1

    def test_versions_that_were_removed_do_not_count(self, warnings):
        store = grow(MemoryStore(), 16, keep=1)
        grow(store, 4)
        assert (len(corrie.log(store)), warnings()) == (10, 0)
        grow(store, 1)
        assert warnings() == 1

    def test_a_mirror_counts_its_own_versions(self, warnings):
        source = grow(MemoryStore(), 16, keep=1)
        with (
            open_mirror(source, MemoryStore(), None, Retention()) as mirror,
            closing(mirror.follow(0.01)) as changes,
        ):
            for expected in (0, 0, 0, 1, 1):
                next(changes)
                assert warnings() == expected
                grow(source, 2, keep=99)
