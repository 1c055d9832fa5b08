"""Whatever the store does, consumers see only committed versions, each whole."""

import itertools
import random
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

import corrie
from corrie import AnnounceError, Consumer, FencedError, Producer, StoreError
from corrie.store.format.announcement import read_announcement
from corrie.testing.helpers import put
from tests.producer.chains import (
    Inline,
    assert_java_agrees,
    assert_no_fork,
    assert_sound,
    edition,
    label_of,
)
from tests.producer.faults import WRITES, Fault, FaultyStore
from tests.producer.movies import Actor, Movie, fresh
from tests.rounds import rounds

pytestmark = pytest.mark.slow

SETTINGS = {"heartbeat": None, "snapshot_every": 1, "snapshot_executor": Inline()}


@corrie.record(key="id", name="Movie")
@dataclass
class WiderMovie:
    id: int
    title: str
    cast: list[Actor] = field(default_factory=list)
    year: int | None = None


class Trial:
    """One producer's life with one fault in it, and a consumer that looks after every write."""

    def __init__(self, scenario, fault):
        self.store, self.fault = FaultyStore(), fault
        self.model = WiderMovie if scenario == "schema change" else Movie
        self.settings = {**SETTINGS, "keep": 1} if scenario == "retention" else SETTINGS
        self.producer = self.follower = None
        self.seen = {}
        """The edition of each version that the follower has served, or a caller was given."""
        if scenario != "first version":
            with Producer(self.store, Movie, **SETTINGS) as producer:
                producer.publish(edition("older"))
                producer.publish(edition("old"))
        self.look()

    def look(self):
        assert_no_fork(self.store.disk)
        announced = read_announcement(self.store.disk)
        if announced is None or (
            self.follower and self.follower.state.version == announced.version
        ):
            return
        assert announced.version >= max(self.seen, default=0)
        self.follower = self.follower or Consumer(self.store.disk, follow=False)
        self.follower.refresh()
        assert self.follower.state.version == announced.version
        self.note(announced.version, label_of(self.follower.state))

    def note(self, version, label):
        assert self.seen.setdefault(version, label) == label

    def publish(self, label):
        self.producer = self.producer or Producer(self.store, self.model, **self.settings)
        version = self.producer.publish(self.model(**vars(movie)) for movie in edition(label))
        self.note(version, label)
        return version

    def watch(self, around):
        failures = self.failures = []

        def watched(method, name, call):
            try:
                return around(method, name, call)
            finally:
                # Kept for later: raised from here, it would pass for one more fault of the store.
                try:
                    if method in WRITES:
                        self.look()
                except Exception as error:
                    failures.append(error)

        self.store.around = watched

    def run(self, rng):
        self.watch(self.fault)
        returned = None
        with suppress(StoreError, KeyboardInterrupt):
            returned = self.publish("risky")
        assert not self.failures
        if self.fault.kind == "power cut":
            self.producer = None
            self.store.cut_power(lambda: rng.random() < 0.5)
            assert_no_fork(self.store.disk)
            if announced := read_announcement(self.store.disk):
                self.note(announced.version, label_of(fresh(self.store.disk)))
            assert returned is None or announced.version == returned
            return self.recover(returned)
        self.watch(self.after_late_arrivals(rng.randrange(8)))
        return self.recover(returned)

    def after_late_arrivals(self, delay_calls):
        countdown = iter(range(delay_calls))

        def around(method, name, call):
            while self.fault.late and next(countdown, None) is None:
                self.fault.late.pop()()
            return call()

        return around

    def recover(self, returned):
        if self.fault.kind == "power cut":
            self.store.heal()
        try:
            self.publish("next")
        except StoreError:
            assert self.fault.kind == "arrives late"
            self.publish("next")
        self.producer.close()
        assert not self.failures
        self.look()
        assert label_of(self.follower.state) == "next"
        self.follower.close()
        if self.fault.kind == "arrives late":
            # An upload that came after its own deletion waits for the next start.
            Producer(self.store, self.model, **SETTINGS).close()


@pytest.mark.soak
@pytest.mark.parametrize("kind", Fault.KINDS)
@pytest.mark.parametrize("scenario", ["delta", "first version", "schema change", "retention"])
def test_a_fault_at_each_store_call_in_turn(scenario, kind, tmp_path, java_if_present):
    rng = random.Random(f"{scenario} {kind}")
    counting = Trial(scenario, Fault(kind, at=10**6))
    counting.run(rng)
    assert counting.fault.calls > 20
    always = scenario == "delta" and kind in ("error", "done but reported failed", "power cut")
    stride = 1 if always else rounds(9, 1)
    for at in range(rng.randrange(stride), counting.fault.calls + 1, stride):
        for attempt in range(rounds(1, 8) if kind in ("power cut", "arrives late") else 1):
            trial = Trial(scenario, Fault(kind, at))
            trial.run(rng)
            store = trial.store.disk
            if scenario == "retention":
                corrie.clean(store, keep=1)
            assert_sound(store, "next")
            for entry in corrie.log(store):
                if entry.version in trial.seen:
                    assert label_of(fresh(store, entry.version)) == trial.seen.pop(entry.version)
            assert scenario == "retention" or not trial.seen, "a version was served, and then lost"
            if java_if_present and attempt == 0 and at % rounds(8, 1) == 0:
                (copy := tmp_path / str(at)).mkdir()
                for entry in store.list(""):
                    (copy / entry.name).write_bytes(store.read(entry.name).data)
                assert_java_agrees(java_if_present, copy)


def failing(wanted_method=None, wanted_name=None):
    def around(method, name, call):
        if wanted_method in (None, method) and wanted_name in (None, name):
            raise PermissionError("access denied")
        return call()

    return around


@pytest.fixture
def store():
    store = FaultyStore()
    with Producer(store, Movie, **SETTINGS) as producer:
        producer.publish(edition("old"))
    return store


def test_a_failed_announcement_says_that_the_version_is_committed(store):
    with Producer(store, Movie, **SETTINGS) as producer:
        store.around = failing("swap", "announced.version")
        with pytest.raises(AnnounceError, match=r"is committed, but.*access denied") as caught:
            producer.publish(edition("new"))
        assert (caught.value.version, label_of(fresh(store))) == (producer.version, "old")
        store.heal()
        assert producer.publish(edition("new")) == caught.value.version == fresh(store).version


@pytest.mark.parametrize("name", ["corrie/head", "announced.version"])
def test_a_store_that_denies_access_is_never_taken_for_an_empty_one(store, name):
    before, store.around = store.files(), failing("read", name)
    with pytest.raises(StoreError, match=f"cannot read {name} in faulty://store: access denied"):
        Producer(store, Movie, **SETTINGS)
    assert store.files() == before


def test_blobs_without_an_announcement_are_neither_deleted_nor_built_beside(store):
    for name in ("announced.version", "corrie/head"):
        store.delete(name)
    before = store.files()
    with pytest.raises(StoreError, match=r"holds blobs but no announced\.version"):
        Producer(store, Movie, **SETTINGS)
    store.swap("announced.version", b"12345", None)
    with pytest.raises(StoreError, match="no snapshot and deltas lead to it"):
        Producer(store, Movie, **SETTINGS)
    assert store.files() == {**before, "announced.version": b"12345"}


@pytest.mark.parametrize("broken", [(), ("sync",), ("swap", "corrie/head"), ("move",)], ids=str)
def test_nothing_piles_up_while_the_store_is_down_for_100_cycles(store, broken):
    with Producer(store, Movie, **SETTINGS) as producer:
        store.around = failing(*broken)
        for cycle in range(100):
            with pytest.raises(StoreError):
                producer.publish(edition(f"lost {cycle}"))
            assert len(list(store.disk.list("corrie/staged/"))) <= 3
        store.heal()
        producer.publish(edition("back"))
        assert producer.state.sizes()["String"].holes < 10
    assert_sound(store, "back")


def test_a_producer_whose_store_was_wiped_does_not_publish_a_delta_into_the_void(store):
    with Producer(store, Movie, **SETTINGS) as producer:
        for name in store.files():
            store.delete(name)
        with pytest.raises(FencedError, match="the store was emptied"):
            producer.publish(edition("new"))
    assert store.files() == {}


def test_an_update_lists_nothing_and_makes_fifteen_calls(store):
    calls = []
    with Producer(store, Movie, heartbeat=None, snapshot_every=9) as producer:
        store.around = lambda method, name, call: calls.append(method) or call()
        with producer.update() as update:
            update.put(Movie(0, "new"))
    assert calls == [
        *["read", "read"],
        *["create", "create", "create", "sync"],
        *["read", "swap", "sync"],
        *["move", "move", "move", "sync"],
        *["swap", "sync"],
    ]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_pin_at_any_store_call_of_a_cycle_holds(by_hand):
    for at in range(7 if by_hand else 15):  # An edit that comes after the last read is overwritten.
        store, calls = FaultyStore(), itertools.count()
        with Producer(store, Movie, heartbeat=None, snapshot_every=9) as producer:
            old, _ = producer.publish(edition("old")), producer.publish(edition("newer"))

            def pin(method, name, call, at=at, store=store, calls=calls, old=old):
                if next(calls) == at:
                    if by_hand:
                        put(store.disk, "announced.version", b"%d" % old)
                    else:
                        corrie.pin(store.disk, old)
                return call()

            store.around = pin
            version = producer.publish(edition("newest"))
            assert label_of(fresh(store.disk)) == "old"
        assert corrie.unpin(store.disk) == version
        assert_sound(store.disk, "newest")
