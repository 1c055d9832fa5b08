import errno
import os
import time
from datetime import timedelta

import pytest

import corrie
from corrie import Producer, StoreError
from corrie.store import DirectoryStore
from tests.producer.movies import Movie, files, fresh, movies, put, titles, versions_with


@pytest.fixture
def store(tmp_path):
    """Versions 10 to 20, with snapshots of 10, 13, 16 and 19."""
    for version in range(10, 21):
        with Producer(tmp_path, Movie, snapshot_every=3, minter=lambda p: (p or 9) + 1) as producer:
            producer.publish(movies(5, str(version)))
    return tmp_path


def kept(store):
    assert corrie.verify(store).problems == []
    versions = [entry.version for entry in corrie.log(store)][::-1]
    assert versions == versions_with("header", store)
    for version in versions:
        assert titles(fresh(store, version))[0] == f"Movie 0{version}"
    return versions


@pytest.mark.parametrize(("keep", "oldest"), [(1, 19), (2, 19), (3, 16), (6, 13), (99, 10)])
def test_the_chain_is_cut_at_the_snapshot_that_the_kept_versions_need(store, keep, oldest):
    before = files(store)
    planned = corrie.clean(store, keep=keep, dry_run=True)
    assert files(store) == before
    assert corrie.clean(store, keep=keep) == planned
    assert set(planned.names) == before.keys() - files(store).keys()
    assert planned.size_bytes == sum(len(before[name]) for name in planned.names)
    assert kept(store) == list(range(planned.oldest_version, 21)) == list(range(oldest, 21))


def test_a_version_stays_if_its_age_or_the_count_wants_it(store):
    for path in store.glob("*-1[0-4]"):
        os.utime(path, (time.time() - 7200,) * 2)
    assert corrie.clean(store).names == ()
    assert corrie.clean(store, keep=9, keep_for=3600).oldest_version == 10
    assert corrie.clean(store, keep=1, keep_for=timedelta(hours=1)).oldest_version == 13
    assert corrie.clean(store, keep_for=0).oldest_version == 19


def test_a_pinned_version_stays_and_a_removed_one_cannot_be_pinned(store):
    corrie.pin(store, 14)
    corrie.clean(store, keep=1)
    assert kept(store)[0] == 13
    with pytest.raises(StoreError, match="cleaned away; the nearest are 13, 14"):
        corrie.pin(store, 12)


def racing(path, rival):
    """A store in which `rival` runs just before the first swap of the head."""
    rivals = [rival]

    class Racing(DirectoryStore):
        def swap(self, name, data, expected):
            if name == "corrie/head" and rivals:
                rivals.pop()()
            return super().swap(name, data, expected)

    return Racing(path)


def test_a_pin_that_wins_a_race_with_clean_is_kept(store):
    corrie.clean(racing(store, lambda: corrie.pin(store, 14)), keep=1)
    assert (kept(store)[0], fresh(store).version) == (13, 14)


def test_a_pin_that_loses_a_race_with_clean_is_refused(store):
    with pytest.raises(StoreError, match="cleaned away"):
        corrie.pin(racing(store, lambda: corrie.clean(store, keep=1)), 14)
    assert fresh(store).version == 20


def test_clean_leaves_a_live_producers_staged_blobs_and_files_that_are_not_corries(store):
    (store / "notes.txt").touch()
    loser, backend = store / "corrie/staged/dead.1.delta-20-21", DirectoryStore(store)
    with Producer(backend, Movie) as producer:
        loser.touch()
        backend.swap = racing(store, lambda: corrie.clean(store, keep=1)).swap
        version = put(producer, Movie(9, "I"))
    assert fresh(store).version == version
    assert (loser.exists(), (store / "notes.txt").exists()) == (False, True)


class FullDisk(DirectoryStore):
    """It takes no write until `needed` files are deleted, and then lets `rival` run first."""

    def __init__(self, path, needed, rival=lambda: None):
        super().__init__(path)
        self.needed, self.rivals = needed, [rival]

    def delete(self, name):
        super().delete(name)
        self.needed -= 1

    def swap(self, name, data, expected):
        if self.needed > 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        if self.rivals:
            self.rivals.pop()()
        return super().swap(name, data, expected)


@pytest.mark.parametrize("needed", [1, 9])
def test_clean_frees_a_full_disk(store, needed):
    planned = corrie.clean(store, keep=1, dry_run=True)
    assert corrie.clean(FullDisk(store, needed), keep=1) == planned
    assert kept(store) == [19, 20]


def test_a_pin_that_takes_the_room_that_clean_made_loses_nothing(store):
    corrie.clean(FullDisk(store, 9, lambda: corrie.pin(store, 14)), keep=1)
    assert (kept(store), fresh(store).version) == (list(range(13, 21)), 14)


def test_a_clean_that_can_never_write_the_head_leaves_the_store_as_it_was(store):
    before = files(store)
    with pytest.raises(StoreError, match="No space left"):
        corrie.clean(FullDisk(store, 99), keep=1)
    assert files(store) == before


def test_a_producer_with_keep_holds_its_store_to_a_bounded_size(tmp_path):
    with Producer(tmp_path, Movie, keep=4, snapshot_every=2, minter=lambda p: (p or 9) + 1) as it:
        for version in range(10, 41):
            it.publish(movies(5, str(version)))
    assert kept(tmp_path) == [36, 37, 38, 39, 40]


def test_the_announced_version_stays_until_an_unpin_is_announced(store):
    class Unannouncing(DirectoryStore):
        def swap(self, name, data, expected):
            if name == "announced.version":
                raise TimeoutError
            return super().swap(name, data, expected)

    corrie.pin(store, 14)
    with pytest.raises(StoreError):
        corrie.unpin(Unannouncing(store))
    planned = corrie.clean(store, keep=1, dry_run=True)
    assert planned.oldest_version == 13
    assert corrie.clean(store, keep=1) == planned
    assert fresh(store).version == 14
    corrie.unpin(store)
    assert corrie.clean(store, keep=1).oldest_version == 19
    assert kept(store) == [19, 20]
