"""What is true of a rollup database only where it is, or might be taken for, a SQLite file."""

import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import corrie
from corrie.stream import DatabaseError, Pipeline, Rollup
from corrie.testing.helpers import in_child
from tests.stream.test_pipeline import COUNT, eventually, keys, total


@pytest.mark.parametrize(
    "location",
    [
        "host=127.0.0.1 dbname=metrics password=hunter2",
        "postgresql:/me:hunter2@127.0.0.1/metrics",
        "me:hunter2@127.0.0.1/metrics",
    ],
)
def test_what_is_nearly_a_url_makes_no_file_and_shows_no_password(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(corrie.UsageError, match="as in postgresql://user") as caught:
        Pipeline([COUNT], database=location)
    assert "hunter2" not in str(caught.value) and not os.listdir()


HARMS = {
    "deleted": lambda path, other: path.unlink(),
    "moved": lambda path, other: path.rename(path.with_name("elsewhere.db")),
    "folder deleted": lambda path, other: shutil.rmtree(path.parent),
    "log deleted": lambda path, other: os.remove(f"{path}-wal"),
    "replaced": lambda path, other: other.replace(path),
    "overwritten": lambda path, other: shutil.copyfile(other, path),
    "emptied": lambda path, other: path.write_bytes(b""),
}


@pytest.mark.parametrize("waiting", [0, 1])
@pytest.mark.parametrize("harm", HARMS)
def test_no_flush_succeeds_once_the_file_is_gone(place, harm, waiting):
    own, other = place.another("own"), place.another("other")
    for each in (own, other):
        each.run(COUNT, keys(0, 3), publish=None)
    os.utime(own.database, (0, 0))
    pipeline = own.open(COUNT, publish=None)
    pipeline.add({"k": 1})
    pipeline.flush()
    HARMS[harm](own.database, other.database)
    pipeline.add_all([{"k": 1}] * waiting)
    for call in (pipeline.flush, pipeline.close):
        with pytest.raises(DatabaseError, match=rf"rollups.db.* was .*{harm.split()[-1]}"):
            call()


def test_a_checkpoint_a_vacuum_and_a_new_working_directory_do_no_harm(place, monkeypatch):
    monkeypatch.chdir(place.folder)
    with Pipeline([COUNT], database=place.database.name) as pipeline:
        monkeypatch.chdir(place.another("other").folder)
        for statement in ["PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM"] * 2:
            pipeline.add({"k": 1})
            pipeline.flush()
            place.query(statement)
    assert place.saved("R") == [{"k": 1, "n": 4}]


def test_stamps_are_indexed_only_once_the_saves_of_others_are_published(place):
    def plan_after_saves_of(pipeline):
        for _ in range(6):
            pipeline.add({"k": 1})
            pipeline.flush()
        return str(place.query("EXPLAIN QUERY PLAN SELECT * FROM R WHERE _save > 5"))

    with place.open(COUNT, publish_every=0) as publisher:
        assert "INDEX" not in plan_after_saves_of(publisher)
        with place.open(COUNT) as standby:
            assert "INDEX" in plan_after_saves_of(standby)
    assert total(place) == 12


def test_a_pipelines_own_long_save_is_no_outage_to_its_publisher(place, caplog, monkeypatch):
    monkeypatch.setattr("corrie.stream.databases.sqlite._BUSY_SECONDS", 0.02)
    monkeypatch.setattr("corrie.stream.databases.sqlite_files._WRITE_LOCK_SECONDS", 0.02)
    highest = Rollup("R", by="k", measures={"x": "max(x)"})
    with place.open(highest, save_every=0.01, publish_every="1h") as pipeline:
        pipeline.add({"k": 1, "x": 2})
        pipeline.flush()
        # A save that changes nothing gets no version, so its publisher writes to the database.
        pipeline.add({"k": 1, "x": 1})
        eventually(lambda: pipeline.metrics().events == 2)
        with pipeline._core._database.transaction(), pytest.raises(corrie.WaitTimeout):
            pipeline.flush(timeout=0.3)
        pipeline.flush()
    assert (pipeline.metrics().failures, caplog.messages) == (0, [])


def test_close_does_not_outwait_its_timeout_for_the_save_of_another_pipeline(place):
    with place.open(COUNT, publish=None) as slow, ThreadPoolExecutor(1) as thread:
        waiting = place.open(COUNT, publish=None)
        with slow._core._database.transaction():
            waiting.add({"k": 1})
            error = thread.submit(waiting.close, timeout=0.1).exception(timeout=60)
    assert isinstance(error, corrie.WaitTimeout) and not place.query("SELECT n FROM R")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_is_refused_only_the_file_that_was_open_when_it_was_forked(place):
    other = place.another("other")

    def count_in_both():
        with pytest.raises(corrie.UsageError, match=r"had .*rollups.db open when it forked"):
            place.run(COUNT, [{"k": 1}])
        other.run(COUNT, [{"k": 1}])

    with place.open(COUNT), in_child(count_in_both):
        pass
    with in_child(lambda: place.run(COUNT, [{"k": 1}])):
        pass
    assert (total(place), total(other)) == (1, 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_use_sqlite_although_a_pipeline_was_saving_at_the_fork(place):
    def save():
        while not enough.is_set():
            pipeline.add_all(keys(0, 2000))
            pipeline.flush()

    enough = threading.Event()
    with place.open(COUNT, publish=None) as pipeline, ThreadPoolExecutor(1) as thread:
        saving = thread.submit(save)
        try:
            for _ in range(100):
                with in_child(lambda: sqlite3.connect(":memory:").execute("SELECT 1")):
                    pass
        finally:
            enough.set()
        saving.result()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_does_not_wait_for_a_locked_database(place, monkeypatch):
    monkeypatch.setattr("corrie.stream.databases.sqlite._BUSY_SECONDS", 3600)
    with place.open(COUNT, save_rows=1) as pipeline, place.locked(pipeline):
        pipeline.add_all(keys(0, 1))
        for _ in range(20):
            with in_child(lambda: None):
                pass
    assert total(place) == 1


def test_a_name_that_sqlite_may_take_for_a_uri_is_saved_and_watched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipeline = Pipeline([COUNT], database="file:rollups.db")
    pipeline.add({"k": 1})
    pipeline.flush()
    assert pipeline.metrics().events == 1
    (file,) = tmp_path.glob("*rollups.db")
    file.unlink()
    with pytest.raises(DatabaseError, match="was deleted"):
        pipeline.close()
