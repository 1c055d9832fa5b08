"""Subscribers, listeners, the status and the metrics."""

import dataclasses
import json
import threading
import time
from itertools import pairwise

import pytest
from prometheus_client import CollectorRegistry

import corrie
from corrie import Consumer
from corrie.consumer import events
from corrie.prometheus import Collector
from corrie.store.format.heartbeat import read_heartbeat, write_heartbeat
from tests.consumer.stores import Item, bump, eventually, put


def test_a_raising_and_a_slow_subscriber_hold_nobody_up(link, producer, caplog):
    calls = {"raising": [], "slow": [], "plain": []}
    release = threading.Event()

    def subscriber(name, then):
        return lambda old, new: (calls[name].append((old.version, new.version)), then())

    first = producer.version
    with Consumer(link.store) as consumer:
        consumer.subscribe(subscriber("raising", lambda: 1 / 0))
        consumer.subscribe(subscriber("slow", lambda: release.wait(20)))
        consumer.subscribe(subscriber("plain", lambda: None))
        for count in range(1, 6):
            (last,) = bump(producer, 1)
            eventually(lambda n=count: len(calls["plain"]) == n and calls["slow"])
        release.set()
        eventually(lambda: all(pairs and pairs[-1][1] == last for pairs in calls.values()))
    assert len(calls["slow"]) == 2
    for pairs in calls.values():
        assert pairs[0][0] == first
        assert all(one[1] == other[0] for one, other in pairwise(pairs))
    assert "ZeroDivisionError" in caplog.text


def test_subscribers_get_the_true_difference_across_a_break_and_back(link, start):
    producer = start(snapshot_every=1)
    first, seen = producer.version, []
    consumer = Consumer(link, follow=False)
    subscription = consumer.subscribe(lambda old, new: seen.append(new.diff(old)[Item]))
    second = put(producer, Item(1, "changed"), Item(5000, "added"))
    with producer.update() as update:
        update.delete(Item, 2)
    link.store.delete(f"delta-{first}-{second}")
    consumer.refresh()
    consumer.refresh()
    consumer.refresh(to=first)
    subscription.cancel()
    consumer.refresh()
    assert [(list(c.added), list(c.modified), list(c.removed)) for c in seen] == [
        ([5000], [1], [2]),
        ([2], [1], [5000]),
    ]


def test_an_async_subscriber_is_refused_since_nothing_would_await_it(link, producer):
    async def subscriber(old, new):
        pass

    with pytest.raises(corrie.UsageError, match="changes"):
        Consumer(link, follow=False).subscribe(subscriber)


def test_listeners_hear_each_step_and_cannot_break_one(link, producer, caplog):
    consumer, seen, first = Consumer(link, follow=False), [], producer.version
    consumer.add_listener(lambda _: consumer.refresh())
    consumer.add_listener(seen.append)
    second, third = bump(producer, 2)
    consumer.refresh()
    consumer.refresh()
    assert [type(event) for event in seen] == [
        events.RefreshStarted,
        events.Planned,
        *[events.BlobFetched, events.BlobApplied] * 2,
        events.RefreshSucceeded,
    ]
    assert {(event.held, event.target) for event in seen} == {(first, third)}
    assert seen[1].blobs == (f"delta-{first}-{second}", f"delta-{second}-{third}")
    assert seen[1].size_bytes == sum(map(link.store.size, seen[1].blobs))
    assert "a listener cannot refresh" in caplog.text

    link.is_down = True
    with pytest.raises(corrie.StoreError) as failure:
        consumer.refresh()
    assert seen[-1] == events.RefreshFailed(third, None, failure.value)
    consumer.remove_listener(seen.append)
    link.is_down = False
    consumer.refresh(to=first)
    assert len(seen) == 8


def test_status_tells_quiet_data_from_an_outage(link, producer):
    with Consumer(link, poll=0.005) as consumer:
        quiet = eventually(lambda: (s := consumer.status()).producer == "alive" and s)
        assert (quiet.condition, quiet.stale, quiet.error) == ("current", False, None)
        link.is_down = True
        early = eventually(lambda: (s := consumer.status()).consecutive_failures and s)
        time.sleep(0.05)
        late = consumer.status()
        assert (late.condition, late.stale, late.version) == ("unreachable", True, quiet.version)
        assert late.seconds_since_check >= early.seconds_since_check + 0.05
        assert "the link is down" in late.error
    assert consumer.status().condition == "closed"


def test_status_tells_a_stopped_producer_from_a_dead_or_failing_one(link, producer):
    consumer = Consumer(link, follow=False)
    producer.close()
    assert consumer.status().producer == "stopped"
    beat = dataclasses.replace(read_heartbeat(link.store), stopped=False)
    write_heartbeat(link.store, dataclasses.replace(beat, failures=2))
    assert consumer.status().producer == "failing"
    write_heartbeat(link.store, dataclasses.replace(beat, time=beat.time - 600))
    status = consumer.status()
    assert (status.producer, status.condition) == ("silent", "current")
    assert status.seconds_since_heartbeat >= 600


def test_an_old_state_that_is_kept_gets_one_warning(link, producer, caplog):
    consumer, first = Consumer(link, follow=False, warn_after=0.01), producer.version
    kept = consumer.state[Item][3]
    for _ in range(3):
        bump(producer, 1)
        consumer.refresh()
        time.sleep(0.02)
    assert consumer.status().old_versions == (first,)
    assert [f"version {first} " in message for message in caplog.messages] == [True]
    del kept
    assert consumer.status().old_versions == ()


def test_include_and_exclude_save_the_memory(link, producer):
    def size(consumer):
        return sum(consumer.metrics().bytes.values())

    whole = Consumer(link, follow=False)
    for settings in ({"include": ["Item.count"]}, {"exclude": "Item.label"}):
        narrow = Consumer(link, follow=False, **settings)
        bump(producer, 1)
        assert narrow.refresh()[Item][0].count == producer.state[Item][0].count
        assert size(narrow) < size(whole) / 2
        with pytest.raises(AttributeError):
            _ = narrow.state["Item"][0].label


def test_metrics_are_plain_data_and_prometheus_has_them(link, producer):
    consumer = Consumer(link, follow=False)
    bump(producer, 2)
    consumer.refresh()
    link.is_down = True
    with pytest.raises(corrie.StoreError):
        consumer.refresh()
    metrics = json.loads(json.dumps(dataclasses.asdict(consumer.metrics())))
    assert (metrics["successes"], metrics["failures"], metrics["records"]["Item"]) == (2, 1, 2000)
    assert metrics["durations"]["delta"]["count"] == 2
    assert 0 <= metrics["age_seconds"] < 60

    registry = CollectorRegistry()
    registry.register(Collector(items=consumer, source=producer))

    def sample(metric, name="items", role="consumer", **labels):
        return registry.get_sample_value(
            metric, {"name": name, "role": role, "store": link.url, **labels}
        )

    assert sample("corrie_version_info", version=str(producer.version)) == 1
    assert sample("corrie_failures_total") == 1
    assert sample("corrie_step_seconds_count", step="delta") == 2
    assert sample("corrie_records", "source", "producer", type="Item") == 2000
