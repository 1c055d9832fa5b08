from dataclasses import dataclass, field, make_dataclass

import pytest

import corrie
from corrie import Consumer, DataError, Producer, SchemaError
from tests.producer.movies import Actor, Movie, fresh, movies, put, titles, versions_with


@dataclass(frozen=True)
class Award:
    name: str


@corrie.record(key="id", name="Movie")
@dataclass
class RicherMovie:
    id: int
    title: str
    cast: list[Actor] = field(default_factory=list)
    year: int = 1900
    award: Award | None = None


@corrie.record(key="id", name="Movie")
@dataclass
class PoorerMovie:
    id: int
    title: str


@corrie.record(key="id")
@dataclass
class Show:
    id: int


@pytest.fixture
def store(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        producer.publish(movies(10))
    return tmp_path


def test_a_running_consumer_crosses_to_new_fields_and_back(store):
    with Consumer(store, follow=False) as consumer:
        old = consumer.state.version
        assert consumer.state[RicherMovie][1].year == 1900
        with Producer(store, RicherMovie) as producer:
            version = producer.publish(
                RicherMovie(n, f"Movie {n}", year=2000 + n) for n in range(10)
            )
            assert version in versions_with("snapshot", store)
            put(producer, RicherMovie(0, "Movie 0", year=5))
        consumer.refresh()
        assert [consumer.state[RicherMovie][n].year for n in (0, 1)] == [5, 2001]
        assert consumer.state[Movie][1] == Movie(1, "Movie 1")
        consumer.refresh(to=old)
        assert dict(consumer.state[Movie]) == {movie.id: movie for movie in movies(10)}
    assert corrie.verify(store).problems == []
    assert [entry.schema_changed for entry in corrie.log(store)] == [False, True, False]


def test_a_schema_change_alone_makes_one_version(store):
    with Producer(store, RicherMovie) as producer:
        old = producer.version
        assert old < put(producer) == put(producer)
    assert fresh(store)[RicherMovie][3] == RicherMovie(3, "Movie 3", movies(10)[3].cast)


def test_a_change_of_roots_alone_makes_one_version(store):
    with Producer(store, Movie, Actor) as producer:
        old = producer.version
        assert old < put(producer) == put(producer)


def test_a_failed_cycle_does_not_use_up_the_schema_change(store):
    with Producer(store, RicherMovie) as producer:
        with pytest.raises(DataError):
            put(producer, RicherMovie(1, "A", year="soon"))
        put(producer, RicherMovie(1, "A", year=2001))
    assert fresh(store)["Movie"][1].year == 2001


def test_a_nested_type_that_came_with_a_restart_leaves_with_its_parents(store):
    with Producer(store, RicherMovie) as producer:
        put(producer, *(RicherMovie(n, "A", award=Award(f"Prize {n % 2}")) for n in range(4)))
        put(producer, RicherMovie(0, "A", award=Award("Other")))
    with Producer(store, RicherMovie) as producer, producer.update() as update:
        update.delete_all(RicherMovie, range(10))
    assert {size.records for size in fresh(store).sizes().values()} == {0}


def test_a_removed_field_takes_its_types_and_their_text_with_it(store):
    with Producer(store, PoorerMovie, drop=["Movie.cast"]) as producer:
        put(producer)
    assert {name: size.records for name, size in fresh(store).sizes().items()} == {
        "Movie": 10,
        "String": 10,
    }


def test_a_stored_root_stays_until_it_is_named_in_drop(store):
    with Producer(store, Show) as producer:
        producer.publish([Show(1)])
        with producer.cycle() as cycle:
            cycle.add(Show(2))
    assert (list(fresh(store)[Show]), len(fresh(store)[Movie])) == ([2], 10)
    with Producer(store, Show, drop=["Movie"]) as producer:
        put(producer)
    assert list(fresh(store).schemas) == ["Show"]


def test_a_model_that_is_refused_at_the_start_frees_the_store(store):
    with pytest.raises(SchemaError, match="Film is neither stored nor in schemas="):
        Producer(store, "Film")
    with Producer(store, Movie) as producer:
        assert len(titles(producer.state)) == 10


def shelf_of(*fields):
    tag = make_dataclass("Tag", [(name, int) for name in fields], frozen=True)
    members = [("id", int), ("tags", frozenset[tag]), ("counts", dict[tag, int])]
    return tag, corrie.record(make_dataclass("Shelf", members), key="id")


@pytest.mark.parametrize("tag_is_root", [False, True])
def test_records_that_differed_only_in_a_removed_field_become_one(tmp_path, tag_is_root):
    tag, shelf = shelf_of("a", "b", "c")
    one, two, three = tag(1, 1, 1), tag(1, 1, 2), tag(1, 1, 3)
    with Producer(tmp_path, shelf) as producer:
        producer.publish([shelf(1, {one, two}, {three: 5}), shelf(2, {three}, {one: 5, two: 5})])
    tag, shelf = shelf_of("a", "b")
    with Producer(tmp_path, shelf, *[tag] * tag_is_root, drop=["Tag.c"]) as producer:
        put(producer, shelf(3, {tag(1, 1)}, {}))
        state = fresh(tmp_path)
        assert [list(row.tags) for row in state[shelf].values()] == [[tag(1, 1)]] * 3
        assert list(state[shelf][2].counts.items()) == [(tag(1, 1), 5)]
        assert (len(state[tag]), state.verify()) == (1, [])
        assert producer.publish(state[shelf]) == state.version


def test_removing_a_field_cannot_leave_a_map_with_two_values_for_one_key(tmp_path):
    tag, shelf = shelf_of("a", "b", "c")
    with Producer(tmp_path, shelf) as producer:
        producer.publish([shelf(1, set(), {tag(1, 1, 1): 1, tag(1, 1, 2): 2})])
    tag, shelf = shelf_of("a", "b")
    with Producer(tmp_path, shelf, drop=["Tag.c"]) as producer:
        with pytest.raises(DataError, match="two different values for one key"):
            put(producer, shelf(2, set(), {}))
        put(producer, shelf(1, set(), {tag(1, 1): 3}))
        assert fresh(tmp_path)[shelf][1].counts == {tag(1, 1): 3}
