"""Input that comes from another dataset, or in pieces."""

import copy
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

import corrie
from corrie import Producer
from corrie.store import MemoryStore
from tests.producer.movies import Actor, Movie, movies, titles


@corrie.record(key="id")
@dataclass
class Sale:
    id: int
    time: datetime
    price: Decimal
    buyers: frozenset[Actor]


SALES = [
    Sale(1, datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=2))), Decimal("1.5"), frozenset()),
    Sale(2, datetime(2020, 1, 1), Decimal("1.55"), frozenset([Actor(1, "Ada")])),
]


def test_publishing_a_table_again_changes_nothing():
    with Producer(MemoryStore(), Sale, Movie) as producer:
        version = producer.publish(SALES)
        assert producer.publish(producer.state[Sale]) == version
        assert producer.publish(producer.state[Movie]) == version


@pytest.mark.parametrize("model", [Sale, "Sale"])
def test_a_table_brings_its_type_to_a_new_store(model):
    with Producer(MemoryStore(), Sale) as source, Producer(MemoryStore()) as target:
        source.publish(SALES)
        target.publish(source.state[model])
        assert target.state.schemas == source.state.schemas
        assert not target.state.diff(source.state)[Sale]


def test_copies_of_records_without_a_class_know_their_types():
    with Producer(MemoryStore(), Movie) as producer:
        producer.publish(movies(1))
        movie, actor = (copy.copy(producer.state[name][0]) for name in ("Movie", "Actor"))
        movie.title, actor.name = "Dune", "Ada"
        with producer.update() as update:
            update.put(movie)
            update.put(actor)
        assert producer.state[Movie][0] == Movie(0, "Dune", [Actor(0, "Ada")])


def test_arrow_can_come_as_an_iterable_of_batches():
    table = pa.table({"id": [1, 2, 3], "title": ["a", "b", "c"]})
    with Producer(MemoryStore()) as producer:
        producer.publish(iter(table.to_batches(max_chunksize=2)), type="Movie", key="id")
        assert titles(producer.state) == {1: "a", 2: "b", 3: "c"}


def test_slots_are_read_as_getattr_reads_them(tmp_path):
    @dataclass(slots=True)
    class Plain:
        id: int
        x: int

    @dataclass(slots=True)
    class Doubled:
        id: int
        x: int

        def __getattribute__(self, name):
            value = object.__getattribute__(self, name)
            return 2 * value if name == "x" else value

    unset = Plain(2, 0)
    del unset.x
    with corrie.Producer(tmp_path, Plain) as producer:
        with pytest.raises(corrie.DataError, match="never set"):
            producer.publish([Plain(1, 5), unset])
        producer.publish([Plain(1, 5)])
        assert [it.x for it in producer.state[Plain].records()] == [5]
    with corrie.Producer(tmp_path / "other", Doubled) as producer:
        producer.publish([Doubled(1, 5)])
        assert producer.state[Doubled].to_arrow()["x"].to_pylist() == [10]
