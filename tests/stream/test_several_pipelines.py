"""Pipelines that share a database and a store."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import corrie
from corrie.store.backends.directory import DirectoryStore
from corrie.stream import Records, Rollup
from corrie.stream.databases.bookkeeping import Bookkeeping
from corrie.stream.databases.protocols import Unavailable
from corrie.stream.model.partials import Advance, Chunk, IdempotencyKey, PartitionEpoch
from corrie.stream.source_port import SourcePort
from tests.stream.test_pipeline import COUNT, eventually, keys, total

QUICK = {"save_every": 0.02, "publish_every": 0}


def flushed(pipeline):
    """A publisher gives up its place for a moment when its first row brings the schemas."""
    pipeline.add({"k": 0})
    pipeline.flush()
    return pipeline


def test_many_may_start_at_once_and_each_flush_is_announced(place):
    def run(number):
        with place.open(COUNT, **QUICK) as pipeline:
            for done in range(1, 4):
                pipeline.add_all([{"k": -1}, {"k": number}])
                pipeline.flush()
                assert {"k": number, "n": done} in place.published("R")

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(run, range(6)))
    assert place.column("R", "n") == [18, *[3] * 6]


def test_an_idle_publisher_publishes_for_the_others_and_one_takes_over_after_it(place):
    with flushed(place.open(COUNT, **QUICK)) as first, place.open(COUNT, **QUICK) as second:
        before = first.version
        second.add({"k": 1})
        eventually(lambda: first.version == second.version > before)
        assert total(place) == 2 and not second.metrics().records
        first.close()
        second.add({"k": 1})
        second.flush()
        assert total(place) == 3 and second.metrics().records["R"] == 2


def test_a_standby_opens_although_its_first_look_meets_a_lock(place, monkeypatch):
    errors, published_save = [Unavailable("it is locked")], Bookkeeping.published_save

    def failing(*arguments):
        if errors:
            raise errors.pop()
        return published_save(*arguments)

    with place.open(COUNT, **QUICK):
        monkeypatch.setattr(Bookkeeping, "published_save", failing)
        place.run(COUNT, [{"k": 1}], **QUICK)
        assert total(place) == 1 and not errors


def test_a_standby_does_not_wait_for_a_version_that_no_change_brings(place):
    most = Rollup("R", measures={"most": "max(k)"})
    with place.open(most, **QUICK), place.open(most, **QUICK) as standby:
        for event in ("no event", {"k": 5}, {"k": 4}):
            standby.add(event)
            standby.flush(timeout=60)
    assert place.column("R", "most") == [5] and len(corrie.log(place.store)) == 1


@pytest.mark.parametrize("outages", [0, 1])
def test_nor_for_one_that_a_save_of_the_publisher_did_not_bring(place, monkeypatch, outages):
    most, record_published = Rollup("R", measures={"most": "max(k)"}), Bookkeeping.record_published
    errors = [Unavailable("no answer")] * outages

    def failing(*arguments):
        if errors:
            raise errors.pop()
        record_published(*arguments)

    with place.open(most, **QUICK) as publisher:
        publisher.add({"k": 5})
        publisher.flush()
        monkeypatch.setattr(Bookkeeping, "record_published", failing)
        publisher.add({"k": 4})
        publisher.flush()
        place.open(most, **QUICK).close(timeout=60)
    assert not errors and len(corrie.log(place.store)) == 1


def test_nor_for_one_after_a_version_whose_announcement_failed_at_first(place, monkeypatch):
    most, swap = Rollup("R", measures={"most": "max(k)"}), DirectoryStore.swap

    def failing_swap(store, name, *rest):
        if name == "announced.version":
            raise corrie.StoreError("the store is down")
        return swap(store, name, *rest)

    with flushed(place.open(most, **QUICK)) as publisher, place.open(most, **QUICK) as standby:
        standby.add({"k": 1})
        standby.flush()
        with monkeypatch.context() as outage:
            outage.setattr(DirectoryStore, "swap", failing_swap)
            standby.add({"k": 5})
            eventually(lambda: publisher.metrics().failures)
            standby.add({"k": 4})
            eventually(lambda: standby.metrics().events == 3)
        standby.close(timeout=60)
    assert place.column("R", "most") == [5]


def test_a_standbys_flush_waits_for_the_announcement_and_not_only_the_commit(place, monkeypatch):
    swap, reached, released = DirectoryStore.swap, threading.Event(), threading.Event()

    def held_swap(store, name, *rest):
        if name == "announced.version":
            reached.set()
            released.wait(60)
        return swap(store, name, *rest)

    monkeypatch.setattr(DirectoryStore, "swap", held_swap)
    with place.open(COUNT, **QUICK), place.open(COUNT, **QUICK) as standby:
        standby.add({"k": 1})
        try:
            assert reached.wait(60)
            with pytest.raises(corrie.WaitTimeout):
                standby.flush(timeout=0.5)
        finally:
            released.set()
        standby.flush()
        assert total(place) == 1


def test_a_standbys_flush_ends_under_a_pin(place):
    with place.open(COUNT, **QUICK), place.open(COUNT, **QUICK) as standby:
        standby.add({"k": 1})
        standby.flush()
        corrie.pin(place.store, pinned := standby.version)
        standby.add({"k": 1})
        standby.flush(timeout=60)
        assert standby.version > pinned


def test_a_standby_says_so_when_the_stores_writer_publishes_nothing(place, caplog, monkeypatch):
    monkeypatch.setattr("corrie.stream.publishing.publisher._LAG_WARNING_SECONDS", 0)
    with corrie.Producer(place.store) as stranger, place.open(COUNT, **QUICK) as standby:
        standby.add({"k": 1})
        eventually(lambda: "saves wait for the program that is writing to" in caplog.text)
        stranger.close()
    assert total(place) == 1


def test_a_standby_refuses_the_store_of_another_database(place):
    with place.open(COUNT) as publisher:
        publisher.add({"k": 1})
        publisher.flush()
        with pytest.raises(corrie.UsageError, match="another database"):
            place.another("other").open(COUNT, publish=place.store)


def test_a_rollup_that_the_publisher_lacked_is_caught_up_with(place, caplog):
    other = Rollup("S", by="k", measures={"n": "count()"})
    with place.open(COUNT, other) as pipeline:
        pipeline.add({"k": 1})
    with place.open(COUNT, **QUICK) as old, place.open(COUNT, other, **QUICK) as new:
        new.add({"k": 1})
        new.flush()
        old.close()
        eventually(lambda: place.published("S") == [{"k": 1, "n": 2}])
    warned = [it.getMessage() for it in caplog.records if it.levelno == logging.WARNING]
    assert any("S is saved but not published" in message for message in warned)


def test_a_key_counts_once_across_pipelines_and_within_one_save(place):
    rows = Records("Raw", fields=["k"])
    with place.open(COUNT, rows) as first, place.open(COUNT, rows, publish=None) as second:
        with place.locked(first):
            outcomes = [
                SourcePort(pipeline).submit(Chunk(keys(0, 1)), IdempotencyKey(f"key {key}", 60))
                for key in (1, 2, 2, 3, 1)
                for pipeline in (first, second)
            ]
        assert sum(outcome.result(60) for outcome in outcomes) == 3
    assert total(place) == len(place.saved("Raw")) == 3


def test_a_key_is_forgotten_when_its_time_is_over(place):
    with place.open(COUNT) as pipeline:
        counted = [
            SourcePort(pipeline).submit(Chunk(keys(0, 1)), key).result(60)
            for key in [IdempotencyKey("brief", -2), IdempotencyKey("for ever", None)] * 2
        ]
    assert counted == [True, True, True, False] and total(place) == 3


def test_whoever_lost_a_source_saves_nothing_of_it_and_all_of_the_rest(place):
    def read(port, source, epoch, start, end):
        condition = PartitionEpoch(Advance(source, start and str(start), str(end)), epoch)
        return port.submit(Chunk(keys(start or 0, end)), condition)

    with place.open(COUNT, save_every="1h") as first, place.open(COUNT, publish=None) as second:
        old, new = SourcePort(first), SourcePort(second)
        assert old.acquire(["a", "b"]) == {"a": (1, None), "b": (1, None)}
        read(old, "a", 1, None, 2)
        first.flush()
        lost, kept = read(old, "a", 1, 2, 5), read(old, "b", 1, None, 1)
        assert new.acquire(["a"]) == {"a": (2, "2")}
        first.flush()
        assert (lost.result(), kept.result()) == (False, True)
        read(new, "a", 2, 2, 4)
        second.close()
        first.add({"k": 9})
    assert place.column("R", "n") == [2, 1, 1, 1, 1]


def test_rejects_that_wait_for_a_save_fill_the_window_too(place):
    with place.open(COUNT, max_bytes=200_000) as pipeline, place.locked(pipeline):
        port = SourcePort(pipeline)
        for key in "ab":
            port.submit(Chunk([{"k": None}] * 1000), IdempotencyKey(key, 60))
        assert not port.wait_for_room(0)


def test_those_who_wait_for_a_save_hear_that_the_pipeline_closed_first(place):
    pipeline = place.open(COUNT, publish=None)
    with place.locked(pipeline):
        outcome = SourcePort(pipeline).submit(Chunk(keys(0, 1)))
        with pytest.raises(corrie.WaitTimeout):
            pipeline.close(timeout=0.05)
    assert "closed before it could save" in str(outcome.exception(60))
