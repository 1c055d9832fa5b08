"""Java's producer and corrie's take turns on one chain.

A Java cycle checks the restored state against its own, bucket for bucket. And a producer that is
given the data of the other's version makes no new one, so both store each value the same way.
"""

import pytest

import corrie
from tests.compat.catalog import Movie, movies


def by_corrie(store, *edition, **settings):
    with corrie.Producer(store, Movie, **settings) as producer:
        return producer.publish(movies(*edition))


def read(store, expected):
    """The announced state, which must hold just these movies."""
    with corrie.Consumer(store, follow=False) as consumer:
        state = consumer.state
    assert {key: corrie.to_object(movie) for key, movie in state[Movie].items()} == {
        movie.id: movie for movie in expected
    }
    return state


def test_the_same_classes_and_data_make_no_new_version_in_the_other_language(java, tmp_path):
    version = by_corrie(tmp_path, 0, 60, 0)
    assert java.ask("publish", tmp_path, 0, 60, 0) == version
    version = java.ask("publish", tmp_path, 10, 80, 1)
    assert by_corrie(tmp_path, 10, 80, 1) == version


@pytest.mark.parametrize("first", ["corrie", "java"])
def test_they_take_turns(java, tmp_path, first):
    states = []
    for turn in range(6):
        edition = (7 * turn, 50 + 3 * turn, turn)
        if turn % 2 == (first == "java"):
            version = by_corrie(tmp_path, *edition, target_shard_bytes=256)
        else:
            version = java.ask("publish", tmp_path, *edition)
        states.append(read(tmp_path, movies(*edition)))
        assert states[-1].version == version
    assert len({state.tags["hollow.schema.hash"] for state in states}) == 1
    java.check(tmp_path, states)
    with corrie.Consumer(tmp_path, follow=False) as consumer:
        for state in states[::-1] + states:
            consumer.refresh(to=state.version)
            assert dict(consumer.state[Movie]) == dict(state[Movie])
    assert corrie.verify(tmp_path).problems == []


def test_tags_that_javas_incremental_producer_copies_mislead_no_one(java, tmp_path):
    by_corrie(tmp_path, 0, 20, 0)
    states = [read(tmp_path, movies(0, 20, 0))]
    java.ask("update", tmp_path, 10, 30, 1)
    states.append(read(tmp_path, movies(0, 10, 0) + movies(10, 30, 1)))
    with corrie.Producer(tmp_path, Movie) as producer, producer.update() as update:
        update.delete_all(Movie, range(10))
    states.append(read(tmp_path, movies(10, 30, 1)))
    java.check(tmp_path, states)


@pytest.mark.parametrize("first", ["corrie", "java"])
def test_javas_orphans_are_not_followed_and_are_deleted(java, tmp_path, first):
    if first == "java":
        java.ask("publish", tmp_path, 0, 20, 0)
    else:
        by_corrie(tmp_path, 0, 20, 0)
    orphan = java.ask("orphan", tmp_path, 0, 30, 1)
    assert list(tmp_path.glob(f"delta-*-{orphan}"))
    states = [read(tmp_path, movies(0, 20, 0))]

    version = by_corrie(tmp_path, 5, 25, 2)
    states.append(read(tmp_path, movies(5, 25, 2)))
    assert [path.name for path in tmp_path.glob("delta-*")] == [
        f"delta-{states[0].version}-{version}"
    ]
    java.check(tmp_path, states)


def test_a_consumer_goes_past_an_orphan_to_javas_next_version(java, tmp_path):
    first = java.ask("publish", tmp_path, 0, 20, 0)
    java.ask("orphan", tmp_path, 0, 30, 1)
    last = java.ask("publish", tmp_path, 5, 25, 2)
    (tmp_path / f"snapshot-{last}").unlink()
    assert len(list(tmp_path.glob(f"delta-{first}-*"))) == 2
    assert read(tmp_path, movies(5, 25, 2)).version == last
