import itertools
import shutil
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest

import corrie
from corrie import Producer
from corrie.store import MemoryStore
from tests.producer.movies import Movie, files, movies, put

VECTORS = sorted((Path(__file__).parents[1] / "compat/vectors").glob("*/store"))


def publish(store, edition=""):
    """Each version has its own producer, whose `close` waits for a snapshot in the background."""
    start = partial(Producer, store, Movie, snapshot_every=2, minter=lambda prior: (prior or 0) + 1)
    with start() as producer:
        producer.publish(movies(10, edition), tags={"job": "load"})
    for n in range(3):
        with start() as producer:
            put(producer, Movie(n, "edited"), Movie(100 + n, "new"))
    return store


def test_a_sound_store_passes_and_is_left_as_it_is(tmp_path):
    before = files(publish(tmp_path))
    report = corrie.verify(tmp_path)
    assert (report.ok, report.notes, report.versions, report.blobs) == (True, [], 4, 12)
    assert files(tmp_path) == before


@pytest.mark.parametrize("store", VECTORS, ids=lambda path: path.parent.name)
def test_javas_stores_pass_and_list_their_versions(store):
    expected = sorted(int(path.stem) for path in store.parent.glob("expected/*.json"))
    assert [entry.version for entry in corrie.log(store)] == expected[::-1]
    assert [it for it in corrie.verify(store).problems if "key" not in it] == []


def test_damage_to_any_blob_is_reported_by_name(tmp_path):
    for path in list(publish(tmp_path).glob("*-*")):
        data = path.read_bytes()
        path.write_bytes(data[:-30] + bytes([data[-30] ^ 4]) + data[-29:])
        assert path.name in corrie.verify(tmp_path).problems[0]
        assert len(corrie.log(tmp_path)) == 4
        path.write_bytes(data)


@pytest.mark.parametrize("name", ["snapshot-3", "delta-2-3", "reversedelta-3-2", "header-3"])
def test_a_sound_blob_of_another_chain_is_reported(tmp_path, name):
    shutil.copy(publish(tmp_path / "other", "b") / name, publish(tmp_path / "store"))
    [problem] = corrie.verify(tmp_path / "store").problems
    assert problem.startswith(name)


def test_a_missing_delta_is_reported_with_what_it_costs(tmp_path):
    (publish(tmp_path) / "delta-3-4").unlink()
    assert corrie.verify(tmp_path).problems == [
        "delta-3-4 is missing",
        "the announced version 4 cannot be loaded",
    ]


def test_the_log_says_what_each_version_did(tmp_path):
    newest, _, _, first = corrie.log(publish(tmp_path))
    assert corrie.log(tmp_path, limit=1) == [newest]
    assert (newest.version, newest.parent, newest.changes) == (4, 3, {"Movie": (2, 1)})
    assert (newest.delta_bytes, newest.snapshot_bytes) == (len(files(tmp_path)["delta-3-4"]), None)
    assert (first.tags, first.delta_bytes, first.announced) == ({"job": "load"}, None, False)
    assert datetime.now(UTC) - first.time < timedelta(minutes=5)


@pytest.mark.parametrize("reads_before", range(1, 12, 2))
def test_versions_that_are_cleaned_away_meanwhile_are_no_problem(reads_before):
    class CleanedMeanwhile(MemoryStore):
        reads = None

        def open(self, name):
            if self.reads is not None and next(self.reads) == reads_before:
                assert corrie.clean(self, keep=1).names
            return super().open(name)

    store = publish(CleanedMeanwhile())
    store.reads = itertools.count(1)
    report = corrie.verify(store)
    assert (report.problems, report.notes) == ([], [])
    assert next(store.reads) > reads_before


def test_a_commit_whose_blobs_are_half_in_place_is_no_problem():
    class Interrupted(MemoryStore):
        refused = "nothing"

        def move(self, source, target):
            if target.startswith(self.refused):
                raise TimeoutError
            return super().move(source, target)

    store = publish(Interrupted())
    with Producer(store, Movie, minter=lambda prior: prior + 1) as producer:
        store.refused = "delta"
        with pytest.raises(corrie.StoreError):
            put(producer, Movie(0, "again"))
        report = corrie.verify(store)
    assert (report.problems, report.notes) == ([], ["version 5 is committed but not yet announced"])


def test_an_announcement_of_a_version_that_was_cleaned_away_is_reported(tmp_path):
    assert corrie.clean(publish(tmp_path), keep=1).oldest_version == 3
    (tmp_path / "announced.version").write_text("2")
    assert corrie.verify(tmp_path).problems == ["the announced version 2 cannot be loaded"]
