import logging
import time

import pytest

from corrie import DataError, Producer
from corrie.producer import events
from corrie.store import MemoryStore
from corrie.store.format.heartbeat import read_heartbeat
from corrie.validators import MinCount
from tests.producer.movies import Movie, fresh, movies, put


def kinds(seen):
    found = [type(event).__name__ for event in seen]
    seen.clear()
    return " ".join(found)


def test_listeners_hear_each_step_of_each_kind_of_cycle():
    store, seen = MemoryStore(), []
    settings = {"listeners": [seen.append], "validators": [MinCount(2)], "snapshot_every": 99}
    with Producer(store, Movie, **settings) as producer:
        assert kinds(seen) == "ModelReady"
        version = producer.publish(movies(3))
        assert {event.version for event in seen[2:]} == {version}
        assert seen[1].counts["Movie"] == (3, 0)
        assert seen[2].sizes[f"snapshot-{version}"] == store.size(f"snapshot-{version}")
        assert seen[-1].seconds >= sum(event.seconds for event in seen[:-1]) > 0
        steps = "Populated Staged IntegrityChecked Validated Published Announced"
        assert kinds(seen) == f"CycleStarted {steps} CycleEnded"
        producer.publish(movies(3))
        assert kinds(seen) == "CycleStarted Populated NoChange CycleEnded"
        with pytest.raises(DataError) as caught:
            producer.publish(movies(1))
        assert (seen[-2].failures, seen[-1].error) == (caught.value.failures, caught.value)
        assert kinds(seen).endswith("Validated CycleEnded")
    Producer(store, Movie, **settings).close()
    assert kinds(seen) == "Restored ModelReady"


def test_a_listener_that_raises_breaks_neither_the_cycle_nor_other_listeners(caplog):
    store, seen = MemoryStore(), []
    with Producer(store, Movie, listeners=[lambda event: 1 / 0, seen.append]) as producer:
        assert producer.publish(movies(1)) == fresh(store).version
    assert len(seen) == caplog.text.count("ZeroDivisionError: division") > 5


def test_when_a_listener_hears_of_a_version_the_producer_and_the_store_have_it():
    store, found = MemoryStore(), []

    def listener(event):
        if isinstance(event, events.Announced):
            found.extend([event.version, producer.version, fresh(store).version])

    with Producer(store, Movie, listeners=[listener]) as producer:
        assert [producer.publish(movies(1))] * 3 == found


def test_metrics_count_cycles_failures_records_and_time(caplog):
    caplog.set_level(logging.INFO, "corrie")
    with Producer(MemoryStore(), Movie) as producer:
        version = producer.publish(movies(7))
        with pytest.raises(DataError):
            put(producer, Movie(1, None))
        metrics = producer.metrics()
    assert (metrics.role, metrics.version, metrics.records["Movie"]) == ("producer", version, 7)
    assert (metrics.successes, metrics.failures, metrics.consecutive_failures) == (1, 1, 1)
    assert metrics.bytes["Movie"] > 0 and 0 <= metrics.age_seconds < 60
    assert (metrics.durations["cycle"].count, metrics.durations["publish"].count) == (2, 1)
    assert f"announced version {version}" in caplog.text


def test_the_heartbeat_goes_on_while_nothing_changes_and_says_when_the_producer_stopped():
    store = MemoryStore()
    with Producer(store, Movie, heartbeat=0.01) as producer:
        producer.publish(movies(1))
        with pytest.raises(DataError):
            producer.publish([])
        since = time.time()
        while (beat := read_heartbeat(store)).time <= since + 0.01:
            assert time.time() < since + 60
            time.sleep(0.005)
        assert (beat.failures, beat.stopped) == (1, False)
        assert beat.last_cycle_time <= since
    assert not read_heartbeat(store).is_alive(time.time())
