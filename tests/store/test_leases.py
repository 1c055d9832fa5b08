import json
import os
import time

import pytest

import corrie
from corrie.store import DirectoryStore, MemoryStore, SmallFile, take_lease
from corrie.testing.helpers import eventually, in_child


def rewrite(store, **changes):
    file = store.read("corrie/lease")
    assert store.swap("corrie/lease", json.dumps(json.loads(file.data) | changes).encode(), file)


def test_a_holder_on_another_host_is_waited_for_until_its_time_is_up():
    store = MemoryStore()
    take_lease(store).release()
    rewrite(store, host="elsewhere", pid=2**22 + 1, ends=time.time() + 60)
    assert take_lease(store) is None
    rewrite(store, ends=time.time() - 1)
    take_lease(store).release()


@pytest.mark.skipif(not os.path.exists("/proc/self/ns/pid"), reason="only Linux tells")
def test_a_holder_that_died_on_this_host_is_replaced_at_once(tmp_path):
    store = DirectoryStore(tmp_path)
    with in_child(lambda: take_lease(store)):
        pass
    assert json.loads(store.read("corrie/lease").data)["ends"] > time.time()
    take_lease(store).release()


def test_a_replaced_holder_neither_renews_nor_releases():
    store = MemoryStore()
    old = take_lease(store)
    rewrite(store, ends=0.0)
    new = take_lease(store)
    old.release()
    assert take_lease(store) is None
    new.release()


def test_renewal_outlasts_an_outage_with_one_warning(caplog):
    class Flaky(MemoryStore):
        failures = 0

        def read(self, name):
            if self.failures:
                self.failures -= 1
                raise TimeoutError
            return super().read(name)

    store = Flaky()
    lease = take_lease(store, seconds=0.1)
    before, store.failures = store.read("corrie/lease"), 3
    eventually(lambda: not store.failures and store.read("corrie/lease") != before)
    lease.release()
    assert caplog.text.count("cannot update the lease") == 1


def test_a_swap_that_was_sent_twice_still_takes_the_lease():
    class Repeating(MemoryStore):
        def swap(self, *arguments):
            return super().swap(*arguments) and super().swap(*arguments)

    take_lease(Repeating()).release()


def test_a_lease_that_its_maker_released_meanwhile_does_not_put_the_server_in_doubt():
    written = []

    class Recording(MemoryStore):
        def swap(self, name, data, expected):
            return super().swap(name, data, expected) and not written.append(data)

    take_lease(Recording()).release()
    # An ETag is a digest, so a rival's outdated swap would match a file that came back.
    assert len(set(written)) == len(written) == 3


@pytest.mark.parametrize("is_used", [False, True], ids=["new store", "used store"])
@pytest.mark.parametrize("ignored", ["absent", "same", "absent or same"])
def test_a_server_that_ignores_a_condition_is_refused_at_every_start(ignored, is_used):
    class Careless(MemoryStore):
        ignored = ()

        def swap(self, name, data, expected):
            if ("absent" if expected is None else "same") in self.ignored:
                expected = self.read(name)
            return super().swap(name, data, expected)

    store = Careless()
    if is_used:
        take_lease(store).release()
    store.ignored = ignored
    for _ in range(3):
        with pytest.raises(corrie.StoreError, match="ignores the conditions on a write"):
            take_lease(store)


def test_a_lease_of_a_newer_format_is_not_taken_for_free():
    store = MemoryStore()
    store.swap("corrie/lease", b'{"corrie":2}', None)
    with pytest.raises(corrie.StoreError, match="needs a newer corrie"):
        take_lease(store)
    assert store.read("corrie/lease") == SmallFile(b'{"corrie":2}', None)
