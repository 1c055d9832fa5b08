"""Rolling back, and compaction: versions that the producer makes from what it already has."""

import shutil

import pytest

import corrie
from corrie import Consumer, Producer, StoreError, ValidationError
from corrie.validators import ChangedShare, MinCount
from tests.producer.movies import Actor, Movie, fresh, movies, put, rows


def test_rollback_publishes_the_old_content_as_a_new_version(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        good = producer.publish(movies(10))
        put(producer, Actor(1, "wrong"), Movie(77, "wrong"))
        bad = producer.publish(movies(3, "wrong"))
        assert bad < producer.rollback(good, tags={"why": "bad import"}) == producer.rollback(good)
    assert dict(fresh(tmp_path)[Movie]) == {movie.id: movie for movie in movies(10)}
    newest = corrie.log(tmp_path)[0]
    assert (newest.parent, newest.rollback_of, newest.tags) == (bad, good, {"why": "bad import"})


def test_without_classes_rollback_brings_back_the_old_fields_and_types(tmp_path):
    with Producer(tmp_path) as producer:
        good = producer.publish([{"id": 1, "name": "Oslo"}], type="City", key="id")
        producer.publish([{"id": 1, "people": 7}], alter=True)
        producer.publish([{"code": "NO"}], type="Country")
        producer.rollback(good)
    assert rows(fresh(tmp_path), "City") == {1: {"id": 1, "name": "Oslo"}}
    assert "Country" not in fresh(tmp_path)


def test_with_classes_rollback_keeps_their_schemas(tmp_path):
    with Producer(tmp_path) as producer:
        good = producer.publish([{"id": 1, "title": "A", "gone": 1}], type="Movie", key="id")
    with Producer(tmp_path, Movie) as producer:
        producer.publish(movies(3))
        producer.rollback(good)
    assert rows(fresh(tmp_path), "Movie") == {1: {"id": 1, "title": "A", "cast": None}}


def test_rollback_is_validated_and_needs_a_version_that_exists(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        small, large = producer.publish(movies(1)), producer.publish(movies(9))
    with Producer(tmp_path, Movie, validators=[MinCount(5)]) as producer:
        with pytest.raises(StoreError, match=f"no version 5.*nearest are {small}, {large}"):
            producer.rollback(5)
        with pytest.raises(ValidationError):
            producer.rollback(small)


def test_compaction_closes_holes_in_small_steps_that_change_no_record(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        producer.publish(movies(1000))
        sparse = producer.publish(movies(1000)[::10])
    unchanged = ChangedShare(added=0, removed=0, modified=0)
    with Consumer(tmp_path, follow=False) as consumer:
        before = consumer.state
        assert before.sizes()["Movie"].holes > 800
        with Producer(tmp_path, Movie, validators=[unchanged]) as producer:
            assert producer.compact(step_records=40) == producer.compact() > sparse
        consumer.refresh()
        assert dict(consumer.state[Movie]) == dict(before[Movie])
    assert sum(size.holes for size in fresh(tmp_path).sizes().values()) == 0
    steps = [entry for entry in corrie.log(tmp_path) if entry.version > sparse]
    assert len(steps) > 2 and all(entry.changes.get("Movie", [0])[0] <= 40 for entry in steps)


def test_what_a_foreign_producer_left_unannounced_after_ours_is_deleted(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"

    def publish(store, number):
        with corrie.Producer(store, minter=lambda _: 100 + number) as producer:
            producer.publish([{"id": number}], type="T", key="id")

    publish(ours, 1)
    shutil.copytree(ours, theirs)
    publish(theirs, 2)
    for blob in theirs.glob("*-102*"):
        shutil.copy(blob, ours)
    publish(ours, 3)
    assert [blob.name for blob in ours.glob("delta-*")] == ["delta-101-103"]
    assert list(ours.glob("*102*")) == []
