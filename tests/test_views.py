"""A record passes for an object of its class, whichever library made the class."""

import copy
import json
import pickle
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import attrs
import msgspec
import pydantic
import pytest

import corrie
from corrie.store.backends.memory import MemoryStore
from tests.producer.movies import Actor


def shout(self, end):
    return self.title.upper() + end


def lead(self):
    return self.cast[0].name


@dataclass(frozen=True, slots=True)
class Dataclass:
    id: int
    title: str
    cast: tuple[Actor, ...]
    tags: frozenset[str]
    shout = shout
    lead = property(lead)


@attrs.frozen
class Attrs:
    id: int
    title: str
    cast: tuple[Actor, ...]
    tags: frozenset[str]
    shout = shout
    lead = property(lead)


class Msgspec(msgspec.Struct, frozen=True):
    id: int
    title: str
    cast: tuple[Actor, ...]
    tags: frozenset[str]
    shout = shout
    lead = property(lead)


class Pydantic(pydantic.BaseModel, frozen=True):
    id: int
    title: str
    cast: tuple[Actor, ...]
    tags: frozenset[str]
    shout = shout
    lead = property(lead)


class Tuple(NamedTuple):
    id: int
    title: str
    cast: tuple[Actor, ...]
    tags: frozenset[str]
    shout = shout
    lead = property(lead)


KINDS = [
    corrie.record(cls, key="id", name="Movie")
    for cls in (Dataclass, Attrs, Msgspec, Pydantic, Tuple)
]
PLAIN = {"id": 1, "title": "Low Tide", "cast": [{"id": 7, "name": "Ada"}], "tags": ["sea"]}


def movie(cls, id=1):
    return cls(id=id, title="Low Tide", cast=(Actor(7, "Ada"),), tags=frozenset({"sea"}))


def published(cls, records):
    store = MemoryStore()
    with corrie.Producer(store, cls) as producer:
        producer.publish(records)
    with corrie.Consumer(store, follow=False) as consumer:
        return consumer.state


@pytest.fixture(params=KINDS, ids=lambda cls: cls.__name__)
def cls(request):
    return request.param


@pytest.fixture
def table(cls):
    return published(cls, [movie(cls), movie(cls, 2)])[cls]


def test_isinstance_and_match_see_the_class(cls, table):
    assert isinstance(table[1], cls)
    match table[1]:
        case cls(title=title, cast=[Actor(7, name)]):
            assert (title, name) == ("Low Tide", "Ada")
        case _:
            pytest.fail("the pattern does not match")


def test_methods_and_properties_work(table):
    assert (table[1].shout("!"), table[1].lead) == ("LOW TIDE!", "Ada")


def test_it_equals_hashes_and_prints_as_the_object(cls, table):
    assert table[1] == movie(cls)
    assert movie(cls) == table[1]
    assert table[1] != table[2]
    assert movie(cls) != table[2]
    assert {movie(cls): "found"}[table[1]] == "found"
    assert repr(table[1]) == repr(movie(cls))


def test_copies_are_real_objects(cls, table):
    for make in (corrie.to_object, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))):
        made = make(table[1])
        assert made == movie(cls)
        assert [type(it) for it in (made, made.cast, made.cast[0], made.tags)] == [
            cls,
            tuple,
            Actor,
            frozenset,
        ]


def test_dicts_and_json_are_plain(table):
    assert corrie.to_dict(table[1]) == json.loads(corrie.to_json(table[1])) == PLAIN


def test_it_is_read_only_and_names_a_misspelt_field(table):
    with pytest.raises(AttributeError, match="read-only"):
        table[1].title = "High Tide"
    with pytest.raises(corrie.CorrieError, match="did you mean 'title'"):
        _ = table[1].titel


def test_it_can_be_published_again(cls, table):
    assert dict(published(cls, table.values())[cls]) == dict(table)


def test_any_class_or_none_reads_what_another_wrote(cls):
    state = published(Dataclass, [movie(Dataclass)])
    assert state[cls][1] == movie(cls)
    assert corrie.to_dict(state["Movie"][1]) == PLAIN
    assert pickle.loads(pickle.dumps(state["Movie"][1])) == state["Movie"][1]


def test_collections_are_views_with_the_standard_protocols():
    @corrie.record(key="id")
    @dataclass
    class Row:
        id: int
        items: list[int]
        keys: set[Actor]
        values: dict[Actor, list[str]]

    ada, bob = Actor(1, "Ada"), Actor(2, "Bob")
    row = published(Row, [Row(1, [3, 1, 3], {ada}, {ada: ["x"]})])[Row][1]
    assert isinstance(row.items, Sequence)
    assert (row.items[-1], row.items[1:], row.items.count(3)) == (3, [1, 3], 2)
    assert isinstance(row.keys, Set)
    assert (ada in row.keys, Actor(1, "Eve") in row.keys, "Ada" in row.keys) == (True, False, False)
    assert row.keys | {bob} == {ada, bob}
    assert isinstance(row.values, Mapping)
    assert (row.values[ada], row.values.get(bob), row.values) == (["x"], None, {ada: ["x"]})


def test_a_real_object_gives_the_dict_and_json_that_its_record_gives():
    @corrie.record(key=("id", "part"))
    @dataclass
    class Row:
        id: int
        part: int
        cast: list[Actor]
        lines: dict[Actor, bytes]

    row = Row(1, 2, [Actor(1, "Ada")], {Actor(1, "Ada"): b"x"})
    table = published(Row, [row])[Row]
    assert corrie.to_dict(row) == corrie.to_dict(table[1, 2])
    assert corrie.to_json(row) == corrie.to_json(table[1, 2])
    assert corrie.to_dict(table) == [[[1, 2], corrie.to_dict(row)]]
    with pytest.raises(corrie.UsageError, match="has no JSON form"):
        corrie.to_json(object())


def test_the_diff_from_no_state_adds_everything():
    state = published(Actor, [Actor(1, "Ada")])
    assert state.diff(None)[Actor] == corrie.Changes({1: Actor(1, "Ada")}, {}, {})
    with pytest.raises(corrie.UsageError, match="diff takes a state"):
        state.diff(state.version)


def test_records_with_collections_of_vectors_can_be_compared_and_diffed():
    pair = corrie.Vector[corrie.Float32, 2]

    @dataclass
    class Track:
        points: list[pair]
        marks: dict[str, pair]

    tracks = [Track([[1, 2]], {"end": [3, 4]}), Track([[1, 2]], {"end": [3, 5]})]
    old, new = published(Track, tracks[:1]), published(Track, tracks)
    assert old[Track].records() == tracks[:1] != new[Track].records()[1:]
    assert list(new.diff(old)[Track].added) == tracks[1:]
