"""The contract, on the back ends that need no server."""

import os
from contextlib import contextmanager

import pytest

from corrie.store import MemoryStore
from corrie.testing import AnnouncerContract, StoreContract


class TestDirectory(StoreContract):
    @pytest.fixture
    def location(self, tmp_path):
        return tmp_path / "store"

    @pytest.fixture
    def outage(self, location):
        @contextmanager
        def unmounted():
            away = location.rename(location.with_name("away"))
            location.touch()
            yield
            location.unlink()
            away.rename(location)

        return unmounted

    def test_a_failed_write_leaves_no_temporary_file(self, store):
        with pytest.raises(ZeroDivisionError), store.create("snapshot-1"):
            raise ZeroDivisionError
        assert store.list("corrie/tmp/") == ()

    def test_a_swap_does_not_bring_back_a_deleted_file(self, store):
        store.swap("corrie/head", b"one", None)
        one = store.read("corrie/head")
        store.delete("corrie/head")
        assert not store.swap("corrie/head", b"two", one)


class TestMemory(StoreContract):
    # It has no server, and a forked child gets a copy of it.
    test_both_sides_ride_out_an_outage = None
    test_a_forked_child_follows_and_leaves_its_parent_alone = None
    test_a_killed_producer_is_replaced = None

    @pytest.fixture
    def location(self):
        return MemoryStore()


class TestMemoryAnnouncer(AnnouncerContract):
    test_publishing_goes_on_through_an_outage_and_pushing_resumes = None
    test_a_forked_child_and_its_parent_both_hear = None

    @pytest.fixture
    def announcer(self):
        return f"memory://{os.urandom(4).hex()}"
