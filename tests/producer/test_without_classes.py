from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pytest

import corrie
from corrie import DataError, Producer, SchemaError, UsageError
from corrie.store import MemoryStore
from tests.producer.movies import Actor, Movie, fresh, movies, put, rows, titles

CITIES = pa.table({"id": [1, 2], "name": ["Oslo", "Bergen"]})


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def producer(store):
    with Producer(store) as producer:
        producer.publish(CITIES, type="City", key="id")
        yield producer


def test_arrow_dicts_and_a_class_all_publish_the_same_data(store, producer):
    @corrie.record(key="id")
    @dataclass
    class City:
        id: int
        name: str

    version = producer.version
    assert producer.publish(CITIES.to_pylist()) == version
    assert producer.publish([City(1, "Oslo"), City(2, "Bergen")]) == version
    assert rows(fresh(store), "City")[2] == {"id": 2, "name": "Bergen"}


def test_the_stored_schema_decides_how_arrow_is_read(producer):
    narrow = pa.table({"name": CITIES["name"].dictionary_encode(), "id": pa.array([1, 2], "int8")})
    assert producer.publish(narrow, type="City", key="id") == producer.version
    assert not producer.last_cycle.changed


def test_arrow_can_feed_a_class_and_an_update(store):
    table = pa.table({"id": [1], "title": ["new"], "cast": [[{"id": 9, "name": "Cy"}]]})
    with Producer(store, Movie) as producer:
        producer.publish(movies(2))
        with producer.update() as update:
            update.put_all(table)
    assert dict(fresh(store)[Movie]) == {0: movies(1)[0], 1: Movie(1, "new", [Actor(9, "Cy")])}


def test_inferring_a_type_from_dicts_loses_nothing(store):
    oslo = timezone(timedelta(hours=1))
    given = [
        {"id": 2**62 + 1, "at": datetime(2024, 1, 1, tzinfo=UTC), "size": 1},
        {"id": 2, "at": datetime(2024, 1, 1, tzinfo=oslo), "size": 0.5, "late": {"tags": ["a"]}},
        {"id": 3, "at": datetime(2024, 1, 1), "size": None},
    ]
    with Producer(store) as producer:
        producer.publish(iter(given), type="Event", key="id")
    found = rows(fresh(store), "Event")
    assert found == {row["id"]: {"late": None, **row} for row in given}
    assert found[2]["at"].utcoffset() == timedelta(hours=1)


@pytest.mark.parametrize(
    "values", [[0.5, 2**53 + 1], [1, b"one"], [object()], [2**64], [b"a", "a"]]
)
def test_dicts_that_no_one_type_can_hold_are_refused_by_field(store, values):
    with Producer(store) as producer, pytest.raises(corrie.CorrieError, match=r"T\.x"):
        producer.publish([{"x": value} for value in values], type="T")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CITIES.append_column("people", [[7, 3]]), "has the new column 'people'.*alter=True"),
        (CITIES.drop_columns("name"), "lacks the column 'name'.*alter=True"),
    ],
)
def test_other_columns_are_refused_until_the_type_is_altered(store, producer, table, message):
    with pytest.raises(SchemaError, match=message):
        producer.publish(table)
    producer.publish(table, alter=True)
    assert list(rows(fresh(store), "City").values()) == table.to_pylist()
    assert producer.publish(table, alter=True) == fresh(store).version
    assert not producer.last_cycle.changed


def test_altering_keeps_the_form_of_stored_fields_at_any_depth(store):
    with Producer(store, Movie) as producer:
        producer.publish(movies(1))
    with Producer(store) as producer:
        cast = [{"id": 0, "name": None, "born": 1950}]
        producer.publish([{"id": 0, "title": "A", "cast": cast}], alter=True)
    assert rows(fresh(store), "Actor") == {0: cast[0]}


def test_another_key_is_refused_until_the_type_is_altered(store, producer):
    with pytest.raises(SchemaError, match=r"has the key \(id\), not \(name\).*alter=True"):
        producer.publish(CITIES, key="name")
    producer.publish(CITIES, key="name", alter=True)
    assert fresh(store)["City"]["Oslo"].id == 1


def test_a_class_with_more_fields_than_are_stored_is_refused_and_not_cut_down(producer):
    @corrie.record(key="id")
    @dataclass
    class City:
        id: int
        name: str
        people: int = 0

    with pytest.raises(SchemaError, match=r"long people.*alter=True"):
        put(producer, City(1, "Oslo", 700_000))


def test_a_new_type_leaves_the_others_alone_and_goes_if_its_cycle_fails(store, producer):
    with pytest.raises(DataError):
        producer.publish([{"id": 1, "a": 1}, {"id": 1, "a": 2}], type="Bad", key="id")
    with producer.update() as update:
        update.put_all([{"code": "NO"}], type="Country", key="code")
        update.delete("City", 1)
    state = fresh(store)
    assert (sorted(state.schemas), list(state["City"])) == (["City", "Country", "String"], [2])
    with pytest.raises(UsageError, match="add type=, one of City, Country"):
        producer.publish(CITIES)


@pytest.mark.parametrize("first", [True, False])
def test_one_cycle_can_bring_several_new_types(store, first):
    with Producer(store) as producer:
        if not first:
            producer.publish([{"kept": 1}], type="Old")
        with producer.cycle() as cycle:
            cycle.add_all(CITIES, type="City", key="id")
            cycle.add_all([{"code": "NO"}], type="Country", key="code")
            cycle.add_all(movies(2))
            cycle.add({"id": 3, "name": "Bodø"}, type="City")
    state = fresh(store)
    assert [len(state[name]) for name in ("City", "Country", "Movie")] == [3, 1, 2]
    assert first or len(state["Old"]) == 1


def test_a_new_type_cannot_come_late_in_an_update(producer):
    with pytest.raises(UsageError, match="put those first"), producer.update() as update:
        update.delete("City", 1)
        update.put({"code": "NO"}, type="Country")


def test_a_misspelt_type_does_not_become_a_new_one_beside_classes(store):
    with Producer(store, Movie) as producer, pytest.raises(UsageError, match="Movie, not Moive"):
        producer.publish([{"id": 1}], type="Moive")


TEXT = """
Movie @PrimaryKey(id) { int id; string title; Actor star; }
Actor @PrimaryKey(id) { int id; }
"""


def test_schema_text_stands_in_for_classes(store):
    with Producer(store, schemas=TEXT) as producer:
        producer.publish([{"id": 1, "title": "A", "star": {"id": 5}}])
        with pytest.raises(DataError, match=rf"Movie\.id.*{2**31}"):
            producer.publish([{"id": 2**31, "title": "A", "star": None}])
    assert titles(fresh(store)) == {1: "A"}
    with Producer(MemoryStore(), "Movie", "Actor", schemas=fresh(store).schemas) as producer:
        producer.publish([{"id": 6}], type="Actor")
        assert list(producer.state["Actor"]) == [6]


def test_with_no_type_at_all_there_is_nothing_to_publish(store):
    with pytest.raises(SchemaError, match="Movie is neither stored nor in schemas="):
        Producer(store, "Movie")
    with Producer(store) as producer:
        with pytest.raises(UsageError, match="add type="):
            producer.publish(CITIES)
        with pytest.raises(DataError, match="no records to tell the fields"):
            producer.publish([], type="T")
        with pytest.raises(UsageError, match="nothing to publish"), producer.cycle():
            pass


@pytest.mark.parametrize("key", [3, ["id", 3], b"id"])
def test_a_key_that_is_no_name_is_refused(tmp_path, key):
    with corrie.Producer(tmp_path) as producer, pytest.raises(corrie.CorrieError, match="key="):
        producer.publish([{"id": 1}], type="Row", key=key)


@pytest.mark.parametrize(
    ("number", "kind"), [(pa.float32(), corrie.Float32), (pa.float64(), float)]
)
def test_an_embedding_column_becomes_a_vector(tmp_path, number, kind):
    @corrie.record(key="id")
    @dataclass
    class Item:
        id: int
        embedding: corrie.Vector[kind, 2] | None

    for last in (2.0, 2.5):
        column = pa.array([[1.0, last], None], pa.list_(number, 2))
        with Producer(tmp_path) as producer:
            producer.publish(pa.table({"id": [1, 2], "embedding": column}), type="Item", key="id")
        items = fresh(tmp_path)[Item]
        assert (list(items[1].embedding), items[2].embedding) == ([1.0, last], None)
