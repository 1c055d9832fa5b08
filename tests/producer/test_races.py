"""Producers whose lease has run out, as after a long pause. Only the head keeps them apart."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import corrie
from corrie import Consumer, FencedError, Producer
from corrie.store import DirectoryStore
from corrie.store.format.heartbeat import read_heartbeat
from tests.producer.chains import Inline, assert_java_agrees, assert_sound, edition, label_of
from tests.producer.faults import FaultyStore
from tests.producer.movies import Movie, fresh
from tests.rounds import rounds

pytestmark = pytest.mark.slow


def counting(prior):
    """Rivals then mint the very same version, which is the worst case."""
    return 1000 if prior is None else prior + 1


SETTINGS = {"heartbeat": None, "minter": counting, "snapshot_every": 1}


def test_a_producer_that_is_overtaken_at_any_store_call_cannot_fork_the_chain():
    outcomes = set()
    for at in itertools.count():
        store, calls, published = FaultyStore(), itertools.count(), {}

        def overtake(method, name, call, at=at, store=store, calls=calls, published=published):
            if next(calls) == at:
                store.heal()
                with Producer(store, Movie, **SETTINGS) as rival:
                    for label in ("rival", "rival again"):
                        published[rival.publish(edition(label))] = label
            return call()

        with Producer(store, Movie, **SETTINGS, snapshot_executor=Inline()) as slow:
            slow.publish(edition("first"))
            store.around = overtake
            try:
                version = slow.publish(edition("slow"))
                assert published.setdefault(version, "slow") == "slow"
                outcomes.add("committed")
            except FencedError:
                outcomes.add("fenced")
            if "rival" not in published.values():
                break
            with pytest.raises(FencedError, match="another producer took over"):
                slow.publish(edition("stale"))
        corrie.clean(store)
        assert_sound(store, "rival again")
        assert {version: label_of(fresh(store, version)) for version in published} == published
    assert outcomes == {"committed", "fenced"}


def test_a_replaced_producer_leaves_the_heartbeat_to_its_successor():
    store = FaultyStore()
    old = Producer(store, Movie, heartbeat=50)
    with Producer(store, Movie, heartbeat=60):
        old.close()
        assert (read_heartbeat(store).interval_seconds, read_heartbeat(store).stopped) == (
            60,
            False,
        )


class Pausing(DirectoryStore):
    def __init__(self, path, seed):
        super().__init__(path)
        self.rng = random.Random(seed)

    def lock(self):
        return self

    def release(self):
        pass

    def _path(self, name):
        if self.rng.random() < 0.01:
            time.sleep(self.rng.random() * 0.04)
        return super()._path(name)


@pytest.mark.soak
def test_two_racing_producers_leave_one_unbroken_chain(tmp_path, java_if_present):
    with Producer(tmp_path, Movie, **SETTINGS) as producer:
        published = {producer.publish(edition("first")): "first"}
    fenced, served, mutex = [], {}, threading.Lock()

    def race(name):
        store, labels = Pausing(tmp_path, name), (f"{name}{n}" for n in itertools.count())
        while len(published) < rounds(30, 200) or not fenced:
            try:
                with Producer(store, Movie, **{**SETTINGS, "snapshot_every": 5}) as producer:
                    for label in itertools.islice(labels, 5):
                        version = producer.publish(edition(label))
                        with mutex:
                            assert published.setdefault(version, label) == label
            except FencedError:
                fenced.append(name)
                time.sleep(store.rng.random() * 0.1)

    with Consumer(tmp_path, follow=False) as follower, ThreadPoolExecutor(2) as pool:
        racers = [pool.submit(race, name) for name in "ab"]
        while not all(racer.done() for racer in racers):
            before = follower.state.version
            follower.refresh()
            assert follower.state.version >= before
            served[follower.state.version] = label_of(follower.state)
            time.sleep(0.005)
        for racer in racers:
            racer.result()

    with Producer(tmp_path, Movie, **SETTINGS) as producer:
        last = producer.publish(edition("last"))
    assert_sound(tmp_path, "last")
    assert [(it.version, it.parent or 999) for it in corrie.log(tmp_path)] == [
        (version, version - 1) for version in range(last, 999, -1)
    ]
    assert sorted(published) == list(range(1000, last))
    assert served.items() <= published.items()
    if java_if_present:
        assert_java_agrees(java_if_present, tmp_path)
