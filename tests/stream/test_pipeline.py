import os
import threading
import time
from contextlib import contextmanager

import pyarrow as pa
import pytest

import corrie
from corrie.stream import DatabaseError, Rollup
from corrie.stream.databases import sqlite as sqlite_module
from corrie.stream.databases.protocols import Unavailable
from corrie.stream.model.partials import Advance, Chunk
from corrie.stream.source_port import SourcePort

COUNT = Rollup("R", by="k", measures={"n": "count()"})


def keys(start, end):
    return pa.table({"k": range(start, end)})


def total(place):
    return sum(place.column("R", "n"))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(autouse=True)
def short_busy_timeout(monkeypatch):
    monkeypatch.setattr(sqlite_module, "_BUSY_SECONDS", 0.02)


def test_the_timer_saves_and_publishes_without_a_flush(place):
    with place.open(COUNT, save_every=0.02, publish_every=0) as pipeline:
        pipeline.add({"k": 1})
        eventually(lambda: pipeline.version)
        assert total(place) == 1


def test_enough_rows_are_saved_before_the_timer_and_publishing_keeps_its_pace(place):
    with place.open(COUNT, save_rows=10, save_every="1h", publish_every="1h") as pipeline:
        pipeline.add_all(keys(0, 9))
        time.sleep(0.05)
        assert pipeline.metrics().waiting_rows == 9
        pipeline.add_all(keys(9, 10))
        eventually(lambda: pipeline.version)
        pipeline.add_all(keys(10, 20))
        eventually(lambda: pipeline.metrics().events == 20)
        time.sleep(0.05)
        assert len(place.published("R")) == 10
    assert total(place) == 20


def test_many_writers_lose_nothing_across_switches_and_each_flush_covers_its_own(place):
    def write(key):
        for done in range(5_000, 25_001, 5_000):
            for _ in range(5_000):
                pipeline.add({"k": key})
            pipeline.flush()
            seen.append(place.query(f'SELECT n FROM "R" WHERE k = {key}') == [{"n": done}])

    seen = []
    with place.open(COUNT, publish=None, save_rows=1, save_every=0.001) as pipeline:
        threads = [threading.Thread(target=write, args=[key]) for key in range(6)]
        list(map(threading.Thread.start, threads))
        list(map(threading.Thread.join, threads))
    assert seen == [True] * 30


@pytest.mark.parametrize("trouble", ["locked", "full"])
def test_while_the_database_fails_writers_wait_and_nothing_is_lost(place, caplog, trouble):
    def write():
        for start in range(0, 30_000, 1000):
            pipeline.add_all(keys(start, start + 1000))

    with place.open(COUNT, max_bytes=200_000) as pipeline:
        pipeline.flush()  # So that the failures are the saver's, and not the publisher's.
        writer = threading.Thread(target=write)
        with getattr(place, trouble)(pipeline):
            writer.start()
            eventually(lambda: pipeline.metrics().failures >= 2)
            assert writer.is_alive() and pipeline.metrics().waiting_bytes < 700_000
            with pytest.raises(corrie.WaitTimeout, match=f"rollups.*: .* is {trouble}"):
                pipeline.flush(timeout=0.01)
        writer.join()
    assert place.query('SELECT count(*) AS c, sum(n) AS n FROM "R"') == [{"c": 30_000, "n": 30_000}]
    assert pipeline.metrics().records["R"] == 30_000
    assert "nothing is lost" in caplog.text and "able to save again" in caplog.text


def test_with_on_full_drop_every_event_is_saved_or_counted_as_dropped(place):
    pipeline = place.open(COUNT, publish=None, max_bytes=1, on_full="drop")
    with pipeline, place.locked(pipeline):
        pipeline.add_all({"k": i % 100} for i in range(50_000))
        pipeline.add_all(keys(0, 100))
    dropped = pipeline.metrics().dropped
    assert dropped > 20_000 and dropped + sum(row["n"] for row in place.saved("R")) == 50_100


@pytest.mark.parametrize("has_landed", [False, True])
def test_a_commit_that_fails_counts_once_whether_or_not_it_landed(place, has_landed):
    with place.open(COUNT) as pipeline:
        pipeline.add({"k": 1})
        pipeline.flush()
        database, failures = pipeline._core._database, pipeline.metrics().failures

        @contextmanager
        def failing():
            del database.transaction
            with database.transaction() as transaction:
                yield transaction
                if not has_landed:
                    raise Unavailable("no answer")
            raise Unavailable("no answer")

        database.transaction = failing
        pipeline.add({"k": 1})
        pipeline.flush()
        assert total(place) == 2
        pipeline.add({"k": 1})
    metrics = pipeline.metrics()
    assert (total(place), metrics.events, metrics.failures) == (3, 3, failures + 1)


def test_the_dataset_catches_up_with_saves_that_were_never_published(place):
    place.run(COUNT, keys(0, 3))
    place.run(COUNT, keys(2, 5), publish=None)
    place.run(COUNT, [])
    assert place.column("R", "n") == [1, 1, 2, 1, 1]


def test_the_dataset_follows_a_database_restored_from_a_backup(place):
    place.run(COUNT, keys(0, 1))
    with place.restored_afterwards():
        place.run(COUNT, keys(0, 3))
    place.run(COUNT, [])
    assert place.rows("R") == [{"k": 0, "n": 1}]


def test_the_store_of_another_database_is_refused(place):
    place.run(COUNT, keys(0, 1))
    with pytest.raises(corrie.UsageError, match="another database"):
        place.another("other").open(COUNT, publish=place.store)
    place.run(COUNT, keys(0, 1))
    assert total(place) == 2


def test_a_store_that_fails_holds_up_no_save(place, monkeypatch):
    def down(*_, **__):
        raise corrie.StoreError("it is down")

    with place.open(COUNT) as pipeline, monkeypatch.context() as patch:
        patch.setattr(corrie.Producer, "update", down)
        pipeline.add_all(keys(0, 2))
        eventually(lambda: pipeline.metrics().failures)
        pipeline.add_all(keys(0, 2))
        assert SourcePort(pipeline).save_now(60)
        with pytest.raises(corrie.WaitTimeout, match="it is down"):
            pipeline.flush(timeout=0.3)
        assert len(place.saved("R")) == 2
    assert total(place) == 4


def test_old_versions_are_cleaned_away(place):
    def adds_a_version_and_has_fewer():
        pipeline.add_all(keys(0, 200))
        pipeline.flush()
        versions.append(pipeline.version)
        return len(corrie.log(place.store)) < len(versions)

    versions = []
    with place.open(COUNT, keep_versions=2) as pipeline:
        eventually(adds_a_version_and_has_fewer)
    assert len(set(versions)) == len(versions) > 2 and total(place) == 200 * len(versions)


def test_two_pipelines_merge_into_the_same_rows(place):
    with place.open(COUNT) as first, place.open(COUNT, publish=None) as second:
        for pipeline in (first, second, first, second, first):
            pipeline.add_all(keys(0, 2))
            pipeline.flush()
    assert place.column("R", "n") == [5, 5]


def test_of_two_collectors_of_one_source_only_the_first_commits(place):
    chunk = Chunk([{"k": 1}], Advance("log", None, "1"))
    second = place.open(COUNT, publish=None)
    with place.open(COUNT) as first:
        SourcePort(first).add(chunk)
    SourcePort(second).add(chunk)
    with pytest.raises(DatabaseError, match="another collector has read log"):
        second.close()
    with pytest.raises(DatabaseError, match="has stopped"):
        second.add({"k": 1})
    assert total(place) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_saves_nothing_twice(place):
    with place.open(COUNT) as pipeline:
        pipeline.add({"k": 1})
        if (child := os.fork()) == 0:
            refusals = 0
            for call in (lambda: pipeline.add({"k": 1}), pipeline.flush, pipeline.close):
                try:
                    call()
                except corrie.UsageError as error:
                    refusals += "after a fork" in str(error)
            os._exit(refusals)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert total(place) == 1
    with pytest.raises(corrie.UsageError, match="is closed"):
        pipeline.add({"k": 1})


def test_a_database_in_a_newer_format_or_with_a_table_in_the_way_is_left_alone(place):
    place.query('CREATE TABLE "R" (mine int PRIMARY KEY)')
    with pytest.raises(DatabaseError, match="already exists"):
        place.open(COUNT)
    place.query('DROP TABLE "R"')
    place.run(COUNT, [], publish=None)
    place.query("UPDATE corrie_database SET format = 2")
    with pytest.raises(DatabaseError, match="upgrade corrie"):
        place.open(COUNT)


def test_batches_may_come_one_by_one(place):
    place.run(COUNT, iter(keys(0, 5).to_batches(2)))
    assert total(place) == 5


@pytest.mark.parametrize("name", ["Long", "Integer", "ListOfLong"])
def test_a_name_that_the_dataset_keeps_is_refused_before_anything_is_saved(name):
    with pytest.raises(corrie.UsageError, match="reserved"):
        Rollup(name, measures={"n": "count()"})
