"""The local blob cache."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import corrie
from corrie import Consumer
from tests.consumer.stores import (
    Item,
    Link,
    bump,
    content,
    counting,
    damage,
    eventually,
    items,
    wipe,
)
from tests.rounds import rounds

VECTORS = Path(__file__).parents[1] / "compat/vectors"

DIES_WHILE_DOWNLOADING = """
import io, os, signal, sys
import corrie

class Fatal(io.BytesIO):
    def readinto(self, buffer):
        return super().readinto(buffer) or os.kill(os.getpid(), signal.SIGKILL)

class Store(corrie.store.DirectoryStore):
    def open(self, name):
        stream = super().open(name)
        return Fatal(stream.read(20_000)) if name.startswith("snapshot") else stream

corrie.Consumer(Store(sys.argv[1]), cache_dir=sys.argv[2], follow=False)
"""


@pytest.fixture
def cached(link, tmp_path):
    def cached(**settings):
        link.calls.clear()
        return Consumer(link, cache_dir=tmp_path, **{"follow": False, **settings})

    return cached


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_restart_fetches_only_the_new_deltas(link, start, cached):
    producer = start(snapshot_every=1)
    consumer = cached()
    (second,) = bump(producer, 1)
    consumer.refresh()
    (third,) = bump(producer, 1)
    assert content(cached().state) == content(producer.state)
    assert link.opened() == [f"delta-{second}-{third}"]


def test_with_the_store_down_it_starts_from_the_cache_and_says_so(link, producer, cached, caplog):
    bump(producer, 2)
    expected = content(cached().state)
    (newest,) = bump(producer, 1)
    link.is_down = True
    with cached(follow=True, poll=0.005) as consumer:
        status = consumer.status()
        assert content(consumer.state) == expected
        assert (status.condition, status.stale, status.from_cache) == ("unreachable", True, True)
        assert "may be stale" in caplog.text
        link.is_down = False
        consumer.wait_for(newest, timeout=60)
        assert (consumer.status().stale, consumer.status().from_cache) == (False, False)


def test_with_the_store_hanging_it_starts_from_the_cache_at_the_timeout(link, producer, cached):
    cached()
    (newest,) = bump(producer, 1)
    link.answering.clear()
    with cached(follow=True, timeout=0.05) as consumer:
        assert consumer.version < newest
        link.answering.set()
        eventually(lambda: consumer.version == newest)


def test_an_offline_start_respects_a_pin(link, producer, cached):
    consumer, first = cached(), producer.version
    bump(producer, 1)
    consumer.refresh()
    corrie.pin(link.store, first)
    consumer.refresh()
    link.is_down = True
    assert cached().version == first


def test_an_offline_start_works_after_a_pin_to_before_the_cached_snapshot(link, start, cached):
    producer = start(snapshot_every=1)
    first = producer.version
    bump(producer, 4)
    consumer = cached()
    corrie.pin(link.store, first)
    consumer.refresh()
    link.is_down = True
    assert cached().version == first


@pytest.mark.soak
def test_the_cache_stays_bounded_and_usable(link, start, cached, tmp_path):
    producer = start(size=200, snapshot_every=20)
    consumer, most = cached(), 0
    for count in range(rounds(250, 10_000)):
        bump(producer, 1)
        consumer.refresh()
        if count % 10 == 0:
            most = max(most, len(files(tmp_path)))
    assert most < 120
    link.is_down = True
    assert content(cached().state) == content(producer.state)


def test_a_damaged_snapshot_does_not_replace_the_cached_one(link, start, cached, caplog):
    producer = start(size=20, snapshot_every=40)
    consumer = cached()
    for _ in range(75):
        (version,) = bump(producer, 1)
        if link.store.size(name := f"snapshot-{version}"):
            damage(link.store, name)
        consumer.refresh()
    eventually(lambda: "checksum does not match" in caplog.text)
    link.is_down = True
    assert content(cached().state) == content(producer.state)


def test_a_snapshot_that_lacks_a_part_does_not_replace_the_cached_one(link, start, cached, caplog):
    producer = start(size=20, snapshot_every=20, parts={"text": ["String"]})
    consumer = cached()
    for _ in range(45):
        (version,) = bump(producer, 1)
        link.store.delete(f"snapshot_text-{version}")
        consumer.refresh()
    eventually(lambda: "snapshot_text-" in caplog.text)
    link.is_down = True
    assert content(cached().state) == content(producer.state)


@pytest.mark.parametrize("is_first_start", [True, False])
def test_nor_does_one_that_a_start_has_fetched_in_vain(link, start, cached, is_first_start):
    producer = start(snapshot_every=2, parts={"text": ["String"]})
    if not is_first_start:
        cached()
    for edition in (1, 2):
        version = producer.publish(items(2000, edition))
    link.store.delete(f"snapshot_text-{version}")
    assert cached().version == version
    link.is_down = True
    assert content(cached().state) == content(producer.state)


def test_an_offline_start_works_when_another_went_ahead_without_a_part(link, start, cached):
    producer = start(parts={"text": ["String"]})
    bump(producer, 1)
    expected, bare = content(cached().state), cached(parts=[])
    (newest,) = bump(producer, 1)
    bare.refresh()
    link.is_down = True
    assert content(cached().state) == expected
    assert cached(parts=[]).version == newest


def test_and_is_not_on_a_version_that_was_taken_back(link, start, cached):
    producer = start(parts={"text": ["String"]})
    first, whole, bare = producer.version, cached(), cached(parts=[])
    bump(producer, 1)
    whole.refresh()
    corrie.pin(link.store, first)
    whole.refresh()
    bump(producer, 1)
    corrie.unpin(link.store)
    bare.refresh()
    link.is_down = True
    assert cached().version == first


def test_and_works_when_the_other_has_trimmed_the_cache_since(link, start, cached):
    producer = start(size=20, snapshot_every=40, parts={"text": ["String"]})
    first, bare = cached().version, cached(parts=[])
    for _ in range(90):
        bump(producer, 1)
        bare.refresh()
    link.is_down = True
    assert first < cached().version < bare.version


def test_a_restart_fetches_no_part_that_only_others_want(link, start, cached):
    producer = start(snapshot_every=1, parts={"text": ["String"]})
    first = cached().version
    (second,) = bump(producer, 1)
    cached(parts=[])
    assert link.opened() == [f"delta-{first}-{second}"]


def test_a_part_that_the_producer_gave_up_does_not_stop_trimming(link, start, cached, tmp_path):
    first = start(size=20, parts={"text": ["String"]})
    consumer = cached()
    first.close()
    producer = start(size=20, snapshot_every=20, parts={})
    for _ in range(75):
        bump(producer, 1)
        consumer.refresh()
    eventually(lambda: not any("_text" in path.name for path in files(tmp_path)))


def test_a_download_that_was_killed_is_fetched_again(tmp_path):
    store, cache = tmp_path / "store", tmp_path / "cache"
    with corrie.Producer(store) as producer:
        producer.publish(items(2000))
    killed = subprocess.run([sys.executable, "-c", DIES_WHILE_DOWNLOADING, store, cache])
    assert killed.returncode == -signal.SIGKILL
    (partial,) = files(cache)
    assert content(Consumer(store, cache_dir=cache, follow=False).state) == content(producer.state)
    assert not partial.exists()


@pytest.mark.parametrize("kind", ["snapshot", "delta"])
def test_a_damaged_copy_is_fetched_again(link, producer, cached, tmp_path, kind):
    bump(producer, 1)
    cached()
    (path,) = tmp_path.rglob(f"{kind}-*")
    path.write_bytes(path.read_bytes()[:-30])
    assert content(cached().state) == content(producer.state)
    assert path.read_bytes() == link.store.read(path.name).data


def test_a_new_chain_with_the_same_versions_uses_nothing_of_the_old(link, start, cached, tmp_path):
    producer = start(minter=counting())
    bump(producer, 1)
    running = cached()
    producer.close()
    wipe(link.store)
    with corrie.Producer(link.store, Item, minter=counting()) as again:
        again.publish(items(5, edition=9))
        bump(again, 1)
    assert content(cached(version=again.version).state) == content(again.state)
    assert content(cached().state) == content(running.refresh()) == content(again.state)
    assert len(list(tmp_path.rglob("snapshot-*"))) == 1


def test_a_java_store_that_was_replaced_is_told_by_its_state_tags(tmp_path):
    store, cache = tmp_path / "store", tmp_path / "cache"
    for case in ("01-scalars", "16-optional-parts"):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(VECTORS / case / "store", store)
        expected = Consumer(store, follow=False).state.schemas
        assert Consumer(store, cache_dir=cache, follow=False).state.schemas == expected
    shutil.rmtree(store)
    assert Consumer(store, cache_dir=cache, follow=False).state.schemas == expected


def test_two_stores_and_two_filters_share_a_directory(link, start, cached, tmp_path):
    start(minter=counting())
    other = Link()
    with corrie.Producer(other.store, minter=counting()) as producer:
        producer.publish(items(3))
    assert "String" not in cached(include="Item.count").state
    assert len(Consumer(other, cache_dir=tmp_path, follow=False).state[Item]) == 3
    assert cached().state[Item][1999].label == "item 1999 of edition 0"


def test_a_cache_that_is_removed_is_made_again(link, producer, cached, tmp_path):
    consumer = cached()
    shutil.rmtree(tmp_path)
    bump(producer, 1)
    consumer.refresh()
    link.is_down = True
    assert cached().version == producer.version


def test_a_cache_that_cannot_be_written_stops_nothing(link, producer, tmp_path, caplog):
    (tmp_path / "file").touch()
    consumer = Consumer(link, cache_dir=tmp_path / "file", follow=False)
    bump(producer, 1)
    assert content(consumer.refresh()) == content(producer.state)
    assert caplog.text.count("cannot use the cache") == 1
