"""Snapshots and retention beside many versions a second, by a clock that the test moves."""

from itertools import pairwise

import corrie
from corrie.producer import events, snapshots
from corrie.runtime import env
from corrie.store import MemoryStore
from corrie.store.admin import retention
from tests.producer.chains import Inline
from tests.producer.movies import Movie, put


class Clock(env.Env):
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class SlowStore(MemoryStore):
    """A snapshot takes a second to write, and so does a listing."""

    listings = 0

    def create(self, name):
        env.sleep(1 if "snapshot" in name else 0)
        return super().create(name)

    def list(self, folder):
        if not folder:
            self.listings += 1
            env.sleep(1)
        return super().list(folder)


def run(store, versions, seconds_apart, **settings):
    """Returns the number of the version at each snapshot."""
    seen = []
    with corrie.Producer(
        store,
        Movie,
        minter=lambda prior: (prior or 99) + 1,
        snapshot_executor=Inline(),
        listeners=[seen.append],
        **settings,
    ) as producer:
        producer.publish(Movie(n, f"Movie {n}") for n in range(5000))
        for n in range(versions):
            env.sleep(seconds_apart)
            put(producer, Movie(0, f"Edit {n}"))
    return [it.version for it in seen if isinstance(it, events.SnapshotEnded)]


def test_snapshots_by_count_rest_but_never_beyond_a_limit(monkeypatch):
    def gaps(seconds_apart):
        return {b - a for a, b in pairwise(run(SlowStore(), 40, seconds_apart))}

    monkeypatch.setattr(snapshots, "MAX_BACKLOG_DELTAS", 4)
    monkeypatch.setattr(snapshots, "MAX_RESTING_DELTAS", 16)
    with env.using(Clock()):
        assert (gaps(60), gaps(2), gaps(0.01)) == ({4}, {10}, {16})


def test_retention_rests_after_a_long_pass_and_still_bounds_the_store(monkeypatch):
    monkeypatch.setattr(retention, "_MANY_ITEMS", 10)
    with env.using(Clock()):
        written = run(store := SlowStore(), 80, 0.05, keep=5, snapshot_every=2)
        assert 3 <= store.listings <= len(written) / 4
        assert sum(it.name.startswith("delta") for it in store.list("")) < 30
    assert corrie.Consumer(store, follow=False).state[Movie][0].title == "Edit 79"
