"""One key has one record, also in a keyed type that other records hold."""

import pytest

from corrie import DataError, Producer
from corrie.store import MemoryStore
from tests.producer.movies import Actor, Movie, fresh, put

ADA, BO = Actor(1, "Ada"), Actor(2, "Bo")
RENAMED = Actor(1, "Ada L.")


@pytest.fixture
def store():
    store = MemoryStore()
    with Producer(store, Movie) as producer:
        producer.publish([Movie(10, "A", [ADA]), Movie(11, "B", [BO, ADA]), Movie(12, "C", [BO])])
    return store


def test_putting_an_actor_rewrites_the_movies_that_hold_it(store):
    with Producer(store, Movie) as producer:
        put(producer, RENAMED)
        assert producer.last_cycle.counts["Movie"] == (2, 2)
    state = fresh(store)
    assert [list(state[Movie][key].cast) for key in (10, 11)] == [[RENAMED], [BO, RENAMED]]
    assert (dict(state[Actor]), state.verify()) == ({1: RENAMED, 2: BO}, [])


def test_an_actor_can_be_put_without_its_class(store):
    with Producer(store) as producer, producer.update() as update:
        update.put({"id": 1, "name": "Ada L."}, type="Actor")
    assert fresh(store)[Movie][10].cast[0] == RENAMED


def test_a_movie_whose_actor_differs_fails_while_the_old_one_is_held(store):
    with Producer(store, Movie) as producer:
        with pytest.raises(DataError, match=r"Actor.*\b1\b"):
            put(producer, Movie(10, "A", [RENAMED]))
        put(producer, Movie(10, "A", [RENAMED]), Movie(11, "B", [RENAMED]))
    assert fresh(store)[Actor][1] == RENAMED


def test_a_stale_copy_cannot_undo_a_rename(store):
    with Producer(store, Movie) as producer:
        put(producer, RENAMED)
        with pytest.raises(DataError, match="Actor"):
            put(producer, Movie(13, "D", [ADA]))


@pytest.mark.parametrize("order", [1, -1])
def test_an_actor_and_a_movie_that_agree_may_come_in_either_order(store, order):
    with Producer(store, Movie) as producer:
        put(producer, *[RENAMED, Movie(13, "D", [RENAMED])][::order])
    assert {fresh(store)[Movie][key].cast[0].name for key in (10, 13)} == {"Ada L."}


def test_deleting_an_actor_that_is_held_fails_and_names_a_holder(store):
    with Producer(store, Movie) as producer:
        with pytest.raises(DataError, match=r"Movie.*\b1[01]\b"), producer.update() as update:
            update.delete(Actor, 1)
        with producer.update() as update:
            update.delete(Actor, 1)
            update.delete_all(Movie, [10, 11])
    assert list(fresh(store)[Actor]) == [2]


def test_an_actor_leaves_with_its_last_movie_and_cannot_be_put_alone(store):
    with Producer(store, Movie) as producer:
        with pytest.raises(DataError, match="Actor"):
            put(producer, Actor(3, "Cy"))
        with producer.update() as update:
            update.delete_all(Movie, [10, 11])
    assert list(fresh(store)[Actor]) == [2]


def test_an_actor_that_is_a_root_outlives_its_last_movie_and_a_restart(store):
    with Producer(store, Movie, Actor) as producer:
        put(producer, Actor(3, "Cy"))
    with Producer(store, Movie) as producer, producer.update() as update:
        update.delete_all(Movie, [10, 11, 12])
    assert sorted(fresh(store)[Actor]) == [1, 2, 3]


def test_a_cycle_may_give_a_root_type_only_inside_other_records(store):
    with Producer(store, Movie, Actor) as producer:
        with producer.cycle() as cycle:
            cycle.add(Movie(10, "A", [ADA]))
        assert list(producer.state[Actor]) == [1]
        with pytest.raises(DataError, match=r"Actor.*\b1\b"), producer.cycle() as cycle:
            cycle.add_all([Movie(10, "A", [ADA]), RENAMED])


def test_dropping_a_root_that_is_also_nested_keeps_only_what_is_held(store):
    with Producer(store, Movie, Actor) as producer:
        put(producer, Actor(3, "Cy"))
    with Producer(store, Movie, drop=Actor) as producer:
        put(producer)
    assert sorted(fresh(store)[Actor]) == [1, 2]
